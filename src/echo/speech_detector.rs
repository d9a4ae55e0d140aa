//! Debounces the speech probability to a flag for barge-in, with a CUSUM test on its logit:
//! `sum = max(0, sum + ln(p / (1 - p)))`.
//!
//! An echo at a delay that the filter does not model resembles near-end speech. So while the delay is
//! unverified, the sum rises slowly enough for the delay controller to find that echo first.

use crate::echo::block::INTERVAL_BLOCKS;
use crate::echo::delay::controller::TAIL_BLOCKS;
use crate::echo::delay::estimate::LockStatus;
use crate::echo::frame::AnalyzedFrame;
use crate::echo::render::delay_buffer::MAX_DELAY_BLOCKS;
use crate::echo::render::playout_tracker::REACQUISITION_BLOCKS;

/// The sum of logits that sets the flag. Clear speech adds about one per block.
const DETECTION_THRESHOLD: f32 = 6.0;

#[derive(Default)]
pub struct SpeechDetector {
    logit_sum: f32,
    is_detected: bool,
    /// Blocks left until the render signal counts as paused.
    blocks_to_pause: usize,
    /// Blocks left in which the first echo after a pause may arrive. It is zero once that is cancelled.
    blocks_to_first_echo: usize,
}

impl SpeechDetector {
    pub fn is_detected(&self) -> bool {
        self.is_detected
    }

    pub fn update(&mut self, speech_probability: f32, frame: &AnalyzedFrame) {
        self.track_pauses(frame);
        let is_delay_unverified = frame.state.echo_presence > 0.0
            && (self.blocks_to_first_echo > 0 || frame.delay.status == LockStatus::Lost);
        let max_rise = if is_delay_unverified {
            DETECTION_THRESHOLD / REACQUISITION_BLOCKS as f32
        } else {
            DETECTION_THRESHOLD
        };
        // With these limits, the flag is held for 100 to 300 ms after speech.
        let max_fall = DETECTION_THRESHOLD / INTERVAL_BLOCKS as f32;
        let max_sum = 3.0 * DETECTION_THRESHOLD;
        let logit = (speech_probability / (1.0 - speech_probability)).ln();
        self.logit_sum = (self.logit_sum + logit.max(-max_fall).min(max_rise)).clamp(0.0, max_sum);
        self.is_detected =
            self.logit_sum >= DETECTION_THRESHOLD || (self.is_detected && self.logit_sum > 0.0);
    }

    /// A player may start each utterance with another delay.
    fn track_pauses(&mut self, frame: &AnalyzedFrame) {
        let is_render_active = frame.input.is_render_active;
        self.blocks_to_first_echo = if is_render_active && self.blocks_to_pause == 0 {
            MAX_DELAY_BLOCKS
        } else if frame.linear.convergence.is_cancelling() {
            0
        } else {
            self.blocks_to_first_echo.saturating_sub(1)
        };
        self.blocks_to_pause = if is_render_active {
            TAIL_BLOCKS
        } else {
            self.blocks_to_pause.saturating_sub(1)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::linear::convergence::ConvergenceState;
    use crate::echo::test_signals::BLOCK_SIZE;

    /// Returns the number of blocks with `probability` that change the flag, if at most 100 do.
    fn count_blocks_to_change(
        detector: &mut SpeechDetector,
        probability: f32,
        frame: &AnalyzedFrame,
    ) -> Option<u32> {
        let was_detected = detector.is_detected();
        (1..=100).find(|_| {
            detector.update(probability, frame);
            detector.is_detected() != was_detected
        })
    }

    #[test]
    fn flag_needs_sustained_speech_and_is_held_after_it() {
        let frame = AnalyzedFrame::new(BLOCK_SIZE);
        let detector = &mut SpeechDetector::default();
        assert_eq!(count_blocks_to_change(detector, 0.5, &frame), None);
        assert_eq!(count_blocks_to_change(detector, 0.8, &frame), Some(5));
        assert_eq!(count_blocks_to_change(detector, 1.0, &frame), None);
        assert!(matches!(
            count_blocks_to_change(detector, 0.0, &frame),
            Some(30..=31)
        ));
    }

    #[test]
    fn detection_is_slow_until_the_first_echo_of_an_utterance_is_cancelled() {
        let mut frame = AnalyzedFrame::new(BLOCK_SIZE);
        frame.state.echo_presence = 1.0;
        frame.input.is_render_active = true;
        let detector = &mut SpeechDetector::default();
        assert!(count_blocks_to_change(detector, 0.8, &frame) >= Some(REACQUISITION_BLOCKS));
        frame.linear.convergence = ConvergenceState::Converged;
        assert!(count_blocks_to_change(detector, 0.0, &frame).is_some());
        frame.linear.convergence = ConvergenceState::DoubleTalk;
        assert_eq!(count_blocks_to_change(detector, 0.8, &frame), Some(5));
    }
}
