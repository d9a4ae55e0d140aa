//! The adaptive linear combiner of Widrow and Hoff, `y = Σ w·x`, and the adaptation loop that all rules share.

use num_traits::{Float, Zero};
use pulp::Simd;

use super::checks::{MAX_TAPS, check_count, check_weights};
use super::rules::{RuleState, UpdateInput};
use super::{Real, Rule, Sample, StateVisitor, Stateful};
use crate::kernel::vector::inline::{DotAndEnergy, dot_and_energy};
use crate::kernel::{self, vector, vectorized};
use crate::{Error, Result, Weights};

/// Ratio of the error power to the peak desired power (20 dB) above which an unstable step size counts as divergence.
const DIVERGENCE_POWER_RATIO: f64 = 100.0;

/// Ratio of the error power to the peak desired power (6 dB) that only an output above the desired peak can exceed.
const MAX_PLAUSIBLE_POWER_RATIO: f64 = 4.0;

/// Decay per sample of the input level. The time constant of about 6 s at 16 kHz is longer than a pause in speech.
const LEVEL_DECAY: f64 = 1.0 - 1e-5;

const FLUSH_INTERVAL_SAMPLES: usize = 256;

/// An adaptive linear combiner: `y = Σ w·x` for any input vector `x`. It does not allocate after construction.
#[doc(alias = "linear combiner")]
#[derive(Clone, Debug)]
pub struct Adaline<T: Sample = f32> {
    weights: Weights<T>,
    /// The weights that [`reset`](Self::reset) restores, unless they are zero.
    initial_weights: Option<Weights<T>>,
    rule: RuleState<T>,
    is_frozen: bool,
    /// Whether an implausible error zeroes the weights. With a level-dependent regularization, a faint input at the
    /// start fits very large weights to noise, which become apparent only when the input rises.
    may_restart: bool,
    /// The peak input energy, decaying by [`LEVEL_DECAY`].
    level: T::Real,
    peak_energy: T::Real,
    peak_desired_power: T::Real,
    samples_until_flush: usize,
}

/// The weights grew without bound.
pub(super) struct Diverged;

impl<T: Sample> Adaline<T> {
    /// Creates a combiner of `inputs` weights, all zero. `inputs` is from 1 to [`MAX_TAPS`].
    pub fn new(inputs: usize, rule: Rule) -> Result<Self> {
        check_count("the number of taps", inputs, MAX_TAPS)?;
        kernel::arch();
        let rule = RuleState::new(rule, inputs)?;
        Ok(Self {
            weights: Weights::zeros(1, inputs),
            initial_weights: None,
            may_restart: rule.has_adaptive_regularization(),
            rule,
            is_frozen: false,
            level: T::Real::zero(),
            peak_energy: T::Real::zero(),
            peak_desired_power: T::Real::zero(),
            samples_until_flush: FLUSH_INTERVAL_SAMPLES,
        })
    }

    /// Creates a combiner with the initial `weights`, which must be finite.
    #[doc(alias = "InitialConditions")]
    pub fn from_weights(weights: &[T], rule: Rule) -> Result<Self> {
        let mut adaline = Self::new(weights.len(), rule)?;
        adaline.set_weights(weights)?;
        adaline.initial_weights = Some(adaline.weights.clone());
        Ok(adaline)
    }

    /// The weight vector, as one row.
    pub fn weights(&self) -> &Weights<T> {
        &self.weights
    }

    /// The weight vector, for writing. Adaptation continues from what is written.
    pub fn weights_mut(&mut self) -> &mut [T] {
        self.may_restart = false;
        self.rule.clear_errors();
        self.weights.as_mut_slice()
    }

    /// Replaces the weight vector. Fails unless `weights` has one finite value for each input.
    pub fn set_weights(&mut self, weights: &[T]) -> Result<()> {
        check_weights(weights, self.weights.columns())?;
        self.weights_mut().copy_from_slice(weights);
        Ok(())
    }

    /// Whether adaptation is frozen.
    pub fn is_frozen(&self) -> bool {
        self.is_frozen
    }

    /// Freezes or resumes adaptation. While it is frozen, [`adapt`](Self::adapt) only computes the output.
    pub fn set_frozen(&mut self, is_frozen: bool) {
        self.is_frozen = is_frozen;
    }

    /// Restores the initial weights and the initial state of the rule. [`is_frozen`](Self::is_frozen) is unchanged.
    pub fn reset(&mut self) {
        self.clear_state();
        self.rule.initialize();
        self.samples_until_flush = FLUSH_INTERVAL_SAMPLES;
        match &self.initial_weights {
            Some(initial) => (self.weights.as_mut_slice()).copy_from_slice(initial.as_slice()),
            None => self.may_restart = self.rule.has_adaptive_regularization(),
        }
    }

    /// Serializes the weights and the state of the rule.
    pub fn save_state(&self) -> Vec<u8> {
        self.encode_state()
    }

