//! Encodes a WAV header, as RF64 if the file exceeds 4 GiB.

use super::format_chunk::{PCM, encode_format_chunk, get_format_tag};
use crate::io::audio::format::Format;
use crate::io::audio::metadata::Metadata;

const DS64_BODY_SIZE: usize = 28;
/// The bytes of the form type, the `ds64` or `JUNK` chunk, and the header of the data chunk.
const FIXED_OVERHEAD: u64 = 4 + 8 + DS64_BODY_SIZE as u64 + 8;

/// `frame_count` is `None` for a pipe of unknown length. The header's size does not depend on it, so the header can be
/// rewritten in place: a `JUNK` chunk reserves the space for `ds64`.
pub fn encode_header(format: Format, metadata: &Metadata, frame_count: Option<u64>) -> Vec<u8> {
    let mut chunks = encode_chunk(b"fmt ", &encode_format_chunk(format));
    if get_format_tag(format.encoding) != PCM {
        chunks.extend(encode_chunk(
            b"fact",
            &encode_size(frame_count.unwrap_or(u64::MAX)),
        ));
    }
    for chunk in &metadata.chunks {
        chunks.extend(encode_chunk(&chunk.id, &chunk.body));
    }
    let data_size = frame_count.map_or(u64::MAX, |count| {
        count.saturating_mul(format.get_frame_size() as u64)
    });
    let riff_size = data_size.saturating_add(data_size % 2 + FIXED_OVERHEAD + chunks.len() as u64);
    let assemble_header = |magic: &[u8], first_chunk: Vec<u8>, data_size: u64| {
        [
            magic,
            &encode_size(riff_size),
            b"WAVE",
            &first_chunk,
            &chunks,
            b"data",
            &encode_size(data_size),
        ]
        .concat()
    };
    match frame_count {
        Some(frame_count) if riff_size >= u64::from(u32::MAX) => {
            let fields = [riff_size, data_size, frame_count, 0].map(u64::to_le_bytes);
            let ds64 = encode_chunk(b"ds64", &fields.as_flattened()[..DS64_BODY_SIZE]);
            assemble_header(b"RF64", ds64, u64::MAX)
        }
        _ => assemble_header(
            b"RIFF",
            encode_chunk(b"JUNK", &[0; DS64_BODY_SIZE]),
            data_size,
        ),
    }
}

fn encode_chunk(id: &[u8; 4], body: &[u8]) -> Vec<u8> {
    let mut chunk = [id, &encode_size(body.len() as u64), body].concat();
    chunk.resize(chunk.len().next_multiple_of(2), 0);
    chunk
}

/// Encodes a 32-bit size field, saturating on overflow.
fn encode_size(size: u64) -> [u8; 4] {
    u32::try_from(size).unwrap_or(u32::MAX).to_le_bytes()
}

#[cfg(all(test, target_os = "linux"))] // The test needs sparse files.
mod tests {
    use std::io::Write;

    use super::*;
    use crate::io::audio::Reader;

    #[test]
    fn a_header_past_4_gib_is_rf64_and_keeps_its_size() {
        let format = Format::mono(48_000);
        let frame_count = 3_000_000_000;
        let header = encode_header(format, &Metadata::default(), Some(frame_count));
        assert!(header.starts_with(b"RF64"));
        assert_eq!(
            header.len(),
            encode_header(format, &Metadata::default(), None).len()
        );

        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&header).unwrap();
        file.as_file()
            .set_len(header.len() as u64 + 2 * frame_count)
            .unwrap();
        let reader = Reader::open(file.path()).unwrap();
        assert_eq!(reader.frames(), Some(frame_count));
        assert_eq!(reader.warning(), None);
    }
}
