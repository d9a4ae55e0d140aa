//! Moves one block of render audio from the ring buffer to the delay buffer per capture block.
//!
//! Played audio that is late causes an underrun, which is tolerated until its echo is due. After that,
//! playback counts as paused. Queued audio never underruns: the position advances with the capture clock.

use std::sync::atomic::Ordering::Relaxed;

use crate::echo::block::BLOCKS_PER_SECOND;
use crate::echo::render::delay_buffer::RenderDelayBuffer;
use crate::echo::render::ring_buffer::RingReader;
use crate::echo::render::stall_detector::{BufferLevel, StallDetector};

/// An underrun that lasts this long is caused by a slow render clock.
const UNDERRUN_WINDOW_BLOCKS: usize = 2 * BLOCKS_PER_SECOND;
/// A backlog that lasts this long is caused by a fast render clock or by lost capture audio.
const BACKLOG_WINDOW_BLOCKS: usize = BLOCKS_PER_SECOND / 4;

#[derive(Default)]
struct WindowMinimum {
    minimum: Option<usize>,
    block_count: usize,
}

impl WindowMinimum {
    fn update(&mut self, value: usize) {
        self.minimum = Some(self.minimum.unwrap_or(value).min(value));
        self.block_count = self.block_count.saturating_add(1);
    }

    /// Returns the minimum and starts a new window, if this one spans `window_blocks`.
    fn take_after(&mut self, window_blocks: usize) -> Option<usize> {
        if self.block_count >= window_blocks {
            std::mem::take(self).minimum
        } else {
            None
        }
    }
}

#[derive(Default)]
pub struct RenderScheduler {
    /// The ring buffer position of the end of the delay buffer.
    position: i64,
    /// Samples that have arrived and are not due yet.
    backlog: usize,
    min_underrun: WindowMinimum,
    min_backlog: WindowMinimum,
    /// The longest chunk of the previous backlog window.
    previous_max_chunk: usize,
    is_playing: bool,
    stall_detector: StallDetector,
    /// Whether render audio is recorded from a device, so that it is never ahead of playback.
    is_loopback: bool,
}

impl RenderScheduler {
    pub fn new(position: i64, is_loopback: bool) -> Self {
        Self {
            position,
            is_loopback,
            ..Self::default()
        }
    }

    pub fn position(&self) -> i64 {
        self.position
    }

    pub fn is_loopback(&self) -> bool {
        self.is_loopback
    }

    /// Returns the number of samples in `ring` after the position.
    pub fn count_pending(&self, ring: &RingReader) -> usize {
        (ring.load_range().end - self.position).max(0) as usize
    }

    /// Whether the audio at the position came from `queue`.
    pub fn is_queued(&self, ring: &RingReader) -> bool {
        self.position < ring.markers().queued_end.load(Relaxed)
    }

    /// Returns the number of lost capture samples, if any. Call it before each `advance`.
    pub fn detect_capture_loss(&mut self, ring: &RingReader, block_size: usize) -> Option<usize> {
        let level = BufferLevel {
            backlog: self.backlog,
            arrived: self.count_pending(ring).saturating_sub(self.backlog),
            max_chunk: self
                .previous_max_chunk
                .max(ring.markers().max_chunk_samples.load(Relaxed)),
            is_paused: !self.is_playing,
        };
        let lost_samples = self.stall_detector.update(level, block_size);
        lost_samples.filter(|_| !self.is_loopback && !self.is_queued(ring))
    }

    /// Advances by one block. `read_delay` is the shortest delay that the filters read. With
    /// `drains_backlog`, a persistent backlog is also transferred, because it may contain the
    /// source of the echo. Returns the number of samples added to every delay.
    pub fn advance(
        &mut self,
        ring: &mut RingReader,
        buffer: &mut RenderDelayBuffer,
        read_delay: f64,
        drains_backlog: bool,
    ) -> f64 {
        let block_size = buffer.block_size();
        let has_arrived = self.count_pending(ring) > self.backlog;
        self.transfer_samples(ring, buffer, block_size);
        self.is_playing =
            (self.is_playing || has_arrived) && read_delay >= buffer.min_exact_delay();
        if !self.is_playing {
            buffer.append(buffer.underrun_samples(), |_, samples| samples.fill(0.0));
            buffer.set_underrun_samples(0);
        }

        self.min_underrun.update(buffer.underrun_samples());
        let removed_samples = self
            .min_underrun
            .take_after(UNDERRUN_WINDOW_BLOCKS)
            .unwrap_or(0);
        buffer.set_underrun_samples(buffer.underrun_samples() - removed_samples);

        self.min_backlog.update(self.backlog);
        // A window ends only at an arrival, so that it includes the minimum before that.
        let backlog = if has_arrived {
            self.take_persistent_backlog(ring, block_size)
        } else {
            0
        };
        let may_drain =
            drains_backlog && !self.is_queued(ring) && !self.stall_detector.is_pending();
        let max_samples = (BLOCKS_PER_SECOND * block_size).saturating_sub(read_delay as usize);
        let added_samples = if may_drain {
            backlog.min(max_samples)
        } else {
            0
        };
        if added_samples > 0 {
            self.transfer_samples(ring, buffer, added_samples);
        }
        added_samples as f64 - removed_samples as f64
    }

