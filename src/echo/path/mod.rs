//! The values and the interface between the delay controller and the linear filter.

pub mod change;
pub mod delay;
pub mod drift;
pub mod verifier;
