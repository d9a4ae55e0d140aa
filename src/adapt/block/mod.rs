//! The partitioned-block frequency-domain adaptive filter (PBFDAF). After each block, with input spectra `X` and error
//! spectrum `E`, each partition is updated by `Wₚ += μₚ·conj(Xₚ)·E`, with a separate step size in each bin.

pub(crate) mod kalman;
mod step_control;

use self::kalman::KalmanFir;
pub(crate) use self::step_control::Prior;
use self::step_control::StepControl;
use super::checks::{
    MAX_TAPS, check_count, check_lengths, check_normalized_step_size, check_weights,
};
use super::{AdaptiveFilter, StateVisitor, Stateful};
use crate::dsp::{Fft, History};
use crate::kernel::{Complex32x16, LANES, flush_to_zero, vectorized};
use crate::{Result, Weights};

/// More partitions give more frequent updates, but each costs two FFTs per block.
const MAX_PARTITION_COUNT: usize = 4;

/// Shorter blocks cannot resolve the harmonics of speech. They are used only for much shorter filters.
const MIN_BLOCK_SAMPLES: usize = 256;

/// Larger samples count as infinite, because the power of their spectrum could overflow.
const MAX_AMPLITUDE: f32 = 1e12;

/// A partitioned-block frequency-domain adaptive FIR filter. Its cost per sample grows only logarithmically with its
/// length, and its convergence rate is the same at every frequency.
///
/// It adds no latency, and does not allocate after construction. A chunk that ends inside a block costs two more
/// FFTs. A NaN or infinite input sample counts as zero.
#[doc(alias = "PBFDAF", alias = "FDAF", alias = "MDF", alias = "FDKF")]
#[derive(Clone)]
pub struct BlockFir {
    tap_count: usize,
    /// The taps that `reset` restores, unless they are zero.
    initial_taps: Option<Vec<f32>>,
    is_frozen: bool,
    kalman: KalmanFir,
    step_control: StepControl,
    fft: Fft,
    input_spectra: [History<Complex32x16>; 1],
    /// The previous block of input, followed by the current block.
    input: Vec<f32>,
    output: Vec<f32>,
    error: Vec<f32>,
    desired: Vec<f32>,
    /// The number of samples of the current block that have been processed.
    filled_count: usize,
}

impl BlockFir {
    /// Creates a Kalman filter of `taps` taps, all zero. `taps` is from 1 to [`MAX_TAPS`]. The step size is large
    /// while the misalignment dominates the error, and small while noise does.
    pub fn new(taps: usize) -> Result<Self> {
        Self::with_prior(taps, Prior::default())
    }

    /// Creates a frequency-domain NLMS filter of `taps` taps, all zero, with a `step_size` in (0, 2).
    pub fn with_step_size(taps: usize, step_size: f64) -> Result<Self> {
        Self::build(taps, Some(step_size), Prior::default())
    }

    /// Creates a filter with the initial impulse response `taps`, which must be finite. With a `step_size` it is an
    /// NLMS filter, and otherwise a Kalman filter.
    pub fn from_taps(taps: &[f32], step_size: Option<f64>) -> Result<Self> {
        let mut filter = Self::build(taps.len(), step_size, Prior::default())?;
        filter.set_taps(taps)?;
        filter.initial_taps = Some(taps.into());
        Ok(filter)
    }

    pub(crate) fn with_prior(taps: usize, prior: Prior) -> Result<Self> {
        Self::build(taps, None, prior)
    }

    fn build(tap_count: usize, step_size: Option<f64>, prior: Prior) -> Result<Self> {
        let step_size = step_size.map(check_normalized_step_size).transpose()?;
        check_count("the number of taps", tap_count, MAX_TAPS)?;
        let block = tap_count
            .div_ceil(MAX_PARTITION_COUNT)
            .max(MIN_BLOCK_SAMPLES)
            .min(4 * tap_count)
            .max(LANES)
            .next_power_of_two();
        let fft = Fft::new(block);
        let partition_count = tap_count.div_ceil(block);
        let step_control = StepControl::new(&fft, step_size.map(|value| value as f32), prior);
        Ok(Self {
            tap_count,
            initial_taps: None,
            is_frozen: false,
            kalman: step_control.create_filter(partition_count, &fft),
            step_control,
            input_spectra: [History::new(partition_count, fft.width())],
            input: vec![0.0; 2 * block],
            output: vec![0.0; block],
            error: vec![0.0; block],
            desired: vec![0.0; block],
            filled_count: 0,
            fft,
        })
    }

