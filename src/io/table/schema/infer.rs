//! Infers the role and the type of each column of a training table.

use super::column::{self, Column, LabelIndex, MAX_LABELS, Values};
use super::definition::{Omissions, Schema, create_examples};
use crate::io::table::{Table, number};
use crate::train::{Examples, LeastSquares, Score};
use crate::{Result, Weights};

/// An integer target with more distinct values than this is a regression target, not a class label.
const MAX_NUMERIC_CLASSES: usize = 30;

/// The kind of prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Classification: one of the target's labels.
    Classify,
    /// Regression: a number.
    Regress,
}

/// Overrides for [`Schema::infer`]. A column is given by name, or by number from 1.
#[derive(Clone, Debug, Default)]
pub struct SchemaOptions {
    /// The target column. `None` is the last one that is not ignored.
    pub target: Option<String>,
    /// Columns that are not inputs.
    pub ignore: Vec<String>,
    /// Columns that are categorical, with their cells exactly as written, even if they are numeric.
    pub text: Vec<String>,
    /// The kind of prediction. `None` infers it from the target.
    pub task: Option<Task>,
}

impl Schema {
    /// Infers the schema of a training `table`, and encodes its rows with it.
    pub fn infer(table: &Table, options: &SchemaOptions) -> Result<(Self, Examples, Omissions)> {
        let find = |names: &[String]| {
            names
                .iter()
                .map(|name| table.resolve_column(name))
                .collect::<Result<Vec<_>>>()
        };
        let ignored = find(&options.ignore)?;
        let text = find(&options.text)?;
        let width = table.names().len();
        if width == 1 {
            return Err(table.create_error(
                "has only one column; separate its cells with commas, semicolons, tabs or spaces",
            ));
        }
        let last = (0..width)
            .rfind(|position| !ignored.contains(position))
            .unwrap_or(0);
        let target = options
            .target
            .as_ref()
            .map_or(Ok(last), |name| table.resolve_column(name))?;
        let mut columns = Vec::new();
        let mut values = Vec::new();
        let mut excluded_columns = Vec::new();
        let positions: Vec<usize> = (0..width)
            .filter(|position| *position != target && !ignored.contains(position))
            .collect();
        let result = column::map_in_parallel(table, &positions, |position| {
            infer_input(table, *position, text.contains(position))
        });
        for (position, result) in positions.into_iter().zip(result) {
            match result? {
                Some((column, result)) => {
                    // Columns are later matched by name, so names must be unique.
                    table.find_column(&column.name)?;
                    columns.push(column);
                    values.push(result);
                }
                None => excluded_columns.push(position),
            }
        }
        let inputs = column::build_inputs(table, &columns, &values)?;
        let imputed_count = column::count_missing(&values);
        drop(values);
        if inputs.columns() == 0 {
            let name = &table.names()[target];
            return Err(table.create_error(format_args!(
                "has no input column apart from the target {name:?}"
            )));
        }
        let (target, targets) =
            infer_target(table, target, text.contains(&target), options.task, &inputs)?;
        let (examples, rows) = create_examples(table, inputs, &target, targets)?;
        let omissions = Omissions {
            excluded_columns,
            excluded_row_count: rows,
            imputed_count,
        };
        Ok((
            Self {
                has_header: table.has_header(),
                width,
                inputs: columns,
                target,
            },
            examples,
            omissions,
        ))
    }
}

/// A column's numbers and their unit, or `None` if it is text.
fn read_numbers(table: &Table, position: usize, is_text: bool) -> Result<Option<(Values, &str)>> {
    match (!is_text).then(|| table.parse_quantities(position)) {
        // A categorical column may contain only "none" and "-".
        Some(Ok(numbers)) => Ok(numbers
            .0
            .iter()
            .any(|number| !number.is_nan())
            .then_some(numbers)),
        Some(Err(error)) if table.is_mostly_numbers(position) => Err(error),
        _ => Ok(None),
    }
}

