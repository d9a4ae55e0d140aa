//! Corrects the size fields of truncated or unfinished AIFF, CAF and ADPCM WAV files.

use std::fs::File;
use std::io;

use super::source::{Inspection, Patch};
use crate::io::audio::bytes::{ByteOrder, RandomAccessFile};
use crate::io::audio::chunks::{ChunkHeader, ChunkSyntax};

pub struct Layout {
    syntax: ChunkSyntax,
    first_chunk_offset: u64,
    data_id: [u8; 4],
    /// The bytes of the data chunk that precede the samples.
    data_prefix_size: u64,
    /// Whether bytes 4 to 8 of the file declare the size of the rest.
    has_form_size: bool,
}

pub const WAV: Layout = Layout {
    syntax: ChunkSyntax::RIFF,
    first_chunk_offset: 12,
    data_id: *b"data",
    data_prefix_size: 0,
    has_form_size: true,
};
pub const AIFF: Layout = Layout {
    syntax: ChunkSyntax::IFF,
    first_chunk_offset: 12,
    data_id: *b"SSND",
    data_prefix_size: 8,
    has_form_size: true,
};
const CAF: Layout = Layout {
    syntax: ChunkSyntax::CAF,
    first_chunk_offset: 8,
    data_id: *b"data",
    data_prefix_size: 4,
    has_form_size: false,
};
/// The file offset of `mBytesPerPacket` in the `desc` chunk, which is always the first of a CAF file.
const CAF_PACKET_SIZE_OFFSET: u64 = 36;

struct Chunk {
    header: ChunkHeader,
    body_offset: u64,
}

pub fn inspect(file: &File, layout: &Layout) -> io::Result<Inspection> {
    let file_size = file.metadata()?.len();
    let chunks = list_chunks(file, layout)?;
    let data = chunks
        .iter()
        .find(|chunk| chunk.header.id == layout.data_id)
        .ok_or(io::ErrorKind::UnexpectedEof)?;
    let declared_size = data.header.body_size;
    let min_size = declared_size.max(layout.data_prefix_size);
    let data_size = layout
        .syntax
        .measure_data(file, data.body_offset, min_size)?
        .size;
    let is_truncated = data_size != declared_size;

    // Tags and incomplete chunks after the samples are hidden.
    let mut size = data.body_offset + data_size;
    if !is_truncated {
        let chunk_ends = chunks
            .iter()
            .map(|chunk| chunk.body_offset + chunk.header.body_size);
        size = chunk_ends
            .filter(|&end| end <= file_size)
            .fold(size, u64::max);
    }
    let ChunkSyntax {
        byte_order,
        size_width,
        ..
    } = layout.syntax;
    let mut patches = vec![Patch {
        offset: data.body_offset - size_width as u64,
        bytes: byte_order.encode_uint(data_size, size_width),
    }];
    if layout.has_form_size {
        patches.push(Patch {
            offset: 4,
            bytes: byte_order.encode_uint(size - 8, 4),
        });
    }
    Ok(Inspection {
        is_truncated,
        patches,
        size: Some(size),
        ..Inspection::default()
    })
}

/// Also fails for a file whose variable-size packets cannot be delimited.
pub fn inspect_caf(file: &File) -> io::Result<Inspection> {
    let inspection = inspect(file, &CAF)?;
    let mut bytes = RandomAccessFile::new(file)?;
    let packet_size = ByteOrder::Big.parse_uint(&bytes.read_at(CAF_PACKET_SIZE_OFFSET, 4)?);
    let is_packet_table = |chunk: &Chunk| {
        chunk.header.id == *b"pakt" && chunk.body_offset + chunk.header.body_size <= bytes.size
    };
    if packet_size == 0 && !list_chunks(file, &CAF)?.iter().any(is_packet_table) {
        return Err(io::Error::other(
            "the file is truncated or unfinished: its CAF packet table (pakt chunk) is missing",
        ));
    }
    Ok(inspection)
}

/// Lists the chunks. The body of the last one may be incomplete.
fn list_chunks(file: &File, layout: &Layout) -> io::Result<Vec<Chunk>> {
    /// Bounds the list if samples happen to parse as chunk headers.
    const MAX_CHUNK_COUNT: usize = 4096;
    let mut bytes = RandomAccessFile::new(file)?;
    let header_size = layout.syntax.get_header_size();
    let mut chunks = Vec::new();
    let mut offset = layout.first_chunk_offset;
    while offset + header_size <= bytes.size && chunks.len() < MAX_CHUNK_COUNT {
        let header = layout
            .syntax
            .read_header(&mut &bytes.read_at(offset, header_size)?[..])?;
        let body_offset = offset + header_size;
        offset = body_offset + header.padded_size;
        chunks.push(Chunk {
            header,
            body_offset,
        });
    }
    Ok(chunks)
}
