//! The sole owner of the echo paths and the lock state. It verifies the detections of the search
//! against the linear filter, and tells the filter how its paths have changed.

mod detections;

use crate::echo::block::{BLOCKS_PER_SECOND, get_lookahead};
use crate::echo::delay::estimate::{DelayEstimate, Mismatch};
use crate::echo::delay::fine_search::FINE_RANGE_BLOCKS;
use crate::echo::delay::lock_state::{LockEvent, LockState, Unlocked};
use crate::echo::delay::loopback::NearEndLoopback;
use crate::echo::delay::path_set::PathSet;
use crate::echo::delay::reliability::{DelayReliability, ReliabilityInput};
use crate::echo::delay::search::{DelaySearch, SearchInput};
use crate::echo::level::db_to_power;
use crate::echo::linear::convergence::{ConvergenceState, EchoEvidence};
use crate::echo::linear::filter::PARTITION_COUNT;
use crate::echo::linear::output::LinearOutput;
use crate::echo::linear::subtractor::AdaptationMode;
use crate::echo::path::change::PathChange;
use crate::echo::path::delay::EchoPathDelay;
use crate::echo::path::drift::ClockDriftEstimator;
use crate::echo::path::verifier::PathVerifier;
use crate::echo::render::delay_buffer::{MAX_DELAY_BLOCKS, ReadPosition, RenderDelayBuffer};
use crate::echo::render::event::RenderEvent;
use crate::echo::stats::Cause;
use crate::kernel::Complex32x16;
use crate::kernel::level::spectrum_energy;

/// Time for a render block to pass through the filter.
pub const TAIL_BLOCKS: usize = PARTITION_COUNT + 2;
/// Interval between checkpoints, and between tests of the echo gain.
const REVIEW_INTERVAL_BLOCKS: u32 = BLOCKS_PER_SECOND as u32 / 2;
/// A checkpoint is used if it reaches this ERLE. One that is merely similar would slow convergence.
const CHECKPOINT_ERLE_DB: f32 = 15.0;

pub struct DelayInput<'a> {
    pub render: &'a RenderDelayBuffer,
    pub render_spectrum: &'a [Complex32x16],
    pub capture: &'a [Complex32x16],
    pub is_capture_active: bool,
    /// See `SignalState::is_render_informative`.
    pub is_render_informative: bool,
    pub linear: &'a LinearOutput,
    pub mode: AdaptationMode,
}

/// Adapted blocks since each of the rate-limited actions.
#[derive(Default)]
struct Timers {
    gain_test: u32,
    checkpoint: u32,
}

pub struct DelayController {
    state: LockState,
    paths: PathSet,
    search: DelaySearch,
    convergence: ConvergenceState,
    /// Blocks since the render signal was last active.
    silent_blocks: usize,
    reliability: DelayReliability,
    timers: Timers,
    /// The cause of the block's mismatch, and the index of its path.
    mismatch: Option<(Cause, usize)>,
}

impl DelayController {
    pub fn new() -> Self {
        Self {
            state: LockState::default(),
            paths: PathSet::new(),
            search: DelaySearch::new(),
            convergence: ConvergenceState::Inactive,
            silent_blocks: usize::MAX,
            reliability: DelayReliability::default(),
            timers: Timers::default(),
            mismatch: None,
        }
    }

    pub fn paths(&self) -> &[EchoPathDelay] {
        self.paths.as_slice()
    }

    pub fn loopback(&self) -> NearEndLoopback {
        self.search.loopback()
    }

    /// Returns the shortest delay that the filters read, or zero if there is no path.
    pub fn find_min_read_delay(&self) -> f64 {
        self.paths.find_min_read_delay()
    }

    /// Starts a block in which the render buffer has advanced.
    pub fn advance(&mut self, is_render_active: bool, block_size: usize) {
        self.paths.advance(block_size);
        let was_echo_possible = self.is_echo_possible(block_size);
        self.silent_blocks = if is_render_active {
            0
        } else {
            self.silent_blocks.saturating_add(1)
        };
        if was_echo_possible && !self.is_echo_possible(block_size) {
            self.paths.pause();
        }
    }

