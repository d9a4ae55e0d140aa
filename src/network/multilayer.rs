//! A multilayer perceptron, evaluated in batches.

use serde::{Deserialize, Serialize};

use super::activation::softmax;
use super::dense::Dense;
use super::{Activation, Layer, Scaling, Window, check_dimension};
use crate::kernel::matrix::{Matrix, MatrixMut};
use crate::weights::file::WeightFile;
use crate::{Error, Result, Weights};

/// Training stores five values per parameter, so this is about 1 GB.
const MAX_PARAMETERS: usize = 50_000_000;

/// The output layer, which also determines the training loss.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    /// Independent units with this activation, trained on squared error (the delta rule).
    #[serde(rename = "cells")]
    Units(Activation),
    /// A probability for each class, trained on cross-entropy.
    Softmax,
}

/// The architecture of a network, apart from its layer widths.
#[doc(alias = "architecture")]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// The activation of the hidden layers.
    pub hidden: Activation,
    /// The output layer.
    pub output: Output,
    /// If set, the first layer is convolutional.
    pub window: Option<Window>,
}

/// A multilayer perceptron (MLP) with its input and output scaling.
#[doc(alias = "mlp")]
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    pub(crate) design: Design,
    pub(crate) dense: Vec<Dense>,
    /// One row, laid out by `dense`.
    pub(crate) parameters: Weights,
    pub(crate) input_scaling: Scaling,
    pub(crate) output_scaling: Scaling,
}

/// The activations of one forward pass, sized for a batch.
pub(crate) struct ForwardBuffers {
    /// The scaled inputs, then each layer's outputs.
    pub values: Vec<Vec<f32>>,
    /// For a convolutional first layer: the patch at each window position, and each unit's weighted sum there.
    pub patches: Vec<f32>,
    pub patch_sums: Vec<f32>,
}

impl Network {
    pub(crate) const KIND: &str = "backprop";

    /// Creates a network of zero weights, with `unit_counts[i]` units in layer `i`.
    pub(crate) fn new(
        design: Design,
        unit_counts: &[usize],
        input_scaling: Scaling,
        output_scaling: Scaling,
    ) -> Result<Self> {
        let mut inputs = input_scaling.scales.len();
        if let Some(window) = design.window {
            check_dimension("pixels", inputs, window.count_pixels())?;
            inputs = window.get_patch_size();
        }
        let mut dense = Vec::new();
        let mut start = 0;
        for &units in unit_counts {
            if inputs == 0
                || units == 0
                || units.saturating_mul(inputs + 1) > MAX_PARAMETERS - start
            {
                let cause = format!(
                    "each layer needs at least 1 unit, and a network may have at most {MAX_PARAMETERS} weights"
                );
                return Err(Error::Invalid(cause));
            }
            let layer = Dense {
                inputs,
                units,
                start,
            };
            inputs = units;
            start = layer.end();
            dense.push(layer);
        }
        Ok(Self {
            design,
            dense,
            parameters: Weights::zeros(1, start),
            input_scaling,
            output_scaling,
        })
    }

    /// The activations, and the convolution window if any.
    pub fn design(&self) -> Design {
        self.design
    }

    /// Copies of the layers, in order.
    pub fn layers(&self) -> Vec<Layer> {
        let layers = self
            .dense
            .iter()
            .map(|dense| dense.to_weights(self.parameters.as_slice()));
        layers
            .map(|(weights, biases)| Layer {
                weights,
                biases: biases.as_slice().into(),
            })
            .collect()
    }

    /// The scaling of the inputs, and the scaling whose inverse is applied to the outputs.
    pub fn scalings(&self) -> (&Scaling, &Scaling) {
        (&self.input_scaling, &self.output_scaling)
    }

    /// Computes the outputs for each row of `inputs`, in the units of the targets or as class probabilities. Fails if
    /// the input width differs from the network's.
    pub fn compute_outputs(&self, inputs: &Weights<f64>) -> Result<Weights<f64>> {
        check_dimension("inputs", inputs.columns(), self.input_scaling.scales.len())?;
        let batch = self.get_max_batch_rows().min(inputs.rows()).max(1);
        let mut buffers = self.create_buffers(batch);
        let count = self.output_scaling.scales.len();
        let mut outputs = Weights::zeros(inputs.rows(), count);
        for first in (0..inputs.rows()).step_by(batch) {
            let rows = first..inputs.rows().min(first + batch);
            for (row, scaled) in rows
                .clone()
                .zip(buffers.values[0].chunks_mut(inputs.columns()))
            {
                self.input_scaling.apply_to_f32(inputs.row(row), scaled);
            }
            self.forward(self.parameters.as_slice(), &mut buffers, rows.len());
            for (row, scaled) in rows.zip(buffers.values[self.dense.len()].chunks(count)) {
                for (column, (output, &scaled)) in
                    outputs.row_mut(row).iter_mut().zip(scaled).enumerate()
                {
                    *output = self.output_scaling.invert(column, scaled.into());
                }
            }
        }
        Ok(outputs)
    }

