//! Keeps the delay buffer at the ring buffer position that the loudspeaker is playing, through lost
//! capture audio, and through late starts, gaps and late stops of queued audio.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::echo::block::{BLOCKS_PER_SECOND, SPEECH_VECTORS};
use crate::echo::level::{SIGNIFICANT_RANGE_DB, db_to_power};
use crate::echo::render::buffer_search::RenderBufferSearch;
use crate::echo::render::delay_buffer::{MAX_DELAY_BLOCKS, ReadPosition, RenderDelayBuffer};
use crate::echo::render::event::{RefillReason, RenderEvent};
use crate::echo::render::ring_buffer::RingReader;
use crate::echo::render::scheduler::RenderScheduler;
use crate::echo::render::speaker_half::RETENTION_S;
use crate::kernel::level::energy;
use crate::kernel::{Complex32x16, LANES, Load, smooth, vectorized};

/// The delay controller reacquires an echo that is within its range in this many active blocks.
pub const REACQUISITION_BLOCKS: u32 = 38;
/// Playback has stopped if the capture signal is this far below the predicted echo in two frames. It
/// has resumed when the capture signal is back within the same margin.
const MISSING_ECHO_DB: f32 = 10.0;
/// Time for which the room reverberates after a stop, or the delay is inexact after a resumption.
const TRANSITION_BLOCKS: u32 = 20;
/// Gaps increase the delay. It is trimmed when it exceeds its minimum by this much.
const MAX_EXCESS_DELAY_BLOCKS: f64 = 20.0;

/// What the canceller knows of the echo, as of the latest capture block.
#[derive(Clone, Copy, Default)]
pub struct EchoFeedback {
    /// The delay of the first path's direct sound, and its drift.
    pub echo: Option<ReadPosition>,
    /// The shortest delay that the filters read.
    pub min_read_delay: f64,
    pub is_confirmed: bool,
    /// Whether a confirmed echo no longer matches the filter.
    pub is_lost: bool,
    /// Whether the search has run too briefly to rule out an echo.
    pub is_initial_search: bool,
    pub is_cancelling: bool,
    pub is_capture_active: bool,
    pub capture_energy: f32,
    /// The energy of the main filter's error.
    pub error_energy: f32,
}

/// A stop of queued playback, until the echo is cancelled again.
#[derive(Clone, Copy)]
struct Gap {
    position: i64,
    /// The predicted energy of the first echo frame after `position`.
    echo_energy: f32,
    blocks_since_stop: u32,
    /// `None` while the delay buffer waits at `position`.
    blocks_since_resumption: Option<u32>,
    /// Blocks that were loud enough to be the echo.
    active_blocks: u32,
}

impl Gap {
    /// The position that playback has reached if there is no gap, but a headset.
    fn get_headset_position(&self, block_size: usize) -> i64 {
        self.position + i64::from(self.blocks_since_stop) * block_size as i64
    }

    /// Whether the gap is so long that the queue must drain, in case there is a headset.
    fn drains_queue(&self) -> bool {
        self.blocks_since_resumption.is_none()
            && self.blocks_since_stop as usize >= RETENTION_S * BLOCKS_PER_SECOND
    }
}

pub struct PlayoutTracker {
    scheduler: RenderScheduler,
    search: RenderBufferSearch,
    lost_blocks: u32,
    /// One bit per recent frame, set if the filter cancelled it.
    cancelled_mask: u8,
    /// Mean of (capture − error) / (capture + error) in energies. A wrong estimate makes it negative.
    removed_ratio: f32,
    /// Mean energy of the cancelled echo.
    echo_energy: f32,
    /// The predicted echo energy of the previous frame, if that echo was missing.
    missing_echo_energy: Option<f32>,
    gap: Option<Gap>,
    /// The position of a gap that was taken for a headset. Playback may still resume there.
    abandoned_gap_position: Option<i64>,
    /// The shortest delay at which the echo has been cancelled.
    min_echo_delay: Option<f64>,
}

