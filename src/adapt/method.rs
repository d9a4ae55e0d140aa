//! Selects and constructs an adaptive FIR filter at run time.

use super::{AdaptiveFilter, BlockFir, Fir, Rule};
use crate::Result;

/// The structure and update rule of an adaptive filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// A [`Fir`], which adapts after each sample.
    Sample(Rule),
    /// A [`BlockFir`], which adapts after each block.
    Block {
        /// The NLMS step size, in (0, 2), or `None` for the Kalman gain.
        step_size: Option<f64>,
    },
}

impl Method {
    /// Creates a filter of `taps` taps, all zero. `taps` is from 1 to [`MAX_TAPS`](super::MAX_TAPS).
    pub fn build(self, taps: usize) -> Result<Box<dyn AdaptiveFilter>> {
        Ok(match self {
            Self::Sample(rule) => Box::new(Fir::new(taps, rule)?),
            Self::Block { step_size: None } => Box::new(BlockFir::new(taps)?),
            Self::Block {
                step_size: Some(step_size),
            } => Box::new(BlockFir::with_step_size(taps, step_size)?),
        })
    }

    /// Creates a filter with the initial impulse response `taps`, which must be finite.
    pub fn build_from_taps(self, taps: &[f32]) -> Result<Box<dyn AdaptiveFilter>> {
        Ok(match self {
            Self::Sample(rule) => Box::new(Fir::from_taps(taps, rule)?),
            Self::Block { step_size } => Box::new(BlockFir::from_taps(taps, step_size)?),
        })
    }
}
