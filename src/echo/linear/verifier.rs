//! Scores candidate delays for the delay controller: filters the render signal at the candidate delay
//! with known weights, and compares the result with the latest capture blocks.

use std::f32::consts::PI;

use num_complex::Complex32;

use crate::adapt::kalman::Path;
use crate::dsp::gcc_phat::find_correlation_peak;
use crate::dsp::{Fft, History};
use crate::echo::level::db_to_power;
use crate::echo::linear::checkpoint::EchoPathCheckpoint;
use crate::echo::linear::convergence::CANCELLING_ERLE_DB;
use crate::echo::linear::direct_path::{DirectSound, find_strongest_tap, get_direct_partition};
use crate::echo::linear::render_history::{Direction, RenderHistory};
use crate::echo::path::delay::EchoPathDelay;
use crate::echo::path::verifier::{DelayScore, PathVerifier, WeightSource};
use crate::echo::render::delay_buffer::RenderDelayBuffer;
use crate::echo::search_band::{BAND_VECTORS, BIN_COUNT, Band, create_correlator, whiten};
use crate::kernel::level::spectrum_energy;
use crate::kernel::spectral::{add_correlation, add_product};

/// Capture blocks compared. More would reach back before a jump.
const COMPARED_BLOCKS: usize = 10;
/// Later partitions hold too little energy to change a phase.
const COMPARED_PARTITIONS: usize = 12;
/// The echo gain is out of range if it is this far above the filter's gain, or twice as far below
/// the initial gain, as when a headset is unplugged or plugged in.
const MAX_GAIN_INCREASE_DB: f32 = 15.0;

pub struct VerifierScratch {
    shifted_render: RenderHistory,
    correlator: Fft,
}

impl VerifierScratch {
    pub fn new(channel_count: usize, block_size: usize) -> Self {
        let row_count = COMPARED_BLOCKS + COMPARED_PARTITIONS;
        Self {
            shifted_render: RenderHistory::new(
                channel_count,
                row_count,
                BAND_VECTORS,
                block_size,
                Direction::Forward,
            ),
            correlator: create_correlator(),
        }
    }
}

/// A read-only view of the linear stage.
pub struct FilterVerifier<'a> {
    pub filters: &'a [Path],
    pub initial_gains: &'a [f32],
    pub checkpoint: &'a EchoPathCheckpoint,
    pub descends_from_checkpoint: bool,
    pub capture: &'a History<f32>,
    pub render_history: &'a RenderHistory,
    pub render: &'a RenderDelayBuffer,
    pub scratch: &'a mut VerifierScratch,
    pub fft: &'a mut Fft,
}

impl PathVerifier for FilterVerifier<'_> {
    fn score_delay(
        &mut self,
        paths: &[EchoPathDelay],
        delta_samples: f64,
        source: WeightSource,
    ) -> DelayScore {
        let filters = match source {
            WeightSource::Checkpoint => &self.checkpoint.filters,
            WeightSource::LastVerified if self.descends_from_checkpoint => &self.checkpoint.filters,
            WeightSource::LastVerified | WeightSource::Adapted => self.filters,
        };
        let VerifierScratch {
            shifted_render,
            correlator,
        } = self.scratch;
        shifted_render.reload(self.render, paths, delta_samples, self.fft);
        let comparison =
            Comparison::new(filters, shifted_render, self.capture, self.fft, correlator);
        let shift_blocks = find_correlation_peak(&comparison.whitened_cross_spectrum, correlator).0;
        DelayScore {
            delta_samples: delta_samples + shift_blocks * self.fft.block() as f64,
            coherence: comparison.compute_coherence(shift_blocks as f32),
            error_ratio: comparison.compute_error_ratio(shift_blocks as f32),
        }
    }

    fn measure_coherence(&mut self) -> f32 {
        Comparison::new(
            self.filters,
            self.render_history,
            self.capture,
            self.fft,
            &mut self.scratch.correlator,
        )
        .compute_coherence(0.0)
    }

    fn is_gain_out_of_range(&mut self, index: usize, path: &EchoPathDelay) -> bool {
        let inputs = self.render_history.get_input_range(index);
        let partition = get_direct_partition(path, self.fft.block());
        let render = &self.render_history.spectra()[inputs.clone()];
        let sound = DirectSound::measure(
            &self.filters[inputs],
            partition,
            render,
            self.capture,
            self.fft,
        );
        let is_too_strong = sound.gain > db_to_power(MAX_GAIN_INCREASE_DB) * sound.filter_gain;
        let is_too_weak =
            sound.gain < db_to_power(-2.0 * MAX_GAIN_INCREASE_DB) * self.initial_gains[index];
        // The gain is reliable only if cancelling the direct sound would count as cancelling.
        let is_dominant = 1.0 - sound.capture_ratio < db_to_power(-CANCELLING_ERLE_DB);
        (is_too_strong || is_too_weak) && is_dominant
    }

    fn find_direct_offset(&mut self, index: usize) -> f64 {
        let filters = &self.filters[self.render_history.get_input_range(index)];
        find_strongest_tap(filters, &mut self.scratch.correlator).max(0.0) * self.fft.block() as f64
    }

    fn get_checkpoint_delay(&self) -> Option<EchoPathDelay> {
        self.checkpoint.delay
    }
}

