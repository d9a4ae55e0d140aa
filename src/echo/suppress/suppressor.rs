//! Runs the network as a [`PostFilter`], and converts its output to a mask.

use bytemuck::Zeroable;

use crate::echo::block::get_block_size;
use crate::echo::config::{Config, Mode};
use crate::echo::level::{SIGNIFICANT_RANGE_DB, db_to_power};
use crate::echo::linear::convergence::CANCELLING_ERLE_DB;
use crate::echo::post_filter::{Demand, PostFilter, PostFilterInput};
use crate::echo::search_band::measure_high_passed_energy;
use crate::echo::suppress::bands::{BIN_VECTORS, MASK_VECTORS};
use crate::echo::suppress::features::FeatureExtractor;
use crate::echo::suppress::gru_state::GruState;
use crate::echo::suppress::model::Model;
use crate::echo::suppress::network::{Context, Features, Hidden, State, expand_context};
use crate::kernel::{F32x16, LANES, Load, vectorized};

/// A sigmoid never reaches one. Scaling it by this factor lets clean speech pass unchanged.
const SIGMOID_SCALE: f32 = 1.02;
/// No bin is attenuated below this level relative to the noise floor, since holes would be audible.
const COMFORT_NOISE_DB: f32 = -5.0;
/// Quantization steps by which an input may change before the delta layers update it.
const DELTA_THRESHOLD: i8 = 2;
/// After this many frames of only echo, the network skips every second frame, unless the error doubles.
const ECHO_ONLY_FRAMES: u32 = 20;
/// A frame holds only echo if its speech probability is lower, and its error is cancelled or
/// insignificant. Other near-end audio, such as DTMF tones, shows only in the error.
const ECHO_ONLY_PROBABILITY: f32 = 0.002;
/// Before an unlimited denoiser, frames with a lower speech probability get the gain that removes noise.
const NOISE_GAIN_PROBABILITY: f32 = 0.02;

pub struct Suppressor {
    extractor: FeatureExtractor,
    network: GruState,
    /// Frames with a lower speech probability get the gain that removes noise.
    noise_gain_probability: f32,
    /// The minimum gain for the noise in such a frame.
    min_noise_gain: f32,
    previous_demand: Demand,
    /// Frames since the render signal resumed, or zero while it has no echo.
    render_age_frames: usize,
    /// The hidden states of the last masked frame without near-end speech.
    resume_states: [State; 2],
    gain_roots: [F32x16; MASK_VECTORS],
    speech_probability: f32,
    echo_only_frames: u32,
    /// The next frame is skipped if its error has less energy.
    skip_energy: f32,
}

impl Suppressor {
    pub fn new(config: &Config) -> Self {
        let noise_gain_probability = if config.denoises_with_suppressor() {
            f32::INFINITY
        } else if config.mode == Mode::Denoise && config.max_attenuation_db.is_none() {
            NOISE_GAIN_PROBABILITY
        } else {
            0.0
        };
        Self {
            extractor: FeatureExtractor::new(get_block_size(config.microphone_rate)),
            network: GruState::new(config.model.clone().unwrap_or_else(Model::load_built_in)),
            noise_gain_probability,
            min_noise_gain: config.get_min_noise_gain(),
            previous_demand: Demand::None,
            render_age_frames: 0,
            resume_states: Default::default(),
            gain_roots: Default::default(),
            speech_probability: 0.0,
            echo_only_frames: 0,
            skip_energy: 0.0,
        }
    }

    /// The denoiser preserves speech better, but does not recognize echo that is buried in noise.
    fn should_remove_noise(&self) -> bool {
        self.speech_probability < self.noise_gain_probability
    }

    /// Undoes the effect of the frames that only detected speech.
    fn resume_masking(&mut self) {
        self.extractor.reset_short_term_state();
        self.network.restore(self.resume_states);
        self.speech_probability = 0.0;
        self.echo_only_frames = 0;
        self.skip_energy = 0.0;
    }

    fn run_network(&mut self, input: &PostFilterInput, features: &Features, error_energy: f32) {
        let has_lag = input.frame.delay.lag_blocks.is_some();
        // Until an echo is found there may be none, and then any error of the mask is pure distortion.
        let is_exact = input.demand == Demand::Mask && !input.frame.delay.status.has_path();
        let delta_threshold = if is_exact { 0 } else { DELTA_THRESHOLD };
        self.network.step(&features.frame, delta_threshold);
        self.speech_probability = self.network.compute_speech_probability();
        if input.demand == Demand::Mask {
            self.compute_gains(features, delta_threshold);
            if self.speech_probability < ECHO_ONLY_PROBABILITY {
                self.resume_states = *self.network.states();
            }
        }

        let max_error_energy = db_to_power(-CANCELLING_ERLE_DB) * input.frame.state.capture_energy
            + db_to_power(-SIGNIFICANT_RANGE_DB) * self.extractor.capture_peak();
        let is_echo_only = has_lag
            && self.speech_probability < ECHO_ONLY_PROBABILITY
            && error_energy < max_error_energy;
        self.echo_only_frames = if is_echo_only {
            self.echo_only_frames.saturating_add(1)
        } else {
            0
        };
        if self.echo_only_frames >= ECHO_ONLY_FRAMES {
            self.skip_energy = 2.0 * error_energy;
        }
    }

