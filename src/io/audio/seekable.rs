//! An audio file as a [`Track`], which gives the whole-file canceller random access.

use std::sync::{Arc, Mutex, PoisonError};

use super::format::{Format, pick_channels};
use super::metadata::Metadata;
use super::reader::Reader;
use crate::echo::recording::Track;
use crate::{Error, Result};

/// Some or all channels of an audio file, with random access.
#[derive(Clone)]
pub struct Seekable {
    reader: Arc<Mutex<Reader>>,
    format: Format,
    frame_count: u64,
    channel_indices: Vec<usize>,
    warning: Option<String>,
}

impl Seekable {
    /// Takes all channels of an unread `reader`. A pipe or a compressed file is decoded to a temporary file.
    pub fn new(reader: Reader) -> Result<Self> {
        let format = reader.format();
        let reader = reader.into_seekable()?;
        Ok(Self {
            format,
            frame_count: reader.frames().unwrap_or(0),
            channel_indices: (0..format.channels).collect(),
            warning: reader.warning(),
            reader: Arc::new(Mutex::new(reader)),
        })
    }

    /// Selects the `channels` with these zero-based indices.
    ///
    /// # Panics
    /// If an index is out of range.
    pub fn pick(&self, channels: &[usize]) -> Self {
        Self {
            channel_indices: channels
                .iter()
                .map(|&channel| self.channel_indices[channel])
                .collect(),
            ..self.clone()
        }
    }

    /// The file's format, with the count of selected channels.
    pub fn format(&self) -> Format {
        Format {
            channels: self.channel_indices.len(),
            ..self.format
        }
    }

    /// See [`Reader::metadata`].
    pub fn metadata(&self) -> Metadata {
        self.reader
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .metadata()
    }

    /// See [`Reader::warning`].
    pub fn warning(&self) -> Option<String> {
        self.warning.clone()
    }

    fn read_all_channels(&self, start: u64, samples: &mut [f32]) -> Result<()> {
        let mut reader = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        reader.seek(start)?;
        match reader.read(samples)? == samples.len() {
            true => Ok(()),
            false => Err(Error::file(
                reader.path(),
                "the file shrank while it was being read",
            )),
        }
    }
}

impl Track for Seekable {
    fn rate(&self) -> u32 {
        self.format.rate
    }

    fn channels(&self) -> usize {
        self.channel_indices.len()
    }

    fn frames(&self) -> u64 {
        self.frame_count
    }

    fn read(&self, start: u64, samples: &mut [f32]) -> Result<()> {
        if self
            .channel_indices
            .iter()
            .copied()
            .eq(0..self.format.channels)
        {
            return self.read_all_channels(start, samples);
        }
        let frame_count = samples.len() / self.channel_indices.len();
        let mut all_channels = vec![0.0; frame_count * self.format.channels];
        let mut selected = Vec::new();
        self.read_all_channels(start, &mut all_channels)?;
        pick_channels(
            &all_channels,
            self.format.channels,
            &self.channel_indices,
            &mut selected,
        );
        samples.copy_from_slice(&selected);
        Ok(())
    }
}
