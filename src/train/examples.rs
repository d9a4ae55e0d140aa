//! Training sets, and the score of a model's outputs on them.

use std::fmt;

use crate::network::{Scaling, check_dimension, select_class};
use crate::{Error, Result, Weights};

/// A data set: rows of inputs, each with regression targets or a class label.
#[doc(alias = "Dataset")]
#[derive(Clone, Debug)]
pub struct Examples {
    pub(super) inputs: Weights<f64>,
    pub(super) targets: Targets,
}

#[derive(Clone, Debug)]
pub(super) enum Targets {
    Values(Weights<f64>),
    Classes { labels: Vec<usize>, count: usize },
}

/// The accuracy of a classifier, or the error of a regression.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Score {
    /// A classification score.
    Classes {
        /// The number of correctly classified rows.
        correct: usize,
        /// The total number of rows.
        rows: usize,
    },
    /// A regression score.
    Values {
        /// The root mean squared error, in the unit of the targets.
        rms_error: f64,
        /// The coefficient of determination R², at most 1. NaN if the targets are constant.
        r_squared: f64,
    },
}

impl Examples {
    /// Creates a regression set. Fails if `inputs` or `targets` is empty or not finite, or if their row counts differ.
    #[doc(alias = "regression")]
    pub fn values(inputs: Weights<f64>, targets: Weights<f64>) -> Result<Self> {
        check_matrix(&targets, inputs.rows(), "targets")?;
        check_matrix(&inputs, inputs.rows(), "inputs")?;
        Ok(Self {
            inputs,
            targets: Targets::Values(targets),
        })
    }

    /// Creates a classification set with one label in `0..count` per row. Fails if `count` is below 2, or if `inputs`
    /// is empty or not finite.
    #[doc(alias = "classification")]
    pub fn classes(inputs: Weights<f64>, labels: Vec<usize>, count: usize) -> Result<Self> {
        check_matrix(&inputs, labels.len(), "inputs")?;
        if count < 2 || labels.iter().any(|&label| label >= count) {
            return Err(Error::Invalid(
                "count must be at least 2, and every label must be below it".into(),
            ));
        }
        Ok(Self {
            inputs,
            targets: Targets::Classes { labels, count },
        })
    }

    /// The inputs, one row for each example.
    pub fn inputs(&self) -> &Weights<f64> {
        &self.inputs
    }

    /// Splits the rows at random, stratified by class, into a training set and a holdout set with `holdout_ratio` of
    /// them. Fails if either would be empty.
    #[doc(alias = "train_test_split")]
    pub fn split(&self, holdout_ratio: f64, seed: u64) -> Result<(Self, Self)> {
        let rows = self.inputs.rows();
        let mut order: Vec<usize> = (0..rows).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        if let Targets::Classes { labels, count } = &self.targets {
            let mut rows_by_class = vec![Vec::new(); *count];
            order
                .iter()
                .for_each(|&row| rows_by_class[labels[row]].push(row));
            order = rows_by_class.concat();
        }
        let mut is_held_out = vec![false; rows];
        let mut holdout_count = 0;
        for (index, row) in order.into_iter().enumerate() {
            is_held_out[row] =
                (holdout_count as f64) < (holdout_ratio * (index + 1) as f64).round();
            holdout_count += usize::from(is_held_out[row]);
        }
        // Both sets keep the original order, so they are copied sequentially.
        let (holdout_rows, training_rows): (Vec<_>, Vec<_>) =
            (0..rows).partition(|&row| is_held_out[row]);
        if training_rows.is_empty() || holdout_rows.is_empty() {
            return Err(Error::Invalid(format!(
                "holding out {holdout_ratio} of {rows} rows leaves one part empty"
            )));
        }
        Ok((
            self.select_rows(&training_rows),
            self.select_rows(&holdout_rows),
        ))
    }

