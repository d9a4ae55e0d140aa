//! Presents a file to Symphonia with corrected header fields, without modifying or copying it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use symphonia::core::io::MediaSource;

use crate::io::audio::bytes::FileCursor;

/// What a pass over a container's structure found that Symphonia does not report or tolerate.
#[derive(Default)]
pub struct Inspection {
    /// Whether audio is cut off, or the writer never finalized the header.
    pub is_truncated: bool,
    pub patches: Vec<Patch>,
    /// The size to present instead of the file's.
    pub size: Option<u64>,
    /// Whether to present the file as a pipe, so that Symphonia follows no offset into a missing part.
    pub is_sequential: bool,
    /// The codec header to use instead of the patched one.
    pub codec_header: Option<Box<[u8]>>,
    /// The name of the audio codec, for the error if Symphonia recognizes no track.
    pub codec_name: Option<String>,
    /// The intervals of each MP4 edit list, by track ID.
    pub edits_s: HashMap<u32, Vec<Range<f64>>>,
}

/// Bytes that replace those at `offset`.
#[derive(Clone)]
pub struct Patch {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

pub struct PatchedSource {
    cursor: FileCursor,
    size: u64,
    is_seekable: bool,
    patches: Vec<Patch>,
}

impl PatchedSource {
    pub fn new(file: &File, inspection: &Inspection) -> io::Result<Self> {
        Ok(Self {
            cursor: FileCursor::new(file)?,
            size: inspection.size.unwrap_or(file.metadata()?.len()),
            is_seekable: !inspection.is_sequential,
            patches: inspection.patches.clone(),
        })
    }
}

impl Read for PatchedSource {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.cursor.position;
        let count = (&mut self.cursor)
            .take(self.size.saturating_sub(start))
            .read(buffer)?;
        let range = start..self.cursor.position;
        for patch in &self.patches {
            for offset in range.start.max(patch.offset)
                ..range.end.min(patch.offset + patch.bytes.len() as u64)
            {
                buffer[(offset - range.start) as usize] =
                    patch.bytes[(offset - patch.offset) as usize];
            }
        }
        Ok(count)
    }
}

impl Seek for PatchedSource {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.cursor.seek(match target {
            SeekFrom::End(delta) => SeekFrom::Start(self.size.saturating_add_signed(delta)),
            target => target,
        })
    }
}

impl MediaSource for PatchedSource {
    fn is_seekable(&self) -> bool {
        self.is_seekable
    }

    fn byte_len(&self) -> Option<u64> {
        self.is_seekable.then_some(self.size)
    }
}
