//! Schedules the wide search, the fine search and the onset test, and reports what they detect.

use crate::dsp::Fft;
use crate::echo::delay::candidate::{CandidateTracker, DelayCandidate, SIGNIFICANT_STRENGTH};
use crate::echo::delay::causality::Causality;
use crate::echo::delay::coarse_drift::{CoarseDriftEstimator, measure_drifting_lag};
use crate::echo::delay::envelope_search::EnvelopeSearch;
use crate::echo::delay::estimate::LagHint;
use crate::echo::delay::fine_search::{BATCH_FRAMES, FINE_RANGE_BLOCKS, FineSearch};
use crate::echo::delay::lock_state::{LockState, Unlocked};
use crate::echo::delay::loopback::{AmbiguousPeak, NearEndLoopback};
use crate::echo::delay::onset::{Onset, OnsetDetector, classify_onset};
use crate::echo::delay::wide_search::WideSearch;
use crate::echo::linear::convergence::ConvergenceState;
use crate::echo::path::drift::INITIAL_DRIFT_DEVIATION;
use crate::echo::render::delay_buffer::MAX_DELAY_BLOCKS;
use crate::echo::search_band::{create_correlator, is_narrowband};
use crate::kernel::Complex32x16;

/// The time in which the echo of the first render activity can enter the fine search's range.
pub const FIRST_ECHO_BLOCKS: u32 = FINE_RANGE_BLOCKS as u32 + 20;
/// The wide search skips no batch for this long after a lock.
const NEW_LOCK_BLOCKS: u32 = 124;
/// Significant evaluations at a negative lag between causality tests.
const CAUSALITY_INTERVAL: u32 = 10;

pub struct SearchInput<'a> {
    pub render: &'a [Complex32x16],
    pub capture: &'a [Complex32x16],
    pub error: &'a [Complex32x16],
    pub is_capture_active: bool,
    pub state: LockState,
    pub convergence: ConvergenceState,
    /// The lag of the first path, or zero.
    pub echo_lag: usize,
    /// See `DelayReliability::onset_lag_blocks`.
    pub onset_lag: Option<usize>,
    /// The drift of the first path, if there is one.
    pub drift: Option<f64>,
    /// Whether that drift has been refined on a converged filter.
    pub is_drift_reliable: bool,
    /// The render buffer's offset.
    pub offset_blocks: f64,
}

pub enum Detection {
    /// A capture onset that is an echo.
    Onset { lag_blocks: f64 },
    /// A significant causal peak of the wide search, and the blocks for which it has been significant.
    Wide {
        candidate: DelayCandidate,
        age_blocks: u32,
    },
    /// Any prominent peak of the fine search.
    Fine(DelayCandidate),
    /// An echo whose drift is far from that of the first path.
    Drifting { lag_blocks: f64, drift: f64 },
    /// A peak at a negative lag, and its classification.
    NonCausal {
        lag_blocks: f64,
        causality: Causality,
    },
}

pub struct DelaySearch {
    wide: WideSearch,
    causal_tracker: CandidateTracker,
    non_causal_tracker: CandidateTracker,
    loopback: NearEndLoopback,
    fine: FineSearch,
    fine_candidate: Option<DelayCandidate>,
    onset: OnsetDetector,
    is_echo_suspected: bool,
    envelope: EnvelopeSearch,
    envelope_lag: Option<usize>,
    coarse_drift: CoarseDriftEstimator,
    correlator: Fft,
    block_index: u64,
}

impl DelaySearch {
    pub fn new() -> Self {
        Self {
            wide: WideSearch::new(
                -(FINE_RANGE_BLOCKS as isize)..MAX_DELAY_BLOCKS as isize,
                BATCH_FRAMES,
            ),
            causal_tracker: CandidateTracker::default(),
            non_causal_tracker: CandidateTracker::default(),
            loopback: NearEndLoopback::default(),
            fine: FineSearch::new(),
            fine_candidate: None,
            onset: OnsetDetector::default(),
            is_echo_suspected: false,
            envelope: EnvelopeSearch::new(),
            envelope_lag: None,
            coarse_drift: CoarseDriftEstimator::default(),
            correlator: create_correlator(),
            block_index: 0,
        }
    }

    /// The result of the latest evaluation of the fine search.
    pub fn fine_candidate(&self) -> Option<DelayCandidate> {
        self.fine_candidate
    }

