//! Writes a WAV or FLAC file, or a pipe, sequentially and in bounded memory. Past 4 GiB a WAV file becomes RF64.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::flac::FlacEncoder;
use super::format::Format;
use super::messages::to_file_error;
use super::metadata::Metadata;
use super::stdio::{duplicate_stream, is_standard_stream};
use super::wav::encode_header;
use crate::atomic_file::{AtomicFile, is_stream, open_stream};
use crate::{Error, Result};

/// The size of the write buffer: large enough for few system calls, and small enough for the CPU cache.
const BUFFER_BYTES: usize = 1 << 17;
/// File extensions of formats that have no encoder.
const UNSUPPORTED_EXTENSIONS: [&str; 13] = [
    "caf", "w64", "mkv", "mp3", "ogg", "oga", "opus", "m4a", "mp4", "aac", "aif", "aiff", "webm",
];

/// An audio file open for writing: FLAC if its extension is `.flac`, and otherwise WAV.
/// Call [`finish`](Self::finish) to complete it.
pub struct Writer {
    path: PathBuf,
    format: Format,
    metadata: Metadata,
    sink: Sink,
    /// Bytes not yet written. Before the first flush they start with the header.
    pending: Vec<u8>,
    sample_count: u64,
}

enum Sink {
    Atomic(AtomicFile),
    Flac {
        file: AtomicFile,
        encoder: Box<FlacEncoder>,
    },
    Growing(File),
    Pipe(File),
}

impl Writer {
    /// Creates a file that appears at `path` only when it is finished. `-`, a named pipe or a device
    /// is written unbuffered.
    pub fn create(path: impl AsRef<Path>, format: Format) -> Result<Self> {
        Self::with_metadata(path, format, Metadata::default())
    }

    /// Like [`create`](Self::create), for audio that is sample-aligned with the source of `metadata`.
    pub fn with_metadata(
        path: impl AsRef<Path>,
        format: Format,
        metadata: Metadata,
    ) -> Result<Self> {
        let mut path = path.as_ref();
        format
            .check_limits()
            .map_err(|error| to_file_error(path, &error))?;
        let has_extension = |extension: &&str| {
            path.extension()
                .is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
        };
        if UNSUPPORTED_EXTENSIONS.iter().any(has_extension) {
            return Err(Error::file(
                path,
                "audio is written as WAV or FLAC, so give the output a .wav or .flac name",
            ));
        }
        let sink = if has_extension(&"flac") {
            let mut file = AtomicFile::create(path)?;
            let encoder = file
                .file()
                .try_clone()
                .and_then(|file| FlacEncoder::new(file, format, &metadata));
            encoder.map(|encoder| Sink::Flac {
                file,
                encoder: Box::new(encoder),
            })
        } else if is_standard_stream(path) {
            path = Path::new("standard output");
            duplicate_stream(io::stdout()).map(Sink::Pipe)
        } else if is_stream(path) {
            open_stream(path).map(Sink::Pipe)
        } else {
            Ok(Sink::Atomic(AtomicFile::create(path)?))
        };
        let sink = sink.map_err(|error| to_file_error(path, &error))?;
        let pending = encode_header(format, &metadata, None);
        Ok(Self {
            path: path.into(),
            format,
            metadata,
            sink,
            pending,
            sample_count: 0,
        })
    }

    /// Creates a file that exists at `path` immediately and is valid after every write, so that a recording
    /// survives a crash. Each write costs two system calls: make a few a second, off the audio thread.
    pub fn create_growing(path: impl AsRef<Path>, format: Format) -> Result<Self> {
        let mut writer = Self::create(path, format)?;
        if let Sink::Atomic(file) = writer.sink {
            writer.sink = Sink::Growing(file.into_file()?);
            writer.flush()?;
        }
        Ok(writer)
    }

    /// Before the first write, declares the frame count in the header of a pipe, which cannot be corrected later.
    pub fn expect_frames(&mut self, frames: u64) {
        if self.sample_count == 0 && !self.pending.is_empty() {
            self.pending = encode_header(self.format, &self.metadata, Some(frames));
        }
    }

    /// Appends interleaved samples.
    pub fn write(&mut self, samples: &[f32]) -> Result<()> {
        for samples in samples.chunks(BUFFER_BYTES / 4) {
            if let Sink::Flac { encoder, .. } = &mut self.sink {
                encoder
                    .write(samples)
                    .map_err(|error| to_file_error(&self.path, &error))?;
                continue;
            }
            self.format.encoding.encode(samples, &mut self.pending);
            self.sample_count += samples.len() as u64;
            if self.pending.len() >= BUFFER_BYTES || !matches!(self.sink, Sink::Atomic(_)) {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Completes the file and renames it to its destination.
    pub fn finish(mut self) -> Result<()> {
        // A chunk is padded to an even size, but in a pipe the pad would be read as a sample.
        if self.sample_count * self.format.encoding.bytes() as u64 % 2 == 1
            && !matches!(self.sink, Sink::Pipe(_))
        {
            self.pending.push(0);
        }
        self.flush()?;
        let header = self.encode_current_header();
        let to_error = |error| to_file_error(&self.path, &error);
        match self.sink {
            Sink::Atomic(mut file) => {
                rewrite_header(file.file(), &header).map_err(to_error)?;
                file.commit()
            }
            Sink::Flac { file, encoder } => {
                encoder.finish().map_err(to_error)?;
                file.commit()
            }
            Sink::Growing(file) => file.sync_all().map_err(to_error),
            Sink::Pipe(_) => Ok(()),
        }
    }

    fn encode_current_header(&self) -> Vec<u8> {
        encode_header(
            self.format,
            &self.metadata,
            Some(self.sample_count / self.format.channels as u64),
        )
    }

    fn flush(&mut self) -> Result<()> {
        let header = matches!(self.sink, Sink::Growing(_))
            .then(|| self.encode_current_header())
            .unwrap_or_default();
        let result = match &mut self.sink {
            Sink::Atomic(file) => file.file().write_all(&self.pending),
            Sink::Growing(file) => file
                .write_all(&self.pending)
                .and_then(|()| rewrite_header(file, &header)),
            Sink::Flac { .. } => Ok(()),
            Sink::Pipe(pipe) => pipe.write_all(&self.pending),
        };
        self.pending.clear();
        result.map_err(|error| to_file_error(&self.path, &error))
    }
}

fn rewrite_header(file: &mut File, header: &[u8]) -> io::Result<()> {
    file.rewind()?;
    file.write_all(header)?;
    file.seek(SeekFrom::End(0)).map(drop)
}
