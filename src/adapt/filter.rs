//! The interface that the time-domain and frequency-domain FIR filters share.

use std::ops::Range;

use super::Sample;
use super::checks::check_lengths;
use crate::{Error, Result, Weights};

/// The maximum number of values in a weight history: 1 GiB of `f32`.
pub const MAX_HISTORY_VALUES: usize = 1 << 28;

/// An FIR filter whose taps adapt to minimize the error `e(n) = d(n) − y(n)` between a desired signal and its output.
pub trait AdaptiveFilter<T: Sample = f32>: Send {
    /// Filters `input` into `output` and adapts to `desired`. The output is a priori: `y(n)` does not depend on `d(n)`.
    /// A chunk may have any length. A NaN or infinite desired sample causes no update. Only a failure allocates.
    ///
    /// Fails if the three lengths differ, or with [`Error::Diverged`], after which the taps are zero.
    #[doc(alias = "run")]
    fn process(&mut self, input: &[T], desired: &[T], output: &mut [T]) -> Result<()>;

    /// Runs [`process`](Self::process) and returns the weight history: row `k` holds the taps that produced output
    /// sample `k·interval`.
    ///
    /// Also fails if `interval` is 0, or if the history would exceed [`MAX_HISTORY_VALUES`].
    fn process_with_history(
        &mut self,
        input: &[T],
        desired: &[T],
        output: &mut [T],
        interval: usize,
    ) -> Result<Weights<T>> {
        check_lengths(input.len(), desired.len(), output.len())?;
        record_weight_history(input.len(), interval, self.taps().columns(), |range| {
            let taps = self.taps();
            self.process(
                &input[range.clone()],
                &desired[range.clone()],
                &mut output[range],
            )?;
            Ok(taps)
        })
    }

    /// Returns a copy of the impulse response, as one row. Tap `k` multiplies `x(n − k)`.
    #[doc(alias = "weights", alias = "coefficients")]
    fn taps(&self) -> Weights<T>;

    /// Replaces the impulse response, and keeps the delay line. Fails unless `taps` is finite and has the filter's
    /// length.
    #[doc(alias = "set_weights")]
    fn set_taps(&mut self, taps: &[T]) -> Result<()>;

    /// Whether adaptation is frozen.
    fn is_frozen(&self) -> bool;

    /// Freezes or resumes adaptation. A frozen filter is time-invariant, and ignores the desired signal.
    #[doc(alias = "freeze")]
    fn set_frozen(&mut self, is_frozen: bool);

    /// Restores the initial taps, and clears the delay line and the state of the rule, without allocating.
    /// [`is_frozen`](Self::is_frozen) is unchanged.
    fn reset(&mut self);

    /// Serializes the taps, the delay line and the state of the rule.
    fn save_state(&self) -> Vec<u8>;

    /// Continues exactly where [`save_state`](Self::save_state) was called, on a filter constructed with the same
    /// arguments. Fails if `state` is damaged or has another size.
    fn restore_state(&mut self, state: &[u8]) -> Result<()>;

    /// Declares that the unknown system is time-invariant from now on. The Kalman filter sets its process noise to
    /// zero, so that its misadjustment tends to zero. Other filters are unaffected.
    fn assume_time_invariance(&mut self) {}
}

/// Builds the weight history of any filter. It splits `0..sample_count` into ranges of `interval` samples, and calls
/// `process_range` on each, which returns the `weight_count` weights at the start of its range. Those are the rows.
///
/// Fails if `interval` is 0, if the history would exceed [`MAX_HISTORY_VALUES`], or if `process_range` fails.
pub fn record_weight_history<T: Sample>(
    sample_count: usize,
    interval: usize,
    weight_count: usize,
    mut process_range: impl FnMut(Range<usize>) -> Result<Weights<T>>,
) -> Result<Weights<T>> {
    if interval == 0 {
        return Err(Error::Invalid(
            "the history interval must be at least 1 sample".into(),
        ));
    }
    let row_count = sample_count.div_ceil(interval);
    if row_count.saturating_mul(weight_count) > MAX_HISTORY_VALUES {
        return Err(Error::Invalid(format!(
            "a history of {row_count} rows of {weight_count} weights exceeds the limit of {MAX_HISTORY_VALUES} values; \
             increase the interval"
        )));
    }
    let mut history = Weights::zeros(row_count, weight_count);
    for (row, start) in (0..sample_count).step_by(interval).enumerate() {
        let weights = process_range(start..start + interval.min(sample_count - start))?;
        history.row_mut(row).copy_from_slice(weights.as_slice());
    }
    Ok(history)
}
