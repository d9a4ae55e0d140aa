//! Linear prediction: an adaptive filter whose input is the past of its desired signal.
//!
//! [`Predictor`] is the adaptive forward predictor, and estimates autoregressive (AR) coefficients. [`remove_tones`] and
//! [`ToneRemover`] remove mains hum and other stationary sinusoids. [`continue_signal`] and [`forecast`] extrapolate.

mod continuation;
mod enhancer;
mod forecast;
mod offset;
mod predictor;
mod tones;

pub use continuation::continue_signal;
#[cfg(feature = "train")]
pub(crate) use continuation::fit_burg;
pub use enhancer::ToneRemover;
pub use forecast::forecast;
pub use offset::{add_offset, estimate_offset, remove_offset};
pub use predictor::Predictor;
pub use tones::{Tone, remove_tones, separate_tones};
