//! Automatic gain control (AGC). It measures the level only during speech, and amplifies only during
//! speech and a hangover after it, so noise and residual echo in a pause stay at their own level.

use super::db_to_amplitude;
use super::limiter::PeakLimiter;
use crate::kernel::level::energy;

const MAX_GAIN_DB: f32 = 36.0;
const CEILING_DBFS: f32 = -1.0;
/// The level is measured above the first speech probability, and amplified above the second.
const ADAPTATION_PROBABILITY: f32 = 0.5;
const ONSET_PROBABILITY: f32 = 0.1;
/// Quieter blocks are not measured, whatever their speech probability.
const MIN_SPEECH_DBFS: f32 = -75.0;
/// The speech level is the RMS of this many of the latest speech blocks: 2.5 s.
const WINDOW_BLOCKS: usize = 250;
/// The gain rises only while the speech level exceeds the noise level by this much. A voice that
/// emerges from babble does not.
const MIN_SNR_DB: f32 = 7.0;
/// The noise level is the mean level of the blocks without speech, with a time constant of 1 s.
const NOISE_SMOOTHING: f32 = 0.01;
const MIN_NOISE_DBFS: f32 = -90.0;
/// Slew rates of the speech gain, per block of speech.
const MAX_RISE_DB: f32 = 0.2;
const MAX_FALL_DB: f32 = 0.5;
const HANGOVER_BLOCKS: u32 = 50;
/// Slew rates of the applied gain per block, at an onset and after the hangover.
const ONSET_RISE_DB: f32 = 12.0;
const PAUSE_FALL_DB: f32 = 0.75;

/// One gain for all channels, in blocks of about 10 ms.
pub struct AutoGain {
    target_level_dbfs: f32,
    /// A ring buffer of the powers of the latest speech blocks.
    speech_powers: [f32; WINDOW_BLOCKS],
    speech_block_count: usize,
    noise_level_dbfs: f32,
    /// The sum of the weights in the noise level, which corrects for its initial value.
    noise_weight: f32,
    /// The gain that brings speech to the target level.
    speech_gain_db: f32,
    applied_gain_db: f32,
    pause_blocks: u32,
    limiter: PeakLimiter,
    /// Scratch, with one value for each frame of a block.
    gains: Vec<f32>,
    peaks: Vec<f32>,
}

impl AutoGain {
    pub fn new(sample_rate: u32, block_size: usize, target_level_dbfs: f32) -> Self {
        Self {
            target_level_dbfs,
            speech_powers: [0.0; WINDOW_BLOCKS],
            speech_block_count: 0,
            noise_level_dbfs: MIN_NOISE_DBFS,
            noise_weight: 0.0,
            speech_gain_db: 0.0,
            applied_gain_db: 0.0,
            pause_blocks: 0,
            limiter: PeakLimiter::new(sample_rate, CEILING_DBFS),
            gains: vec![0.0; block_size],
            peaks: vec![0.0; block_size],
        }
    }

    /// Scales `blocks`, which holds one block of each channel, one after the other.
    pub fn process_block(&mut self, blocks: &mut [f32], speech_probability: f32) {
        let block_size = self.gains.len();
        let power = blocks.chunks(block_size).map(energy).fold(0.0, f32::max) / block_size as f32;
        if speech_probability >= ADAPTATION_PROBABILITY {
            self.adapt_speech_gain(power);
        } else if speech_probability < ONSET_PROBABILITY {
            self.update_noise_level(power);
        }
        let start_gain = db_to_amplitude(self.applied_gain_db);
        self.update_applied_gain(speech_probability);
        let gain_step = (db_to_amplitude(self.applied_gain_db) - start_gain) / block_size as f32;
        for (index, gain) in self.gains.iter_mut().enumerate() {
            *gain = start_gain + gain_step * index as f32;
        }

        self.peaks.fill(0.0);
        for block in blocks.chunks(block_size) {
            for ((peak, sample), gain) in self.peaks.iter_mut().zip(block).zip(&self.gains) {
                *peak = peak.max(sample.abs() * gain);
            }
        }
        self.limiter.convert_peaks_to_gains(&mut self.peaks);
        for block in blocks.chunks_mut(block_size) {
            for ((sample, gain), limiter_gain) in block.iter_mut().zip(&self.gains).zip(&self.peaks)
            {
                *sample *= gain * limiter_gain;
            }
        }
    }

