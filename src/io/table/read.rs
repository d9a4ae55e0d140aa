//! Parses a file into a table's cells.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::cells::Cells;
use super::columns::EmptyRun;
use super::layout::{self, Dialect, Rows};
use super::{Table, aligned};
use crate::atomic_file::describe_io_error;
use crate::{Error, Result};

/// The maximum file size. A table is held in memory, and this is about 20 million rows of ten numbers.
const MAX_BYTES: u64 = 2 << 30;
/// The maximum column count, which is that of a spreadsheet.
const MAX_COLUMNS: usize = 16_384;

impl Table {
    /// Reads a UTF-8 file, or a UTF-16 file with a byte-order mark, of at most 2 GiB and 16,384 columns. The separator
    /// and the header are detected. The path `-` is standard input.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes =
            read_bytes(path).map_err(|error| Error::file(path, describe_io_error(&error)))?;
        let text = std::str::from_utf8(&bytes).map_err(|error| {
            let line = layout::count_line_breaks(&bytes[..error.valid_up_to()]) + 1;
            Error::file(
                path,
                format_args!("line {line} is not UTF-8 text; save the table as \"CSV UTF-8\""),
            )
        })?;
        Self::parse(path, text)
    }

    /// Parses `text` as [`read`](Self::read) does. Errors use `name` as the file name.
    pub fn parse(name: impl AsRef<Path>, text: &str) -> Result<Self> {
        let path = name.as_ref();
        if text.len() as u64 > MAX_BYTES {
            return Err(Error::file(path, create_size_error()));
        }
        let create_error =
            |line, cause: &dyn Display| Error::file(path, format_args!("line {line} {cause}"));
        let dialect = Dialect::detect(text);
        let tabbed = aligned::convert_to_tabs(text, dialect)
            .map_err(|line| create_error(line, &"does not line up with the other rows"))?;
        let text = tabbed.as_deref().unwrap_or(text);
        let Dialect { separator, width } = tabbed
            .as_deref()
            .and_then(|text| Dialect::with_separator(text, b'\t'))
            .unwrap_or(dialect);
        let mut rows = Rows::new(text, separator);
        let mut columns = Vec::new();
        let mut lines = Vec::new();
        let mut title = None;
        let mut empty_runs = Vec::new();
        while rows.advance() {
            if rows.is_unclosed() {
                return Err(create_error(
                    rows.line,
                    &"opens a quote that is never closed",
                ));
            }
            if lines.is_empty() {
                if layout::is_title(&rows, width) {
                    let is_comment = rows
                        .cells()
                        .next()
                        .is_some_and(|cell| cell.starts_with('#') || cell == "sep=");
                    let count = rows
                        .cells()
                        .next()
                        .and_then(|cell| cell.parse::<usize>().ok());
                    title = if is_comment {
                        title
                    } else {
                        Some((rows.line, count))
                    };
                    continue;
                }
                if rows.width() > MAX_COLUMNS {
                    return Err(create_error(
                        rows.line,
                        &format_args!("has more than {MAX_COLUMNS} columns"),
                    ));
                }
                columns.resize(rows.width(), Cells::new());
            }
            let row_count = count_empty_rows(&columns, &lines, &rows);
            if row_count > 0 {
                empty_runs.push(EmptyRun {
                    next_row: lines.len(),
                    row_count,
                    is_blank: rows.empty_row_count == 0,
                });
            }
            push_row(&mut columns, &rows).map_err(|cause| create_error(rows.line, &cause))?;
            lines.push(rows.line);
        }
        columns.retain(|column| !column.text().is_empty());
        let has_header = layout::has_header(&columns);
        if lines.len() <= usize::from(has_header) {
            return Err(Error::file(path, "has no rows of data"));
        }
        // scikit-learn's tables start with a line that contains their row count.
        if let Some((line, count)) = title
            && !has_header
            && count != Some(lines.len())
        {
            return Err(create_error(
                line,
                &format_args!("has fewer cells than the {width} of the rows below it"),
            ));
        }
        for run in &mut empty_runs {
            run.next_row -= usize::from(has_header);
        }
        let name = |(index, column): (usize, &Cells)| match has_header {
            true => column[0].to_owned(),
            false => format!("column{}", index + 1),
        };
        let names = columns.iter().enumerate().map(name).collect();
        Ok(Self {
            path: path.into(),
            names,
            columns,
            lines,
            empty_runs,
            has_header,
            separator,
            table_decimal_mark: OnceLock::new(),
        })
    }
}

fn create_size_error() -> io::Error {
    io::Error::other(format!(
        "is larger than the limit of {} GiB",
        MAX_BYTES >> 30
    ))
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let (source, size): (Box<dyn Read>, _) = match path.to_str() {
        Some("-") => (Box::new(io::stdin().lock()), 0),
        _ => (Box::new(File::open(path)?), path.metadata()?.len()),
    };
    if size > MAX_BYTES {
        return Err(create_size_error());
    }
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source);
    let mut bytes = Vec::with_capacity(size as usize);
    if decoder.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(create_size_error());
    }
    Ok(bytes)
}

/// The number of empty rows between the last row in `columns` and `row`. A blank line is one only in a single column.
fn count_empty_rows(columns: &[Cells], lines: &[u32], row: &Rows) -> usize {
    match (columns, lines.last()) {
        (_, None) => 0,
        ([column], Some(previous_line)) if row.line > previous_line + 1 => {
            let previous_cell = column[lines.len() - 1].as_bytes();
            (row.line - previous_line - 1).saturating_sub(layout::count_line_breaks(previous_cell))
                as usize
        }
        _ => row.empty_row_count,
    }
}

fn push_row(columns: &mut [Cells], row: &Rows) -> Result<(), String> {
    let actual = row.width();
    let expected = columns.len();
    let mut cells = row.cells();
    columns
        .iter_mut()
        .for_each(|column| column.push(cells.next().unwrap_or_default()));
    // An empty last cell is often left off.
    if actual + 1 < expected || cells.any(|cell| !cell.is_empty()) {
        return Err(format!(
            "does not have the {expected} cells of the first row, but {actual}"
        ));
    }
    Ok(())
}
