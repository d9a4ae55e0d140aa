//! Reads MP1, MP2 and MP3 files. Their frames have no timestamps, so only the file offsets reveal lost frames, and
//! Symphonia's reader hides those. It also stops at an estimated length, or after the first of concatenated files.
//!
//! An MPEG frame is called a packet here, and a frame is one sample of each channel.

mod header;
mod scan;

use std::fs::File;
use std::io;

use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use crate::io::audio::bytes::RandomAccessFile;
use crate::io::audio::messages::create_unknown_gap_error;
use header::FrameHeader;
pub use header::Layer;
pub use scan::detect_layer;
use scan::{Segment, scan_segments};

/// The minimum size of an MPEG frame in bytes.
const MIN_PACKET_SIZE: u64 = 24;

pub struct MpegReader {
    file: RandomAccessFile,
    index: std::vec::IntoIter<IndexEntry>,
    /// The length after trimming.
    pub frame_count: u64,
    pub rate: u32,
    is_truncated: bool,
}

struct IndexEntry {
    offset: u64,
    size: u16,
    /// The position of the first frame that is not trimmed.
    frame_position: u64,
    trim_start: u16,
    trim_end: u16,
}

impl MpegReader {
    pub fn open(file: &File, layer: Layer) -> io::Result<Self> {
        let mut file = RandomAccessFile::new(file)?;
        let mut index = Vec::new();
        let mut frame_count = 0;
        let mut is_truncated = false;
        let segments = scan_segments(&mut file, layer)?;
        let first_frame = segments.iter().find_map(|segment| segment.frames.first());
        let rate = first_frame.ok_or(io::ErrorKind::UnexpectedEof)?.header.rate;
        for segment in segments {
            let lost_counts = count_lost_packets(&segment, frame_count)?;
            let packet_count = segment.frames.len() as u64 + lost_counts.iter().sum::<u64>();
            // The count is 0 until the encoder finishes. Some encoders include the Xing frame in it.
            let is_short = segment
                .xing
                .packet_count
                .is_some_and(|declared| declared == 0 || declared > packet_count + 1);
            is_truncated |= is_short || segment.ends_inside_frame;
            frame_count += append_entries(
                &segment,
                &lost_counts,
                packet_count,
                frame_count,
                &mut index,
            );
        }
        Ok(Self {
            file,
            index: index.into_iter(),
            frame_count,
            rate,
            is_truncated,
        })
    }

    /// Fails with `UnexpectedEof` after the last packet of a truncated file.
    pub fn read_packet(&mut self) -> io::Result<Option<Packet>> {
        let entry = match self.index.next() {
            Some(entry) => entry,
            None if self.is_truncated => return Err(io::ErrorKind::UnexpectedEof.into()),
            None => return Ok(None),
        };
        let bytes = self.file.read_at(entry.offset, entry.size.into())?;
        let timestamp = Timestamp::new(entry.frame_position as i64 - i64::from(entry.trim_start));
        let mut packet = Packet::new(0, timestamp, Duration::ZERO, bytes);
        packet.trim_start = Duration::new(entry.trim_start.into());
        packet.trim_end = Duration::new(entry.trim_end.into());
        Ok(Some(packet))
    }
}

/// For each packet of a `segment` that starts at `start_position`, the number of packets lost just before it.
fn count_lost_packets(segment: &Segment, start_position: u64) -> io::Result<Vec<u64>> {
    let mut lost_counts = vec![0; segment.frames.len()];
    let is_constant_bitrate = segment
        .frames
        .array_windows()
        .all(|[first, second]| first.header.bitrate_kbps == second.header.bitrate_kbps);
    let missing_count = segment
        .xing
        .packet_count
        .and_then(|declared| declared.checked_sub(segment.frames.len() as u64));
    for gap in &segment.gaps {
        let header = segment.frames[0].header;
        lost_counts[gap.next_frame_index] += match missing_count {
            Some(count) if segment.gaps.len() == 1 && count <= gap.size / MIN_PACKET_SIZE => count,
            _ if is_constant_bitrate => (gap.size as f64 / header.get_mean_size()).round() as u64,
            _ => {
                let position =
                    start_position + gap.next_frame_index as u64 * u64::from(header.duration);
                return Err(create_unknown_gap_error(position, header.rate));
            }
        };
    }
    Ok(lost_counts)
}

/// Appends the packets of `segment` to `index`, and returns its frame count after trimming. `packet_count` includes the
/// lost packets.
fn append_entries(
    segment: &Segment,
    lost_counts: &[u64],
    packet_count: u64,
    start_position: u64,
    index: &mut Vec<IndexEntry>,
) -> u64 {
    let Some(FrameHeader { duration, .. }) = segment.frames.first().map(|frame| frame.header)
    else {
        return 0;
    };
    let duration = u64::from(duration);
    let delay = segment.xing.delay;
    let padding = if segment.xing.packet_count == Some(packet_count) {
        segment.xing.padding
    } else {
        0
    };
    let end = (packet_count * duration).saturating_sub(padding).max(delay);
    let mut position = 0;
    for (frame, lost_count) in segment.frames.iter().zip(lost_counts) {
        position += lost_count * duration;
        index.push(IndexEntry {
            offset: frame.offset,
            size: frame.header.size,
            frame_position: start_position + position.clamp(delay, end) - delay,
            trim_start: delay.saturating_sub(position).min(duration) as u16,
            trim_end: (position + duration).saturating_sub(end).min(duration) as u16,
        });
        position += u64::from(frame.header.duration);
    }
    end - delay
}
