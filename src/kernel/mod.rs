//! SIMD kernels. Each is written once and compiled for every instruction set;
//! the best supported one is selected at run time.

pub mod byte_product;
pub mod delta;
pub mod dense;
mod dispatch;
mod flush;
mod lanes;
pub mod level;
#[cfg(feature = "train")]
pub mod matrix;
mod prefetch;
mod solve;
pub mod spectral;
pub mod vector;

pub use dispatch::instruction_set;
pub(crate) use dispatch::{arch, once, vectorized};
pub(crate) use flush::{NEGLIGIBLE, flush_energy, flush_sample, flush_to_zero, smooth};
pub use lanes::{Complex32x16, F32x16, LANES};
pub(crate) use lanes::{ComplexLanes, Lanes, Load};
pub(crate) use solve::solve;
