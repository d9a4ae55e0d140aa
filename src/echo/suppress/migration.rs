//! Reads a suppressor's weight file, and migrates the layout of release 0.1.0 to the current one.

use crate::echo::suppress::bands::BAND_VECTORS;
use crate::echo::suppress::network::{LAYERS, LayerShape};
use crate::kernel::LANES;
use crate::weights::file::WeightFile;
use crate::{Result, Weights};

pub const KIND: &str = "suppressor";

pub struct Layer {
    pub weights: Weights,
    pub biases: Weights,
}

/// Returns the layers of `file`, in the order and the shapes of [`LAYERS`].
pub fn read_layers(file: &WeightFile) -> Result<Vec<Layer>> {
    file.expect_kind(KIND)?;
    let [shapes @ .., speech_shape] = LAYERS;
    if file.contains(&speech_shape.format_weights_name()) {
        return LAYERS
            .into_iter()
            .map(|shape| read_layer(file, shape))
            .collect();
    }
    let mut layers = shapes
        .into_iter()
        .map(|shape| migrate_layer(file, shape))
        .collect::<Result<Vec<_>>>()?;
    layers.push(derive_speech_layer(&layers[5]));
    Ok(layers)
}

fn read_layer(file: &WeightFile, shape: LayerShape) -> Result<Layer> {
    Ok(Layer {
        weights: file.read_array_with_shape(
            &shape.format_weights_name(),
            shape.unit_count,
            shape.input_count,
        )?,
        biases: file.read_array_with_shape(&shape.format_biases_name(), 1, shape.unit_count)?,
    })
}

/// The inputs and units that 0.1.0 lacks come last, so padding with zeros leaves the gains unchanged.
fn migrate_layer(file: &WeightFile, shape: LayerShape) -> Result<Layer> {
    let stored_shape = match shape.name {
        "input" => LayerShape {
            input_count: 464,
            ..shape
        },
        "bin.hidden" => LayerShape {
            input_count: 12,
            unit_count: 12,
            ..shape
        },
        "bin.gains" => LayerShape {
            input_count: 12,
            ..shape
        },
        _ => shape,
    };
    let stored = read_layer(file, stored_shape)?;
    Ok(Layer {
        weights: pad_with_zeros(&stored.weights, shape.unit_count, shape.input_count),
        biases: pad_with_zeros(&stored.biases, 1, shape.unit_count),
    })
}

fn pad_with_zeros(weights: &Weights, row_count: usize, column_count: usize) -> Weights {
    let mut padded = Weights::zeros(row_count, column_count);
    for row in 0..weights.rows() {
        padded.row_mut(row)[..weights.columns()].copy_from_slice(weights.row(row));
    }
    padded
}

/// 0.1.0 has no speech output. The second context channel is added to the logit of the denoising gain,
/// which is high only for near-end speech, so its mean from 200 Hz to 1.6 kHz replaces that output.
fn derive_speech_layer(context: &Layer) -> Layer {
    let channel_start = BAND_VECTORS * LANES;
    let units = channel_start + 4..channel_start + 2 * LANES;
    // Twice the mean has about the decision threshold of a trained speech output.
    let scale = 2.0 / units.len() as f32;
    let sum_column = |column| {
        units
            .clone()
            .map(|unit| context.weights.row(unit)[column])
            .sum::<f32>()
    };
    Layer {
        weights: Weights::from_fn(1, context.weights.columns(), |_, column| {
            scale * sum_column(column)
        }),
        biases: Weights::from_row(&[
            scale * context.biases.row(0)[units.clone()].iter().sum::<f32>()
        ]),
    }
}
