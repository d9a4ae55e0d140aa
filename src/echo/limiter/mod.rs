//! Bounds on the output: `spectral` for each frame, and `energy_limiter` for every 100 ms of samples.

pub mod energy_limiter;
pub mod spectral;
