//! Finds the frames of an MPEG audio file, and the corrupt bytes between them.

use std::io;

use super::header::{FrameHeader, Layer, XingHeader};
use crate::io::audio::bytes::RandomAccessFile;
use crate::io::audio::tags::parse_tag_size;

/// The number of consecutive headers that confirm synchronization.
const SYNC_FRAME_COUNT: usize = 3;
/// The number of bytes that are searched for the first frame.
const SEARCH_SIZE: u64 = 1 << 20;
/// Enough bytes for a frame header, a Xing header and its LAME extension.
const PEEK_SIZE: u64 = 192;

/// The output of one encoder run. Concatenated files have several.
#[derive(Default)]
pub struct Segment {
    pub xing: XingHeader,
    pub frames: Vec<Frame>,
    pub gaps: Vec<Gap>,
    pub ends_inside_frame: bool,
}

pub struct Frame {
    pub offset: u64,
    pub header: FrameHeader,
}

/// A run of corrupt bytes.
pub struct Gap {
    pub next_frame_index: usize,
    pub size: u64,
}

/// Detects a stream that starts within [`SEARCH_SIZE`] bytes of `start`.
pub fn detect_layer(file: &mut RandomAccessFile, start: u64) -> io::Result<Option<Layer>> {
    /// Quiet PCM resembles these headers, so a match after unknown bytes needs more confirmation.
    const SEARCH_FRAME_COUNT: usize = 10;
    let bytes = file.read_at(start, SEARCH_SIZE)?;
    for offset in memchr::memchr_iter(0xff, &bytes).map(|index| start + index as u64) {
        let frame_count = if offset == start {
            SYNC_FRAME_COUNT
        } else {
            SEARCH_FRAME_COUNT
        };
        for layer in [Layer::Three, Layer::Two, Layer::One] {
            // After unknown bytes, a single frame that ends the file is a chance match.
            if let Some(header) = confirm_sync(file, offset, layer, frame_count)?
                && (offset == start || offset + u64::from(header.size) < file.size)
            {
                return Ok(Some(layer));
            }
        }
    }
    Ok(None)
}

pub fn scan_segments(file: &mut RandomAccessFile, layer: Layer) -> io::Result<Vec<Segment>> {
    let mut segments = Vec::new();
    let mut segment = Segment::default();
    let mut offset = 0;
    // The end of the last frame or tag.
    let mut parsed_end = 0;
    while offset < file.size {
        let bytes = file.read_at(offset, PEEK_SIZE)?;
        let is_contiguous = parsed_end == offset;
        if is_contiguous && let Some(tag_size) = parse_tag_size(&bytes) {
            offset += tag_size;
            parsed_end = offset;
            continue;
        }
        let frame_count = if is_contiguous && offset > 0 {
            1
        } else {
            SYNC_FRAME_COUNT
        };
        let Some(header) = confirm_sync(file, offset, layer, frame_count)? else {
            offset += 1 + bytes[1..].iter().take_while(|&&byte| byte != 0xff).count() as u64;
            continue;
        };
        if let Some(xing) = XingHeader::parse(&bytes, header) {
            segments.push(std::mem::replace(
                &mut segment,
                Segment {
                    xing,
                    ..Segment::default()
                },
            ));
        } else {
            // The corruption started somewhere inside the previous frame.
            if let Some(previous) = segment.frames.pop_if(|_| !is_contiguous) {
                segment.gaps.push(Gap {
                    next_frame_index: segment.frames.len(),
                    size: offset - previous.offset,
                });
            }
            segment.frames.push(Frame { offset, header });
        }
        offset += u64::from(header.size);
        parsed_end = offset;
    }
    segment.ends_inside_frame = file.read_at(parsed_end, 1)? == [0xff];
    segments.push(segment);
    Ok(segments)
}

/// The header at `offset`, if `frame_count` complete frames start there, or fewer that end the file.
fn confirm_sync(
    file: &mut RandomAccessFile,
    mut offset: u64,
    layer: Layer,
    frame_count: usize,
) -> io::Result<Option<FrameHeader>> {
    let mut first = None;
    for _ in 0..frame_count {
        match FrameHeader::parse(&file.read_at(offset, 4)?, layer) {
            Some(header) if first.get_or_insert(header).rate == header.rate => {
                offset += u64::from(header.size)
            }
            _ if offset == file.size => break,
            _ => return Ok(None),
        }
    }
    Ok(first.filter(|_| offset <= file.size))
}
