//! The joint least-squares solution for the filters of several inputs, by preconditioned conjugate gradients. The
//! preconditioner is the inverse cross-spectral matrix of the inputs, so neither weak bands nor correlated inputs slow
//! the convergence.

use std::ops::Range;

use num_complex::{Complex32, Complex64};

use super::Response;
use crate::dsp::{Convolution, Fft, Hann, copy_padded};
use crate::kernel::spectral::add_correlation;
use crate::kernel::vector::{add_scaled, dot};
use crate::kernel::{Complex32x16, solve};
use crate::metrics::energy;

/// A shorter FFT cannot resolve a weak band beside a strong one.
const MIN_BLOCK_SAMPLES: usize = 512;
/// The cross-spectra are averaged over at most this number of frames.
const MAX_FRAME_COUNT: usize = 64;
/// An iteration has stalled if it reduces the error energy by less than this fraction.
const MIN_RELATIVE_DECREASE: f64 = 0.003;
/// It has also stalled if this number of equal decreases would not reach [`SolverOptions::required_error`].
const EXTRAPOLATED_ITERATIONS: f64 = 8.0;
/// The solver stops after this number of consecutive stalled iterations.
const MAX_STALL_COUNT: usize = 2;

#[derive(Clone, Copy)]
pub struct SolverOptions {
    pub max_iterations: usize,
    /// The solver stops at this error energy.
    pub sufficient_error: f64,
    /// The caller discards a result with a higher error energy, so the solver stops when this is out of reach.
    pub required_error: f64,
    /// Bands that are further below the strongest band of their input are masked by the error, and are hardly fitted.
    pub dynamic_range_db: f64,
}

impl Default for SolverOptions {
    fn default() -> Self {
        Self {
            max_iterations: usize::MAX,
            sufficient_error: 0.0,
            required_error: f64::INFINITY,
            dynamic_range_db: 50.0,
        }
    }
}

/// Improves `responses`, one per input, on a `range` of the target. Returns the error energy in that range.
pub fn minimize_error(
    responses: &mut [Response],
    inputs: &[&[f32]],
    target: &[f32],
    range: Range<usize>,
    options: SolverOptions,
) -> f64 {
    let tap_counts = responses.iter().map(|response| response.taps.columns());
    let max_tap_count = tap_counts.max().unwrap_or(0);
    let delays: Vec<i64> = responses
        .iter()
        .map(|response| response.delay - range.start as i64)
        .collect();
    let mut matrix = DataMatrix::new(inputs, &delays, max_tap_count, range.len());
    let mut error = target[range].to_vec();
    let mut output = vec![0.0; error.len()];
    let is_nonzero = |response: &Response| energy(response.taps.as_slice()) > 0.0;
    if responses.iter().any(is_nonzero) {
        matrix.multiply(responses, &mut output);
        add_scaled(&mut error, -1.0, &output);
    }
    let mut error_energy = energy(&error);
    if error_energy <= options.sufficient_error {
        return error_energy;
    }

    let mut fft = Fft::new(max_tap_count.next_power_of_two().max(MIN_BLOCK_SAMPLES));
    let range_db = options.dynamic_range_db;
    let preconditioner = Preconditioner::new(&mut fft, inputs, &delays, error.len(), range_db);
    let mut directions = responses.to_vec();
    let mut previous_slope = f64::INFINITY;
    let mut stall_count = 0;
    for _ in 0..options.max_iterations {
        let gradients = matrix.multiply_transposed(&error, responses);
        let preconditioned = preconditioner.apply(&mut fft, &gradients);
        let slope: f64 = gradients
            .iter()
            .zip(&preconditioned)
            .map(|(a, b)| compute_long_dot(a, b))
            .sum();
        let beta = (slope / previous_slope) as f32;
        previous_slope = slope;
        for (direction, gradient) in directions.iter_mut().zip(preconditioned) {
            for (tap, gradient) in direction.taps.as_mut_slice().iter_mut().zip(gradient) {
                *tap = gradient + beta * *tap;
            }
        }
        matrix.multiply(&directions, &mut output);
        let step = (compute_long_dot(&error, &output) / energy(&output)) as f32;
        if !step.is_normal() {
            break;
        }
        for (response, direction) in responses.iter_mut().zip(&directions) {
            let taps = response.taps.as_mut_slice();
            add_scaled(taps, step, direction.taps.as_slice());
        }
        add_scaled(&mut error, -step, &output);

        let previous_energy = std::mem::replace(&mut error_energy, energy(&error));
        let decrease = previous_energy - error_energy;
        let has_stalled = decrease < MIN_RELATIVE_DECREASE * previous_energy
            || error_energy - EXTRAPOLATED_ITERATIONS * decrease > options.required_error;
        stall_count = if has_stalled { stall_count + 1 } else { 0 };
        if error_energy <= options.sufficient_error || stall_count == MAX_STALL_COUNT {
            break;
        }
    }
    error_energy
}

/// The convolution matrix of the inputs, stored as the spectra of their overlap-save frames.
struct DataMatrix {
    convolution: Convolution,
    /// Indexed by input, then by frame.
    spectra: Vec<Vec<Vec<Complex32x16>>>,
}

