//! The analysis of 15 to 40 s of one capture channel. Segments are reused, to avoid allocation.

use crate::echo::delay::estimate::{DelayEstimate, LockStatus};
use crate::echo::frame::AnalyzedFrame;
use crate::echo::linear::snapshot::FilterSnapshot;
use crate::echo::linear::subtractor::AdaptationMode;
use crate::echo::path::delay::EchoPathDelay;
use crate::kernel::F32x16;

/// Blocks between two snapshots of the filters.
pub const CHUNK_BLOCKS: usize = 25;

pub struct SegmentFrame {
    pub analysis: AnalyzedFrame,
    pub mode: AdaptationMode,
    /// PSD of the difference between the forward and backward estimates. Empty without a backward pass.
    pub disagreement: Vec<F32x16>,
}

/// The state of the forward pass at the end of a chunk.
#[derive(Default)]
pub struct ChunkState {
    pub render_offset: i64,
    pub paths: Vec<EchoPathDelay>,
    pub filters: FilterSnapshot,
}

#[derive(Default)]
pub struct Segment {
    pub channel: usize,
    pub first_block: i64,
    pub capture: Vec<f32>,
    /// The capture signal without DC. It starts one block before `capture`.
    pub dc_free_capture: Vec<f32>,
    /// Only the first `frame_count` frames and `chunk_count` chunks are in use.
    frames: Vec<SegmentFrame>,
    frame_count: usize,
    chunks: Vec<ChunkState>,
    chunk_count: usize,
}

impl Segment {
    /// Empties the segment. `previous_block` is the capture block before it, without DC.
    pub fn restart(&mut self, channel: usize, first_block: i64, previous_block: &[f32]) {
        self.channel = channel;
        self.first_block = first_block;
        self.capture.clear();
        previous_block.clone_into(&mut self.dc_free_capture);
        self.frame_count = 0;
        self.chunk_count = 0;
    }

    pub fn frames(&self) -> &[SegmentFrame] {
        &self.frames[..self.frame_count]
    }

    pub fn frames_mut(&mut self) -> &mut [SegmentFrame] {
        &mut self.frames[..self.frame_count]
    }

    pub fn chunks(&self) -> &[ChunkState] {
        &self.chunks[..self.chunk_count]
    }

    /// Appends a frame for the caller to fill.
    pub fn push_frame(&mut self, block_size: usize) -> &mut SegmentFrame {
        if self.frame_count == self.frames.len() {
            self.frames.push(SegmentFrame {
                analysis: AnalyzedFrame::new(block_size),
                mode: AdaptationMode::Bypass,
                disagreement: Vec::new(),
            });
        }
        let frame = &mut self.frames[self.frame_count];
        self.frame_count += 1;
        frame.disagreement.clear();
        frame
    }

    /// Appends a chunk state for the caller to fill.
    pub fn push_chunk(&mut self) -> &mut ChunkState {
        self.chunk_count += 1;
        self.chunks
            .resize_with(self.chunks.len().max(self.chunk_count), ChunkState::default);
        &mut self.chunks[self.chunk_count - 1]
    }

    /// Returns the delay estimate at the end of chunk `index`.
    pub fn get_chunk_delay(&self, index: usize) -> DelayEstimate {
        self.frames[self.frame_count.min((index + 1) * CHUNK_BLOCKS) - 1]
            .analysis
            .delay
    }

    /// Moves each change of status back from when it was confirmed to when it began, and removes the
    /// paths that were never confirmed.
    pub fn backdate_status(&mut self) {
        for index in (1..self.frame_count).rev() {
            let next = self.frames[index].analysis.delay;
            let delay = &mut self.frames[index - 1].analysis.delay;
            match (delay.status, next.status) {
                (LockStatus::Tentative, LockStatus::Locked) if next.mismatch.is_none() => {
                    delay.status = next.status;
                    delay.is_recent = next.is_recent;
                }
                (LockStatus::Lost, LockStatus::Ended) => delay.status = next.status,
                _ => {}
            }
        }
        for index in 0..self.chunk_count {
            if !self.get_chunk_delay(index).status.is_confirmed() {
                self.chunks[index].paths.clear();
            }
        }
    }

    /// Removes the echo estimate from frames that no confirmed echo follows within two chunks, if the search
    /// later rules an echo out. Without that evidence, as when only a chime plays, they stay as in a stream.
    pub fn discard_unconfirmed_estimates(&mut self) {
        let mut blocks_to_confirmed = usize::MAX;
        let mut is_ruled_out = false;
        for SegmentFrame { analysis, .. } in self.frames_mut().iter_mut().rev() {
            let status = analysis.delay.status;
            blocks_to_confirmed = if status.is_confirmed() {
                0
            } else {
                blocks_to_confirmed.saturating_add(1)
            };
            is_ruled_out |= analysis.state.echo_presence < 0.5
                && analysis
                    .state
                    .render_peak
                    .is_significant(analysis.state.render_energy);
            if is_ruled_out
                && blocks_to_confirmed > 2 * CHUNK_BLOCKS
                && analysis.delay.envelope_lag_blocks.is_none()
            {
                analysis.linear.discard_estimate(&analysis.capture);
                analysis
                    .linear
                    .main_error
                    .copy_from_slice(&analysis.capture);
                analysis.delay = DelayEstimate {
                    status,
                    ..DelayEstimate::default()
                };
            }
        }
    }
}
