//! The backward pass of a two-filter smoother: the linear filter, run through a segment in reverse time.
//! On each side of an echo path change, one of the two passes has converged.
//!
//! It needs no delay search. Wherever it does worse than the forward pass, it restarts from that pass's snapshot.

use crate::Result;
use crate::dsp::copy_padded;
use crate::echo::block::{get_block_size, get_lookahead};
use crate::echo::config::Mode;
use crate::echo::delay::controller::TAIL_BLOCKS;
use crate::echo::delay::estimate::{DelayEstimate, LockStatus};
use crate::echo::level::SILENCE_PEAK;
use crate::echo::linear::convergence::ConvergenceState;
use crate::echo::linear::filter::PARTITION_COUNT;
use crate::echo::linear::output::LinearOutput;
use crate::echo::linear::render_history::Direction;
use crate::echo::linear::subtractor::{AdaptationMode, LinearInput, Subtractor};
use crate::echo::path::delay::{EchoPathDelay, MAX_PATHS};
use crate::echo::recording::render_reader::RenderReader;
use crate::echo::recording::segment::{CHUNK_BLOCKS, ChunkState, Segment};
use crate::echo::recording::smoother::Smoother;
use crate::echo::recording::track::Track;
use crate::echo::render::delay_buffer::{MAX_DELAY_BLOCKS, ReadPosition, RenderDelayBuffer};
use crate::echo::stft::Stft;
use crate::kernel::Complex32x16;
use crate::kernel::level::peak;

/// How far the reversed render signal is read ahead.
const READ_AHEAD_BLOCKS: usize = MAX_DELAY_BLOCKS + TAIL_BLOCKS;
/// The pass restarts if its error exceeds the forward pass's by this much, as a mean over a chunk's bins.
/// The margin is a tenth of this if their delays differ, and four times this if the forward lock is recent.
const RESTART_MARGIN_DB: f32 = 1.0;
const SAME_DELAY_BLOCKS: f64 = 0.025;
/// Interval at which drift corrections are applied to the render history.
const ROTATION_INTERVAL_BLOCKS: usize = 3;

pub struct BackwardPass<'a> {
    render_reader: RenderReader<'a>,
    render: RenderDelayBuffer,
    /// The render offset of the snapshot that the pass last started from.
    render_offset: Option<i64>,
    paths: Vec<EchoPathDelay>,
    /// For each path, the corrections in blocks that the render history lacks.
    pending_corrections: [ReadPosition; MAX_PATHS],
    adapted_blocks: usize,
    silent_blocks: usize,
    stft: Stft,
    subtractor: Subtractor,
    smoother: Smoother,
    /// The latest frame and its spectrum, in reverse time.
    capture_frame: Vec<f32>,
    capture_spectrum: Vec<Complex32x16>,
    output: LinearOutput,
}

impl<'a> BackwardPass<'a> {
    pub fn new(render: &'a dyn Track, sample_rate: u32, mode: Mode) -> Self {
        let block_size = get_block_size(sample_rate);
        let mut stft = Stft::new(block_size);
        Self {
            render_reader: RenderReader::new(render, sample_rate),
            render: RenderDelayBuffer::new(render.channels(), block_size, 0),
            render_offset: None,
            paths: Vec::new(),
            pending_corrections: Default::default(),
            adapted_blocks: 0,
            silent_blocks: 0,
            subtractor: Subtractor::new(render.channels(), Direction::Backward, mode, stft.fft()),
            smoother: Smoother::new(stft.fft()),
            capture_frame: vec![0.0; 2 * block_size],
            capture_spectrum: stft.fft().create_spectrum(),
            output: LinearOutput::new(block_size),
            stft,
        }
    }

    /// Combines the backward estimate with each frame of `segment`.
    pub fn smooth_segment(&mut self, segment: &mut Segment) -> Result<()> {
        self.paths.clear();
        self.render_offset = None;
        let mut excess_db = 0.0;
        for chunk_index in (0..segment.chunks().len()).rev() {
            let end_frame = segment.frames().len().min((chunk_index + 1) * CHUNK_BLOCKS);
            if self.needs_restart(segment, chunk_index, excess_db) {
                self.restart(
                    &segment.chunks()[chunk_index],
                    segment.first_block + end_frame as i64,
                )?;
                self.filter_frame(segment, end_frame);
            }
            excess_db = match self.render_offset {
                Some(offset) => self.smooth_chunk(segment, chunk_index, offset)?,
                None => 0.0,
            };
        }
        Ok(())
    }

