//! Finds the rows at the top or bottom of a table that summarize its data, such as totals and means.

use std::ops::Range;

use super::layout::SAMPLE_ROWS;
use super::summary_label::{is_summary_label, is_total_label};
use super::time_column::TimeColumn;
use super::timestamp::is_timestamp;
use super::{Table, number};
use crate::Result;

/// A sum without a label must exceed every value by this ratio, which excludes a series that doubles.
const MIN_UNLABELED_SUM_RATIO: f64 = 3.0;
/// Relative error allowed in a sum or mean, since the cells are rounded.
const TOLERANCE: f64 = 1e-3;

/// The position of a summary label.
struct Label {
    row: usize,
    column: usize,
}

fn is_quantity(cell: &str) -> bool {
    number::is_number(cell) || is_timestamp(cell)
}

impl Table {
    /// Removes totals, means and footnotes from the top and bottom of the table, and returns their line numbers. Fails
    /// at a row that could be either a summary or data.
    pub fn remove_summary_rows(&mut self) -> Result<Vec<u32>> {
        let data_rows = self.find_data_rows()?;
        let removed_rows = (0..data_rows.start).chain(data_rows.end..self.row_count());
        let removed_lines: Vec<u32> = removed_rows.map(|row| self.get_line_number(row)).collect();
        if removed_lines.is_empty() {
            return Ok(removed_lines);
        }
        let header_count = usize::from(self.has_header);
        let retained =
            (0..header_count).chain(data_rows.start + header_count..data_rows.end + header_count);
        for column in &mut self.columns {
            *column = retained.clone().map(|index| &column[index]).collect();
        }
        self.lines = retained.map(|index| self.lines[index]).collect();
        // Empty rows next to a summary are only spacing.
        self.empty_runs.retain_mut(|run| {
            let is_retained = data_rows.contains(&run.next_row)
                && (run.next_row > data_rows.start || data_rows.start == 0);
            run.next_row = run.next_row.saturating_sub(data_rows.start);
            is_retained
        });
        Ok(removed_lines)
    }

    /// The rows between the summary rows. It is never empty.
    pub(super) fn find_data_rows(&self) -> Result<Range<usize>> {
        let max_count = SAMPLE_ROWS.min((self.row_count() - 1) / 2);
        let leading: Vec<Label> = (0..max_count)
            .map_while(|row| self.find_label(row))
            .collect();
        let trailing: Vec<Label> = (self.row_count() - max_count..self.row_count())
            .rev()
            .map_while(|row| self.find_label(row))
            .collect();
        let body = leading.len()..self.row_count() - trailing.len();
        let mut data_rows = 0..self.row_count();
        if self.is_summary_block(&leading, &body)? {
            data_rows.start = body.start;
        }
        if self.is_summary_block(&trailing, &body)? {
            data_rows.end = body.end;
        }
        if self.ends_with_unlabeled_sum(&data_rows) {
            data_rows.end -= 1;
        }
        Ok(data_rows)
    }

    /// A summary label, a footnote below a column of numbers or dates, or the empty time of a row without values.
    fn find_label(&self, row: usize) -> Option<Label> {
        let filled_columns: Vec<usize> = (0..self.columns.len())
            .filter(|&column| !self.cell(row, column).is_empty())
            .collect();
        if filled_columns
            .iter()
            .all(|&column| number::is_missing(self.cell(row, column)))
        {
            let column = TimeColumn::find_certain(self)?.index;
            return Some(Label { row, column });
        }
        let is_label = |&column: &usize| {
            let cell = self.cell(row, column);
            if is_quantity(cell) || number::is_missing(cell) {
                return false;
            }
            let is_footnote = filled_columns == [0] && self.columns.len() > 1;
            let is_unique = || self.cells(column).filter(|other| *other == cell).count() == 1;
            if self.has_quantities(column) {
                is_footnote || is_summary_label(cell)
            } else {
                column == filled_columns[0] && is_summary_label(cell) && is_unique()
            }
        };
        let column = filled_columns.iter().copied().find(is_label)?;
        Some(Label { row, column })
    }

    /// Whether most cells of `column` are numbers or dates, so that text in it is not data.
    fn has_quantities(&self, column: usize) -> bool {
        let sample = self.cells(column).take(SAMPLE_ROWS);
        let quantity_count = sample.clone().filter(|cell| is_quantity(cell)).count();
        2 * quantity_count > sample.count()
    }

    /// In a text column a label may be data, such as the name Max. A sum or mean of `body` then confirms the summary.
    fn is_summary_block(&self, labels: &[Label], body: &Range<usize>) -> Result<bool> {
        let is_confirmed = |label: &Label| {
            self.has_quantities(label.column) || self.is_sum_or_mean(label.row, body)
        };
        if labels.iter().any(is_confirmed) {
            return Ok(true);
        }
        let is_ambiguous =
            |label: &&Label| labels.len() > 1 || is_total_label(self.cell(label.row, label.column));
        match labels.iter().find(is_ambiguous) {
            Some(label) => Err(self.create_cell_error(
                label.row,
                label.column,
                "starts a row of totals that do not match the data; remove the row, or change its label",
            )),
            None => Ok(false),
        }
    }

    /// Whether most numbers in `row` are the sum or mean of their column in `body`.
    fn is_sum_or_mean(&self, row: usize, body: &Range<usize>) -> bool {
        let mut balance = 0;
        for column in 0..self.columns.len() {
            let Some(value) = self.parse_cells(column, row..row + 1).next() else {
                continue;
            };
            let values: Vec<f64> = self.parse_cells(column, body.clone()).collect();
            let sum: f64 = values.iter().sum();
            let is_match = is_close(value, sum) || is_close(value, sum / values.len() as f64);
            balance += if is_match { 1 } else { -1 };
        }
        balance > 0
    }

    /// Whether the last of `rows` has no date, and each of its numbers is the sum of those above it.
    fn ends_with_unlabeled_sum(&self, rows: &Range<usize>) -> bool {
        let last_row = rows.end - 1;
        let mut sum_count = 0;
        for column in 0..self.columns.len() {
            let cell = self.cell(last_row, column);
            if !number::is_number(cell) && is_timestamp(cell) {
                return false;
            }
            let Some(value) = self.parse_cells(column, last_row..rows.end).next() else {
                continue;
            };
            let addends = || self.parse_cells(column, rows.start..last_row);
            let is_sum = value != 0.0
                && addends().all(|addend| MIN_UNLABELED_SUM_RATIO * addend.abs() < value.abs())
                && is_close(value, addends().sum());
            if !is_sum {
                return false;
            }
            sum_count += 1;
        }
        sum_count > 0
    }

    /// The numbers in `rows` of `column`, without the cells that hold anything else.
    fn parse_cells(&self, column: usize, rows: Range<usize>) -> impl Iterator<Item = f64> {
        let mark = self.find_decimal_mark(column).unwrap_or('.');
        rows.filter_map(move |row| number::parse(self.cell(row, column), mark))
    }
}

fn is_close(value: f64, expected: f64) -> bool {
    (value - expected).abs() <= TOLERANCE * expected.abs()
}
