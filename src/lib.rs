//! Real-time adaptive audio filters.
//!
//! Start with [`EchoCanceller`] for a stream, [`echo::recording`] for whole recordings, or [`adapt`] for the
//! filters themselves.

#[doc(hidden)] // for the binary
pub mod atomic_file;
mod encoding;
mod error;
mod kernel;

#[doc(hidden)] // for the binary and the tests
pub mod dsp;
pub mod metrics;

pub mod weights;

pub mod adapt;
pub mod gain;
pub mod network;

mod denoise;

pub mod beamform;
pub mod echo;
pub mod predict;
pub mod reproduce;
#[cfg(feature = "train")]
pub mod train;

#[cfg(feature = "files")]
pub mod io;
#[cfg(feature = "plot")]
#[doc(hidden)] // for the binary
pub mod plot;

pub use echo::EchoCanceller;
pub use encoding::Encoding;
pub use error::{Error, Result};
pub use kernel::instruction_set;
pub use weights::Weights;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
