//! Decides whether the delay of the first path still describes the echo. While it does not, the
//! post-filter gets the search's best candidate instead, and presumes an echo as at the start of a call.

use crate::echo::delay::lock_state::LOCK_CONFIRMATIONS;
use crate::echo::linear::convergence::ConvergenceState;
use crate::echo::linear::filter::PARTITION_COUNT;
use crate::echo::search_band::is_narrowband;
use crate::kernel::Complex32x16;

/// A render pause of this length may end an utterance, after which a player can have a new delay.
const PAUSE_BLOCKS: usize = 60;
/// A longer delay comes from a buffering player, so it may change before any jump has been seen.
const BUFFERED_LAG_BLOCKS: usize = 25;

pub struct ReliabilityInput<'a> {
    pub convergence: ConvergenceState,
    pub capture: &'a [Complex32x16],
    pub is_capture_active: bool,
    pub is_render_informative: bool,
    /// The lag of the first path.
    pub lag_blocks: usize,
}

/// An utterance whose echo has not been observed at the path's delay yet.
#[derive(Clone, Copy, Default)]
struct Utterance {
    age_blocks: usize,
    /// Its age at the end of the latest silence in the capture signal: the lag, if its echo ended that.
    onset_lag_blocks: usize,
}

#[derive(Default)]
pub struct DelayReliability {
    /// Cancelled narrowband blocks, less broadband ones. It stays at its negative limit once it is reached.
    narrowband_count: i32,
    /// Blocks left until the render signal counts as paused.
    blocks_to_pause: usize,
    unverified_utterance: Option<Utterance>,
    /// The number of further utterances that may have a new delay. It is unknown at first.
    unstable_utterance_count: Option<u32>,
    /// The latest jump beyond the direct sound, in blocks.
    last_jump_blocks: Option<f64>,
    /// Blocks since the delay began to alternate by that jump.
    alternation_blocks: usize,
}

impl DelayReliability {
    pub fn update(&mut self, input: &ReliabilityInput) {
        let limit = LOCK_CONFIRMATIONS as i32;
        if input.convergence.is_cancelling() && self.narrowband_count > -limit {
            let step = if is_narrowband(input.capture) { 1 } else { -1 };
            self.narrowband_count = limit.min(self.narrowband_count + step);
        }

        self.alternation_blocks = self.alternation_blocks.saturating_add(1);
        if let Some(utterance) = &mut self.unverified_utterance {
            utterance.age_blocks += 1;
            if !input.is_capture_active {
                utterance.onset_lag_blocks = utterance.age_blocks;
            }
        }
        let verified_utterance = self.unverified_utterance.take_if(|utterance| {
            // Earlier, the filter cancels the previous utterance. The test for double talk is slower.
            let elapsed_blocks = utterance.age_blocks.saturating_sub(input.lag_blocks);
            (input.convergence.is_cancelling() && elapsed_blocks > 0)
                || (input.convergence.is_matched() && elapsed_blocks > PARTITION_COUNT)
        });

        if verified_utterance.is_some() {
            self.unstable_utterance_count =
                Some(self.unstable_utterance_count.unwrap_or(0).saturating_sub(1));
        }

        if !input.is_render_informative {
            self.blocks_to_pause = self.blocks_to_pause.saturating_sub(1);
        } else if std::mem::replace(&mut self.blocks_to_pause, PAUSE_BLOCKS) == 0 {
            self.unverified_utterance = Some(Utterance::default());
        }
    }

    /// Records that the first path has been started at a measured delay.
    pub fn record_start(&mut self) {
        self.narrowband_count = 0;
        self.unverified_utterance = None;
    }