impl PlayoutTracker {
    pub fn new(scheduler: RenderScheduler, buffer: &RenderDelayBuffer) -> Self {
        Self {
            scheduler,
            search: RenderBufferSearch::new(buffer.channel_count(), buffer.block_size()),
            lost_blocks: 0,
            cancelled_mask: 0,
            removed_ratio: 0.0,
            echo_energy: 0.0,
            missing_echo_energy: None,
            gap: None,
            abandoned_gap_position: None,
            min_echo_delay: None,
        }
    }

    #[cfg(any(test, feature = "live"))]
    pub fn scheduler(&self) -> &RenderScheduler {
        &self.scheduler
    }

    /// Returns the position up to which the playback thread may count audio as played.
    pub fn get_played_position(&self, buffer: &RenderDelayBuffer) -> i64 {
        match self.gap.filter(Gap::drains_queue) {
            Some(gap) => gap.get_headset_position(buffer.block_size()),
            None => self.scheduler.position() + buffer.underrun_samples() as i64,
        }
    }

    /// Advances `buffer` by one extra block, which adds that block to every delay.
    pub fn read_ahead(
        &mut self,
        ring: &mut RingReader,
        buffer: &mut RenderDelayBuffer,
    ) -> RenderEvent {
        self.scheduler
            .transfer_samples(ring, buffer, buffer.block_size());
        buffer.rebase(buffer.offset_samples() + buffer.block_size() as i64)
    }

    /// Whether playback has stopped, so that the delay buffer must not advance.
    pub fn is_stopped(&self) -> bool {
        self.gap
            .is_some_and(|gap| gap.blocks_since_resumption.is_none())
    }

    /// Whether playback has just stopped or resumed, so that the echo estimate is unreliable.
    pub fn is_in_transition(&self) -> bool {
        self.gap.is_some_and(|gap| {
            gap.blocks_since_resumption.unwrap_or(gap.blocks_since_stop) < TRANSITION_BLOCKS
        })
    }

    /// Skips lost capture audio or follows a gap. Call it first for each `capture` block.
    pub fn resynchronize(
        &mut self,
        capture: &[f32],
        ring: &mut RingReader,
        buffer: &mut RenderDelayBuffer,
    ) -> Option<RenderEvent> {
        if let Some(lost_samples) = self.scheduler.detect_capture_loss(ring, capture.len())
            && self.cancelled_mask.count_ones() < u8::BITS / 2
        {
            let position = self.scheduler.position() + lost_samples as i64;
            return Some(self.seek_at_same_delay(ring, buffer, position));
        }
        let position = self.update_gap(capture, ring)?;
        self.scheduler.seek(ring, buffer, position);
        Some(RenderEvent::Refilled(RefillReason::EchoEnded))
    }

    /// Advances `buffer` by one block.
    pub fn advance(
        &mut self,
        feedback: &EchoFeedback,
        ring: &mut RingReader,
        buffer: &mut RenderDelayBuffer,
    ) -> RenderEvent {
        self.lost_blocks = if feedback.is_lost {
            self.lost_blocks.saturating_add(1)
        } else {
            0
        };
        let drains_backlog = if feedback.is_initial_search {
            self.scheduler.is_loopback()
        } else {
            feedback.min_read_delay < 3.0 * buffer.block_size() as f64
                || self.lost_blocks > REACQUISITION_BLOCKS
        };
        let delta_samples =
            self.scheduler
                .advance(ring, buffer, feedback.min_read_delay, drains_backlog);
        RenderEvent::Shifted { delta_samples }
    }

