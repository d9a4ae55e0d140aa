//! The options that select and configure a trainer.

use adaline::network::{Activation, Model, Output};
use adaline::train::{self, Backprop, Formula, LeastSquares, Optimizer, RuleTwo, Stop, Trainer};
use adaline::{Error, Result};
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    /// Linear model: a weighted sum and a bias
    Adaline,
    /// Multilayer perceptron, trained by backpropagation
    Backprop,
    /// Classifier of threshold units, trained by Madaline Rule II
    Madaline,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Method {
    /// adaline: minimum-norm least squares, which allows dependent inputs (its default)
    PseudoInverse,
    /// adaline: the Wiener solution R⁻¹p
    Wiener,
    /// adaline: the batch delta rule
    SteepestDescent,
    /// adaline: least mean squares, one update per row
    Lms,
    /// adaline: one update per batch of rows
    MiniBatch,
    /// adaline or backprop: with the Polak-Ribière formula
    #[value(alias = "polak-ribiere")]
    ConjugateGradient,
    /// adaline or backprop: conjugate gradient with the Fletcher-Reeves formula
    FletcherReeves,
    /// backprop: the Adam optimizer (its default)
    Adam,
    /// backprop: the delta rule with momentum
    Momentum,
}

#[derive(Clone, Copy, ValueEnum)]
enum ActivationName {
    Tanh,
    Logistic,
    Relu,
    Linear,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Training")]
pub struct Options {
    /// Model type [default: backprop]
    #[arg(short, long)]
    model: Option<Kind>,
    /// Training algorithm
    #[arg(long)]
    method: Option<Method>,
    /// Step size μ (learning rate), for standardized columns [default: derived from the data]
    #[arg(long, visible_alias = "step", value_name = "MU")]
    step_size: Option<f64>,
    /// Batch size
    #[arg(long, value_name = "ROWS")]
    batch: Option<usize>,
    /// Unit count of each hidden layer, such as 32,16; 0 for no hidden layer
    #[arg(long, value_name = "UNITS", value_delimiter = ',')]
    hidden: Option<Vec<usize>>,
    /// Activation of the hidden layers [default: tanh]
    #[arg(long, value_name = "FUNCTION")]
    activation: Option<ActivationName>,
    /// Activation of the output layer, with a squared-error loss [default: softmax for classification, linear for
    /// regression]
    #[arg(long, value_name = "FUNCTION")]
    output_activation: Option<ActivationName>,
    /// Gain β in tanh(βx) and 1/(1 + e^(−2βx)) [default: 1]
    #[arg(long)]
    beta: Option<f32>,
    /// Momentum coefficient, in [0, 1) [default: 0.9]
    #[arg(long, value_name = "ALPHA")]
    momentum: Option<f32>,
    /// Coefficient λ of the L2 penalty λ/2·Σw² [default: derived from the data]
    #[arg(long, value_name = "λ")]
    weight_decay: Option<f64>,
    /// Maximum number of epochs
    #[arg(long)]
    epochs: Option<usize>,
    /// Stop at this training error, in the units of the learning curve
    #[arg(long, value_name = "ERROR")]
    stop_error: Option<f64>,
    /// Stop at this gradient norm
    #[arg(long, value_name = "NORM")]
    stop_gradient: Option<f64>,
    /// Maximum number of restarts while rows are misclassified [default: 0, except on small tables]
    #[arg(long, value_name = "COUNT")]
    restarts: Option<usize>,
    /// Random seed of the initial weights, the row order and the holdout split
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

fn get_value_name(value: impl ValueEnum) -> String {
    value
        .to_possible_value()
        .map(|value| value.get_name().into())
        .unwrap_or_default()
}

impl Options {
    /// Returns the trainer and the name of its method.
    pub fn create_trainer(&self, start: Option<Model>) -> Result<(Trainer, String)> {
        use Method::*;
        let kind = self.model.unwrap_or(match (&start, self.method) {
            (Some(Model::Adaline(_)), _)
            | (None, Some(PseudoInverse | Wiener | SteepestDescent | Lms | MiniBatch)) => {
                Kind::Adaline
            }
            (Some(Model::Madaline(_)), _) => Kind::Madaline,
            _ => Kind::Backprop,
        });
        let is_iterative = start.is_some()
            || self.step_size.is_some()
            || self.get_stop_criteria() != Stop::default();
        let method = self.method.or(match kind {
            Kind::Adaline if self.batch.is_some() => Some(MiniBatch),
            Kind::Adaline => Some(if is_iterative {
                SteepestDescent
            } else {
                PseudoInverse
            }),
            Kind::Backprop => Some(if self.momentum.is_some() {
                Momentum
            } else {
                Adam
            }),
            Kind::Madaline => None,
        });
        let mut trainer = self.build_trainer(kind, method)?;
        self.reject_unused_options(kind, method, start.is_some())?;
        match (&mut trainer, start) {
            (_, None) => {}
            (Trainer::Adaline(trainer), Some(Model::Adaline(start))) => trainer.start = Some(start),
            (Trainer::Backprop(trainer), Some(Model::Backprop(start))) => {
                trainer.start = Some(start)
            }
            (Trainer::Madaline(trainer), Some(Model::Madaline(start))) => {
                trainer.start = Some(start)
            }
            (_, Some(start)) => {
                return Err(Error::Invalid(format!(
                    "--from contains a model of kind {}, not {}",
                    start.kind(),
                    get_value_name(kind)
                )));
            }
        }
        Ok((trainer, method.map_or("Rule II".into(), get_value_name)))
    }

