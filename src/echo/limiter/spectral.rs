//! Bounds the energy of an output frame, and the amount that is removed during near-end speech.

use crate::echo::block::SPEECH_VECTORS;
use crate::echo::level::db_to_power;
use crate::kernel::level::spectrum_energy;
use crate::kernel::{Complex32x16, F32x16, LANES, Load, vectorized};

/// Maximum energy of an output frame relative to the capture frame. Speech alone can be louder than
/// speech plus echo, so a limit of 0 dB would distort it.
const MAX_FRAME_GAIN_DB: f32 = 0.5;
/// The maximum for a frame of a recording that is known to hold near-end speech.
const MAX_NEAR_END_GAIN_DB: f32 = 6.0;
/// During near-end speech, a stage acts fully only on bins within this range of their residual echo.
const MAX_REMOVAL_DB: f32 = 15.0;
/// Below this ERLE the residual echo is nonlinear and comes in bursts, so that range widens.
const LINEAR_ERLE_DB: f32 = 30.0;
/// Weight of the mean residual echo, and of the passes' disagreement, in each bin's residual echo.
const UNCERTAINTY_DB: f32 = -10.0;

/// What offline analysis knows about a frame with near-end speech.
#[derive(Clone, Copy)]
pub struct NearEndBound<'a> {
    /// Residual echo power divided by echo power, in each bin.
    pub leakage: &'a [F32x16],
    /// PSD of the difference between the forward and backward estimates. Empty without a backward pass.
    pub disagreement: &'a [F32x16],
}

impl NearEndBound<'_> {
    /// Moves the `output` of a stage back to its `input` in bins far above their residual echo.
    pub fn apply(self, echo_tail: &[F32x16], input: &[Complex32x16], output: &mut [Complex32x16]) {
        vectorized!(|simd| {
            let mut residual_sum = simd.splat(0.0);
            let mut echo_sum = simd.splat(1e-30);
            for (echo, leakage) in echo_tail.iter().zip(self.leakage) {
                residual_sum = residual_sum.add_product(simd.load(echo), simd.load(leakage));
                echo_sum += simd.load(echo);
            }
            let excess_leakage = residual_sum.sum() / echo_sum.sum() / db_to_power(-LINEAR_ERLE_DB);
            let max_ratio = db_to_power(MAX_REMOVAL_DB) * (1.0 + excess_leakage.powi(2));
            let mean_residual = residual_sum.sum() / (SPEECH_VECTORS * LANES) as f32;
            for (i, (output, input)) in output.iter_mut().zip(input).enumerate() {
                let disagreement =
                    simd.load(&self.disagreement.get(i).copied().unwrap_or_default());
                let uncertainty = (disagreement + mean_residual) * db_to_power(UNCERTAINTY_DB);
                let residual =
                    uncertainty.add_product(simd.load(&echo_tail[i]), simd.load(&self.leakage[i]));
                let input = simd.load_complex(input);
                let weight = (residual * max_ratio / (input.power() + 1e-20)).min(simd.splat(1.0));
                *output = input
                    .add_scaled(simd.load_complex(output) - input, weight)
                    .store();
            }
        })
    }
}

/// Limits the energy of `output`, and writes `capture − output` to `removed`. Synthesizing the
/// difference keeps an unmodified capture signal bit-exact.
pub fn limit_frame(
    capture: &[Complex32x16],
    output: &[Complex32x16],
    has_near_end: bool,
    removed: &mut [Complex32x16],
) {
    let max_ratio = if has_near_end {
        db_to_power(MAX_NEAR_END_GAIN_DB)
    } else {
        db_to_power(MAX_FRAME_GAIN_DB)
    };
    let max_energy = max_ratio * spectrum_energy(capture);
    let energy = spectrum_energy(output);
    let gain = if energy > max_energy {
        (max_energy / energy).sqrt()
    } else {
        1.0
    };
    vectorized!(|simd| for ((removed, capture), output) in
        removed.iter_mut().zip(capture).zip(output)
    {
        *removed = (simd.load_complex(capture) - simd.load_complex(output) * gain).store();
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::generate_spectrum;

    #[test]
    fn limits_a_loud_frame_and_removes_nothing_from_an_unchanged_one() {
        let capture = generate_spectrum(1.0, 1);
        let energy = spectrum_energy(&capture);
        let mut removed = capture.clone();
        limit_frame(&capture, &capture, false, &mut removed);
        assert_eq!(spectrum_energy(&removed), 0.0);
        limit_frame(&capture, &generate_spectrum(3.0, 1), false, &mut removed);
        // The output is the capture signal times 0.5 dB, so 5.9% of that signal is added.
        assert!(((spectrum_energy(&removed) / energy).sqrt() - 0.059).abs() < 0.002);
    }

    #[test]
    fn near_end_bound_restores_bins_far_above_the_residual_echo() {
        let input = generate_spectrum(1.0, 1);
        let leakage = vec![F32x16([1e-4; LANES]); input.len()];
        for (echo_power, expected_ratio) in [(1e-3, 1.0), (1e6, 0.0)] {
            let mut output = generate_spectrum(0.0, 1);
            let echo_tail = vec![F32x16([echo_power; LANES]); input.len()];
            NearEndBound {
                leakage: &leakage,
                disagreement: &[],
            }
            .apply(&echo_tail, &input, &mut output);
            assert!(
                (spectrum_energy(&output) / spectrum_energy(&input) - expected_ratio).abs() < 0.01
            );
        }
    }
}
