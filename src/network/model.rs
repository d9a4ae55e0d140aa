//! A trained model of any kind, and its weight file.

use super::{Layer, Madaline, Network};
use crate::weights::file::WeightFile;
use crate::{Result, Weights};

const ADALINE: &str = "adaline";

/// A trained model of any of the three kinds.
#[derive(Clone, Debug, PartialEq)]
pub enum Model {
    /// One Adaline for each output.
    Adaline(Layer<f64>),
    /// A network trained by backpropagation.
    Backprop(Network),
    /// A network of threshold units.
    Madaline(Madaline),
}

impl Model {
    /// The kind's name in a weight file: `adaline`, `backprop` or `madaline`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Adaline(_) => ADALINE,
            Self::Backprop(_) => Network::KIND,
            Self::Madaline(_) => Madaline::KIND,
        }
    }

    /// Computes the outputs for each row of `inputs`. For a classifier, [`select_class`](super::select_class) converts them to
    /// a class. Fails if the input width differs from the model's.
    #[doc(alias = "predict")]
    pub fn compute_outputs(&self, inputs: &Weights<f64>) -> Result<Weights<f64>> {
        match self {
            Self::Adaline(layer) => layer.compute_outputs(inputs),
            Self::Backprop(network) => network.compute_outputs(inputs),
            Self::Madaline(madaline) => madaline.compute_outputs(inputs),
        }
    }

    /// Serializes the model. Fails if a weight is not finite.
    pub fn to_file(&self) -> Result<WeightFile<'static>> {
        let mut file = WeightFile::new(self.kind());
        match self {
            Self::Adaline(layer) => layer.write(&mut file, ""),
            Self::Backprop(network) => network.write(&mut file),
            Self::Madaline(madaline) => madaline.write(&mut file),
        }?;
        Ok(file)
    }

    /// Deserializes a model. Fails if `file` has another kind or inconsistent shapes.
    pub fn from_file(file: &WeightFile) -> Result<Self> {
        match file.kind() {
            ADALINE => Layer::read(file, "").map(Self::Adaline),
            Network::KIND => Network::read(file).map(Self::Backprop),
            Madaline::KIND => Madaline::read(file).map(Self::Madaline),
            other => Err(file.create_error(format_args!(
                "contains a model of kind {other:?}, expected adaline, backprop or madaline"
            ))),
        }
    }
}
