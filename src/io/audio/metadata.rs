//! The metadata chunks of a WAV file: Broadcast WAV timecode, markers, notes and tags.

use super::bytes::ByteOrder;

/// The maximum total size of the chunks in bytes, enough for cover art and many markers.
pub const MAX_METADATA_SIZE: u64 = 16 << 20;
/// Padding chunks, and chunks that are valid only for the original samples.
const EXCLUDED_CHUNK_IDS: [&[u8; 4]; 12] = [
    b"fmt ", b"fact", b"ds64", b"PEAK", b"levl", b"MD5 ", b"ovwf", b"chna", b"JUNK", b"junk",
    b"PAD ", b"FLLR",
];
/// The offset of the 64-bit `TimeReference` field in a `bext` chunk.
const TIME_REFERENCE_OFFSET: usize = 338;

/// The metadata of a WAV file. It remains valid for an output that is sample-aligned with the file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    pub(super) chunks: Vec<Chunk>,
    total_size: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Chunk {
    pub id: [u8; 4],
    pub body: Vec<u8>,
}

impl Metadata {
    /// The Broadcast WAV timecode of the first frame, in frames since midnight.
    pub fn time_reference(&self) -> Option<u64> {
        let chunk = self.chunks.iter().find(|chunk| chunk.id == *b"bext")?;
        ByteOrder::Little.parse_field(&chunk.body, TIME_REFERENCE_OFFSET, 8)
    }

    pub(super) fn add_chunk(&mut self, id: [u8; 4], body: &[u8]) {
        self.total_size += 8 + body.len() as u64;
        if !EXCLUDED_CHUNK_IDS.contains(&&id) && self.total_size <= MAX_METADATA_SIZE {
            self.chunks.push(Chunk {
                id,
                body: body.into(),
            });
        }
    }

    pub(super) fn append_chunks(&mut self, other: &Self) {
        for chunk in &other.chunks {
            self.add_chunk(chunk.id, &chunk.body);
        }
    }
}
