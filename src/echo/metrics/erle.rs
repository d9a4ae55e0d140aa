//! Accumulates the echo energy and the residual echo energy, and records the intervals that failed.
//!
//! All output above the noise floor counts as residual echo if it follows the render signal, or if it is
//! far below the capture signal and no near-end speech is nearby. Elsewhere the residual echo is
//! masked, and the filter's leakage is assumed to be unchanged.

use crate::echo::aec_state::interval::Interval;
use crate::echo::block::INTERVAL_BLOCKS;
use crate::echo::level::{PeakHold, db_to_power};
use crate::echo::stats::{Cause, Failure};
use crate::metrics::ratio_db;

/// Per interval: a time constant of one second of echo.
const RECENT_FORGETTING_FACTOR: f64 = 0.9;
/// The leakage that is assumed until it has been measured.
const INITIAL_LEAKAGE_DB: f32 = -15.0;
/// A higher ERLE cannot be measured.
const MAX_ERLE_DB: f64 = 60.0;
/// An interval has failed if its ERLE is lower, and its residual echo is significant.
pub const FAILURE_ERLE_DB: f32 = 6.0;
/// Failed intervals that are closer together are one failure.
const MAX_FAILURE_GAP_S: f64 = 1.0;

/// What the output of an interval holds above the noise floor.
#[derive(Clone, Copy, PartialEq)]
pub enum OutputContent {
    /// It follows the render signal.
    Echo,
    NearEnd,
    Unknown,
}

/// An analyzed interval and its output.
#[derive(Clone, Copy)]
pub struct OutputInterval {
    pub analysis: Interval,
    pub output_energy: f32,
    pub is_clipped: bool,
    /// The highest envelope correlation of the output with the render signal.
    pub render_correlation: f32,
    /// Whether the output follows the render signal, and the likely cause if it does.
    pub has_echo: bool,
    pub cause: Cause,
}

