//! Reports whether cancellation worked, and if not, when and why.
//!
//! Unexplained energy is near-end speech or unmodelled echo, and which may be known only seconds
//! later. So the latest intervals stay open, and are accumulated again for each query.

use crate::dsp::DelayLine;
use crate::echo::aec_state::interval::{HANGOVER_INTERVALS, has_near_end_speech};
use crate::echo::aec_state::near_end::FrameEnergies;
use crate::echo::block::{INTERVAL_BLOCKS, get_block_size};
use crate::echo::delay::estimate::{DelayEstimate, LockStatus};
use crate::echo::frame::AnalyzedFrame;

use crate::echo::metrics::erle::{ErleAccumulator, FAILURE_ERLE_DB, OutputContent, OutputInterval};
use crate::echo::metrics::inputs::{InputMonitor, is_clipped};
use crate::echo::metrics::residual::ResidualEchoDetector;
use crate::echo::search_band::measure_high_passed_energy;
use crate::echo::stats::{Failure, Stats, Status};
use crate::kernel::Complex32x16;

const OPEN_INTERVALS: usize = 50;
/// The open intervals, and earlier ones as far as the hangover reaches.
const STORED_INTERVALS: usize = OPEN_INTERVALS + HANGOVER_INTERVALS + 1;

pub struct EchoMetrics {
    sample_rate: f64,
    block_s: f64,
    inputs: InputMonitor,
    current: OutputInterval,
    intervals: DelayLine<OutputInterval>,
    /// The sum of all intervals before the open ones.
    closed: ErleAccumulator,
    residual_detector: ResidualEchoDetector,
}

impl EchoMetrics {
    pub fn new(sample_rate: u32) -> Self {
        Self {
            sample_rate: sample_rate.into(),
            block_s: get_block_size(sample_rate) as f64 / f64::from(sample_rate),
            inputs: InputMonitor::default(),
            current: OutputInterval::default(),
            intervals: DelayLine::new(STORED_INTERVALS),
            closed: ErleAccumulator::default(),
            residual_detector: ResidualEchoDetector::new(),
        }
    }

    pub fn observe(
        &mut self,
        frame: &AnalyzedFrame,
        energies: FrameEnergies,
        output: &[Complex32x16],
    ) {
        self.inputs.update(&frame.input);
        self.current.analysis.add_frame(frame, energies);
        let output_energy = measure_high_passed_energy(output).min(frame.state.capture_energy);
        self.current.output_energy += output_energy;
        self.current.is_clipped |= is_clipped(&frame.input);
        self.residual_detector
            .push_frame(frame, output, output_energy);
        if self.current.analysis.frame_count == INTERVAL_BLOCKS {
            self.intervals.extend(&[std::mem::take(&mut self.current)]);
            self.residual_detector.mark_intervals(
                &mut self.intervals.as_mut_slice()[STORED_INTERVALS - OPEN_INTERVALS..],
            );
            self.closed =
                self.accumulate_interval(self.closed, STORED_INTERVALS - OPEN_INTERVALS - 1);
        }
    }

    /// Brings `failures` up to date. Call it at least once a second.
    pub fn update_failures(&self, failures: &mut Vec<Failure>) {
        failures.retain(|failure| {
            self.closed
                .last_failure()
                .is_some_and(|closed| failure.start_s < closed.start_s)
        });
        for failure in self
            .accumulate_open_intervals()
            .filter_map(|accumulator| accumulator.last_failure())
        {
            failures.pop_if(|last| last.start_s == failure.start_s);
            failures.push(failure);
        }
    }

