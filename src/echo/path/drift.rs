//! Tracks the clock drift between render and capture.
//!
//! If the echo arrives τ later than its estimate Ŷ, the error is about −jωτŶ. A Kalman filter with two
//! states, the delay and its rate of change, turns that measurement of τ into corrections.

use std::f32::consts::PI;

use crate::echo::block::SPEECH_VECTORS;
use crate::echo::level::db_to_power;
use crate::kernel::{Complex32x16, F32x16, LANES, Load, vectorized};

/// The documented 1% and a margin.
pub const MAX_DRIFT: f64 = 1.25e-2;
/// Standard deviation of the drift before any measurement.
pub const INITIAL_DRIFT_DEVIATION: f64 = 6e-4;
/// Process noise per block, as standard deviations: of the delay in blocks, and of the drift.
const DELAY_NOISE_BLOCKS: f64 = 3e-5;
const DRIFT_NOISE: f64 = 1e-6;
/// Adjacent frames and bins overlap, so each counts as this fraction of an independent measurement.
const MEASUREMENT_WEIGHT: f64 = 0.6;
/// Error that remains at perfect alignment, relative to the echo.
const MODEL_ERROR_DB: f32 = -13.0;
/// The measurement is linear only for τ below 0.01 blocks, so a larger variance is of no use.
const MAX_DELAY_VARIANCE: f64 = 1e-4;
/// A filter that adapts to a large drift hides it, except for a persistent bias of τ. The bias is
/// averaged over 0.2 s, and its square beyond the chance level raises the drift variance.
const BIAS_SMOOTHING: f64 = 0.05;
const BIAS_CHANCE_LEVEL: f64 = 0.25;
const BIAS_GAIN: f64 = 8e-3;

/// A weighted least-squares measurement: τ = `weighted_sum` / `information`, in blocks.
#[derive(Clone, Copy, Default)]
pub struct TimingError {
    weighted_sum: f64,
    information: f64,
}

/// One term of an echo estimate.
pub struct EstimateTerm<'a> {
    pub spectrum: &'a [Complex32x16],
    pub gain: f32,
}

impl TimingError {
    /// Measures τ from `error` and an echo estimate that is the sum of `terms`. `overlap` is the
    /// fraction of the estimate's frame that lies in the error's frame.
    pub fn measure<'a>(
        terms: impl Iterator<Item = EstimateTerm<'a>> + Clone,
        overlap: f32,
        error: &[Complex32x16],
    ) -> Self {
        vectorized!(|simd| {
            let mut omega = simd.load(&F32x16(std::array::from_fn(|bin| PI * bin as f32)));
            let mut weighted_sum = simd.splat(0.0);
            let mut information = simd.splat(0.0);
            for (index, error) in error.iter().enumerate().take(SPEECH_VECTORS) {
                let error = simd.load_complex(error);
                let mut estimate = simd.complex_zero();
                for term in terms.clone() {
                    estimate = estimate + simd.load_complex(&term.spectrum[index]) * term.gain;
                }
                let power = estimate.power() * overlap;
                let weight = omega / (error.power() + power * db_to_power(MODEL_ERROR_DB) + 1e-20);
                weighted_sum = weighted_sum.sub_product(weight, estimate.cross(error));
                information = information.add_product(weight * omega, power);
                omega = omega + PI * LANES as f32;
            }
            Self {
                weighted_sum: weighted_sum.sum().into(),
                information: information.sum().into(),
            }
        })
    }
}

/// The covariance of the delay, in blocks, and of the drift.
#[derive(Clone, Copy)]
pub struct ClockDriftEstimator {
    delay_variance: f64,
    covariance: f64,
    drift_variance: f64,
    mean_error: TimingError,
}

impl Default for ClockDriftEstimator {
    fn default() -> Self {
        Self {
            delay_variance: 0.0,
            covariance: 0.0,
            drift_variance: INITIAL_DRIFT_DEVIATION.powi(2),
            mean_error: TimingError::default(),
        }
    }
}

/// The result of one Kalman update.
pub struct DriftCorrection {
    /// To add to the delay.
    pub delay_blocks: f64,
    /// The corrected drift.
    pub drift: f64,
}

impl ClockDriftEstimator {
    /// For filter weights from another call, whose delay may be wrong by a fraction of a sample.
    pub fn with_uncertain_delay() -> Self {
        Self {
            delay_variance: MAX_DELAY_VARIANCE,
            ..Self::default()
        }
    }

    /// Processes the timing `error` of one block that was predicted with `drift`.
    pub fn update(&mut self, error: TimingError, drift: f64) -> DriftCorrection {
        self.predict_covariance();
        self.add_bias_variance(error);

        let scale = MEASUREMENT_WEIGHT
            / (1.0 + MEASUREMENT_WEIGHT * error.information * self.delay_variance);
        let correction = DriftCorrection {
            delay_blocks: self.delay_variance * scale * error.weighted_sum,
            drift: (drift + self.covariance * scale * error.weighted_sum)
                .clamp(-MAX_DRIFT, MAX_DRIFT),
        };
        let retained = 1.0 - scale * error.information * self.delay_variance;
        self.drift_variance -= scale * error.information * self.covariance.powi(2);
        self.covariance *= retained;
        self.delay_variance *= retained;
        correction
    }

    fn predict_covariance(&mut self) {
        self.delay_variance +=
            2.0 * self.covariance + self.drift_variance + DELAY_NOISE_BLOCKS.powi(2);
        self.covariance += self.drift_variance;
        self.drift_variance += DRIFT_NOISE.powi(2);
        if self.delay_variance > MAX_DELAY_VARIANCE {
            self.covariance *= (MAX_DELAY_VARIANCE / self.delay_variance).sqrt();
            self.delay_variance = MAX_DELAY_VARIANCE;
        }
    }

    fn add_bias_variance(&mut self, error: TimingError) {
        let mean = &mut self.mean_error;
        mean.weighted_sum += BIAS_SMOOTHING * (error.weighted_sum - mean.weighted_sum);
        mean.information += BIAS_SMOOTHING * (error.information - mean.information);
        let excess = mean.weighted_sum.powi(2) - BIAS_CHANCE_LEVEL * mean.information;
        self.drift_variance += BIAS_GAIN * excess.max(0.0) / (mean.information.powi(2) + 1e-20);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converges_to_constant_drift() {
        for true_drift in [-2e-3, 1e-4, 1.5e-3] {
            let mut estimator = ClockDriftEstimator::default();
            let mut drift = 0.0;
            let mut delay_error_blocks = 0.0;
            for _ in 0..200 {
                delay_error_blocks += true_drift - drift;
                let error = TimingError {
                    weighted_sum: 1e6 * delay_error_blocks,
                    information: 1e6,
                };
                let correction = estimator.update(error, drift);
                delay_error_blocks -= correction.delay_blocks;
                drift = correction.drift;
            }
            assert!(
                (drift - true_drift).abs() < 1e-5,
                "drift {drift}, expected {true_drift}"
            );
        }
    }
}
