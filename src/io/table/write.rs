//! Writes tables as UTF-8 CSV, with commas and decimal points.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use super::number::is_number;
use crate::Result;
use crate::atomic_file::write_output;

/// Rows are buffered until they exceed this size.
const BUFFER_BYTES: usize = 1 << 16;

/// A CSV writer that takes one cell at a time. The `csv` crate's writer is slower, because it copies each cell twice
/// and searches numbers for characters to quote.
pub struct TableWriter<W: Write> {
    output: W,
    /// Complete rows, then each cell of the current row followed by a comma.
    buffer: Vec<u8>,
    row_start: usize,
}

impl<W: Write> TableWriter<W> {
    /// Creates a buffered writer over `output`.
    pub fn new(output: W) -> Self {
        Self {
            output,
            buffer: Vec::new(),
            row_start: 0,
        }
    }

    /// Appends a text cell to the row. One that a spreadsheet would evaluate as a formula gets a leading apostrophe.
    pub fn push_text(&mut self, cell: &str) {
        let prefix = if is_formula(cell) { "'" } else { "" };
        if cell.contains([',', '"', '\n', '\r']) {
            self.push_verbatim(&format!("\"{prefix}{}\"", cell.replace('"', "\"\"")));
        } else {
            self.buffer.extend_from_slice(prefix.as_bytes());
            self.push_verbatim(cell);
        }
    }

    /// Appends a numeric cell to the row. A float is written with the fewest digits that round-trip.
    pub fn push_number(&mut self, value: impl Display) {
        // Writing to a `Vec` cannot fail.
        _ = write!(self.buffer, "{value},");
    }

    /// Appends a cell that is not a formula and needs no quotes.
    #[inline]
    pub(super) fn push_verbatim(&mut self, cell: &str) {
        self.buffer.extend_from_slice(cell.as_bytes());
        self.buffer.push(b',');
    }

    /// Ends the row. A row of one empty cell is quoted, because readers skip blank lines.
    pub fn end_row(&mut self) -> io::Result<()> {
        self.buffer
            .truncate(self.row_start.max(self.buffer.len().saturating_sub(1)));
        if self.buffer.len() == self.row_start {
            self.buffer.extend_from_slice(b"\"\"");
        }
        self.buffer.push(b'\n');
        if self.buffer.len() > BUFFER_BYTES {
            self.output.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        self.row_start = self.buffer.len();
        Ok(())
    }

    /// Flushes the rows that were ended.
    pub fn finish(mut self) -> io::Result<()> {
        self.output.write_all(&self.buffer[..self.row_start])?;
        self.output.flush()
    }
}

/// Atomically writes `(name, values)` columns as CSV. A shorter column is padded with empty cells. The path `-` is
/// standard output.
pub fn write_columns<T: Display>(path: impl AsRef<Path>, columns: &[(&str, &[T])]) -> Result<()> {
    let row_count = columns.iter().map(|(_, values)| values.len()).max();
    write_output(path.as_ref(), |output| {
        let mut writer = TableWriter::new(output);
        columns.iter().for_each(|(name, _)| writer.push_text(name));
        writer.end_row()?;
        for row in 0..row_count.unwrap_or(0) {
            for (_, values) in columns {
                match values.get(row) {
                    Some(value) => writer.push_number(value),
                    None => writer.push_text(""),
                }
            }
            writer.end_row()?;
        }
        writer.finish()
    })
}

fn is_formula(cell: &str) -> bool {
    match cell.as_bytes() {
        [b'=' | b'@', _, ..] => true,
        [b'+' | b'-', rest @ ..] => {
            let is_decimal = rest.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
            !is_decimal && (!is_number(cell) || cell.contains(['(', '|', '!']))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_matches_csv_writer_on_random_cells() {
        let mut rng = fastrand::Rng::with_seed(1);
        for column_count in 1..4 {
            let mut actual = Vec::new();
            let mut writer = TableWriter::new(&mut actual);
            let mut reference = csv::Writer::from_writer(Vec::new());
            for _ in 0..20_000 {
                let generate_cell = |_| -> String {
                    (0..rng.usize(..4))
                        .filter_map(|_| rng.choice(['"', ',', '\n', '\r', ' ', 'é', '1']))
                        .collect()
                };
                let cells: Vec<_> = (0..column_count).map(generate_cell).collect();
                cells.iter().for_each(|cell| writer.push_text(cell));
                writer.end_row().unwrap();
                reference.write_record(&cells).unwrap();
            }
            writer.finish().unwrap();
            assert!(actual == reference.into_inner().unwrap());
        }
    }
}
