//! What the delay controller reports to later stages.

use crate::echo::render::delay_buffer::ReadPosition;
use crate::echo::stats::Cause;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LockStatus {
    /// No echo has been found.
    #[default]
    Searching,
    /// The filter runs at a plausible delay that is not confirmed yet.
    Tentative,
    Locked,
    /// A confirmed echo no longer matches the filter. It has jumped or ended.
    Lost,
    Ended,
    /// The echo precedes the render signal, so no causal filter can cancel it.
    Early,
    /// The render signal contains the capture signal, and no echo has been found.
    Reversed,
}

impl LockStatus {
    pub fn is_confirmed(self) -> bool {
        matches!(self, Self::Locked | Self::Lost)
    }

    /// Whether there is an echo path whose estimate is subtracted.
    pub fn has_path(self) -> bool {
        self.is_confirmed() || self == Self::Tentative
    }
}

/// Reported in the block in which an echo was found that the filter did not model.
#[derive(Clone, Copy)]
pub struct Mismatch {
    pub cause: Cause,
    pub lag_blocks: usize,
}

/// An unconfirmed correlation peak.
#[derive(Clone, Copy)]
pub struct LagHint {
    pub lag_blocks: usize,
    /// Prominence times sharpness.
    pub strength: f32,
}

#[derive(Clone, Copy, Default)]
pub struct DelayEstimate {
    pub status: LockStatus,
    /// Whether the search or the lock is only a few seconds old.
    pub is_recent: bool,
    /// Whether the last render activity can still reach the capture signal.
    pub is_echo_possible: bool,
    /// The lag at which the band envelopes show an echo that the filter does not match.
    pub envelope_lag_blocks: Option<usize>,
    /// Whether the frame probably holds echo for which the filter has no estimate.
    pub is_echo_suspected: bool,
    /// Whole blocks from the newest render block to the source of the echo, if that is credible.
    pub lag_blocks: Option<usize>,
    /// The best candidate while there is no credible lag.
    pub hint: Option<LagHint>,
    /// The echo's delay between the caller's signals, in samples. It is negative for an early echo.
    pub echo: Option<ReadPosition>,
    pub mismatch: Option<Mismatch>,
}