    /// Continues exactly where [`save_state`](Self::save_state) was called, on a combiner constructed with the same
    /// arguments. Fails if `state` is damaged or has another size.
    pub fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        self.decode_state(state)
    }

    /// Returns `Σ w·x` for `input`, without adapting. Missing inputs count as zero.
    #[doc(alias = "predict")]
    pub fn output(&self, input: &[T]) -> T {
        vector::dot(self.weights.as_slice(), input)
    }

    /// Returns the a priori output `y` for `input`, then updates the weights from the error `desired − y`. A NaN or
    /// infinite value causes no update.
    ///
    /// Fails unless there is one input for each weight, or with [`Error::Diverged`], after which the weights are zero.
    pub fn adapt(&mut self, input: &[T], desired: T) -> Result<T> {
        if input.len() != self.weights.columns() {
            return Err(Error::Invalid(format!(
                "the input vector has {} values, expected {}",
                input.len(),
                self.weights.columns()
            )));
        }
        let mut output = [T::zero()];
        self.process_windows(input, &[desired], &mut output)
            .map_err(|Diverged| self.recover_from_divergence(f64::INFINITY))?;
        Ok(output[0])
    }

    /// The adaptation loop. The input vector of iteration `n` starts at `signal[n]`.
    pub(super) fn process_windows(
        &mut self,
        signal: &[T],
        desired: &[T],
        output: &mut [T],
    ) -> Result<(), Diverged> {
        vectorized!(|simd| {
            let windows = signal.windows(self.weights.columns());
            for ((input, &desired), output) in windows.zip(desired).zip(output) {
                *output = self.process_sample(simd, input, desired)?;
            }
            self.samples_until_flush = self.samples_until_flush.saturating_sub(desired.len());
            if self.samples_until_flush == 0 && !self.is_frozen {
                self.flush_weights();
            }
            Ok(())
        })
    }

    /// While the desired signal is silent the weights decay exponentially, and would become denormal.
    fn flush_weights(&mut self) {
        let threshold = T::Real::min_positive_value().sqrt();
        for weight in self.weights.as_mut_slice() {
            if weight.size() < threshold {
                *weight = T::zero();
            }
        }
        self.samples_until_flush = FLUSH_INTERVAL_SAMPLES;
    }

    #[inline(always)]
    fn process_sample<S: Simd>(&mut self, simd: S, input: &[T], desired: T) -> Result<T, Diverged> {
        let weights = self.weights.as_mut_slice();
        let DotAndEnergy {
            dot: output,
            energy,
        } = dot_and_energy(simd, weights, input);
        if self.is_frozen || !(energy + desired.power()).is_finite() {
            return Ok(if energy.is_finite() {
                output
            } else {
                T::zero()
            });
        }
        let error = desired - output;
        self.level = select_max(energy, self.level * Real::of(LEVEL_DECAY));
        self.peak_energy = select_max(energy, self.peak_energy);
        self.peak_desired_power = select_max(desired.power(), self.peak_desired_power);
        let is_plausible =
            error.power() <= self.peak_desired_power * Real::of(MAX_PLAUSIBLE_POWER_RATIO);
        if !is_plausible {
            let is_excessive =
                error.power() > self.peak_desired_power * Real::of(DIVERGENCE_POWER_RATIO);
            if !error.size().is_finite() || is_excessive && self.rule.is_unstable(self.peak_energy)
            {
                return Err(Diverged);
            }
            if self.may_restart {
                weights.fill(T::zero());
                self.rule.clear_errors();
                return Ok(output);
            }
        }
        // Below this level, division by the energy could overflow, and the level would decay to a denormal number.
        if self.level > T::Real::min_positive_value() * Real::of(1e8) {
            let update = UpdateInput {
                input,
                error,
                energy,
                level: self.level,
            };
            self.rule.update(simd, weights, update);
        } else {
            self.level = T::Real::zero();
        }
        Ok(output)
    }

    /// Zeroes the weights. The error gives a step size of at most `max_step_size` that is stable on the input so far.
    #[cold]
    pub(super) fn recover_from_divergence(&mut self, max_step_size: f64) -> Error {
        self.weights_mut().fill(T::zero());
        self.rule.initialize();
        self.rule
            .describe_divergence(self.peak_energy.wide().recip().min(max_step_size))
    }
}

impl<T: Sample> Stateful for Adaline<T> {
    fn visit_state(&mut self, visitor: &mut StateVisitor) {
        visitor.visit_slice(self.weights.as_mut_slice());
        visitor.visit_flag(&mut self.may_restart);
        visitor.visit_value(&mut self.level);
        visitor.visit_value(&mut self.peak_energy);
        visitor.visit_value(&mut self.peak_desired_power);
        visitor.visit_count(&mut self.samples_until_flush, FLUSH_INTERVAL_SAMPLES);
        self.rule.visit_state(visitor);
    }
}

/// Compiles to one instruction, whereas `max` needs several to handle NaN.
#[inline(always)]
fn select_max<R: Real>(a: R, b: R) -> R {
    if a > b { a } else { b }
}
