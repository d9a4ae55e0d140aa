//! The input devices and outputs of a live session.

use std::path::PathBuf;

use crate::echo::Config;
use crate::io::audio::{MAX_CHANNELS, MAX_RATE};
use crate::{Error, Result};

/// The devices and outputs of a [`Live`](super::Live) session. A device is chosen by any part of its name
/// or id, in any case. One that is not chosen follows the system's default, even when that changes.
#[derive(Clone, Debug)]
pub struct Options {
    /// The capture (near-end) device.
    pub microphone: Option<String>,
    /// The output whose echo is removed.
    pub speaker: Option<String>,
    /// An input that carries the render (reference) signal, for systems that cannot record an output.
    pub reference: Option<String>,
    /// Set this to be the far end, through [`Live::play`](super::Live::play). Only what the session plays is
    /// then removed, and no output needs to be recorded.
    pub playback: Option<Playback>,
    /// The device that gets the clean signal.
    pub output: Output,
    /// Makes the virtual microphone the default input, and restores the previous one at the end.
    pub set_default: bool,
    /// Set this to get the clean signal at this rate from [`Live::read`](super::Live::read).
    pub read_rate: Option<u32>,
    /// A directory for `mic.wav`, `speaker.wav` and `clean.wav`, which must not exist yet.
    pub record: Option<PathBuf>,
    /// A directory in which to save the echo path for each pair of devices, so that the next session starts warm.
    pub remember: Option<PathBuf>,
    /// The canceller's mode and model. Its rates, channel counts and state are set from the devices.
    pub canceller: Config,
}

/// The format of the samples passed to [`Live::play`](super::Live::play).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Playback {
    /// The sample rate in Hz.
    pub rate: u32,
    /// The number of interleaved channels.
    pub channels: usize,
}

/// The device that gets the clean signal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// A new input, "Adaline microphone", that other programs can choose. Needs PulseAudio or PipeWire.
    VirtualMicrophone,
    /// A virtual microphone if PulseAudio or PipeWire is running, and otherwise no device.
    VirtualMicrophoneIfPossible,
    /// An output, such as a virtual cable.
    Device(String),
    /// No device.
    Nowhere,
}

impl Default for Options {
    /// Removes whatever the system plays from the default microphone, and publishes a virtual microphone.
    fn default() -> Self {
        Self {
            microphone: None,
            speaker: None,
            reference: None,
            playback: None,
            output: Output::VirtualMicrophone,
            set_default: false,
            read_rate: None,
            record: None,
            remember: None,
            canceller: Config::new(48_000),
        }
    }
}

impl Options {
    /// For a program that plays mono at `play_rate` and reads the clean microphone at `read_rate`, on the
    /// default devices of any system.
    pub fn agent(play_rate: u32, read_rate: u32) -> Self {
        Self {
            playback: Some(Playback {
                rate: play_rate,
                channels: 1,
            }),
            read_rate: Some(read_rate),
            output: Output::Nowhere,
            ..Self::default()
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let invalid = |cause: String| Err(Error::Invalid(cause));
        for rate in self
            .read_rate
            .into_iter()
            .chain(self.playback.map(|playback| playback.rate))
        {
            if !(MIN_RATE..=MAX_RATE).contains(&rate) {
                return invalid(format!(
                    "a rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE}"
                ));
            }
        }
        if let Some(Playback { channels, .. }) = self.playback
            && !(1..=MAX_CHANNELS).contains(&channels)
        {
            return invalid(format!(
                "a channel count of {channels} is outside 1 to {MAX_CHANNELS}"
            ));
        }
        if self.reference.is_some() && (self.playback.is_some() || self.speaker.is_some()) {
            return invalid(
                "a reference input cannot be combined with a speaker or with playback".into(),
            );
        }
        Ok(())
    }
}

/// Lower rates hold no speech, and are most likely kilohertz given as hertz.
const MIN_RATE: u32 = 1_000;
