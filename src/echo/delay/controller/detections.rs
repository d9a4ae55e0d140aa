//! How the controller responds to a detected or reported delay: it starts, confirms, moves or adds a path.

use super::{CHECKPOINT_ERLE_DB, DelayController, REVIEW_INTERVAL_BLOCKS};
use crate::echo::delay::candidate::DelayCandidate;
use crate::echo::delay::causality::Causality;
use crate::echo::delay::coarse_drift::MIN_SHARPNESS;
use crate::echo::delay::lock_state::{CREDIBLE_CONFIRMATIONS, LockEvent, TIMEOUT_BLOCKS, Unlocked};
use crate::echo::delay::search::{Detection, FIRST_ECHO_BLOCKS};
use crate::echo::level::db_to_power;
use crate::echo::linear::convergence::ConvergenceState;
use crate::echo::path::change::PathChange;
use crate::echo::path::delay::EchoPathDelay;
use crate::echo::path::verifier::{PathVerifier, WeightSource};
use crate::echo::render::delay_buffer::RenderDelayBuffer;
use crate::echo::render::event::RefillReason;
use crate::echo::stats::Cause;

/// The fine search's short memory needs a higher strength than the wide search to start a path.
const FINE_START_STRENGTH: f32 = 170.0;
/// A jump must reach this coherence, and exceed that of the current delay by the margin.
const JUMP_COHERENCE: f32 = 0.35;
const JUMP_COHERENCE_MARGIN: f32 = 0.2;
/// Time for which a peak must be significant to replace a mismatched path.
const NEW_PATH_BLOCKS: u32 = 20;
/// A peak up to this far after a direct sound belongs to the same path.
const DIRECT_SOUND_BLOCKS: f64 = 3.0;

impl DelayController {
    pub(super) fn handle_detection(
        &mut self,
        detection: Detection,
        render: &RenderDelayBuffer,
        verifier: &mut impl PathVerifier,
    ) -> Option<PathChange> {
        match detection {
            Detection::Onset { lag_blocks } => {
                let change = self.start_path(
                    render.convert_lag_to_delay(lag_blocks),
                    0.0,
                    render,
                    verifier,
                );
                self.apply_event(LockEvent::Confirmed {
                    count: CREDIBLE_CONFIRMATIONS,
                });
                Some(change)
            }
            Detection::Wide {
                candidate,
                age_blocks,
            } => self.handle_wide_peak(candidate, age_blocks, render, verifier),
            Detection::Drifting { lag_blocks, drift } => Some(self.start_path(
                render.convert_lag_to_delay(lag_blocks),
                drift,
                render,
                verifier,
            )),
            Detection::Fine(candidate) => self.handle_fine_peak(candidate, render, verifier),
            Detection::NonCausal {
                lag_blocks,
                causality,
            } => {
                if causality == Causality::Echo {
                    let lead_samples = -render.convert_lag_to_delay(lag_blocks);
                    self.apply_event(LockEvent::Released(Unlocked::Early { lead_samples }));
                } else if !self.state.is_confirmed() {
                    self.apply_event(LockEvent::Released(Unlocked::Reversed));
                }
                None
            }
        }
    }

    fn handle_wide_peak(
        &mut self,
        candidate: DelayCandidate,
        age_blocks: u32,
        render: &RenderDelayBuffer,
        verifier: &mut impl PathVerifier,
    ) -> Option<PathChange> {
        let delay = render.convert_lag_to_delay(candidate.peak.blocks);
        let Some(first) = self
            .paths
            .first()
            .filter(|_| self.state.get_search_age().is_none())
        else {
            return (candidate.significant_count > 1)
                .then(|| self.start_path(delay, 0.0, render, verifier));
        };
        if let Some(index) = self.find_path(delay, render) {
            return self.confirm_path(index, candidate, verifier);
        }
        let delta_samples = delay - first.echo_delay();
        if let ConvergenceState::Mismatched(_) = self.convergence {
            return if age_blocks > NEW_PATH_BLOCKS {
                Some(self.start_path(delay, 0.0, render, verifier))
            } else {
                self.test_jump(delta_samples, render, verifier)
            };
        }
        if self.reliability.onset_lag_blocks().is_some()
            && let Some(change) = self.test_jump(delta_samples, render, verifier)
        {
            return Some(change);
        }
        // In mid-call, near-end audio may resemble the render signal for a while.
        let is_persistent = if self.state.is_established() {
            age_blocks >= TIMEOUT_BLOCKS
        } else {
            candidate.significant_count > 1
        };
        if !is_persistent {
            return None;
        }
        let index = self.paths.add_path(delay, render)?;
        self.search.clear_wide_search();
        Some(self.restart_filter(index, Cause::AnotherLoudspeaker))
    }

