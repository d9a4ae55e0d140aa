//! The partitioned-block frequency-domain Kalman filter, with a diagonal state covariance P, input spectra X, and an
//! error E whose PSD is ψ. Noise in the desired signal raises ψ and so reduces the step size μ: an echo canceller
//! needs no double-talk detector.
//!
//! ```text
//! μₚ = Pₚ / (c Σ Pₚ|Xₚ|² + ψ)     Wₚ ← aWₚ + μₚ conj(Xₚ) E     Pₚ ← Pₚ (1 − q − ¼ μₚ|Xₚ|²) + q (|Wₚ|² + floorₚ)
//! ```

use std::ops::RangeTo;

use pulp::Simd;

use crate::adapt::PartitionedFir;
use crate::dsp::{Fft, History};
use crate::kernel::{Complex32x16, F32x16, LANES, Load, vectorized};

/// The fraction of `P·μ·|X|²` that an update subtracts from `P`: ½ for the zero-padded error, times ½ for the gradient
/// constraint.
const COVARIANCE_REDUCTION_FACTOR: f32 = 0.25;

/// The parameters of the recursion. They may change from block to block.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// c. In theory it is ½ if adjacent bins and partitions are uncorrelated; in real signals they are correlated.
    pub input_weight: f32,
    /// Smoothing coefficient of ψ: the weight of the newest block.
    pub error_smoothing: f32,
    /// q: the variance of a weight's change per block, relative to the power of that weight.
    pub process_noise: f32,
    /// a: the factor by which the weights decay per block.
    pub transition_factor: f32,
    /// The ratio of the stored P to the error variance of the weights.
    pub scale: f32,
    /// Regularization added to each |X|² in the sum, which limits the step size in bins that hold only spectral leakage.
    pub input_floor: f32,
    /// A vector of bins is not updated while its [residual ratio](KalmanFir::residual_ratios) is below this value.
    pub min_residual_ratio: f32,
}