    fn get_stop_criteria(&self) -> Stop {
        Stop {
            error: self.stop_error,
            gradient: self.stop_gradient,
            epochs: self.epochs,
        }
    }

    fn build_trainer(&self, kind: Kind, method: Option<Method>) -> Result<Trainer> {
        let Self {
            step_size,
            restarts,
            seed,
            weight_decay,
            ..
        } = *self;
        let stop = self.get_stop_criteria();
        let beta = self.beta.unwrap_or(1.0);
        let get_hidden = |default| {
            self.hidden.clone().map_or(
                default,
                |units| if units == [0] { Vec::new() } else { units },
            )
        };
        let to_activation = |name| match name {
            ActivationName::Tanh => Activation::Tanh { beta },
            ActivationName::Logistic => Activation::Logistic { beta },
            ActivationName::Relu => Activation::Relu,
            ActivationName::Linear => Activation::Linear,
        };
        let adaline = |method| {
            Trainer::Adaline(LeastSquares {
                method,
                step_size,
                stop,
                seed,
                ..LeastSquares::default()
            })
        };
        let backprop = |optimizer| {
            Trainer::Backprop(Box::new(Backprop {
                hidden: get_hidden(Backprop::default().hidden),
                activation: to_activation(self.activation.unwrap_or(ActivationName::Tanh)),
                output: self.output_activation.map(to_activation).map(Output::Units),
                batch_rows: self.batch,
                optimizer,
                step_size,
                weight_decay,
                stop,
                restarts,
                seed,
                ..Backprop::default()
            }))
        };
        let formula = if method == Some(Method::FletcherReeves) {
            Formula::FletcherReeves
        } else {
            Formula::PolakRibiere
        };
        Ok(match (kind, method) {
            (_, None) => Trainer::Madaline(RuleTwo {
                hidden: get_hidden(RuleTwo::default().hidden),
                stop,
                restarts,
                seed,
                start: None,
            }),
            (Kind::Adaline, Some(Method::PseudoInverse)) => adaline(train::Method::PseudoInverse),
            (Kind::Adaline, Some(Method::Wiener)) => adaline(train::Method::Wiener),
            (Kind::Adaline, Some(Method::SteepestDescent)) => {
                adaline(train::Method::SteepestDescent)
            }
            (Kind::Adaline, Some(Method::Lms)) => adaline(train::Method::Lms),
            (Kind::Adaline, Some(Method::MiniBatch)) => adaline(train::Method::MiniBatch {
                rows: self.batch.unwrap_or(32),
            }),
            (Kind::Adaline, Some(Method::ConjugateGradient | Method::FletcherReeves)) => {
                adaline(train::Method::ConjugateGradient(formula))
            }
            (Kind::Backprop, Some(Method::ConjugateGradient | Method::FletcherReeves)) => {
                backprop(Optimizer::ConjugateGradient(formula))
            }
            (Kind::Backprop, Some(Method::Adam)) => backprop(Optimizer::Adam),
            (Kind::Backprop, Some(Method::Momentum)) => {
                backprop(Optimizer::Momentum(self.momentum.unwrap_or(0.9)))
            }
            (_, Some(method)) => {
                return Err(Error::Invalid(format!(
                    "--method {} does not train --model {}",
                    get_value_name(method),
                    get_value_name(kind)
                )));
            }
        })
    }

    /// Fails if a given option has no effect on this model and method.
    fn reject_unused_options(
        &self,
        kind: Kind,
        method: Option<Method>,
        has_initial_model: bool,
    ) -> Result<()> {
        use Method::*;
        let is_any_of = |methods: &[Method]| method.is_some_and(|method| methods.contains(&method));
        let is_iterative = !is_any_of(&[PseudoInverse, Wiener]);
        let sets_architecture = kind == Kind::Backprop && !has_initial_model;
        let options = [
            (
                "--step-size",
                self.step_size.is_some(),
                is_any_of(&[SteepestDescent, Lms, MiniBatch, Adam, Momentum]),
            ),
            (
                "--batch",
                self.batch.is_some(),
                is_any_of(&[MiniBatch, Adam, Momentum]),
            ),
            (
                "--hidden",
                self.hidden.is_some(),
                kind != Kind::Adaline && !has_initial_model,
            ),
            ("--activation", self.activation.is_some(), sets_architecture),
            (
                "--output-activation",
                self.output_activation.is_some(),
                sets_architecture,
            ),
            ("--beta", self.beta.is_some(), sets_architecture),
            (
                "--momentum",
                self.momentum.is_some(),
                is_any_of(&[Momentum]),
            ),
            (
                "--weight-decay",
                self.weight_decay.is_some(),
                kind == Kind::Backprop,
            ),
            ("--epochs", self.epochs.is_some(), is_iterative),
            ("--stop-error", self.stop_error.is_some(), is_iterative),
            (
                "--stop-gradient",
                self.stop_gradient.is_some(),
                is_iterative && kind != Kind::Madaline,
            ),
            ("--restarts", self.restarts.is_some(), kind != Kind::Adaline),
            ("--from", has_initial_model, is_iterative),
        ];
        let Some((option, ..)) = options
            .into_iter()
            .find(|&(_, is_given, is_used)| is_given && !is_used)
        else {
            return Ok(());
        };
        let method = method
            .map(|method| format!(" --method {}", get_value_name(method)))
            .unwrap_or_default();
        let from = if has_initial_model && option != "--from" {
            " --from"
        } else {
            ""
        };
        Err(Error::Invalid(format!(
            "{option} has no effect with --model {}{method}{from}",
            get_value_name(kind)
        )))
    }
}
