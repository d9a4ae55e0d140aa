//! Backpropagation: the generalized delta rule for multilayer perceptrons.

mod conjugate;
mod decay;
mod initialization;
mod objective;
mod plateau;
mod settings;
mod stochastic;

use fastrand::Rng;

use self::initialization::randomize;
use self::objective::Objective;
pub use self::settings::{Backprop, Optimizer};
use super::examples::Targets;
use super::{Examples, Progress, Report, Score, StopReason};
use crate::error::check_optional_positive;
use crate::network::{Activation, Design, Network, Output, Scaling};
use crate::{Error, Result};

/// A data set of at most this many rows, such as XOR, is expected to be fitted exactly, and restarts are cheap.
const MAX_SMALL_SET_ROWS: usize = 32;
const SMALL_SET_RESTARTS: usize = 20;

impl Backprop {
    /// Trains, calling `progress` after each epoch. Returns [`Error::Diverged`] if `step_size` is too large.
    pub fn train(
        &self,
        examples: &Examples,
        mut progress: impl FnMut(Progress),
    ) -> Result<(Network, Report)> {
        self.fit(examples, &mut progress)
    }

    fn fit(
        &self,
        examples: &Examples,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Network, Report)> {
        self.check_settings()?;
        let initial_network = self
            .start
            .clone()
            .map_or_else(|| self.create_network(examples), Ok)?;
        let mut objective = Objective::new(&initial_network, examples, self.weight_decay)?;
        let is_small_set = examples.inputs.rows() <= MAX_SMALL_SET_ROWS;
        let max_restarts = self
            .restarts
            .unwrap_or(if is_small_set && self.start.is_none() {
                SMALL_SET_RESTARTS
            } else {
                0
            });
        let mut rng = Rng::with_seed(self.seed);
        let mut train_once = |restarts| {
            let mut network = initial_network.clone();
            if self.start.is_none() || restarts > 0 {
                randomize(&mut network, &mut rng);
            }
            let parameters = network.parameters.as_mut_slice();
            let report = match self.optimizer {
                Optimizer::ConjugateGradient(formula) => {
                    conjugate::minimize(formula, self.stop, &mut objective, parameters, progress)
                }
                _ => stochastic::minimize(self, &mut objective, parameters, &rng.fork(), progress)?,
            };
            Ok::<_, Error>((network, report))
        };
        let mut best = train_once(0)?;
        for restarts in 1..=max_restarts {
            if self.meets_goal(examples, &best)? {
                break;
            }
            let next = train_once(restarts)?;
            if next.1.errors.last() < best.1.errors.last() || self.meets_goal(examples, &next)? {
                best = next;
            }
            best.1.restarts = restarts;
        }
        Ok(best)
    }

    fn meets_goal(
        &self,
        examples: &Examples,
        (network, report): &(Network, Report),
    ) -> Result<bool> {
        Ok(
            match examples.score(&network.compute_outputs(&examples.inputs)?)? {
                _ if self.stop.error.is_some() => report.stopped_by == StopReason::Error,
                Score::Classes { correct, rows } => correct == rows,
                // Regression has no success criterion, so all requested restarts run, and the best is kept.
                Score::Values { .. } => self.restarts.is_none(),
            },
        )
    }

    fn check_settings(&self) -> Result<()> {
        check_optional_positive("the step size", self.step_size)?;
        check_optional_positive("the batch size", self.batch_rows.map(|rows| rows as f64))?;
        check_optional_positive(
            "the weight decay",
            self.weight_decay.filter(|&decay| decay != 0.0),
        )?;
        for output in [Some(Output::Units(self.activation)), self.output] {
            if let Some(Output::Units(Activation::Tanh { beta } | Activation::Logistic { beta })) =
                output
            {
                check_optional_positive("β", Some(beta.into()))?;
            }
        }
        match self.optimizer {
            Optimizer::Momentum(momentum) if !(0.0..1.0).contains(&momentum) => Err(
                Error::Invalid(format!("the momentum must be in [0, 1), not {momentum}")),
            ),
            _ => Ok(()),
        }
    }

    fn create_network(&self, examples: &Examples) -> Result<Network> {
        const LINEAR: Output = Output::Units(Activation::Linear);
        let (output, output_scaling) = match (&examples.targets, self.output) {
            (Targets::Classes { count, .. }, output) => {
                (output.unwrap_or(Output::Softmax), Scaling::identity(*count))
            }
            (Targets::Values(values), None | Some(LINEAR)) => {
                (LINEAR, Scaling::standardize(values))
            }
            (Targets::Values(values), Some(output)) => {
                (output, Scaling::identity(values.columns()))
            }
        };
        let input_scaling = match self.window {
            // A separate scale for each pixel would break translation invariance.
            Some(_) => Scaling::identity(examples.inputs.columns()),
            None => Scaling::standardize(&examples.inputs),
        };
        let units = [&self.hidden[..], &[output_scaling.scales.len()]].concat();
        let design = Design {
            hidden: self.activation,
            output,
            window: self.window,
        };
        Network::new(design, &units, input_scaling, output_scaling)
    }
}
