//! The training function behind `adaline.estimators`.

use adaline::io::table::Schema;
use adaline::train::{Backprop, LeastSquares, RuleTwo, Stop, Trainer};
use pyo3::prelude::*;

use crate::convert::{OrRaise, create_value_error, extract_array, extract_matrix};
use crate::models::Model;

/// The hyperparameters. `None` selects a value from the data.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    hidden: Option<Vec<usize>>,
    epochs: Option<usize>,
    step_size: Option<f64>,
    weight_decay: Option<f64>,
    seed: u64,
}

/// Trains a model of the given `kind`. With `classes`, the targets are indices into them.
#[pyfunction]
pub fn _train(
    kind: &str,
    inputs: &Bound<PyAny>,
    targets: &Bound<PyAny>,
    names: Option<Vec<String>>,
    classes: Vec<String>,
    settings: Settings,
) -> PyResult<Model> {
    let Settings {
        hidden,
        epochs,
        step_size,
        weight_decay,
        seed,
    } = settings;
    let stop = Stop {
        epochs,
        ..Stop::default()
    };
    let trainer = match kind {
        "adaline" => Trainer::Adaline(LeastSquares::default()),
        "backprop" => Trainer::Backprop(Box::new(Backprop {
            hidden: hidden.unwrap_or_else(|| Backprop::default().hidden),
            stop,
            step_size,
            weight_decay,
            seed,
            ..Backprop::default()
        })),
        "madaline" => Trainer::Madaline(RuleTwo {
            hidden: hidden.unwrap_or_else(|| RuleTwo::default().hidden),
            stop,
            seed,
            ..RuleTwo::default()
        }),
        _ => {
            return Err(create_value_error(format!("unknown model kind {kind:?}")));
        }
    };
    let py = inputs.py();
    let inputs = extract_matrix("X", inputs)?;
    let (targets, _) = extract_array::<f64, 1>("y", targets)?;
    let targets = targets.as_slice()?;
    let train = || {
        let (schema, examples) = Schema::from_matrix(inputs, targets, names.as_deref(), classes)?;
        Ok(Model {
            model: trainer.train(&examples, |_| {})?.0,
            schema,
        })
    };
    adaline::Result::or_raise(py.detach(train))
}
