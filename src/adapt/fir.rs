//! The transversal adaptive filter: an [`Adaline`] whose input vector is a tapped delay line.

use super::adaline::Diverged;
use super::checks::{check_lengths, check_weights};
use super::{Adaline, AdaptiveFilter, Rule, Sample, StateVisitor, Stateful, stable_step_size};
use crate::dsp::DelayLine;
use crate::{Result, Weights};

/// Samples that enter the delay line at a time. A vector load stalls on a sample that has only just been stored.
const CHUNK_SAMPLES: usize = 256;

/// An FIR filter, `y(n) = Σ w[k]·x(n − k)`, that adapts after each sample. It does not allocate after construction.
#[doc(alias = "LMSFilter", alias = "RLSFilter", alias = "transversal")]
#[derive(Clone, Debug)]
pub struct Fir<T: Sample = f32> {
    /// Its weights are in the order of the delay line: oldest sample first.
    adaline: Adaline<T>,
    delay_line: DelayLine<T>,
}

impl<T: Sample> Fir<T> {
    /// Creates a filter of `taps` taps, all zero. `taps` is from 1 to [`MAX_TAPS`](super::MAX_TAPS).
    /// `Rule::default()` needs no tuning.
    pub fn new(taps: usize, rule: Rule) -> Result<Self> {
        Adaline::new(taps, rule).map(Self::from_adaline)
    }

    /// Creates a filter with the initial impulse response `taps`, which must be finite.
    #[doc(alias = "InitialConditions")]
    pub fn from_taps(taps: &[T], rule: Rule) -> Result<Self> {
        check_weights(taps, taps.len())?;
        let weights: Vec<T> = taps.iter().rev().copied().collect();
        Adaline::from_weights(&weights, rule).map(Self::from_adaline)
    }

    fn from_adaline(adaline: Adaline<T>) -> Self {
        Self {
            delay_line: DelayLine::new(adaline.weights().columns() + CHUNK_SAMPLES),
            adaline,
        }
    }

    /// Processes one sample: returns the a priori output, then adapts to `desired`. The result equals that of
    /// [`process`](AdaptiveFilter::process), which is faster.
    #[doc(alias = "step")]
    pub fn adapt(&mut self, input: T, desired: T) -> Result<T> {
        self.delay_line.advance(1)[0] = input;
        self.adaline
            .adapt(self.delay_line.latest(self.tap_count()), desired)
    }

    /// Returns the output for one more sample, without adapting.
    pub fn filter(&mut self, input: T) -> T {
        self.delay_line.advance(1)[0] = input;
        self.adaline
            .output(self.delay_line.latest(self.tap_count()))
    }

    fn tap_count(&self) -> usize {
        self.adaline.weights().columns()
    }
}

impl<T: Sample> AdaptiveFilter<T> for Fir<T> {
    fn process(&mut self, input: &[T], desired: &[T], output: &mut [T]) -> Result<()> {
        check_lengths(input.len(), desired.len(), output.len())?;
        let tap_count = self.tap_count();
        let result = input
            .chunks(CHUNK_SAMPLES)
            .zip(desired.chunks(CHUNK_SAMPLES))
            .zip(output.chunks_mut(CHUNK_SAMPLES))
            .try_for_each(|((input, desired), output)| {
                self.delay_line.extend(input);
                let signal = self.delay_line.latest(tap_count - 1 + input.len());
                self.adaline.process_windows(signal, desired, output)
            });
        result.map_err(|Diverged| {
            output.fill(T::zero());
            self.adaline
                .recover_from_divergence(stable_step_size(input, tap_count))
        })
    }

    fn taps(&self) -> Weights<T> {
        let mut taps = self.adaline.weights().clone();
        taps.as_mut_slice().reverse();
        taps
    }

    fn set_taps(&mut self, taps: &[T]) -> Result<()> {
        self.adaline.set_weights(taps)?;
        self.adaline.weights_mut().reverse();
        Ok(())
    }

    fn is_frozen(&self) -> bool {
        self.adaline.is_frozen()
    }

    fn set_frozen(&mut self, is_frozen: bool) {
        self.adaline.set_frozen(is_frozen);
    }

    fn reset(&mut self) {
        self.delay_line.as_mut_slice().fill(T::zero());
        self.adaline.reset();
    }

    fn save_state(&self) -> Vec<u8> {
        self.encode_state()
    }

    fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        self.decode_state(state)
    }
}

impl<T: Sample> Stateful for Fir<T> {
    fn visit_state(&mut self, visitor: &mut StateVisitor) {
        self.adaline.visit_state(visitor);
        visitor.visit_slice(&mut self.delay_line.as_mut_slice()[CHUNK_SAMPLES..]);
    }
}
