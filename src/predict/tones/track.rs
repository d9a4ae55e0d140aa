//! Estimates the complex envelope of one tone as a piecewise linear function. The signal is demodulated at each knot,
//! and the measurements are smoothed with weights that are inversely proportional to the local noise power.

use std::f64::consts::TAU;

use num_complex::Complex64;

use super::smooth::smooth_values;
use crate::kernel::vector::{add_scaled, dot};

const KNOTS_PER_S: usize = 40;
const MIN_HOP_SAMPLES: usize = 8;
/// The noise power at a knot is averaged within this distance.
const NOISE_RADIUS_KNOTS: usize = 2;
/// A candidate whose cross-validation error ratio is higher is narrowband noise, not a tone.
const MAX_ERROR_RATIO: f64 = 0.5;

/// The cosine and sine of the tone over one hop, under a linear ramp.
struct Basis {
    cosine: Vec<f32>,
    sine: Vec<f32>,
}

pub struct ToneTracker {
    /// In cycles per sample.
    pub frequency: f64,
    /// The distance between knots, in samples.
    hop: usize,
    /// The complex amplitude at each knot that has been subtracted from the residual.
    envelope: Vec<Complex64>,
    /// For the knot at the start of a hop (a falling ramp), and for the knot at its end (a rising ramp).
    bases: [Basis; 2],
}

impl ToneTracker {
    pub fn new(frequency: f64, nominal_rate: usize, sample_count: usize) -> Self {
        let hop = (nominal_rate / KNOTS_PER_S).max(MIN_HOP_SAMPLES);
        let generate_wave = |ramp_start: f64, carrier: fn(f64) -> f64| {
            let compute_sample = |n: usize| {
                (ramp_start - n as f64 / hop as f64).abs() * carrier(TAU * frequency * n as f64)
            };
            (0..hop).map(|n| compute_sample(n) as f32).collect()
        };
        Self {
            frequency,
            hop,
            envelope: vec![Complex64::ZERO; sample_count.div_ceil(hop) + 1],
            bases: [1.0, 0.0].map(|ramp_start| Basis {
                cosine: generate_wave(ramp_start, f64::cos),
                sine: generate_wave(ramp_start, f64::sin),
            }),
        }
    }

    pub fn compute_rms(&self) -> f64 {
        let energy: f64 = self.envelope.iter().map(Complex64::norm_sqr).sum();
        (energy / (2 * self.envelope.len()) as f64).sqrt()
    }

    /// Refines the envelope from `residual`, and subtracts the change from it. If the candidate is not a tone, it adds
    /// back everything that it has subtracted, and returns false.
    pub fn fit_envelope(&mut self, residual: &mut [f32], is_first_iteration: bool) -> bool {
        let (mut amplitudes, coverages) = self.demodulate(residual);
        // In the first iteration the tone itself dominates the residual, so the noise power is unknown.
        let mut weights = if is_first_iteration {
            vec![1.0; amplitudes.len()]
        } else {
            compute_inverse_noise_weights(&amplitudes)
        };
        for (weight, coverage) in weights.iter_mut().zip(coverages) {
            *weight *= coverage * coverage;
        }
        for (amplitude, subtracted) in amplitudes.iter_mut().zip(&self.envelope) {
            *amplitude += subtracted;
        }
        let mut smoothed = smooth_values(&amplitudes, &weights);
        let max_error_ratio = if is_first_iteration {
            f64::INFINITY
        } else {
            MAX_ERROR_RATIO
        };
        let is_tone = smoothed.error_ratio < max_error_ratio;
        if !is_tone {
            smoothed.curve.fill(Complex64::ZERO);
        }
        self.replace_envelope(smoothed.curve, residual);
        is_tone
    }

    fn replace_envelope(&mut self, envelope: Vec<Complex64>, residual: &mut [f32]) {
        for (index, samples) in residual.chunks_mut(self.hop).enumerate() {
            let phasor = self.compute_phasor(index);
            for (knot, basis) in (index..).zip(&self.bases) {
                let change = (envelope[knot] - self.envelope[knot]) * phasor;
                add_scaled(samples, -change.re as f32, &basis.cosine);
                add_scaled(samples, change.im as f32, &basis.sine);
            }
        }
        self.envelope = envelope;
    }

    /// Returns the complex amplitude at each knot, and the fraction of each knot's triangular window within `signal`.
    fn demodulate(&self, signal: &[f32]) -> (Vec<Complex64>, Vec<f64>) {
        let mut amplitudes = vec![Complex64::ZERO; self.envelope.len()];
        let mut coverages = vec![0.0; self.envelope.len()];
        for (index, samples) in signal.chunks(self.hop).enumerate() {
            let phasor = self.compute_phasor(index).conj();
            let fraction = samples.len() as f64 / self.hop as f64;
            let rising_area = fraction * fraction / 2.0;
            let areas = [fraction - rising_area, rising_area];
            for ((knot, basis), area) in (index..).zip(&self.bases).zip(areas) {
                let in_phase = dot(samples, &basis.cosine);
                let quadrature = -dot(samples, &basis.sine);
                amplitudes[knot] += Complex64::new(in_phase.into(), quadrature.into()) * phasor;
                coverages[knot] += area;
            }
        }
        for (amplitude, coverage) in amplitudes.iter_mut().zip(&coverages) {
            *amplitude *= 2.0 / (coverage * self.hop as f64);
        }
        (amplitudes, coverages)
    }

    /// Returns the carrier at the start of a hop.
    fn compute_phasor(&self, hop_index: usize) -> Complex64 {
        Complex64::cis(TAU * self.frequency * (hop_index * self.hop) as f64)
    }
}

/// Returns the inverse of the local power of `values`, normalized to a mean of 1. The tenth percentile of the power is
/// added as regularization, so that no single pause dominates.
fn compute_inverse_noise_weights(values: &[Complex64]) -> Vec<f64> {
    let count = values.len();
    let compute_local_power = |n: usize| {
        let neighbors =
            &values[n.saturating_sub(NOISE_RADIUS_KNOTS)..count.min(n + NOISE_RADIUS_KNOTS + 1)];
        neighbors.iter().map(Complex64::norm_sqr).sum::<f64>() / neighbors.len() as f64
    };
    let powers: Vec<f64> = (0..count).map(compute_local_power).collect();
    let mut reordered = powers.clone();
    let (_, &mut percentile, _) = reordered.select_nth_unstable_by(count / 10, f64::total_cmp);
    let regularization = percentile + 1e-6 * powers.iter().sum::<f64>() / count as f64 + 1e-60;
    let weights = powers.iter().map(|power| (power + regularization).recip());
    let mean_weight = weights.clone().sum::<f64>() / count as f64;
    weights.map(|weight| weight / mean_weight).collect()
}
