//! Acoustic echo cancellation (AEC). [`EchoCanceller`] processes a stream, and [`recording`] whole
//! recordings. Both run the same block processor; `docs/echo-design.md` describes its stages.
//!
//! The API calls the render (far-end, reference) signal the *speaker*, and the capture (near-end)
//! signal the *microphone*.

mod aec_state;
mod batch;
#[doc(hidden)]
pub mod binding;
mod block;
mod block_processor;
mod canceller;
mod config;
mod delay;
mod early_echo;
mod envelope;
mod frame;
mod level;
mod limiter;
mod linear;
mod metrics;
mod microphone_half;
mod path;
mod post_filter;
mod preprocess;
pub mod recording;
mod render;
pub(crate) mod saved_state;
mod search_band;
mod speech_detector;
mod stats;
mod stft;
mod stream_processor;
mod suppress;
#[cfg(test)]
mod test_signals;
#[cfg(feature = "train")]
pub mod training;

pub use batch::process_batch;
pub use canceller::EchoCanceller;
pub use config::{Config, Mode};
#[cfg(feature = "live")]
pub(crate) use linear::checkpoint::EchoPathCheckpoint;
pub use microphone_half::MicrophoneHalf;
pub use render::speaker_half::SpeakerHalf;
pub use stats::{Cause, Failure, Stats, Status};
pub use suppress::model::Model;
