//! Runs a model on a table, and writes the table with a column of predictions.

use std::io::{self, Write};
use std::path::Path;

use super::column::map_in_parallel;
use super::definition::Schema;
use crate::atomic_file::write_output;
use crate::io::table::{Table, TableWriter};
use crate::network::{Model, check_dimension, select_class};
use crate::{Result, Weights};

/// The number of rows that one thread formats at a time.
const CHUNK_ROWS: usize = 4096;
/// The number of formatted chunks that are held in memory at once.
const MAX_PENDING_CHUNKS: usize = 32;

/// A table, and a model's prediction for each of its rows.
#[derive(Debug)]
pub struct Predictions<'a> {
    schema: &'a Schema,
    table: &'a Table,
    outputs: Weights<f64>,
    /// The number of missing input values that were imputed.
    pub imputed_count: usize,
}

/// How the cells of a column are copied to the output.
enum ColumnFormat<'a> {
    /// Plain numbers, which need no check for formulas.
    Verbatim,
    Text,
    /// Numbers with decimal commas, which become points to match the predictions.
    Reformatted {
        values: Vec<f64>,
        unit: &'a str,
    },
}

impl Schema {
    /// Runs `model` on each row of `table`. Fails if a column cannot be read, or if an output overflows.
    pub fn predict<'a>(&'a self, model: &Model, table: &'a Table) -> Result<Predictions<'a>> {
        let (inputs, imputed_count) = self.read_inputs(table)?;
        let outputs = model.compute_outputs(&inputs)?;
        if outputs.columns() != 1 || self.classes().len() > 2 {
            check_dimension("outputs", self.classes().len(), outputs.columns())?;
        }
        if let Some(row) = outputs.find_non_finite_row() {
            let line = table.get_line_number(row);
            return Err(table.create_error(format_args!(
                "line {line} has inputs too large for the model"
            )));
        }
        Ok(Predictions {
            schema: self,
            table,
            outputs,
            imputed_count,
        })
    }
}

impl<'a> Predictions<'a> {
    /// Atomically writes the table as CSV, with a header and a last column named `prediction`. The path `-` is standard
    /// output.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let table = self.table;
        let columns: Vec<usize> = (0..table.names().len()).collect();
        let mut is_parsed = vec![false; columns.len()];
        for input in self.schema.inputs.iter().filter(|input| input.numeric) {
            is_parsed[self.schema.find_position(input, table)?] = true;
        }
        let formats: Vec<_> = map_in_parallel(table, &columns, |&column| {
            self.choose_format(column, is_parsed[column])
        })
        .collect();
        let chunk_starts: Vec<usize> = (0..table.row_count()).step_by(CHUNK_ROWS).collect();
        write_output(path.as_ref(), |output| {
            self.write_header(output)?;
            for starts in chunk_starts.chunks(MAX_PENDING_CHUNKS) {
                for bytes in
                    map_in_parallel(table, starts, |&start| self.format_chunk(start, &formats))
                {
                    output.write_all(&bytes?)?;
                }
            }
            Ok(())
        })
    }

    fn choose_format(&self, column: usize, is_parsed: bool) -> ColumnFormat<'a> {
        let table = self.table;
        if table.find_decimal_mark(column) == Some(',')
            && let Ok((values, unit)) = table.parse_quantities(column)
        {
            return ColumnFormat::Reformatted { values, unit };
        }
        // If every cell has been parsed as a number, these bytes cannot form an expression such as `-1+2`.
        let text = table.columns[column].text();
        let header_size = if table.has_header {
            table.names[column].len()
        } else {
            0
        };
        let is_plain = text.as_bytes()[header_size..]
            .iter()
            .fold(true, |is_plain, byte| {
                is_plain & matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'+' | b'e' | b'E')
            });
        if is_plain && is_parsed {
            ColumnFormat::Verbatim
        } else {
            ColumnFormat::Text
        }
    }

    fn write_header(&self, output: &mut dyn Write) -> io::Result<()> {
        let names = self.table.names();
        let mut prediction_name = String::from("prediction");
        while names.contains(&prediction_name) {
            prediction_name.insert_str(0, "new_");
        }
        let mut writer = TableWriter::new(output);
        names.iter().for_each(|name| writer.push_text(name));
        writer.push_text(&prediction_name);
        writer.end_row()?;
        writer.finish()
    }

    /// Formats up to [`CHUNK_ROWS`] rows from the row index `start` on.
    fn format_chunk(&self, start: usize, formats: &[ColumnFormat]) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut writer = TableWriter::new(&mut bytes);
        for row in start..self.table.row_count().min(start + CHUNK_ROWS) {
            for (column, format) in formats.iter().enumerate() {
                match format {
                    ColumnFormat::Verbatim => writer.push_verbatim(self.table.cell(row, column)),
                    ColumnFormat::Reformatted { values, unit } if !values[row].is_nan() => {
                        match *unit {
                            "" | "%" => writer.push_number(values[row]),
                            _ => writer.push_text(&format!("{} {unit}", values[row])),
                        }
                    }
                    _ => writer.push_text(self.table.cell(row, column)),
                }
            }
            match (self.schema.classes(), self.outputs.row(row)) {
                // `Debug` switches to an exponent for very large and very small numbers.
                ([], outputs) => writer.push_number(format_args!("{:?}", outputs[0])),
                (classes, outputs) => writer.push_text(&classes[select_class(outputs)]),
            }
            writer.end_row()?;
        }
        writer.finish()?;
        Ok(bytes)
    }
}
