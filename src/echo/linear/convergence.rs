//! Classifies the main filter's convergence from the energy that it removes from the capture signal.

use crate::echo::level::{PeakHold, db_to_power};
use crate::kernel::{Complex32x16, Load, smooth, vectorized};

/// ERLE over 50 ms at which the filter counts as cancelling, and as converged.
pub const CANCELLING_ERLE_DB: f32 = 3.0;
const CONVERGED_ERLE_DB: f32 = 10.0;
const FAST_SMOOTHING: f32 = 0.2;
/// A correct estimate removes its own energy, whatever else is captured, and a wrong one adds it.
/// It counts as correct if it removes this fraction, over a third of a second.
const MIN_REMOVED_RATIO: f32 = 0.2;
const SLOW_SMOOTHING: f32 = 0.03;
/// The echo is absent from a block whose capture energy is this far below the expected echo.
const ABSENT_ECHO_DB: f32 = -13.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ConvergenceState {
    /// The filter removes nearly all of the capture signal.
    Converged,
    /// The filter removes most of the capture signal.
    Cancelling,
    /// The estimate is correct, but another signal such as near-end speech is stronger.
    DoubleTalk,
    /// The estimate is not in the capture signal.
    Mismatched(EchoEvidence),
    /// The filter is not adapting.
    #[default]
    Inactive,
}

/// What the level of a mismatched block shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EchoEvidence {
    /// The render signal is too weak to tell.
    None,
    /// The capture signal is too weak to hold the echo.
    Absent,
    /// The capture signal holds near-end speech, or an echo that the filter does not match.
    Possible,
}

impl ConvergenceState {
    pub fn is_cancelling(self) -> bool {
        matches!(self, Self::Converged | Self::Cancelling)
    }

    /// Whether the echo estimate is in the capture signal.
    pub fn is_matched(self) -> bool {
        self.is_cancelling() || self == Self::DoubleTalk
    }
}

/// Energies of one pre-emphasized block, on one scale.
pub struct BlockEnergies {
    /// Of the render block that is aligned with the direct sound.
    pub render: f32,
    pub estimate: f32,
    pub capture: f32,
}

#[derive(Default)]
pub struct ConvergenceAnalyzer {
    capture_energy: f32,
    error_energy: f32,
    /// These two are normalized per frame, so that a loud frame does not dominate.
    estimate_energy: f32,
    removed_energy: f32,
    render_peak: PeakHold,

    /// Means over matched blocks. Their ratio is the echo path gain.
    matched_estimate_energy: f32,
    matched_render_energy: f32,
}

impl ConvergenceAnalyzer {
    pub fn update(
        &mut self,
        capture: &[Complex32x16],
        error: &[Complex32x16],
        block: BlockEnergies,
    ) -> ConvergenceState {
        let [capture_energy, error_energy, estimate_energy] = vectorized!(|simd| {
            let mut capture_energy = simd.splat(0.0);
            let mut error_energy = simd.splat(0.0);
            let mut estimate_energy = simd.splat(0.0);
            for (capture, error) in capture.iter().zip(error) {
                let capture = simd.load_complex(capture);
                let error = simd.load_complex(error);
                capture_energy += capture.power();
                error_energy += error.power();
                estimate_energy += (capture - error).power();
            }
            [
                capture_energy.sum(),
                error_energy.sum(),
                estimate_energy.sum(),
            ]
        });
        self.capture_energy = smooth(self.capture_energy, capture_energy, FAST_SMOOTHING);
        self.error_energy = smooth(self.error_energy, error_energy, FAST_SMOOTHING);
        let scale = (capture_energy + error_energy + 1e-20).recip();
        self.estimate_energy = smooth(
            self.estimate_energy,
            scale * estimate_energy,
            SLOW_SMOOTHING,
        );
        self.removed_energy = smooth(
            self.removed_energy,
            scale * (capture_energy - error_energy),
            SLOW_SMOOTHING,
        );
        self.render_peak.update(block.render);

        let state = if self.error_energy < db_to_power(-CONVERGED_ERLE_DB) * self.capture_energy {
            ConvergenceState::Converged
        } else if self.error_energy < db_to_power(-CANCELLING_ERLE_DB) * self.capture_energy {
            ConvergenceState::Cancelling
        } else if self.removed_energy > MIN_REMOVED_RATIO * self.estimate_energy {
            ConvergenceState::DoubleTalk
        } else {
            return ConvergenceState::Mismatched(self.classify_level(&block));
        };
        self.matched_estimate_energy = smooth(self.matched_estimate_energy, block.estimate, 0.01);
        self.matched_render_energy = smooth(self.matched_render_energy, block.render, 0.01);
        state
    }

    fn classify_level(&self, block: &BlockEnergies) -> EchoEvidence {
        let threshold = db_to_power(ABSENT_ECHO_DB) * self.matched_estimate_energy * block.render;
        if !self.render_peak.is_significant(block.render) {
            EchoEvidence::None
        } else if block.capture * self.matched_render_energy < threshold {
            EchoEvidence::Absent
        } else {
            EchoEvidence::Possible
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::{compute_spectra, generate_noise};

    /// Runs one second in which the echo has `echo_gain` times the amplitude of its estimate.
    fn classify(
        analyzer: &mut ConvergenceAnalyzer,
        echo_gain: f32,
        near_end_gain: f32,
    ) -> ConvergenceState {
        let estimate = generate_noise(16_000, 1);
        let near_end = generate_noise(16_000, 2);
        let mix = |gain: f32| -> Vec<f32> {
            estimate
                .iter()
                .zip(&near_end)
                .map(|(y, s)| gain * y + near_end_gain * s)
                .collect()
        };
        let frames = compute_spectra(&mix(echo_gain))
            .into_iter()
            .zip(compute_spectra(&mix(echo_gain - 1.0)));
        let capture = echo_gain.powi(2) + near_end_gain.powi(2);
        let states = frames.map(|(spectrum, error)| {
            analyzer.update(
                &spectrum,
                &error,
                BlockEnergies {
                    render: 1.0,
                    estimate: 1.0,
                    capture,
                },
            )
        });
        states.reduce(|_, state| state).unwrap()
    }

    #[test]
    fn classifies_each_state() {
        let analyzer = &mut ConvergenceAnalyzer::default();
        assert_eq!(classify(analyzer, 1.0, 0.1), ConvergenceState::Converged);
        assert_eq!(classify(analyzer, 1.0, 0.6), ConvergenceState::Cancelling);
        assert_eq!(classify(analyzer, 1.0, 1.5), ConvergenceState::DoubleTalk);
        assert_eq!(
            classify(analyzer, 0.0, 1.0),
            ConvergenceState::Mismatched(EchoEvidence::Possible)
        );
        assert_eq!(
            classify(analyzer, 0.0, 0.01),
            ConvergenceState::Mismatched(EchoEvidence::Absent)
        );
    }
}
