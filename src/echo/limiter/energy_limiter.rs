//! Keeps the energy of every 100 ms of output within 1 dB of the capture signal's. A limit per frame
//! cannot: overlap-add spreads an echo estimate across a level step, into its quiet side.

use crate::dsp::DelayLine;
use crate::echo::level::db_to_power;
use crate::kernel::level::energy;
use crate::kernel::{Load, vectorized};

/// Each block is limited in this many sub-blocks, of which the second number make 100 ms.
const SUB_BLOCKS: usize = 5;
const WINDOW_SUB_BLOCKS: usize = 10 * SUB_BLOCKS;
const MAX_WINDOW_GAIN_DB: f32 = 0.97;

pub struct EnergyLimiter {
    /// The excess so far of each window that contains the next sub-block, oldest first.
    window_excesses: DelayLine,
    /// The capture energy of each known sub-block from the next one on.
    capture_energies: Vec<f32>,
}

/// Output energy beyond the limit, in one sub-block.
#[derive(Clone, Copy)]
struct Excess {
    total: f32,
    /// The sum over samples with a positive excess: the bound for a window that starts or ends here.
    positive: f32,
}

impl Excess {
    fn measure(output: &[f32], capture: &[f32]) -> Self {
        let max_ratio = db_to_power(MAX_WINDOW_GAIN_DB);
        vectorized!(|simd| {
            let (output, output_remainder) = output.as_chunks();
            let (capture, capture_remainder) = capture.as_chunks();
            let mut total = simd.splat(0.0);
            let mut positive = simd.splat(0.0);
            for (output, capture) in output.iter().zip(capture) {
                let output = simd.load_unaligned(output);
                let capture = simd.load_unaligned(capture);
                let excess = (output * output).sub_product(capture * max_ratio, capture);
                total += excess;
                positive += excess.max(simd.splat(0.0));
            }
            let mut sums = Self {
                total: total.sum(),
                positive: positive.sum(),
            };
            for (output, capture) in output_remainder.iter().zip(capture_remainder) {
                let excess = output * output - max_ratio * capture * capture;
                sums.total += excess;
                sums.positive += excess.max(0.0);
            }
            sums
        })
    }
}

impl EnergyLimiter {
    pub fn new() -> Self {
        Self {
            window_excesses: DelayLine::new(WINDOW_SUB_BLOCKS),
            capture_energies: Vec::with_capacity(WINDOW_SUB_BLOCKS + SUB_BLOCKS),
        }
    }

    /// Attenuates the samples that exceed the capture signal's, in each sub-block that could break the
    /// limit. `capture` starts with the block of `output`, and has at least one more block of lookahead.
    pub fn process(&mut self, capture: &[f32], output: &mut [f32]) {
        let block_size = output.len();
        let get_range =
            |index: usize| index * block_size / SUB_BLOCKS..(index + 1) * block_size / SUB_BLOCKS;
        let known_count =
            (capture.len() / block_size * SUB_BLOCKS).min(WINDOW_SUB_BLOCKS + SUB_BLOCKS);
        let energies = &mut self.capture_energies;
        energies.drain(..SUB_BLOCKS.min(energies.len()));
        energies
            .extend((energies.len()..known_count).map(|index| energy(&capture[get_range(index)])));

        // The cumulative margin of the sub-blocks before each one, if their output equals the capture
        // signal and silence follows.
        let margin_ratio = db_to_power(MAX_WINDOW_GAIN_DB) - 1.0;
        let mut margins = [0.0; WINDOW_SUB_BLOCKS + SUB_BLOCKS + 1];
        let mut margin_sum = 0.0;
        for (margin, energy) in margins[1..].iter_mut().zip(&*energies) {
            margin_sum += margin_ratio * energy;
            *margin = margin_sum;
        }
        margins[1 + energies.len()..].fill(margin_sum);

        for index in 0..SUB_BLOCKS {
            let output = &mut output[get_range(index)];
            let capture = &capture[get_range(index)];
            let mut excess = Excess::measure(output, capture);
            // Clipping restores some echo, so it is applied in increasing steps.
            for step in [0.15, 0.25, 0.4, 1.0] {
                let is_quieter = excess.positive <= 0.0
                    && excess.total <= -margin_ratio * self.capture_energies[index];
                if is_quieter
                    || self.is_within_limit(excess, &margins[index + 1..][..WINDOW_SUB_BLOCKS])
                {
                    break;
                }
                for (output, capture) in output.iter_mut().zip(capture) {
                    *output = (1.0 - step) * *output
                        + step * output.min(capture.abs()).max(-capture.abs());
                }
                excess = Excess::measure(output, capture);
            }
            for window_excess in self.window_excesses.as_mut_slice() {
                *window_excess += excess.total;
            }
            self.window_excesses.advance(1)[0] = excess.positive;
        }
    }

    /// Whether every window that overlaps the `next` sub-block meets the limit. `margins` starts after it.
    fn is_within_limit(&self, next: Excess, margins: &[f32]) -> bool {
        let excesses = self.window_excesses.as_slice();
        let test_window = |all, (excess, margin): (&f32, &f32)| {
            all & (excess + next.total <= margin - margins[0])
        };
        next.positive <= margins[WINDOW_SUB_BLOCKS - 1] - margins[0]
            && excesses[0] + next.positive <= 0.0
            && excesses[1..].iter().zip(margins).fold(true, test_window)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::{BLOCK_SIZE, generate_noise};

    #[test]
    fn no_window_exceeds_the_capture_energy_by_1_db() {
        for seed in 1..4 {
            let mut capture = generate_noise(61 * BLOCK_SIZE, seed);
            capture[3000..6000]
                .iter_mut()
                .for_each(|sample| *sample *= 0.01);
            let mut output = generate_noise(60 * BLOCK_SIZE, 10 + seed);
            let mut limiter = EnergyLimiter::new();
            for (index, block) in output.chunks_mut(BLOCK_SIZE).enumerate() {
                limiter.process(&capture[index * BLOCK_SIZE..][..2 * BLOCK_SIZE], block);
            }
            for (output, capture) in output.windows(1600).zip(capture.windows(1600)).step_by(7) {
                assert!(
                    energy(output) <= db_to_power(1.0) * energy(capture),
                    "seed {seed}"
                );
            }
        }
    }
}
