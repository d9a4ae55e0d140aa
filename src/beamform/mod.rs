//! Beamforming: a wideband MVDR beamformer for microphones, and a narrowband adaptive antenna array.
//!
//! A direction is an azimuth in degrees, anticlockwise from the x axis in the x–y plane.

mod antenna;
mod array;
mod beamformer;
mod doa;
mod geometry;
mod mvdr;

pub use antenna::Antenna;
pub use array::Array;
pub use beamformer::Beamformer;
pub use doa::Aim;

#[cfg(doctest)]
#[doc = include_str!("../../docs/beamform.md")]
struct Manual;
