//! Level measurements: the energy and peak amplitude of a signal,
//! and the energy of a spectrum.

use super::dispatch::vectorized;
use super::lanes::{Complex32x16, Load};
use super::vector::dot;

/// Returns the sum of the squared `samples`.
pub fn energy(samples: &[f32]) -> f32 {
    dot(samples, samples)
}

/// Returns the sum of the squared magnitudes of the bins of `spectrum`.
pub fn spectrum_energy(spectrum: &[Complex32x16]) -> f32 {
    vectorized!(|simd| {
        let mut energy = simd.splat(0.0);
        for bins in spectrum {
            energy += simd.load_complex(bins).power();
        }
        energy.sum()
    })
}

/// Returns the maximum absolute value of `samples`.
pub fn peak(samples: &[f32]) -> f32 {
    // Non-negative floats have the same order as their bit patterns, and an integer maximum vectorizes.
    vectorized!(|_| f32::from_bits(
        samples
            .iter()
            .fold(0, |max_bits, sample| sample.abs().to_bits().max(max_bits))
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peak_and_energy_match_scalar_reference() {
        let mut rng = fastrand::Rng::with_seed(4);
        for length in 0..100 {
            let samples: Vec<f32> = (0..length).map(|_| rng.f32() - 0.6).collect();
            let expected_peak = samples
                .iter()
                .map(|sample| sample.abs())
                .fold(0.0, f32::max);
            let expected_energy: f32 = samples.iter().map(|sample| sample * sample).sum();
            assert_eq!(peak(&samples), expected_peak);
            assert!((energy(&samples) - expected_energy).abs() < 1e-4);
        }
    }
}
