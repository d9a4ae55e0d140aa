//! The statistics of a canceller, in C types.

use std::ffi::c_char;

use adaline::echo::{self, MicrophoneHalf};

use crate::error::to_c_string;

/// Whether cancellation works, and if not, why.
#[repr(C)]
pub enum Status {
    /// The render signal has been active too briefly to find an echo.
    Listening = 0,
    /// The echo was found and is being removed.
    Cancelling = 1,
    SpeakerSilent = 2,
    MicrophoneSilent = 3,
    /// The render signal has no echo: a headset, or the wrong reference.
    NoEcho = 4,
    /// The microphone track is a copy of the speaker track.
    SameTracks = 5,
    /// The speaker track holds an echo of the microphone track.
    Swapped = 6,
    /// The ERLE over the whole call is below 6 dB.
    EchoRemains = 7,
    /// The echo precedes the render signal. See `adaline_hold_microphone`.
    EarlyEcho = 8,
    /// There was an echo, and there is none now.
    EchoEnded = 9,
}

/// The statistics of a canceller. An unknown value is NaN.
#[repr(C)]
pub struct Stats {
    pub status: Status,
    /// The status as a phrase for users.
    pub message: [c_char; 96],
    /// The delay from input to output.
    pub latency_frames: usize,
    /// The probability of near-end speech in the latest block, in [0, 1].
    pub voice_probability: f32,
    pub echo_found: bool,
    /// Whether the near-end user is speaking: a debounced flag for barge-in.
    pub speech_detected: bool,
    /// The echo delay.
    pub delay_ms: f32,
    /// The clock drift. It is positive if the delay grows.
    pub drift_ppm: f32,
    /// The time by which the echo precedes the render signal.
    pub early_ms: f32,
    /// Echo return loss enhancement (ERLE) over the whole call.
    pub removed_db: f32,
    /// The ERLE over about the last second of echo.
    pub recent_removed_db: f32,
    /// Total time in which an audible echo had an ERLE below 6 dB.
    pub failed_s: f32,
    /// The latest such interval and its likely cause, as a line for users. It is empty if there has been none.
    pub last_failure: [c_char; 128],
    pub microphone_clips: bool,
    /// Samples of either track that were NaN or infinite, and were taken as silence.
    pub invalid_samples: u64,
}

impl Stats {
    pub(crate) fn from_half(half: &MicrophoneHalf) -> Self {
        let stats = half.stats();
        Self {
            status: match stats.status {
                echo::Status::Cancelling => Status::Cancelling,
                echo::Status::SpeakerSilent => Status::SpeakerSilent,
                echo::Status::MicrophoneSilent => Status::MicrophoneSilent,
                echo::Status::NoEcho => Status::NoEcho,
                echo::Status::SameTracks => Status::SameTracks,
                echo::Status::Swapped => Status::Swapped,
                echo::Status::EchoRemains => Status::EchoRemains,
                echo::Status::EarlyEcho => Status::EarlyEcho,
                echo::Status::EchoEnded => Status::EchoEnded,
                _ => Status::Listening,
            },
            message: to_c_string(stats.status),
            latency_frames: half.latency_samples(),
            voice_probability: stats.voice_probability,
            echo_found: stats.echo_found,
            speech_detected: stats.speech_detected,
            delay_ms: stats.delay_ms.unwrap_or(f32::NAN),
            drift_ppm: stats.drift_ppm.unwrap_or(f32::NAN),
            early_ms: stats.early_ms.unwrap_or(f32::NAN),
            removed_db: stats.removed_db,
            recent_removed_db: stats.recent_removed_db,
            failed_s: stats.failed_s,
            last_failure: stats.last_failure.map_or([0; _], to_c_string),
            microphone_clips: stats.microphone_clips,
            invalid_samples: stats.invalid_samples,
        }
    }
}
