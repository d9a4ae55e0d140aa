//! Detects an echo that precedes the render signal by at most one block. A stream cancels it by
//! reading the render signal one block ahead.

use crate::echo::block::{BLOCKS_PER_SECOND, get_lookahead};
use crate::echo::delay::candidate::SIGNIFICANT_STRENGTH;
use crate::echo::delay::estimate::LockStatus;
use crate::echo::frame::AnalyzedFrame;
use crate::echo::render::delay_buffer::RenderDelayBuffer;

#[derive(Default)]
pub struct EarlyEchoDetector {
    /// Informative blocks with a correlation peak at the first lag that started no path, less the others.
    unclassified_blocks: usize,
    is_in_reach: bool,
}

impl EarlyEchoDetector {
    /// Whether one more block of render audio would make the echo causal.
    pub fn is_in_reach(&self) -> bool {
        self.is_in_reach
    }

    pub fn update(&mut self, frame: &AnalyzedFrame, render: &RenderDelayBuffer) {
        let delay = &frame.delay;
        if frame.state.is_render_informative {
            let has_peak = delay.envelope_lag_blocks == Some(0)
                || delay.hint.is_some_and(|hint| {
                    hint.lag_blocks == 0 && hint.strength > SIGNIFICANT_STRENGTH
                });
            self.unclassified_blocks = if has_peak {
                self.unclassified_blocks.saturating_add(1)
            } else {
                self.unclassified_blocks.saturating_sub(1)
            };
        }
        let reach_samples = (render.block_size() + get_lookahead(render.block_size())) as i64
            + render.offset_samples();
        self.is_in_reach = match delay.status {
            LockStatus::Early => delay
                .echo
                .is_some_and(|echo| -echo.delay < reach_samples as f64),
            // Without reverberation, the causality test cannot decide. Near-end speech does not return
            // in the render signal this soon, so the peak is an echo.
            LockStatus::Searching => self.unclassified_blocks >= BLOCKS_PER_SECOND,
            _ => false,
        };
    }
}
