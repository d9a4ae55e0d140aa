//! Detects residual echo in the output: intervals whose band envelopes still follow those of the render
//! signal. The delay controller only proposes the lags to test, and names the cause.

use crate::echo::block::{BLOCKS_PER_SECOND, INTERVAL_BLOCKS};
use crate::echo::delay::estimate::{LockStatus, Mismatch};
use crate::echo::envelope::{EnvelopePair, MIN_CORRELATION};
use crate::echo::frame::AnalyzedFrame;
use crate::echo::metrics::amplitude::AmplitudeCorrelator;
use crate::echo::metrics::erle::OutputInterval;
use crate::echo::stats::Cause;
use crate::kernel::Complex32x16;

/// Intervals that are tested again at a newly found lag.
const RETESTED_INTERVALS: usize = 20;
/// The amplitudes of unrelated speech seldom reach this correlation over a second.
const MIN_AMPLITUDE_CORRELATION: f32 = 0.65;

pub struct ResidualEchoDetector {
    envelopes: EnvelopePair,
    amplitudes: AmplitudeCorrelator,
    /// The latest credible lag of the first path.
    path_lag: Option<usize>,
    envelope_lag: Option<usize>,
    /// The latest mismatch, until its echo is confirmed.
    pending_mismatch: Option<Mismatch>,
    status: LockStatus,
    /// The fraction of zeros in the current interval of the render signal.
    render_zero_ratio: f32,
    /// Consecutive intervals with an early echo, and with gaps throughout the render signal.
    early_intervals: usize,
    gap_intervals: usize,
}

impl ResidualEchoDetector {
    pub fn new() -> Self {
        Self {
            envelopes: EnvelopePair::new(RETESTED_INTERVALS * INTERVAL_BLOCKS as usize),
            amplitudes: AmplitudeCorrelator::new(),
            path_lag: None,
            envelope_lag: None,
            pending_mismatch: None,
            status: LockStatus::default(),
            render_zero_ratio: 0.0,
            early_intervals: 0,
            gap_intervals: 0,
        }
    }

    pub fn push_frame(
        &mut self,
        frame: &AnalyzedFrame,
        output: &[Complex32x16],
        output_energy: f32,
    ) {
        let delay = &frame.delay;
        self.envelopes.push_frame(&frame.render, output);
        self.render_zero_ratio += frame.input.render_zero_ratio / INTERVAL_BLOCKS as f32;
        self.amplitudes
            .push_frame(frame.state.render_energy, output_energy);
        self.status = delay.status;
        self.path_lag = delay
            .lag_blocks
            .or(self.path_lag)
            .filter(|_| self.status.is_confirmed());
        self.envelope_lag = delay.envelope_lag_blocks.or(self.envelope_lag);
        self.pending_mismatch = delay.mismatch.or(self.pending_mismatch);
    }

    /// Tests the newest of `intervals`, which has just ended, and earlier ones if there is a new lag.
    pub fn mark_intervals(&mut self, intervals: &mut [OutputInterval]) {
        if let Some(lag) = self.path_lag {
            self.test_lag(intervals, 1, lag, Cause::PathChanged);
        }
        if let Some(lag) = self.envelope_lag.take() {
            let cause = match self.path_lag {
                None => Cause::Searching,
                Some(path_lag) if path_lag.abs_diff(lag) > 2 => Cause::DelayJumped,
                Some(_) => Cause::PathChanged,
            };
            self.test_lag(intervals, RETESTED_INTERVALS, lag, cause);
        }
        if let Some(mismatch) = self
            .pending_mismatch
            .take_if(|_| self.status.is_confirmed())
        {
            self.test_lag(
                intervals,
                RETESTED_INTERVALS,
                mismatch.lag_blocks,
                mismatch.cause,
            );
        }
        // These faults leave no positive lag at which the envelopes correlate.
        let has_gaps = (0.2..0.8).contains(&std::mem::take(&mut self.render_zero_ratio));
        self.gap_intervals =
            usize::from(has_gaps && self.status.is_confirmed()) * (self.gap_intervals + 1);
        self.early_intervals =
            usize::from(self.status == LockStatus::Early) * (self.early_intervals + 1);
        match self.early_intervals {
            0 => {}
            1 => presume_echo(intervals, usize::MAX, Cause::EarlyEcho),
            _ => presume_echo(intervals, 1, Cause::EarlyEcho),
        }
        if self.gap_intervals > RETESTED_INTERVALS / 4 {
            presume_echo(intervals, RETESTED_INTERVALS, Cause::SpeakerRate);
        }

        // Averaging with the adjacent intervals lowers the variance of a chance correlation.
        for index in intervals.len() - RETESTED_INTERVALS - 1..intervals.len() {
            let adjacent = intervals[index - 1..].iter().take(3);
            let sum: f32 = adjacent.map(|interval| interval.render_correlation).sum();
            let interval = &mut intervals[index];
            interval.has_echo |= (sum + interval.render_correlation) / 4.0 > MIN_CORRELATION;
        }
    }