/// A frequency-dependent filter length, as `(first_vector, partition_count)` steps in ascending frequency: from
/// `first_vector` upward, the filter has only `partition_count` partitions.
#[derive(Clone, Copy, Default)]
pub struct Taper(pub &'static [(usize, usize)]);

impl Taper {
    /// Returns the vectors that `partition` models in a spectrum of `width` vectors.
    #[inline(always)]
    pub fn get_vector_range(self, partition: usize, width: usize) -> RangeTo<usize> {
        ..self
            .0
            .iter()
            .find(|&&(_, partition_count)| partition >= partition_count)
            .map_or(width, |&(first_vector, _)| width.min(first_vector))
    }

    /// Returns the number of partitions that model the vector at index `vector`, at most `max_count`.
    #[inline(always)]
    pub fn get_partition_count(self, vector: usize, max_count: usize) -> usize {
        self.0
            .iter()
            .rfind(|&&(first_vector, _)| vector >= first_vector)
            .map_or(max_count, |&(_, partition_count)| {
                max_count.min(partition_count)
            })
    }
}

/// The state estimate of the response from one input.
#[derive(Clone)]
pub struct Path {
    pub filter: PartitionedFir,
    /// P, with one row per partition.
    pub covariance: History<F32x16>,
    /// floorₚ: added to the power of each weight in the process noise, so that a weight of zero can still adapt.
    pub covariance_floors: Vec<f32>,
    /// The contribution of this path to the latest output.
    pub output: Vec<Complex32x16>,
}

impl Path {
    /// Creates a path whose weights and covariance are zero.
    pub fn new(partitions: usize, fft: &Fft) -> Self {
        Self {
            filter: PartitionedFir::new(partitions, fft),
            covariance: History::new(partitions, fft.width()),
            covariance_floors: vec![0.0; partitions],
            output: fft.create_spectrum(),
        }
    }

    /// Copies the weights, covariance and floors of `other`, which has the same shape, without allocating.
    pub fn copy_from(&mut self, other: &Self) {
        self.covariance_floors
            .copy_from_slice(&other.covariance_floors);
        for partition in 0..self.covariance_floors.len() {
            self.filter
                .partition_mut(partition)
                .copy_from_slice(other.filter.partition(partition));
            self.covariance
                .row_mut(partition)
                .copy_from_slice(other.covariance.row(partition));
        }
    }

    /// Sets the covariance of every bin of `partition`, and its floor.
    pub fn set_covariance(&mut self, partition: usize, covariance: f32, floor: f32) {
        self.covariance
            .row_mut(partition)
            .fill(F32x16([covariance; LANES]));
        self.covariance_floors[partition] = floor;
    }
}

/// A multiple-input, single-output adaptive filter. Paths for which no input is given are unused.
#[derive(Clone)]
pub struct KalmanFir {
    pub tuning: Tuning,
    pub taper: Taper,
    pub paths: Vec<Path>,
    /// The output after [`predict`](Self::predict). The caller replaces it by the error.
    pub spectrum: Vec<Complex32x16>,
    /// Σ Pₚ|Xₚ|²: the expected PSD of the residual that misalignment of the weights causes.
    pub residual_psd: Vec<F32x16>,
    /// ψ: the smoothed PSD of the error.
    pub error_psd: Vec<F32x16>,
    /// μₚ/Pₚ: the inverse of the innovation variance.
    pub precision: Vec<F32x16>,
    /// The residual-to-error ratio of each vector: the mean of `residual_psd × precision` over its bins.
    pub residual_ratios: Vec<f32>,
    /// Scratch: the error times `precision`.
    normalized_error: Vec<Complex32x16>,
    /// Scratch: the indices of the vectors to update.
    active_vectors: Vec<usize>,
}

impl KalmanFir {
    pub fn new(
        input_count: usize,
        partitions: usize,
        tuning: Tuning,
        taper: Taper,
        fft: &Fft,
    ) -> Self {
        let width = fft.width();
        Self {
            tuning,
            taper,
            paths: vec![Path::new(partitions, fft); input_count],
            spectrum: fft.create_spectrum(),
            residual_psd: vec![F32x16::default(); width],
            error_psd: vec![F32x16::default(); width],
            precision: vec![F32x16::default(); width],
            residual_ratios: vec![0.0; width],
            normalized_error: fft.create_spectrum(),
            active_vectors: vec![0; width],
        }
    }

    /// Filters `inputs`, delayed by `delay_blocks`. The second block of the inverse transform of
    /// [`spectrum`](Self::spectrum) is then the time-domain output.
    pub fn predict(&mut self, inputs: &[History<Complex32x16>], delay_blocks: usize) {
        let paths = &mut self.paths[..];
        let spectrum = &mut self.spectrum[..];
        let residual_psd = &mut self.residual_psd[..];
        let taper = self.taper;
        let input_floor = self.tuning.input_floor;
        vectorized!(|simd| {
            spectrum.fill(Complex32x16::default());
            residual_psd.fill(F32x16::default());
            for (path, input) in paths.iter_mut().zip(inputs) {
                path.output.fill(Complex32x16::default());
                let operands = Operands {
                    filter: &path.filter,
                    covariance: &path.covariance,
                    input,
                    delay_blocks,
                    input_floor,
                };
                let partition_count = path.filter.partitions();
                let mut partition = 0;
                while partition < partition_count {
                    let vectors = taper.get_vector_range(partition, spectrum.len());
                    let output = &mut path.output[vectors];
                    let residual_psd = &mut residual_psd[vectors];
                    // Processing two partitions together halves the loads and stores of the accumulators.
                    if partition + 1 < partition_count
                        && taper.get_vector_range(partition + 1, spectrum.len()) == vectors
                    {
                        add_partitions::<2>(simd, operands, partition, output, residual_psd);
                        partition += 2;
                    } else {
                        add_partitions::<1>(simd, operands, partition, output, residual_psd);
                        partition += 1;
                    }
                }
                for (sum, output) in spectrum.iter_mut().zip(&path.output) {
                    *sum = (simd.load_complex(sum) + simd.load_complex(output)).store();
                }
            }
        })
    }

    /// Updates the weights and the covariance. [`spectrum`](Self::spectrum) must hold the transform of a block of zeros
    /// followed by a block of error. The caller must also [constrain](Fft::constrain) the partitions.
    pub fn update(&mut self, inputs: &[History<Complex32x16>], delay_blocks: usize) {
        let Tuning {
            input_weight,
            error_smoothing,
            process_noise,
            transition_factor,
            scale,
            min_residual_ratio,
            ..
        } = self.tuning;
        let taper = self.taper;
        let paths = &mut self.paths[..];
        let error = &self.spectrum[..];
        let residual_psd = &self.residual_psd[..];
        let error_psd = &mut self.error_psd[..];
        let precision = &mut self.precision[..];
        let normalized_error = &mut self.normalized_error[..];
        let residual_ratios = &mut self.residual_ratios[..];
        let active_vectors = &mut self.active_vectors[..];
        let width = error.len();
        vectorized!(|simd| {
            for i in 0..width {
                let error = simd.load_complex(&error[i]);
                let residual = simd.load(&residual_psd[i]);
                let psi = simd
                    .load(&error_psd[i])
                    .smooth(error.power(), error_smoothing);
                let inverse = simd.splat(1.0) / (residual * input_weight + psi * scale + 1e-30);
                error_psd[i] = psi.store();
                precision[i] = inverse.store();
                normalized_error[i] = (error * inverse).store();
                residual_ratios[i] = (residual * inverse).sum() / LANES as f32;
            }
            let mut active_count = 0;
            for (i, &ratio) in residual_ratios.iter().enumerate() {
                active_vectors[active_count] = i;
                active_count += usize::from(ratio >= min_residual_ratio);
            }
            for (path, input) in paths.iter_mut().zip(inputs) {
                for (partition, floor) in path.covariance_floors.iter().enumerate() {
                    let vectors = taper.get_vector_range(partition, width);
                    let input = &input.row(delay_blocks + partition)[vectors];
                    let weights = &mut path.filter.partition_mut(partition)[..input.len()];
                    let covariance = &mut path.covariance.row_mut(partition)[..input.len()];
                    let normalized_error = &normalized_error[..input.len()];
                    let precision = &precision[..input.len()];
                    let floor = simd.splat(floor * process_noise);
                    for &i in active_vectors[..active_count]
                        .iter()
                        .take_while(|&&i| i < input.len())
                    {
                        let x = simd.load_complex(&input[i]);
                        let w = simd.load_complex(&weights[i]);
                        let p = simd.load(&covariance[i]);
                        let gradient = simd
                            .complex_zero()
                            .add_correlation(x, simd.load_complex(&normalized_error[i]));
                        // μ|X|². In this order of multiplication, a bin without input cannot overflow.
                        let normalized_step = x.power() * p * simd.load(&precision[i]);
                        let decay = simd
                            .splat(1.0 - process_noise)
                            .add_product(normalized_step, simd.splat(-COVARIANCE_REDUCTION_FACTOR));
                        let process_variance =
                            floor.add_product(w.power(), simd.splat(process_noise * scale));
                        weights[i] = (w * transition_factor).add_scaled(gradient, p).store();
                        covariance[i] = process_variance.add_product(p, decay).store();
                    }
                }
            }
        })
    }
}

/// The read-only operands of one path's prediction.
#[derive(Clone, Copy)]
struct Operands<'a> {
    filter: &'a PartitionedFir,
    covariance: &'a History<F32x16>,
    input: &'a History<Complex32x16>,
    delay_blocks: usize,
    input_floor: f32,
}

