//! Tracks the best lag of a GCC-PHAT search, and tests whether its peak exceeds chance.

use std::ops::Range;

use crate::dsp::Fft;
use crate::dsp::gcc_phat::{GccPhat, Peak};

/// Unrelated speech often reaches this ratio of the best score to the mean score.
const MIN_PROMINENCE: f32 = 1.9;
/// Unrelated speech seldom reaches this strength in two consecutive evaluations of the wide search.
pub const SIGNIFICANT_STRENGTH: f32 = 80.0;
/// The pitch of speech and early reflections give weaker peaks within this distance of the true one.
const SIDE_PEAK_BLOCKS: f64 = 5.0;

#[derive(Clone, Copy)]
pub struct DelayCandidate {
    pub peak: Peak,
    /// Whether the previous evaluation gave the same lag, within one block.
    pub is_repeated: bool,
    /// Significant evaluations at this lag, less the others.
    pub significant_count: u32,
}

impl DelayCandidate {
    pub fn strength(&self) -> f32 {
        self.peak.prominence * self.peak.sharpness
    }

    /// Whether the echo does not precede its source, within the error of the measurement.
    pub fn is_causal(&self) -> bool {
        self.peak.blocks > -0.05
    }

    /// Whether this peak may be a by-product of `other`, and not a separate signal path.
    pub fn is_side_peak_of(&self, other: &Self) -> bool {
        self.strength() < other.strength()
            && (self.peak.blocks - other.peak.blocks).abs() < SIDE_PEAK_BLOCKS
    }

    pub fn is_significant(&self) -> bool {
        self.is_repeated && self.strength() > SIGNIFICANT_STRENGTH
    }
}

#[derive(Clone, Copy, Default)]
pub struct CandidateTracker {
    lag: Option<isize>,
    significant_count: u32,
}

impl CandidateTracker {
    /// Whether the current best lag has recently been significant.
    pub fn has_candidate(&self) -> bool {
        self.significant_count > 0
    }

    /// Returns the best delay among `lags`, if it is prominent. Ties go to the lag nearest `preferred_lag`.
    pub fn evaluate(
        &mut self,
        correlation: &GccPhat,
        lags: Range<isize>,
        preferred_lag: Option<isize>,
        correlator: &mut Fft,
    ) -> Option<DelayCandidate> {
        let (lag, prominence) = correlation.find_best_lag(lags, preferred_lag);
        let is_repeated = self
            .lag
            .replace(lag)
            .is_some_and(|previous| previous.abs_diff(lag) <= 1);
        let candidate = (prominence > MIN_PROMINENCE).then(|| DelayCandidate {
            peak: correlation.refine_peak((lag, prominence), correlator),
            is_repeated,
            significant_count: 0,
        });
        // The decrement keeps chance peaks from accumulating over a long call.
        self.significant_count = match candidate {
            _ if !is_repeated => 0,
            Some(candidate) if candidate.is_significant() => self.significant_count + 1,
            _ => self.significant_count.saturating_sub(1),
        };
        candidate.map(|candidate| DelayCandidate {
            significant_count: self.significant_count,
            ..candidate
        })
    }
}
