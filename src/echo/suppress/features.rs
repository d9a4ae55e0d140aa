//! Computes the network's input, for both training and inference. Powers are relative to their signal's
//! recent peak, so the network hardly depends on level. The weights are trained on these exact
//! definitions, so changing one needs retraining.

use crate::dsp::History;
use crate::echo::aec_state::state::{ECHO_SEARCH_BLOCKS, MIN_PEAK_DBFS, convert_dbfs_to_energy};

use crate::echo::delay::estimate::LockStatus;
use crate::echo::frame::AnalyzedFrame;
use crate::echo::level::{PeakHold, db_to_power};
use crate::echo::post_filter::PostFilterInput;
use crate::echo::render::delay_buffer::MAX_DELAY_BLOCKS;
use crate::echo::suppress::bands::{BIN_VECTORS, PerBand, PerBin, pool_bins};
use crate::echo::suppress::network::{FEATURE_LIMIT, Features, FrameFeatures};
use crate::echo::suppress::spectral_features::{
    DYNAMIC_RANGE_DB, SpectralContext, SpectralFeatures, compress_powers,
};
use crate::kernel::level::spectrum_energy;
use crate::kernel::{Complex32x16, F32x16, Load, smooth, vectorized};

/// The held render power decays by 20 dB per second, so it covers an echo of any delay.
const RENDER_HOLD_FACTOR: f32 = 0.955;

pub struct FeatureExtractor {
    block_size: usize,
    spectral: SpectralFeatures,
    /// Energies below 8 kHz.
    capture_energy: f32,
    capture_peak: PeakHold,
    estimate_peak: PeakHold,
    render_history: History<PerBand>,
    held_render: PerBand,
    /// These rise from 0 to 1 with informative render blocks: without a lag, and with one.
    search_progress: f32,
    lock_progress: f32,
    /// The mean of log₂(capture / error) while the estimate is strong.
    log_erle: f32,
}

impl FeatureExtractor {
    pub fn new(block_size: usize) -> Self {
        Self {
            block_size,
            spectral: SpectralFeatures::new(block_size),
            capture_energy: 0.0,
            capture_peak: PeakHold::default(),
            estimate_peak: PeakHold::default(),
            render_history: History::new(MAX_DELAY_BLOCKS + 1, 1),
            held_render: PerBand::default(),

            search_progress: 0.0,
            lock_progress: 0.0,
            log_erle: 0.0,
        }
    }

    pub fn spectral(&self) -> &SpectralFeatures {
        &self.spectral
    }

    pub fn capture_peak(&self) -> f32 {
        self.capture_peak.value()
    }

    /// Resets all that `extract` changes in frames without an echo estimate.
    pub fn reset_short_term_state(&mut self) {
        self.spectral.reset_short_term_state();
    }

    /// Updates the long-term state. Call it for every frame, before any [`extract`](Self::extract).
    pub fn observe(&mut self, input: &PostFilterInput) {
        let frame = input.frame;
        self.capture_energy = measure_energy(&frame.capture);
        self.capture_peak.update(
            self.capture_energy
                .max(convert_dbfs_to_energy(MIN_PEAK_DBFS, self.block_size)),
        );
        self.spectral
            .update_noise_psd(input, self.capture_peak.value());
        if frame.state.is_render_informative {
            let progress = if frame.delay.lag_blocks.is_some() {
                &mut self.lock_progress
            } else {
                &mut self.search_progress
            };
            *progress = (*progress + 1.0 / ECHO_SEARCH_BLOCKS).min(1.0);
        }
        match frame.delay.status {
            LockStatus::Locked | LockStatus::Lost => self.search_progress = 0.0,
            LockStatus::Ended => self.search_progress = 1.0,
            _ => {}
        }
        let render_bands = &mut self.render_history.advance()[0];
        let held_render = &mut self.held_render;
        vectorized!(|simd| {
            let mut powers = PerBin::default();
            for (power, bins) in powers.iter_mut().zip(&frame.render) {
                *power = simd.load_complex(bins).power().store();
            }
            let bands = pool_bins(simd, &powers);
            *render_bands = bands;
            for (held, band) in held_render.iter_mut().zip(&bands) {
                *held = (simd.load(held) * RENDER_HOLD_FACTOR)
                    .max(simd.load(band))
                    .flush_to_zero()
                    .store();
            }
        });
    }