    fn needs_restart(&self, segment: &Segment, chunk_index: usize, excess_db: f32) -> bool {
        let delay = segment.get_chunk_delay(chunk_index);
        let margin_scale = if !self.has_same_delays(&segment.chunks()[chunk_index]) {
            0.1
        } else if delay.status == LockStatus::Locked && delay.is_recent {
            4.0
        } else {
            1.0
        };
        (self.paths.is_empty() && delay.status != LockStatus::Lost)
            || excess_db > margin_scale * RESTART_MARGIN_DB
    }

    /// Returns the mean excess of the backward error over the forward error, in dB.
    fn smooth_chunk(
        &mut self,
        segment: &mut Segment,
        chunk_index: usize,
        render_offset: i64,
    ) -> Result<f32> {
        let block_size = self.render.block_size();
        let frames = chunk_index * CHUNK_BLOCKS
            ..segment.frames().len().min((chunk_index + 1) * CHUNK_BLOCKS);
        let start =
            self.get_render_position(segment.first_block + frames.start as i64, render_offset);
        self.render_reader
            .read_reversed(start, frames.len() * block_size)?;
        let forward_offset = segment.chunks()[chunk_index].render_offset;
        let mut excess_db = 0.0;
        for (step, frame_index) in frames.rev().enumerate() {
            self.render_reader
                .append_to(step * block_size..(step + 1) * block_size, &mut self.render);
            self.paths
                .iter_mut()
                .for_each(|path| path.advance(block_size));
            self.smoother.reverse_spectrum(
                &segment.frames()[frame_index].analysis.capture,
                &mut self.capture_spectrum,
            );
            let has_estimate = self.filter_frame(segment, frame_index);
            let frame = &mut segment.frames_mut()[frame_index];
            if has_estimate {
                excess_db += self.smoother.combine(frame, &self.output) / CHUNK_BLOCKS as f32;
            }
            let forward = frame.analysis.delay;
            if !forward.status.is_confirmed() || self.smoother.prefers_backward() {
                frame.analysis.delay = self.create_estimate(&forward, forward_offset, has_estimate);
                frame.analysis.state.echo_presence = 1.0;
            }
        }
        Ok(excess_db)
    }

    /// Returns the position of the newest reversed render sample, for the frame that ends with `block`.
    fn get_render_position(&self, block: i64, render_offset: i64) -> i64 {
        (block - 1 - READ_AHEAD_BLOCKS as i64) * self.render.block_size() as i64 + render_offset
    }

    /// Converts a path from one direction to the other. Each reads where the other has its last tap.
    fn reverse_path(&self, path: &EchoPathDelay) -> EchoPathDelay {
        let block_size = self.render.block_size() as f64;
        let lookahead = get_lookahead(self.render.block_size()) as f64;
        let drift_samples = path.drift * (TAIL_BLOCKS as f64 * block_size - lookahead);
        let read_delay = (READ_AHEAD_BLOCKS - PARTITION_COUNT) as f64 * block_size
            + lookahead
            + 1.0
            + drift_samples
            - path.read_delay;
        EchoPathDelay {
            read_delay,
            ..*path
        }
    }

    fn has_same_delays(&self, chunk: &ChunkState) -> bool {
        let tolerance = SAME_DELAY_BLOCKS * self.render.block_size() as f64;
        let offset_change = (chunk.render_offset - self.render_offset.unwrap_or(0)) as f64;
        let mut pairs = self.paths.iter().zip(&chunk.paths);
        pairs.all(|(backward, forward)| {
            (self.reverse_path(backward).read_delay + offset_change - forward.read_delay).abs()
                < tolerance
        })
    }

