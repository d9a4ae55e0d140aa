//! The adaptive forward linear predictor, `x̂(n + ahead) = b + Σ wₖ·(x(n − k) − b)`. The bias `b` is the running mean,
//! so that the weights need not model a DC offset.

use crate::adapt::{
    Adaline, MAX_TAPS, Method, Rule, RuleName, RuleSettings, StateVisitor, Stateful,
    stable_step_size,
};
use crate::dsp::DelayLine;
use crate::kernel::flush_to_zero;
use crate::{Error, Result, Weights};

/// Samples that enter the delay line at a time.
const CHUNK_SAMPLES: usize = 256;

/// The default RLS memory in samples per tap. Its misadjustment costs 0.13 dB of gain on a stationary signal.
const MEMORY_PER_TAP: f64 = 16.0;

/// The time constant of the running mean, in samples per tap and per sample ahead.
const BIAS_MEMORY_PER_TAP: f64 = 64.0;

/// An adaptive linear predictor for a stream. It does not allocate after construction.
#[doc(alias = "LPC", alias = "linear prediction")]
#[derive(Clone, Debug)]
pub struct Predictor {
    /// Its weights are in the order of the delay line: oldest sample first.
    adaline: Adaline,
    ahead: usize,
    /// The signal minus its bias.
    deviations: DelayLine,
    /// The predictions of the next `ahead` samples, earliest first.
    pending_predictions: DelayLine,
    bias: f64,
    /// The number of samples before the current chunk.
    sample_count: f64,
    /// The bias after each of the latest samples.
    biases: DelayLine,
}

impl Predictor {
    /// The default model order, which is enough for the formants of speech or for sixteen sinusoids.
    pub const DEFAULT_TAPS: usize = 32;

    /// Creates a predictor of [`DEFAULT_TAPS`](Self::DEFAULT_TAPS) taps with the [default rule](Self::default_rule).
    /// The prediction horizon `ahead` is from 1 to [`MAX_TAPS`] samples.
    pub fn new(ahead: usize) -> Result<Self> {
        let rule = Self::default_rule(ahead, Self::DEFAULT_TAPS);
        Self::with_rule(ahead, Self::DEFAULT_TAPS, rule)
    }

    /// Returns RLS with a memory of `16·taps·min(ahead, 64)` samples. The errors of a longer horizon are correlated,
    /// so they need more averaging.
    pub fn default_rule(ahead: usize, taps: usize) -> Rule {
        Rule::Rls {
            forgetting: compute_default_forgetting_factor(ahead, taps),
            regularization: None,
        }
    }

    /// Returns the rule `name` with `settings`. The forgetting factor of RLS defaults to that of
    /// [`default_rule`](Self::default_rule). Fails for the block filter, or if a setting does not apply.
    pub fn select_rule(
        ahead: usize,
        taps: usize,
        name: RuleName,
        mut settings: RuleSettings,
    ) -> Result<Rule> {
        if name == RuleName::Rls {
            let default = compute_default_forgetting_factor(ahead, taps);
            settings.forgetting.get_or_insert(default);
        }
        match settings.to_method(name)? {
            Method::Sample(rule) => Ok(rule),
            Method::Block { .. } => Err(Error::Invalid(
                "the block rule does not support prediction; use nlms for a long predictor".into(),
            )),
        }
    }

    /// Creates a predictor of `taps` taps, all zero, that adapts by `rule`.
    pub fn with_rule(ahead: usize, taps: usize, rule: Rule) -> Result<Self> {
        Self::from_adaline(ahead, Adaline::new(taps, rule)?)
    }

    /// Creates a predictor with the initial [`taps`](Self::taps), which must be finite.
    pub fn from_taps(ahead: usize, taps: &[f32], rule: Rule) -> Result<Self> {
        let weights: Vec<f32> = taps.iter().rev().copied().collect();
        Self::from_adaline(ahead, Adaline::from_weights(&weights, rule)?)
    }

