//! Level control: automatic gain control (AGC) for streams, and loudness normalization for recordings.

mod auto_gain;
mod limiter;
#[cfg(feature = "files")]
mod loudness;

pub(crate) use auto_gain::AutoGain;
#[cfg(feature = "files")]
pub use loudness::LoudnessNormalizer;

/// Converts decibels to an amplitude ratio.
pub(crate) fn db_to_amplitude(db: f32) -> f32 {
    10_f32.powf(db / 20.0)
}