    /// A batch size that is large enough for a fast matrix product, and small enough for the CPU cache.
    pub(crate) fn get_max_batch_rows(&self) -> usize {
        256usize.div_ceil(self.count_positions())
    }

    /// The number of rows that the first layer processes per example.
    pub(crate) fn count_positions(&self) -> usize {
        self.design.window.map_or(1, Window::count_positions)
    }

    pub(crate) fn create_buffers(&self, rows: usize) -> ForwardBuffers {
        let widths = [self.input_scaling.scales.len()]
            .into_iter()
            .chain(self.dense.iter().map(|layer| layer.units));
        let patches = self
            .design
            .window
            .map_or(0, |window| rows * window.count_positions());
        ForwardBuffers {
            values: widths.map(|width| vec![0.0; rows * width]).collect(),
            patches: vec![0.0; patches * self.dense[0].inputs],
            patch_sums: vec![0.0; patches * self.dense[0].units],
        }
    }

    /// Computes the activations in `buffers` from its first `rows` input rows.
    pub(crate) fn forward(&self, parameters: &[f32], buffers: &mut ForwardBuffers, rows: usize) {
        for (index, &layer) in self.dense.iter().enumerate() {
            let (previous, next) = buffers.values.split_at_mut(index + 1);
            let input = &previous[index];
            let sums = &mut next[0][..rows * layer.units];
            if let (Some(window), 0) = (self.design.window, index) {
                let position_count = window.count_positions();
                let patches = buffers.patches.chunks_mut(position_count * layer.inputs);
                input
                    .chunks(window.count_pixels())
                    .zip(patches)
                    .take(rows)
                    .for_each(|(image, patches)| window.unfold(image, patches));
                let patches = Matrix::new(&buffers.patches, rows * position_count, layer.inputs);
                layer.forward(
                    parameters,
                    patches,
                    MatrixMut::new(&mut buffers.patch_sums, rows * position_count, layer.units),
                );
                for (sums, position_sums) in sums
                    .chunks_mut(layer.units)
                    .zip(buffers.patch_sums.chunks(position_count * layer.units))
                {
                    sums.iter_mut().enumerate().for_each(|(unit, sum)| {
                        *sum = position_sums[window.find_max_index(position_sums, unit)]
                    });
                }
            } else {
                layer.forward(
                    parameters,
                    Matrix::new(input, rows, layer.inputs),
                    MatrixMut::new(sums, rows, layer.units),
                );
            }
            match self.design.output {
                _ if index + 1 < self.dense.len() => self.design.hidden.apply(sums),
                Output::Units(activation) => activation.apply(sums),
                Output::Softmax => softmax(sums, layer.units),
            }
        }
    }

    pub(crate) fn write(&self, file: &mut WeightFile) -> Result<()> {
        file.set_text("design", serde_json::json!(self.design));
        self.input_scaling.write(file, "input_scaling")?;
        self.output_scaling.write(file, "output_scaling")?;
        Layer::write_all(&self.layers(), file)
    }

    pub(crate) fn read(file: &WeightFile) -> Result<Self> {
        let design: Design =
            serde_json::from_value(file.parse_text("design")?).map_err(|error| {
                file.create_error(format_args!("has an unknown network design: {error}"))
            })?;
        let layers: Vec<Layer> = Layer::read_all(file)?;
        let units: Vec<usize> = layers.iter().map(|layer| layer.biases.len()).collect();
        let inputs = design
            .window
            .map_or(layers[0].weights.columns(), Window::count_pixels);
        let input_scaling = Scaling::read(file, "input_scaling", inputs)?;
        let output_scaling = Scaling::read(file, "output_scaling", units[units.len() - 1])?;
        let network = Self::new(design, &units, input_scaling, output_scaling)?;
        let parameters: Vec<&[f32]> = layers
            .iter()
            .flat_map(|layer| [layer.weights.as_slice(), &layer.biases])
            .collect();
        Ok(Self {
            parameters: Weights::from_slice(1, network.parameters.columns(), &parameters.concat())?,
            ..network
        })
    }
}