    /// Returns the most likely lag of an echo that no path models.
    pub fn find_hint(&self) -> Option<LagHint> {
        let envelope_hint = self.envelope_lag.map(|lag_blocks| LagHint {
            lag_blocks,
            strength: SIGNIFICANT_STRENGTH,
        });
        envelope_hint.or(self.fine_candidate.map(|candidate| LagHint {
            lag_blocks: candidate.peak.blocks as usize,
            strength: candidate.strength(),
        }))
    }

    /// Whether the latest frame may be the onset of an echo.
    pub fn is_echo_suspected(&self) -> bool {
        self.is_echo_suspected
    }

    pub fn loopback(&self) -> NearEndLoopback {
        self.loopback
    }

    /// Processes one frame. The searches are evaluated in different blocks.
    pub fn update(&mut self, input: &SearchInput) -> Option<Detection> {
        self.block_index += 1;
        self.wide.push_render(input.render);
        // The error shows a second loudspeaker that the first would mask.
        let searches_error = input.state.is_confirmed() && input.convergence.is_matched();
        self.wide.push_capture(if searches_error {
            input.error
        } else {
            input.capture
        });

        let is_headset = !input.state.get_status(input.convergence).has_path()
            && matches!(
                input.state.get_fallback(),
                Some(
                    Unlocked::Ended
                        | Unlocked::Searching {
                            age_blocks: FIRST_ECHO_BLOCKS..
                        }
                )
            );
        let onset_frames = self.onset.update(input.is_capture_active, is_headset);
        let is_fine_due = self.update_fine_search(input, onset_frames);
        let onset = onset_frames.and_then(|count| {
            classify_onset(
                count,
                self.fine.find_highest_peak(count, &mut self.correlator),
            )
        });

        let drifting = self.update_envelope_search(input);

        let period_blocks = self.get_wide_period(input);
        self.is_echo_suspected = onset.is_some();
        if let Some(Onset::Confirmed { lag_blocks }) = onset {
            Some(Detection::Onset { lag_blocks })
        } else if drifting.is_some() {
            drifting
        } else if self.block_index.is_multiple_of(period_blocks.into()) {
            self.evaluate_wide_search(input, period_blocks)
        } else if is_fine_due {
            self.fine_candidate = self.fine.evaluate(&mut self.correlator);
            self.fine_candidate.map(Detection::Fine)
        } else {
            None
        }
    }

    /// Buffers a render frame without searching.
    pub fn skip_frame(&mut self, render: &[Complex32x16]) {
        self.block_index += 1;
        self.wide.push_render(render);
        self.wide.push_capture(&[]);
        self.envelope.push_frame(render, &[]);
        self.fine.skip_frame();
    }

    /// The lag at which the band envelopes correlate, unless the filter matches the echo.
    pub fn envelope_lag(&self) -> Option<usize> {
        self.envelope_lag
    }

    pub fn clear_levels(&mut self) {
        self.wide.clear_levels();
    }

    pub fn clear_wide_search(&mut self) {
        self.wide.clear_correlation();
        self.wide.clear_levels();
        self.causal_tracker = CandidateTracker::default();
        self.non_causal_tracker = CandidateTracker::default();
    }

    pub fn clear(&mut self) {
        self.clear_wide_search();
        self.fine.clear();
        self.envelope.clear();
    }

    /// Returns whether the fine search is due for an evaluation. It pauses while the filter cancels.
    fn update_fine_search(&mut self, input: &SearchInput, onset_frames: Option<u32>) -> bool {
        if onset_frames == Some(1) {
            self.fine.clear();
        }
        if input.convergence.is_cancelling() {
            self.fine.skip_frame();
            return false;
        }
        let is_tracking = input.state.is_locked() && input.convergence.is_matched();
        let period_blocks = if is_tracking {
            BATCH_FRAMES
        } else {
            BATCH_FRAMES / 2
        };
        let is_due = self.block_index % period_blocks as u64 == 1;
        self.fine
            .center_on(input.onset_lag.unwrap_or(input.echo_lag));
        self.fine.push_capture(input.capture);
        if is_due || onset_frames.is_some() {
            self.fine.accumulate_pending(self.wide.render());
        }
        is_due
    }