    /// Whether the last render activity can still reach the capture signal at an expected delay.
    pub fn is_echo_possible(&self, block_size: usize) -> bool {
        let lags = self
            .paths()
            .iter()
            .map(|path| path.read_delay as usize / block_size + 4);
        self.silent_blocks < lags.fold(FINE_RANGE_BLOCKS, usize::max) + TAIL_BLOCKS
    }

    /// Whether [`update`](Self::update) has any work in this block.
    pub fn is_active(&self, block_size: usize) -> bool {
        self.is_echo_possible(block_size)
            || (self.paths().is_empty() && self.silent_blocks < MAX_DELAY_BLOCKS + TAIL_BLOCKS)
    }

    /// Corrects the paths from the filter's output, and searches the frame.
    pub fn update(
        &mut self,
        input: &DelayInput,
        verifier: &mut impl PathVerifier,
    ) -> Option<PathChange> {
        self.track_paths(input);
        if input.mode != AdaptationMode::Adapt {
            self.search.skip_frame(input.render_spectrum);
            return None;
        }
        let render = input.render;
        let lag_blocks = self
            .paths
            .first()
            .map_or(0, |path| path.echo_delay() as usize / render.block_size());
        self.advance_state();
        self.reliability.update(&ReliabilityInput {
            convergence: self.convergence,
            capture: input.capture,
            is_capture_active: input.is_capture_active,
            is_render_informative: input.is_render_informative,
            lag_blocks,
        });
        let detection = self.search.update(&SearchInput {
            render: input.render_spectrum,
            capture: input.capture,
            error: &input.linear.error,
            is_capture_active: input.is_capture_active,
            state: self.state,
            convergence: self.convergence,
            echo_lag: lag_blocks,
            onset_lag: self.reliability.onset_lag_blocks().filter(|_| {
                self.state.is_confirmed() || (self.state.is_call_start() && self.paths().is_empty())
            }),
            drift: self.paths.first().map(|path| path.drift),
            is_drift_reliable: self.paths.has_converged() || self.paths().len() > 1,
            offset_blocks: render.offset_samples() as f64 / render.block_size() as f64,
        });
        detection
            .and_then(|detection| self.handle_detection(detection, render, verifier))
            .or_else(|| self.review_paths(render, verifier))
    }

    /// Skips [`update`](Self::update) for a block in which the filter did not run.
    pub fn skip_block(&mut self) {
        self.convergence = ConvergenceState::Inactive;
    }

    /// Gives the search one frame of a render buffer that has been refilled, oldest first.
    pub fn push_refilled_frame(&mut self, render_spectrum: &[Complex32x16]) {
        self.search.skip_frame(render_spectrum);
    }

    pub fn handle_render_event(
        &mut self,
        event: RenderEvent,
        render: &RenderDelayBuffer,
        verifier: &mut impl PathVerifier,
    ) -> Option<PathChange> {
        match event {
            RenderEvent::Shifted { delta_samples } => {
                self.paths.shift_delays(delta_samples);
                None
            }
            RenderEvent::Rebased { delta_samples } => {
                self.paths.shift_delays(delta_samples);
                if self.paths().is_empty()
                    || !self
                        .paths()
                        .iter()
                        .all(|path| render.is_in_range(path.read_delay))
                {
                    self.restart_search();
                }
                self.search.clear();
                None
            }
            RenderEvent::Refilled(reason) => {
                self.search.clear();
                self.silent_blocks = 0;
                self.handle_refill(reason, render, verifier)
                    .or(Some(PathChange::RenderRefill))
            }
        }
    }

    /// Restarts the search, and meanwhile lets the filter test `path` from a saved state.
    pub fn load_saved_path(
        &mut self,
        path: EchoPathDelay,
        render: &RenderDelayBuffer,
    ) -> Option<PathChange> {
        self.restart_search();
        if !render.is_in_range(path.read_delay) {
            return None;
        }
        self.apply_event(LockEvent::SavedPathLoaded);
        self.paths.restart(EchoPathDelay {
            drift_estimator: ClockDriftEstimator::with_uncertain_delay(),
            ..path
        });
        Some(PathChange::LoadCheckpoint)
    }

