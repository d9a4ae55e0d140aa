//! Decibel conversion, the peak tracker, and the level thresholds that several stages share.

use crate::kernel::flush_to_zero;

/// Two steps of a 16-bit sample. A signal with no larger peak holds only dither.
pub const SILENCE_PEAK: f32 = 2.0 / 32768.0;
/// A signal is significant while its energy is within this range of its recent peak.
pub const SIGNIFICANT_RANGE_DB: f32 = 20.0;
/// A signal is active while its energy exceeds its noise floor by this margin.
pub const ACTIVITY_SNR_DB: f32 = 10.0;
/// A noise floor falls at once, and rises by this factor per block: 4 dB per second.
pub const NOISE_RISE_FACTOR: f32 = 1.01;
/// Decay of a [`PeakHold`] per block: 0.9 dB per second.
const PEAK_FORGETTING_FACTOR: f32 = 0.998;

/// Converts decibels to a power ratio. A constant argument is evaluated at compile time.
#[inline(always)]
pub fn db_to_power(db: f32) -> f32 {
    10_f32.powf(db / 10.0)
}

/// The maximum of an energy, with a slow exponential decay.
#[derive(Clone, Copy, Default)]
pub struct PeakHold(f32);

impl PeakHold {
    /// Adds the energy of one block.
    pub fn update(&mut self, energy: f32) {
        self.update_after(1, energy);
    }

    /// Adds an energy that was measured `block_count` blocks after the previous one.
    pub fn update_after(&mut self, block_count: u32, energy: f32) {
        let decay = PEAK_FORGETTING_FACTOR.powi(block_count as i32);
        self.0 = flush_to_zero(energy.max(decay * self.0));
    }

    pub fn value(self) -> f32 {
        self.0
    }

    /// Whether `energy` is within [`SIGNIFICANT_RANGE_DB`] of the peak.
    pub fn is_significant(self, energy: f32) -> bool {
        energy > db_to_power(-SIGNIFICANT_RANGE_DB) * self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peak_rises_at_once_and_decays_by_0_9_db_per_second() {
        let mut peak = PeakHold::default();
        peak.update(2.0);
        assert!(peak.is_significant(0.021) && !peak.is_significant(0.019));
        peak.update_after(1000, 0.0);
        assert!((peak.value() / 2.0 - db_to_power(-8.7)).abs() < 1e-3);
    }
}