    fn update_noise_level(&mut self, power: f32) {
        let level_dbfs = (10.0 * power.log10()).max(MIN_NOISE_DBFS);
        self.noise_weight += NOISE_SMOOTHING * (1.0 - self.noise_weight);
        self.noise_level_dbfs +=
            NOISE_SMOOTHING / self.noise_weight * (level_dbfs - self.noise_level_dbfs);
    }

    fn adapt_speech_gain(&mut self, power: f32) {
        if power < db_to_amplitude(2.0 * MIN_SPEECH_DBFS) {
            return;
        }
        self.speech_powers[self.speech_block_count % WINDOW_BLOCKS] = power;
        self.speech_block_count = self.speech_block_count.saturating_add(1);
        let power_sum = self
            .speech_powers
            .iter()
            .copied()
            .fold(0.0, f32::algebraic_add);
        let level_dbfs =
            10.0 * (power_sum / self.speech_block_count.min(WINDOW_BLOCKS) as f32).log10();
        let gain_db = (self.target_level_dbfs - level_dbfs).clamp(-MAX_GAIN_DB, MAX_GAIN_DB);
        let max_rise_db = if level_dbfs > self.noise_level_dbfs + MIN_SNR_DB {
            MAX_RISE_DB
        } else {
            0.0
        };
        self.speech_gain_db += (gain_db - self.speech_gain_db).clamp(-MAX_FALL_DB, max_rise_db);
    }

    fn update_applied_gain(&mut self, speech_probability: f32) {
        self.pause_blocks = if speech_probability >= ONSET_PROBABILITY {
            0
        } else {
            self.pause_blocks.saturating_add(1)
        };
        let gain_db = if self.pause_blocks < HANGOVER_BLOCKS {
            self.speech_gain_db
        } else {
            self.speech_gain_db.min(0.0)
        };
        self.applied_gain_db = gain_db.clamp(
            self.applied_gain_db - PAUSE_FALL_DB,
            self.applied_gain_db + ONSET_RISE_DB,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Processes constant blocks of two channels, with a gap every second, and returns the last sample of each channel.
    fn process_blocks(
        control: &mut AutoGain,
        count: usize,
        level_dbfs: f32,
        probability: f32,
    ) -> [f32; 2] {
        let amplitude = db_to_amplitude(level_dbfs);
        let mut blocks = [[0.0; 160]; 2];
        for index in 0..count {
            if index % 100 == 0 {
                control.process_block(&mut [0.0; 320], 0.0);
            }
            blocks = [[0.5 * amplitude; 160], [amplitude; 160]];
            control.process_block(blocks.as_flattened_mut(), probability);
            assert!(blocks[1].iter().all(|&sample| sample < 0.8913));
        }
        blocks.map(|block| 20.0 * block[159].log10())
    }

    #[test]
    fn tracks_the_loudest_channel_and_limits_a_level_step() {
        let mut control = AutoGain::new(16_000, 160, -20.0);
        for level_dbfs in [-50.0, -3.0, -40.0] {
            let [quiet_dbfs, loud_dbfs] = process_blocks(&mut control, 500, level_dbfs, 1.0);
            assert!((loud_dbfs + 20.0).abs() < 0.01, "{loud_dbfs} dBFS");
            assert!((quiet_dbfs + 26.02).abs() < 0.01, "{quiet_dbfs} dBFS");
        }
    }

    #[test]
    fn detection_near_the_noise_level_is_not_amplified() {
        let mut control = AutoGain::new(16_000, 160, -20.0);
        for index in 0..500 {
            let (amplitude, probability) = if index % 100 < 20 {
                (0.001, 0.0)
            } else {
                (0.002, 1.0)
            };
            let mut block = [amplitude; 160];
            control.process_block(&mut block, probability);
            assert_eq!(block, [amplitude; 160]);
        }
    }

    #[test]
    fn pause_has_unity_gain_and_speech_resumes_at_the_target_level() {
        let mut control = AutoGain::new(16_000, 160, -20.0);
        process_blocks(&mut control, 300, -50.0, 1.0);
        assert!((process_blocks(&mut control, 100, -60.0, 0.0)[1] + 60.0).abs() < 0.01);
        assert!((process_blocks(&mut control, 4, -50.0, 1.0)[1] + 20.0).abs() < 0.01);
    }
}
