//! The settings of backpropagation.

use crate::network::{Activation, Network, Output, Window};
use crate::train::{Formula, Stop};

/// The rule that converts gradients to weight updates.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Optimizer {
    /// `Δw = −μ·gradient + α·Δw`, with the momentum `α` in [0, 1). With 0 it is the plain delta rule.
    Momentum(f32),
    /// Kingma and Ba's Adam, with β₁ = 0.9 and β₂ = 0.999.
    #[default]
    Adam,
    /// Full-batch nonlinear conjugate gradient with a line search. It needs no step size.
    ConjugateGradient(Formula),
}

/// Trains a [`Network`] by backpropagation. A setting that is `None` is derived from the data.
#[derive(Clone, Debug)]
pub struct Backprop {
    /// The unit count of each hidden layer. If it is empty, training is the delta rule on a single layer.
    pub hidden: Vec<usize>,
    /// The activation of the hidden layers.
    pub activation: Activation,
    /// The output layer: by default softmax for classification, and linear for regression.
    pub output: Option<Output>,
    /// If set, the first layer is convolutional, and the inputs are not standardized.
    pub window: Option<Window>,
    /// The weight update rule.
    pub optimizer: Optimizer,
    /// The positive initial step size (learning rate). It is reduced at each plateau of the loss.
    pub step_size: Option<f64>,
    /// The batch size, at least 1.
    pub batch_rows: Option<usize>,
    /// The non-negative `λ` of the L2 penalty `λ/2·Σw²`.
    pub weight_decay: Option<f64>,
    /// The stopping criteria, in addition to a plateau of the loss.
    pub stop: Stop,
    /// The maximum number of restarts while an example is misclassified, or the error exceeds [`Stop::error`].
    pub restarts: Option<usize>,
    /// The initial network, which overrides `hidden`, `activation`, `output` and `window`.
    pub start: Option<Network>,
    /// The random seed of the initial weights and the example order.
    pub seed: u64,
}

impl Default for Backprop {
    fn default() -> Self {
        Self {
            hidden: vec![64],
            activation: Activation::TANH,
            output: None,
            window: None,
            optimizer: Optimizer::default(),
            step_size: None,
            batch_rows: None,
            weight_decay: None,
            stop: Stop::default(),
            restarts: None,
            start: None,
            seed: 0,
        }
    }
}