    /// Corrects the playout position from the analysis of the latest `capture` spectrum, and the
    /// main filter's `error` spectrum.
    pub fn observe(
        &mut self,
        capture: &[Complex32x16],
        error: &[Complex32x16],
        feedback: &EchoFeedback,
        ring: &mut RingReader,
        buffer: &mut RenderDelayBuffer,
    ) -> Option<RenderEvent> {
        let EchoFeedback {
            capture_energy,
            error_energy,
            ..
        } = *feedback;
        let removed_ratio =
            (capture_energy - error_energy) / (capture_energy + error_energy + 1e-20);
        self.removed_ratio = smooth(self.removed_ratio, removed_ratio, 0.2);
        self.cancelled_mask = self.cancelled_mask << 1 | u8::from(feedback.is_cancelling);
        let cleared_audio = self.find_cleared_audio(feedback, ring, buffer);
        // After a `clear`, a stop is expected, and near-end speech is likely to mask it.
        let is_missing = error_energy > db_to_power(-SIGNIFICANT_RANGE_DB) * self.echo_energy
            && if cleared_audio.is_some() {
                compute_removed_ratio(capture, error) < -0.02
            } else {
                error_energy > db_to_power(MISSING_ECHO_DB) * capture_energy
            };
        let missing_energy = std::mem::replace(
            &mut self.missing_echo_energy,
            is_missing.then_some(error_energy),
        );
        if let Some(positions) = cleared_audio.filter(|_| is_missing && missing_energy.is_some()) {
            ring.set_muted(positions);
            return Some(self.seek_at_same_delay(ring, buffer, self.scheduler.position()));
        }
        if feedback.is_cancelling {
            self.echo_energy = smooth(self.echo_energy, capture_energy, 0.02);
            self.gap = None;
            self.abandoned_gap_position = None;
            self.search.reset();
            return self.bound_delay(feedback, ring, buffer);
        }
        let is_uncancelled = error_energy > db_to_power(-1.0) * capture_energy;
        self.search
            .push_capture(capture, feedback.is_capture_active && is_uncancelled);
        missing_energy
            .filter(|_| is_missing)
            .and_then(|echo_energy| self.start_gap(echo_energy, feedback, ring, buffer))
            .or_else(|| self.search_ring_buffer(feedback, ring, buffer))
    }

    /// Returns the audio that a `clear` retained, once its echo is due, from two frames back.
    fn find_cleared_audio(
        &self,
        feedback: &EchoFeedback,
        ring: &RingReader,
        buffer: &RenderDelayBuffer,
    ) -> Option<Range<i64>> {
        let source_position =
            self.scheduler.position() - (feedback.echo?.delay - buffer.min_delay()) as i64;
        let start = ring.markers().cleared_start.load(Relaxed);
        let positions = start.max(source_position - 2 * buffer.block_size() as i64)
            ..ring.markers().cleared_end.load(Relaxed);
        let is_due = source_position > start && !positions.is_empty();
        (is_due && ring.muted().end < positions.end).then_some(positions)
    }

    /// Returns the position that playback has reached, if the gap turns out to be a headset.
    fn update_gap(&mut self, capture: &[f32], ring: &RingReader) -> Option<i64> {
        let mut gap = self.gap.take()?;
        if is_superseded(gap.position, ring) {
            return gap
                .drains_queue()
                .then(|| gap.get_headset_position(capture.len()));
        }
        // On the scale of a frame's spectrum, without DC.
        let capture_energy =
            capture.len() as f32 * energy(capture) - capture.iter().sum::<f32>().powi(2);
        let margin = db_to_power(-MISSING_ECHO_DB);
        gap.blocks_since_stop = gap.blocks_since_stop.saturating_add(1);
        gap.active_blocks += u32::from(capture_energy > margin * self.echo_energy);
        gap.blocks_since_resumption = match gap.blocks_since_resumption {
            Some(blocks) => Some(blocks.saturating_add(1)),
            None => (capture_energy >= margin * gap.echo_energy).then_some(0),
        };
        let second = BLOCKS_PER_SECOND as u32;
        let is_headset = gap.blocks_since_resumption.is_some_and(|blocks| {
            gap.blocks_since_stop - blocks > second
                && (blocks >= second || gap.active_blocks >= REACQUISITION_BLOCKS)
        });
        self.gap = (!is_headset).then_some(gap);
        self.abandoned_gap_position = is_headset.then_some(gap.position);
        is_headset.then(|| gap.get_headset_position(capture.len()))
    }

