//! The chunk structure of WAV, AIFF and CAF, and the actual size of a data chunk whose declared size is wrong.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use super::bytes::ByteOrder;
use super::metadata::{MAX_METADATA_SIZE, Metadata};
use super::tags::parse_tag_size;

/// Chunks that are recognized by their ID even if the file is truncated inside them.
const COMMON_METADATA_IDS: [&[u8; 4]; 5] = [b"LIST", b"id3 ", b"ID3 ", b"iXML", b"bext"];
/// 64-bit sizes are clamped to this value, so that offsets cannot overflow.
pub const MAX_CHUNK_SIZE: u64 = 1 << 62;

/// The layout of a chunk header: an ID followed by a size.
#[derive(Clone, Copy, PartialEq)]
pub struct ChunkSyntax {
    pub byte_order: ByteOrder,
    pub id_width: usize,
    pub size_width: usize,
    alignment: u64,
}

pub struct ChunkHeader {
    /// For Wave64, the first 4 bytes of the GUID.
    pub id: [u8; 4],
    pub body_size: u64,
    pub padded_size: u64,
}

/// The bytes that follow the declared end of a data chunk.
pub enum Trailer {
    /// They consist of chunks and tags.
    Metadata(Metadata),
    /// They are further samples, of which these were consumed.
    Samples(Vec<u8>),
}

/// The result of [`ChunkSyntax::measure_data`].
pub struct DataExtent {
    pub size: u64,
    pub trailing_metadata: Metadata,
}

impl ChunkSyntax {
    pub const RIFF: Self = Self {
        byte_order: ByteOrder::Little,
        id_width: 4,
        size_width: 4,
        alignment: 2,
    };
    /// AIFF and RIFX.
    pub const IFF: Self = Self {
        byte_order: ByteOrder::Big,
        ..Self::RIFF
    };
    pub const WAVE64: Self = Self {
        byte_order: ByteOrder::Little,
        id_width: 16,
        size_width: 8,
        alignment: 8,
    };
    pub const CAF: Self = Self {
        byte_order: ByteOrder::Big,
        id_width: 4,
        size_width: 8,
        alignment: 1,
    };

    pub fn get_header_size(self) -> u64 {
        (self.id_width + self.size_width) as u64
    }

    pub fn read_header(self, source: &mut impl Read) -> io::Result<ChunkHeader> {
        let mut buffer = [0; 24];
        let bytes = &mut buffer[..self.get_header_size() as usize];
        source.read_exact(bytes)?;
        let mut body_size = self.byte_order.parse_uint(&bytes[self.id_width..]);
        if self == Self::WAVE64 {
            body_size = body_size.saturating_sub(self.get_header_size());
        }
        let body_size = body_size.min(MAX_CHUNK_SIZE);
        Ok(ChunkHeader {
            id: std::array::from_fn(|index| bytes[index]),
            body_size,
            padded_size: body_size.next_multiple_of(self.alignment),
        })
    }

    /// Finds the actual size of the data chunk whose body starts at `offset`. Moves the cursor of `file`.
    pub fn measure_data(
        self,
        mut file: &File,
        offset: u64,
        declared_size: u64,
    ) -> io::Result<DataExtent> {
        let available_size = file.metadata()?.len().saturating_sub(offset);
        if declared_size < available_size {
            // Some writers let a 32-bit size wrap around.
            let size = declared_size + ((available_size - declared_size) >> 32 << 32);
            file.seek(SeekFrom::Start(offset + size))?;
            // A recorder that stopped between two header updates leaves samples after the declared end.
            if let Trailer::Metadata(trailing_metadata) = self.read_trailer(&mut file, size)? {
                return Ok(DataExtent {
                    size,
                    trailing_metadata,
                });
            }
        }
        Ok(DataExtent {
            size: available_size,
            trailing_metadata: Metadata::default(),
        })
    }

    /// Reads and classifies what follows a data chunk of `data_size` bytes.
    pub fn read_trailer(self, source: &mut impl Read, data_size: u64) -> io::Result<Trailer> {
        let mut bytes = Vec::new();
        if source.take(MAX_METADATA_SIZE).read_to_end(&mut bytes)? as u64 == MAX_METADATA_SIZE {
            return Ok(Trailer::Samples(bytes));
        }
        let padding_size = (data_size.next_multiple_of(self.alignment) - data_size) as usize;
        // Some writers omit the padding.
        let metadata = [padding_size.min(bytes.len()), 0]
            .into_iter()
            .find_map(|start| self.parse_metadata(&bytes[start..]));
        Ok(metadata.map_or(Trailer::Samples(bytes), Trailer::Metadata))
    }

    /// Returns `None` unless `bytes` consists of chunks and tags. Only RIFF chunks are retained.
    pub fn parse_metadata(self, mut bytes: &[u8]) -> Option<Metadata> {
        let mut metadata = Metadata::default();
        while !bytes.is_empty() {
            let skip_size = match parse_tag_size(bytes) {
                Some(tag_size) => tag_size,
                None => {
                    let header = self.read_header(&mut bytes).ok()?;
                    let Some(body) = bytes.get(..header.body_size.try_into().ok()?) else {
                        let is_metadata = COMMON_METADATA_IDS.contains(&&header.id)
                            && header.body_size < MAX_METADATA_SIZE;
                        return is_metadata.then_some(metadata);
                    };
                    if self != Self::WAVE64
                        && !header.id.iter().all(|byte| matches!(byte, b' '..=b'~'))
                    {
                        return None;
                    }
                    if self == Self::RIFF {
                        metadata.add_chunk(header.id, body);
                    }
                    header.padded_size
                }
            };
            bytes = &bytes[bytes.len().min(skip_size as usize)..];
            // Zero padding may follow the last chunk.
            if bytes.iter().all(|&byte| byte == 0) {
                break;
            }
        }
        Some(metadata)
    }
}
