//! The main and shadow filters in cascade, and the combination of their errors.
//!
//! Each bin uses as much of each estimate as has recently reduced the error, down to none, so a
//! diverged filter does not reach the output.

use std::ops::Range;

use crate::adapt::kalman::{KalmanFir, Path};
use crate::dsp::{Fft, History};
use crate::echo::linear::combiner::{Combiner, CombinerConfig, Normalization};
use crate::echo::linear::filter::{
    CaptureBlock, EchoPathFilter, FilterConfig, MAIN_FILTER, PathPrior, SHADOW_FILTER,
};
use crate::echo::linear::gain_corrector::GainCorrector;
use crate::echo::linear::output::LinearOutput;
use crate::echo::linear::pre_emphasis::PreEmphasis;
use crate::echo::stft::Stft;
use crate::kernel::{Complex32x16, F32x16, Load, vectorized};

const SHADOW_COMBINER: CombinerConfig = CombinerConfig {
    forgetting_factor: 0.94,
    regularization: 0.1,
    normalization: Normalization::Output,
    prior_weight: 0.2,
};
/// The fallback to the capture signal is faster, because it prevents audible divergence.
const CAPTURE_COMBINER: CombinerConfig = CombinerConfig {
    forgetting_factor: 0.85,
    regularization: 0.006,
    normalization: Normalization::First,
    prior_weight: 0.2,
};
/// The shadow filter is idle below this mixing weight, and then runs in one of `IDLE_PERIOD_BLOCKS`.
const IDLE_MIXING_WEIGHT: f32 = 0.05;
const IDLE_PERIOD_BLOCKS: usize = 3;

pub struct FilterPair {
    main: EchoPathFilter,
    shadow: EchoPathFilter,
    shadow_combiner: Combiner,
    /// Compares the filters without the gain correction, which would hide an echo path change.
    change_detector: Combiner,
    gain_corrector: GainCorrector,
    capture_combiner: Combiner,

    /// The pre-emphasized error of one block.
    error: Vec<f32>,
    shadow_error: Vec<Complex32x16>,
    de_emphasis_gains: Vec<F32x16>,
    /// Without a post-filter all residual echo is audible, so no update is skipped.
    has_post_filter: bool,
    block_count: usize,
}

impl FilterPair {
    pub fn new(input_count: usize, has_post_filter: bool, fft: &Fft) -> Self {
        let main_config = if has_post_filter {
            MAIN_FILTER
        } else {
            FilterConfig {
                min_residual_ratio: 0.0,
                ..MAIN_FILTER
            }
        };
        Self {
            main: EchoPathFilter::new(main_config, input_count, fft),
            shadow: EchoPathFilter::new(SHADOW_FILTER, input_count, fft),
            shadow_combiner: Combiner::new(SHADOW_COMBINER, fft.width()),
            change_detector: Combiner::new(SHADOW_COMBINER, fft.width()),
            // A post-filter recognizes residual echo by the estimate, so there the gain only rises.
            gain_corrector: GainCorrector::new(if has_post_filter { 0.0 } else { -1.0 }),
            capture_combiner: Combiner::new(CAPTURE_COMBINER, fft.width()),

            error: vec![0.0; fft.block()],
            shadow_error: fft.create_spectrum(),
            de_emphasis_gains: PreEmphasis::new(fft.block()).compute_inverse_gains(fft),
            has_post_filter,
            block_count: 0,
        }
    }

    pub fn main(&self) -> &KalmanFir {
        self.main.kalman()
    }

    pub fn main_paths_mut(&mut self) -> &mut [Path] {
        self.main.paths_mut()
    }

    pub fn has_post_filter(&self) -> bool {
        self.has_post_filter
    }

    /// Lists the first `input_count` paths of the main filter, and of the shadow filter if there is no post-filter.
    pub fn list_paths(&self, input_count: usize) -> impl Iterator<Item = &Path> {
        let shadow_count = if self.has_post_filter { 0 } else { input_count };
        self.main().paths[..input_count]
            .iter()
            .chain(&self.shadow.kalman().paths[..shadow_count])
    }

    /// Lists the paths of [`list_paths`](Self::list_paths) mutably.
    pub fn list_paths_mut(&mut self, input_count: usize) -> impl Iterator<Item = &mut Path> {
        let shadow_count = if self.has_post_filter { 0 } else { input_count };
        self.main.paths_mut()[..input_count]
            .iter_mut()
            .chain(&mut self.shadow.paths_mut()[..shadow_count])
    }

