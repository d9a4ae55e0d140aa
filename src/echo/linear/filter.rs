//! The Kalman filter of `adapt`, specialized for an echo path: a room-shaped prior, a schedule for
//! the gradient constraint, and a windowed error spectrum.

use std::ops::Range;

use crate::adapt::kalman::{KalmanFir, Path, Taper, Tuning};
use crate::dsp::{DelayLine, Fft, History};
use crate::echo::block::SPEECH_VECTORS;
use crate::echo::level::db_to_power;
use crate::echo::linear::pre_emphasis::DeEmphasis;
use crate::echo::stft::Stft;
use crate::kernel::vector::add_scaled;
use crate::kernel::{Complex32x16, F32x16, Load, vectorized};

/// Length of the main filter in blocks. The echo of a living room has decayed by 50 dB by then.
pub const PARTITION_COUNT: usize = 32;
/// The partitions that hold the direct sound and the first reflections.
pub const HEAD_PARTITIONS: usize = 4;
/// High frequencies decay sooner: 24 partitions from 4 kHz, 8 from 8 kHz, and 4 from 16 kHz.
pub const TAPER: Taper = Taper(&[(5, 24), (10, 8), (20, 4)]);
/// Prior power of a partition relative to the direct sound: before it, after it, and per block.
const PRE_ECHO_DB: f32 = -23.0;
const REFLECTION_DB: f32 = -14.0;
const DECAY_DB_PER_BLOCK: f32 = -1.0;
/// The shadow filter indicates a path change in bins where its mixing weight exceeds this.
const PATH_CHANGE_WEIGHT: f32 = 0.3;
const MAX_CONSTRAINTS_PER_BLOCK: f32 = 2.0;
/// A block with such a peak may be clipped. DC removal and later filters move the limit off full scale.
const SATURATION_PEAKS: Range<f32> = 0.5..2.0;

/// Only the shadow filter raises this filter's covariance. Without the leakage, weights in bands
/// that the render signal never excites grow, and dominate within an hour.
pub const MAIN_FILTER: FilterConfig = FilterConfig {
    partition_count: PARTITION_COUNT,
    process_noise: 5e-7,
    transition_factor: 1.0,
    min_residual_ratio: 0.03,
    leakage: 5e-5,
    initial_covariance: 0.5,
    covariance_floor: 0.1,
    constraint_rate: 10.0,
};
/// It spans the direct sound and the first reflections, and its weights decay in 3 s.
pub const SHADOW_FILTER: FilterConfig = FilterConfig {
    partition_count: 6,
    process_noise: 0.003,
    transition_factor: 0.997,
    min_residual_ratio: 0.0,
    leakage: 0.0,
    initial_covariance: 20.0,
    covariance_floor: 0.15,
    constraint_rate: 2.0,
};

#[derive(Clone, Copy)]
pub struct FilterConfig {
    pub partition_count: usize,
    /// See [`Tuning`] for these three.
    pub process_noise: f32,
    pub transition_factor: f32,
    pub min_residual_ratio: f32,
    /// Decay per block of a weight whose covariance is still at its floor.
    pub leakage: f32,
    /// These two are relative to the prior power.
    pub initial_covariance: f32,
    pub covariance_floor: f32,
    /// Partitions constrained per block at a residual-to-error ratio of one. Only updates cause
    /// circular wrap-around, so the rate follows the amount of adaptation.
    pub constraint_rate: f32,
}

/// The expected shape of an echo path.
#[derive(Clone, Copy)]
pub struct PathPrior {
    /// Power gain of the direct sound.
    pub direct_gain: f32,
    pub direct_partition: usize,
}

impl FilterConfig {
    /// Sets the covariance of `path` to `scale` times the power of `prior`.
    pub fn initialize_covariance(self, path: &mut Path, prior: PathPrior, scale: f32) {
        for partition in 0..self.partition_count {
            let power = match partition.checked_sub(prior.direct_partition) {
                None => prior.direct_gain * db_to_power(PRE_ECHO_DB),
                Some(0) => prior.direct_gain,
                Some(blocks) => {
                    prior.direct_gain
                        * db_to_power(REFLECTION_DB)
                        * db_to_power(DECAY_DB_PER_BLOCK).powi(blocks as i32)
                }
            };
            path.set_covariance(partition, scale * power, power * self.covariance_floor);
        }
    }
}

/// The newest capture block.
#[derive(Clone, Copy)]
pub struct CaptureBlock<'a> {
    pub samples: &'a [f32],
    pub emphasized: &'a [f32],
    /// The largest magnitude in `samples`.
    pub peak: f32,
}

