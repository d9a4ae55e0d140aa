//! A track in a temporary file, for the intermediate results of crosstalk removal.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use crate::atomic_file::describe_io_error;
use crate::echo::recording::track::{Format, Track};
use crate::{Error, Result};

pub struct TempFileTrack {
    file: Mutex<File>,
    format: Format,
    frame_count: u64,
}

impl TempFileTrack {
    /// Creates an empty file for a track with the format and length of `template`.
    pub fn new(template: &dyn Track) -> Result<Self> {
        let file = tempfile::tempfile().map_err(convert_error)?.into();
        Ok(Self {
            file,
            format: Format::of(template),
            frame_count: template.frames(),
        })
    }

    pub fn write(&mut self, samples: &[f32]) -> Result<()> {
        let file = self.file.get_mut().unwrap_or_else(PoisonError::into_inner);
        file.write_all(bytemuck::cast_slice(samples))
            .map_err(convert_error)
    }
}

impl Track for TempFileTrack {
    fn rate(&self) -> u32 {
        self.format.sample_rate
    }

    fn channels(&self) -> usize {
        self.format.channel_count
    }

    fn frames(&self) -> u64 {
        self.frame_count
    }

    fn read(&self, start: u64, samples: &mut [f32]) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let frame_bytes = (self.channels() * size_of::<f32>()) as u64;
        file.seek(SeekFrom::Start(start * frame_bytes))
            .map_err(convert_error)?;
        file.read_exact(bytemuck::cast_slice_mut(samples))
            .map_err(convert_error)
    }
}

fn convert_error(error: std::io::Error) -> Error {
    Error::file(std::env::temp_dir(), describe_io_error(&error))
}
