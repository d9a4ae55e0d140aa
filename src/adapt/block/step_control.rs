//! The step size of the block filter in each bin and partition.
//!
//! A fixed step size is divided by the input power in its bin (NLMS). Otherwise the step size is the Kalman gain. The
//! state covariance `P` is relative to the power gain from the input to the desired signal, so it is scale-invariant.

use super::kalman::{KalmanFir, Path, Taper, Tuning};
use crate::adapt::{PartitionedFir, StateVisitor};
use crate::dsp::{Fft, History};
use crate::kernel::vector::dot;
use crate::kernel::{Complex32x16, F32x16, Load, flush_energy, vectorized};

/// Regularization relative to the input level (−25 dB). A weaker bin holds mostly spectral leakage.
const REGULARIZATION_LEVEL_RATIO: f32 = 3e-3;
/// Time constant of the decay of the input level. It is longer than a pause in speech.
const LEVEL_TIME_CONSTANT_SAMPLES: f32 = 1e5;
/// The error PSD is smoothed lightly, to track speech onsets. `scale`, `process_noise` and `input_floor` are set for
/// each block.
const TUNING: Tuning = Tuning {
    input_weight: 0.7,
    error_smoothing: 0.3,
    process_noise: 0.0,
    transition_factor: 1.0,
    scale: 1.0,
    input_floor: 0.0,
    min_residual_ratio: 0.0,
};
/// Time constant of [`ErrorStatistics`]. It is long enough that two speech signals do not correlate by chance.
const STATISTICS_TIME_CONSTANT_SAMPLES: f32 = 2000.0;
/// A squared correlation coefficient of the error and the output above this value indicates a change of the system.
const PATH_CHANGE_SQUARED_CORRELATION: f64 = 0.1;
/// The upper bound of `P`, which prevents positive feedback between `P` and the weights.
const MAX_COVARIANCE: f32 = 8.0;
/// A ratio of the error power to the desired power above this value (6 dB) indicates divergence.
const DIVERGENCE_POWER_RATIO: f32 = 4.0;

/// The Kalman filter's model of the unknown system.
#[derive(Clone, Copy)]
pub struct Prior {
    /// `P` at the start.
    pub initial_covariance: f32,
    /// `P` after a complete change of the system has been detected.
    pub path_change_covariance: f32,
    /// The variance of a weight's change per sample, relative to the power of that weight.
    pub process_noise: f32,
    /// Added to the power of each weight in the process noise, so that a weight of zero can adapt.
    pub weight_power_floor: f32,
}

impl Default for Prior {
    /// An arbitrary system that seldom changes. This process noise allows a steady-state error of −45 dB.
    fn default() -> Self {
        Self {
            initial_covariance: 1.0,
            path_change_covariance: MAX_COVARIANCE,
            process_noise: 1e-8,
            weight_power_floor: 0.01,
        }
    }
}

/// Exponentially smoothed sums over a block.
#[derive(Clone, Copy, Default)]
struct ErrorStatistics {
    /// `Σ e·y`
    correlation: f32,
    /// `Σ y²`
    output_energy: f32,
    /// `Σ e²`
    error_energy: f32,
}

#[derive(Clone)]
pub struct StepControl {
    /// The NLMS step size, or `None` for the Kalman gain.
    step_size: Option<f32>,
    /// Its process noise is per block.
    prior: Prior,
    is_time_invariant: bool,
    /// The smoothed input PSD, for NLMS.
    input_psd: Vec<F32x16>,
    total_input_energy: f64,
    total_desired_energy: f64,
    /// The decaying peak of the input energy per block.
    input_level: f32,
    statistics: ErrorStatistics,
    scratch: Vec<Complex32x16>,
}

impl StepControl {
    pub fn new(fft: &Fft, step_size: Option<f32>, prior: Prior) -> Self {
        Self {
            step_size,
            prior: Prior {
                process_noise: prior.process_noise * fft.block() as f32,
                ..prior
            },
            is_time_invariant: false,
            input_psd: vec![F32x16::default(); fft.width()],
            total_input_energy: 0.0,
            total_desired_energy: 0.0,
            input_level: 0.0,
            statistics: ErrorStatistics::default(),
            scratch: fft.create_spectrum(),
        }
    }

    /// Creates a filter with weights of zero and the initial covariance.
    pub fn create_filter(&self, partition_count: usize, fft: &Fft) -> KalmanFir {
        let mut kalman = KalmanFir::new(1, partition_count, TUNING, Taper::default(), fft);
        self.reset_covariance(&mut kalman.paths[0]);
        kalman
    }

    pub fn reset_covariance(&self, path: &mut Path) {
        for partition in 0..path.filter.partitions() {
            path.set_covariance(
                partition,
                self.prior.initial_covariance,
                self.prior.weight_power_floor,
            );
        }
    }

    pub fn clear_error_statistics(&mut self) {
        self.statistics = ErrorStatistics::default();
    }

    pub fn assume_time_invariance(&mut self) {
        self.is_time_invariant = true;
    }

    pub fn visit_state(&mut self, visitor: &mut StateVisitor) {
        visitor.visit_flag(&mut self.is_time_invariant);
        visitor.visit_slice(&mut self.input_psd);
        visitor.visit_value(&mut self.total_input_energy);
        visitor.visit_value(&mut self.total_desired_energy);
        visitor.visit_value(&mut self.input_level);
        visitor.visit_value(&mut self.statistics.correlation);
        visitor.visit_value(&mut self.statistics.output_energy);
        visitor.visit_value(&mut self.statistics.error_energy);
    }

    /// The regularization that is added to the input power in each bin.
    pub fn input_floor(&self) -> f32 {
        0.5 * REGULARIZATION_LEVEL_RATIO * self.input_level
    }

