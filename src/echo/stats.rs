//! The statistics that a canceller reports.

use std::fmt;

use serde::Serialize;

/// Statistics since the canceller was created or reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Whether the echo is being cancelled, and if not, why.
    pub status: Status,
    /// Whether the capture signal holds an echo of the render signal. It is cleared when the echo ends.
    pub echo_found: bool,
    /// The echo delay in milliseconds, once found. It is negative if the echo precedes the render signal.
    pub delay_ms: Option<f32>,
    /// The clock drift in parts per million, once the echo is found. It is positive if the delay grows.
    pub drift_ppm: Option<f32>,
    /// The time by which the echo precedes the render signal, if it does, in milliseconds. It is the
    /// argument for `hold_microphone`.
    pub early_ms: Option<f32>,
    /// Echo return loss enhancement (ERLE): echo energy over residual echo energy in the whole call,
    /// from 0 to 60 dB.
    #[doc(alias("erle", "erle_db"))]
    pub removed_db: f32,
    /// The ERLE over about the last second of echo, in dB.
    pub recent_removed_db: f32,
    /// Total time in which an audible echo had an ERLE below 6 dB, in seconds.
    pub failed_s: f32,
    /// The latest interval that counts in `failed_s`.
    #[serde(skip)]
    pub last_failure: Option<Failure>,
    /// The current probability of near-end speech, in [0, 1]. It is zero for a whole recording.
    #[doc(alias = "vad")]
    pub voice_probability: f32,
    /// Whether the near-end user is speaking now, debounced for barge-in. It is false for a whole recording.
    #[serde(skip)]
    pub speech_detected: bool,
    /// Whether the capture signal saturates often enough to limit the ERLE.
    pub microphone_clips: bool,
    /// Number of NaN, infinite or out-of-range samples in both signals. They are replaced by silence.
    pub invalid_samples: u64,
}

/// Whether cancellation worked, and if not, why. It displays as a phrase for users.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The render signal has been active too briefly to find an echo.
    #[default]
    Listening,
    /// The echo was found and is being removed.
    Cancelling,
    /// The render signal has been silent.
    SpeakerSilent,
    /// The capture signal has been silent.
    MicrophoneSilent,
    /// The render signal is active and has no echo: a headset, or the wrong reference.
    NoEcho,
    /// The capture signal is a copy of the render signal.
    SameTracks,
    /// The render signal holds an echo of the capture signal.
    Swapped,
    /// The echo was found, but the ERLE over the whole call is below 6 dB.
    EchoRemains,
    /// The echo precedes the render signal, so it cannot be cancelled until the capture signal is delayed.
    EarlyEcho,
    /// The echo has ended, as when a headset is plugged in.
    EchoEnded,
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Listening => "the speaker has played too little to find its echo",
            Self::Cancelling => "echo found",
            Self::EchoRemains => "echo found, but much of it stayed",
            Self::EarlyEcho => "the echo stayed, because it comes before the speaker track",
            Self::EchoEnded => "the echo has ended",
            Self::SpeakerSilent => "the speaker track is silent",
            Self::MicrophoneSilent => "the microphone track is silent",
            Self::NoEcho => "no echo of this track is in the microphone",
            Self::SameTracks => "the two tracks are the same",
            Self::Swapped => {
                "the files look swapped: the speaker track holds an echo of the microphone"
            }
        })
    }
}

/// An interval with an ERLE below 6 dB. It displays as a line for users.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// Start time in the capture signal, in seconds.
    pub start_s: f64,
    /// End time, in seconds.
    pub end_s: f64,
    /// The likely cause.
    pub cause: Cause,
}

/// The likely cause of a failure. It displays as a phrase for users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The echo had not been found yet.
    Searching,
    /// The delay jumped, as when either signal loses samples.
    DelayJumped,
    /// The echo preceded the render signal.
    EarlyEcho,
    /// The render signal had regular gaps, as when the playback device halves its sample rate.
    SpeakerRate,
    /// Another loudspeaker had not been found yet.
    AnotherLoudspeaker,
    /// The capture signal saturated.
    Clipping,
    /// The echo did not match the filter: movement, distortion, gain control or a codec.
    PathChanged,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "echo stayed from {:.1} to {:.1} s: {}",
            self.start_s, self.end_s, self.cause
        )
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Searching => "it had not been found yet",
            Self::DelayJumped => "the delay jumped",
            Self::EarlyEcho => "it came before the speaker track",
            Self::SpeakerRate => {
                "the speaker track has regular gaps, so its sample rate has probably changed"
            }
            Self::AnotherLoudspeaker => "another loudspeaker had not been found yet",
            Self::Clipping => "the microphone clipped",
            Self::PathChanged => "something moved, or the sound was distorted or processed",
        })
    }
}
