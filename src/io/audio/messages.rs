//! The errors and warnings that several formats share.

use std::io;
use std::path::Path;

use super::format::Format;
use crate::Error;
use crate::atomic_file::describe_io_error;

pub const NO_SAMPLES: &str = "the file contains no audio samples";
pub const TRUNCATED_HEADER: &str = "the file is truncated before its first audio sample";

pub fn to_file_error(path: &Path, error: &io::Error) -> Error {
    Error::file(path, describe_io_error(error))
}

/// The warning for a file that was cut off, or whose writer never finalized the header.
pub fn describe_truncation(
    format: Format,
    declared_frames: Option<u64>,
    frames_read: u64,
) -> String {
    let declaration = declared_frames.map_or_else(String::new, |frames| {
        format!(
            "its header declares {:.3} s, and ",
            format.frames_to_seconds(frames)
        )
    });
    let read_s = format.frames_to_seconds(frames_read);
    format!("the file is truncated or unfinished: {declaration}{read_s:.3} s were read")
}

/// The error for corruption in a stream without timestamps, after which the rest cannot be aligned.
pub fn create_unknown_gap_error(frame_position: u64, rate: u32) -> io::Error {
    let time_s = frame_position as f64 / f64::from(rate);
    io::Error::other(format!(
        "the file is corrupt at {time_s:.1} s, and the duration of the gap is unknown"
    ))
}

/// A `channel_count` of 0 means unknown.
pub fn describe_codec(name: &str, channel_count: usize) -> String {
    match channel_count {
        0 => name.into(),
        _ => format!("{channel_count}-channel {name}"),
    }
}

pub fn create_unsupported_codec_error(name: &str, channel_count: usize) -> io::Error {
    let codec = describe_codec(name, channel_count);
    io::Error::other(format!(
        "unsupported codec: {codec}; convert the file to WAV or FLAC"
    ))
}

/// Checks the `track_number` requested of a format that has one track.
pub fn check_single_track(track_number: Option<usize>) -> io::Result<()> {
    match track_number {
        None | Some(1) => Ok(()),
        Some(number) => Err(io::Error::other(format!(
            "the file has no audio track {number}"
        ))),
    }
}
