//! Reads what Symphonia ignores in an MP4 file: truncation, and the edit lists that exclude the encoder delay and the
//! parts that an editor trimmed without re-encoding.
//!
//! The `mp4-atom` crate parses these boxes too, but rejects a `moov` box whose end is cut off, and takes about 40 s to
//! compile.

use std::io;
use std::ops::Range;

use super::source::{Inspection, Patch};
use crate::io::audio::bytes::{ByteOrder, RandomAccessFile};
use crate::io::audio::chunks::MAX_CHUNK_SIZE;

/// The maximum number of bytes read from one box, enough for tens of thousands of edits.
const MAX_BODY_SIZE: u64 = 1 << 20;

struct Mp4Box {
    id: [u8; 4],
    offset: u64,
    /// As declared, so it may extend beyond the parent.
    body: Range<u64>,
}

/// A lower bound for the end of the MP4 file at `start`: the end of its last complete box.
pub fn find_mp4_end(file: &mut RandomAccessFile, start: u64) -> io::Result<u64> {
    let mut end = start;
    while let Some(child) = parse_box(&file.read_at(end, 16)?, end, file.size)
        && child.body.end <= file.size
        && child.id.iter().all(|byte| matches!(byte, b' '..=b'~'))
        && (child.id != *b"ftyp" || end == start)
    {
        end = child.body.end;
    }
    Ok(end)
}

