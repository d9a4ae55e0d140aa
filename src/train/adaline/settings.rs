//! The settings of least-squares training.

use crate::network::Layer;
use crate::train::{Formula, Stop};

/// The least-squares algorithm. `R = E[x·xᵀ]` is the input correlation matrix, `p = E[d·x]` the cross-correlation
/// vector, and `e = d − w·x` the error.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Method {
    /// The Wiener solution `w = R⁻¹p`. Fails if the inputs are linearly dependent.
    Wiener,
    /// `w = X⁺d`: the least-squares solution of minimum norm.
    #[default]
    PseudoInverse,
    /// The batch delta rule: `w += μ·E[e·x]`.
    SteepestDescent,
    /// `w += μ·e·x` after each example, in random order.
    Lms,
    /// `w += μ·mean(e·x)` after each batch.
    MiniBatch {
        /// The batch size, at least 1.
        rows: usize,
    },
    /// Exact line searches along conjugate directions.
    ConjugateGradient(Formula),
}

/// Trains one Adaline (a linear unit with a bias) per target, for minimum mean squared error. Classes are encoded as
/// ±1.
#[doc(alias = "linear_regression")]
#[derive(Clone, Debug)]
pub struct LeastSquares {
    /// The algorithm.
    pub method: Method,
    /// The positive step size `μ`. `None` derives it from the data, and for LMS and mini-batch reduces it whenever the
    /// error rises.
    pub step_size: Option<f64>,
    /// The stopping criteria of an iterative method.
    pub stop: Stop,
    /// Whether iterative methods work on standardized columns. The result is always in the data's units.
    pub standardize: bool,
    /// The initial weights of an iterative method. `None` is all zeros.
    pub start: Option<Layer<f64>>,
    /// The random seed of the example order.
    pub seed: u64,
}

impl Default for LeastSquares {
    fn default() -> Self {
        Self {
            method: Method::default(),
            step_size: None,
            stop: Stop::default(),
            standardize: true,
            start: None,
            seed: 0,
        }
    }
}
