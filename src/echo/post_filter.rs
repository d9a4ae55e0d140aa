//! The interface of a post-filter, which computes a spectral mask against residual echo and noise.

use crate::echo::frame::AnalyzedFrame;
use crate::kernel::{Complex32x16, F32x16, Load, vectorized};

/// The outputs that the block processor needs for a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Demand {
    None,
    SpeechProbability,
    /// The mask and the speech probability.
    Mask,
}

pub struct PostFilterInput<'a> {
    pub frame: &'a AnalyzedFrame,
    /// The spectrum that the mask will be applied to.
    pub error: &'a [Complex32x16],
    pub demand: Demand,
}

pub trait PostFilter {
    /// Returns the probability of near-end speech, and fills `mask` with gains in [0, 1] if it is
    /// demanded. It is called for every frame. The masks must not depend on whether frames without
    /// one demanded the speech probability.
    fn infer(&mut self, input: &PostFilterInput, mask: &mut [F32x16]) -> f32;
}

pub fn apply_mask(spectrum: &[Complex32x16], mask: &[F32x16], output: &mut [Complex32x16]) {
    vectorized!(
        |simd| for ((output, bins), gains) in output.iter_mut().zip(spectrum).zip(mask) {
            *output = (simd.load_complex(bins) * simd.load(gains)).store();
        }
    )
}