/// Returns `None` for an identifier column, which would leak the class if rows are sorted by it.
fn infer_input(table: &Table, position: usize, is_text: bool) -> Result<Option<(Column, Values)>> {
    let name = &table.names()[position];
    if let Some((numbers, unit)) = read_numbers(table, position, is_text)? {
        let has_identifier_name = table.names().len() > 2
            && ["", "#", "id", "index", "row", "rownames", "Unnamed: 0"]
                .iter()
                .any(|id| name.eq_ignore_ascii_case(id));
        let mut sorted = if has_identifier_name {
            numbers.clone()
        } else {
            Vec::new()
        };
        sorted.sort_by(f64::total_cmp);
        let is_index = has_identifier_name
            && sorted.is_sorted_by(|a, b| a < b)
            && sorted.iter().all(|n| n.fract() == 0.0);
        return Ok((!is_index).then(|| {
            (
                Column::new(name, position).with_numbers(&numbers, unit),
                numbers,
            )
        }));
    }
    let max_count = if is_text {
        usize::MAX
    } else {
        get_max_label_count(table.row_count())
    };
    let label_index = LabelIndex::new(
        table,
        position,
        None,
        |cell| !is_text && number::is_missing_label(cell),
        max_count,
    );
    let Some(label_index) = label_index.filter(|label_index| !label_index.labels.is_empty()) else {
        return Ok(None);
    };
    if label_index.labels.len() > MAX_LABELS {
        return Err(table.create_error(format_args!(
            "column {name:?} has over {MAX_LABELS} labels; exclude it with --ignore"
        )));
    }
    if !is_text {
        label_index.check_spelling(table, position)?;
    }
    label_index.into_column(table, position, false).map(Some)
}

/// The maximum number of distinct labels for which a text column of `rows` cells is not an identifier.
fn get_max_label_count(rows: usize) -> usize {
    (rows / 2).max((rows - 1).clamp(2, 10))
}

fn infer_target(
    table: &Table,
    position: usize,
    is_text: bool,
    task: Option<Task>,
    inputs: &Weights<f64>,
) -> Result<(Column, Values)> {
    let name = &table.names()[position];
    let create_regression_target = |numbers: Values, unit| {
        Ok((
            Column::new(name, position).with_numbers(&numbers, unit),
            numbers,
        ))
    };
    if task == Some(Task::Regress) {
        let (numbers, unit) = table.parse_quantities(position)?;
        return create_regression_target(numbers, unit);
    }
    let (numbers, unit) = read_numbers(table, position, is_text)?.unzip();
    let is_missing = |cell: &str| !is_text && number::is_missing_label(cell);
    let may_be_regression = numbers.is_some() && task.is_none();
    let max_count = if may_be_regression {
        MAX_NUMERIC_CLASSES
    } else {
        MAX_LABELS.min((table.row_count() / 2).max(MAX_NUMERIC_CLASSES))
    };
    let label_index = match (
        LabelIndex::new(table, position, numbers.as_deref(), is_missing, max_count),
        &numbers,
    ) {
        (label_index, Some(numbers)) if may_be_regression => match label_index {
            Some(label_index) if is_categorical(label_index.labels.len(), numbers, inputs)? => {
                label_index
            }
            _ => return create_regression_target(numbers.clone(), unit.unwrap_or_default()),
        },
        (Some(label_index), _) => label_index,
        (None, _) => {
            return Err(table.create_error(format_args!(
                "the target {name:?} has over {max_count} distinct values, too many for classes"
            )));
        }
    };
    if !is_text {
        label_index.check_spelling(table, position)?;
    }
    if label_index.labels.len() < 2 {
        let label = label_index
            .labels
            .first()
            .map_or("missing", |(label, _)| label);
        return Err(table.create_error(format_args!(
            "the target {name:?} is {label:?} in every row; choose another with --target"
        )));
    }
    label_index.into_column(table, position, numbers.is_some())
}

/// Whether a target with `distinct_count` values is categorical: it has two values, or repeated integers that are not a
/// linear function of the inputs.
fn is_categorical(distinct_count: usize, numbers: &[f64], inputs: &Weights<f64>) -> Result<bool> {
    const SAMPLE_ROWS: usize = 500;
    const LINEAR_R_SQUARED: f64 = 0.98;
    let labeled_rows: Vec<usize> = (0..numbers.len())
        .filter(|&row| !numbers[row].is_nan())
        .collect();
    if distinct_count <= 2
        || labeled_rows.len() < 3 * distinct_count
        || labeled_rows.iter().any(|&row| numbers[row].fract() != 0.0)
    {
        return Ok(distinct_count == 2 && labeled_rows.len() > 2);
    }
    let rows = labeled_rows.len().min(SAMPLE_ROWS);
    if rows < 3 * inputs.columns() {
        return Ok(true);
    }
    let get_sample_row = |row: usize| labeled_rows[row * labeled_rows.len() / rows];
    let sample = Examples::values(
        Weights::from_fn(rows, inputs.columns(), |row, input| {
            inputs.row(get_sample_row(row))[input]
        }),
        Weights::from_fn(rows, 1, |row, _| numbers[get_sample_row(row)]),
    )?;
    let (linear_model, _) = LeastSquares::default().train(&sample, |_| {})?;
    let score = sample.score(&linear_model.compute_outputs(sample.inputs())?)?;
    Ok(!matches!(score, Score::Values { r_squared, .. } if r_squared > LINEAR_R_SQUARED))
}
