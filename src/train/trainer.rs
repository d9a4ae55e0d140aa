//! A trainer of any kind of model.

use super::{Backprop, Examples, LeastSquares, Progress, Report, RuleTwo};
use crate::Result;
use crate::network::Model;

/// A trainer of any kind of [`Model`].
#[derive(Clone, Debug)]
pub enum Trainer {
    /// Trains a linear layer.
    Adaline(LeastSquares),
    /// Trains a multilayer perceptron.
    Backprop(Box<Backprop>),
    /// Trains a network of threshold units.
    Madaline(RuleTwo),
}

impl Trainer {
    /// Trains, calling `progress` after each epoch.
    pub fn train(
        &self,
        examples: &Examples,
        progress: impl FnMut(Progress),
    ) -> Result<(Model, Report)> {
        match self {
            Self::Adaline(trainer) => trainer
                .train(examples, progress)
                .map(|(model, report)| (Model::Adaline(model), report)),
            Self::Backprop(trainer) => trainer
                .train(examples, progress)
                .map(|(model, report)| (Model::Backprop(model), report)),
            Self::Madaline(trainer) => trainer
                .train(examples, progress)
                .map(|(model, report)| (Model::Madaline(model), report)),
        }
    }
}
