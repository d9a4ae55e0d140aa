//! Cross-correlation of band envelopes over the whole delay range.

use crate::echo::delay::fine_search::BATCH_FRAMES;
use crate::echo::delay::wide_search::FORGETTING_FACTOR;
use crate::echo::envelope::{EnvelopePair, MIN_CORRELATION};
use crate::echo::render::delay_buffer::MAX_DELAY_BLOCKS;
use crate::kernel::{Complex32x16, flush_to_zero};

pub struct EnvelopeSearch {
    envelopes: EnvelopePair,
    /// One for each lag.
    correlations: Vec<f32>,
}

impl EnvelopeSearch {
    pub fn new() -> Self {
        Self {
            envelopes: EnvelopePair::new(BATCH_FRAMES),
            correlations: vec![0.0; MAX_DELAY_BLOCKS],
        }
    }

    pub fn push_frame(&mut self, render: &[Complex32x16], capture: &[Complex32x16]) {
        self.envelopes.push_frame(render, capture);
    }

    pub fn clear(&mut self) {
        self.correlations.fill(0.0);
    }

    /// Adds the latest batch of frames. Returns the lag with the highest correlation, if that exceeds chance.
    pub fn evaluate_batch(&mut self) -> Option<usize> {
        let decay = FORGETTING_FACTOR.powi(BATCH_FRAMES as i32);
        let correlations = &mut self.correlations[..];
        self.envelopes
            .correlate::<BATCH_FRAMES>(0..MAX_DELAY_BLOCKS, 0, |lag, correlation| {
                correlations[lag] =
                    flush_to_zero(decay * correlations[lag] + (1.0 - decay) * correlation);
            });
        let highest = correlations.iter().copied().fold(MIN_CORRELATION, f32::max);
        correlations
            .iter()
            .position(|&correlation| correlation == highest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::{BLOCK_SIZE, compute_spectra, delay_signal, generate_noise};

    fn find_lag(render: &[f32], capture: &[f32]) -> Option<usize> {
        let mut search = EnvelopeSearch::new();
        let frames: Vec<_> = compute_spectra(render)
            .into_iter()
            .zip(compute_spectra(capture))
            .collect();
        frames
            .as_chunks::<BATCH_FRAMES>()
            .0
            .iter()
            .find_map(|batch| {
                batch
                    .iter()
                    .for_each(|(render, capture)| search.push_frame(render, capture));
                search.evaluate_batch()
            })
    }

    #[test]
    fn finds_lag_of_echo_and_none_in_unrelated_audio() {
        let render = generate_noise(400 * BLOCK_SIZE, 1);
        assert_eq!(
            find_lag(&render, &delay_signal(&render, 217 * BLOCK_SIZE + 20, 0.01)),
            Some(217)
        );
        assert_eq!(
            find_lag(&render, &generate_noise(400 * BLOCK_SIZE, 2)),
            None
        );
    }
}