pub struct EchoPathFilter {
    config: FilterConfig,
    kalman: KalmanFir,
    de_emphasis: DeEmphasis,
    constraint_count: u64,
    pending_constraints: f32,
    /// The latest de-emphasized error frame.
    error_frame: DelayLine,
    /// The state of the de-emphasis filter.
    last_estimate: f32,
    /// The amount by which that sample was clipped.
    last_excess: f32,
}

impl EchoPathFilter {
    pub fn new(config: FilterConfig, input_count: usize, fft: &Fft) -> Self {
        let tuning = Tuning {
            input_weight: 0.8,
            // Fast enough for the onset of a near-end syllable.
            error_smoothing: 0.13,
            process_noise: config.process_noise,
            transition_factor: config.transition_factor,
            scale: 1.0,
            input_floor: 0.0,
            min_residual_ratio: config.min_residual_ratio,
        };
        Self {
            config,
            kalman: KalmanFir::new(input_count, config.partition_count, tuning, TAPER, fft),
            de_emphasis: DeEmphasis::new(fft.block()),
            constraint_count: 0,
            pending_constraints: 0.0,
            error_frame: DelayLine::new(2 * fft.block()),
            last_estimate: 0.0,
            last_excess: 0.0,
        }
    }

    pub fn kalman(&self) -> &KalmanFir {
        &self.kalman
    }

    /// The weights and covariance of each input.
    pub fn paths_mut(&mut self) -> &mut [Path] {
        &mut self.kalman.paths
    }

    /// Zeroes the weights of `inputs` and initializes their covariance.
    pub fn restart(&mut self, inputs: Range<usize>, prior: PathPrior) {
        for path in &mut self.kalman.paths[inputs] {
            path.filter.clear();
            self.config
                .initialize_covariance(path, prior, self.config.initial_covariance);
        }
        self.kalman.error_psd.fill(F32x16::default());
        self.constraint_count = 0;
    }

    pub fn clear_weights(&mut self) {
        for path in &mut self.kalman.paths {
            path.filter.clear();
        }
    }

    /// Subtracts the output from `signal`, the newest pre-emphasized block or an earlier filter's error,
    /// adapts to the result, and computes its `error_spectrum`.
    pub fn process_block(
        &mut self,
        render: &[History<Complex32x16>],
        capture: CaptureBlock,
        signal: &mut [f32],
        stft: &mut Stft,
        error_spectrum: &mut [Complex32x16],
    ) {
        self.subtract_estimate(render, 0, signal, stft.fft());
        self.clip_estimate(capture, signal);
        self.adapt(render, 0, signal, stft.fft());
        self.analyze_error(capture, signal, stft, error_spectrum);
    }

    /// Subtracts the output from `signal`, the pre-emphasized block of `age_blocks` ago.
    pub fn subtract_estimate(
        &mut self,
        render: &[History<Complex32x16>],
        age_blocks: usize,
        signal: &mut [f32],
        fft: &mut Fft,
    ) {
        self.kalman.predict(render, age_blocks);
        add_scaled(
            signal,
            -1.0,
            &fft.inverse(&self.kalman.spectrum)[signal.len()..],
        );
    }

    /// If the capture block may be saturated, clips the estimate to the block's range as the microphone
    /// did. That makes the pre-emphasized `error` zero in clipped samples, so they drive no adaptation.
    fn clip_estimate(&mut self, capture: CaptureBlock, error: &mut [f32]) {
        let is_saturated = SATURATION_PEAKS.contains(&capture.peak);
        if !is_saturated && self.last_excess == 0.0 {
            return;
        }
        let limit = if is_saturated {
            capture.peak
        } else {
            f32::INFINITY
        };
        let coefficient = self.de_emphasis.coefficient();
        let mut estimate = self.last_estimate + self.last_excess;
        for (error, capture) in error.iter_mut().zip(capture.emphasized) {
            estimate = capture - *error + coefficient * estimate;
            let excess = estimate - estimate.max(-limit).min(limit);
            *error += excess - coefficient * self.last_excess;
            self.last_excess = excess;
        }
    }

