//! Sums over 100 ms of analyzed frames.

use crate::echo::aec_state::near_end::FrameEnergies;
use crate::echo::frame::AnalyzedFrame;
use crate::echo::linear::convergence::{ConvergenceState, EchoEvidence};

/// Near-end speech is present if this many consecutive intervals have `NEAR_END_FRAMES` unexplained
/// frames. DTMF tones just reach that.
const NEAR_END_WINDOW_INTERVALS: usize = 4;
const NEAR_END_FRAMES: u32 = 16;
/// Near-end speech may be masked by echo for this long on each side of a detection.
pub const HANGOVER_INTERVALS: usize = 5;

/// Energies are sums over the interval's frames.
#[derive(Clone, Copy, Default)]
pub struct Interval {
    pub frame_count: u32,
    pub capture_energy: f32,
    pub estimate_energy: f32,
    pub error_energy: f32,
    pub noise_energy: f32,
    pub unexplained_frames: u32,
    pub is_render_active: bool,
    /// Whether any frame had no confirmed echo path.
    pub is_unlocked: bool,
    /// Whether any frame held a signal where the filter expected an echo, but did not match it.
    pub is_mismatched: bool,
    /// See `AnalyzedFrame::is_frozen`.
    pub is_frozen: bool,
}

impl Interval {
    pub fn add_frame(&mut self, frame: &AnalyzedFrame, energies: FrameEnergies) {
        self.frame_count += 1;
        self.capture_energy += frame.state.capture_energy;
        self.estimate_energy += energies.estimate;
        self.error_energy += energies.error;
        self.noise_energy = frame.state.noise_energy * self.frame_count as f32;
        self.unexplained_frames += u32::from(energies.is_unexplained);
        self.is_render_active |= frame
            .state
            .render_peak
            .is_significant(frame.state.render_energy);
        self.is_unlocked |= !frame.delay.status.is_confirmed();
        self.is_frozen |= frame.is_frozen;
        self.is_mismatched |=
            frame.linear.convergence == ConvergenceState::Mismatched(EchoEvidence::Possible);
    }
}

/// Whether consecutive intervals with these `counts` of unexplained frames hold near-end speech anywhere.
pub fn has_near_end_speech(counts: impl Iterator<Item = u32> + Clone) -> bool {
    let expired_counts = std::iter::repeat_n(0, NEAR_END_WINDOW_INTERVALS).chain(counts.clone());
    let mut sum = 0;
    counts.zip(expired_counts).any(|(count, expired_count)| {
        sum = sum + count - expired_count;
        sum >= NEAR_END_FRAMES
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_end_speech_needs_unexplained_frames_within_one_window() {
        assert!(has_near_end_speech([0, 8, 0, 0, 8, 0].into_iter()));
        assert!(!has_near_end_speech([8, 0, 0, 0, 8, 0].into_iter()));
    }
}
