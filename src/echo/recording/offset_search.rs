//! Finds the offset between the tracks of a recording when it is beyond the streaming delay range. It
//! runs the wide search over the whole allowed range, on audio that the forward pass has not reached.

use std::ops::Range;

use crate::Result;
use crate::dsp::{DelayLine, Fft};
use crate::echo::block::get_block_size;
use crate::echo::delay::candidate::{CandidateTracker, DelayCandidate, SIGNIFICANT_STRENGTH};
use crate::echo::delay::causality::Causality;
use crate::echo::delay::loopback::{AmbiguousPeak, NearEndLoopback};
use crate::echo::delay::wide_search::WideSearch;
use crate::echo::preprocess::dc_remover::DcRemover;
use crate::echo::recording::render_reader::RenderReader;
use crate::echo::recording::track::{Track, read_channels};
use crate::echo::render::delay_buffer::MAX_DELAY_BLOCKS;
use crate::echo::search_band::{Band, create_correlator};
use crate::echo::stft::Stft;

/// Frames per evaluation. At the largest drift, more would not add coherently.
const BATCH_FRAMES: usize = 24;
/// Significant evaluations that make a candidate. Over this many lags, chance gives a few.
const MIN_SIGNIFICANT_COUNT: u32 = 4;
/// A candidate is tested again after 8 s, because both tracks may hold one signal by chance.
const CONFIRMATION_BATCHES: usize = 33;
/// An earlier peak with this fraction of the best peak's strength may be another loudspeaker.
const MIN_RELATIVE_STRENGTH: f32 = 0.3;

pub struct OffsetQuery {
    /// The capture channel and blocks to search.
    pub channel: usize,
    pub blocks: Range<i64>,
    /// The delay lies within `radius_blocks` of `center_blocks`.
    pub center_blocks: i64,
    pub radius_blocks: i64,
    /// Delays, in samples, that are accepted without a causality test.
    pub causal_delays: Range<f64>,
    /// Delays, in blocks, that are rejected if the causality test is undecided.
    pub ambiguous_delay_blocks: Range<f64>,
}

/// Returns the delay of an echo between the tracks, in samples.
pub fn find_offset(
    capture: &dyn Track,
    render: &mut RenderReader,
    loopback: &mut NearEndLoopback,
    query: OffsetQuery,
) -> Result<Option<f64>> {
    let block_size = get_block_size(capture.rate());
    // Lag 0 is the shortest delay at which the tracks overlap.
    let min_delay_blocks = (query.center_blocks - query.radius_blocks)
        .max(query.blocks.start - render.frame_count() / block_size as i64 - 1);
    let lag_count =
        (query.center_blocks + query.radius_blocks + 1).min(query.blocks.end) - min_delay_blocks;
    if lag_count <= 0 {
        return Ok(None);
    }
    let mut search = OffsetSearch {
        capture,
        render,
        wide: WideSearch::new(0..lag_count as isize, BATCH_FRAMES),
        stft: Stft::new(block_size),
        correlator: create_correlator(),
        dc_remover: DcRemover::new(capture.rate()),
        capture_frame: DelayLine::new(2 * block_size),
        block_size,
        next_capture_block: query.blocks.start,
        next_render_block: (query.blocks.start - min_delay_blocks - lag_count).max(0),
        min_delay_blocks,
        lag_count: lag_count as isize,
        query,
    };
    Ok(search
        .find_delay_blocks(loopback)?
        .map(|delay_blocks| delay_blocks * block_size as f64))
}

struct OffsetSearch<'a, 'b> {
    capture: &'a dyn Track,
    render: &'a mut RenderReader<'b>,
    query: OffsetQuery,
    wide: WideSearch,
    stft: Stft,
    correlator: Fft,
    dc_remover: DcRemover,
    capture_frame: DelayLine,
    block_size: usize,
    next_capture_block: i64,
    next_render_block: i64,
    /// The delay of lag 0.
    min_delay_blocks: i64,
    lag_count: isize,
}

impl OffsetSearch<'_, '_> {
    fn find_delay_blocks(&mut self, loopback: &mut NearEndLoopback) -> Result<Option<f64>> {
        let mut tracker = CandidateTracker::default();
        while self.read_batch()? {
            self.wide.accumulate_batch(0..self.get_end_lag());
            let Some(best) = self.evaluate_lags(&mut tracker, 0..self.lag_count) else {
                continue;
            };
            if best.significant_count < MIN_SIGNIFICANT_COUNT || !best.is_significant() {
                continue;
            }
            if let Some(delay_blocks) = self.find_causal_delay() {
                return Ok(Some(delay_blocks));
            }
            let candidates = self.list_candidates(best);
            let age_blocks = best.significant_count * BATCH_FRAMES as u32;
            if self
                .select_echo(&candidates, age_blocks, loopback)
                .is_none()
            {
                continue;
            }
            (0..CONFIRMATION_BATCHES).try_for_each(|_| self.read_batch().map(drop))?;
            if let Some(delay_blocks) = self.select_echo(&candidates, 0, loopback) {
                return Ok(Some(delay_blocks));
            }
            self.wide.clear_correlation();
        }
        Ok(None)
    }

