//! A peak limiter without latency. It looks ahead only within the block that it is given.

use super::db_to_amplitude;

const ATTACK_DB_PER_S: f32 = 2000.0;
const RELEASE_DB_PER_S: f32 = 40.0;

pub struct PeakLimiter {
    ceiling: f32,
    /// The maximum ratios between the gains of consecutive frames.
    attack_ratio: f32,
    release_ratio: f32,
    gain: f32,
}

impl PeakLimiter {
    pub fn new(sample_rate: u32, ceiling_dbfs: f32) -> Self {
        Self {
            ceiling: db_to_amplitude(ceiling_dbfs),
            attack_ratio: db_to_amplitude(ATTACK_DB_PER_S / sample_rate as f32),
            release_ratio: db_to_amplitude(RELEASE_DB_PER_S / sample_rate as f32),
            gain: 1.0,
        }
    }

    /// Replaces the peak magnitude of each frame with a gain in (0, 1] that keeps it under the ceiling.
    pub fn convert_peaks_to_gains(&mut self, values: &mut [f32]) {
        let mut next_gain = 1.0;
        for value in values.iter_mut().rev() {
            next_gain = (self.ceiling / value.max(self.ceiling)).min(next_gain * self.attack_ratio);
            *value = next_gain;
        }
        for value in values {
            self.gain = value.min(self.gain * self.release_ratio);
            *value = self.gain;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gain_ramps_down_to_a_peak_and_recovers() {
        let mut values = vec![0.1; 16_000];
        values[1000] = 2.0;
        PeakLimiter::new(16_000, 0.0).convert_peaks_to_gains(&mut values);
        assert_eq!([values[900], values[1000], values[4000]], [1.0, 0.5, 1.0]);
        assert!(
            values
                .windows(2)
                .all(|pair| (pair[1] - pair[0]).abs() < 0.02)
        );
    }
}