    /// Handles a peak of the wide search at the direct sound of path `index`.
    fn confirm_path(
        &mut self,
        index: usize,
        candidate: DelayCandidate,
        verifier: &mut impl PathVerifier,
    ) -> Option<PathChange> {
        let path = self.paths()[index];
        // After the echo has ended, the error holds the estimate itself. The fine search runs on the
        // capture signal, so it must agree.
        let is_in_capture = self
            .search
            .fine_candidate()
            .is_some_and(|fine| (fine.peak.blocks - candidate.peak.blocks).abs() < 0.1);
        if is_in_capture || !self.state.is_confirmed() {
            self.apply_event(LockEvent::Confirmed { count: 2 });
        }
        let interval_blocks = if self.state.is_confirmed() {
            REVIEW_INTERVAL_BLOCKS
        } else {
            REVIEW_INTERVAL_BLOCKS / 5
        };
        if self.convergence.is_cancelling() || self.timers.gain_test < interval_blocks {
            return None;
        }
        self.timers.gain_test = 0;
        (verifier.is_gain_out_of_range(index, &path))
            .then(|| self.restart_filter(index, Cause::PathChanged))
    }

    /// The fine search detects a first echo and a delay jump sooner than the wide search.
    fn handle_fine_peak(
        &mut self,
        candidate: DelayCandidate,
        render: &RenderDelayBuffer,
        verifier: &mut impl PathVerifier,
    ) -> Option<PathChange> {
        let delay = render.convert_lag_to_delay(candidate.peak.blocks);
        let deltas = self.paths().iter().map(|path| delay - path.echo_delay());
        let delta_samples = deltas
            .min_by(|a, b| a.abs().total_cmp(&b.abs()))
            .map(|delta| self.clamp_jump(delta, render));
        let delta_samples =
            delta_samples.filter(|delta| delta.abs() > 0.01 * render.block_size() as f64);
        if candidate.is_causal() {
            // Later, a chance correlation is more likely than a first echo.
            let expects_echo = self
                .state
                .get_search_age()
                .is_some_and(|age| age < FIRST_ECHO_BLOCKS)
                || (self.reliability.is_ambiguous(self.convergence) && delta_samples.is_some());
            if expects_echo && candidate.is_repeated && candidate.strength() > FINE_START_STRENGTH {
                return Some(self.start_path(delay, 0.0, render, verifier));
            }
        }
        self.test_jump(
            delta_samples.filter(|_| candidate.peak.sharpness > MIN_SHARPNESS)?,
            render,
            verifier,
        )
    }

    pub(super) fn handle_refill(
        &mut self,
        reason: RefillReason,
        render: &RenderDelayBuffer,
        verifier: &mut impl PathVerifier,
    ) -> Option<PathChange> {
        match reason {
            RefillReason::DelayTrimmed { delta_samples } => self.paths.shift_delays(delta_samples),
            RefillReason::EchoEnded => self.apply_event(LockEvent::Released(Unlocked::Ended)),
            RefillReason::PlayoutJumped { delta_samples, .. } if self.state.is_confirmed() => {
                let score =
                    verifier.score_delay(self.paths(), delta_samples, WeightSource::LastVerified);
                let is_refined = score.coherence > JUMP_COHERENCE;
                return Some(self.apply_jump(
                    if is_refined {
                        score.delta_samples
                    } else {
                        delta_samples
                    },
                    render,
                ));
            }
            RefillReason::PlayoutJumped { echo_delay, .. } => {
                return Some(self.start_path(echo_delay?, 0.0, render, verifier));
            }
        }
        None
    }