    fn select_rows(&self, rows: &[usize]) -> Self {
        let copy_rows = |matrix: &Weights<f64>| {
            let mut selected = Weights::zeros(rows.len(), matrix.columns());
            for (index, &row) in rows.iter().enumerate() {
                selected.row_mut(index).copy_from_slice(matrix.row(row));
            }
            selected
        };
        let targets = match &self.targets {
            Targets::Values(values) => Targets::Values(copy_rows(values)),
            Targets::Classes { labels, count } => Targets::Classes {
                labels: rows.iter().map(|&row| labels[row]).collect(),
                count: *count,
            },
        };
        Self {
            inputs: copy_rows(&self.inputs),
            targets,
        }
    }

    /// The score on `test_set` of always predicting this set's mean target or most frequent class.
    pub fn score_baseline(&self, test_set: &Self) -> Result<Score> {
        let baseline = match &self.targets {
            Targets::Values(values) => Scaling::standardize(values).offsets,
            Targets::Classes { labels, count } => {
                labels.iter().fold(vec![0.0; *count], |mut counts, &label| {
                    counts[label] += 1.0;
                    counts
                })
            }
        };
        test_set.score(&Weights::from_fn(
            test_set.inputs.rows(),
            baseline.len(),
            |_, output| baseline[output],
        ))
    }

    /// Scores `outputs`, which has one row per example. Fails if its shape does not match the targets.
    pub fn score(&self, outputs: &Weights<f64>) -> Result<Score> {
        let rows = self.inputs.rows();
        check_dimension("rows of output", rows, outputs.rows())?;
        match &self.targets {
            Targets::Classes { labels, .. } => {
                let correct = (0..rows)
                    .filter(|&row| select_class(outputs.row(row)) == labels[row])
                    .count();
                Ok(Score::Classes { correct, rows })
            }
            Targets::Values(targets) => {
                check_dimension("outputs", targets.columns(), outputs.columns())?;
                let Scaling { offsets, scales } = Scaling::standardize(targets);
                let scale = scales.into_iter().fold(0.0, f64::max);
                let sum_squared_errors = |predictions: &mut dyn Iterator<Item = &f64>| -> f64 {
                    targets
                        .as_slice()
                        .iter()
                        .zip(predictions)
                        .map(|(target, prediction)| ((target - prediction) / scale).powi(2))
                        .sum()
                };
                let error = sum_squared_errors(&mut outputs.as_slice().iter());
                let total_variation = sum_squared_errors(&mut offsets.iter().cycle());
                let rms_error = scale * (error / targets.as_slice().len() as f64).sqrt();
                Ok(Score::Values {
                    rms_error,
                    r_squared: if total_variation > 0.0 {
                        1.0 - error / total_variation
                    } else {
                        f64::NAN
                    },
                })
            }
        }
    }
}

/// Encodes each label as +1 for the unit of its class and −1 for the others. Two classes use a single unit.
pub(super) fn encode_bipolar<T: Copy + From<i8>>(labels: &[usize], count: usize) -> Weights<T> {
    let first = usize::from(count == 2);
    Weights::from_fn(labels.len(), count - first, |row, unit| {
        T::from(if labels[row] == unit + first { 1 } else { -1 })
    })
}

fn check_matrix(values: &Weights<f64>, rows: usize, name: &str) -> Result<()> {
    let cause = match values.find_non_finite_row() {
        _ if values.rows() != rows => {
            format!("there are {} rows of {name}, not {rows}", values.rows())
        }
        _ if values.as_slice().is_empty() => format!("there are no {name}"),
        Some(row) => {
            format!(
                "row {} of the {name} contains a number that is not finite",
                row + 1
            )
        }
        None => return Ok(()),
    };
    Err(Error::Invalid(cause))
}

impl fmt::Display for Score {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Classes { correct, rows } => {
                // Rounded down, so that 100% means every row.
                let percent = (1000 * correct / rows.max(1)) as f64 / 10.0;
                write!(formatter, "{percent:.1}% correct ({correct} of {rows})")
            }
            Self::Values {
                rms_error,
                r_squared,
            } => {
                match (1e-2..1e6).contains(&rms_error) {
                    true => write!(formatter, "RMS error {rms_error:.4}"),
                    false => write!(formatter, "RMS error {rms_error:.3e}"),
                }?;
                if r_squared.is_nan() {
                    Ok(())
                } else {
                    write!(formatter, ", R² {r_squared:.4}")
                }
            }
        }
    }
}