    /// Stops the delay buffer two frames back, where the predicted echo of queued audio went missing.
    fn start_gap(
        &mut self,
        echo_energy: f32,
        feedback: &EchoFeedback,
        ring: &mut RingReader,
        buffer: &mut RenderDelayBuffer,
    ) -> Option<RenderEvent> {
        if let Some(gap) = &mut self.gap {
            // The resumption was a noise.
            gap.blocks_since_resumption
                .take_if(|blocks| *blocks >= TRANSITION_BLOCKS)?;
            let position = gap.position;
            return Some(self.seek_at_same_delay(ring, buffer, position));
        }
        // Audio from before a `clear` may still be in the delay buffer, and its echo never comes.
        let read_position = self.scheduler.position() - feedback.min_read_delay as i64;
        if is_superseded(read_position, ring)
            || !self.has_queued_audio(ring)
            || !feedback.is_confirmed
        {
            return None;
        }
        let position = self.scheduler.position() - 2 * buffer.block_size() as i64;
        self.gap = Some(Gap {
            position,
            echo_energy,
            blocks_since_stop: 2,
            blocks_since_resumption: None,
            active_blocks: 0,
        });
        Some(self.seek_at_same_delay(ring, buffer, position))
    }

    /// Searches for an uncancelled echo, if the ring buffer has audio beyond the delay buffer.
    fn search_ring_buffer(
        &mut self,
        feedback: &EchoFeedback,
        ring: &mut RingReader,
        buffer: &mut RenderDelayBuffer,
    ) -> Option<RenderEvent> {
        let block_size = buffer.block_size() as f64;
        let position = self.scheduler.position();
        let is_queued = self.scheduler.is_queued(ring);
        let is_ahead = ring.markers().last_chunk_start.load(Relaxed) > position + block_size as i64;
        let is_finished =
            self.scheduler.count_pending(ring) == 0 && feedback.is_confirmed && !feedback.is_lost;
        self.abandoned_gap_position
            .take_if(|position| is_superseded(*position, ring));
        if let Some(gap_position) = self.abandoned_gap_position {
            // Each capture onset is tested without backoff.
            if self.search.is_capture_quiet() {
                self.search.reset();
            }
            self.search.request_scan(gap_position);
        } else if (is_queued || is_ahead) && !is_finished {
            self.search
                .request_scan(position.max(ring.load_range().start));
        }
        let is_echo_lost = (feedback.is_confirmed && self.removed_ratio < 0.01)
            || self.abandoned_gap_position.is_some();
        let source_position = self.search.continue_scan(ring, is_echo_lost)?;

        let found_delay = position as f64 + buffer.min_delay() - source_position;
        let current_delay = feedback.echo.map(|echo| echo.delay);
        let needs_no_seek = match current_delay {
            Some(delay) => (delay - found_delay).abs() < block_size,
            // The delay controller acquires a first echo that is within its range.
            None => (0.0..(MAX_DELAY_BLOCKS - 8) as f64 * block_size).contains(&found_delay),
        };
        if needs_no_seek {
            return None;
        }
        let known_delay = self
            .min_echo_delay
            .into_iter()
            .chain(current_delay)
            .reduce(f64::min);
        let target_delay = known_delay.unwrap_or(0.5 * MAX_EXCESS_DELAY_BLOCKS * block_size);
        let max_position = if is_queued {
            i64::MAX
        } else {
            ring.load_range().end
        };
        self.scheduler.seek(
            ring,
            buffer,
            ((source_position + target_delay) as i64).min(max_position),
        );
        self.gap = None;
        let echo_delay = self.scheduler.position() as f64 - source_position;
        Some(RenderEvent::Refilled(RefillReason::PlayoutJumped {
            delta_samples: current_delay.map_or(0.0, |delay| echo_delay - delay),
            echo_delay: Some(echo_delay),
        }))
    }

