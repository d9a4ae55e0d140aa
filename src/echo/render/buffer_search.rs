//! Searches the whole ring buffer for the latest capture audio with GCC-PHAT, one section per block.
//! It finds an echo that is outside the delay buffer: after a stall, or when queued audio plays late.

use std::ops::RangeInclusive;

use crate::dsp::gcc_phat::GccPhat;
use crate::dsp::phasors::Phasors;
use crate::dsp::{DelayLine, Fft};
use crate::echo::block::BLOCKS_PER_SECOND;
use crate::echo::render::delay_buffer::downmix_channels;
use crate::echo::render::ring_buffer::RingReader;
use crate::echo::render::speaker_half::RETENTION_S;
use crate::echo::search_band::{BIN_COUNT, Band, compute_phasors, create_correlator};
use crate::echo::stft::Stft;
use crate::kernel::Complex32x16;

/// Length of the capture excerpt that is searched for. All but two frames must hold uncancelled audio.
const EXCERPT_FRAMES: usize = 12;
const SECTION_BLOCKS: usize = 256;
/// Sections searched after the start position. The retained audio before it is searched next.
const FORWARD_SECTIONS: i64 = 15;
/// Phase coherence of a match that needs no confirmation while the echo is lost.
const CERTAIN_COHERENCE: f32 = 0.45;
/// Phase coherence of a match that a second excerpt must confirm.
const MIN_COHERENCE: f32 = 0.25;
/// Each failed search doubles the interval to the next. With a headset, all searches fail.
const BACKOFF_BLOCKS: RangeInclusive<u32> = 4..=800;

/// A search in progress.
#[derive(Clone, Copy)]
struct Scan {
    origin: i64,
    next_section: i64,
    elapsed_blocks: u32,
}

struct SectionMatch {
    /// From the end of the excerpt to the end of the section.
    lag_blocks: f64,
    coherence: f32,
}

pub struct RenderBufferSearch {
    block_size: usize,
    /// The latest whitened capture frames.
    capture: DelayLine<Phasors>,
    /// One bit per frame, set if it holds uncancelled audio.
    uncancelled_mask: u32,
    excerpt: Vec<Phasors>,
    scan: Option<Scan>,
    /// The unconfirmed ring buffer position of the current echo.
    candidate: Option<f64>,
    backoff_blocks: u32,
    blocks_to_next_scan: u32,
    stft: Stft,
    /// One frame of each render channel, and their downmix.
    channel_frames: Vec<Vec<f32>>,
    frame: Vec<f32>,
    section: Vec<Phasors>,
    correlation: GccPhat,
    correlator: Fft,
}

impl RenderBufferSearch {
    pub fn new(channel_count: usize, block_size: usize) -> Self {
        Self {
            block_size,
            capture: DelayLine::new(EXCERPT_FRAMES),
            uncancelled_mask: 0,
            excerpt: vec![Phasors::default(); EXCERPT_FRAMES],
            scan: None,
            candidate: None,
            backoff_blocks: 0,
            blocks_to_next_scan: 0,
            stft: Stft::new(block_size),
            channel_frames: vec![vec![0.0; 2 * block_size]; channel_count],
            frame: vec![0.0; 2 * block_size],
            section: vec![Phasors::default(); SECTION_BLOCKS + EXCERPT_FRAMES],
            correlation: GccPhat::new(0..SECTION_BLOCKS as isize),
            correlator: create_correlator(),
        }
    }

    /// Abandons the search, because the echo is being cancelled.
    pub fn reset(&mut self) {
        self.uncancelled_mask = 0;
        self.scan = None;
        self.candidate = None;
        self.backoff_blocks = 0;
        self.blocks_to_next_scan = 0;
    }

    /// Whether no recent frame has held uncancelled audio.
    pub fn is_capture_quiet(&self) -> bool {
        self.uncancelled_mask == 0
    }

    pub fn push_capture(&mut self, spectrum: &[Complex32x16], has_uncancelled_audio: bool) {
        self.capture.advance(1)[0] = compute_phasors(spectrum);
        self.uncancelled_mask = self.uncancelled_mask << 1 | u32::from(has_uncancelled_audio);
        self.blocks_to_next_scan = self.blocks_to_next_scan.saturating_sub(1);
        if let Some(position) = &mut self.candidate {
            *position += self.block_size as f64;
        }
        if let Some(scan) = &mut self.scan {
            scan.elapsed_blocks += 1;
        }
    }