impl DataMatrix {
    fn new(inputs: &[&[f32]], delays: &[i64], tap_count: usize, length: usize) -> Self {
        let mut convolution = Convolution::new(tap_count, length);
        let frame_count = length.div_ceil(convolution.hop_samples());
        let transform_frames = |(input, &delay): (&&[f32], _)| {
            (0..frame_count)
                .map(|index| convolution.transform_input(input, delay, index))
                .collect()
        };
        Self {
            spectra: inputs.iter().zip(delays).map(transform_frames).collect(),
            convolution,
        }
    }

    /// Writes the sum of the inputs, each convolved with the taps of its response.
    fn multiply(&mut self, responses: &[Response], output: &mut [f32]) {
        let filters: Vec<_> = responses
            .iter()
            .map(|response| self.convolution.transform_taps(response.taps.as_slice()))
            .collect();
        for (index, output) in output
            .chunks_mut(self.convolution.hop_samples())
            .enumerate()
        {
            let pairs = self.spectra.iter().zip(&filters);
            self.convolution.compute_output(
                pairs.map(|(frames, filter)| (&frames[index][..], &filter[..])),
                output,
            );
        }
    }

    /// Returns the cross-correlation of `error` with each input, at the lags of its response.
    fn multiply_transposed(&mut self, error: &[f32], responses: &[Response]) -> Vec<Vec<f32>> {
        let mut correlations = self.convolution.compute_correlations(&self.spectra, error);
        for (correlation, response) in correlations.iter_mut().zip(responses) {
            correlation.truncate(response.taps.columns());
        }
        correlations
    }
}

/// For each frequency bin, the inverse of the cross-spectral matrix of the inputs, in column-major order.
struct Preconditioner(Vec<Complex64>);

impl Preconditioner {
    fn new(fft: &mut Fft, inputs: &[&[f32]], delays: &[i64], length: usize, range_db: f64) -> Self {
        let count = inputs.len();
        let block = fft.block();
        let window = Hann::new(2 * block, 1.0);
        let mut spectra = vec![fft.create_spectrum(); count];
        let mut cross_spectra = vec![fft.create_spectrum(); count * count];
        let hop = (block / 2).max(length / MAX_FRAME_COUNT);
        let starts = (0..length.saturating_sub(2 * block) + 1).step_by(hop);
        let scale = length as f64 / (starts.len() as f64 * energy(&window.0));
        for start in starts {
            // A signal that is shorter than the window is centred in it.
            let start = start as i64 - (2 * block).saturating_sub(length) as i64 / 2;
            for ((input, delay), spectrum) in inputs.iter().zip(delays).zip(&mut spectra) {
                window.transform(input, start.saturating_sub(*delay), fft, spectrum);
            }
            for (index, sum) in cross_spectra.iter_mut().enumerate() {
                add_correlation(sum, &spectra[index / count], &spectra[index % count]);
            }
        }
        let compute_loading = |psd: &Vec<Complex32x16>| {
            let powers = (0..=block).map(|bin| get_bin(psd, bin).re);
            powers.fold(0.0, f64::max) * 10f64.powf(-range_db / 10.0)
        };
        let psds = cross_spectra.iter().step_by(count + 1);
        let diagonal_loadings: Vec<f64> = psds.map(compute_loading).collect();
        let mut inverses = vec![Complex64::ZERO; (block + 1) * count * count];
        let mut matrix = Vec::new();
        for (index, column) in inverses.chunks_mut(count).enumerate() {
            matrix.clear();
            matrix.extend(cross_spectra.iter().map(|sum| get_bin(sum, index / count)));
            for (power, loading) in matrix.iter_mut().step_by(count + 1).zip(&diagonal_loadings) {
                *power += loading + 1e-6 * power.re;
            }
            column[index % count] = scale.recip().into();
            solve(&mut matrix, 1e-100, column);
        }
        Self(inverses)
    }

    fn apply(&self, fft: &mut Fft, gradients: &[Vec<f32>]) -> Vec<Vec<f32>> {
        let count = gradients.len();
        let mut spectra = vec![fft.create_spectrum(); count];
        for (gradient, spectrum) in gradients.iter().zip(&mut spectra) {
            copy_padded(gradient, 0, fft.samples());
            fft.transform(spectrum);
        }
        let compute_row = |(row, gradient): (usize, &Vec<f32>)| {
            let mut product = fft.create_spectrum();
            for (bin, inverse) in self.0.chunks(count * count).enumerate() {
                let sum: Complex64 = (spectra.iter().enumerate())
                    .map(|(column, spectrum)| {
                        inverse[column * count + row] * get_bin(spectrum, bin)
                    })
                    .sum();
                let value = Complex32::new(sum.re as f32, sum.im as f32);
                Complex32x16::set(&mut product, bin, value);
            }
            fft.inverse(&product)[..gradient.len()].to_vec()
        };
        gradients.iter().enumerate().map(compute_row).collect()
    }
}

fn get_bin(spectrum: &[Complex32x16], bin: usize) -> Complex64 {
    let value = Complex32x16::get(spectrum, bin);
    Complex64::new(value.re.into(), value.im.into())
}

/// Returns `Σ a·b`. Chunks are summed in single precision, which is much faster, and their sums in double precision.
fn compute_long_dot(a: &[f32], b: &[f32]) -> f64 {
    a.chunks(256)
        .zip(b.chunks(256))
        .map(|(a, b)| f64::from(dot(a, b)))
        .sum()
}
