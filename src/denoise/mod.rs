//! Noise suppression: a small causal network that computes a complex filter for each STFT bin.
//! `docs/denoiser.md` describes it, and `training/` has its PyTorch definition and trainer.

mod denoiser;
mod features;
mod layers;
mod network;

pub use denoiser::Denoiser;
pub use network::{DenoiserWeights, KIND};
