//! Trains an Adaline with a bias for minimum mean squared error (MSE).

mod descent;
mod problem;
mod pseudo_inverse;
mod settings;

use std::borrow::Cow;

use self::problem::{Problem, Quadratic};
pub use self::settings::{LeastSquares, Method};
use super::examples::{Targets, encode_bipolar};
use super::{Examples, Progress, Report};
use crate::error::check_optional_positive;
use crate::network::Layer;
use crate::{Error, Result};

/// Limit on the smaller of the row count and the input count. Solving takes time with its square or cube.
const MAX_RANK: usize = 4096;

impl LeastSquares {
    /// Trains, calling `progress` after each epoch. Returns [`Error::Diverged`] if `step_size` is too large.
    pub fn train(
        &self,
        examples: &Examples,
        mut progress: impl FnMut(Progress),
    ) -> Result<(Layer<f64>, Report)> {
        self.fit(examples, &mut progress)
    }

    fn fit(
        &self,
        examples: &Examples,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Layer<f64>, Report)> {
        check_optional_positive("the step size", self.step_size)?;
        let inputs = examples.inputs.columns();
        let rows = examples.inputs.rows();
        if inputs.min(rows) > MAX_RANK {
            return Err(Error::Invalid(format!(
                "an Adaline is trained on at most {MAX_RANK} inputs or at most {MAX_RANK} rows, not {rows} rows of {inputs} inputs"
            )));
        }
        let targets = match &examples.targets {
            Targets::Values(values) => Cow::Borrowed(values),
            Targets::Classes { labels, count } => Cow::Owned(encode_bipolar(labels, *count)),
        };
        let is_direct = matches!(self.method, Method::Wiener | Method::PseudoInverse);
        let problem = Problem::new(&examples.inputs, &targets, self.standardize || is_direct);
        if self.method == Method::PseudoInverse {
            return pseudo_inverse::solve(&problem);
        }
        let quadratic = Quadratic::new(&problem)?;
        let mut weights = problem.to_scaled_weights(self.start.as_ref())?;
        let report = if self.method == Method::Wiener {
            let initial_error = quadratic.evaluate(&weights).error;
            weights = quadratic.solve_wiener()?;
            Report {
                errors: vec![initial_error, quadratic.evaluate(&weights).error],
                ..Report::default()
            }
        } else {
            descent::minimize(self, &problem, &quadratic, &mut weights, progress)?
        };
        Ok((problem.to_layer(&weights), report))
    }
}