/// Xₚ, Wₚ and Pₚ of one partition.
#[derive(Clone, Copy, Default)]
struct PartitionRows<'a> {
    input: &'a [Complex32x16],
    weights: &'a [Complex32x16],
    covariance: &'a [F32x16],
}

/// Adds the contributions of `N` partitions, starting at `first_partition`, to `output` and `residual_psd`.
#[inline(always)]
fn add_partitions<const N: usize>(
    simd: impl Simd,
    operands: Operands,
    first_partition: usize,
    output: &mut [Complex32x16],
    residual_psd: &mut [F32x16],
) {
    let width = output.len();
    let mut partitions = [PartitionRows::default(); N];
    for (rows, partition) in partitions.iter_mut().zip(first_partition..) {
        *rows = PartitionRows {
            input: &operands.input.row(operands.delay_blocks + partition)[..width],
            weights: &operands.filter.partition(partition)[..width],
            covariance: &operands.covariance.row(partition)[..width],
        };
    }
    for i in 0..width.min(residual_psd.len()) {
        let mut output_sum = simd.load_complex(&output[i]);
        let mut residual_sum = simd.load(&residual_psd[i]);
        for rows in partitions {
            let x = simd.load_complex(&rows.input[i]);
            let power = simd
                .splat(operands.input_floor)
                .add_product(x.re, x.re)
                .add_product(x.im, x.im);
            output_sum = output_sum.add_product(simd.load_complex(&rows.weights[i]), x);
            residual_sum = residual_sum.add_product(simd.load(&rows.covariance[i]), power);
        }
        output[i] = output_sum.store();
        residual_psd[i] = residual_sum.store();
    }
}
