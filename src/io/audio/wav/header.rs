//! Parses a WAV header. hound parses the common ones. It cannot parse µ-law, A-law, 64-bit floats, odd-sized chunks,
//! RIFX, RF64 or Wave64.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use super::format_chunk::parse_format_chunk;
use crate::Encoding;
use crate::io::audio::bytes::ByteOrder;
use crate::io::audio::chunks::{ChunkSyntax, MAX_CHUNK_SIZE};
use crate::io::audio::format::Format;
use crate::io::audio::metadata::{MAX_METADATA_SIZE, Metadata};
use crate::io::audio::signature::{SIGNATURE_SIZE, WAVE64_SIGNATURE};

/// Programs that write to a pipe declare a data size of 0, or one of several values from this one up.
const MIN_PLACEHOLDER_SIZE: u64 = 0x7fff_0000;
/// The bytes between the signature of a Wave64 file and its first chunk.
const WAVE64_PREAMBLE_SIZE: usize = 28;

pub struct Header {
    pub format: Format,
    pub syntax: ChunkSyntax,
    /// The declared size of the data chunk in bytes.
    pub data_size: u64,
    has_64_bit_size: bool,
    pub metadata: Metadata,
}

impl Header {
    /// Whether `data_size` may mean that the writer did not know the size.
    pub fn has_placeholder_size(&self) -> bool {
        let min_placeholder_size = if self.has_64_bit_size {
            MAX_CHUNK_SIZE
        } else {
            MIN_PLACEHOLDER_SIZE
        };
        self.data_size == 0 || self.data_size >= min_placeholder_size
    }
}

/// Advances `file` from the end of its `signature` to the first sample. Returns `None` for ADPCM.
pub fn read_header(file: &mut File, signature: &[u8]) -> io::Result<Option<Header>> {
    if file.metadata()?.is_file() {
        let mut bytes = signature.to_vec();
        Read::by_ref(file).take(4096).read_to_end(&mut bytes)?;
        let mut cursor = io::Cursor::new(&bytes[..]);
        if let Some(header) = parse_with_hound(&mut cursor) {
            file.seek(SeekFrom::Start(cursor.position()))?;
            return Ok(Some(header));
        }
        file.seek(SeekFrom::Start(SIGNATURE_SIZE))?;
    }
    let syntax = match signature {
        [b'R', b'I', b'F', b'X', ..] => ChunkSyntax::IFF,
        _ if signature == WAVE64_SIGNATURE => {
            file.read_exact(&mut [0; WAVE64_PREAMBLE_SIZE])?;
            ChunkSyntax::WAVE64
        }
        _ => ChunkSyntax::RIFF,
    };
    read_chunks(file, syntax)
}

/// Returns `None` for a header that hound rejects or would misread.
fn parse_with_hound(cursor: &mut io::Cursor<&[u8]>) -> Option<Header> {
    let reader = hound::WavReader::new(&mut *cursor).ok()?;
    let spec = reader.spec();
    let sample_count = u64::from(reader.len());
    let encoding = match (spec.sample_format, spec.bits_per_sample) {
        (hound::SampleFormat::Float, 32) => Encoding::F32,
        (hound::SampleFormat::Int, 16) => Encoding::I16,
        (hound::SampleFormat::Int, 24) => Encoding::I24,
        _ => return None,
    };
    let format = Format {
        rate: spec.sample_rate,
        channels: spec.channels.into(),
        encoding,
    };
    format.check_limits().ok()?;
    let data_offset = cursor.position() as usize;
    let bytes = *cursor.get_ref();
    let data_size = ByteOrder::Little.parse_field(bytes, data_offset - 4, 4)?;
    // hound reports 24 bits in a 32-bit container as packed 24-bit samples.
    if sample_count == 0 || sample_count * encoding.bytes() as u64 != data_size {
        return None;
    }
    let syntax = ChunkSyntax::RIFF;
    let metadata = syntax.parse_metadata(&bytes[SIGNATURE_SIZE as usize..data_offset - 8])?;
    Some(Header {
        format,
        syntax,
        data_size,
        has_64_bit_size: false,
        metadata,
    })
}

fn read_chunks(file: &mut File, syntax: ChunkSyntax) -> io::Result<Option<Header>> {
    let mut format = None;
    let mut ds64_data_size = None;
    let mut metadata = Metadata::default();
    loop {
        let chunk = syntax.read_header(file)?;
        if chunk.id == *b"data" {
            return Ok(Some(Header {
                format: format.ok_or_else(|| {
                    io::Error::other("the WAV file has no fmt chunk before its data chunk")
                })?,
                syntax,
                data_size: ds64_data_size.unwrap_or(chunk.body_size),
                has_64_bit_size: syntax == ChunkSyntax::WAVE64 || ds64_data_size.is_some(),
                metadata,
            }));
        }
        let mut remainder = Read::by_ref(file).take(chunk.padded_size);
        let mut body = Vec::new();
        remainder
            .by_ref()
            .take(chunk.body_size.min(MAX_METADATA_SIZE))
            .read_to_end(&mut body)?;
        io::copy(&mut remainder, &mut io::sink())?;
        match &chunk.id {
            b"fmt " => match parse_format_chunk(&body, syntax.byte_order)? {
                None => return Ok(None),
                parsed => format = parsed,
            },
            b"ds64" => ds64_data_size = ByteOrder::Little.parse_field(&body, 8, 8),
            _ if syntax.byte_order == ByteOrder::Little && body.len() as u64 == chunk.body_size => {
                metadata.add_chunk(chunk.id, &body);
            }
            _ => {}
        }
    }
}