    /// Starts a scan around `position`, if none is running, one is due, and there is audio to find.
    pub fn request_scan(&mut self, position: i64) {
        let frame_count = (self.uncancelled_mask << (32 - EXCERPT_FRAMES)).count_ones() as usize;
        if self.scan.is_none() && frame_count + 2 >= EXCERPT_FRAMES && self.blocks_to_next_scan == 0
        {
            self.excerpt.copy_from_slice(self.capture.as_slice());
            let origin = self.candidate.map_or(position, |position| position as i64);
            self.scan = Some(Scan {
                origin,
                next_section: 0,
                elapsed_blocks: 0,
            });
        }
    }

    /// Searches one section. Returns the ring buffer position whose echo ends the latest capture block.
    pub fn continue_scan(&mut self, ring: &mut RingReader, is_echo_lost: bool) -> Option<f64> {
        let scan = self.scan.take()?;
        let stored = ring.load_range();
        let length = (SECTION_BLOCKS * self.block_size) as i64;
        let get_end = |section: i64| {
            let offset = if section < FORWARD_SECTIONS {
                section
            } else {
                FORWARD_SECTIONS - 1 - section
            };
            scan.origin + length / 2 + length * offset
        };
        let backward_sections = (RETENTION_S * BLOCKS_PER_SECOND).div_ceil(SECTION_BLOCKS) as i64;
        let section = (scan.next_section..FORWARD_SECTIONS + backward_sections).find(|&section| {
            get_end(section) > stored.start && get_end(section) - length < stored.end
        });
        let Some(section) = section else {
            self.backoff_blocks =
                (2 * self.backoff_blocks).clamp(*BACKOFF_BLOCKS.start(), *BACKOFF_BLOCKS.end());
            self.blocks_to_next_scan = self.backoff_blocks;
            return None;
        };

        let candidate = self.candidate.take();
        let best = self.match_section(ring, get_end(section));
        if best.coherence <= MIN_COHERENCE {
            self.scan = Some(Scan {
                next_section: section + 1,
                ..scan
            });
            return None;
        }
        let block_size = self.block_size as f64;
        let position = get_end(section) as f64
            + (f64::from(scan.elapsed_blocks) - best.lag_blocks) * block_size;
        let is_confirmed = (is_echo_lost && best.coherence > CERTAIN_COHERENCE)
            || candidate.is_some_and(|candidate| (candidate - position).abs() < block_size);
        // The second excerpt must hold another syllable.
        self.blocks_to_next_scan = (2 * EXCERPT_FRAMES as u32).saturating_sub(scan.elapsed_blocks);
        self.candidate = (!is_confirmed).then_some(position);
        is_confirmed.then_some(position)
    }

    fn match_section(&mut self, ring: &mut RingReader, end: i64) -> SectionMatch {
        let mut band = Band::default();
        for (age, phasors) in self.section.iter_mut().rev().enumerate() {
            let start = end - ((age + 2) * self.block_size) as i64;
            for (channel, frame) in self.channel_frames.iter_mut().enumerate() {
                ring.read(channel, start, frame);
            }
            downmix_channels(
                self.channel_frames.iter().map(Vec::as_slice),
                &mut self.frame,
            );
            self.stft.analyze(&self.frame, &mut band);
            *phasors = compute_phasors(&band);
        }
        let lags = 0..SECTION_BLOCKS as isize;
        self.correlation.add(
            lags.clone(),
            [&self.section, &self.excerpt],
            EXCERPT_FRAMES,
            0.0,
        );
        let peak = self.correlation.refine_peak(
            self.correlation.find_best_lag(lags, None),
            &mut self.correlator,
        );
        SectionMatch {
            lag_blocks: peak.blocks,
            coherence: self.correlation.get_peak_height(peak) / (BIN_COUNT * EXCERPT_FRAMES) as f32,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::render::ring_buffer::create_ring_buffer;
    use crate::echo::test_signals::{BLOCK_SIZE, compute_spectra, generate_noise};

    fn find_position(render: &[f32], capture: &[f32]) -> Option<f64> {
        let (mut writer, mut ring) = create_ring_buffer(16_000, 1);
        writer.reserve(render.len());
        writer.write(0, 0, render);
        writer.set_end(render.len() as i64);
        let mut search = RenderBufferSearch::new(1, BLOCK_SIZE);
        compute_spectra(capture)
            .iter()
            .zip(2..)
            .find_map(|(spectrum, end_block)| {
                search.push_capture(spectrum, true);
                search.request_scan(0);
                let position = search.continue_scan(&mut ring, false)?;
                Some(position - (end_block * BLOCK_SIZE) as f64)
            })
    }

    #[test]
    fn finds_capture_audio_far_ahead_and_rejects_unrelated_audio() {
        let render = generate_noise(200_000, 1);
        let position = find_position(&render, &render[150_037..]).unwrap();
        assert!((position - 150_037.0).abs() < 1.0, "position {position}");
        assert_eq!(find_position(&render, &generate_noise(16_000, 2)), None);
    }
}
