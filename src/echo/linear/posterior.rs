//! Converts the a priori error to the a posteriori error. For a Kalman filter that is a factor of
//! `ψ / (ψ + Σ Pₚ|Xₚ|²)` in each bin, so the filters need not run again.

use crate::echo::level::db_to_power;
use crate::kernel::{Complex32x16, F32x16, Load, vectorized};

/// Limits the attenuation, so that near-end speech is never gated.
const MIN_GAIN_DB: f32 = -6.0;

pub struct PosteriorError {
    /// ψ
    error_psd: Vec<F32x16>,
}

impl PosteriorError {
    pub fn new(vector_count: usize) -> Self {
        Self {
            error_psd: vec![F32x16::default(); vector_count],
        }
    }

    /// Computes the a posteriori `output`, with `residual_psd` scaled by `residual_scale`.
    pub fn compute(
        &mut self,
        error: &[Complex32x16],
        residual_psd: &[F32x16],
        residual_scale: f32,
        output: &mut [Complex32x16],
    ) {
        let terms = error
            .iter()
            .zip(residual_psd)
            .zip(self.error_psd.iter_mut().zip(output));
        vectorized!(
            |simd| for ((error, residual_psd), (error_psd, output)) in terms {
                let error = simd.load_complex(error);
                let psi = simd.load(error_psd).smooth(error.power(), 0.5) + 1e-20;
                let gain = psi / (psi + simd.load(residual_psd) * residual_scale);
                *output = (error * gain.max(simd.splat(db_to_power(MIN_GAIN_DB).sqrt()))).store();
                *error_psd = psi.store();
            }
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::generate_spectrum;
    use crate::kernel::level::spectrum_energy;

    #[test]
    fn attenuates_between_0_and_6_db() {
        let error = generate_spectrum(1.0, 1);
        for (residual, expected_ratio) in [(0.0, 1.0), (1e6, 0.25)] {
            let mut output = error.clone();
            let residual_psd = vec![F32x16([residual; 16]); error.len()];
            PosteriorError::new(error.len()).compute(&error, &residual_psd, 1.0, &mut output);
            assert!(
                (spectrum_energy(&output) / spectrum_energy(&error) - expected_ratio).abs() < 0.01
            );
        }
    }
}
