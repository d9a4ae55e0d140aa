//! Signal and filter measures: energy, ERLE, prediction gain, misalignment, learning curves and spectra.

use std::ops::Range;

use num_complex::Complex64;

use crate::dsp::{Fft, Hann};
use crate::kernel::{Complex32x16, vectorized};

/// Added to the numerator and denominator of an energy ratio, so that the ratio of two zeros is 0 dB.
const ENERGY_FLOOR: f64 = 1e-30;

/// Returns `Σ x²`, summed in double precision.
pub fn energy(samples: &[f32]) -> f64 {
    sum_terms(samples, |sample| sample * sample)
}

/// Returns the mean of `samples`, or zero if there are none.
pub fn mean(samples: &[f32]) -> f32 {
    (sum_terms(samples, |sample| sample) / samples.len().max(1) as f64) as f32
}

/// Returns `Σ (x − mean)²`: the variance times the number of samples.
pub fn compute_centered_energy(samples: &[f32]) -> f64 {
    let mean = f64::from(mean(samples));
    sum_terms(samples, move |sample| (sample - mean) * (sample - mean))
}

/// Returns `samples` minus their mean, and the mean.
#[doc(alias = "detrend")]
pub fn remove_mean(samples: &[f32]) -> (Vec<f32>, f32) {
    let mean = mean(samples);
    (samples.iter().map(|sample| sample - mean).collect(), mean)
}

/// Returns the ratio of two energies or powers in dB. It is finite even if either is zero.
#[doc(alias = "pow2db")]
pub fn ratio_db(numerator: f64, denominator: f64) -> f64 {
    10.0 * ((numerator + ENERGY_FLOOR) / (denominator + ENERGY_FLOOR)).log10()
}

/// Returns the energy of `before` over that of `after` in dB. For a desired signal and an error, this is the echo
/// return loss enhancement (ERLE) or the prediction gain.
#[doc(alias = "erle", alias = "prediction_gain", alias = "snr")]
pub fn reduction_db(before: &[f32], after: &[f32]) -> f64 {
    ratio_db(energy(before), energy(after))
}

/// Returns the normalized misalignment `‖h − w‖² / ‖h‖²` in dB, for `true_taps` h and `estimated_taps` w. The shorter
/// of the two is padded with zeros.
pub fn compute_misalignment_db(true_taps: &[f32], estimated_taps: &[f32]) -> f64 {
    let common_length = true_taps.len().min(estimated_taps.len());
    let error_energy = compute_error_energy(true_taps, estimated_taps)
        + energy(&true_taps[common_length..])
        + energy(&estimated_taps[common_length..]);
    ratio_db(error_energy, energy(true_taps))
}

/// Returns the mean power in dB of each consecutive `window` of samples. For an error signal, this is the learning
/// curve: the MSE over time.
#[doc(alias = "learning_curve", alias = "mse")]
pub fn compute_levels_db(samples: &[f32], window: usize) -> Vec<f64> {
    samples
        .chunks(window.max(1))
        .map(|chunk| ratio_db(energy(chunk), chunk.len() as f64))
        .collect()
}

/// Returns `a − b`, over the length of the shorter. For a desired signal and an output, this is the error signal.
#[doc(alias = "error")]
pub fn difference(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// Returns `Σ (a − b)²`, over the length of the shorter.
pub fn compute_error_energy(a: &[f32], b: &[f32]) -> f64 {
    vectorized!(|_| a.iter().zip(b).fold(0.0, |sum: f64, (a, b)| {
        sum.algebraic_add(f64::from(a - b).powi(2))
    }))
}

/// Returns the range of `length` samples that has the most energy, with a resolution of `length/8`.
pub fn find_loudest_range(samples: &[f32], length: usize) -> Range<usize> {
    const HOPS_PER_RANGE: usize = 8;
    let hop = length.div_ceil(HOPS_PER_RANGE).max(1);
    let length = length.min(samples.len());
    let hop_energies: Vec<f64> = samples.chunks(hop).map(energy).collect();
    let start = hop_energies
        .windows(HOPS_PER_RANGE)
        .map(|energies| energies.iter().sum::<f64>())
        .enumerate()
        .max_by(|(_, a), (_, b)| a.total_cmp(b))
        .map_or(0, |(index, _)| index * hop)
        .min(samples.len() - length);
    start..start + length
}

/// Returns the complex gain of the FIR filter `taps` at `frequency`, in cycles per sample.
#[doc(alias = "freqz")]
pub fn compute_frequency_response(taps: &[f32], frequency: f64) -> Complex64 {
    let unit_delay = Complex64::cis(-std::f64::consts::TAU * frequency);
    taps.iter().rev().fold(Complex64::ZERO, |sum, &tap| {
        sum * unit_delay + f64::from(tap)
    })
}

/// Returns the power spectral density in dB at `interval_count + 1` frequencies from zero to half the sample rate, by
/// Welch's method with a Hann window. White noise of variance 1 gives 0 dB.
#[doc(alias = "pwelch", alias = "psd")]
pub fn compute_spectrum_db(samples: &[f32], interval_count: usize) -> Vec<f64> {
    let block = interval_count.max(1);
    let mut fft = Fft::new(block);
    let mut spectrum = fft.create_spectrum();
    let mut powers = vec![0.0; block + 1];
    let frame_length = samples.len().min(2 * block);
    let window = Hann::new(frame_length, 1.0);
    let frames = samples.windows(frame_length.max(1)).step_by(block);
    let scale = frames.len() as f64 * energy(&window.0);
    for frame in frames {
        window.transform(frame, 0, &mut fft, &mut spectrum);
        for (bin, power) in powers.iter_mut().enumerate() {
            *power += f64::from(Complex32x16::get(&spectrum, bin).norm()).powi(2);
        }
    }
    powers.iter().map(|&power| ratio_db(power, scale)).collect()
}

/// Returns `Σ compute_term(x)` in double precision.
#[inline]
fn sum_terms(samples: &[f32], compute_term: impl Fn(f64) -> f64) -> f64 {
    vectorized!(|_| samples.iter().fold(0.0, |sum: f64, &sample| {
        sum.algebraic_add(compute_term(sample.into()))
    }))
}
