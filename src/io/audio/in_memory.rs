//! Reads and writes whole audio files that fit in memory.

use std::path::Path;

use super::format::Format;
use super::metadata::Metadata;
use super::reader::Reader;
use super::wav;
use super::writer::Writer;
use crate::Result;

/// A decoded audio file in memory.
#[derive(Clone, Debug, PartialEq)]
pub struct AudioBuffer {
    /// The sample format of the file.
    pub format: Format,
    /// Interleaved samples.
    pub samples: Vec<f32>,
}

impl AudioBuffer {
    /// The length in frames.
    pub fn frame_count(&self) -> usize {
        self.samples.len() / self.format.channels
    }

    /// The channel with zero-based `index`.
    pub fn channel(&self, index: usize) -> Vec<f32> {
        self.samples
            .chunks_exact(self.format.channels)
            .map(|frame| frame[index])
            .collect()
    }

    /// The mean of the channels.
    #[doc(alias = "downmix")]
    pub fn mono(&self) -> Vec<f32> {
        let channels = self.format.channels;
        self.samples
            .chunks_exact(channels)
            .map(|frame| frame.iter().sum::<f32>() / channels as f32)
            .collect()
    }
}

/// Reads a whole file.
pub fn read(path: impl AsRef<Path>) -> Result<AudioBuffer> {
    let mut reader = Reader::open(path)?;
    let format = reader.format();
    let mut samples = Vec::new();
    let mut chunk = vec![0.0; format.channels * 4096];
    while let count @ 1.. = reader.read(&mut chunk)? {
        samples.extend_from_slice(&chunk[..count]);
    }
    Ok(AudioBuffer { format, samples })
}

/// Writes a whole WAV or FLAC file atomically.
pub fn write(path: impl AsRef<Path>, format: Format, samples: &[f32]) -> Result<()> {
    let mut writer = Writer::create(path, format)?;
    writer.expect_frames((samples.len() / format.channels) as u64);
    writer.write(samples)?;
    writer.finish()
}

/// Encodes `samples` as the bytes of a WAV file.
pub fn encode_wav(format: Format, samples: &[f32]) -> Vec<u8> {
    let frame_count = (samples.len() / format.channels) as u64;
    let mut bytes = wav::encode_header(format, &Metadata::default(), Some(frame_count));
    format.encoding.encode(samples, &mut bytes);
    bytes.resize(bytes.len().next_multiple_of(2), 0);
    bytes
}
