//! Weight decay (L2 regularization), `λ/2·Σw²`, with an adaptive λ.
//!
//! As under a Gaussian prior, λ is proportional to the noise variance and inversely proportional to the row count. The
//! current loss estimates the noise. It overestimates it early in training, when the penalty would drive the weights to
//! zero, so λ is also scaled by the explained ratio of the baseline loss.

use std::ops::Range;

use super::initialization::get_input_gain;
use crate::Weights;
use crate::kernel::vector::{add_scaled, dot};
use crate::network::{Network, Output};

/// λ times the row count, per unit of squared error.
const PER_SQUARED_ERROR: f64 = 30.0;
/// λ times the row count, per nat of cross-entropy.
const PER_CROSS_ENTROPY: f64 = 6.0;
/// The minimum of λ times the row count for softmax. Separable classes need it to keep their weights finite.
const SOFTMAX_FLOOR: f64 = 0.3;
/// The floor of the row count, so that a truth table is still fitted exactly.
const MIN_ROWS: usize = 200;

pub(super) struct WeightDecay {
    lambda: f64,
    is_fixed: bool,
    /// The index range of each layer's weights, and its factor on `lambda`.
    layers: Vec<(Range<usize>, f64)>,
    output: Output,
    rows: usize,
    outputs: usize,
    /// The loss of always predicting the mean target.
    baseline_loss: f64,
}

impl WeightDecay {
    pub fn new(network: &Network, desired: &Weights, fixed_lambda: Option<f64>) -> Self {
        let mut layers: Vec<_> = network
            .dense
            .iter()
            .map(|layer| (layer.weight_range(), 1.0))
            .collect();
        if fixed_lambda.is_none() {
            layers[0].1 = f64::from(get_input_gain(network)).powi(-2);
        }
        let output = network.design.output;
        let rows = desired.rows();
        let outputs = desired.columns();
        let mut moments = vec![(0.0, 0.0); outputs];
        for (output_index, value) in (0..outputs)
            .cycle()
            .zip(desired.as_slice().iter().map(|&value| f64::from(value)))
        {
            moments[output_index] = (
                moments[output_index].0 + value,
                moments[output_index].1 + value * value,
            );
        }
        let baseline_losses =
            moments
                .into_iter()
                .map(|(sum, squares)| match (output, sum / rows as f64) {
                    (Output::Softmax, prior) => -prior * prior.max(f64::MIN_POSITIVE).ln(),
                    (Output::Units(_), mean) => 0.5 * (squares / rows as f64 - mean * mean),
                });
        let lambda = fixed_lambda.unwrap_or(0.0);
        let is_fixed = fixed_lambda.is_some();
        Self {
            lambda,
            is_fixed,
            layers,
            output,
            rows,
            outputs,
            baseline_loss: baseline_losses.sum(),
        }
    }

    /// Updates an adaptive λ from the current `loss`. An infinite loss, as at a restart, sets it to 0.
    pub fn adapt(&mut self, loss: f64) {
        let noise = match self.output {
            Output::Softmax => SOFTMAX_FLOOR + PER_CROSS_ENTROPY * loss.min(1.0),
            Output::Units(_) => PER_SQUARED_ERROR * (2.0 * loss / self.outputs as f64).min(1.0),
        };
        if !self.is_fixed {
            let explained = (1.0 - loss / self.baseline_loss).clamp(0.0, 1.0);
            self.lambda = if explained > 0.0 {
                explained * noise / self.rows.max(MIN_ROWS) as f64
            } else {
                0.0
            };
        }
    }

    pub fn compute_penalty(&self, parameters: &[f32]) -> f64 {
        let squares = |weights: &[f32]| f64::from(dot(weights, weights));
        let layer_penalties = self
            .layers
            .iter()
            .map(|(weights, factor)| factor * squares(&parameters[weights.clone()]));
        0.5 * self.lambda * layer_penalties.sum::<f64>()
    }

    pub fn add_gradient(&self, parameters: &[f32], gradient: &mut [f32]) {
        for (weights, factor) in &self.layers {
            add_scaled(
                &mut gradient[weights.clone()],
                (self.lambda * factor) as f32,
                &parameters[weights.clone()],
            );
        }
    }
}