    /// Processes samples that fit into the current block. The filter is causal, so the missing rest of the block does
    /// not affect their output.
    fn process_within_block(&mut self, input: &[f32], desired: &[f32], output: &mut [f32]) {
        let block = self.fft.block();
        let range = self.filled_count..self.filled_count + input.len();
        for (stored, &sample) in self.input[block + range.start..].iter_mut().zip(input) {
            *stored = replace_invalid(sample, 0.0);
        }
        if range.end == block && !self.is_frozen {
            self.step_control.measure_input(&self.input[block..]);
        }
        self.fft
            .forward(&self.input, self.input_spectra[0].row_mut(0));
        self.kalman.tuning.input_floor = self.step_control.input_floor();
        self.kalman.predict(&self.input_spectra, 0);
        output.copy_from_slice(&self.fft.inverse(&self.kalman.spectrum)[block..][range.clone()]);
        self.output[range.clone()].copy_from_slice(output);

        // A desired sample that is invalid, or arrives while adaptation is frozen, gives an error of zero.
        let desired = if self.is_frozen { &*output } else { desired };
        let stored_pairs = self.desired[range.clone()]
            .iter_mut()
            .zip(&mut self.error[range.clone()]);
        for ((stored, error), (&desired, &output)) in stored_pairs.zip(desired.iter().zip(&*output))
        {
            *stored = replace_invalid(desired, output);
            *error = *stored - output;
        }
        self.filled_count = range.end;
    }

    fn update_weights(&mut self) {
        self.step_control
            .measure_output(&self.desired, &self.output, &self.error);
        self.fft
            .forward_padded(&self.error, &mut self.kalman.spectrum);
        self.step_control
            .update_weights(&mut self.kalman, &self.input_spectra);
        // The gradient constraint is applied to every partition, because circular aliasing would make it non-causal.
        let block = self.fft.block();
        let filter = &mut self.kalman.paths[0].filter;
        for partition in 0..filter.partitions() {
            let length = block.min(self.tap_count - partition * block);
            let weights = filter.partition_mut(partition);
            let (taps, aliased) = self.fft.inverse(weights).split_at_mut(length);
            aliased.fill(0.0);
            vectorized!(|_| taps.iter_mut().for_each(|tap| *tap = flush_to_zero(*tap)));
            self.fft.transform(weights);
        }
    }

    fn start_next_block(&mut self) {
        let block = self.fft.block();
        self.input.copy_within(block.., 0);
        self.input[block..].fill(0.0);
        self.input_spectra[0].advance();
        self.filled_count = 0;
    }
}

impl AdaptiveFilter for BlockFir {
    fn process(&mut self, input: &[f32], desired: &[f32], output: &mut [f32]) -> Result<()> {
        check_lengths(input.len(), desired.len(), output.len())?;
        let block = self.fft.block();
        let mut start = 0;
        while start < input.len() {
            let end = input.len().min(start + block - self.filled_count);
            self.process_within_block(
                &input[start..end],
                &desired[start..end],
                &mut output[start..end],
            );
            if self.filled_count == block {
                if !self.is_frozen {
                    self.update_weights();
                }
                self.start_next_block();
            }
            start = end;
        }
        Ok(())
    }

    fn taps(&self) -> Weights {
        let taps = self.kalman.paths[0].filter.taps(&mut self.fft.clone());
        Weights::from_row(&taps.as_slice()[..self.tap_count])
    }

    fn set_taps(&mut self, taps: &[f32]) -> Result<()> {
        check_weights(taps, self.tap_count)?;
        self.kalman.paths[0].filter.set_taps(taps, &mut self.fft);
        // The errors so far belong to the old taps.
        self.error.fill(0.0);
        self.step_control.clear_error_statistics();
        Ok(())
    }

    fn is_frozen(&self) -> bool {
        self.is_frozen
    }

    fn set_frozen(&mut self, is_frozen: bool) {
        self.is_frozen = is_frozen;
    }

    fn reset(&mut self) {
        self.clear_state();
        let path = &mut self.kalman.paths[0];
        self.step_control.reset_covariance(path);
        if let Some(taps) = &self.initial_taps {
            path.filter.set_taps(taps, &mut self.fft);
        }
    }

    fn save_state(&self) -> Vec<u8> {
        self.encode_state()
    }

    fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        self.decode_state(state)
    }

    fn assume_time_invariance(&mut self) {
        self.step_control.assume_time_invariance();
    }
}

impl Stateful for BlockFir {
    fn visit_state(&mut self, visitor: &mut StateVisitor) {
        let path = &mut self.kalman.paths[0];
        for partition in 0..path.filter.partitions() {
            visitor.visit_slice(path.filter.partition_mut(partition));
            visitor.visit_slice(path.covariance.row_mut(partition));
            visitor.visit_slice(self.input_spectra[0].row_mut(partition));
        }
        visitor.visit_slice(&mut self.kalman.error_psd);
        self.step_control.visit_state(visitor);
        visitor.visit_slice(&mut self.input);
        visitor.visit_slice(&mut self.output);
        visitor.visit_slice(&mut self.error);
        visitor.visit_slice(&mut self.desired);
        visitor.visit_count(&mut self.filled_count, self.fft.block() - 1);
    }
}

fn replace_invalid(sample: f32, replacement: f32) -> f32 {
    if sample.abs() < MAX_AMPLITUDE {
        sample
    } else {
        replacement
    }
}
