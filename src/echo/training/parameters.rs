//! The network's parameters as one flat vector: its layout, its initialization,
//! and conversion from and to a weight file.

use fastrand::Rng;

use crate::Result;
use crate::echo::suppress::migration::{KIND, read_layers};
use crate::echo::suppress::network::LAYERS;
use crate::train::Dense;
use crate::weights::file::{Precision, WeightFile};

/// The location of each layer in the parameter vector, by name.
pub struct Layout {
    pub input: Dense,
    pub grus: [GruLayout; 2],
    pub context: Dense,
    /// The first per-bin layer. The layer that computes the gains follows it directly.
    pub bin_hidden: Dense,
    /// The voice activity detector, which is the last layer.
    pub vad: Dense,
}

/// The input and recurrent weights of one GRU.
#[derive(Clone, Copy)]
pub struct GruLayout {
    pub input: Dense,
    pub recurrent: Dense,
}

pub fn get_layout() -> Layout {
    let [
        input,
        gru1_input,
        gru1_recurrent,
        gru2_input,
        gru2_recurrent,
        context,
        bin_hidden,
        _bin_gains,
        vad,
    ] = get_layers();
    Layout {
        input,
        grus: [
            GruLayout {
                input: gru1_input,
                recurrent: gru1_recurrent,
            },
            GruLayout {
                input: gru2_input,
                recurrent: gru2_recurrent,
            },
        ],
        context,
        bin_hidden,
        vad,
    }
}

/// Returns the location of each layer in the parameter vector, in storage order.
pub fn get_layers() -> [Dense; LAYERS.len()] {
    let mut start = 0;
    LAYERS.map(|shape| {
        let layer = Dense {
            inputs: shape.input_count,
            units: shape.unit_count,
            start,
        };
        start = layer.end();
        layer
    })
}

pub fn get_count() -> usize {
    get_layout().vad.end()
}

pub fn initialize_randomly(rng: &mut Rng) -> Vec<f32> {
    let mut parameters = vec![0.0; get_count()];
    for layer in get_layers() {
        layer.randomize(&mut parameters, rng);
    }
    parameters
}

pub fn from_file(file: &WeightFile) -> Result<Vec<f32>> {
    let mut parameters = Vec::with_capacity(get_count());
    for layer in read_layers(file)? {
        parameters.extend(layer.weights.as_slice());
        parameters.extend(layer.biases.as_slice());
    }
    // A hidden unit whose weights are all zero would never receive a gradient. Randomizing
    // its input weights does not change the output, because its output weights are still zero.
    let hidden = get_layout().bin_hidden;
    let mut rng = Rng::with_seed(0);
    for unit_weights in parameters[hidden.weight_range()].chunks_mut(hidden.inputs) {
        if unit_weights.iter().all(|&weight| weight == 0.0) {
            unit_weights.fill_with(|| 0.6 * rng.f32() - 0.3);
        }
    }
    Ok(parameters)
}

pub fn to_file(parameters: &[f32], precision: Precision) -> Result<WeightFile<'static>> {
    let mut file = WeightFile::new(KIND);
    for (layer, shape) in get_layers().iter().zip(LAYERS) {
        let (weights, biases) = layer.to_weights(parameters);
        file.insert_as(&shape.format_weights_name(), &weights, precision)?;
        file.insert_as(&shape.format_biases_name(), &biases, precision)?;
    }
    Ok(file)
}
