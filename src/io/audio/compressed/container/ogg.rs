//! Makes Symphonia accept Ogg Opus with discrete or ambisonic channels. It recognizes only mapping families 0 and 1, so
//! it is shown the header of a mono stream while the decoder gets the original.

use std::io;

use symphonia::core::checksum::Crc32;
use symphonia::core::io::Monitor;

use super::source::{Inspection, Patch};
use crate::io::audio::bytes::RandomAccessFile;
use crate::io::audio::messages::create_unsupported_codec_error;

const CHECKSUM_RANGE: std::ops::Range<usize> = 22..26;
/// The offset of the segment count in a page. The segment sizes and the payload follow it.
const SEGMENT_COUNT_OFFSET: usize = 26;
/// The first page has only the identification header, which is under 300 bytes for 255 channels.
const MAX_FIRST_PAGE_SIZE: u64 = 512;
const CHANNEL_COUNT_OFFSET: usize = 9;
const MAPPING_FAMILY_OFFSET: usize = 18;

pub fn inspect(file: &mut RandomAccessFile) -> io::Result<Inspection> {
    let page = file.read_at(0, MAX_FIRST_PAGE_SIZE)?;
    // Symphonia reports a stream of this codec as truncated. Its header has one segment.
    if page
        .get(SEGMENT_COUNT_OFFSET + 2..)
        .is_some_and(|header| header.starts_with(b"Speex"))
    {
        return Err(create_unsupported_codec_error("Speex", 0));
    }
    Ok(patch_opus_header(page).unwrap_or_default())
}

fn patch_opus_header(mut page: Vec<u8>) -> Option<Inspection> {
    let payload_offset = SEGMENT_COUNT_OFFSET + 1 + usize::from(*page.get(SEGMENT_COUNT_OFFSET)?);
    let segment_sizes = page.get(SEGMENT_COUNT_OFFSET + 1..payload_offset)?;
    page.truncate(
        payload_offset
            + segment_sizes
                .iter()
                .map(|&size| usize::from(size))
                .sum::<usize>(),
    );
    let header = &mut page[payload_offset..];
    if !header.starts_with(b"OpusHead") || *header.get(MAPPING_FAMILY_OFFSET)? <= 1 {
        return None;
    }
    let codec_header = Some(Box::from(&*header));
    header[CHANNEL_COUNT_OFFSET] = 1;
    header[MAPPING_FAMILY_OFFSET] = 0;
    page[CHECKSUM_RANGE].fill(0);
    let mut checksum = Crc32::new(0);
    checksum.process_buf_bytes(&page);
    page[CHECKSUM_RANGE].copy_from_slice(&checksum.crc().to_le_bytes());
    Some(Inspection {
        patches: vec![Patch {
            offset: 0,
            bytes: page,
        }],
        codec_header,
        ..Inspection::default()
    })
}
