//! Tracks the ratio of error to echo power that a device leaves in each bin, which the network's own
//! state is too small and too short to learn. A low quantile is robust to near-end speech, which
//! seldom stays in one bin.

use pulp::Simd;

use crate::kernel::{F32x16, LANES, Lanes, Load};

/// The largest steps per frame, in log₂ of power.
const STEP_DOWN: f32 = 0.05;
const STEP_UP: f32 = 0.018;

/// log₂ of the ratio, for one vector of bins.
#[derive(Clone, Copy)]
pub struct LeakageTracker(F32x16);

impl LeakageTracker {
    pub fn new(initial_log_ratio: f32) -> Self {
        Self(F32x16([initial_log_ratio; LANES]))
    }

    /// Adapts to `log_ratio` with a step scaled by `weight`. Returns its excess over the tracked value.
    #[inline(always)]
    pub fn update<S: Simd>(&mut self, simd: S, log_ratio: Lanes<S>, weight: Lanes<S>) -> Lanes<S> {
        let excess = log_ratio - simd.load(&self.0);
        let step = (excess * STEP_DOWN).clamp(-STEP_DOWN, STEP_UP);
        self.0 = simd.load(&self.0).add_product(step, weight).store();
        excess
    }
}