    /// Computes the statistics of the call so far, with the status and delay of `delay`.
    pub fn compute_stats(&self, delay: &DelayEstimate) -> Stats {
        let accumulator = self
            .accumulate_open_intervals()
            .last()
            .unwrap_or(self.closed);
        let removed_db = accumulator.compute_total_erle_db();
        let has_failed = accumulator.has_echo() && removed_db < FAILURE_ERLE_DB;
        let status = match delay.status {
            _ if self.inputs.are_signals_identical() => Status::SameTracks,
            LockStatus::Early => Status::EarlyEcho,
            LockStatus::Locked | LockStatus::Lost | LockStatus::Ended if has_failed => {
                Status::EchoRemains
            }
            LockStatus::Locked | LockStatus::Lost => Status::Cancelling,
            LockStatus::Ended => Status::EchoEnded,
            LockStatus::Reversed => Status::Swapped,
            LockStatus::Searching | LockStatus::Tentative => self.inputs.explain_missing_echo(),
        };
        let echo = delay.echo.filter(|_| delay.status != LockStatus::Tentative);
        let delay_ms = echo.map(|echo| (echo.delay * 1e3 / self.sample_rate) as f32);
        // A delay of zero is measured with an error of either sign.
        let early_ms = delay_ms
            .map(|ms| -ms)
            .filter(|&ms| ms > 0.5 || status == Status::EarlyEcho);
        Stats {
            status,
            echo_found: echo.is_some(),
            delay_ms: delay_ms.map(|ms| if early_ms.is_some() { ms } else { ms.max(0.0) }),
            drift_ppm: echo.map(|echo| (echo.drift * 1e6) as f32),
            early_ms,
            removed_db,
            recent_removed_db: accumulator.compute_recent_erle_db(),
            failed_s: accumulator.failed_s() as f32,
            last_failure: accumulator.last_failure(),
            microphone_clips: self.inputs.is_capture_clipping(),
            ..Stats::default()
        }
    }

    fn accumulate_interval(
        &self,
        mut accumulator: ErleAccumulator,
        index: usize,
    ) -> ErleAccumulator {
        let intervals = self.intervals.as_slice();
        let neighbors = &intervals
            [index - HANGOVER_INTERVALS..STORED_INTERVALS.min(index + HANGOVER_INTERVALS + 1)];
        let unexplained_counts = neighbors
            .iter()
            .map(|interval| u32::from(!interval.has_echo) * interval.analysis.unexplained_frames);
        let content = if intervals[index].analysis.is_frozen {
            // In crosstalk, near-end speech follows the render signal too.
            OutputContent::NearEnd
        } else if intervals[index].has_echo {
            OutputContent::Echo
        } else if has_near_end_speech(unexplained_counts) {
            OutputContent::NearEnd
        } else {
            OutputContent::Unknown
        };
        accumulator.add_interval(&intervals[index], content, self.block_s);
        accumulator
    }

    /// Yields the closed accumulator, and then its value after each open interval.
    fn accumulate_open_intervals(&self) -> impl Iterator<Item = ErleAccumulator> {
        let open = (STORED_INTERVALS - OPEN_INTERVALS..STORED_INTERVALS).scan(
            self.closed,
            |accumulator, index| {
                *accumulator = self.accumulate_interval(*accumulator, index);
                Some(*accumulator)
            },
        );
        std::iter::once(self.closed).chain(open)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Accumulates one of a run of intervals in which 10 dB are removed, and all frames are unexplained.
    fn compute_erle_db(has_echo: bool, neighbors_have_echo: bool) -> f32 {
        let mut metrics = EchoMetrics::new(16_000);
        for interval in metrics.intervals.as_mut_slice() {
            interval.analysis.frame_count = INTERVAL_BLOCKS;
            interval.analysis.unexplained_frames = INTERVAL_BLOCKS;
            interval.analysis.capture_energy = 10.0;
            interval.analysis.estimate_energy = 9.0;
            interval.analysis.error_energy = 1.0;
            interval.output_energy = 1.0;
            interval.has_echo = neighbors_have_echo;
        }
        metrics.intervals.as_mut_slice()[OPEN_INTERVALS].has_echo = has_echo;
        metrics
            .accumulate_interval(ErleAccumulator::default(), OPEN_INTERVALS)
            .compute_total_erle_db()
    }

    #[test]
    fn known_echo_does_not_count_as_near_end_speech() {
        assert!((compute_erle_db(true, false) - 10.0).abs() < 0.01);
        assert!((compute_erle_db(false, true) - 10.0).abs() < 0.01);
        // Near-end speech masks the residual echo, so the initial leakage is assumed.
        assert!(compute_erle_db(false, false) > 15.0);
    }
}