    fn from_adaline(ahead: usize, adaline: Adaline) -> Result<Self> {
        if !(1..=MAX_TAPS).contains(&ahead) {
            return Err(Error::Invalid(format!(
                "the prediction horizon must be 1 to {MAX_TAPS} samples ahead, not {ahead}"
            )));
        }
        Ok(Self {
            deviations: DelayLine::new(adaline.weights().columns() + ahead + CHUNK_SAMPLES),
            adaline,
            ahead,
            pending_predictions: DelayLine::new(ahead),
            bias: 0.0,
            sample_count: 0.0,
            biases: DelayLine::new(ahead + CHUNK_SAMPLES),
        })
    }

    /// Writes the prediction of each sample of `signal`. It is strictly causal: neither the inputs nor the weights of
    /// `prediction[n]` depend on a sample after `n − ahead`. A chunk may have any length.
    ///
    /// Fails if the lengths differ, or with [`Error::Diverged`].
    pub fn process(&mut self, signal: &[f32], prediction: &mut [f32]) -> Result<()> {
        check_lengths(signal, prediction)?;
        let result = signal
            .chunks(CHUNK_SAMPLES)
            .zip(prediction.chunks_mut(CHUNK_SAMPLES))
            .try_for_each(|(signal, prediction)| self.process_chunk(signal, prediction));
        result.map_err(|mut error| {
            prediction.fill(0.0);
            if let Error::Diverged {
                stable_step_size: suggested,
                ..
            } = &mut error
            {
                *suggested = suggested.min(stable_step_size(signal, self.tap_count()));
            }
            error
        })
    }

    /// Processes one sample, and returns the prediction that had been made for it.
    #[doc(alias = "step")]
    pub fn adapt(&mut self, sample: f32) -> Result<f32> {
        let mut prediction = [0.0];
        self.process(&[sample], &mut prediction)?;
        Ok(prediction[0])
    }

    /// Returns a copy of the weights, as one row. In the prediction of `x(n)`, tap `k` multiplies `x(n − ahead − k)`.
    #[doc(alias = "weights")]
    pub fn taps(&self) -> Weights {
        let mut taps = self.adaline.weights().clone();
        taps.as_mut_slice().reverse();
        taps
    }

    /// Returns the current estimate of `a₁, a₂, …` in the autoregressive model `x(n) = Σ aₖ·x(n − k) + v(n)` of the
    /// zero-mean signal. The first `ahead − 1` are zero. MATLAB's `lpc` returns the polynomial `[1, −a₁, −a₂, …]`.
    ///
    /// The default rule tracks a nonstationary signal, so its estimate fluctuates. RLS with a forgetting factor of 1
    /// gives the least-squares estimate over the whole signal.
    #[doc(alias = "lpc", alias = "aryule")]
    pub fn ar_coefficients(&self) -> Vec<f32> {
        [&vec![0.0; self.ahead - 1], self.taps().as_slice()].concat()
    }

    /// Replaces the [`taps`](Self::taps). Fails unless they are finite and their number is unchanged.
    #[doc(alias = "set_weights")]
    pub fn set_taps(&mut self, taps: &[f32]) -> Result<()> {
        self.adaline.set_weights(taps)?;
        self.adaline.weights_mut().reverse();
        Ok(())
    }

    /// Whether adaptation is frozen.
    pub fn is_frozen(&self) -> bool {
        self.adaline.is_frozen()
    }

    /// Freezes or resumes adaptation of the taps. The bias keeps tracking the mean.
    pub fn set_frozen(&mut self, is_frozen: bool) {
        self.adaline.set_frozen(is_frozen);
    }

    /// Restores the initial taps, and clears all other state. [`is_frozen`](Self::is_frozen) is unchanged.
    pub fn reset(&mut self) {
        self.clear_state();
        self.adaline.reset();
    }

