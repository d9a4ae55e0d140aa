//! A table in memory: column lookup, and conversion of cells to numbers.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::OnceLock;

use super::cells::Cells;
use super::number::{self, FormattedNumber};
use crate::{Error, Result};

/// A table of named text columns, read from CSV or another delimited format. Row and column indices start at 0, and do
/// not count the header.
#[derive(Debug)]
pub struct Table {
    pub(super) path: PathBuf,
    pub(super) names: Vec<String>,
    /// Each column's cells, after its name if there is a header.
    pub(super) columns: Vec<Cells>,
    /// The line number of each row, including the header.
    pub(super) lines: Vec<u32>,
    pub(super) empty_runs: Vec<EmptyRun>,
    pub(super) has_header: bool,
    pub(super) separator: u8,
    pub(super) table_decimal_mark: OnceLock<Option<char>>,
}

/// Consecutive rows in which every cell is empty.
#[derive(Debug)]
pub(super) struct EmptyRun {
    /// The index of the row that follows the run.
    pub next_row: usize,
    pub row_count: usize,
    /// Whether the rows are blank lines, without separators or quotes.
    pub is_blank: bool,
}

impl Table {
    /// The column names: `column1`, `column2`, … if there is no header.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether the file has a header row.
    pub fn has_header(&self) -> bool {
        self.has_header
    }

    /// The number of data rows, which is at least 1.
    pub fn row_count(&self) -> usize {
        self.lines.len() - usize::from(self.has_header)
    }

    /// The text of one cell. Panics if an index is out of range.
    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> &str {
        &self.columns[column][row + usize::from(self.has_header)]
    }