    /// Replaces all paths by one at `echo_delay`. It starts from the checkpoint if that cancels there.
    fn start_path(
        &mut self,
        echo_delay: f64,
        drift: f64,
        render: &RenderDelayBuffer,
        verifier: &mut impl PathVerifier,
    ) -> PathChange {
        self.apply_event(LockEvent::PathStarted);

        self.reliability.record_start();
        let cause = if self.state.is_confirmed() {
            Cause::DelayJumped
        } else {
            Cause::Searching
        };
        if let Some(saved) = verifier.get_checkpoint_delay()
            && drift == 0.0
            && echo_delay - saved.direct_offset >= render.min_delay()
        {
            self.paths.restart(EchoPathDelay {
                read_delay: echo_delay - saved.direct_offset,
                ..saved
            });
            let score = verifier.score_delay(self.paths(), 0.0, WeightSource::Checkpoint);
            // The score omits the filter's tail, which doubles the error.
            if score.error_ratio < 2.0 * db_to_power(-CHECKPOINT_ERLE_DB) {
                self.apply_jump(score.delta_samples, render);
                self.mismatch = Some((cause, 0));
                return PathChange::LoadCheckpoint;
            }
        }
        self.paths
            .restart(EchoPathDelay::new(echo_delay, drift, render));
        self.restart_filter(0, cause)
    }

    fn restart_filter(&mut self, path: usize, cause: Cause) -> PathChange {
        self.timers.gain_test = 0;
        self.timers.checkpoint = 0;
        self.mismatch = Some((cause, path));
        PathChange::Restart {
            path,
            is_call_start: self.state.is_call_start(),
        }
    }

    /// Moves a confirmed echo by about `delta_samples`, if the filter matches better there. If that
    /// undoes the previous jump, the delay in between becomes another path.
    fn test_jump(
        &mut self,
        delta_samples: f64,
        render: &RenderDelayBuffer,
        verifier: &mut impl PathVerifier,
    ) -> Option<PathChange> {
        if !self.state.is_confirmed() {
            return None;
        }

        let score = verifier.score_delay(self.paths(), delta_samples, WeightSource::Adapted);
        let has_jumped = score.coherence > JUMP_COHERENCE
            && score.coherence > verifier.measure_coherence() + JUMP_COHERENCE_MARGIN;
        let previous_delay = self.paths.first().filter(|_| has_jumped)?.echo_delay();
        let change = self.apply_jump(score.delta_samples, render);
        let delta_blocks = Some(score.delta_samples / render.block_size() as f64)
            .filter(|delta| delta.abs() > DIRECT_SOUND_BLOCKS);
        if self.reliability.record_jump(delta_blocks)
            && let Some(index) = self.paths.add_path(previous_delay, render)
        {
            return Some(self.restart_filter(index, Cause::AnotherLoudspeaker));
        }
        Some(change)
    }

    fn apply_jump(&mut self, delta_samples: f64, render: &RenderDelayBuffer) -> PathChange {
        self.paths
            .shift_delays(self.clamp_jump(delta_samples, render));
        self.apply_event(LockEvent::Confirmed { count: 1 });
        self.search.clear_wide_search();
        self.timers.checkpoint = 0;
        self.mismatch = Some((Cause::DelayJumped, 0));
        PathChange::DelayJump
    }

    /// Limits `delta_samples` so that no path reads beyond the newest render sample.
    fn clamp_jump(&self, delta_samples: f64, render: &RenderDelayBuffer) -> f64 {
        delta_samples.max(render.min_delay() - self.paths.find_min_read_delay())
    }

    /// Returns the path whose filter covers `delay`, up to its early reflections.
    fn find_path(&self, delay: f64, render: &RenderDelayBuffer) -> Option<usize> {
        let block_size = render.block_size() as f64;
        self.paths().iter().position(|path| {
            let start = (0.1 * block_size).min(path.direct_offset - 0.05 * block_size);
            (start..path.direct_offset + DIRECT_SOUND_BLOCKS * block_size)
                .contains(&(delay - path.read_delay))
        })
    }
}
