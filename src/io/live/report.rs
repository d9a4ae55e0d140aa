//! The statistics and events of a live session.

use std::fmt;

use serde::Serialize;

use crate::echo::Stats;

/// A session's statistics, updated twenty times a second.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The duration of the processed audio.
    pub seconds: f64,
    /// The canceller's statistics.
    #[serde(flatten)]
    pub echo: Stats,
    /// The microphone's RMS level in dBFS, from −100 for silence to 0 for full scale.
    pub microphone_db: f32,
    /// The render signal's RMS level in dBFS.
    pub speaker_db: f32,
    /// The output's RMS level in dBFS.
    pub clean_db: f32,
    /// Dropouts at each point of the audio path.
    pub lost: Losses,
    /// The delay that the session adds, from the microphone's callback to the output's, or to `read`.
    pub latency_ms: f32,
    /// The worker's recent busy time, as a percentage of one core.
    pub load_percent: f32,
    /// The maximum wall-clock time to process 10 ms of audio.
    pub worst_block_ms: f32,
    /// The 99.9th percentile of that time.
    pub p999_block_ms: f32,
}

/// Audio lost at each point of the path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Losses {
    /// The microphone overran or was absent.
    pub microphone: Loss,
    /// The render stream was interrupted.
    pub speaker: Loss,
    /// The output device underran, or audio was skipped.
    pub output: Loss,
    /// The caller of `read` fell too far behind.
    pub reader: Loss,
    /// The disk fell too far behind.
    pub recording: Loss,
}

impl Losses {
    /// The sum over all points. One stall of the whole program shows at several.
    pub fn total(&self) -> Loss {
        let losses = [
            self.microphone,
            self.speaker,
            self.output,
            self.reader,
            self.recording,
        ];
        Loss {
            dropouts: losses.iter().map(|loss| loss.dropouts).sum(),
            seconds: losses.iter().map(|loss| loss.seconds).sum(),
        }
    }
}

/// The dropouts of one stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Loss {
    /// Their number.
    pub dropouts: u64,
    /// Their total duration.
    pub seconds: f64,
}

/// The role of a device in a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The capture (near-end) device.
    Microphone,
    /// The render (far-end) device, whose echo is removed.
    Speaker,
    /// The device that receives the output.
    Output,
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Microphone => "microphone",
            Self::Speaker => "speaker",
            Self::Output => "output",
        })
    }
}

/// A change to report to the user. It displays as one line. The session continues after each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The named device is in use: at the start, on its return, or as the new default.
    Connected(Role, String),
    /// The named device was disconnected or has stopped. The session waits for it.
    Lost(Role, String),
    /// The recording stopped early, for this reason.
    RecordingFailed(String),
}

impl fmt::Display for Event {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connected(role, name) => write!(formatter, "{role}: {name}"),
            Self::Lost(role, name) => write!(
                formatter,
                "lost the {role} ({name}); waiting for it to return"
            ),
            Self::RecordingFailed(cause) => write!(formatter, "the recording stopped: {cause}"),
        }
    }
}