    /// Starts from the snapshot of `chunk`, at the frame after it, which ends with `block`.
    fn restart(&mut self, chunk: &ChunkState, block: i64) -> Result<()> {
        let reverse_next = |mut path: EchoPathDelay| {
            path.advance(self.render.block_size());
            self.reverse_path(&path)
        };
        self.paths = chunk.paths.iter().copied().map(reverse_next).collect();
        let render_offset = (!self.paths.is_empty()).then_some(chunk.render_offset);
        if render_offset.is_some() && render_offset != self.render_offset {
            let length = self.render.capacity();
            self.render_reader
                .read_reversed(self.get_render_position(block, chunk.render_offset), length)?;
            self.render_reader.append_to(0..length, &mut self.render);
        }
        self.render_offset = render_offset;
        self.silent_blocks = 0;
        self.pending_corrections = Default::default();
        self.subtractor.load_reversed_snapshot(
            &chunk.filters,
            &self.paths,
            &self.render,
            self.stft.fft(),
        );
        Ok(())
    }

    /// Filters one frame, which may be the one after the segment. Returns whether there is an estimate.
    fn filter_frame(&mut self, segment: &Segment, frame_index: usize) -> bool {
        let is_active = |path: &EchoPathDelay| {
            (0..self.render.channel_count()).any(|channel| {
                peak(self.render.get_block(channel, path.read_delay as usize)) > SILENCE_PEAK
            })
        };
        self.silent_blocks = if self.paths.iter().any(is_active) {
            0
        } else {
            self.silent_blocks + 1
        };
        let is_echo_possible = self.silent_blocks < TAIL_BLOCKS;

        let start = frame_index * self.render.block_size();
        copy_padded(
            &segment.dc_free_capture,
            start as i64,
            &mut self.capture_frame,
        );
        self.capture_frame.reverse();
        let input = LinearInput {
            capture_frame: &self.capture_frame,
            capture_spectrum: &self.capture_spectrum,
            render: &self.render,
            paths: if is_echo_possible { &self.paths } else { &[] },
            mode: segment.frames()[frame_index.saturating_sub(1)].mode,
        };
        let has_estimate = is_echo_possible && input.mode != AdaptationMode::Bypass;
        self.subtractor
            .process(&input, &mut self.stft, &mut self.output);
        if self.output.convergence != ConvergenceState::Inactive {
            self.track_delays();
        }
        has_estimate
    }

    /// A render block reaches the direct sound only one filter length after it is read, so a drift
    /// correction must also rotate the history.
    fn track_delays(&mut self) {
        self.adapted_blocks += 1;
        for (index, (path, pending)) in self
            .paths
            .iter_mut()
            .zip(&mut self.pending_corrections)
            .enumerate()
        {
            let correction = path
                .drift_estimator
                .update(self.output.paths[index].timing_error, path.drift);
            let drift_change = correction.drift - path.drift;
            path.drift = correction.drift;
            path.read_delay += (correction.delay_blocks + drift_change * PARTITION_COUNT as f64)
                * self.render.block_size() as f64;
            pending.delay += correction.delay_blocks;
            pending.drift += drift_change;
            if self.adapted_blocks.is_multiple_of(ROTATION_INTERVAL_BLOCKS) {
                let ReadPosition { delay, drift } = std::mem::take(pending);
                self.subtractor
                    .delay_render_history(index, delay as f32, drift as f32);
            }
        }
    }

    /// Describes the backward pass's echo in the terms of the forward pass.
    fn create_estimate(
        &self,
        forward: &DelayEstimate,
        forward_offset: i64,
        has_estimate: bool,
    ) -> DelayEstimate {
        let block_size = self.render.block_size();
        let path = self.reverse_path(&self.paths[0]);
        let delay = path.echo_delay() - self.render_offset.unwrap_or(0) as f64;
        DelayEstimate {
            status: LockStatus::Locked,
            is_echo_possible: forward.is_echo_possible || has_estimate,
            lag_blocks: Some((delay + forward_offset as f64) as usize / block_size),
            echo: Some(ReadPosition {
                delay: delay - get_lookahead(block_size) as f64,
                drift: path.drift,
            }),
            mismatch: forward.mismatch,
            ..DelayEstimate::default()
        }
    }
}
