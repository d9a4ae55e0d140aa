//! Widrow's adaptive line enhancer (ALE). Only stationary sinusoids are predictable across a long decorrelation delay,
//! so the prediction error is the signal without them.

use super::predictor::check_lengths;
use crate::Result;
use crate::adapt::{AdaptiveFilter, BlockFir, Prior};
use crate::dsp::DelayLine;

/// The decorrelation delay. The pitch of speech is not constant for this long.
const DECORRELATION_DELAY_S: f64 = 0.2;
/// The filter length, which sets the width of each notch: about 4 Hz.
const FILTER_LENGTH_S: f64 = 0.25;
/// The variance of a weight's change per second, relative to its power. It allows tracking of frequency drift.
const PROCESS_NOISE_PER_S: f32 = 0.08;
/// Small, because the optimal filter is zero at all but a few frequencies.
const INITIAL_COVARIANCE: f32 = 0.03;
/// Samples that enter the delay line at a time.
const CHUNK_SAMPLES: usize = 1 << 16;

/// An adaptive line enhancer that removes hum and other stationary sinusoids from a stream, with no latency. It
/// converges in a few seconds. Its notches are always 4 Hz wide, so it distorts speech more than
/// [`remove_tones`](super::remove_tones) does. It does not allocate after construction.
#[doc(alias = "ALE", alias = "line enhancer", alias = "notch")]
#[derive(Clone)]
pub struct ToneRemover {
    filter: BlockFir,
    delay_line: DelayLine,
    delay_samples: usize,
}

impl ToneRemover {
    /// Creates a remover for a sample `rate` in Hz, which must not be zero.
    pub fn new(rate: u32) -> Result<Self> {
        let [delay_samples, taps] = [DECORRELATION_DELAY_S, FILTER_LENGTH_S]
            .map(|seconds| (seconds * f64::from(rate)).ceil() as usize);
        let prior = Prior {
            initial_covariance: INITIAL_COVARIANCE,
            path_change_covariance: 0.0,
            process_noise: PROCESS_NOISE_PER_S / rate as f32,
            ..Prior::default()
        };
        Ok(Self {
            filter: BlockFir::with_prior(taps, prior)?,
            delay_line: DelayLine::new(delay_samples + CHUNK_SAMPLES),
            delay_samples,
        })
    }

    /// Writes `signal` without its tones to `output`. Fails if their lengths differ.
    pub fn process(&mut self, signal: &[f32], output: &mut [f32]) -> Result<()> {
        check_lengths(signal, output)?;
        for (signal, output) in signal
            .chunks(CHUNK_SAMPLES)
            .zip(output.chunks_mut(CHUNK_SAMPLES))
        {
            self.delay_line.extend(signal);
            self.filter.process(
                &self.delay_line.latest(self.delay_samples + signal.len())[..signal.len()],
                signal,
                output,
            )?;
            for (prediction, sample) in output.iter_mut().zip(signal) {
                *prediction = sample - *prediction;
            }
        }
        Ok(())
    }
}