    /// Processes a frame without an echo estimate.
    pub fn bypass(&mut self, capture_frame: &[f32]) {
        self.main.bypass_frame(capture_frame);
        self.shadow.bypass_frame(capture_frame);
    }

    /// Computes the main filter's `error_spectrum` without adapting.
    pub fn subtract_frozen(
        &mut self,
        render: &[History<Complex32x16>],
        capture: CaptureBlock,
        stft: &mut Stft,
        error_spectrum: &mut [Complex32x16],
    ) {
        self.error.copy_from_slice(capture.emphasized);
        self.main
            .subtract_estimate(render, 0, &mut self.error, stft.fft());
        self.main
            .analyze_error(capture, &self.error, stft, error_spectrum);
        self.shadow.copy_error_frame(&self.main);
    }

    /// Adapts the main filter alone to the pre-emphasized `capture` block of `age_blocks` ago.
    pub fn adapt_main(
        &mut self,
        render: &[History<Complex32x16>],
        age_blocks: usize,
        capture: &[f32],
        fft: &mut Fft,
    ) {
        self.error.copy_from_slice(capture);
        self.main
            .subtract_estimate(render, age_blocks, &mut self.error, fft);
        self.main.adapt(render, age_blocks, &self.error, fft);
    }

    /// Adapts to the newest block, and computes the spectra of `output`.
    pub fn adapt(
        &mut self,
        render: &[History<Complex32x16>],
        capture: CaptureBlock,
        capture_spectrum: &[Complex32x16],
        allows_shadow: bool,
        stft: &mut Stft,
        output: &mut LinearOutput,
    ) {
        let runs_shadow = allows_shadow && self.is_shadow_due();
        self.block_count = self.block_count.wrapping_add(1);
        self.error.copy_from_slice(capture.emphasized);
        self.main.process_block(
            render,
            capture,
            &mut self.error,
            stft,
            &mut output.main_error,
        );
        self.main.apply_leakage(render.len(), self.block_count);
        output.error.copy_from_slice(&output.main_error);
        self.gain_corrector
            .correct(capture_spectrum, &mut output.error);
        if runs_shadow {
            self.shadow.process_block(
                render,
                capture,
                &mut self.error,
                stft,
                &mut self.shadow_error,
            );
            self.change_detector
                .fit_weights(&output.main_error, &self.shadow_error, &[]);
            self.shadow_combiner
                .mix(&mut output.error, &self.shadow_error, &[]);
            self.main.inflate_covariance(
                &self.shadow.kalman().paths[..render.len()],
                self.change_detector.weights(),
            );
        } else {
            self.shadow.copy_error_frame(&self.main);
        }
        self.capture_combiner
            .mix(&mut output.error, capture_spectrum, &[]);
        self.compute_residual_psd(&mut output.residual_psd);
        self.gain_corrector.add_uncertainty(
            capture_spectrum,
            &output.main_error,
            &mut output.residual_psd,
        );
    }

    pub fn restart_main(&mut self, inputs: Range<usize>, prior: PathPrior) {
        self.main.restart(inputs, prior);
    }

    pub fn restart_shadow(&mut self, inputs: Range<usize>, prior: PathPrior) {
        self.shadow.restart(inputs, prior);
    }

    pub fn clear_shadow(&mut self) {
        self.shadow.clear_weights();
    }

    /// Removes the filters of `inputs`. Later ones move down.
    pub fn remove_inputs(&mut self, inputs: Range<usize>) {
        for filter in [&mut self.main, &mut self.shadow] {
            filter.paths_mut()[inputs.start..].rotate_left(inputs.len());
        }
    }

    fn is_shadow_due(&self) -> bool {
        let is_idle =
            self.has_post_filter && self.change_detector.find_max_weight() < IDLE_MIXING_WEIGHT;
        !is_idle || self.block_count.is_multiple_of(IDLE_PERIOD_BLOCKS)
    }

    fn compute_residual_psd(&self, output: &mut [F32x16]) {
        let main = &self.main().residual_psd[..];
        let shadow = &self.shadow.kalman().residual_psd[..];
        let weights = self.shadow_combiner.weights();
        let gains = &self.de_emphasis_gains[..];
        vectorized!(|simd| for i in 0..output.len() {
            let weight = simd.load(&weights[i]);
            let sum = simd
                .load(&main[i])
                .add_product(simd.load(&shadow[i]), weight * weight);
            output[i] = (sum * simd.load(&gains[i])).store();
        })
    }
}
