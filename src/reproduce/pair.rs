//! One input and its target: the delay between them, their overlap, and a pass of an adaptive filter over both.

use std::ops::Range;

use super::Response;
use crate::Result;
use crate::adapt::AdaptiveFilter;
use crate::dsp::{copy_padded, gcc_phat};
use crate::metrics::find_loudest_range;

/// The length of the excerpt of the shorter signal that is correlated with all of the longer one.
const EXCERPT_SAMPLES: usize = 1 << 18;

#[derive(Clone, Copy)]
pub struct SignalPair<'a> {
    pub input: &'a [f32],
    pub target: &'a [f32],
}

impl SignalPair<'_> {
    /// Returns the lag in samples of the highest GCC-PHAT peak. It is positive if the target lags the input.
    pub fn estimate_delay(&self) -> i64 {
        let estimate_lag = |shorter: &[f32], longer| {
            let range = find_loudest_range(shorter, EXCERPT_SAMPLES);
            let start = range.start as isize;
            (gcc_phat::find_excerpt(&shorter[range], longer, start) - start) as i64
        };
        if self.input.len() <= self.target.len() {
            estimate_lag(self.input, self.target)
        } else {
            -estimate_lag(self.target, self.input)
        }
    }

    /// Returns the indices `n` of the target at which `input[n − delay]` exists.
    pub fn get_overlap(&self, delay: i64) -> Range<usize> {
        let clamp_index = |index: i64| index.clamp(0, self.target.len() as i64) as usize;
        clamp_index(delay)..clamp_index(delay.saturating_add(self.input.len() as i64))
    }

    /// Adapts `filter`, which has the length and delay of `response`, over a `range` of the target within the overlap.
    pub fn run_filter(
        &self,
        filter: &mut dyn AdaptiveFilter,
        response: &Response,
        range: Range<usize>,
        output: &mut [f32],
    ) -> Result<()> {
        let tap_count = response.taps.columns();
        let start = range.start as i64 - response.delay;
        // Fills the delay line with the preceding input. A desired signal of NaN causes no update.
        let mut preceding = vec![0.0; tap_count];
        copy_padded(self.input, start - tap_count as i64, &mut preceding);
        let desired = vec![f32::NAN; tap_count];
        filter.process(&preceding, &desired, &mut vec![0.0; tap_count])?;
        let input = &self.input[start as usize..][..range.len()];
        filter.process(input, &self.target[range], output)
    }
}
