//! The options that select the adaptive algorithm, and the default step size of the unnormalized rules.

use adaline::adapt::{RuleName, RuleSettings, stable_step_size};
use adaline::metrics::{compute_centered_energy, remove_mean};

/// One update of a sign rule changes the output by this fraction of the RMS level of the desired signal.
const SIGN_STEP_RATIO: f64 = 0.01;

#[derive(clap::Args)]
#[command(next_help_heading = "Adaptive algorithm")]
pub struct RuleOptions {
    /// The weight update rule [default: rls in predict; least squares or block in reproduce]
    #[arg(long)]
    pub rule: Option<RuleName>,
    /// Step size, in (0, 2) for nlms, proportionate, affine and block [default: stable on the input]
    #[arg(
        long,
        value_name = "MU",
        requires = "rule",
        allow_negative_numbers = true
    )]
    step_size: Option<f64>,
    /// RLS forgetting factor, in (0, 1] [default: 1 - 1/(16 x taps x ahead) in predict; 1 in reproduce]
    #[arg(long, value_name = "LAMBDA", requires = "rule")]
    forgetting: Option<f64>,
    /// Affine projection order, from 1 to 32 [default: 4]
    #[arg(long, value_name = "COUNT", requires = "rule")]
    order: Option<usize>,
    /// Leakage per sample of leaky LMS, in [0, 1) [default: 0.00001]
    #[arg(long, value_name = "LEAKAGE", requires = "rule")]
    leak: Option<f64>,
}

impl RuleOptions {
    /// Whether the step size has to be derived from the signals and the filter length.
    pub fn needs_signals(&self) -> bool {
        self.step_size.is_none() && self.rule.is_some_and(RuleName::needs_step_size)
    }

    /// Returns the given parameters, with a step size for `taps` taps if the rule needs one and none was given.
    pub fn resolve_settings(
        &self,
        inputs: &[&[f32]],
        desired: &[f32],
        taps: usize,
    ) -> RuleSettings {
        let compute_default = |name| compute_default_step_size(name, inputs, desired, taps);
        let default_step_size = self
            .rule
            .filter(|_| self.needs_signals())
            .map(compute_default);
        RuleSettings {
            step_size: self.step_size.or(default_step_size),
            forgetting: self.forgetting,
            order: self.order,
            leak: self.leak,
            regularization: None,
        }
    }
}

/// Returns a step size for the input with the highest variance.
fn compute_default_step_size(
    name: RuleName,
    inputs: &[&[f32]],
    desired: &[f32],
    taps: usize,
) -> f64 {
    let compute_rms =
        |signal: &[f32]| (compute_centered_energy(signal) / signal.len() as f64).sqrt();
    let input = inputs
        .iter()
        .copied()
        .max_by(|a, b| compute_rms(a).total_cmp(&compute_rms(b)))
        .unwrap_or_default();
    let sign_sign_step_size =
        SIGN_STEP_RATIO * compute_rms(desired) / (taps as f64 * compute_rms(input));
    let step_size = match name {
        RuleName::Sign => sign_sign_step_size / compute_rms(input),
        RuleName::SignSign => sign_sign_step_size,
        _ => stable_step_size(&remove_mean(input).0, taps) / 2.0,
    };
    // Any step size is stable on silence.
    if step_size.is_normal() {
        step_size
    } else {
        SIGN_STEP_RATIO
    }
}
