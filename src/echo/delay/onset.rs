//! Detects an echo that begins in mid-call, as when a headset is unplugged, from its first frames.
//!
//! The searches need 60 ms to forget the preceding silence. So at a capture onset the fine search is
//! cleared, and all of its lags are evaluated.

use crate::echo::block::BLOCKS_PER_SECOND;
use crate::echo::delay::fine_search::HighestPeak;

/// In one frame, 90% of near-end speech onsets have a lower coherence at their best lag.
const SUSPECTED_COHERENCE: f32 = 0.58;
/// This coherence confirms an echo from `MIN_FRAMES` on. The test ends after `MAX_FRAMES`.
const CONFIRMED_COHERENCE: f32 = 0.8;
const MIN_FRAMES: u32 = 6;
const MAX_FRAMES: u32 = 15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Onset {
    /// It may be echo, and should be suppressed until that is decided.
    Suspected,
    Confirmed {
        lag_blocks: f64,
    },
}

#[derive(Default)]
pub struct OnsetDetector {
    inactive_blocks: usize,
    frame_count: Option<u32>,
}

impl OnsetDetector {
    /// Returns the number of frames since an onset, while that is being tested. An onset is capture
    /// activity after one second of none.
    pub fn update(&mut self, is_capture_active: bool, is_enabled: bool) -> Option<u32> {
        let is_onset = is_capture_active && self.inactive_blocks >= BLOCKS_PER_SECOND;
        self.inactive_blocks = if is_capture_active {
            0
        } else {
            self.inactive_blocks.saturating_add(1)
        };
        let frame_count = if is_onset {
            Some(1)
        } else {
            self.frame_count.map(|count| count + 1)
        };
        self.frame_count = frame_count.filter(|&count| is_enabled && count <= MAX_FRAMES);
        self.frame_count
    }
}

pub fn classify_onset(frame_count: u32, peak: HighestPeak) -> Option<Onset> {
    if peak.lag_blocks < 0.0 {
        None
    } else if frame_count >= MIN_FRAMES && peak.coherence > CONFIRMED_COHERENCE {
        Some(Onset::Confirmed {
            lag_blocks: peak.lag_blocks,
        })
    } else {
        (peak.coherence > SUSPECTED_COHERENCE).then_some(Onset::Suspected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_activity_only_after_one_second_of_silence() {
        let mut detector = OnsetDetector::default();
        for (silent_blocks, expected_frames) in [(50, 0), (100, MAX_FRAMES as usize)] {
            assert!((0..silent_blocks).all(|_| detector.update(false, true).is_none()));
            assert_eq!(
                (0..50).filter_map(|_| detector.update(true, true)).count(),
                expected_frames
            );
        }
    }
}