    /// Returns the result of the block, and clears the mismatch cause.
    pub fn take_estimate(&mut self, render: &RenderDelayBuffer) -> DelayEstimate {
        let status = self.state.get_status(self.convergence);
        let path = self.paths.first().filter(|_| status.has_path());
        let get_lag = |path: EchoPathDelay| {
            (path.echo_delay() - render.min_delay()) as usize / render.block_size()
        };
        let has_unmatched_echo =
            self.search.envelope_lag().is_some() && !self.convergence.is_matched();
        let lag_blocks = path.map(get_lag).filter(|lag| {
            !has_unmatched_echo && !self.reliability.is_unreliable(self.convergence, *lag)
        });
        let offset = (get_lookahead(render.block_size()) as i64 + render.offset_samples()) as f64;
        let echo = match self.state {
            LockState::Unlocked(Unlocked::Early { lead_samples }) => Some(ReadPosition {
                delay: -lead_samples - offset,
                drift: 0.0,
            }),
            _ => path.map(|path| ReadPosition {
                delay: path.echo_delay() - offset,
                drift: path.drift,
            }),
        };
        DelayEstimate {
            status,
            is_recent: self.state.is_call_start()
                || (self.state.is_locked() && !self.state.is_established()),
            is_echo_possible: self.is_echo_possible(render.block_size()),
            envelope_lag_blocks: self.search.envelope_lag(),
            is_echo_suspected: self.search.is_echo_suspected(),
            lag_blocks,
            hint: self.search.find_hint().filter(|_| lag_blocks.is_none()),
            echo,
            mismatch: self.mismatch.take().and_then(|(cause, index)| {
                let lag_blocks = get_lag(*self.paths().get(index)?);
                Some(Mismatch { cause, lag_blocks })
            }),
        }
    }

    fn track_paths(&mut self, input: &DelayInput) {
        self.convergence = match input.linear.convergence {
            // A noise gate in the capture path removes the echo of steady noise.
            ConvergenceState::Mismatched(EchoEvidence::Absent) if !input.is_render_informative => {
                ConvergenceState::Mismatched(EchoEvidence::None)
            }
            convergence => convergence,
        };
        if self.convergence == ConvergenceState::Inactive {
            return;
        }
        for timer in [&mut self.timers.gain_test, &mut self.timers.checkpoint] {
            *timer = timer.saturating_add(1);
        }
        if matches!(self.state, LockState::WarmStart { .. }) {
            let max_error_energy =
                db_to_power(-CHECKPOINT_ERLE_DB) * spectrum_energy(input.capture);
            if spectrum_energy(&input.linear.main_error) >= max_error_energy {
                self.convergence = ConvergenceState::Inactive;
                return;
            }
            self.apply_event(LockEvent::PathStarted);
        }
        self.paths.track_delays(input.linear, input.render);
    }

    fn advance_state(&mut self) {
        let was_confirmed = self.state.is_confirmed();
        self.apply_event(LockEvent::Block(self.convergence));
        if was_confirmed
            && !self.state.is_confirmed()
            && self.reliability.is_ambiguous(self.convergence)
        {
            self.restart_search();
        }
    }

    fn apply_event(&mut self, event: LockEvent) {
        let state = self.state.apply_event(event);
        // The wide search switches between the capture signal and the error at these transitions.
        if state.is_confirmed() != self.state.is_confirmed() {
            self.search.clear_wide_search();
        } else if self.state.is_locked() && !state.is_locked() {
            self.search.clear_levels();
        }
        if let LockState::Unlocked(_) = state {
            self.paths.clear();
        }
        self.state = state;
    }

    fn restart_search(&mut self) {
        self.apply_event(LockEvent::Released(Unlocked::Searching { age_blocks: 0 }));
    }

    /// Reverts a saved path that has not matched yet, or periodically prunes and saves cancelling paths.
    fn review_paths(
        &mut self,
        render: &RenderDelayBuffer,
        verifier: &mut impl PathVerifier,
    ) -> Option<PathChange> {
        if let LockState::WarmStart { .. } = self.state {
            return Some(PathChange::RevertToCheckpoint);
        }
        if !self.convergence.is_cancelling()
            || self.timers.checkpoint < REVIEW_INTERVAL_BLOCKS
            || self.paths().is_empty()
        {
            return None;
        }
        self.timers.checkpoint = 0;
        Some(match self.paths.prune(verifier, render.block_size()) {
            Some(path) => PathChange::Remove { path },
            None => PathChange::SaveCheckpoint,
        })
    }
}

#[cfg(test)]
mod tests;
