//! The loss of a network on some examples, and its gradient.

use super::decay::WeightDecay;
use crate::kernel::matrix::{Matrix, MatrixMut};
use crate::kernel::vector::{add_scaled, dot};
use crate::network::{Activation, ForwardBuffers, Network, Output, check_dimension};
use crate::train::examples::{Examples, Targets};
use crate::{Error, Result, Weights};

/// The loss is the mean over rows of `½·Σe²`, or of the cross-entropy for a softmax output.
pub(super) struct Objective<'a> {
    network: &'a Network,
    inputs: Weights,
    desired: Weights,
    buffers: ForwardBuffers,
    /// The gradient of the loss with respect to each layer's sums.
    deltas: Vec<Vec<f32>>,
    pub decay: WeightDecay,
}

impl<'a> Objective<'a> {
    pub fn new(
        network: &'a Network,
        examples: &Examples,
        fixed_decay: Option<f64>,
    ) -> Result<Self> {
        check_dimension(
            "inputs",
            examples.inputs.columns(),
            network.input_scaling.scales.len(),
        )?;
        let buffers =
            network.create_buffers(network.get_max_batch_rows().min(examples.inputs.rows()));
        let desired = encode_targets(network, &examples.targets)?;
        Ok(Self {
            decay: WeightDecay::new(network, &desired, fixed_decay),
            network,
            inputs: network.input_scaling.apply_to_matrix(&examples.inputs),
            desired,
            deltas: buffers.values[1..].to_vec(),
            buffers,
        })
    }

    pub fn row_count(&self) -> usize {
        self.inputs.rows()
    }

    /// Converts a `loss` to the units of the learning curve.
    pub fn convert_to_error(&self, loss: f64) -> f64 {
        let scales = &self.network.output_scaling.scales;
        match self.network.design.output {
            Output::Softmax => loss,
            Output::Units(_) => 2.0 * loss * dot(scales, scales) / scales.len().pow(2) as f64,
        }
    }

    /// Returns the mean loss of the examples with indices `rows`. Sets `gradient` to that of the loss plus the penalty.
    pub fn evaluate(&mut self, parameters: &[f32], rows: &[usize], gradient: &mut [f32]) -> f64 {
        gradient.fill(0.0);
        let mut loss = 0.0;
        for batch in rows.chunks(self.network.get_max_batch_rows()) {
            for (&row, input) in batch
                .iter()
                .zip(self.buffers.values[0].chunks_mut(self.inputs.columns()))
            {
                input.copy_from_slice(self.inputs.row(row));
            }
            self.network
                .forward(parameters, &mut self.buffers, batch.len());
            loss += self.compute_output_deltas(batch, (rows.len() as f32).recip());
            self.backward(parameters, batch.len(), gradient);
        }
        self.decay.add_gradient(parameters, gradient);
        loss / rows.len() as f64
    }

    /// Sets the output layer's deltas, multiplied by `scale`, and returns the total loss of `rows`.
    fn compute_output_deltas(&mut self, rows: &[usize], scale: f32) -> f64 {
        let last = self.deltas.len() - 1;
        let width = self.desired.columns();
        let outputs = &self.buffers.values[last + 1][..rows.len() * width];
        let deltas = &mut self.deltas[last][..outputs.len()];
        for (&row, deltas) in rows.iter().zip(deltas.chunks_mut(width)) {
            deltas
                .iter_mut()
                .zip(self.desired.row(row))
                .for_each(|(delta, &desired)| *delta = desired);
        }
        let loss: f64 = match self.network.design.output {
            Output::Units(_) => deltas
                .iter()
                .zip(outputs)
                .map(|(d, y)| 0.5 * f64::from(d - y).powi(2))
                .sum(),
            Output::Softmax => {
                let true_class_probabilities = outputs
                    .chunks(width)
                    .zip(deltas.chunks(width))
                    .map(|(y, d)| dot(y, d));
                true_class_probabilities
                    .map(|probability| -f64::from((probability + f32::MIN_POSITIVE).ln()))
                    .sum()
            }
        };
        deltas
            .iter_mut()
            .zip(outputs)
            .for_each(|(delta, output)| *delta = scale * (output - *delta));
        if let Output::Units(activation) = self.network.design.output {
            activation.backward(outputs, deltas);
        }
        loss
    }

    fn backward(&mut self, parameters: &[f32], rows: usize, gradient: &mut [f32]) {
        let ForwardBuffers {
            values,
            patches,
            patch_sums,
        } = &self.buffers;
        for (index, &layer) in self.network.dense.iter().enumerate().rev() {
            let (previous, current) = self.deltas.split_at_mut(index);
            let deltas = Matrix::new(&current[0], rows, layer.units);
            if let (Some(window), 0) = (self.network.design.window, index) {
                // Max pooling passes the gradient only to the position of the maximum.
                let position_count = window.count_positions();
                for (row, sums) in patch_sums
                    .chunks(position_count * layer.units)
                    .enumerate()
                    .take(rows)
                {
                    for (unit, &delta) in deltas.row(row).iter().enumerate() {
                        let position =
                            row * position_count + window.find_max_index(sums, unit) / layer.units;
                        let weights = &mut gradient[layer.weight_range()][unit * layer.inputs..]
                            [..layer.inputs];
                        add_scaled(weights, delta, &patches[position * layer.inputs..]);
                        gradient[layer.bias_range()][unit] += delta;
                    }
                }
            } else {
                layer.add_gradients(
                    gradient,
                    Matrix::new(&values[index], rows, layer.inputs),
                    deltas,
                );
            }
            if let Some(previous_deltas) = previous.last_mut() {
                layer.backward(
                    parameters,
                    deltas,
                    MatrixMut::new(previous_deltas, rows, layer.inputs),
                );
                self.network
                    .design
                    .hidden
                    .backward(&values[index], &mut previous_deltas[..rows * layer.inputs]);
            }
        }
    }
}

/// The desired output of the last layer for each example.
fn encode_targets(network: &Network, targets: &Targets) -> Result<Weights> {
    let (low, high) = match network.design.output {
        Output::Softmax | Output::Units(Activation::Logistic { .. }) => (0.0, 1.0),
        Output::Units(Activation::Tanh { .. }) => (-1.0, 1.0),
        Output::Units(Activation::Relu) => (0.0, f32::INFINITY),
        Output::Units(Activation::Linear) => (f32::NEG_INFINITY, f32::INFINITY),
    };
    let outputs = network.output_scaling.scales.len();
    match targets {
        Targets::Classes { labels, count } => {
            check_dimension("classes", *count, outputs)?;
            Ok(Weights::from_fn(labels.len(), outputs, |row, class| {
                if labels[row] == class {
                    1.0
                } else {
                    low.max(-1.0)
                }
            }))
        }
        Targets::Values(_) if network.design.output == Output::Softmax => Err(Error::Invalid(
            "a softmax output needs classes, not values".into(),
        )),
        Targets::Values(values) => {
            check_dimension("outputs", values.columns(), outputs)?;
            let desired = network.output_scaling.apply_to_matrix(values);
            match desired
                .as_slice()
                .iter()
                .find(|value| !(low..=high).contains(value))
            {
                Some(value) => Err(Error::Invalid(format!(
                    "the output activation has the range {low} to {high}, but a target is {value}"
                ))),
                None => Ok(desired),
            }
        }
    }
}

#[cfg(test)]
#[path = "gradient_tests.rs"]
mod tests;
