//! GCC-PHAT over one second of delays around the echo. Its time constant is short enough to detect a
//! delay jump in 70 ms, and to keep a large drift from smearing the peak.

use bytemuck::cast_slice_mut;

use crate::dsp::Fft;
use crate::dsp::gcc_phat::GccPhat;
use crate::dsp::phasors::Phasors;
use crate::echo::block::BLOCKS_PER_SECOND;
use crate::echo::delay::candidate::{CandidateTracker, DelayCandidate};
use crate::echo::render::delay_buffer::MAX_DELAY_BLOCKS;
use crate::echo::search_band::{BIN_COUNT, Band, whiten};
use crate::kernel::Complex32x16;

/// The wide search detects an early echo with a lead of up to this too.
pub const FINE_RANGE_BLOCKS: usize = BLOCKS_PER_SECOND + 4;
/// The most frames that either search adds at once.
pub const BATCH_FRAMES: usize = 4;
const FORGETTING_FACTOR: f32 = 0.9;

pub struct HighestPeak {
    pub lag_blocks: f64,
    /// Phase coherence, scaled so that its chance level does not depend on the number of frames.
    pub coherence: f32,
}

pub struct FineSearch {
    correlation: GccPhat,
    /// The lag of the first sum.
    first_lag: usize,
    tracker: CandidateTracker,
    /// Whitened capture frames, of which `pending_count` have not been added yet.
    pending: [Band; BATCH_FRAMES],
    pending_count: usize,
}

impl FineSearch {
    pub fn new() -> Self {
        Self {
            correlation: GccPhat::new(0..FINE_RANGE_BLOCKS as isize),
            first_lag: 0,
            tracker: CandidateTracker::default(),
            pending: Default::default(),
            pending_count: 0,
        }
    }

    /// Recenters the range if `lag` is outside its middle half.
    pub fn center_on(&mut self, lag: usize) {
        let first_lag = lag
            .saturating_sub(FINE_RANGE_BLOCKS / 2)
            .min(MAX_DELAY_BLOCKS - FINE_RANGE_BLOCKS);
        let is_central =
            lag.abs_diff(self.first_lag + FINE_RANGE_BLOCKS / 2) <= FINE_RANGE_BLOCKS / 4;
        if !is_central && first_lag != self.first_lag {
            self.first_lag = first_lag;
            self.correlation.clear();
        }
    }

    /// Buffers a capture frame. Frames are added in batches, because loading the sums dominates the cost.
    pub fn push_capture(&mut self, spectrum: &[Complex32x16]) {
        self.pending_count %= BATCH_FRAMES;
        for value in cast_slice_mut::<_, f32>(&mut self.pending[..self.pending_count]) {
            *value *= FORGETTING_FACTOR;
        }
        self.pending[self.pending_count] = whiten(spectrum);
        self.pending_count += 1;
    }

    /// Skips a frame. The pending frames would be misaligned, so they are discarded.
    pub fn skip_frame(&mut self) {
        self.pending_count = 0;
    }

    pub fn clear(&mut self) {
        self.skip_frame();
        self.correlation.clear();
    }

    /// Correlates the pending frames with the whitened `render` frames.
    pub fn accumulate_pending(&mut self, render: &[Phasors]) {
        let frame_count = std::mem::take(&mut self.pending_count);
        let mut capture = [Phasors::default(); BATCH_FRAMES];
        for (phasors, band) in capture.iter_mut().zip(&self.pending[..frame_count]) {
            *phasors = Phasors::quantize(band);
        }
        let signals = [
            &render[..render.len() - self.first_lag],
            &capture[..frame_count],
        ];
        let decay = FORGETTING_FACTOR.powi(frame_count as i32);
        self.correlation
            .add(0..FINE_RANGE_BLOCKS as isize, signals, frame_count, decay);
    }

    /// Evaluates every lag, `frame_count` frames after `clear`.
    pub fn find_highest_peak(&self, frame_count: u32, correlator: &mut Fft) -> HighestPeak {
        let peaks = (0..FINE_RANGE_BLOCKS as isize).map(|lag| {
            let peak = self.correlation.refine_peak((lag, 0.0), correlator);
            (peak.blocks, self.correlation.get_peak_height(peak))
        });
        let (lag_blocks, height) = peaks
            .max_by(|(_, a), (_, b)| a.total_cmp(b))
            .unwrap_or_default();
        let variance = (1.0 - FORGETTING_FACTOR.powi(2 * frame_count as i32))
            / (1.0 - FORGETTING_FACTOR.powi(2));
        HighestPeak {
            lag_blocks: lag_blocks + self.first_lag as f64,
            coherence: height / variance.sqrt() / BIN_COUNT as f32,
        }
    }

    /// Returns the best candidate. Its `peak.lag` indexes the sums, and `peak.blocks` is the whole lag.
    pub fn evaluate(&mut self, correlator: &mut Fft) -> Option<DelayCandidate> {
        let mut candidate = self.tracker.evaluate(
            &self.correlation,
            0..FINE_RANGE_BLOCKS as isize,
            None,
            correlator,
        )?;
        candidate.peak.blocks += self.first_lag as f64;
        Some(candidate)
    }
}
