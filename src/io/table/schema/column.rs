//! The encoding of one column: numeric, or categorical with dummy variables.

use std::collections::HashMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::io::table::{Table, number, units};
use crate::{Result, Weights};

/// The maximum number of labels in a column. Each becomes an input or an output.
pub const MAX_LABELS: usize = 1000;
/// The maximum size of the input matrix, which is 4 GiB.
const MAX_VALUES: usize = 1 << 29;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// Its zero-based index in the training table.
    pub position: usize,
    /// Empty for a column of numbers.
    pub labels: Vec<String>,
    /// Whether labels are compared as numbers, so that `1.0` is `1`.
    pub numeric: bool,
    /// The unit of its numbers, which may be empty. It is `None` in models from 0.1.0.
    pub unit: Option<String>,
    /// The imputation value: the mean, or the index of the most frequent label. Without it, a missing value is an
    /// error.
    pub fill: Option<f64>,
}

/// For each row, a number or an index into the column's labels. A missing value is NaN.
pub type Values = Vec<f64>;

/// A column's distinct labels, each with the first row that has it, and each row's index into them.
pub struct LabelIndex {
    pub labels: Vec<(String, usize)>,
    pub indices: Vec<Option<usize>>,
}

impl LabelIndex {
    /// Labels are the `numbers` if given, and otherwise the cells for which `is_missing` is false. Returns `None` if
    /// there are more than `max_count`.
    pub fn new(
        table: &Table,
        position: usize,
        numbers: Option<&[f64]>,
        is_missing: impl Fn(&str) -> bool,
        max_count: usize,
    ) -> Option<Self> {
        let mut by_cell = HashMap::new();
        let mut by_label = HashMap::new();
        let mut labels = Vec::new();
        let mut indices = Vec::with_capacity(table.row_count());
        for (row, cell) in table.cells(position).enumerate() {
            indices.push(*by_cell.entry(cell).or_insert_with(|| {
                if numbers.map_or_else(|| is_missing(cell), |numbers| numbers[row].is_nan()) {
                    return None;
                }
                // Adding zero turns −0 into 0.
                let label = numbers.map_or_else(
                    || cell.nfc().collect(),
                    |numbers| (numbers[row] + 0.0).to_string(),
                );
                Some(*by_label.entry(label.clone()).or_insert_with(|| {
                    labels.push((label, row));
                    labels.len() - 1
                }))
            }));
            if labels.len() > max_count {
                return None;
            }
        }
        Some(Self { labels, indices })
    }

    /// Rejects labels that are probably typos of each other, such as `Oak` and `oak.`.
    pub fn check_spelling(&self, table: &Table, position: usize) -> Result<()> {
        let mut labels_by_key = HashMap::new();
        for (label, row) in self
            .labels
            .iter()
            .filter(|(label, _)| label.chars().count() > 1)
        {
            let normalized = label
                .nfkc()
                .collect::<String>()
                .to_lowercase()
                .trim_end_matches('.')
                .to_owned();
            if let Some(other) = labels_by_key.insert(normalized, label) {
                let cause = format!(
                    "is nearly the same as {other:?}; spell them alike, or keep both with --text"
                );
                return Err(table.create_cell_error(*row, position, cause));
            }
        }
        Ok(())
    }

    /// Creates the column with sorted labels, so that the model does not depend on the row order.
    pub fn into_column(
        self,
        table: &Table,
        position: usize,
        numeric: bool,
    ) -> Result<(Column, Values)> {
        // A number keeps its spelling, such as `+1` or `07`, so that predictions match the user's own labels.
        let get_spelling = |(label, row): &(String, usize)| {
            let cell = table.cell(*row, position);
            if numeric && number::parse_plain(cell) == number::parse_plain(label) {
                cell.into()
            } else {
                label.clone()
            }
        };
        let mut labels: Vec<String> = self.labels.iter().map(get_spelling).collect();
        let value = |label: &str| number::parse_plain(label).unwrap_or(f64::INFINITY);
        labels.sort_by(|a, b| value(a).total_cmp(&value(b)).then(a.cmp(b)));
        let column = Column {
            labels,
            numeric,
            ..Column::new(&table.names()[position], position)
        };
        let values = column.map_labels(self, table, position)?;
        let mut counts = vec![0; column.labels.len()];
        values
            .iter()
            .filter(|index| !index.is_nan())
            .for_each(|&index| counts[index as usize] += 1);
        let mode = (0..counts.len()).rev().max_by_key(|&index| counts[index]);
        Ok((
            Column {
                fill: mode.map(|index| index as f64),
                ..column
            },
            values,
        ))
    }
}

impl Column {
    pub fn new(name: &str, position: usize) -> Self {
        Self {
            name: name.into(),
            position,
            labels: Vec::new(),
            numeric: true,
            unit: None,
            fill: None,
        }
    }

