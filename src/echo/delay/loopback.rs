//! Remembers the delay at which near-end speech returns in the render signal. While the far end is
//! silent, that return cannot be distinguished from an early echo.

use crate::dsp::gcc_phat::Peak;
use crate::echo::delay::causality::{BandLevels, Causality, CausalityFeatures, GAIN_FRAMES};

/// After this time at one peak, missing render energy is not explained by a recent start of the echo.
const MIN_AGE_BLOCKS: u32 = 160;
/// A jitter buffer moves the returned speech by at most this much.
const TOLERANCE_BLOCKS: f64 = 10.0;

/// A correlation peak of unknown causality.
#[derive(Clone, Copy)]
pub struct AmbiguousPeak {
    pub peak: Peak,
    pub features: CausalityFeatures,
    /// Its delay between the caller's signals.
    pub delay_blocks: f64,
}

#[derive(Clone, Copy, Default)]
pub struct NearEndLoopback {
    delay_blocks: Option<f64>,
}

impl NearEndLoopback {
    /// Returns `self` if it has a delay, and `other` otherwise.
    pub fn or(self, other: Self) -> Self {
        Self {
            delay_blocks: self.delay_blocks.or(other.delay_blocks),
        }
    }

    /// Classifies a `candidate` that has been significant for `age_blocks`.
    pub fn classify_peak(
        &mut self,
        levels: &BandLevels,
        candidate: AmbiguousPeak,
        age_blocks: u32,
    ) -> Option<Causality> {
        let classify = |max_frames| {
            levels.classify_peak(
                candidate.peak.blocks.round() as isize,
                candidate.features,
                max_frames,
            )
        };
        let causality = classify(usize::MAX);
        if age_blocks >= MIN_AGE_BLOCKS
            && causality == Some(Causality::Missing)
            && classify(GAIN_FRAMES) == causality
        {
            self.delay_blocks = Some(candidate.delay_blocks);
        }
        let is_loopback = self
            .delay_blocks
            .is_some_and(|known| (known - candidate.delay_blocks).abs() < TOLERANCE_BLOCKS);
        if is_loopback {
            Some(Causality::Missing)
        } else {
            causality
        }
    }
}
