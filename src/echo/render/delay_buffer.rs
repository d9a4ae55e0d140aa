//! The recent render signal on the capture clock, readable at any fractional delay.

use std::sync::LazyLock;

use crate::dsp::{DelayLine, Sinc};
use crate::echo::block::BLOCKS_PER_SECOND;
use crate::echo::render::event::RenderEvent;
use crate::kernel::vector::add_scaled;

/// The longest echo delay: 3 s and a margin.
pub const MAX_DELAY_BLOCKS: usize = 3 * BLOCKS_PER_SECOND + 8;
/// Blocks that the linear filter reads beyond a delay: its length and its catch-up history.
pub const HISTORY_BLOCKS: usize = 66;

static LONG_SINC: LazyLock<Sinc> = LazyLock::new(|| Sinc::new(32, 1.0));
static SHORT_SINC: LazyLock<Sinc> = LazyLock::new(|| Sinc::new(16, 1.0));

/// A linearly varying delay.
#[derive(Clone, Copy, Default)]
pub struct ReadPosition {
    /// In samples, at the end of the newest capture block.
    pub delay: f64,
    /// Change of the delay per sample.
    pub drift: f64,
}

/// Delays count samples back from the end of the newest capture block.
pub struct RenderDelayBuffer {
    /// Mono, or the mean of the channels followed by their differences from it.
    channels: Vec<DelayLine>,
    long_sinc: &'static Sinc,
    /// Less exact, but it needs fewer future samples, so it serves the shortest delays.
    short_sinc: &'static Sinc,
    block_size: usize,
    /// Samples that are due but have not arrived.
    underrun_samples: usize,
    /// Samples by which every delay here exceeds the delay between the caller's signals.
    offset_samples: i64,
}

impl RenderDelayBuffer {
    pub fn new(channel_count: usize, block_size: usize, offset_samples: i64) -> Self {
        let capacity = (MAX_DELAY_BLOCKS + HISTORY_BLOCKS) * block_size;
        Self {
            channels: (0..channel_count)
                .map(|_| DelayLine::new(capacity))
                .collect(),
            // From 32 kHz up, the top of the band is nearly empty and 16 taps are enough.
            long_sinc: if (160..320).contains(&block_size) {
                &LONG_SINC
            } else {
                &SHORT_SINC
            },
            short_sinc: &SHORT_SINC,
            block_size,
            underrun_samples: 0,
            offset_samples,
        }
    }

    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// Samples held for each channel.
    pub fn capacity(&self) -> usize {
        self.channels[0].as_slice().len()
    }

    pub fn channel_count(&self) -> usize {
        self.channels.len()
    }

    pub fn underrun_samples(&self) -> usize {
        self.underrun_samples
    }

    pub fn set_underrun_samples(&mut self, sample_count: usize) {
        self.underrun_samples = sample_count;
    }

    pub fn offset_samples(&self) -> i64 {
        self.offset_samples
    }

    /// Records that the caller has moved one signal against the other.
    pub fn rebase(&mut self, offset_samples: i64) -> RenderEvent {
        let delta_samples = (offset_samples - self.offset_samples) as f64;
        self.offset_samples = offset_samples;
        RenderEvent::Rebased { delta_samples }
    }

    /// Appends `sample_count` samples to each channel. `fill` receives a channel index and its samples.
    pub fn append(&mut self, sample_count: usize, mut fill: impl FnMut(usize, &mut [f32])) {
        for (index, channel) in self.channels.iter_mut().enumerate() {
            fill(index, channel.advance(sample_count));
        }
    }

    /// The delay of the newest sample.
    pub fn min_delay(&self) -> f64 {
        self.underrun_samples as f64
    }

    /// The shortest delay that can be interpolated.
    pub fn min_fractional_delay(&self) -> f64 {
        (self.underrun_samples + self.short_sinc.half_length()) as f64
    }

