//! The built-in post-filter: a small recurrent network that suppresses residual echo and noise.

pub mod bands;
pub mod features;
pub mod gru_state;
mod harmonics;
mod leakage;
pub mod migration;
pub mod model;
pub mod network;
pub mod spectral_features;
pub mod suppressor;
