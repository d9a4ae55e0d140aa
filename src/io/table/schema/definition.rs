//! The stored description of a model's columns, and its application to another table.

use serde::{Deserialize, Serialize};

use super::column::{self, Column, Values};
use crate::io::table::{Table, number};
use crate::train::Examples;
use crate::weights::file::WeightFile;
use crate::{Result, Weights};

/// The input and target columns of a model, with their labels, units and imputation values. It is saved with the model,
/// so that new tables are encoded as the training table was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub(super) has_header: bool,
    /// The column count of the training table, including unused columns.
    pub(super) width: usize,
    pub(super) inputs: Vec<Column>,
    pub(super) target: Column,
}

/// The parts of a training table that were excluded or imputed.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Omissions {
    /// The indices of the columns that were excluded as row identifiers or as empty.
    pub excluded_columns: Vec<usize>,
    /// The number of rows that were excluded for a missing target.
    pub excluded_row_count: usize,
    /// The number of missing inputs, which were imputed with their column's mean or mode.
    pub imputed_count: usize,
}

impl Schema {
    /// Creates the schema and the examples of a matrix of `inputs`, in which NaN is a missing value. The target is an
    /// extra last column. With `classes`, the `targets` are indices into them; without, they are regression targets.
    pub fn from_matrix(
        mut inputs: Weights<f64>,
        targets: &[f64],
        names: Option<&[String]>,
        classes: Vec<String>,
    ) -> Result<(Self, Examples)> {
        let width = inputs.columns();
        let input = |index: usize| {
            let name = names
                .and_then(|names| names.get(index).cloned())
                .unwrap_or_else(|| format!("column{}", index + 1));
            Column::new(&name, index)
                .with_numbers(inputs.as_slice().iter().skip(index).step_by(width), "")
        };
        let numeric = classes
            .iter()
            .all(|class| number::parse_plain(class).is_some());
        let target = Column {
            labels: classes,
            numeric,
            ..Column::new("target", width)
        };
        let schema = Self {
            has_header: names.is_some(),
            width: width + 1,
            inputs: (0..width).map(input).collect(),
            target,
        };
        schema.impute_missing(&mut inputs);
        let examples = attach_targets(inputs, &schema.target, targets)?;
        Ok((schema, examples))
    }

    /// Imputes each NaN in `inputs` with the training column's mean or mode, if the schema stores one.
    #[doc(alias = "impute")]
    pub fn impute_missing(&self, inputs: &mut Weights<f64>) {
        let fill_values = |column: &Column| match column.labels.len() {
            0 => vec![column.fill],
            labels => (1..labels)
                .map(|label| column.fill.map(|fill| f64::from(fill == label as f64)))
                .collect(),
        };
        let fill_values: Vec<_> = self.inputs.iter().flat_map(fill_values).collect();
        for (value, fill) in inputs
            .as_mut_slice()
            .iter_mut()
            .zip(fill_values.iter().cycle())
        {
            if value.is_nan() {
                *value = fill.unwrap_or(f64::NAN);
            }
        }
    }

    /// The name of each input. A categorical column gives one per dummy variable, such as `colour=red`.
    pub fn input_names(&self) -> Vec<String> {
        self.inputs.iter().flat_map(Column::input_names).collect()
    }

    /// The target column's name.
    pub fn target_name(&self) -> &str {
        &self.target.name
    }

    /// The label of each class. It is empty for regression.
    pub fn classes(&self) -> &[String] {
        &self.target.labels
    }

    /// Stores the schema in a model's weight `file`.
    pub fn write(&self, file: &mut WeightFile) {
        file.set_text("table", serde_json::json!(self));
    }

    /// Reads what [`write`](Self::write) stored.
    pub fn read(file: &WeightFile) -> Result<Self> {
        let json = file
            .parse_text("table")
            .map_err(|_| file.create_error("contains a model that was not trained on a table"))?;
        serde_json::from_value(json)
            .map_err(|error| file.create_error(format_args!("has unreadable columns: {error}")))
    }

    /// Encodes the inputs and the target of `table` with this schema.
    pub fn read_examples(&self, table: &Table) -> Result<(Examples, Omissions)> {
        let targets = self
            .target
            .read(table, self.find_position(&self.target, table)?)?;
        let (inputs, imputed_count) = self.read_inputs(table)?;
        let (examples, rows) = create_examples(table, inputs, &self.target, targets)?;
        Ok((
            examples,
            Omissions {
                excluded_columns: Vec::new(),
                excluded_row_count: rows,
                imputed_count,
            },
        ))
    }

    /// Encodes the inputs of each row of `table`, and also returns the number of imputed values. Columns are matched by
    /// name, or by position if either table has no header.
    pub fn read_inputs(&self, table: &Table) -> Result<(Weights<f64>, usize)> {
        let values = column::map_in_parallel(table, &self.inputs, |column| {
            column.read(table, self.find_position(column, table)?)
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        Ok((
            column::build_inputs(table, &self.inputs, &values)?,
            column::count_missing(&values),
        ))
    }

    pub(super) fn find_position(&self, column: &Column, table: &Table) -> Result<usize> {
        if self.has_header && table.has_header() {
            return table
                .find_column(&column.name)?
                .ok_or_else(|| table.create_column_error(&column.name));
        }
        let width = table.names().len();
        let input_index = self
            .inputs
            .iter()
            .position(|input| input.position == column.position);
        match input_index {
            _ if width == self.width && column.position < width => Some(column.position),
            Some(_) if width + 1 == self.width => {
                Some(column.position - usize::from(column.position > self.target.position))
            }
            _ => input_index.filter(|_| width == self.inputs.len()),
        }
        .filter(|&position| position < width)
        .ok_or_else(|| {
            let expected = self.width;
            table.create_error(format_args!(
                "has {width} columns, but the training table had {expected}, including its target"
            ))
        })
    }
}

/// Also returns the number of rows that were excluded for a missing target.
pub(super) fn create_examples(
    table: &Table,
    mut inputs: Weights<f64>,
    target: &Column,
    mut targets: Values,
) -> Result<(Examples, usize)> {
    let data_rows = table.find_data_rows()?;
    if let Some(row) = (0..table.row_count()).find(|row| !data_rows.contains(row)) {
        return Err(table.create_cell_error(
            row,
            0,
            "starts a summary row, which is not an example; remove it",
        ));
    }
    let labeled_rows: Vec<usize> = (0..table.row_count())
        .filter(|&row| !targets[row].is_nan())
        .collect();
    if labeled_rows.len() < table.row_count() {
        inputs = Weights::from_fn(labeled_rows.len(), inputs.columns(), |row, index| {
            inputs.row(labeled_rows[row])[index]
        });
        targets.retain(|target| !target.is_nan());
    }
    let examples = attach_targets(inputs, target, &targets)?;
    Ok((examples, table.row_count() - labeled_rows.len()))
}

/// `targets` has a value of the `target` column for each row of `inputs`.
fn attach_targets(inputs: Weights<f64>, target: &Column, targets: &[f64]) -> Result<Examples> {
    match target.labels.len() {
        0 => Examples::values(inputs, Weights::from_slice(targets.len(), 1, targets)?),
        class_count => {
            let labels = targets.iter().map(|&label| label as usize).collect();
            Examples::classes(inputs, labels, class_count)
        }
    }
}
