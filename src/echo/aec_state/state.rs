//! Signal levels, activity and echo presence for each analyzed frame.

use crate::echo::aec_state::noise_floor::NoiseFloor;
use crate::echo::delay::estimate::{DelayEstimate, LockStatus};
use crate::echo::level::{ACTIVITY_SNR_DB, PeakHold, db_to_power};
use crate::echo::search_band::{is_narrowband, measure_high_passed_energy};
use crate::kernel::Complex32x16;
use crate::kernel::level::spectrum_energy;

/// Informative render blocks without an echo after which there is none. It covers the longest delay.
pub const ECHO_SEARCH_BLOCKS: f32 = 200.0;
/// The render signal is informative, so that its echo would be found, if it is active and above this
/// level or within 15 dB of its peak.
const INFORMATIVE_DBFS: f32 = -55.0;
/// The lowest value of a peak. Nothing weaker is speech.
pub const MIN_PEAK_DBFS: f32 = -70.0;

/// Energies are those of a frame's spectrum: all of it for the render signal, and otherwise from 200 Hz up.
#[derive(Clone, Copy, Default)]
pub struct SignalState {
    pub capture_energy: f32,
    pub main_error_energy: f32,
    pub noise_energy: f32,
    pub render_energy: f32,
    pub render_peak: PeakHold,
    pub is_render_informative: bool,
    /// From 1 while an echo is known or has not been ruled out, to 0 when there is none.
    pub echo_presence: f32,
}

impl SignalState {
    /// Whether a frame of `energy` is clearly above the noise floor.
    pub fn is_active(&self, energy: f32) -> bool {
        energy > db_to_power(ACTIVITY_SNR_DB) * self.noise_energy
    }
}

/// Returns the frame energy of a signal at `level_dbfs`.
pub fn convert_dbfs_to_energy(level_dbfs: f32, block_size: usize) -> f32 {
    db_to_power(level_dbfs) * (block_size * block_size) as f32
}

pub struct AecState {
    block_size: usize,
    noise_floor: NoiseFloor,
    render_floor: f32,
    render_peak: PeakHold,
    /// These rise from 0 to 1: with informative blocks that show no echo, and with uninformative ones.
    search_progress: f32,
    idle_progress: f32,
    status: LockStatus,
}

impl AecState {
    pub fn new(block_size: usize) -> Self {
        Self {
            block_size,
            noise_floor: NoiseFloor::default(),
            render_floor: 0.0,
            render_peak: PeakHold::default(),
            search_progress: 0.0,
            idle_progress: 0.0,
            status: LockStatus::Searching,
        }
    }

    pub fn update(
        &mut self,
        capture_energy: f32,
        main_error: &[Complex32x16],
        render: &[Complex32x16],
        delay: &DelayEstimate,
    ) -> SignalState {
        let main_error_energy = measure_high_passed_energy(main_error);
        let render_energy = spectrum_energy(render);
        let min_peak = convert_dbfs_to_energy(MIN_PEAK_DBFS, self.block_size);
        self.render_peak.update(render_energy.max(min_peak));
        self.render_floor =
            render_energy.min(1.03 * self.render_floor + 1e-3 * min_peak + 2e-4 * render_energy);
        let min_energy = convert_dbfs_to_energy(INFORMATIVE_DBFS, self.block_size);
        let threshold = min_energy
            .min(db_to_power(-15.0) * self.render_peak.value())
            .max(db_to_power(ACTIVITY_SNR_DB) * self.render_floor);
        let is_render_informative = render_energy > threshold;
        let is_tone =
            render_energy > db_to_power(ACTIVITY_SNR_DB) * min_energy && is_narrowband(render);
        let echo_presence = self.update_presence(delay, is_render_informative, is_tone);
        SignalState {
            capture_energy,
            main_error_energy,
            noise_energy: self
                .noise_floor
                .update(main_error_energy.min(capture_energy)),
            render_energy,
            render_peak: self.render_peak,
            is_render_informative,
            echo_presence,
        }
    }

    fn update_presence(
        &mut self,
        delay: &DelayEstimate,
        is_render_informative: bool,
        is_tone: bool,
    ) -> f32 {
        let has_ended = std::mem::replace(&mut self.status, delay.status).is_confirmed()
            && delay.status == LockStatus::Ended;
        let advance = |progress: f32| (progress + 1.0 / ECHO_SEARCH_BLOCKS).min(1.0);
        if has_ended {
            self.search_progress = 1.0;
        } else if (delay.envelope_lag_blocks.is_some()) || delay.status.is_confirmed() {
            self.search_progress = 0.0;
            self.idle_progress = 0.0;
        } else if is_render_informative && delay.is_echo_possible {
            self.search_progress = advance(self.search_progress);
            self.idle_progress = 0.0;
        } else if delay.is_echo_possible {
            // A tone hides its echo from the searches, but the echo is there.
            self.idle_progress = if is_tone {
                0.0
            } else {
                advance(self.idle_progress)
            };
        }
        if delay.lag_blocks.is_some() {
            1.0
        } else {
            1.0 - self.search_progress.max(self.idle_progress)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::{BLOCK_SIZE, generate_spectrum};

    /// Runs `block_count` blocks whose render signal alternates with silence, and returns the presence.
    fn measure_presence(
        state: &mut AecState,
        render_gain: f32,
        delay: DelayEstimate,
        block_count: u64,
    ) -> f32 {
        let delay = DelayEstimate {
            is_echo_possible: true,
            ..delay
        };
        (0..block_count).fold(0.0, |_, index| {
            let render = generate_spectrum(render_gain * (index % 2) as f32, index);
            state
                .update(1.0, &generate_spectrum(0.1, index), &render, &delay)
                .echo_presence
        })
    }

    #[test]
    fn presence_falls_with_informative_render_and_returns_with_envelope_correlation() {
        let state = &mut AecState::new(BLOCK_SIZE);
        assert!((measure_presence(state, 1.0, DelayEstimate::default(), 200) - 0.5).abs() < 0.02);
        assert_eq!(
            measure_presence(state, 1.0, DelayEstimate::default(), 210),
            0.0
        );
        let correlated = DelayEstimate {
            envelope_lag_blocks: Some(3),
            ..DelayEstimate::default()
        };
        assert_eq!(measure_presence(state, 1.0, correlated, 1), 1.0);
    }

    #[test]
    fn presence_falls_without_informative_render_unless_there_is_a_lag() {
        let state = &mut AecState::new(BLOCK_SIZE);
        assert_eq!(
            measure_presence(state, 0.0, DelayEstimate::default(), 210),
            0.0
        );
        let located = DelayEstimate {
            lag_blocks: Some(3),
            ..DelayEstimate::default()
        };
        assert_eq!(measure_presence(state, 0.0, located, 1), 1.0);
    }
}