    /// Adapts to the `error` that [`subtract_estimate`](Self::subtract_estimate) left.
    pub fn adapt(
        &mut self,
        render: &[History<Complex32x16>],
        age_blocks: usize,
        error: &[f32],
        fft: &mut Fft,
    ) {
        fft.forward_padded(error, &mut self.kalman.spectrum);
        self.kalman.update(render, age_blocks);
        self.pending_constraints += (self.config.constraint_rate * self.compute_residual_ratio())
            .min(MAX_CONSTRAINTS_PER_BLOCK);
        while self.pending_constraints >= 1.0 {
            self.pending_constraints -= 1.0;
            self.constraint_count += 1;
            // The head changes most, so it gets every second constraint.
            let cycle = if self.constraint_count.is_multiple_of(2) {
                self.config.partition_count
            } else {
                HEAD_PARTITIONS
            };
            let partition = self.constraint_count.div_ceil(2) as usize % cycle;
            let vectors = TAPER.get_vector_range(partition, fft.width());
            for path in &mut self.kalman.paths[..render.len()] {
                fft.constrain(&mut path.filter.partition_mut(partition)[vectors]);
            }
        }
    }

    /// Returns the mean ratio of predicted residual echo to error power, up to 8 kHz.
    fn compute_residual_ratio(&self) -> f32 {
        let ratios = &self.kalman.residual_ratios;
        let ratios = &ratios[..ratios.len().min(SPEECH_VECTORS)];
        ratios.iter().sum::<f32>() / ratios.len() as f32
    }

    /// Applies the leakage to one partition per block, in proportion to its covariance.
    pub fn apply_leakage(&mut self, input_count: usize, block_index: usize) {
        let partition = block_index % self.config.partition_count;
        let leakage = self.config.leakage * self.config.partition_count as f32;
        let paths = &mut self.kalman.paths[..input_count];
        vectorized!(|simd| for path in paths {
            let scale = 1.0 / (path.covariance_floors[partition] + 1e-30);
            for (weights, covariance) in path
                .filter
                .partition_mut(partition)
                .iter_mut()
                .zip(path.covariance.row(partition))
            {
                let relative_covariance = (simd.load(covariance) * scale).min(simd.splat(1.0));
                *weights = (simd.load_complex(weights)
                    * (simd.splat(1.0) - relative_covariance * leakage))
                    .store();
            }
        })
    }

    /// Appends the de-emphasized form of `error` to the error frame, and computes its `spectrum`.
    /// Only the echo estimate is de-emphasized, so a zero estimate gives the capture signal exactly.
    pub fn analyze_error(
        &mut self,
        capture: CaptureBlock,
        error: &[f32],
        stft: &mut Stft,
        spectrum: &mut [Complex32x16],
    ) {
        let block = self.error_frame.advance(error.len());
        let terms = block.iter_mut().zip(capture.emphasized).zip(error);
        vectorized!(|_| for ((estimate, capture), error) in terms {
            *estimate = capture - error;
        });
        self.last_estimate = self.de_emphasis.apply(block, self.last_estimate);
        vectorized!(
            |_| for (sample, capture) in block.iter_mut().zip(capture.samples) {
                *sample = capture - *sample;
            }
        );
        stft.analyze(self.error_frame.as_slice(), spectrum);
    }

    /// Sets the error frame for a block without an echo estimate.
    pub fn bypass_frame(&mut self, capture_frame: &[f32]) {
        self.error_frame.extend(capture_frame);
        self.last_estimate = 0.0;
        self.last_excess = 0.0;
    }

    /// Sets the error frame for a block in which this filter added nothing to `other`.
    pub fn copy_error_frame(&mut self, other: &Self) {
        self.error_frame.extend(other.error_frame.as_slice());
        self.last_estimate = other.last_estimate;
        self.last_excess = 0.0;
    }

    /// Raises the covariance where the `shadow` filter's weights indicate a path change.
    pub fn inflate_covariance(&mut self, shadow: &[Path], mixing_weights: &[F32x16]) {
        let paths = &mut self.kalman.paths[..];
        vectorized!(|simd| {
            for (i, mixing_weight) in mixing_weights.iter().enumerate() {
                let excess = (simd.load(mixing_weight) - PATH_CHANGE_WEIGHT).max(simd.splat(0.0));
                if excess.sum() == 0.0 {
                    continue;
                }
                for (path, shadow) in paths.iter_mut().zip(shadow) {
                    let mut increment = simd.splat(0.0);
                    for partition in 0..TAPER.get_partition_count(i, path.filter.partitions()) {
                        increment = if partition < shadow.filter.partitions() {
                            excess
                                * excess
                                * simd
                                    .load_complex(&shadow.filter.partition(partition)[i])
                                    .power()
                        } else {
                            increment * db_to_power(DECAY_DB_PER_BLOCK)
                        };
                        let covariance = &mut path.covariance.row_mut(partition)[i];
                        *covariance = (simd.load(covariance) + increment).store();
                    }
                }
            }
        })
    }
}
