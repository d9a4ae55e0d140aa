//! Writes a session's three tracks, on a thread of its own so that a slow disk blocks nothing else.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::Sender;
use ringbuf::traits::{Consumer, Observer};

use super::Event;
use super::path::{RecordingRings, to_mono};
use crate::atomic_file::describe_io_error;
use crate::echo::Config;
use crate::io::audio::{Format, Writer};
use crate::{Error, Result};

/// The maximum duration of audio lost in a crash.
const WRITE_INTERVAL: Duration = Duration::from_millis(100);

/// The three paths in `directory`, if none exists.
pub fn get_output_paths(directory: &Path) -> Result<[PathBuf; 3]> {
    let paths = ["mic.wav", "speaker.wav", "clean.wav"].map(|name| directory.join(name));
    match paths.iter().find(|path| path.exists()) {
        Some(existing) => Err(Error::file(
            existing,
            "it already exists; record to another directory",
        )),
        None if directory.exists() && !directory.is_dir() => {
            Err(Error::file(directory, "it is not a directory"))
        }
        None => Ok(paths),
    }
}

pub struct Recorder {
    rings: RecordingRings,
    config: Config,
    /// Microphone, speaker and clean.
    files: [Writer; 3],
    /// Microphone samples whose clean ones are still inside the canceller.
    capture: VecDeque<f32>,
    latency_samples: usize,
    microphone_frames: u64,
    speaker_frames: u64,
}

impl Recorder {
    pub fn create(
        directory: &Path,
        config: &Config,
        latency_samples: usize,
        rings: RecordingRings,
    ) -> Result<Self> {
        let [microphone, speaker, clean] = get_output_paths(directory)?;
        std::fs::create_dir_all(directory)
            .map_err(|error| Error::file(directory, describe_io_error(&error)))?;
        let format = Format::mono(config.microphone_rate);
        let speaker_format = Format {
            rate: config.speaker_rate,
            channels: config.speaker_channels,
            ..format
        };
        Ok(Self {
            rings,
            config: config.clone(),
            files: [
                Writer::create_growing(microphone, format)?,
                Writer::create_growing(speaker, speaker_format)?,
                Writer::create_growing(clean, format)?,
            ],
            capture: VecDeque::new(),
            latency_samples,
            microphone_frames: 0,
            speaker_frames: 0,
        })
    }

    /// Writes until the engine drops the rings, or a write fails.
    pub fn spawn(self, events: Sender<Event>) -> JoinHandle<Result<()>> {
        thread::spawn(move || {
            self.run()
                .inspect_err(|error| _ = events.try_send(Event::RecordingFailed(error.to_string())))
        })
    }

    fn run(mut self) -> Result<()> {
        while self.rings.microphone.write_is_held() {
            self.write(false)?;
            thread::park_timeout(WRITE_INTERVAL);
        }
        self.write(true)?;
        self.files.into_iter().try_for_each(Writer::finish)
    }

    /// Writes the same interval to each file. Speaker audio that has yet to come is waited for, unless
    /// this `is_last`.
    fn write(&mut self, is_last: bool) -> Result<()> {
        let mut microphone = Vec::new();
        let mut clean = Vec::new();
        for [capture, output] in self.rings.microphone.pop_iter() {
            self.capture.push_back(capture);
            if self.capture.len() > self.latency_samples {
                microphone.extend(self.capture.pop_front());
                clean.push(output);
            }
        }
        self.microphone_frames += microphone.len() as u64;
        let expected_frames = self.microphone_frames * u64::from(self.config.speaker_rate)
            / u64::from(self.config.microphone_rate);
        let missing_frames = (expected_frames - self.speaker_frames) as usize;
        let count = if is_last {
            missing_frames
        } else {
            missing_frames.min(self.rings.speaker.occupied_len())
        };
        self.speaker_frames += count as u64;
        let frames = self
            .rings
            .speaker
            .pop_iter()
            .chain(std::iter::repeat([0.0; 2]))
            .take(count);
        let speaker = match self.config.speaker_channels {
            1 => frames.map(to_mono).collect(),
            _ => frames.flatten().collect(),
        };
        self.files
            .iter_mut()
            .zip([microphone, speaker, clean])
            .try_for_each(|(file, track)| file.write(&track))
    }
}
