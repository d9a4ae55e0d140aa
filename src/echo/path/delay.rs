//! The delay of one echo path: one loudspeaker, with its own delay and clock.

use crate::echo::path::drift::ClockDriftEstimator;
use crate::echo::render::delay_buffer::{ReadPosition, RenderDelayBuffer};

/// Echo paths that are modelled at once. Loudspeakers within a few blocks of each other share one.
pub const MAX_PATHS: usize = 3;
/// Filter length before the direct sound, for converter pre-ringing and weaker, earlier paths.
pub const HEADROOM_BLOCKS: f64 = 1.3;

/// Delays are in samples, as [`RenderDelayBuffer`] counts them.
#[derive(Clone, Copy, Default)]
pub struct EchoPathDelay {
    /// The delay of the filter's first tap.
    pub read_delay: f64,
    /// From the first tap to the direct sound.
    pub direct_offset: f64,
    /// Change of the delay per sample.
    pub drift: f64,
    /// The part of `read_delay` that drift has added.
    pub accumulated_drift: f64,
    pub drift_estimator: ClockDriftEstimator,
    /// Smoothed energy of the path's echo estimate.
    pub energy: f32,
}

impl EchoPathDelay {
    /// Places a filter so that it starts shortly before a direct sound at `echo_delay`.
    pub fn new(echo_delay: f64, drift: f64, render: &RenderDelayBuffer) -> Self {
        // A margin of three samples lets drift corrections move the delay in both directions.
        let min_read_delay = render.min_fractional_delay() + 3.0;
        let read_delay = if echo_delay < min_read_delay + 2.0 {
            render.min_delay()
        } else {
            (echo_delay - HEADROOM_BLOCKS * render.block_size() as f64)
                .round()
                .max(min_read_delay)
        };
        Self {
            read_delay,
            direct_offset: echo_delay - read_delay,
            drift,
            ..Self::default()
        }
    }

    /// The delay of the direct sound.
    pub fn echo_delay(&self) -> f64 {
        self.read_delay + self.direct_offset
    }

    pub fn read_position(&self) -> ReadPosition {
        ReadPosition {
            delay: self.read_delay,
            drift: self.drift,
        }
    }

    /// Applies the drift of one block.
    pub fn advance(&mut self, block_size: usize) {
        let delta = self.drift * block_size as f64;
        self.accumulated_drift += delta;
        self.read_delay = (self.read_delay + delta).max(0.0);
    }
}