    /// Serializes the taps, the delay line and the state of the rule.
    pub fn save_state(&self) -> Vec<u8> {
        self.encode_state()
    }

    /// Continues exactly where [`save_state`](Self::save_state) was called, on a predictor constructed with the same
    /// arguments. Fails if `state` is damaged or has another size.
    pub fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        self.decode_state(state)
    }

    fn tap_count(&self) -> usize {
        self.adaline.weights().columns()
    }

    fn process_chunk(&mut self, signal: &[f32], prediction: &mut [f32]) -> Result<()> {
        self.update_bias(signal);
        self.append_deviations(signal);
        let tap_count = self.tap_count();
        let window_length = tap_count + self.ahead;
        let deviations = self.deviations.latest(window_length - 1 + signal.len());
        let biases = self.biases.latest(self.ahead + signal.len());
        for ((window, bias), prediction) in deviations
            .windows(window_length)
            .zip(biases)
            .zip(prediction)
        {
            *prediction = self
                .adaline
                .adapt(&window[..tap_count], window[window_length - 1])?;
            // Those weights have adapted to the intervening samples. The causal prediction was made earlier.
            if self.ahead > 1 {
                *prediction = self.pending_predictions.as_slice()[0];
                let next = self.adaline.output(&window[self.ahead..]);
                self.pending_predictions.advance(1)[0] = if next.is_finite() { next } else { 0.0 };
            }
            *prediction += bias;
        }
        Ok(())
    }

    fn update_bias(&mut self, signal: &[f32]) {
        let memory = BIAS_MEMORY_PER_TAP * (self.tap_count() + self.ahead) as f64;
        let mut count = self.sample_count;
        let mut bias = self.bias;
        for (stored, &sample) in self.biases.advance(signal.len()).iter_mut().zip(signal) {
            count = memory.min(count + 1.0);
            if sample.is_finite() {
                bias += (f64::from(sample) - bias) * count.recip();
            }
            *stored = flush_to_zero(bias as f32);
        }
        let is_negligible = flush_to_zero(bias as f32) == 0.0;
        self.bias = if is_negligible { 0.0 } else { bias };
    }

    /// Appends each sample of `signal` minus the bias that was known when it was predicted.
    fn append_deviations(&mut self, signal: &[f32]) {
        // The first `ahead` samples had no bias then, so their own running mean is subtracted.
        let unpredicted_count = (self.ahead as f64 - self.sample_count) as usize;
        let biases = self.biases.latest(self.ahead + signal.len());
        let deviations = self.deviations.advance(signal.len());
        for (index, (deviation, sample)) in deviations.iter_mut().zip(signal).enumerate() {
            let shift = if index < unpredicted_count {
                self.ahead
            } else {
                0
            };
            *deviation = sample - biases[index + shift];
        }
        self.sample_count += signal.len() as f64;
    }
}

impl Stateful for Predictor {
    fn visit_state(&mut self, visitor: &mut StateVisitor) {
        self.adaline.visit_state(visitor);
        visitor.visit_slice(&mut self.deviations.as_mut_slice()[CHUNK_SAMPLES..]);
        visitor.visit_slice(self.pending_predictions.as_mut_slice());
        visitor.visit_value(&mut self.bias);
        visitor.visit_value(&mut self.sample_count);
        visitor.visit_slice(&mut self.biases.as_mut_slice()[CHUNK_SAMPLES..]);
    }
}

fn compute_default_forgetting_factor(ahead: usize, taps: usize) -> f64 {
    1.0 - (MEMORY_PER_TAP * taps as f64 * ahead.clamp(1, 64) as f64).recip()
}

pub(super) fn check_lengths(signal: &[f32], output: &[f32]) -> Result<()> {
    if output.len() != signal.len() {
        return Err(Error::Invalid(format!(
            "the output has {} samples, expected {}",
            output.len(),
            signal.len()
        )));
    }
    Ok(())
}