    /// Makes this a numeric column with `unit`, and with the mean of `values` for imputation.
    pub fn with_numbers<'a>(self, values: impl IntoIterator<Item = &'a f64>, unit: &str) -> Self {
        let present = values.into_iter().filter(|value| !value.is_nan());
        // The sum is relative to the first value, so that a constant column's mean is exact.
        let (first, sum, count) = present.fold((None, 0.0, 0.0), |(first, sum, count), &value| {
            (
                first.or(Some(value)),
                sum + (value - first.unwrap_or(value)),
                count + 1.0,
            )
        });
        let mean = first
            .map(|first| first + sum / count)
            .filter(|mean: &f64| mean.is_finite());
        Self {
            unit: Some(unit.into()),
            fill: mean,
            ..self
        }
    }

    /// Reads this column's values from the column of `table` at `position`.
    pub fn read(&self, table: &Table, position: usize) -> Result<Values> {
        let numbers = self
            .numeric
            .then(|| self.read_converted(table, position))
            .transpose()?;
        let is_missing = |cell: &str| {
            number::is_missing_label(cell) && !self.labels.iter().any(|label| label == cell)
        };
        let values = match numbers {
            Some(numbers) if self.labels.is_empty() => numbers,
            _ => {
                let label_index =
                    LabelIndex::new(table, position, numbers.as_deref(), is_missing, usize::MAX);
                self.map_labels(
                    label_index.expect("there is no limit to exceed"),
                    table,
                    position,
                )?
            }
        };
        match values
            .iter()
            .position(|value| value.is_nan())
            .filter(|_| self.fill.is_none())
        {
            Some(row) => Err(table.create_cell_error(row, position, number::MISSING_CAUSE)),
            None => Ok(values),
        }
    }

    /// Reads numbers and converts them to this column's unit. Numbers without a unit are assumed to have it, unless
    /// they exceed 1 in a column of percentages.
    fn read_converted(&self, table: &Table, position: usize) -> Result<Values> {
        let (mut numbers, unit) = table.parse_quantities(position)?;
        let Some(expected_unit) = self.unit.as_deref() else {
            return Ok(numbers);
        };
        let is_unit_implied = unit.is_empty()
            && (expected_unit != "%" || !numbers.iter().any(|number| number.abs() > 1.0));
        let Some(factor) =
            units::find_conversion_factor(unit, expected_unit).or(is_unit_implied.then_some(1.0))
        else {
            let row = numbers
                .iter()
                .position(|number| !number.is_nan())
                .unwrap_or(0);
            let description = if expected_unit.is_empty() {
                "no unit".into()
            } else {
                format!("the unit {expected_unit:?}")
            };
            return Err(table.create_cell_error(
                row,
                position,
                format_args!("cannot be converted: in training this column had {description}"),
            ));
        };
        numbers.iter_mut().for_each(|number| *number *= factor);
        Ok(numbers)
    }

    fn map_labels(
        &self,
        label_index: LabelIndex,
        table: &Table,
        position: usize,
    ) -> Result<Values> {
        let known = |(label, row): &(String, usize)| {
            let is_same = |known: &String| {
                known == label
                    || self.numeric && number::parse_plain(known) == number::parse_plain(label)
            };
            let index = self.labels.iter().position(is_same);
            index.ok_or_else(|| {
                table.create_cell_error(
                    *row,
                    position,
                    "was not among this column's values in training",
                )
            })
        };
        let known = label_index
            .labels
            .iter()
            .map(known)
            .collect::<Result<Vec<_>>>()?;
        Ok(label_index
            .indices
            .into_iter()
            .map(|index| index.map_or(f64::NAN, |index| known[index] as f64))
            .collect())
    }

    /// The names of this column's inputs. Every label but the first has a 0/1 dummy variable, so that they are linearly
    /// independent of the bias.
    pub fn input_names(&self) -> Vec<String> {
        match &self.labels[..] {
            [] => vec![self.name.clone()],
            [_, others @ ..] => others
                .iter()
                .map(|label| format!("{}={label}", self.name))
                .collect(),
        }
    }
}

/// Builds the input matrix from the `values` of `columns`, and imputes missing values.
pub fn build_inputs(table: &Table, columns: &[Column], values: &[Values]) -> Result<Weights<f64>> {
    /// The number of rows filled at a time, so that they stay in the CPU cache from column to column.
    const BLOCK_ROWS: usize = 256;
    let widths: Vec<usize> = columns
        .iter()
        .map(|column| column.input_names().len())
        .collect();
    let rows = table.row_count();
    let width = widths.iter().sum::<usize>();
    if rows.saturating_mul(width) > MAX_VALUES {
        return Err(table.create_error(format_args!(
            "has {rows} rows of {width} inputs; the limit is {MAX_VALUES} in all"
        )));
    }
    let mut inputs = Weights::zeros(rows, width);
    for first in (0..rows).step_by(BLOCK_ROWS) {
        let mut offset = 0;
        for ((values, width), column) in values.iter().zip(&widths).zip(columns) {
            for (row, &value) in values.iter().enumerate().skip(first).take(BLOCK_ROWS) {
                let value = if value.is_nan() {
                    column.fill.unwrap_or(0.0)
                } else {
                    value
                };
                if column.labels.is_empty() {
                    inputs.row_mut(row)[offset] = value;
                } else if (1..=*width).contains(&(value as usize)) {
                    inputs.row_mut(row)[offset + value as usize - 1] = 1.0;
                }
            }
            offset += width;
        }
    }
    Ok(inputs)
}

pub fn count_missing(values: &[Values]) -> usize {
    values
        .iter()
        .flatten()
        .filter(|value| value.is_nan())
        .count()
}

/// Maps each of `items`, in parallel if `table` is large.
pub fn map_in_parallel<T: Sync, U: Send>(
    table: &Table,
    items: &[T],
    map_item: impl Fn(&T) -> U + Sync,
) -> std::vec::IntoIter<U> {
    let results: Vec<U> = if table.row_count() < 10_000 {
        items.iter().map(map_item).collect()
    } else {
        items.par_iter().map(&map_item).collect()
    };
    results.into_iter()
}
