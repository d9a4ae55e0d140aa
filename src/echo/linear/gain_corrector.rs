//! Follows an echo gain that changes faster than the filters adapt, as under a limiter, gain control or
//! a noise gate. Each frame's estimate D is scaled by 1 + δ, with the weighted least-squares fit
//!
//! ```text
//! δ = Σ Re(E·D*)/ψ / Σ |D|²/ψ
//! ```
//!
//! for the error E and its PSD ψ. The fit is shrunk to zero unless it is statistically significant,
//! because a chance fit would remove near-end speech.

use crate::echo::block::SPEECH_VECTORS;
use crate::kernel::{Complex32x16, F32x16, Load, vectorized};

/// The weighted error energy that a fit must remove. Chance removes about one.
const SIGNIFICANCE_THRESHOLD: f32 = 4.0;

pub struct GainCorrector {
    /// ψ
    error_psd: [F32x16; SPEECH_VECTORS],
    /// δ
    correction: f32,
    min_correction: f32,
}

impl GainCorrector {
    /// δ is at least `min_correction`.
    pub fn new(min_correction: f32) -> Self {
        Self {
            error_psd: Default::default(),
            correction: 0.0,
            min_correction,
        }
    }

    /// Rescales the estimate that was subtracted from `capture` to give `error`.
    pub fn correct(&mut self, capture: &[Complex32x16], error: &mut [Complex32x16]) {
        let error_psd = &mut self.error_psd;
        let min_correction = self.min_correction;
        self.correction = vectorized!(|simd| {
            let mut correlation = simd.splat(0.0);
            let mut estimate_energy = simd.splat(1e-20);

            for ((capture, error), stored_psd) in capture.iter().zip(&*error).zip(error_psd) {
                let error = simd.load_complex(error);
                let estimate = simd.load_complex(capture) - error;
                let psd = simd.load(stored_psd).smooth(error.power(), 0.08);
                *stored_psd = psd.store();

                let weight = simd.splat(1.0) / (psd + 1e-20);
                correlation = correlation.add_product(estimate.dot(error), weight);
                estimate_energy = estimate_energy.add_product(estimate.power(), weight);
            }
            let fit = correlation.sum() / estimate_energy.sum();
            let shrinkage =
                (1.0 - SIGNIFICANCE_THRESHOLD / (fit * correlation.sum() + 1e-20)).max(0.0);
            let correction = (shrinkage * fit).max(min_correction);

            if correction != 0.0 {
                for (capture, error) in capture.iter().zip(error) {
                    let bins = simd.load_complex(error);
                    let estimate = simd.load_complex(capture) - bins;
                    *error = bins.add_scaled(estimate, simd.splat(-correction)).store();
                }
            }
            correction
        });
    }

    /// Adds the latest correction's power to `residual_psd`: a wrong gain suggests other model errors.
    pub fn add_uncertainty(
        &self,
        capture: &[Complex32x16],
        main_error: &[Complex32x16],
        residual_psd: &mut [F32x16],
    ) {
        let scale = self.correction.powi(2);
        if scale == 0.0 {
            return;
        }
        vectorized!(|simd| for ((capture, error), psd) in
            capture.iter().zip(main_error).zip(residual_psd)
        {
            let estimate = simd.load_complex(capture) - simd.load_complex(error);
            *psd = simd
                .load(psd)
                .add_product(estimate.power(), simd.splat(scale))
                .store();
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::generate_spectrum;
    use crate::kernel::level::spectrum_energy;

    /// Returns the correction for a capture signal of `gain` times the estimate, and the error's remaining energy ratio.
    fn fit_gain(gain: f32, min_correction: f32) -> (f32, f32) {
        let mut corrector = GainCorrector::new(min_correction);
        let mut error = generate_spectrum(gain - 1.0, 1);
        let energy = spectrum_energy(&error);
        corrector.correct(&generate_spectrum(gain, 1), &mut error);
        (corrector.correction, spectrum_energy(&error) / energy)
    }

    #[test]
    fn follows_gain_step_within_one_frame() {
        for gain in [0.1, 2.0, 100.0] {
            let (correction, remaining_ratio) = fit_gain(gain, -1.0);
            assert!(
                ((1.0 + correction) / gain - 1.0).abs() < 0.05,
                "gain {gain}"
            );
            assert!(remaining_ratio < 1e-3, "gain {gain}");
        }
        assert_eq!(fit_gain(0.1, 0.0), (0.0, 1.0));
    }

    #[test]
    fn seldom_corrects_uncorrelated_error() {
        let mut corrector = GainCorrector::new(-1.0);
        let mut correction_count = 0;
        for seed in 0..200 {
            let mut error = generate_spectrum(1.0, seed);
            let mut capture = generate_spectrum(1.0, 1000 + seed);
            let floats = bytemuck::cast_slice_mut::<_, f32>(&mut capture);
            crate::kernel::vector::add_scaled(floats, 1.0, bytemuck::cast_slice(&error));
            corrector.correct(&capture, &mut error);
            correction_count += usize::from(corrector.correction != 0.0);
        }
        assert!(correction_count < 20, "{correction_count} of 200 frames");
    }
}
