//! Finds the boundaries of audio files that were concatenated, as by `cat a.flac b.flac`. A demuxer stops at the end
//! of the first, or reads the next header as samples.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

use memchr::memmem;

use super::bytes::{ByteOrder, RandomAccessFile};
use super::compressed::{find_matroska_end, find_mp4_end};
use super::metadata::MAX_METADATA_SIZE;
use super::signature::{FileType, HEADER_SIZE, SIGNATURE_SIZE, find_headers, identify_file_type};
use super::tags::{parse_tag_size, skip_tags};

/// The number of bytes searched at a time, which fit the CPU cache.
const SEARCH_BLOCK_SIZE: u64 = 1 << 16;
/// Some writers overstate the RIFF size by up to this many bytes.
const MAX_SIZE_ERROR: u64 = 4096;

/// The byte range of each of the files that `file` consists of. MPEG, ADTS and Ogg streams are not split from their
/// own kind, because their demuxers continue.
pub fn find_parts(file: &File) -> io::Result<Vec<Range<u64>>> {
    let mut file = RandomAccessFile::new(file)?;
    let mut parts = Vec::new();
    let mut start = 0;
    while let Some(header_offset) = find_next_header(&mut file, start)? {
        let end = find_leading_tag(&mut file, start + 1..header_offset)?.unwrap_or(header_offset);
        parts.push(start..end);
        start = end;
    }
    parts.push(start..file.size);
    Ok(parts)
}

/// The offset of the first file header after the part that begins at `start`.
fn find_next_header(file: &mut RandomAccessFile, start: u64) -> io::Result<Option<u64>> {
    let start = skip_tags(file, start)?;
    let file_type = match identify_file_type(&file.read_at(start, SIGNATURE_SIZE)?) {
        Ok(FileType::Unknown) | Err(_) => return Ok(None),
        Ok(file_type) => file_type,
    };
    let search_start = match file_type {
        FileType::Wav | FileType::Aiff => find_form_end(file, start)?,
        FileType::Matroska => find_matroska_end(file, start)?,
        FileType::Mp4 => find_mp4_end(file, start)?,
        _ => start,
    };
    let search_start = search_start.max(start + 1);
    let is_boundary = |&(offset, next_type): &(u64, FileType)| match (file_type, next_type) {
        (FileType::Ogg, FileType::Ogg) => false,
        // These containers embed the header of a FLAC track.
        (FileType::Caf | FileType::Matroska | FileType::Mp4 | FileType::Ogg, FileType::Flac) => {
            offset == search_start
        }
        _ => true,
    };
    for block_offset in (search_start..file.size).step_by(SEARCH_BLOCK_SIZE as usize) {
        let block = file.read_at(block_offset, SEARCH_BLOCK_SIZE + HEADER_SIZE as u64)?;
        let offset = find_headers(&block)
            .map(|(index, next_type)| (block_offset + index as u64, next_type))
            .filter(is_boundary)
            .map(|(offset, _)| offset)
            .filter(|&offset| offset < block_offset + SEARCH_BLOCK_SIZE)
            .min();
        if offset.is_some() {
            return Ok(offset);
        }
    }
    Ok(None)
}

/// A lower bound for the end of the WAV or AIFF file at `start`, from the size in its header.
fn find_form_end(file: &mut RandomAccessFile, start: u64) -> io::Result<u64> {
    let header = file.read_at(start, HEADER_SIZE as u64)?;
    let (size, excluded_size) = match &header[..4] {
        b"RIFF" => (ByteOrder::Little.parse_field(&header, 4, 4), 8),
        b"RF64" | b"BW64" => (ByteOrder::Little.parse_field(&header, 20, 8), 8),
        b"riff" => (ByteOrder::Little.parse_field(&header, 16, 8), 0),
        _ => (ByteOrder::Big.parse_field(&header, 4, 4), 8),
    };
    let end = size.and_then(|size| size.checked_add(start + excluded_size));
    Ok(match end {
        Some(end) if end == file.size => end,
        Some(end) if end < file.size => {
            let offset = end.saturating_sub(MAX_SIZE_ERROR).max(start + 1);
            let block = file.read_at(offset, SEARCH_BLOCK_SIZE)?;
            // Unless a file follows here, a 32-bit size may have wrapped around.
            match find_headers(&block).next() {
                Some(_) => offset,
                None => offset + ((file.size - end) >> 32 << 32),
            }
        }
        _ => start,
    })
}

/// The offset of an ID3v2 tag within `range` that ends with it, and so belongs to the file that follows.
fn find_leading_tag(file: &mut RandomAccessFile, range: Range<u64>) -> io::Result<Option<u64>> {
    let start = range.start.max(range.end.saturating_sub(MAX_METADATA_SIZE));
    let bytes = file.read_at(start, range.end - start)?;
    Ok(memmem::find_iter(&bytes, b"ID3")
        .find(|&index| parse_tag_size(&bytes[index..]) == Some((bytes.len() - index) as u64))
        .map(|index| start + index as u64))
}

/// Rejects a pipe in which another file follows the first. Samples are streamed, so they cannot be split beforehand.
#[derive(Default)]
pub struct PipeCheck {
    /// The last bytes read, in which a header may have started.
    window: Vec<u8>,
}

impl PipeCheck {
    /// Returns a reader of `pipe` that fails at a file header.
    pub fn wrap_pipe<'a>(&'a mut self, pipe: &'a File) -> impl Read {
        CheckedPipe {
            window: &mut self.window,
            pipe,
        }
    }
}

struct CheckedPipe<'a> {
    window: &'a mut Vec<u8>,
    pipe: &'a File,
}

impl Read for CheckedPipe<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.pipe.read(buffer)?;
        self.window
            .drain(..self.window.len().saturating_sub(HEADER_SIZE));
        self.window.extend_from_slice(&buffer[..count]);
        if find_headers(self.window).next().is_some() {
            return Err(io::Error::other(
                "a second file follows the first; concatenated WAV files can be read from a file, but not from a pipe",
            ));
        }
        Ok(count)
    }
}