    fn compute_gains(&mut self, features: &Features, delta_threshold: i8) {
        let mut context = Context::zeroed();
        self.network.compute_context(delta_threshold, &mut context);
        let context = &context;
        let layers = self.network.bin_layers();
        let gain_index = usize::from(self.should_remove_noise());
        let vectors = self
            .gain_roots
            .iter_mut()
            .zip(&features.bins[..self.extractor.spectral().vector_count()]);
        vectorized!(|simd| {
            let context = expand_context(context);
            let mut hidden = Hidden::zeroed();
            for (index, (gain_root, features)) in vectors.enumerate() {
                // The high band uses the context of 5.6 to 6.4 kHz, which every microphone captures.
                let index = if index < BIN_VECTORS {
                    index
                } else {
                    BIN_VECTORS - 3
                };
                let context = context.each_ref().map(|bins| &bins[index]);
                layers.compute_hidden(simd, context, features, &mut hidden);
                *gain_root = layers
                    .compute_gain_root(simd, context, &hidden, gain_index)
                    .store();
            }
        })
    }

    fn compute_mask(&self, input: &PostFilterInput, mask: &mut [F32x16]) {
        let error = input.error;
        let spectral = self.extractor.spectral();
        let roots = &self.gain_roots;
        let noise_ratio = if self.should_remove_noise() {
            self.min_noise_gain.powi(2)
        } else {
            db_to_power(COMFORT_NOISE_DB)
        };
        // Without echo, all that the mask removes is noise.
        let min_gain = if input.frame.may_hold_echo() {
            0.0
        } else {
            self.min_noise_gain
        };
        vectorized!(
            |simd| for (i, (mask, error)) in mask.iter_mut().zip(error).enumerate() {
                let root = match spectral.high_band() {
                    Some(high_band) if i >= BIN_VECTORS => {
                        simd.splat(high_band.interpolate(&roots[BIN_VECTORS], i))
                    }
                    _ => simd.load(&roots[i.min(BIN_VECTORS - 1)]),
                };
                let root = (root * SIGMOID_SCALE).clamp(0.0, 1.0);
                let mut gain = (root * root * root).max(simd.splat(min_gain));
                if let Some(noise_psd) = spectral.get_noise_psd(i) {
                    let min_power_gain = simd.load(noise_psd) * noise_ratio
                        / (simd.load_complex(error).power() + 1e-20);
                    gain = gain.max(min_power_gain.sqrt().min(simd.splat(1.0)));
                }
                *mask = gain.store();
            }
        )
    }
}

impl PostFilter for Suppressor {
    fn infer(&mut self, input: &PostFilterInput, mask: &mut [F32x16]) -> f32 {
        self.extractor.observe(input);
        self.render_age_frames = usize::from(input.frame.delay.is_echo_possible)
            * self.render_age_frames.saturating_add(1);
        let previous_demand = std::mem::replace(&mut self.previous_demand, input.demand);
        if previous_demand != Demand::Mask && input.demand == Demand::Mask {
            self.resume_masking();
        }
        if input.demand == Demand::None {
            return 0.0;
        }

        let mut features = Features::zeroed();
        let error_energy = measure_high_passed_energy(input.error);
        let is_skipped = error_energy < std::mem::take(&mut self.skip_energy);
        self.extractor.extract(input, is_skipped, &mut features);
        if !is_skipped {
            self.run_network(input, &features, error_energy);
        }
        if input.frame.delay.is_echo_suspected {
            self.gain_roots = Default::default();
            self.speech_probability = 0.0;
        }
        // The network needs a few frames to recognize ongoing speech, and no echo has arrived yet.
        let warm_up_frames = input.frame.delay.lag_blocks.map_or(0, |lag| lag.min(3));
        if (1..=warm_up_frames).contains(&self.render_age_frames) && !self.should_remove_noise() {
            mask.fill(F32x16([1.0; LANES]));
        } else if input.demand == Demand::Mask {
            self.compute_mask(input, mask);
        }
        self.speech_probability
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::frame::AnalyzedFrame;
    use crate::echo::test_signals::{BLOCK_SIZE, generate_spectrum};

    /// Runs 50 frames with `first_demand` and 20 with a mask, and returns the last mask.
    fn compute_last_mask(first_demand: Demand, is_echo_suspected: bool) -> Vec<F32x16> {
        let mut suppressor = Suppressor::new(&Config::new(16_000));
        let mut frame = AnalyzedFrame::new(BLOCK_SIZE);
        let mut mask = frame.linear.residual_psd.clone();
        frame.state.render_peak.update(1.0);
        for index in 0..70 {
            frame.capture = generate_spectrum(if index < 60 { 0.01 } else { 1.0 }, index);
            frame.delay.is_echo_suspected = is_echo_suspected;
            let demand = if index < 50 {
                first_demand
            } else {
                Demand::Mask
            };
            suppressor.infer(
                &PostFilterInput {
                    frame: &frame,
                    error: &frame.capture,
                    demand,
                },
                &mut mask,
            );
        }
        mask
    }

    #[test]
    fn mask_does_not_depend_on_earlier_speech_detection() {
        let mask = compute_last_mask(Demand::None, false);
        assert_eq!(mask, compute_last_mask(Demand::SpeechProbability, false));
        assert!(
            mask.iter()
                .flat_map(|gains| gains.0)
                .all(|gain| (0.0..=1.0).contains(&gain))
        );
    }

    #[test]
    fn suspected_echo_is_attenuated_to_the_noise_floor() {
        let mask = compute_last_mask(Demand::None, true);
        let mean_gain = mask[..BIN_VECTORS]
            .iter()
            .flat_map(|gains| gains.0)
            .sum::<f32>()
            / 160.0;
        assert!((1e-3..0.03).contains(&mean_gain), "mean gain {mean_gain}");
    }
}
