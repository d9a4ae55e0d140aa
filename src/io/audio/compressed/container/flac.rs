//! The end of a FLAC file. Symphonia takes all bytes after the last frame header as that frame.

use std::io;

use super::source::Inspection;
use crate::io::audio::bytes::RandomAccessFile;
use crate::io::audio::tags::ID3V1_SIZE;

/// The number of bytes that are compared to tell whether a packet ends the file.
const TAIL_SIZE: u64 = 8;

/// Hides an ID3v1 tag, which would make the last frame fail its CRC.
pub fn inspect(file: &mut RandomAccessFile) -> io::Result<Inspection> {
    let tag_offset = file.size.saturating_sub(ID3V1_SIZE);
    Ok(Inspection {
        size: (file.read_at(tag_offset, 3)? == b"TAG").then_some(tag_offset),
        ..Inspection::default()
    })
}

/// Reads the bytes that the last packet of a complete file ends with.
pub fn read_tail(file: &mut RandomAccessFile, inspection: &Inspection) -> io::Result<Vec<u8>> {
    let size = inspection.size.unwrap_or(file.size);
    file.read_at(size.saturating_sub(TAIL_SIZE), TAIL_SIZE)
}