pub fn inspect(file: &mut RandomAccessFile) -> io::Result<Inspection> {
    let boxes = list_boxes(file, 0..file.size)?;
    let create_index_error = || {
        io::Error::other(
            "the file is truncated or unfinished: its MP4 index (moov box) is missing or incomplete",
        )
    };
    let movie = boxes
        .iter()
        .find(|child| child.id == *b"moov")
        .ok_or_else(create_index_error)?;
    let mut tracks = list_boxes(file, movie.body.clone())?;
    tracks.retain(|child| child.id == *b"trak");
    if movie.body.end > file.size && tracks.last().is_none_or(|track| track.body.end > file.size) {
        return Err(create_index_error());
    }
    if !boxes.iter().any(|child| child.id == *b"mdat") {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    for fragment in boxes.iter().filter(|child| child.id == *b"moof") {
        check_fragment_offsets(file, fragment)?;
    }
    let mut inspection = Inspection::default();
    if let Some(last) = boxes.last().filter(|last| last.body.end > file.size) {
        inspection.is_truncated = matches!(&last.id, b"moov" | b"moof" | b"mdat");
        inspection.patches.push(last.create_size_patch(file.size));
    }
    let movie_timescale = parse_field_after_times(&read_body(file, movie, &[b"mvhd"])?);
    for track in &tracks {
        if read_body(file, track, &[b"mdia", b"hdlr"])?.get(8..12) == Some(b"soun") {
            let descriptions = read_body(file, track, &[b"mdia", b"minf", b"stbl", b"stsd"])?;
            inspection.codec_name = parse_codec_name(&descriptions);
        }
        let track_id = parse_field_after_times(&read_body(file, track, &[b"tkhd"])?);
        let media_timescale =
            parse_field_after_times(&read_body(file, track, &[b"mdia", b"mdhd"])?);
        if let (Some(track_id), Some(movie_timescale), Some(media_timescale)) =
            (track_id, movie_timescale, media_timescale)
        {
            let edit_list = read_body(file, track, &[b"edts", b"elst"])?;
            inspection.edits_s.insert(
                track_id,
                parse_edits(&edit_list, movie_timescale, media_timescale),
            );
        }
    }
    Ok(inspection)
}

impl Mp4Box {
    /// Makes the box end at `end_offset`.
    fn create_size_patch(&self, end_offset: u64) -> Patch {
        let size = end_offset - self.offset;
        match self.body.start - self.offset {
            8 => Patch {
                offset: self.offset,
                bytes: ByteOrder::Big.encode_uint(size, 4),
            },
            _ => Patch {
                offset: self.offset + 8,
                bytes: ByteOrder::Big.encode_uint(size, 8),
            },
        }
    }
}

/// Rejects a data offset that is negative or near the 64-bit limit, on which Symphonia panics.
fn check_fragment_offsets(file: &mut RandomAccessFile, fragment: &Mp4Box) -> io::Result<()> {
    // In both `tfhd` and `trun`, the lowest flag announces an offset at byte 8.
    let parse_offset = |body: &[u8], width| {
        ByteOrder::Big
            .parse_field(body, 8, width)
            .filter(|_| body[3] & 1 == 1)
    };
    for track in list_boxes(file, fragment.body.clone())?
        .iter()
        .filter(|child| child.id == *b"traf")
    {
        let base_offset =
            parse_offset(&read_body(file, track, &[b"tfhd"])?, 8).unwrap_or(fragment.offset);
        for run in list_boxes(file, track.body.clone())?
            .iter()
            .filter(|child| child.id == *b"trun")
        {
            let run_offset = parse_offset(&read_body(file, run, &[])?, 4).unwrap_or(0) as i32;
            if base_offset
                .checked_add_signed(run_offset.into())
                .is_none_or(|offset| offset > MAX_CHUNK_SIZE)
            {
                return Err(io::Error::other(format!(
                    "the file is corrupt: the MP4 fragment at byte {} has an invalid data offset",
                    fragment.offset
                )));
            }
        }
    }
    Ok(())
}

/// Names the first entry of an audio track's `stsd` box.
fn parse_codec_name(descriptions: &[u8]) -> Option<String> {
    Some(match descriptions.get(12..16)? {
        b"samr" | b"sawb" => "AMR".into(),
        id => format!("MP4 sample entry '{}'", id.escape_ascii()),
    })
}

/// Time fields have 8 bytes in version 1 of a box, and otherwise 4.
fn get_time_width(body: &[u8]) -> usize {
    if body.first() == Some(&1) { 8 } else { 4 }
}

/// The nonzero field after a header's creation and modification times: a track ID or a timescale.
fn parse_field_after_times(body: &[u8]) -> Option<u32> {
    let value = ByteOrder::Big.parse_field(body, 4 + 2 * get_time_width(body), 4)?;
    (value > 0).then_some(value as u32)
}

fn parse_edits(edit_list: &[u8], movie_timescale: u32, media_timescale: u32) -> Vec<Range<f64>> {
    let width = get_time_width(edit_list);
    let parse_edit = |entry: &[u8]| {
        let start_s =
            ByteOrder::Big.parse_uint(&entry[width..2 * width]) as f64 / f64::from(media_timescale);
        match ByteOrder::Big.parse_uint(&entry[..width]) {
            // The duration of a fragmented file is unknown.
            0 => start_s..f64::INFINITY,
            duration => start_s..start_s + duration as f64 / f64::from(movie_timescale),
        }
    };
    let entries = edit_list
        .get(8..)
        .unwrap_or_default()
        .chunks_exact(2 * width + 4);
    // An empty edit, which only delays the audio relative to the video, has a negative start.
    entries
        .filter(|entry| entry[width] < 0x80)
        .map(parse_edit)
        .collect()
}

/// Reads the body of the first box along `path` below `parent`. It is empty if there is no such box.
fn read_body(
    file: &mut RandomAccessFile,
    parent: &Mp4Box,
    path: &[&[u8; 4]],
) -> io::Result<Vec<u8>> {
    let mut body = parent.body.clone();
    for &id in path {
        let child = list_boxes(file, body)?
            .into_iter()
            .find(|child| child.id == *id);
        body = child.map_or(0..0, |child| child.body);
    }
    file.read_at(body.start, (body.end - body.start).min(MAX_BODY_SIZE))
}

/// Lists the boxes whose headers start in `range`.
fn list_boxes(file: &mut RandomAccessFile, range: Range<u64>) -> io::Result<Vec<Mp4Box>> {
    let mut boxes = Vec::new();
    let mut offset = range.start;
    while offset < range.end
        && let Some(child) = parse_box(&file.read_at(offset, 16)?, offset, range.end)
    {
        offset = child.body.end;
        boxes.push(child);
    }
    Ok(boxes)
}

fn parse_box(header: &[u8], offset: u64, parent_end: u64) -> Option<Mp4Box> {
    let id = header.get(4..8)?.try_into().ok()?;
    let body = match ByteOrder::Big.parse_uint(&header[..4]) {
        0 => offset + 8..parent_end,
        1 => offset + 16..offset.checked_add(ByteOrder::Big.parse_field(header, 8, 8)?)?,
        size => offset + 8..offset + size,
    };
    (body.start <= body.end).then_some(Mp4Box { id, offset, body })
}