    /// The text of each cell of `column`. Panics if the index is out of range.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.columns[column].iter().skip(self.has_header.into())
    }

    /// Resolves a column name, as [`find_column`](Self::find_column) does, or else a one-based column number, to an index.
    pub fn resolve_column(&self, name_or_number: &str) -> Result<usize> {
        let by_number = name_or_number
            .parse()
            .ok()
            .filter(|number| (1..=self.names.len()).contains(number));
        let columns = self
            .find_column(name_or_number)?
            .or(by_number.map(|number: usize| number - 1));
        columns.ok_or_else(|| self.create_column_error(name_or_number))
    }

    /// The index of the column called `name`. Without an exact match, case, whitespace and underscores are ignored.
    /// Fails if several columns match.
    pub fn find_column(&self, name: &str) -> Result<Option<usize>> {
        fn normalize_name(name: &str) -> impl Iterator<Item = char> {
            name.chars()
                .filter(|&c| !c.is_whitespace() && c != '_' && c != '\'')
                .flat_map(char::to_lowercase)
        }
        let find_matches = |matches: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.names.len())
                .filter(|&column| matches(&self.names[column]))
                .collect()
        };
        let mut columns = find_matches(&|other| other == name);
        if columns.is_empty() {
            columns = find_matches(&|other| normalize_name(other).eq(normalize_name(name)));
        }
        match columns[..] {
            [a, b, ..] => Err(self.create_error(format_args!(
                "columns {} and {} are both named {name:?}",
                a + 1,
                b + 1
            ))),
            _ => Ok(columns.pop()),
        }
    }

    /// Parses `column` as numbers. Fails at the first cell that is missing, ambiguous or not a number.
    pub fn parse_numbers(&self, column: usize) -> Result<Vec<f64>> {
        let (values, _) = self.parse_quantities(column)?;
        match values.iter().position(|value| value.is_nan()) {
            Some(row) => Err(self.create_cell_error(row, column, number::MISSING_CAUSE)),
            None => Ok(values),
        }
    }

    /// Parses `column` as numbers, with NaN for missing values. Also returns their common unit, which may be empty.
    pub(super) fn parse_quantities(&self, column: usize) -> Result<(Vec<f64>, &str)> {
        let mark = self.find_decimal_mark(column);
        let mut first = None;
        // In a semicolon-separated table, a point may be a thousands separator.
        let is_plain = mark.map_or(self.separator != b';', |mark| mark == '.');
        let mut values = Vec::with_capacity(self.row_count());
        for (row, cell) in self.cells(column).enumerate() {
            let create_error = |cause: &dyn Display| self.create_cell_error(row, column, cause);
            let (value, unit) =
                match number::parse_plain(cell).filter(|_| is_plain || !cell.contains('.')) {
                    Some(value) => (value, None),
                    None if number::is_infinite(cell) => return Err(create_error(&"is infinite")),
                    None if number::is_missing(cell) => {
                        values.push(f64::NAN);
                        continue;
                    }
                    None => parse_formatted(cell, mark, is_plain)
                        .map_err(|cause| create_error(&cause))?,
                };
            let (first_unit, first_cell) = *first.get_or_insert((unit, cell));
            if first_unit != unit {
                return Err(create_error(&format_args!(
                    "does not have the same unit as {first_cell:?} above"
                )));
            }
            values.push(value);
        }
        Ok((values, first.and_then(|(unit, _)| unit).unwrap_or_default()))
    }

    /// Whether most non-missing cells of `column` are numbers, so that any other text in it is an error.
    pub fn is_mostly_numbers(&self, column: usize) -> bool {
        let present = self.cells(column).filter(|cell| !number::is_missing(cell));
        let balance: isize = present
            .map(|cell| if number::is_number(cell) { 1 } else { -1 })
            .sum();
        balance > 0
    }

    /// The decimal mark that the numbers of `column` determine, or else that the table's do.
    pub(super) fn find_decimal_mark(&self, column: usize) -> Option<char> {
        let infer_mark = |column| self.cells(column).find_map(number::infer_decimal_mark);
        if !['.', ',']
            .into_iter()
            .any(|mark| self.columns[column].text().contains(mark))
        {
            return Some('.');
        }
        infer_mark(column).or_else(|| {
            *self
                .table_decimal_mark
                .get_or_init(|| (0..self.columns.len()).find_map(infer_mark))
        })
    }

    /// Creates an error that names the file.
    pub fn create_error(&self, cause: impl Display) -> Error {
        Error::file(&self.path, cause)
    }

    /// Creates an error that names the file, line and column, and quotes the cell. `cause` is a predicate, such as "is
    /// not a number".
    pub fn create_cell_error(&self, row: usize, column: usize, cause: impl Display) -> Error {
        let line = self.get_line_number(row);
        let name = truncate_text(&self.names[column]);
        let cell = truncate_text(self.cell(row, column));
        self.create_error(format_args!(
            "line {line}, column {name:?}: {cell:?} {cause}"
        ))
    }

    pub(super) fn get_line_number(&self, row: usize) -> u32 {
        self.lines[row + usize::from(self.has_header)]
    }

    pub(super) fn create_column_error(&self, name: &str) -> Error {
        let names = truncate_text(&self.names.join(", "));
        self.create_error(format_args!(
            "has no column {name:?}; it has {}",
            names.escape_debug()
        ))
    }
}

/// Parses the value and unit of a cell that is not a plain number.
fn parse_formatted(
    cell: &str,
    mark: Option<char>,
    point_is_decimal: bool,
) -> Result<(f64, Option<&str>), &'static str> {
    const NOT_A_NUMBER: &str = "is not a number";
    let number_parts = FormattedNumber::new(cell).ok_or(NOT_A_NUMBER)?;
    let value = match (
        mark,
        number_parts.parse_value('.'),
        number_parts.parse_value(','),
    ) {
        (_, None, None) => return Err(NOT_A_NUMBER),
        (Some('.'), value, _) | (Some(_), _, value) => {
            value.ok_or("has a different decimal mark from other numbers in the table")?
        }
        (None, Some(point), comma)
            if comma == Some(point) || point_is_decimal && !cell.contains(',') =>
        {
            point
        }
        _ => {
            return Err(
                "could have decimals or thousands; save the table with commas between cells, decimal \
                        points, and no thousands separators",
            );
        }
    };
    Ok((
        value,
        Some(number_parts.unit).filter(|unit| !unit.is_empty()),
    ))
}

/// Truncates `text` for an error message.
fn truncate_text(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