/// Sums over the compared blocks, of an echo estimate against the capture signal.
#[derive(Default)]
struct Comparison {
    cross_spectrum: Band,
    whitened_cross_spectrum: Band,
    estimate_energy: f32,
    capture_energy: f32,
}

impl Comparison {
    fn new(
        filters: &[Path],
        render: &RenderHistory,
        capture: &History<f32>,
        fft: &mut Fft,
        correlator: &mut Fft,
    ) -> Self {
        let mut sums = Self::default();
        let half_length = correlator.block();
        for (age, block) in capture.iter().enumerate().take(COMPARED_BLOCKS) {
            let mut capture = Band::default();
            fft.forward_padded(block, &mut capture);
            let mut estimate = Band::default();
            for (path, input) in filters.iter().zip(render.spectra()) {
                for partition in 0..COMPARED_PARTITIONS {
                    add_product(
                        &mut estimate,
                        path.filter.partition(partition),
                        input.row(age + partition),
                    );
                }
            }
            // Overlap-save: only the second half of the frame is valid.
            correlator.inverse(&estimate)[..half_length].fill(0.0);
            correlator.transform(&mut estimate);
            add_correlation(&mut sums.cross_spectrum, &estimate, &capture);
            add_correlation(
                &mut sums.whitened_cross_spectrum,
                &whiten(&estimate),
                &whiten(&capture),
            );
            sums.estimate_energy += spectrum_energy(&estimate);
            sums.capture_energy += spectrum_energy(&capture);
        }
        sums
    }

    fn compute_coherence(&self, shift_blocks: f32) -> f32 {
        evaluate_correlation(&self.whitened_cross_spectrum, shift_blocks)
            / (BIN_COUNT * COMPARED_BLOCKS) as f32
    }

    fn compute_error_ratio(&self, shift_blocks: f32) -> f32 {
        let removed_energy =
            2.0 * evaluate_correlation(&self.cross_spectrum, shift_blocks) - self.estimate_energy;
        1.0 - removed_energy / (self.capture_energy + 1e-20)
    }
}

/// Evaluates the inverse transform of `cross_spectrum` at one lag.
fn evaluate_correlation(cross_spectrum: &Band, lag_blocks: f32) -> f32 {
    let rotation = Complex32::cis(PI * lag_blocks);
    let mut phase = Complex32::ONE;
    let mut sum = 0.0;
    for (re, im) in cross_spectrum
        .iter()
        .flat_map(|bins| bins.re.0.into_iter().zip(bins.im.0))
    {
        sum = sum + re * phase.re - im * phase.im;
        phase *= rotation;
    }
    sum
}