    /// Records a jump that the filter has verified. `delta_blocks` is `None` within the direct sound.
    /// Returns whether it undoes the previous jump, which shows that there is an echo at both delays.
    /// A jump that is undone within one filter length was a chance correlation with near-end speech.
    pub fn record_jump(&mut self, delta_blocks: Option<f64>) -> bool {
        self.unverified_utterance = None;
        let Some(delta_blocks) = delta_blocks else {
            return false;
        };
        // A delay that was measured on a tone is corrected by a jump, although the player is stable.
        if self.narrowband_count <= 0 {
            self.unstable_utterance_count = Some(3);
        }
        let has_returned = self
            .last_jump_blocks
            .is_some_and(|last| (last + delta_blocks).abs() < 0.3);
        if !has_returned {
            self.alternation_blocks = 0;
        }
        let has_second_echo = self.alternation_blocks >= PARTITION_COUNT;
        self.last_jump_blocks = (!has_second_echo).then_some(delta_blocks);
        has_second_echo
    }

    /// Whether the delay comes from a tone, which fits every delay, and the filter no longer cancels.
    pub fn is_ambiguous(&self, convergence: ConvergenceState) -> bool {
        self.narrowband_count > LOCK_CONFIRMATIONS as i32 / 4 && !convergence.is_cancelling()
    }

    /// Whether the echo may be at another delay than the path's.
    pub fn is_unreliable(&self, convergence: ConvergenceState, lag_blocks: usize) -> bool {
        let may_have_jumped = self.unverified_utterance.is_some()
            && self
                .unstable_utterance_count
                .map_or(lag_blocks > BUFFERED_LAG_BLOCKS, |count| count > 0)
            && !convergence.is_cancelling();
        may_have_jumped || self.is_ambiguous(convergence)
    }

    /// The lag at which the echo of a new utterance may have begun.
    pub fn onset_lag_blocks(&self) -> Option<usize> {
        self.unverified_utterance
            .map(|utterance| utterance.onset_lag_blocks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::generate_spectrum;

    fn run_blocks(
        reliability: &mut DelayReliability,
        count: usize,
        is_render_informative: bool,
        convergence: ConvergenceState,
    ) {
        for _ in 0..count {
            reliability.update(&ReliabilityInput {
                convergence,
                capture: &generate_spectrum(1.0, 1),
                is_capture_active: convergence.is_cancelling(),
                is_render_informative,
                lag_blocks: 2 * BUFFERED_LAG_BLOCKS,
            });
        }
    }

    #[test]
    fn long_delay_is_unreliable_after_pause_until_the_new_utterance_is_cancelled() {
        let reliability = &mut DelayReliability::default();
        let inactive = ConvergenceState::Inactive;
        run_blocks(reliability, PAUSE_BLOCKS, false, inactive);
        assert!(!reliability.is_unreliable(inactive, 2 * BUFFERED_LAG_BLOCKS));
        run_blocks(reliability, 11, true, inactive);
        assert!(reliability.is_unreliable(inactive, 2 * BUFFERED_LAG_BLOCKS));
        assert!(!reliability.is_unreliable(inactive, BUFFERED_LAG_BLOCKS));
        run_blocks(reliability, 30, true, ConvergenceState::Converged);
        assert_eq!(reliability.onset_lag_blocks(), Some(10));
        run_blocks(reliability, 11, true, ConvergenceState::Converged);
        assert!(!reliability.is_unreliable(inactive, 2 * BUFFERED_LAG_BLOCKS));
    }

    #[test]
    fn detects_jump_that_undoes_the_previous_one() {
        let mut reliability = DelayReliability::default();
        let jumps = [Some(20.0), Some(-10.0), None, Some(10.1), Some(-10.1)];
        let returns = jumps.map(|jump| {
            run_blocks(&mut reliability, 40, true, ConvergenceState::Converged);
            reliability.record_jump(jump)
        });
        assert_eq!(returns, [false, false, false, true, false]);
    }

    #[test]
    fn rapid_jumps_show_a_second_echo_only_if_they_continue() {
        let mut reliability = DelayReliability::default();
        let returns = [12.0, -12.0, 12.0, -12.0].map(|jump| {
            run_blocks(&mut reliability, 12, true, ConvergenceState::DoubleTalk);
            reliability.record_jump(Some(jump))
        });
        assert_eq!(returns, [false, false, false, true]);
    }
}
