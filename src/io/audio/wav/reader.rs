//! Reads the samples of a WAV file or pipe up to their actual end, whatever size the header declares.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use super::header::Header;
use crate::io::audio::bytes::ByteOrder;
use crate::io::audio::chunks::{ChunkSyntax, Trailer};
use crate::io::audio::concatenation::PipeCheck;
use crate::io::audio::format::Format;
use crate::io::audio::messages::{NO_SAMPLES, describe_truncation};
use crate::io::audio::metadata::Metadata;

pub struct WavReader {
    file: File,
    syntax: ChunkSyntax,
    pub format: Format,
    pub metadata: Metadata,
    /// The offset of the first sample, or `None` for a pipe.
    data_offset: Option<u64>,
    /// `None` for a pipe of unknown length.
    pub frame_count: Option<u64>,
    pub warning: Option<String>,
    frame_position: u64,
    scratch: Vec<u8>,
    /// Sample bytes that were consumed from a pipe to classify its trailer.
    lookahead: io::Cursor<Vec<u8>>,
    pipe_check: PipeCheck,
}

impl WavReader {
    /// `file` is positioned at the first sample after `header`.
    pub fn new(file: File, header: Header) -> io::Result<Self> {
        let is_placeholder = header.has_placeholder_size();
        let mut reader = Self {
            syntax: header.syntax,
            metadata: header.metadata,
            data_offset: None,
            frame_count: (!is_placeholder).then(|| header.format.count_frames(header.data_size)),
            ..Self::from_raw_samples(file, header.format, 0)
        };
        if reader.file.metadata()?.is_file() {
            reader.measure_file(header.data_size, is_placeholder)?;
        }
        if reader.frame_count == Some(0) {
            return Err(io::Error::other(NO_SAMPLES));
        }
        Ok(reader)
    }

    /// Reads a headerless file of `frame_count` little-endian frames.
    pub fn from_raw_samples(file: File, format: Format, frame_count: u64) -> Self {
        Self {
            file,
            syntax: ChunkSyntax::RIFF,
            format,
            metadata: Metadata::default(),
            data_offset: Some(0),
            frame_count: Some(frame_count),
            warning: None,
            frame_position: 0,
            scratch: Vec::new(),
            lookahead: io::Cursor::default(),
            pipe_check: PipeCheck::default(),
        }
    }

    pub fn is_pipe(&self) -> bool {
        self.data_offset.is_none()
    }

    pub fn seek(&mut self, frame_position: u64) -> io::Result<()> {
        let data_offset = self.data_offset.ok_or(io::ErrorKind::NotSeekable)?;
        let offset = data_offset + frame_position * self.format.get_frame_size() as u64;
        self.file.seek(SeekFrom::Start(offset))?;
        self.frame_position = frame_position;
        Ok(())
    }

    /// Fills `samples` unless the audio ends first, and returns the sample count.
    pub fn read(&mut self, samples: &mut [f32]) -> io::Result<usize> {
        let count = self.read_declared_frames(samples)?;
        if count == samples.len() || !self.is_pipe() {
            return Ok(count);
        }
        self.check_pipe_end()?;
        Ok(count + self.read_declared_frames(&mut samples[count..])?)
    }

    /// Replaces the declared length of a regular file by its actual length.
    fn measure_file(&mut self, declared_size: u64, is_placeholder: bool) -> io::Result<()> {
        let data_offset = self.file.stream_position()?;
        let extent = self
            .syntax
            .measure_data(&self.file, data_offset, declared_size)?;
        let frame_count = self.format.count_frames(extent.size);
        if extent.size > declared_size || (extent.size < declared_size && !is_placeholder) {
            let declared_frames = self.format.count_frames(declared_size);
            self.warning = Some(describe_truncation(
                self.format,
                Some(declared_frames),
                frame_count,
            ));
        }
        self.metadata.append_chunks(&extent.trailing_metadata);
        self.data_offset = Some(data_offset);
        self.frame_count = Some(frame_count);
        self.seek(0)
    }

    /// After a short read from a pipe, checks whether it has fewer or more frames than its header declares.
    fn check_pipe_end(&mut self) -> io::Result<()> {
        let Some(declared_frames) = self.frame_count else {
            return Ok(());
        };
        let data_size = self.frame_position * self.format.get_frame_size() as u64;
        if self.frame_position < declared_frames {
            self.warning = Some(describe_truncation(
                self.format,
                Some(declared_frames),
                self.frame_position,
            ));
        } else if let Trailer::Samples(bytes) = self
            .syntax
            .read_trailer(&mut self.pipe_check.wrap_pipe(&self.file), data_size)?
        {
            self.warning = Some(format!(
                "the file is unfinished: its samples continue past the declared {:.3} s",
                self.format.frames_to_seconds(declared_frames)
            ));
            self.frame_count = None;
            self.lookahead = io::Cursor::new(bytes);
        }
        Ok(())
    }

    fn read_declared_frames(&mut self, samples: &mut [f32]) -> io::Result<usize> {
        let frame_size = self.format.get_frame_size();
        let remaining_frames = self
            .frame_count
            .map_or(u64::MAX, |count| count.saturating_sub(self.frame_position));
        let requested_frames = remaining_frames.min((samples.len() / self.format.channels) as u64);
        let requested_size = requested_frames as usize * frame_size;
        self.scratch
            .resize(requested_size.max(self.scratch.len()), 0);
        let is_pipe = self.is_pipe();
        let buffer = &mut self.scratch[..requested_size];
        let byte_count = if is_pipe {
            let pipe = self.pipe_check.wrap_pipe(&self.file);
            fill_buffer(&mut (&mut self.lookahead).chain(pipe), buffer)?
        } else {
            fill_buffer(&mut self.file, buffer)?
        };
        let frame_count = byte_count / frame_size;
        if frame_count == 0 && requested_frames > 0 && self.frame_position == 0 {
            return Err(io::Error::other(NO_SAMPLES));
        }
        let bytes = &mut self.scratch[..frame_count * frame_size];
        if self.syntax.byte_order == ByteOrder::Big {
            bytes
                .chunks_exact_mut(self.format.encoding.bytes())
                .for_each(<[u8]>::reverse);
        }
        self.format.encoding.decode(bytes, samples);
        self.frame_position += frame_count as u64;
        Ok(frame_count * self.format.channels)
    }
}

/// Reads until `buffer` is full or `source` ends, and returns the byte count.
fn fill_buffer(source: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match source.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