    /// Gives the search the next batch of both tracks. Returns false at the end of the query.
    fn read_batch(&mut self) -> Result<bool> {
        if self.next_capture_block >= self.query.blocks.end {
            return Ok(false);
        }
        let block_size = self.block_size;
        let mut spectrum = Band::default();
        let mut channels = Vec::new();
        read_channels(
            self.capture,
            self.next_capture_block * block_size as i64,
            BATCH_FRAMES * block_size,
            &mut channels,
        )?;
        for block in channels[self.query.channel].chunks(block_size) {
            self.dc_remover
                .process(block, self.capture_frame.advance(block_size));
            self.stft
                .analyze(self.capture_frame.as_slice(), &mut spectrum);
            self.wide.push_capture(&spectrum);
        }
        self.next_capture_block += BATCH_FRAMES as i64;

        let end_block = self.next_capture_block - self.min_delay_blocks;
        let mut samples = Vec::new();
        while let count @ 1.. = (end_block - self.next_render_block).min(BATCH_FRAMES as i64) {
            self.render.read_downmix(
                (self.next_render_block - 1) * block_size as i64,
                (count as usize + 1) * block_size,
                &mut samples,
            )?;
            for frame in samples.windows(2 * block_size).step_by(block_size) {
                self.stft.analyze(frame, &mut spectrum);
                self.wide.push_render(&spectrum);
            }
            self.next_render_block += count;
        }
        Ok(true)
    }

    /// Later lags reach back before the start of the render track.
    fn get_end_lag(&self) -> isize {
        self.lag_count.min(self.next_render_block as isize)
    }

    fn evaluate_lags(
        &mut self,
        tracker: &mut CandidateTracker,
        lags: Range<isize>,
    ) -> Option<DelayCandidate> {
        let lags = lags.start.clamp(0, self.get_end_lag())..lags.end.clamp(0, self.get_end_lag());
        let preferred_lag = (self.query.center_blocks - self.min_delay_blocks) as isize;
        tracker.evaluate(
            self.wide.correlation(),
            lags,
            Some(preferred_lag),
            &mut self.correlator,
        )
    }

    fn find_strong_peak(&mut self, lags: Range<isize>) -> Option<DelayCandidate> {
        self.evaluate_lags(&mut CandidateTracker::default(), lags)
            .filter(|candidate| candidate.strength() > SIGNIFICANT_STRENGTH)
    }

    /// Returns the delay of a strong peak that needs no causality test.
    fn find_causal_delay(&mut self) -> Option<f64> {
        let Range { start, end } = self.query.causal_delays;
        let convert_to_lag =
            |delay: f64| (delay / self.block_size as f64 - self.min_delay_blocks as f64) as isize;
        let candidate = self.find_strong_peak(convert_to_lag(start)..convert_to_lag(end))?;
        let delay_blocks = candidate.peak.blocks + self.min_delay_blocks as f64;
        (start..end)
            .contains(&(delay_blocks * self.block_size as f64))
            .then_some(delay_blocks)
    }

    /// Lists `best` and its neighbors, earliest first. An earlier peak may be another loudspeaker. A
    /// later one is the echo if `best` is returned near-end speech.
    fn list_candidates(&mut self, best: DelayCandidate) -> Vec<AmbiguousPeak> {
        let lag = best.peak.lag;
        let earlier = self.find_strong_peak(lag - MAX_DELAY_BLOCKS as isize..lag - 2);
        let earlier =
            earlier.filter(|earlier| earlier.strength() > MIN_RELATIVE_STRENGTH * best.strength());
        let later = self.find_strong_peak(lag + 3..lag + MAX_DELAY_BLOCKS as isize);
        let describe_peak = |DelayCandidate { peak, .. }| AmbiguousPeak {
            peak,
            features: self.wide.measure_causality_features(peak.lag),
            delay_blocks: peak.blocks + self.min_delay_blocks as f64,
        };
        [earlier, Some(best), later]
            .into_iter()
            .flatten()
            .map(describe_peak)
            .collect()
    }

    /// Returns the delay of the first of `candidates` that is an echo.
    fn select_echo(
        &self,
        candidates: &[AmbiguousPeak],
        age_blocks: u32,
        loopback: &mut NearEndLoopback,
    ) -> Option<f64> {
        let is_echo = |candidate: &&AmbiguousPeak| match loopback.classify_peak(
            self.wide.levels(),
            **candidate,
            age_blocks,
        ) {
            Some(causality) => causality == Causality::Echo,
            None => !self
                .query
                .ambiguous_delay_blocks
                .contains(&candidate.delay_blocks),
        };
        candidates
            .iter()
            .find(is_echo)
            .map(|candidate| candidate.delay_blocks)
    }
}