    /// Updates the input level from a complete block.
    pub fn measure_input(&mut self, input: &[f32]) {
        let energy = dot(input, input);
        let decayed = self.input_level / (1.0 + input.len() as f32 / LEVEL_TIME_CONSTANT_SAMPLES);
        self.input_level = flush_energy(energy.max(decayed));
        self.total_input_energy += f64::from(energy);
    }

    /// Updates the error statistics from a complete block.
    pub fn measure_output(&mut self, desired: &[f32], output: &[f32], error: &[f32]) {
        self.total_desired_energy += f64::from(dot(desired, desired));
        let coefficient = (desired.len() as f32 / STATISTICS_TIME_CONSTANT_SAMPLES).min(0.5);
        let smooth = |average: &mut f32, latest: f32| {
            *average = flush_energy(*average + coefficient * (latest - *average));
        };
        smooth(&mut self.statistics.correlation, dot(error, output));
        smooth(&mut self.statistics.output_energy, dot(output, output));
        smooth(&mut self.statistics.error_energy, dot(error, error));
    }

    /// Updates every weight. `kalman.spectrum` must hold the error spectrum.
    pub fn update_weights(&mut self, kalman: &mut KalmanFir, input: &[History<Complex32x16>; 1]) {
        if self.rescale_if_diverged(&mut kalman.paths[0].filter) {
            self.reset_covariance(&mut kalman.paths[0]);
            // Recomputes the residual PSD for the new covariance, and preserves the error spectrum.
            std::mem::swap(&mut kalman.spectrum, &mut self.scratch);
            kalman.predict(input, 0);
            std::mem::swap(&mut kalman.spectrum, &mut self.scratch);
        }
        let partition_count = kalman.paths[0].filter.partitions();
        let scale =
            (self.total_input_energy / self.total_desired_energy) as f32 * partition_count as f32;
        // If either signal is silent, there is no information and the normalization is undefined.
        if !(self.input_level * 1e-8).is_normal() || !scale.is_normal() {
            return;
        }
        match self.step_size {
            Some(step_size) => self.update_nlms(
                &mut kalman.paths[0].filter,
                &input[0],
                &kalman.spectrum,
                step_size,
            ),
            None => {
                kalman.tuning.scale = scale;
                self.update_kalman(kalman, input);
            }
        }
    }

    /// If the filter has diverged, scales its weights by the gain that minimizes the error. Returns whether it did.
    fn rescale_if_diverged(&mut self, filter: &mut PartitionedFir) -> bool {
        let ErrorStatistics {
            correlation,
            output_energy,
            error_energy,
        } = self.statistics;
        let desired_energy = (error_energy + 2.0 * correlation + output_energy).max(0.0);
        if error_energy <= DIVERGENCE_POWER_RATIO * desired_energy {
            return false;
        }
        let gain = Some(1.0 + correlation / output_energy)
            .filter(|gain| (0.0..1.0).contains(gain))
            .unwrap_or(0.0);
        for partition in 0..filter.partitions() {
            let weights: &mut [f32] = bytemuck::cast_slice_mut(filter.partition_mut(partition));
            weights.iter_mut().for_each(|weight| *weight *= gain);
        }
        self.clear_error_statistics();
        if gain > 0.0 {
            self.statistics.output_energy = output_energy * gain * gain;
            self.statistics.error_energy = desired_energy;
        }
        true
    }

    /// Returns the lower bound of `P`, which is above zero while the error correlates with the output.
    fn compute_min_covariance(&self) -> f32 {
        let correlation = f64::from(self.statistics.correlation);
        let output_energy = f64::from(self.statistics.output_energy);
        let error_energy = f64::from(self.statistics.error_energy);
        let has_changed = correlation * correlation
            > PATH_CHANGE_SQUARED_CORRELATION * output_energy * error_energy;
        if has_changed && !self.is_time_invariant {
            (correlation / output_energy).powi(2) as f32 * self.prior.path_change_covariance
        } else {
            0.0
        }
    }

    fn update_kalman(&self, kalman: &mut KalmanFir, input: &[History<Complex32x16>; 1]) {
        kalman.tuning.process_noise = if self.is_time_invariant {
            0.0
        } else {
            self.prior.process_noise
        };
        kalman.update(input, 0);
        let min_covariance = self.compute_min_covariance();
        let path = &mut kalman.paths[0];
        vectorized!(|simd| for partition in 0..path.filter.partitions() {
            for vector in path.covariance.row_mut(partition) {
                let covariance = simd.load(vector);
                *vector = covariance.clamp(min_covariance, MAX_COVARIANCE).store();
            }
        });
    }

    fn update_nlms(
        &mut self,
        filter: &mut PartitionedFir,
        input: &History<Complex32x16>,
        error: &[Complex32x16],
        step_size: f32,
    ) {
        let partition_count = filter.partitions();
        let regularization = REGULARIZATION_LEVEL_RATIO * self.input_level * partition_count as f32;
        vectorized!(|simd| {
            for (index, (error, psd)) in error.iter().zip(&mut self.input_psd).enumerate() {
                let mut power = simd.splat(0.0);
                for partition in 0..partition_count {
                    power += simd.load_complex(&input.row(partition)[index]).power();
                }
                // Instant attack and slow release, so that a random dip in one bin causes no large step.
                let power = simd.load(psd).smooth(power, 0.1).max(power);
                *psd = power.store();
                let error =
                    simd.load_complex(error) * (simd.splat(step_size) / (power + regularization));
                for partition in 0..partition_count {
                    let input = simd.load_complex(&input.row(partition)[index]);
                    let weights = &mut filter.partition_mut(partition)[index];
                    *weights = simd
                        .load_complex(weights)
                        .add_correlation(input, error)
                        .store();
                }
            }
        })
    }
}