    /// Updates the short-term state, and computes the `features` unless the frame `is_skipped`.
    pub fn extract(&mut self, input: &PostFilterInput, is_skipped: bool, features: &mut Features) {
        let delay = &input.frame.delay;
        let has_estimate = delay.is_echo_possible && delay.lag_blocks.is_some();
        let context = SpectralContext {
            capture_peak: self.capture_peak.value(),
            estimate_peak: self.estimate_peak.value(),
            is_skipped,
            // The leakage is learned three times as fast at first.
            leakage_rate: if has_estimate {
                3.0 - 2.0 * self.lock_progress
            } else {
                0.0
            },
        };
        let estimate_energy = self.spectral.extract(input, context, features);
        if has_estimate {
            self.estimate_peak.update(estimate_energy);
            if estimate_energy > 0.02 * self.estimate_peak.value() {
                let erle = self.capture_energy
                    / (measure_energy(input.error) + db_to_power(-DYNAMIC_RANGE_DB));
                self.log_erle = smooth(self.log_erle, compute_log(erle), 0.01);
            }
        }
        if !is_skipped {
            self.extract_render_features(input.frame, &mut features.frame);
            features.frame.call = self.extract_call_features(input.frame);
        }
    }

    fn extract_render_features(&self, frame: &AnalyzedFrame, features: &mut FrameFeatures) {
        // The delay lies between two lags. Without even a hint, the newest frames are used.
        let lag = frame
            .delay
            .lag_blocks
            .or(frame.delay.hint.map(|hint| hint.lag_blocks))
            .unwrap_or(0)
            .min(MAX_DELAY_BLOCKS - 1);
        let peak = frame.state.render_peak.value();
        vectorized!(|simd| {
            let mut aligned = self.render_history.row(lag)[0];
            for (sum, earlier) in aligned.iter_mut().zip(&self.render_history.row(lag + 1)[0]) {
                *sum = (simd.load(sum) + simd.load(earlier)).store();
            }
            features.aligned_render = compress_powers(simd, &aligned, peak);
            features.held_render = compress_powers(simd, &self.held_render, peak);
        })
    }

    fn extract_call_features(&self, frame: &AnalyzedFrame) -> F32x16 {
        // Converts an energy to its value at 16 kHz.
        let scale = (160.0 / self.block_size as f32).powi(2);
        let values = [
            compute_log(scale * self.capture_peak.value()) / 8.0,
            compute_log(scale * frame.state.render_peak.value()) / 8.0,
            compute_log(self.estimate_peak.value() / self.capture_peak.value() + 1e-5) / 8.0,
            self.log_erle / 5.0,
            if frame.delay.lag_blocks.is_some() {
                1.0
            } else {
                -1.0 - 2.0 * self.search_progress
            },
            self.lock_progress,
            0.0, // Unused, but part of the weight file format.
            frame.delay.hint.map_or(0.0, |hint| hint.strength / 40.0),
        ];
        F32x16(std::array::from_fn(|lane| {
            values
                .get(lane)
                .map_or(0.0, |value| value.clamp(-FEATURE_LIMIT, FEATURE_LIMIT))
        }))
    }
}

/// Returns the energy below 8 kHz.
fn measure_energy(spectrum: &[Complex32x16]) -> f32 {
    spectrum_energy(&spectrum[..spectrum.len().min(BIN_VECTORS)])
}

fn compute_log(ratio: f32) -> f32 {
    (ratio + db_to_power(-DYNAMIC_RANGE_DB)).log2()
}