    /// Updates the envelope lag, and measures the drift there.
    fn update_envelope_search(&mut self, input: &SearchInput) -> Option<Detection> {
        self.envelope.push_frame(input.render, input.capture);
        let is_due = self.block_index % BATCH_FRAMES as u64 == 2;
        if input.is_drift_reliable && input.convergence.is_matched() {
            self.envelope_lag = None;
            if is_due {
                self.envelope.clear();
                self.coarse_drift = CoarseDriftEstimator::default();
            }
            return None;
        }
        if is_due {
            self.envelope_lag = self.envelope.evaluate_batch();
        }
        let lag = self.envelope_lag?;
        self.coarse_drift.accumulate(&self.wide, lag);
        if !is_due {
            return None;
        }
        // The other searches cannot follow a jump under a large drift.
        let has_jumped =
            !input.convergence.is_matched() && lag.abs_diff(input.echo_lag) > BATCH_FRAMES;
        let is_new = |drift: &f64| {
            (has_jumped && drift.abs() > INITIAL_DRIFT_DEVIATION)
                || input
                    .drift
                    .is_none_or(|current| (drift - current).abs() > 1.2 * INITIAL_DRIFT_DEVIATION)
        };
        let drift = self
            .coarse_drift
            .measure_drift(&mut self.correlator)
            .filter(is_new)?;
        let lag_blocks = measure_drifting_lag(&self.wide, lag, drift, &mut self.correlator)?;
        self.coarse_drift = CoarseDriftEstimator::default();
        Some(Detection::Drifting { lag_blocks, drift })
    }

    /// Returns the blocks per batch of the wide search, which skips batches while it has little to find.
    fn get_wide_period(&self, input: &SearchInput) -> u32 {
        let is_established = input.state.is_established();
        let is_cancelling = input.convergence.is_cancelling();
        // A second loudspeaker shows in the error as soon as the first is cancelled.
        let is_new_lock = matches!(
            input.state,
            LockState::Locked {
                age_blocks: ..NEW_LOCK_BLOCKS
            }
        );
        let batch_count = if is_new_lock {
            1
        } else if is_established && is_cancelling && !self.causal_tracker.has_candidate() {
            8
        } else if is_cancelling
            || (is_established && input.convergence != ConvergenceState::Inactive)
        {
            4
        } else {
            1
        };
        batch_count * BATCH_FRAMES as u32
    }

    fn evaluate_wide_search(
        &mut self,
        input: &SearchInput,
        period_blocks: u32,
    ) -> Option<Detection> {
        // A tone correlates at negative lags as well as at positive ones.
        let searches_lead = !input.state.is_locked() && !is_narrowband(input.render);
        let end_lag = MAX_DELAY_BLOCKS as isize;
        self.wide.accumulate_batch(
            if searches_lead {
                -(FINE_RANGE_BLOCKS as isize)
            } else {
                0
            }..end_lag,
        );
        let correlation = self.wide.correlation();
        let causal =
            self.causal_tracker
                .evaluate(correlation, 0..end_lag, Some(0), &mut self.correlator);
        let causal = causal.filter(|candidate| candidate.is_significant() && candidate.is_causal());
        // A separate causal peak is an echo, and then the other is near-end speech that the far end returns.
        if searches_lead
            && let Some(candidate) = self.non_causal_tracker.evaluate(
                correlation,
                -(FINE_RANGE_BLOCKS as isize)..1,
                Some(0),
                &mut self.correlator,
            )
            && candidate.is_significant()
            && !candidate.is_causal()
            && causal.is_none_or(|causal| causal.is_side_peak_of(&candidate))
        {
            return self.classify_non_causal(candidate, input.offset_blocks);
        }
        causal.map(|candidate| Detection::Wide {
            candidate,
            age_blocks: candidate.significant_count * period_blocks,
        })
    }

    fn classify_non_causal(
        &mut self,
        candidate: DelayCandidate,
        offset_blocks: f64,
    ) -> Option<Detection> {
        if !candidate
            .significant_count
            .is_multiple_of(CAUSALITY_INTERVAL)
        {
            return None;
        }
        let peak = candidate.peak;
        let ambiguous = AmbiguousPeak {
            peak,
            features: self.wide.measure_causality_features(peak.lag),
            delay_blocks: peak.blocks - offset_blocks,
        };
        let age_blocks = candidate.significant_count * BATCH_FRAMES as u32;
        let causality = self
            .loopback
            .classify_peak(self.wide.levels(), ambiguous, age_blocks)?;
        Some(Detection::NonCausal {
            lag_blocks: peak.blocks,
            causality,
        })
    }
}
