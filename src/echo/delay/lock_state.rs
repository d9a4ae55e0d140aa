//! The delay controller's state machine. `docs/echo-design.md` has its diagram.

use crate::echo::delay::estimate::LockStatus;
use crate::echo::linear::convergence::{ConvergenceState, EchoEvidence};

/// Confirmations that lock a tentative path. Two talkers of equal pitch can give fewer by chance.
pub const LOCK_CONFIRMATIONS: u32 = 40;
/// Confirmations that make a path credible if it is found after a long search.
pub const CREDIBLE_CONFIRMATIONS: u32 = 8;
/// Until this age, a search cannot rule out an echo, and a lock may lack further paths.
pub const RECENT_BLOCKS: u32 = 400;
/// No chance correlation lasts this long, and no echo stays unconfirmed for this long.
pub const TIMEOUT_BLOCKS: u32 = 300;
/// Blocks without the expected echo after which it has ended.
const ABSENT_BLOCKS: f32 = 60.0;
/// Each block that may hold the echo cancels this many of those.
const PRESENCE_WEIGHT: f32 = 0.15;

/// A state without an echo path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unlocked {
    Searching { age_blocks: u32 },
    Ended,
    Early { lead_samples: f64 },
    Reversed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockState {
    Unlocked(Unlocked),
    /// The search runs while the filter tests a path from a saved state.
    WarmStart {
        age_blocks: u32,
    },
    /// The filter runs at a delay that may be a chance correlation. `origin` is the fallback state.
    Tentative {
        origin: Unlocked,
        confirmations: u32,
        unconfirmed_blocks: u32,
    },
    Locked {
        age_blocks: u32,
    },
    Lost {
        absent_blocks: f32,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum LockEvent {
    /// One block has been searched.
    Block(ConvergenceState),
    /// The echo was observed at the path's delay, with the weight of `count` blocks.
    Confirmed {
        count: u32,
    },
    /// A new first path has been started.
    PathStarted,
    SavedPathLoaded,
    Released(Unlocked),
}

impl Default for LockState {
    fn default() -> Self {
        Self::Unlocked(Unlocked::Searching { age_blocks: 0 })
    }
}

impl LockState {
    /// Returns the state after `event`.
    pub fn apply_event(self, event: LockEvent) -> Self {
        match event {
            LockEvent::Block(convergence) if convergence.is_cancelling() => {
                self.advance(convergence).confirm(1)
            }
            LockEvent::Block(convergence) => self.advance(convergence),
            LockEvent::Confirmed { count } => self.confirm(count),
            LockEvent::PathStarted => match self.get_fallback() {
                Some(origin) => Self::Tentative {
                    origin,
                    confirmations: 0,
                    unconfirmed_blocks: 0,
                },
                None => Self::Locked { age_blocks: 0 },
            },
            LockEvent::SavedPathLoaded => Self::WarmStart { age_blocks: 0 },
            LockEvent::Released(state) => Self::Unlocked(state),
        }
    }

    /// Returns the state that holds without the path, or `None` if the path is confirmed.
    pub fn get_fallback(self) -> Option<Unlocked> {
        match self {
            Self::Unlocked(state) | Self::Tentative { origin: state, .. } => Some(state),
            Self::WarmStart { age_blocks } => Some(Unlocked::Searching { age_blocks }),
            Self::Locked { .. } | Self::Lost { .. } => None,
        }
    }

    pub fn is_confirmed(self) -> bool {
        self.get_fallback().is_none()
    }

    pub fn is_locked(self) -> bool {
        matches!(self, Self::Locked { .. })
    }

    /// Whether the lock is older than [`RECENT_BLOCKS`].
    pub fn is_established(self) -> bool {
        matches!(
            self,
            Self::Locked {
                age_blocks: RECENT_BLOCKS..
            }
        )
    }

    /// Whether no path is confirmed, and the search is too recent to rule out an echo.
    pub fn is_call_start(self) -> bool {
        matches!(
            self.get_fallback(),
            Some(Unlocked::Searching {
                age_blocks: ..RECENT_BLOCKS
            })
        )
    }

    /// Returns the age of the search, if it has found nothing yet.
    pub fn get_search_age(self) -> Option<u32> {
        match self {
            Self::Unlocked(Unlocked::Searching { age_blocks }) | Self::WarmStart { age_blocks } => {
                Some(age_blocks)
            }
            _ => None,
        }
    }

    /// Returns the status for later stages. A path that is not credible is reported as its fallback,
    /// because subtracting its estimate could only add distortion.
    pub fn get_status(self, convergence: ConvergenceState) -> LockStatus {
        match self.get_fallback() {
            None if self.is_locked() => LockStatus::Locked,
            None => LockStatus::Lost,
            Some(_) if self.is_credible_attempt(convergence) => LockStatus::Tentative,
            Some(Unlocked::Searching { .. }) => LockStatus::Searching,
            Some(Unlocked::Ended) => LockStatus::Ended,
            Some(Unlocked::Early { .. }) => LockStatus::Early,
            Some(Unlocked::Reversed) => LockStatus::Reversed,
        }
    }

    fn is_credible_attempt(self, convergence: ConvergenceState) -> bool {
        let Self::Tentative {
            origin,
            confirmations,
            unconfirmed_blocks,
        } = self
        else {
            return false;
        };
        // The longer the search has found nothing, the more likely a peak is a chance correlation.
        let min_confirmations = match origin {
            Unlocked::Searching {
                age_blocks: ..RECENT_BLOCKS,
            } => 1,
            _ => CREDIBLE_CONFIRMATIONS,
        };
        if confirmations < min_confirmations {
            convergence.is_cancelling()
        } else {
            unconfirmed_blocks < CREDIBLE_CONFIRMATIONS || convergence.is_matched()
        }
    }

    fn advance(self, convergence: ConvergenceState) -> Self {
        let absence = match convergence {
            ConvergenceState::Mismatched(EchoEvidence::Absent) => 1.0,
            ConvergenceState::Mismatched(EchoEvidence::Possible) => -PRESENCE_WEIGHT,
            _ => 0.0,
        };
        match self {
            Self::WarmStart { age_blocks } if age_blocks + 1 < RECENT_BLOCKS => Self::WarmStart {
                age_blocks: age_blocks + 1,
            },
            Self::WarmStart { age_blocks } | Self::Unlocked(Unlocked::Searching { age_blocks }) => {
                Self::Unlocked(Unlocked::Searching {
                    age_blocks: age_blocks.saturating_add(1),
                })
            }
            Self::Unlocked(_) => self,
            Self::Tentative {
                origin,
                unconfirmed_blocks: TIMEOUT_BLOCKS..,
                ..
            } => Self::Unlocked(origin),
            Self::Tentative {
                origin,
                confirmations,
                unconfirmed_blocks,
            } => Self::Tentative {
                origin,
                confirmations,
                unconfirmed_blocks: unconfirmed_blocks + 1,
            },
            Self::Locked { .. } if absence != 0.0 => Self::Lost {
                absent_blocks: f32::max(absence, 0.0),
            },
            Self::Locked { age_blocks } => Self::Locked {
                age_blocks: age_blocks.saturating_add(1),
            },
            Self::Lost {
                absent_blocks: ABSENT_BLOCKS..,
            } => Self::Unlocked(Unlocked::Ended),
            Self::Lost {
                absent_blocks: ..0.0,
            } if convergence.is_matched() => self.confirm(1),
            // A matched estimate is four times the evidence of a level alone.
            Self::Lost { absent_blocks } if convergence == ConvergenceState::DoubleTalk => {
                Self::Lost {
                    absent_blocks: absent_blocks - 4.0 * PRESENCE_WEIGHT,
                }
            }
            Self::Lost { absent_blocks } => Self::Lost {
                absent_blocks: (absent_blocks + absence).max(0.0),
            },
        }
    }

    fn confirm(self, count: u32) -> Self {
        match self {
            Self::Tentative {
                confirmations: LOCK_CONFIRMATIONS..,
                ..
            } => Self::Locked { age_blocks: 0 },
            Self::Tentative {
                origin,
                confirmations,
                ..
            } => Self::Tentative {
                origin,
                confirmations: confirmations + count,
                unconfirmed_blocks: 0,
            },
            Self::Lost { .. } => Self::Locked {
                age_blocks: RECENT_BLOCKS,
            },
            _ => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use ConvergenceState::{Cancelling, DoubleTalk, Inactive};
    use LockEvent::Block;

    use super::*;

    fn create_mismatch(evidence: EchoEvidence) -> LockEvent {
        LockEvent::Block(ConvergenceState::Mismatched(evidence))
    }

    fn repeat_event(state: LockState, event: LockEvent, count: u32) -> LockState {
        (0..count).fold(state, |state, _| state.apply_event(event))
    }

    fn list_unlocked_states() -> [Unlocked; 4] {
        [
            Unlocked::Searching { age_blocks: 7 },
            Unlocked::Ended,
            Unlocked::Early { lead_samples: 80.0 },
            Unlocked::Reversed,
        ]
    }

    fn start_tentative(origin: Unlocked) -> LockState {
        LockState::Unlocked(origin).apply_event(LockEvent::PathStarted)
    }

    #[test]
    fn only_search_ages_without_a_path() {
        let state = repeat_event(LockState::default(), Block(Inactive), RECENT_BLOCKS);
        assert_eq!(state.get_search_age(), Some(RECENT_BLOCKS));
        assert!(LockState::default().is_call_start() && !state.is_call_start());
        for origin in &list_unlocked_states()[1..] {
            let state = LockState::Unlocked(*origin);
            assert_eq!(
                state
                    .apply_event(Block(Inactive))
                    .apply_event(LockEvent::Confirmed { count: 9 }),
                state
            );
        }
    }

    #[test]
    fn tentative_path_locks_after_enough_confirmations() {
        for origin in list_unlocked_states() {
            for event in [Block(Cancelling), LockEvent::Confirmed { count: 1 }] {
                let state = repeat_event(start_tentative(origin), event, LOCK_CONFIRMATIONS);
                assert!(!state.is_confirmed());
                assert_eq!(
                    state.apply_event(event),
                    LockState::Locked { age_blocks: 0 }
                );
            }
        }
    }

    #[test]
    fn unconfirmed_path_times_out_to_its_origin() {
        for origin in list_unlocked_states() {
            let restarted = repeat_event(start_tentative(origin), Block(Inactive), 200)
                .apply_event(LockEvent::PathStarted);
            let state = repeat_event(restarted, Block(Inactive), TIMEOUT_BLOCKS);
            assert!(matches!(state, LockState::Tentative { .. }));
            assert_eq!(
                state.apply_event(Block(Inactive)),
                LockState::Unlocked(origin)
            );
        }
    }

    #[test]
    fn late_path_needs_confirmations_to_be_credible() {
        let inactive = ConvergenceState::Inactive;
        let prompt = start_tentative(Unlocked::Searching { age_blocks: 10 })
            .apply_event(LockEvent::Confirmed { count: 1 });
        assert_eq!(prompt.get_status(inactive), LockStatus::Tentative);
        assert_eq!(
            repeat_event(prompt, Block(Inactive), 8).get_status(inactive),
            LockStatus::Searching
        );

        let late = start_tentative(Unlocked::Ended);
        assert_eq!(late.get_status(inactive), LockStatus::Ended);
        assert_eq!(
            late.get_status(ConvergenceState::Cancelling),
            LockStatus::Tentative
        );
        let confirmed = late.apply_event(LockEvent::Confirmed {
            count: CREDIBLE_CONFIRMATIONS,
        });
        assert_eq!(confirmed.get_status(inactive), LockStatus::Tentative);
    }

    #[test]
    fn warm_start_becomes_tentative_or_expires() {
        let state = LockState::Locked { age_blocks: 9 }.apply_event(LockEvent::SavedPathLoaded);
        assert_eq!(
            state.get_status(ConvergenceState::Converged),
            LockStatus::Searching
        );
        assert_eq!(
            state.apply_event(LockEvent::PathStarted),
            start_tentative(Unlocked::Searching { age_blocks: 0 })
        );
        let expired = LockState::Unlocked(Unlocked::Searching {
            age_blocks: RECENT_BLOCKS,
        });
        assert_eq!(repeat_event(state, Block(Inactive), RECENT_BLOCKS), expired);
    }

    #[test]
    fn lock_ages_until_a_mismatch_with_render_activity() {
        let locked = LockState::Locked { age_blocks: 0 };
        for event in [
            Block(Cancelling),
            Block(DoubleTalk),
            create_mismatch(EchoEvidence::None),
        ] {
            assert!(repeat_event(locked, event, RECENT_BLOCKS).is_established());
        }
        for evidence in [EchoEvidence::Absent, EchoEvidence::Possible] {
            let state = locked.apply_event(create_mismatch(evidence));
            assert_eq!(
                state.get_status(ConvergenceState::Inactive),
                LockStatus::Lost
            );
        }
    }

    #[test]
    fn lost_echo_is_reacquired() {
        let lost = LockState::Lost { absent_blocks: 1.0 };
        assert!(lost.apply_event(Block(Cancelling)).is_established());
        assert!(
            lost.apply_event(LockEvent::Confirmed { count: 1 })
                .is_established()
        );
        assert!(repeat_event(lost, Block(DoubleTalk), 3).is_established());
        for state in [lost, LockState::Locked { age_blocks: 900 }] {
            assert_eq!(
                state.apply_event(LockEvent::PathStarted),
                LockState::Locked { age_blocks: 0 }
            );
        }
    }

    #[test]
    fn lost_echo_ends_only_if_it_is_absent() {
        let lost = LockState::Lost { absent_blocks: 0.0 };
        assert_eq!(
            repeat_event(lost, create_mismatch(EchoEvidence::Possible), 1000),
            lost
        );
        assert_eq!(
            repeat_event(lost, create_mismatch(EchoEvidence::Absent), 61),
            LockState::Unlocked(Unlocked::Ended)
        );
    }

    #[test]
    fn any_state_can_be_released() {
        let states = [
            LockState::default(),
            LockState::WarmStart { age_blocks: 1 },
            start_tentative(Unlocked::Ended),
            LockState::Locked { age_blocks: 1 },
            LockState::Lost { absent_blocks: 1.0 },
        ];
        for state in states {
            for target in list_unlocked_states() {
                assert_eq!(
                    state.apply_event(LockEvent::Released(target)),
                    LockState::Unlocked(target)
                );
            }
        }
    }
}
