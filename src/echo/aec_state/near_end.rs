//! Tracks the echo tail, and detects error energy that it cannot explain: near-end speech, or echo
//! that the filter does not model.

use crate::echo::level::db_to_power;
use crate::echo::search_band::load_high_passed;
use crate::kernel::{Complex32x16, F32x16, Load, vectorized};

/// Reverberation decays by about 1.2 dB per block.
pub const TAIL_FORGETTING_FACTOR: f32 = 0.75;
/// Error that exceeds the echo tail of its bin by this margin is unexplained. It counts if it also
/// exceeds the noise by the margin, and is within the margin of the whole error.
const UNEXPLAINED_MARGIN_DB: f32 = 5.0;

#[derive(Clone, Copy)]
pub struct FrameEnergies {
    pub error: f32,
    pub estimate: f32,
    pub is_unexplained: bool,
}

pub struct NearEndDetector {
    echo_tail: Vec<F32x16>,
}

impl NearEndDetector {
    pub fn new(vector_count: usize) -> Self {
        Self {
            echo_tail: vec![F32x16::default(); vector_count],
        }
    }

    /// The PSD of the echo estimate, held with the decay of reverberation.
    pub fn echo_tail(&self) -> &[F32x16] {
        &self.echo_tail
    }

    pub fn update(
        &mut self,
        capture: &[Complex32x16],
        error: &[Complex32x16],
        noise_energy: f32,
    ) -> FrameEnergies {
        let echo_tail = &mut self.echo_tail[..];
        let [error, estimate, unexplained] = vectorized!(|simd| {
            let mut error_sum = simd.splat(0.0);
            let mut estimate_sum = simd.splat(0.0);
            let mut unexplained_sum = simd.splat(0.0);
            for (index, stored_tail) in echo_tail.iter_mut().enumerate() {
                let estimate_power =
                    (simd.load_complex(&capture[index]) - simd.load_complex(&error[index])).power();
                let capture = load_high_passed(simd, capture, index);
                let error = load_high_passed(simd, error, index);
                let tail = (simd.load(stored_tail) * TAIL_FORGETTING_FACTOR)
                    .max(estimate_power)
                    .flush_to_zero();
                *stored_tail = tail.store();
                error_sum += error.power();
                estimate_sum += (capture - error).power();
                unexplained_sum += (error.power() - tail * db_to_power(UNEXPLAINED_MARGIN_DB))
                    .max(simd.splat(0.0));
            }
            [error_sum.sum(), estimate_sum.sum(), unexplained_sum.sum()]
        });

        let threshold = (db_to_power(-UNEXPLAINED_MARGIN_DB) * error)
            .max(db_to_power(UNEXPLAINED_MARGIN_DB) * noise_energy);
        FrameEnergies {
            error,
            estimate,
            is_unexplained: unexplained > threshold,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::generate_spectrum;

    #[test]
    fn residual_echo_is_explained_and_near_end_speech_is_not() {
        let capture = generate_spectrum(1.0, 1);
        let detect = |error: &[Complex32x16], noise_energy| {
            NearEndDetector::new(capture.len())
                .update(&capture, error, noise_energy)
                .is_unexplained
        };
        assert!(!detect(&generate_spectrum(0.3, 1), 0.0));
        assert!(detect(&generate_spectrum(0.9, 1), 0.0));
        assert!(!detect(&generate_spectrum(0.9, 1), 100.0));
    }
}
