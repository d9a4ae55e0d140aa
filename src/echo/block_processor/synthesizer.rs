//! The second half of the signal path: from an [`AnalyzedFrame`] to one block of output.

use crate::denoise::Denoiser;
use crate::echo::aec_state::near_end::NearEndDetector;
use crate::echo::block::get_block_size;
use crate::echo::config::{Config, Mode};
use crate::echo::frame::AnalyzedFrame;
use crate::echo::level::db_to_power;
use crate::echo::limiter::energy_limiter::EnergyLimiter;
use crate::echo::limiter::spectral::{NearEndBound, limit_frame};
use crate::echo::linear::posterior::PosteriorError;
use crate::echo::metrics::echo_metrics::EchoMetrics;
use crate::echo::post_filter::{Demand, PostFilter, PostFilterInput, apply_mask};
use crate::echo::stft::Stft;
use crate::echo::suppress::model::Model;
use crate::kernel::vector::add_scaled;
use crate::kernel::{Complex32x16, F32x16};

/// Without a mask, speech detection pauses once the error has been below this SNR for the hangover.
const SPEECH_SNR_DB: f32 = 4.0;
const SPEECH_HANGOVER_BLOCKS: u32 = 30;
/// Gain control treats a frame as noise if the denoiser keeps less of its energy.
const MIN_SPEECH_FRACTION: f32 = 0.25;

pub struct Synthesizer<P> {
    mode: Mode,
    detects_speech: bool,
    near_end_detector: NearEndDetector,
    posterior: PosteriorError,
    post_filter: P,
    denoiser: Option<Box<Denoiser>>,
    /// Whether the post-filter replaces the denoiser, and so masks every frame.
    masks_noise: bool,
    stft: Stft,
    limiter: EnergyLimiter,
    metrics: EchoMetrics,
    quiet_blocks: u32,
    speech_probability: f32,
    posterior_error: Vec<Complex32x16>,
    mask: Vec<F32x16>,
    masked_error: Vec<Complex32x16>,
    /// What is subtracted from the capture signal: its spectrum, and its overlap-add buffer.
    removed: Vec<Complex32x16>,
    removed_overlap: Vec<f32>,
}

/// Selects the form of the capture signal that the output is made from. DC counts as noise.
pub fn select_output_source<'a>(
    mode: Mode,
    capture: &'a [f32],
    dc_free_capture: &'a [f32],
) -> &'a [f32] {
    if mode == Mode::Denoise {
        dc_free_capture
    } else {
        capture
    }
}

/// Gain control needs a denoiser in every mode, to distinguish speech from babble.
fn create_denoiser(config: &Config, block_size: usize) -> Option<Box<Denoiser>> {
    let min_gain = if config.mode == Mode::Denoise && !config.denoises_with_suppressor() {
        config.get_min_noise_gain()
    } else {
        config.auto_gain.then_some(1.0)?
    };
    let weights = config.model.as_ref().and_then(Model::denoiser);
    Some(Box::new(Denoiser::new(weights, block_size, min_gain)))
}

impl<P: PostFilter> Synthesizer<P> {
    pub fn new(config: &Config, post_filter: P, detects_speech: bool) -> Self {
        let block_size = get_block_size(config.microphone_rate);
        let mut stft = Stft::new(block_size);
        let spectrum = stft.fft().create_spectrum();
        Self {
            mode: config.mode,
            detects_speech: detects_speech || config.auto_gain,
            near_end_detector: NearEndDetector::new(spectrum.len()),
            posterior: PosteriorError::new(spectrum.len()),
            post_filter,
            denoiser: create_denoiser(config, block_size),
            masks_noise: config.denoises_with_suppressor(),
            stft,
            limiter: EnergyLimiter::new(),
            metrics: EchoMetrics::new(config.microphone_rate),
            quiet_blocks: 0,
            speech_probability: 0.0,
            posterior_error: spectrum.clone(),
            mask: vec![F32x16::default(); spectrum.len()],
            masked_error: spectrum.clone(),
            removed: spectrum,
            removed_overlap: vec![0.0; 2 * block_size],
        }
    }

    /// Computes the `output` for the first block of `capture`, which is the block before the newest of
    /// `frame`. `capture` has at least two blocks. A recording passes a `bound` during near-end speech.
    pub fn synthesize_block(
        &mut self,
        frame: &AnalyzedFrame,
        capture: &[f32],
        bound: Option<NearEndBound>,
        output: &mut [f32],
    ) {
        let linear = &frame.linear;
        let energies =
            self.near_end_detector
                .update(&frame.capture, &linear.error, frame.state.noise_energy);
        let demand = self.get_demand(frame, energies.error);
        let echo_tail = self.near_end_detector.echo_tail();

        // Offline smoothing doubles the residual PSD, which would only distort near-end speech.
        let residual_scale = if bound.is_some() { 0.5 } else { 1.0 };
        self.posterior.compute(
            &linear.error,
            &linear.residual_psd,
            residual_scale,
            &mut self.posterior_error,
        );
        if let Some(bound) = bound {
            bound.apply(echo_tail, &linear.main_error, &mut self.posterior_error);
        }

        let input = PostFilterInput {
            frame,
            error: &self.posterior_error,
            demand,
        };
        self.speech_probability = self.post_filter.infer(&input, &mut self.mask);
        let spectrum = if demand == Demand::Mask {
            apply_mask(&self.posterior_error, &self.mask, &mut self.masked_error);
            if let Some(bound) = bound.filter(|_| self.mode != Mode::Denoise) {
                bound.apply(echo_tail, &self.posterior_error, &mut self.masked_error);
            }
            &mut self.masked_error
        } else {
            &mut self.posterior_error
        };
        if let Some(denoiser) = &mut self.denoiser {
            denoiser.process(spectrum);
        }

        limit_frame(&frame.capture, spectrum, bound.is_some(), &mut self.removed);
        output.copy_from_slice(&capture[..output.len()]);
        add_scaled(
            output,
            -1.0,
            self.stft
                .synthesize(&self.removed, &mut self.removed_overlap),
        );
        self.limiter.process(capture, output);

        self.metrics.observe(frame, energies, spectrum);
    }

    /// The probability of near-end speech in the latest frame.
    pub fn speech_probability(&self) -> f32 {
        self.speech_probability
    }

    /// The speech probability for gain control. The post-filter rejects echo, and the denoiser rejects babble.
    pub fn get_foreground_probability(&self) -> f32 {
        match self.denoiser.as_deref().map(Denoiser::speech_fraction) {
            Some(fraction) if fraction >= MIN_SPEECH_FRACTION => {
                self.speech_probability.min(fraction)
            }
            _ => 0.0,
        }
    }

    pub fn metrics(&self) -> &EchoMetrics {
        &self.metrics
    }

    #[cfg(feature = "train")]
    pub fn post_filter(&self) -> &P {
        &self.post_filter
    }

    fn get_demand(&mut self, frame: &AnalyzedFrame, error_energy: f32) -> Demand {
        let is_quiet = error_energy <= db_to_power(SPEECH_SNR_DB) * frame.state.noise_energy;
        self.quiet_blocks = if is_quiet {
            self.quiet_blocks.saturating_add(1)
        } else {
            0
        };
        let may_hold_speech =
            self.quiet_blocks < SPEECH_HANGOVER_BLOCKS || self.speech_probability >= 0.5;
        match self.mode {
            Mode::Suppress | Mode::Denoise if frame.may_hold_echo() => Demand::Mask,
            _ if self.masks_noise => Demand::Mask,
            _ if self.detects_speech && may_hold_speech => Demand::SpeechProbability,
            _ => Demand::None,
        }
    }
}
