//! Removes a constant or slowly varying offset from the capture signal before analysis.
//!
//! Echo that leaks into the offset estimate cannot be cancelled, so the estimator is a fourth-order
//! low-pass filter: a first-order DC blocker would limit the ERLE at 200 Hz to 30 dB. A second
//! low-pass filter estimates the lag of the first.

use std::f32::consts::TAU;

use crate::kernel::level::energy;
use crate::kernel::{LANES, Load, flush_sample, flush_to_zero, vectorized};

/// Each filter passes 0.15% of the amplitude at 100 Hz. An offset at 0.5 Hz is reduced by 40 dB.
const CUTOFF_HZ: f32 = 20.0;
/// A true offset dominates the signal in pauses. A lower mean dominance is part of the signal.
const MIN_DOMINANCE: f32 = 0.02;
/// Smoothing factor of the dominance: a time constant of 2 s.
const DOMINANCE_SMOOTHING: f32 = 0.005;

/// Four cascaded one-pole filters.
#[derive(Clone, Copy, Default)]
struct LowPass([f32; 4]);

impl LowPass {
    #[inline(always)]
    fn output(self) -> f32 {
        self.0[3]
    }

    #[inline(always)]
    fn update(&mut self, input: f32, step: f32) {
        let [a, b, c, d] = self.0;
        self.0 = [
            a + step * (input - a),
            b + step * (a - b),
            c + step * (b - c),
            d + step * (c - d),
        ];
    }
}

#[derive(Default)]
pub struct DcRemover {
    step_per_sample: f32,
    offset: LowPass,
    lag: LowPass,

    /// Mean over blocks of (mean² / power)².
    dominance: f32,
    block_count: f32,
}

impl DcRemover {
    pub fn new(sample_rate: u32) -> Self {
        Self {
            step_per_sample: TAU * CUTOFF_HZ / sample_rate as f32,
            ..Self::default()
        }
    }

    /// Writes one block of `input`, less its offset, to `output`.
    pub fn process(&mut self, input: &[f32], output: &mut [f32]) {
        let weight = self.update_weight(input);
        let step_per_sample = self.step_per_sample;
        let mut offset = self.offset;
        let mut lag = self.lag;
        // The filters are updated once per vector, which is at most 2 ms.
        (self.offset, self.lag) = vectorized!(|simd| {
            for (input, output) in input.chunks(LANES).zip(output.chunks_mut(LANES)) {
                let sum = match input.as_array() {
                    Some(vector) => simd.load_unaligned(vector).sum(),
                    None => input.iter().sum(),
                };
                let estimate = flush_sample(weight * (offset.output() + lag.output()));
                let mean = sum / input.len() as f32;
                let step = step_per_sample * input.len() as f32;
                lag.update(mean - offset.output(), step);
                offset.update(mean, step);
                match (input.as_array(), output.as_mut_array()) {
                    (Some(input), Some(output)) => {
                        *output = (simd.load_unaligned(input) - estimate).store().0
                    }
                    _ => {
                        for (output, input) in output.iter_mut().zip(input) {
                            *output = input - estimate;
                        }
                    }
                }
            }
            (offset, lag)
        });
    }

    /// Returns the fraction of the estimate to subtract: near 1 for a true offset, else near 0.
    fn update_weight(&mut self, input: &[f32]) -> f32 {
        let mean = input.iter().copied().fold(0.0, f32::algebraic_add) / input.len() as f32;
        let power = energy(input) / input.len() as f32;
        if self.block_count == 0.0 {
            self.offset = LowPass([mean; 4]);
        }
        self.block_count += 1.0;
        self.offset.0 = self.offset.0.map(flush_sample);
        self.lag.0 = self.lag.0.map(flush_sample);

        let dominance = (mean * mean / (power + 1e-30)).powi(2);
        let smoothing = DOMINANCE_SMOOTHING.max(self.block_count.recip());
        self.dominance = flush_to_zero(self.dominance + (dominance - self.dominance) * smoothing);

        let deficit = (MIN_DOMINANCE / (self.dominance + 1e-6)).powi(2);
        flush_sample(1.0 / (1.0 + deficit.powi(2)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::{BLOCK_SIZE, generate_noise};

    #[test]
    fn removes_offset_and_preserves_signal() {
        let signal = generate_noise(200 * BLOCK_SIZE, 1);
        for (offset, max_error) in [(0.0, 1e-5), (0.3, 0.02)] {
            let mut remover = DcRemover::new(16_000);
            let mut output = [0.0; BLOCK_SIZE];
            for block in signal.chunks(BLOCK_SIZE) {
                let input: Vec<f32> = block.iter().map(|sample| sample + offset).collect();
                remover.process(&input, &mut output);
                let is_equal = output
                    .iter()
                    .zip(block)
                    .all(|(a, b)| (a - b).abs() < max_error);
                assert!(is_equal, "offset {offset}");
            }
        }
    }
}
