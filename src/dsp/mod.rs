//! Application-independent signal processing: FFT, convolution, windows,
//! resampling, delay lines and time delay estimation.

mod convolution;
mod delay_line;
mod fft;
pub(crate) mod gcc_phat;
mod history;
mod padding;
pub(crate) mod phasors;
mod resample;
mod sinc;
mod variable_delay;
mod window;

pub(crate) use convolution::{Convolution, convolve};
pub use delay_line::DelayLine;
pub(crate) use fft::Fft;
pub(crate) use history::History;
pub(crate) use padding::copy_padded;
pub use resample::Resampler;
pub use sinc::Sinc;
pub(crate) use variable_delay::VariableDelay;
pub(crate) use window::Hann;