    /// Tests the latest `count` intervals at `lag`.
    fn test_lag(&self, intervals: &mut [OutputInterval], count: usize, lag: usize, cause: Cause) {
        for (index, interval) in intervals.iter_mut().rev().take(count).enumerate() {
            // A lag that the filter did not model is itself evidence: of a leak just before it was found,
            // or throughout if there was no lock.
            let min_correlation = match (cause, index) {
                (Cause::PathChanged, _) => f32::INFINITY,
                (Cause::Searching, _) | (_, ..3) => 0.2 * MIN_CORRELATION,
                _ => MIN_CORRELATION,
            };
            let age = index * INTERVAL_BLOCKS as usize;
            // The delay lies between two lags.
            self.envelopes.correlate::<{ INTERVAL_BLOCKS as usize }>(
                lag..lag + 2,
                age,
                |_, correlation| {
                    interval.render_correlation = interval.render_correlation.max(correlation);
                    if correlation > min_correlation {
                        interval.has_echo = true;
                        interval.cause = cause;
                    }
                },
            );
        }
        if self.amplitudes.correlate(lag + 1) > MIN_AMPLITUDE_CORRELATION {
            for interval in intervals
                .iter_mut()
                .rev()
                .take(BLOCKS_PER_SECOND / INTERVAL_BLOCKS as usize)
            {
                interval.has_echo = true;
            }
        }
    }
}

/// Marks those of the latest `count` intervals in which the render signal was active.
fn presume_echo(intervals: &mut [OutputInterval], count: usize, cause: Cause) {
    for interval in intervals.iter_mut().rev().take(count) {
        if interval.analysis.is_render_active {
            interval.has_echo = true;
            interval.cause = cause;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::delay::estimate::DelayEstimate;
    use crate::echo::test_signals::{BLOCK_SIZE, compute_spectra, delay_signal, generate_noise};

    /// Returns the number of 30 intervals of `output` that hold an echo, at the lags of `delay`.
    fn count_echo_intervals(render: &[f32], output: &[f32], delay: DelayEstimate) -> usize {
        let mut detector = ResidualEchoDetector::new();
        let mut intervals = vec![OutputInterval::default(); 2 * RETESTED_INTERVALS];
        let mut frame = AnalyzedFrame::new(BLOCK_SIZE);
        frame.delay = delay;
        let spectra = compute_spectra(render)
            .into_iter()
            .zip(compute_spectra(output));
        for (index, (render, output)) in spectra.enumerate() {
            frame.render = *render.first_chunk().unwrap();
            detector.push_frame(&frame, &output, 0.0);
            if (index + 1).is_multiple_of(INTERVAL_BLOCKS as usize) {
                intervals.push(OutputInterval::default());
                detector.mark_intervals(&mut intervals);
            }
        }
        intervals
            .iter()
            .filter(|interval| interval.has_echo)
            .count()
    }

    #[test]
    fn marks_only_output_that_follows_the_render_signal() {
        let render = generate_noise(301 * BLOCK_SIZE, 1);
        let echo = delay_signal(&render, 7 * BLOCK_SIZE + 20, 0.01);
        let unlocked = DelayEstimate {
            envelope_lag_blocks: Some(7),
            ..DelayEstimate::default()
        };
        let locked = DelayEstimate {
            status: LockStatus::Locked,
            lag_blocks: Some(7),
            ..DelayEstimate::default()
        };
        assert!(count_echo_intervals(&render, &echo, unlocked) >= 28);
        assert!(count_echo_intervals(&render, &echo, locked) >= 28);
        assert_eq!(
            count_echo_intervals(&render, &generate_noise(render.len(), 2), locked),
            0
        );
    }
}