    /// The shortest delay that can be interpolated at full accuracy.
    pub fn min_exact_delay(&self) -> f64 {
        (self.underrun_samples + self.long_sinc.half_length()) as f64
    }

    pub fn is_in_range(&self, delay: f64) -> bool {
        (self.min_delay()..(MAX_DELAY_BLOCKS * self.block_size) as f64).contains(&delay)
    }

    /// Converts a lag in blocks behind the newest sample to a delay.
    pub fn convert_lag_to_delay(&self, lag_blocks: f64) -> f64 {
        lag_blocks * self.block_size as f64 + self.min_delay()
    }

    /// Returns the block of `channel` that ends `age_samples` before the newest sample.
    pub fn get_block(&self, channel: usize, age_samples: usize) -> &[f32] {
        &self.channels[channel].latest(age_samples + self.block_size)[..self.block_size]
    }

    /// Reads the mono samples that end `age_blocks` before the newest sample.
    pub fn read_downmix(&self, age_blocks: usize, output: &mut [f32]) {
        let length = output.len();
        let start_age = length + age_blocks * self.block_size;
        let channels = self
            .channels
            .iter()
            .map(|channel| &channel.latest(start_age)[..length]);
        downmix_channels(channels, output);
    }

    /// Reads the samples of `channel` that were aligned with the capture block `age_blocks` ago.
    pub fn read_aligned(
        &self,
        channel: usize,
        position: ReadPosition,
        age_blocks: usize,
        output: &mut [f32],
    ) {
        let samples = self.channels[channel].as_slice();
        let end = (samples.len() + self.underrun_samples) as f64 - position.delay;
        let step = 1.0 - position.drift;
        let start = end - (age_blocks * self.block_size + output.len()) as f64 * step;
        if position.delay >= self.min_exact_delay()
            && position.drift.abs() > Sinc::MAX_STEP_DEVIATION
        {
            self.long_sinc.read(samples, start, step, output);
        } else if position.delay >= self.min_exact_delay() {
            self.long_sinc
                .read_near_unit_step(samples, start, step, output);
        } else if position.delay >= self.min_fractional_delay() {
            self.short_sinc
                .read_near_unit_step(samples, start, step, output);
        } else {
            let start = start.round() as usize;
            match samples.get(start..start + output.len()) {
                Some(samples) => output.copy_from_slice(samples),
                None => output.fill(0.0),
            }
        }
    }
}

/// Writes the mid channel plus half of the side channel, if there is one. This mix is silent
/// neither for identical nor for opposite channels.
pub fn downmix_channels<'a>(mut channels: impl Iterator<Item = &'a [f32]>, output: &mut [f32]) {
    if let Some(mid) = channels.next() {
        output.copy_from_slice(mid);
    }
    if let Some(side) = channels.next() {
        add_scaled(output, 0.5, side);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_fractional_delay_with_drift_and_underrun() {
        let evaluate_tone = |time: f64| (0.2 * time).sin() as f32;
        let mut buffer = RenderDelayBuffer::new(1, 160, 0);
        buffer.append(4000, |_, samples| {
            for (index, sample) in samples.iter_mut().enumerate() {
                *sample = evaluate_tone(index as f64);
            }
        });
        buffer.set_underrun_samples(30);
        let mut output = [0.0; 160];
        buffer.read_aligned(
            0,
            ReadPosition {
                delay: 500.25,
                drift: 1e-4,
            },
            2,
            &mut output,
        );
        for (index, sample) in output.iter().enumerate() {
            let expected = evaluate_tone(4030.0 - 500.25 - (480 - index) as f64 * 0.9999);
            assert!((sample - expected).abs() < 2e-3, "index {index}");
        }
    }

    #[test]
    fn downmix_keeps_opposite_channels() {
        let mut output = [0.0; 2];
        downmix_channels([&[0.0, 0.0][..], &[1.0, -1.0]].into_iter(), &mut output);
        assert_eq!(output, [0.5, -0.5]);
    }
}