impl Default for OutputInterval {
    fn default() -> Self {
        Self {
            analysis: Interval::default(),
            output_energy: 0.0,
            is_clipped: false,
            render_correlation: 0.0,
            cause: Cause::PathChanged,
            has_echo: false,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct EchoEnergies {
    echo: f64,
    residual: f64,
}

impl EchoEnergies {
    fn add(&mut self, other: Self, forgetting_factor: f64) {
        self.echo = self.echo * forgetting_factor + other.echo;
        self.residual = self.residual * forgetting_factor + other.residual;
    }

    fn compute_erle_db(self) -> f32 {
        if self.echo > 0.0 {
            ratio_db(self.echo, self.residual.max(1e-30)).clamp(0.0, MAX_ERLE_DB) as f32
        } else {
            0.0
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct ErleAccumulator {
    time_s: f64,
    total: EchoEnergies,
    recent: EchoEnergies,
    /// The echo estimate and the linear error in recent intervals without near-end speech.
    linear: EchoEnergies,
    echo_peak: PeakHold,
    failed_s: f64,
    last_failure: Option<Failure>,
}

impl ErleAccumulator {
    pub fn add_interval(
        &mut self,
        interval: &OutputInterval,
        content: OutputContent,
        block_s: f64,
    ) {
        let start_s = self.time_s;
        self.time_s += f64::from(interval.analysis.frame_count) * block_s;
        let energies = self.estimate_energies(interval, content);
        let echo = energies.echo as f32;
        let residual = energies.residual as f32;
        self.echo_peak.update_after(INTERVAL_BLOCKS, echo);
        let is_audible = |energy| {
            self.echo_peak.is_significant(energy) && energy > interval.analysis.noise_energy
        };
        self.total.add(energies, 1.0);
        self.recent.add(
            energies,
            if is_audible(echo) {
                RECENT_FORGETTING_FACTOR
            } else {
                1.0
            },
        );

        if content == OutputContent::Echo
            && is_audible(echo)
            && is_audible(residual)
            && residual > db_to_power(-FAILURE_ERLE_DB) * echo
        {
            let cause = match interval.cause {
                Cause::PathChanged if interval.is_clipped => Cause::Clipping,
                cause => cause,
            };
            self.failed_s += self.time_s - start_s;
            self.last_failure = Some(match self.last_failure {
                Some(last) if start_s < last.end_s + MAX_FAILURE_GAP_S => Failure {
                    end_s: self.time_s,
                    ..last
                },
                _ => Failure {
                    start_s,
                    end_s: self.time_s,
                    cause,
                },
            });
        }
    }

    pub fn compute_total_erle_db(&self) -> f32 {
        self.total.compute_erle_db()
    }

    pub fn compute_recent_erle_db(&self) -> f32 {
        self.recent.compute_erle_db()
    }

    pub fn has_echo(&self) -> bool {
        self.total.echo > 0.0
    }

    pub fn failed_s(&self) -> f64 {
        self.failed_s
    }

    pub fn last_failure(&self) -> Option<Failure> {
        self.last_failure
    }

    fn estimate_energies(
        &mut self,
        interval: &OutputInterval,
        content: OutputContent,
    ) -> EchoEnergies {
        let analysis = &interval.analysis;
        let subtract_noise = |energy: f32| f64::from((energy - analysis.noise_energy).max(0.0));
        let estimate = f64::from(analysis.estimate_energy);
        let error = subtract_noise(analysis.error_energy);
        let is_attenuated =
            interval.output_energy < db_to_power(-FAILURE_ERLE_DB) * analysis.capture_energy;
        let is_echo_only = !analysis.is_unlocked
            && content != OutputContent::NearEnd
            && estimate > 0.0
            && is_attenuated;
        if is_echo_only {
            self.linear.add(
                EchoEnergies {
                    echo: estimate,
                    residual: error,
                },
                RECENT_FORGETTING_FACTOR.sqrt(),
            );
        }
        if is_echo_only || content == OutputContent::Echo {
            return EchoEnergies {
                echo: subtract_noise(analysis.capture_energy),
                residual: subtract_noise(interval.output_energy),
            };
        }
        let leakage = if self.linear.echo > 0.0 {
            self.linear.residual / self.linear.echo
        } else {
            db_to_power(INITIAL_LEAKAGE_DB).into()
        };
        let linear_residual = error.min(leakage * estimate);
        let post_filter_gain = f64::from(interval.output_energy / (analysis.error_energy + 1e-20));
        EchoEnergies {
            echo: estimate + linear_residual,
            residual: linear_residual * post_filter_gain,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_interval(output_energy: f32) -> OutputInterval {
        let analysis = Interval {
            frame_count: 10,
            capture_energy: 1000.0,
            estimate_energy: 990.0,
            error_energy: output_energy,
            ..Interval::default()
        };
        OutputInterval {
            analysis,
            output_energy,
            ..OutputInterval::default()
        }
    }

    #[test]
    fn measures_erle_and_ignores_near_end_speech() {
        let mut accumulator = ErleAccumulator::default();
        accumulator.add_interval(&create_interval(1.0), OutputContent::Unknown, 0.01);
        accumulator.add_interval(&create_interval(500.0), OutputContent::NearEnd, 0.01);
        assert!((accumulator.compute_total_erle_db() - 30.0).abs() < 0.1);
        assert_eq!(accumulator.last_failure(), None);
    }

    #[test]
    fn joins_adjacent_failed_intervals() {
        let mut accumulator = ErleAccumulator::default();
        for output_energy in [1.0, 500.0, 1.0, 500.0] {
            accumulator.add_interval(&create_interval(output_energy), OutputContent::Echo, 0.01);
        }
        let failure = accumulator.last_failure().unwrap();
        assert!(
            (failure.start_s - 0.1).abs()
                + (failure.end_s - 0.4).abs()
                + (accumulator.failed_s() - 0.2).abs()
                < 1e-9
        );
    }
}
