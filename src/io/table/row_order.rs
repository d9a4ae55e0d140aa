//! Puts a table's rows in chronological order.

use super::Table;
use super::time_column::{TimeColumn, TimeKind};
use super::timestamp::{SECONDS_PER_DAY, SECONDS_PER_HOUR};
use crate::Result;

/// Daylight saving time ends before this hour.
const MAX_CLOCK_CHANGE_HOUR: f64 = 4.0;
/// A step back over this fraction of a cyclic column's range is a wraparound, not a misplaced row.
const MIN_WRAP_RATIO: f64 = 0.75;

/// The rows of a table that is not in chronological order.
pub(super) struct RowOrder {
    pub time_column: usize,
    /// Row indices, oldest first.
    pub rows: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Ascending,
    Descending,
}

#[derive(PartialEq)]
enum Arrangement {
    Ordered(Direction),
    /// Holds the row indices, oldest first.
    Shuffled(Vec<usize>),
    /// Holds the first row that is out of order.
    Undetermined(usize),
}

/// The change of the sort key from the previous row that has one.
#[derive(Clone, Copy)]
struct Step {
    row: usize,
    key: f64,
    delta: f64,
}

/// Returns `None` if the rows are already in order, or if no column gives their time.
pub(super) fn find_row_order(table: &Table, signal_columns: &[usize]) -> Result<Option<RowOrder>> {
    let time_columns = TimeColumn::find_all(table);
    for (position, column) in time_columns.iter().enumerate() {
        if column.is_strictly_ascending(table) {
            return Ok(None);
        }
        let candidates = column.read_sort_keys(table);
        let keys = &candidates[0];
        column.check_rows(table, keys)?;
        if iterate_steps(keys).all(|step| step.delta == 0.0) {
            continue;
        }
        let rows = match choose_arrangement(table, column, &candidates)? {
            Arrangement::Ordered(direction) => {
                let finer_column = time_columns.get(position + 1);
                let tie_direction = finer_column.and_then(|it| find_tie_direction(table, it, keys));
                order_rows(keys, direction, tie_direction.unwrap_or(direction))
            }
            Arrangement::Shuffled(rows) => Some(rows),
            Arrangement::Undetermined(row)
                if column.is_certain && !signal_columns.contains(&column.index) =>
            {
                let cause = "is out of order, and times that repeat, are missing or are unevenly spaced do not \
                             determine the order; sort the rows into one series, or remove the column";
                return Err(table.create_cell_error(row, column.index, cause));
            }
            Arrangement::Undetermined(_) => continue,
        };
        return Ok(rows.filter(|rows| !rows.is_sorted()).map(|rows| RowOrder {
            time_column: column.index,
            rows,
        }));
    }
    Ok(None)
}

/// Resolves dates such as `01/02/2024`: an order of day and month in which the rows are sorted takes precedence.
fn choose_arrangement(
    table: &Table,
    column: &TimeColumn,
    candidates: &[Vec<f64>],
) -> Result<Arrangement> {
    let mut arrangements: Vec<Arrangement> = candidates
        .iter()
        .map(|keys| classify_keys(keys, column.kind))
        .collect();
    let is_ordered = |arrangement: &Arrangement| matches!(arrangement, Arrangement::Ordered(_));
    if arrangements.iter().any(is_ordered) {
        arrangements.retain(is_ordered);
    }
    let first = arrangements.swap_remove(0);
    if matches!(first, Arrangement::Undetermined(_)) || arrangements.iter().all(|it| *it == first) {
        return Ok(first);
    }
    Err(table.create_cell_error(
        0,
        column.index,
        "could have the day or the month first, which changes the row order; write dates as YYYY-MM-DD",
    ))
}

