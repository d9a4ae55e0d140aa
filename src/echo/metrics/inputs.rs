//! Detects faults of the input signals that no canceller can correct.

use crate::echo::delay::controller::TAIL_BLOCKS;
use crate::echo::frame::InputLevels;
use crate::echo::level::SILENCE_PEAK;
use crate::echo::render::delay_buffer::MAX_DELAY_BLOCKS;
use crate::echo::stats::Status;

/// The capture signal clips if more than this fraction of its blocks reach full scale.
const MAX_CLIPPED_RATIO: f64 = 0.005;
const FULL_SCALE: f32 = 0.999;
/// No acoustic path leaves two signals with this correlation.
const IDENTICAL_CORRELATION: f64 = 0.9999;

#[derive(Default)]
pub struct InputMonitor {
    block_count: u64,
    active_render_blocks: u64,
    active_capture_blocks: u64,
    clipped_blocks: u64,
    capture_energy: f64,
    render_energy: f64,
    cross_energy: f64,
}

pub fn is_clipped(levels: &InputLevels) -> bool {
    levels.capture_peak >= FULL_SCALE
}

impl InputMonitor {
    pub fn update(&mut self, levels: &InputLevels) {
        self.block_count += 1;
        self.active_render_blocks += u64::from(levels.is_render_active);
        self.active_capture_blocks += u64::from(levels.capture_peak > SILENCE_PEAK);
        self.clipped_blocks += u64::from(is_clipped(levels));
        self.capture_energy += f64::from(levels.capture_energy);
        self.render_energy += f64::from(levels.render_energy);
        self.cross_energy += f64::from(levels.cross_energy);
    }

    pub fn is_capture_clipping(&self) -> bool {
        self.clipped_blocks as f64 > MAX_CLIPPED_RATIO * self.block_count as f64
    }

    pub fn are_signals_identical(&self) -> bool {
        self.cross_energy.abs()
            > IDENTICAL_CORRELATION * (self.capture_energy * self.render_energy).sqrt()
            && self.cross_energy != 0.0
    }

    /// Returns the status of a call in which no echo has been found.
    pub fn explain_missing_echo(&self) -> Status {
        if self.block_count > 0 && self.active_render_blocks == 0 {
            Status::SpeakerSilent
        } else if self.block_count > 0 && self.active_capture_blocks == 0 {
            Status::MicrophoneSilent
        } else if self.active_render_blocks >= (MAX_DELAY_BLOCKS + TAIL_BLOCKS) as u64 {
            Status::NoEcho
        } else {
            Status::Listening
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_monitor(levels: InputLevels, block_count: usize) -> InputMonitor {
        let mut monitor = InputMonitor::default();
        (0..block_count).for_each(|_| monitor.update(&levels));
        monitor
    }

    #[test]
    fn names_each_input_fault() {
        let normal = InputLevels {
            capture_peak: 0.5,
            capture_energy: 4.0,
            render_energy: 1.0,
            cross_energy: 1.0,
            is_render_active: true,
            render_zero_ratio: 0.0,
        };
        let explain = |levels, block_count| run_monitor(levels, block_count).explain_missing_echo();
        assert_eq!(explain(normal, 100), Status::Listening);
        assert_eq!(explain(normal, 400), Status::NoEcho);
        assert_eq!(
            explain(
                InputLevels {
                    is_render_active: false,
                    ..normal
                },
                1
            ),
            Status::SpeakerSilent
        );
        assert_eq!(
            explain(
                InputLevels {
                    capture_peak: 0.0,
                    ..normal
                },
                1
            ),
            Status::MicrophoneSilent
        );
        assert!(
            !run_monitor(normal, 1).is_capture_clipping()
                && !run_monitor(normal, 1).are_signals_identical()
        );
        assert!(
            run_monitor(
                InputLevels {
                    capture_peak: 1.0,
                    ..normal
                },
                1
            )
            .is_capture_clipping()
        );
        assert!(
            run_monitor(
                InputLevels {
                    cross_energy: -2.0,
                    ..normal
                },
                1
            )
            .are_signals_identical()
        );
    }
}
