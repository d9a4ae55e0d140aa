//! Combines the errors of the forward and backward passes, bin by bin.

use std::f32::consts::PI;

use num_complex::Complex32;

use crate::dsp::Fft;
use crate::echo::block::{SPEECH_VECTORS, get_lookahead};
use crate::echo::level::db_to_power;
use crate::echo::linear::combiner::{Combiner, CombinerConfig, Normalization};
use crate::echo::linear::output::LinearOutput;
use crate::echo::recording::segment::SegmentFrame;
use crate::kernel::spectral::add_correlation;
use crate::kernel::{Complex32x16, F32x16, LANES, Load, vectorized};

/// The passes' residual PSDs are the prior, and decide unless their errors clearly disagree.
const COMBINER: CombinerConfig = CombinerConfig {
    forgetting_factor: 0.8,
    regularization: 0.03,
    normalization: Normalization::Minimum,
    prior_weight: 6.0,
};
/// Selecting the smaller error makes the residual look less like echo. So the residual PSD is raised by
/// the margin, and the passes' disagreement is added to it with the second weight.
const RESIDUAL_MARGIN_DB: f32 = 3.0;
const DISAGREEMENT_WEIGHT_DB: f32 = -6.0;

pub struct Smoother {
    /// The phase between a frame's spectrum and the conjugate spectrum of its time reversal.
    reversal_phases: Vec<Complex32x16>,
    /// The backward pass's spectra, in forward time.
    backward_error: Vec<Complex32x16>,
    backward_main_error: Vec<Complex32x16>,
    prior: Vec<F32x16>,
    error_combiner: Combiner,
    main_error_combiner: Combiner,
    /// The smoothed result of [`combine`](Self::combine).
    excess_db: f32,
}

impl Smoother {
    pub fn new(fft: &Fft) -> Self {
        let block_size = fft.block();
        let mut reversal_phases = fft.create_spectrum();
        for bin in 0..=block_size {
            let angle = -PI * (bin * (get_lookahead(block_size) - 1)) as f32 / block_size as f32;
            Complex32x16::set(&mut reversal_phases, bin, Complex32::cis(angle));
        }
        Self {
            reversal_phases,
            backward_error: fft.create_spectrum(),
            backward_main_error: fft.create_spectrum(),
            prior: vec![F32x16::default(); fft.width()],
            error_combiner: Combiner::new(COMBINER, fft.width()),
            main_error_combiner: Combiner::new(
                CombinerConfig {
                    prior_weight: 2.0,
                    ..COMBINER
                },
                fft.width(),
            ),
            excess_db: 0.0,
        }
    }

    /// Computes the spectrum of the same frame in the other direction of time.
    pub fn reverse_spectrum(&self, spectrum: &[Complex32x16], output: &mut [Complex32x16]) {
        reverse_spectrum(&self.reversal_phases, spectrum, output);
    }

    /// Mixes `backward` into `frame`. Returns the excess of the backward error over the forward error,
    /// as a mean over bins in dB.
    pub fn combine(&mut self, frame: &mut SegmentFrame, backward: &LinearOutput) -> f32 {
        reverse_spectrum(
            &self.reversal_phases,
            &backward.error,
            &mut self.backward_error,
        );
        reverse_spectrum(
            &self.reversal_phases,
            &backward.main_error,
            &mut self.backward_main_error,
        );
        let has_forward_path = frame.analysis.delay.lag_blocks.is_some();
        let forward = &mut frame.analysis.linear;
        let excess_db = self.compare_passes(forward, has_forward_path, &backward.residual_psd);
        self.error_combiner
            .mix(&mut forward.error, &self.backward_error, &self.prior);
        frame
            .disagreement
            .resize(self.prior.len(), F32x16::default());
        self.combine_residual_psds(forward, &backward.residual_psd, &mut frame.disagreement);
        self.main_error_combiner.mix(
            &mut forward.main_error,
            &self.backward_main_error,
            &self.prior,
        );
        self.excess_db += 0.3 * (excess_db - self.excess_db);
        excess_db
    }

    /// Whether the backward pass has recently had a clearly smaller error.
    pub fn prefers_backward(&self) -> bool {
        self.excess_db < -0.5
    }

    /// Sets the prior weight of the backward pass, and returns its excess error in dB.
    fn compare_passes(
        &mut self,
        forward: &LinearOutput,
        has_forward_path: bool,
        backward_psd: &[F32x16],
    ) -> f32 {
        // A pass without a filter has a residual PSD of zero, which must not count in its favor.
        let forward_floor = if has_forward_path { 1e-20 } else { 1e20 };
        let backward_error = &self.backward_error[..];
        let prior = &mut self.prior[..];
        vectorized!(|simd| {
            let mut log_ratio = simd.splat(0.0);
            for i in 0..prior.len() {
                let forward_psd = simd.load(&forward.residual_psd[i]) + forward_floor;
                prior[i] =
                    (forward_psd / (forward_psd + simd.load(&backward_psd[i]) + 1e-20)).store();
                if i < SPEECH_VECTORS {
                    let forward_power = simd.load_complex(&forward.error[i]).power();
                    let backward_power = simd.load_complex(&backward_error[i]).power();
                    log_ratio +=
                        (backward_power + 1e-20).fast_log2() - (forward_power + 1e-20).fast_log2();
                }
            }
            3.0 * log_ratio.sum() / (LANES * SPEECH_VECTORS.min(prior.len())) as f32
        })
    }

    fn combine_residual_psds(
        &self,
        forward: &mut LinearOutput,
        backward_psd: &[F32x16],
        disagreement: &mut [F32x16],
    ) {
        let weights = self.error_combiner.weights();
        let backward_error = &self.backward_main_error[..];
        vectorized!(|simd| for i in 0..disagreement.len() {
            let difference = (simd.load_complex(&forward.main_error[i])
                - simd.load_complex(&backward_error[i]))
            .power();
            let forward_psd = simd.load(&forward.residual_psd[i]);
            let mixed_psd = forward_psd.add_product(
                simd.load(&backward_psd[i]) - forward_psd,
                simd.load(&weights[i]),
            );
            disagreement[i] = difference.store();
            forward.residual_psd[i] = (mixed_psd * db_to_power(RESIDUAL_MARGIN_DB)
                + difference * db_to_power(DISAGREEMENT_WEIGHT_DB))
            .store();
        })
    }
}

fn reverse_spectrum(
    phases: &[Complex32x16],
    spectrum: &[Complex32x16],
    output: &mut [Complex32x16],
) {
    output.fill(Complex32x16::default());
    add_correlation(output, spectrum, phases);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::{BLOCK_SIZE, compute_spectra, generate_noise};
    use crate::kernel::level::spectrum_energy;

    #[test]
    fn reversed_spectrum_equals_spectrum_of_reversed_samples() {
        let lookahead = get_lookahead(BLOCK_SIZE);
        let signal = generate_noise(2 * BLOCK_SIZE + lookahead, 1);
        let reversed: Vec<f32> = signal.iter().rev().copied().collect();
        let expected = compute_spectra(&reversed).remove(0);
        let mut output = expected.clone();
        Smoother::new(&Fft::new(BLOCK_SIZE))
            .reverse_spectrum(&compute_spectra(&signal)[0], &mut output);
        let errors = (0..=BLOCK_SIZE).map(|bin| {
            (Complex32x16::get(&output, bin) - Complex32x16::get(&expected, bin)).norm_sqr()
        });
        assert!(errors.sum::<f32>() < 1e-6 * spectrum_energy(&expected));
    }
}