    /// Transfers `sample_count` samples and any underrun, as far as they have arrived.
    pub fn transfer_samples(
        &mut self,
        ring: &mut RingReader,
        buffer: &mut RenderDelayBuffer,
        sample_count: usize,
    ) {
        let due = buffer.underrun_samples() + sample_count;
        let pending = self.count_pending(ring);
        let count = if self.is_queued(ring) {
            due
        } else {
            pending.min(due)
        };
        buffer.append(count, |channel, samples| {
            ring.read(channel, self.position, samples)
        });
        buffer.set_underrun_samples(due - count);
        self.position += count as i64;
        self.backlog = pending.saturating_sub(count);
    }

    /// Refills `buffer` so that it ends at `position`.
    pub fn seek(&mut self, ring: &mut RingReader, buffer: &mut RenderDelayBuffer, position: i64) {
        let start = position - buffer.capacity() as i64;
        buffer.append(buffer.capacity(), |channel, samples| {
            ring.read(channel, start, samples)
        });
        buffer.set_underrun_samples(0);
        self.position = position;
        self.backlog = self.count_pending(ring);
        self.min_backlog = WindowMinimum::default();
        self.stall_detector = StallDetector::default();
    }

    fn take_persistent_backlog(&mut self, ring: &RingReader, block_size: usize) -> usize {
        let Some(backlog) = self.min_backlog.take_after(BACKLOG_WINDOW_BLOCKS) else {
            return 0;
        };
        // Ignoring the remainder of a long chunk keeps the output independent of chunk lengths.
        let max_chunk = ring.markers().max_chunk_samples.swap(0, Relaxed);
        let remainder = max_chunk.max(std::mem::replace(&mut self.previous_max_chunk, max_chunk));
        let tolerance = if self.is_loopback {
            block_size / 2
        } else {
            block_size + remainder
        };
        if backlog > tolerance { backlog } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::render::ring_buffer::{RingWriter, create_ring_buffer};

    fn write_block(writer: &mut RingWriter, value: f32) {
        writer.write(0, writer.end(), &[value; 160]);
        writer.set_end(writer.end() + 160);
    }

    #[test]
    fn late_audio_is_awaited_until_its_echo_is_due() {
        let (mut writer, mut ring) = create_ring_buffer(16_000, 1);
        let mut buffer = RenderDelayBuffer::new(1, 160, 0);
        let mut scheduler = RenderScheduler::new(0, false);
        write_block(&mut writer, 1.0);
        for expected_underrun in [0, 160, 320, 0] {
            assert_eq!(scheduler.advance(&mut ring, &mut buffer, 400.0, false), 0.0);
            assert_eq!(buffer.underrun_samples(), expected_underrun);
        }
        assert_eq!(buffer.get_block(0, 320), [0.0; 160]);
        assert_eq!(buffer.get_block(0, 480), [1.0; 160]);
    }

    #[test]
    fn persistent_backlog_is_drained_and_added_to_the_delay() {
        let (mut writer, mut ring) = create_ring_buffer(16_000, 1);
        let mut buffer = RenderDelayBuffer::new(1, 160, 0);
        let mut scheduler = RenderScheduler::new(0, false);
        (0..5).for_each(|_| write_block(&mut writer, 1.0));
        let mut added_samples = 0.0;
        for _ in 0..2 * BACKLOG_WINDOW_BLOCKS {
            write_block(&mut writer, 1.0);
            added_samples += scheduler.advance(&mut ring, &mut buffer, 400.0, true);
        }
        assert_eq!(added_samples, 800.0);
        assert_eq!(scheduler.count_pending(&ring), 0);
    }
}
