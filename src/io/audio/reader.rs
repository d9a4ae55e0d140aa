//! Reads an audio file or pipe sequentially, in bounded memory.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::format::Format;
use super::messages::to_file_error;
use super::metadata::Metadata;
use super::source::{Source, Stream};
use super::stdio::{duplicate_stream, is_standard_stream};
use crate::Result;
use crate::atomic_file::split_track_selector;

/// An audio file open for reading: WAV in all its common variants, FLAC, MP3, AAC, Vorbis, Opus and more. The format
/// is detected from the content, not from the file name.
pub struct Reader {
    path: PathBuf,
    source: Source,
}

impl Reader {
    /// Opens the file at `path`, or standard input for `-`. `name#2` selects the second audio track of a file.
    /// Concatenated files are decoded to a temporary file here, and must all have the same [`Format`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut path = path.as_ref();
        let (file_path, track_number) = split_track_selector(path);
        let file = if is_standard_stream(file_path) {
            path = Path::new("standard input");
            duplicate_stream(io::stdin())
        } else {
            File::open(file_path)
        };
        let source = file
            .and_then(|file| Source::open(file, track_number))
            .map_err(|error| to_file_error(path, &error))?;
        Ok(Self {
            path: path.into(),
            source,
        })
    }

    /// The file's path, for messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The sample rate, channel count and encoding.
    pub fn format(&self) -> Format {
        self.source.format
    }

    /// The metadata of a WAV file. For a pipe, only the chunks that precede the samples.
    pub fn metadata(&self) -> Metadata {
        self.source.get_metadata()
    }

    /// The declared frame count, if any. For a pipe or a compressed file it may be wrong.
    pub fn frames(&self) -> Option<u64> {
        match &self.source.stream {
            Stream::Wav(wav) => wav.frame_count,
            Stream::Compressed(decoder) => decoder.get_declared_frames(),
        }
    }

    /// A one-line warning if the file is truncated, unfinished or corrupt. For a pipe or a compressed file it covers
    /// only the part that has been read.
    pub fn warning(&self) -> Option<String> {
        Some(format!(
            "{}: {}",
            self.path.display(),
            self.source.describe_defects()?
        ))
    }

    /// Fills `samples` with whole interleaved frames, and returns the sample count. The count is smaller only at the
    /// end of the audio.
    pub fn read(&mut self, samples: &mut [f32]) -> Result<usize> {
        let length = samples.len() - samples.len() % self.format().channels;
        self.source
            .read(&mut samples[..length])
            .map_err(|error| to_file_error(&self.path, &error))
    }

    /// Whether samples arrive through a pipe as they are produced, so that a large read may block for a long time.
    pub fn is_live(&self) -> bool {
        matches!(&self.source.stream, Stream::Wav(wav) if wav.is_pipe())
    }

    /// Converts into a reader that supports [`seek`](Self::seek). A pipe or a compressed file is first decoded to a
    /// temporary file.
    pub(super) fn into_seekable(self) -> Result<Self> {
        let source = self
            .source
            .into_seekable()
            .map_err(|error| to_file_error(&self.path, &error))?;
        Ok(Self {
            path: self.path,
            source,
        })
    }

    pub(super) fn seek(&mut self, frame_position: u64) -> Result<()> {
        match &mut self.source.stream {
            Stream::Wav(wav) => wav.seek(frame_position),
            Stream::Compressed(_) => Err(io::ErrorKind::NotSeekable.into()),
        }
        .map_err(|error| to_file_error(&self.path, &error))
    }
}
