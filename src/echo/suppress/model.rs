//! The suppressor's weights, quantized for inference.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use crate::Result;
use crate::denoise::{self, DenoiserWeights};
use crate::echo::suppress::migration::{Layer, read_layers};
use crate::echo::suppress::network::{BinLayers, FEATURE_LIMIT};
use crate::kernel::delta::DeltaLayer;
use crate::weights::file::WeightFile;

/// Quantization steps from zero to the input limit of each kind of layer. Fewer steps are faster, and
/// fewer than these distort near-end speech.
const FEATURE_STEPS: u8 = 63;
const STATE_STEPS: u8 = 42;
const CONTEXT_STEPS: u8 = 24;
pub const BUILT_IN_WEIGHTS: &[u8] = include_bytes!("built-in.weights");

/// The weights of a residual echo suppressor, or of a denoiser. A denoiser runs after the built-in
/// suppressor. A suppressor also replaces the denoiser. Clones share the weights.
#[doc(alias("post-filter", "postfilter"))]
#[derive(Clone)]
pub struct Model {
    layers: Arc<Layers>,
    denoiser: Option<Arc<DenoiserWeights>>,
}

/// One value for each of a GRU's two weight matrices.
pub struct Gru<T> {
    pub input: T,
    pub recurrent: T,
}

pub struct Layers {
    pub input: DeltaLayer,
    pub grus: [Gru<DeltaLayer>; 2],
    pub context: DeltaLayer,
    pub bins: BinLayers,
    pub speech: Layer,
}

impl Model {
    /// Reads a weight file that `adaline train-suppressor` of any release wrote, or the denoiser's trainer.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = WeightFile::load(path)?;
        if file.kind() != denoise::KIND {
            return Self::from_file(&file);
        }
        Ok(Self {
            denoiser: Some(Arc::new(DenoiserWeights::from_file(&file)?)),
            ..Self::load_built_in()
        })
    }

    /// Whether the weights are a denoiser's.
    pub(crate) fn is_denoiser(&self) -> bool {
        self.denoiser.is_some()
    }

    pub(crate) fn denoiser(&self) -> Option<Arc<DenoiserWeights>> {
        self.denoiser.clone()
    }

    pub(crate) fn load_built_in() -> Self {
        static MODEL: LazyLock<Model> = LazyLock::new(|| {
            let model =
                WeightFile::from_bytes(BUILT_IN_WEIGHTS).and_then(|file| Model::from_file(&file));
            model.expect("the built-in weights match the network")
        });
        MODEL.clone()
    }

    pub(crate) fn from_file(file: &WeightFile) -> Result<Self> {
        let mut layers = read_layers(file)?;
        let quantize = |index: usize, input_limit, step_count| {
            let Layer { weights, biases } = &layers[index];
            DeltaLayer::new(
                weights.as_slice(),
                biases.as_slice(),
                input_limit,
                step_count,
            )
        };
        let bin_arrays = layers[6..8]
            .iter()
            .flat_map(|layer| [&layer.weights, &layer.biases]);
        let layers = Arc::new(Layers {
            input: quantize(0, FEATURE_LIMIT, FEATURE_STEPS),
            grus: [1, 3].map(|index| Gru {
                input: quantize(index, 1.0, STATE_STEPS),
                recurrent: quantize(index + 1, 1.0, STATE_STEPS),
            }),
            context: quantize(5, 1.0, CONTEXT_STEPS),
            bins: BinLayers::from_values(bin_arrays.flat_map(|array| array.as_slice()).copied()),
            speech: layers.swap_remove(8),
        });
        Ok(Self {
            layers,
            denoiser: None,
        })
    }

    pub(super) fn layers(&self) -> &Layers {
        &self.layers
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Model").finish_non_exhaustive()
    }
}
