//! Reads columns as evenly sampled signals: in chronological order, with missing samples interpolated.

use super::Table;
use super::row_order::find_row_order;
use super::time_column::TimeColumn;
use crate::Result;

/// One column as a signal.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ColumnSignal {
    /// The samples, oldest first.
    pub values: Vec<f64>,
    /// The number of samples that were missing. They are interpolated linearly, or at an end repeat the nearest value.
    pub missing_count: usize,
    /// The number of samples up to and including the last that was not missing.
    pub observed_length: usize,
}

/// The result of [`Table::extract_signals`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TableSignals {
    /// One signal for each requested column, all of equal length.
    pub signals: Vec<ColumnSignal>,
    /// The time column by which the rows were sorted, if they were out of order.
    pub sorted_by: Option<usize>,
}

impl Table {
    /// Reads `columns` as signals. Call [`remove_summary_rows`](Self::remove_summary_rows) first.
    pub fn extract_signals(&self, columns: &[usize]) -> Result<TableSignals> {
        let row_order = find_row_order(self, columns)?;
        let extract_signal = |&column: &usize| {
            let (values, _) = self.parse_quantities(column)?;
            let values = match &row_order {
                Some(order) => order.rows.iter().map(|&row| values[row]).collect(),
                None => self.insert_empty_rows(values),
            };
            interpolate_missing(values)
                .ok_or_else(|| self.create_cell_error(0, column, "is missing, like all below it"))
        };
        Ok(TableSignals {
            signals: columns.iter().map(extract_signal).collect::<Result<_>>()?,
            sorted_by: row_order.map(|order| order.time_column),
        })
    }

    /// Inserts NaN for each empty row that stands for a sample.
    fn insert_empty_rows(&self, values: Vec<f64>) -> Vec<f64> {
        // Where rows have a time, a missing sample would have one too.
        if self.empty_runs.is_empty() || TimeColumn::find_certain(self).is_some() {
            return values;
        }
        // In a double-spaced file, every row is followed by a blank line.
        let inner_runs = self
            .empty_runs
            .iter()
            .filter(|run| run.is_blank && run.next_row > 0);
        let spacing = if inner_runs.clone().count() + 1 == values.len() {
            inner_runs.map(|run| run.row_count).min().unwrap_or(0)
        } else {
            0
        };
        let mut samples = Vec::with_capacity(values.len());
        let mut start = 0;
        for run in &self.empty_runs {
            samples.extend_from_slice(&values[start..run.next_row]);
            let missing_count = run.row_count.saturating_sub(spacing) / (spacing + 1);
            samples.resize(samples.len() + missing_count, f64::NAN);
            start = run.next_row;
        }
        samples.extend_from_slice(&values[start..]);
        samples
    }
}

/// Replaces each NaN in `values`. Returns `None` if all are NaN.
fn interpolate_missing(mut values: Vec<f64>) -> Option<ColumnSignal> {
    let observed_length = values.iter().rposition(|value| !value.is_nan())? + 1;
    let mut missing_count = 0;
    let mut start = 0;
    while let Some(distance) = values[start..].iter().position(|value| value.is_nan()) {
        start += distance;
        let gap_length = values[start..]
            .iter()
            .take_while(|value| value.is_nan())
            .count();
        let previous = values[..start].last().copied();
        let next = values.get(start + gap_length).copied();
        let first = previous.or(next)?;
        let slope = (next.unwrap_or(first) - first) / (gap_length + 1) as f64;
        for (index, value) in values[start..][..gap_length].iter_mut().enumerate() {
            *value = first + slope * (index + 1) as f64;
        }
        missing_count += gap_length;
    }
    Some(ColumnSignal {
        values,
        missing_count,
        observed_length,
    })
}