    /// Keeps the delay of queued audio from growing with each gap, and from reaching zero by drift.
    fn bound_delay(
        &mut self,
        feedback: &EchoFeedback,
        ring: &mut RingReader,
        buffer: &mut RenderDelayBuffer,
    ) -> Option<RenderEvent> {
        let echo = feedback.echo.filter(|_| feedback.is_confirmed)?;
        let min_delay = self.min_echo_delay.unwrap_or(echo.delay).min(echo.delay);
        self.min_echo_delay = Some(min_delay);
        if !self.has_queued_audio(ring) {
            return None;
        }
        let excess = (echo.delay - min_delay).floor();
        if excess > MAX_EXCESS_DELAY_BLOCKS * buffer.block_size() as f64
            && excess < feedback.min_read_delay
        {
            self.scheduler
                .seek(ring, buffer, self.scheduler.position() - excess as i64);
            Some(RenderEvent::Refilled(RefillReason::DelayTrimmed {
                delta_samples: -excess,
            }))
        } else if echo.drift < 0.0 && feedback.min_read_delay < buffer.min_fractional_delay() + 1.0
        {
            self.scheduler.transfer_samples(ring, buffer, 1);
            Some(RenderEvent::Shifted { delta_samples: 1.0 })
        } else {
            None
        }
    }

    fn has_queued_audio(&self, ring: &RingReader) -> bool {
        self.scheduler.is_queued(ring) && self.scheduler.count_pending(ring) > 0
    }

    fn seek_at_same_delay(
        &mut self,
        ring: &mut RingReader,
        buffer: &mut RenderDelayBuffer,
        position: i64,
    ) -> RenderEvent {
        self.scheduler.seek(ring, buffer, position);
        RenderEvent::Refilled(RefillReason::PlayoutJumped {
            delta_samples: 0.0,
            echo_delay: None,
        })
    }
}

/// Returns the mean over the bins up to 8 kHz of (capture − error) / (capture + error) in powers. A wrong
/// estimate makes it negative even in double talk, because near-end speech dominates only some bins.
fn compute_removed_ratio(capture: &[Complex32x16], error: &[Complex32x16]) -> f32 {
    let vector_count = capture.len().min(SPEECH_VECTORS);
    vectorized!(|simd| {
        let mut sum = simd.splat(0.0);
        for (capture, error) in capture[..vector_count].iter().zip(error) {
            let capture_power = simd.load_complex(capture).power();
            let error_power = simd.load_complex(error).power();
            sum += (capture_power - error_power) / (capture_power + error_power + 1e-20);
        }
        sum.sum() / (vector_count * LANES) as f32
    })
}

/// Whether the audio at `position` has been cleared, or a later run has been queued.
fn is_superseded(position: i64, ring: &RingReader) -> bool {
    let markers = ring.markers();
    position
        < markers
            .queued_run_start
            .load(Relaxed)
            .max(markers.cleared_end.load(Relaxed))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::render::ring_buffer::create_ring_buffer;
    use crate::echo::test_signals::{BLOCK_SIZE, generate_noise, generate_spectrum};

    #[test]
    fn stops_when_queued_echo_is_missing_and_resumes_with_capture_audio() {
        let (mut writer, mut ring) = create_ring_buffer(16_000, 1);
        writer.pad_to(64_000);
        writer.markers().queued_end.store(i64::MAX, Relaxed);
        let mut buffer = RenderDelayBuffer::new(1, BLOCK_SIZE, 0);
        let mut tracker = PlayoutTracker::new(RenderScheduler::new(16_000, false), &buffer);
        let missing_echo = EchoFeedback {
            is_confirmed: true,
            error_energy: 50.0,
            ..EchoFeedback::default()
        };
        let silence = generate_spectrum(0.0, 1);

        assert_eq!(
            tracker.observe(&silence, &silence, &missing_echo, &mut ring, &mut buffer),
            None
        );
        assert!(
            tracker
                .observe(&silence, &silence, &missing_echo, &mut ring, &mut buffer)
                .is_some()
        );
        assert_eq!(tracker.scheduler().position(), 16_000 - 320);
        tracker.resynchronize(&[0.0; BLOCK_SIZE], &mut ring, &mut buffer);
        assert!(tracker.is_stopped() && tracker.is_in_transition());
        tracker.resynchronize(&generate_noise(BLOCK_SIZE, 1), &mut ring, &mut buffer);
        assert!(!tracker.is_stopped());
    }
}
