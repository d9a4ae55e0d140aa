//! Measures levels, and the time that the worker takes.

use std::time::Duration;

/// The width of a bin of block times, and their count: times past 5 ms share the last.
const BIN_MS: f32 = 0.005;
const BINS: usize = 1000;
/// The level shown for silence.
const FLOOR_DB: f32 = -100.0;

/// The RMS level of what has been added since it was last read.
#[derive(Default)]
pub struct Level {
    energy: f32,
    samples: usize,
}

impl Level {
    pub fn add(&mut self, samples: &[f32]) {
        self.energy += samples.iter().map(|sample| sample * sample).sum::<f32>();
        self.samples += samples.len();
    }

    pub fn take_db(&mut self) -> f32 {
        let Self { energy, samples } = std::mem::take(self);
        (10.0 * (energy / samples as f32).log10()).max(FLOOR_DB)
    }
}

/// The times taken over each 10 ms of audio.
pub struct BlockTimes {
    block_samples: usize,
    /// The block so far.
    samples: usize,
    busy: Duration,
    counts: Vec<u32>,
    blocks: u64,
    pub worst_ms: f32,
    /// The mean over about the last second.
    pub recent_ms: f32,
}

impl BlockTimes {
    pub fn new(rate: u32) -> Self {
        Self {
            block_samples: rate as usize / 100,
            samples: 0,
            busy: Duration::ZERO,
            counts: vec![0; BINS],
            blocks: 0,
            worst_ms: 0.0,
            recent_ms: 0.0,
        }
    }

    /// Records that processing `samples` took `busy`.
    pub fn add(&mut self, samples: usize, busy: Duration) {
        self.samples += samples;
        self.busy += busy;
        if self.samples >= self.block_samples {
            self.samples %= self.block_samples;
            let time_ms = std::mem::take(&mut self.busy).as_secs_f32() * 1e3;
            let count = &mut self.counts[((time_ms / BIN_MS) as usize).min(BINS - 1)];
            *count = count.saturating_add(1);
            self.blocks += 1;
            self.worst_ms = self.worst_ms.max(time_ms);
            self.recent_ms += (time_ms - self.recent_ms) / self.blocks.min(100) as f32;
        }
    }

    /// A time that no more than one block in a thousand exceeds.
    pub fn p999_ms(&self) -> f32 {
        let mut remaining_blocks = self.blocks - self.blocks / 1000;
        let bin = self.counts[..BINS - 1].iter().position(|count| {
            remaining_blocks = remaining_blocks.saturating_sub((*count).into());
            remaining_blocks == 0
        });
        bin.map_or(self.worst_ms, |bin| {
            self.worst_ms.min((bin + 1) as f32 * BIN_MS)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_percentile_ignores_only_one_block_in_a_thousand() {
        let mut times = BlockTimes::new(16_000);
        (0..2 * 1997).for_each(|_| times.add(80, Duration::from_micros(11)));
        [302, 900, 7000]
            .into_iter()
            .for_each(|micros| times.add(160, Duration::from_micros(micros)));
        assert!((times.p999_ms() - 0.305).abs() < 1e-4 && (times.worst_ms - 7.0).abs() < 1e-4);
    }
}