fn classify_keys(keys: &[f64], kind: TimeKind) -> Arrangement {
    let direction = find_direction(iterate_steps(keys)).unwrap_or(Direction::Ascending);
    let reversals: Vec<Step> = iterate_steps(keys)
        .filter(|step| find_direction([*step]).is_some_and(|other| other != direction))
        .collect();
    let is_ordered = match kind {
        TimeKind::Absolute => reversals.iter().all(is_clock_change),
        TimeKind::Cyclic => {
            let range = keys.iter().copied().fold(f64::NAN, f64::max)
                - keys.iter().copied().fold(f64::NAN, f64::min);
            reversals
                .iter()
                .all(|step| step.delta.abs() >= MIN_WRAP_RATIO * range)
        }
        TimeKind::Counter => reversals.is_empty() && direction == Direction::Ascending,
    };
    if is_ordered {
        return Arrangement::Ordered(direction);
    }
    let mut rows: Vec<usize> = (0..keys.len()).collect();
    rows.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
    let mean_interval = (keys[rows[rows.len() - 1]] - keys[rows[0]]) / (rows.len() - 1) as f64;
    let is_valid_interval = |interval: f64| match kind {
        TimeKind::Absolute => interval > 0.0,
        TimeKind::Cyclic => (interval / mean_interval - 1.0).abs() < 0.5,
        TimeKind::Counter => (interval / mean_interval - 1.0).abs() < 0.01,
    };
    if rows.is_sorted_by(|&a, &b| is_valid_interval(keys[b] - keys[a])) {
        Arrangement::Shuffled(rows)
    } else {
        Arrangement::Undetermined(reversals.first().map_or(0, |step| step.row))
    }
}

/// Whether local time repeats an hour at night, as it does at the end of daylight saving time.
fn is_clock_change(step: &Step) -> bool {
    let hour = step.key.rem_euclid(SECONDS_PER_DAY) / SECONDS_PER_HOUR;
    (0.5..=1.0).contains(&(step.delta.abs() / SECONDS_PER_HOUR))
        && (1.0..MAX_CLOCK_CHANGE_HOUR).contains(&hour)
}

fn iterate_steps(keys: &[f64]) -> impl Iterator<Item = Step> {
    let valid_keys = keys.iter().enumerate().filter(|(_, key)| !key.is_nan());
    valid_keys
        .clone()
        .zip(valid_keys.skip(1))
        .map(|((_, previous), (row, &key))| Step {
            row,
            key,
            delta: key - previous,
        })
}

/// The direction of most steps.
fn find_direction(steps: impl IntoIterator<Item = Step>) -> Option<Direction> {
    let balance: isize = steps
        .into_iter()
        .map(|step| isize::from(step.delta > 0.0) - isize::from(step.delta < 0.0))
        .sum();
    match balance {
        0 => None,
        1.. => Some(Direction::Ascending),
        _ => Some(Direction::Descending),
    }
}

/// The direction of `finer_column` among rows with equal `keys`, such as the hours within one date.
fn find_tie_direction(table: &Table, finer_column: &TimeColumn, keys: &[f64]) -> Option<Direction> {
    if finer_column.kind == TimeKind::Counter || iterate_steps(keys).all(|step| step.delta != 0.0) {
        return None;
    }
    let finer_keys = finer_column.read_sort_keys(table).swap_remove(0);
    find_direction(iterate_steps(&finer_keys).filter(|step| keys[step.row] == keys[step.row - 1]))
}

/// Row indices, oldest first, or `None` if that is the table's own order.
fn order_rows(keys: &[f64], direction: Direction, tie_direction: Direction) -> Option<Vec<usize>> {
    if direction == Direction::Ascending && tie_direction == direction {
        return None;
    }
    let mut rows: Vec<usize> = (0..keys.len()).collect();
    if direction == Direction::Descending {
        rows.reverse();
    }
    if tie_direction != direction {
        rows.chunk_by_mut(|&a, &b| keys[a] == keys[b])
            .for_each(<[usize]>::reverse);
    }
    Some(rows)
}
