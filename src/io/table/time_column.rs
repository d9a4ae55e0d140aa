//! Finds the columns that give each row's time, and reads their sort keys.

use super::Table;
use super::layout::SAMPLE_ROWS;
use super::number::{self, is_missing, is_number, parse_plain};
use super::summary_label::is_summary_label;
use super::timestamp::{FIELD_ORDERS, Timestamp, YEAR_FIRST, is_timestamp};
use crate::Result;

/// Names of numeric time columns, from the coarsest unit to the finest.
const TIME_NAMES: [(&str, TimeKind); 7] = [
    (
        "date datetime timestamp epoch unixtime year yr datum fecha jahr année año",
        TimeKind::Absolute,
    ),
    ("quarter month monat mois mes", TimeKind::Cyclic),
    ("week", TimeKind::Cyclic),
    ("day", TimeKind::Cyclic),
    ("hour", TimeKind::Cyclic),
    (
        "time elapsed minute seconds millis zeit temps tiempo",
        TimeKind::Cyclic,
    ),
    ("t n sample step frame column1", TimeKind::Counter),
];
/// Words that do not change the meaning of a name, as in `time_ms` or `Unix timestamp (UTC)`.
const QUALIFIERS: &str = "s sec secs seconds ms us µs ns min h utc gmt local unix stamp time in";
const TIME_OF_DAY_RANK: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TimeKind {
    /// Never wraps around: a date with its year, or a Unix time.
    Absolute,
    /// May wrap around or restart: a month, a time of day, or an elapsed time.
    Cyclic,
    /// A time only if its values are evenly spaced: `t` may also be a temperature.
    Counter,
}

pub(super) struct TimeColumn {
    pub index: usize,
    pub kind: TimeKind,
    /// Whether the name or the format rules out that the column is a measurement.
    pub is_certain: bool,
    is_numeric: bool,
    /// Lower for a coarser unit.
    rank: usize,
}

impl TimeColumn {
    /// The time columns of `table`, from the coarsest unit to the finest.
    pub fn find_all(table: &Table) -> Vec<Self> {
        let mut columns: Vec<Self> = (0..table.names().len())
            .filter_map(|index| Self::detect(table, index))
            .collect();
        columns.sort_by_key(|column| column.rank);
        columns
    }

    /// The first column that certainly holds times.
    pub fn find_certain(table: &Table) -> Option<Self> {
        Self::find_all(table)
            .into_iter()
            .find(|column| column.is_certain)
    }

    fn detect(table: &Table, index: usize) -> Option<Self> {
        let name_rank = find_name_rank(&table.names()[index]);
        let name_kind = name_rank.map(|rank| TIME_NAMES[rank].1);
        let has_time_name = name_kind.is_some_and(|kind| kind != TimeKind::Counter);
        let sample: Vec<&str> = table
            .cells(index)
            .take(SAMPLE_ROWS)
            .filter(|cell| !is_missing(cell))
            .collect();
        // `03.2024` is a month only under the name of a time, and `2024.3` is always a number.
        let timestamps: Vec<Timestamp> = sample
            .iter()
            .filter(|cell| !is_number(cell) || has_time_name && cell.find('.') == Some(2))
            .filter_map(|cell| {
                FIELD_ORDERS
                    .iter()
                    .find_map(|&order| Timestamp::parse(cell, order))
            })
            .collect();
        if 2 * timestamps.len() > sample.len() {
            let is_absolute = timestamps[0].has_full_year;
            let is_time_of_day = sample[0].find(':').is_some_and(|colon| colon <= 2);
            return Some(Self {
                index,
                kind: if is_absolute {
                    TimeKind::Absolute
                } else {
                    TimeKind::Cyclic
                },
                is_certain: is_absolute || has_time_name || index == 0,
                is_numeric: false,
                rank: if is_time_of_day {
                    TIME_OF_DAY_RANK
                } else {
                    usize::from(!is_absolute)
                },
            });
        }
        let number_count = sample.iter().filter(|cell| is_number(cell)).count();
        (table.names().len() > 1 && 2 * number_count > sample.len()).then_some(Self {
            index,
            kind: name_kind?,
            is_certain: has_time_name,
            is_numeric: true,
            rank: name_rank?,
        })
    }

    /// Each row's sort key, or NaN if it has none, for each equally plausible order of day, month and year.
    pub fn read_sort_keys(&self, table: &Table) -> Vec<Vec<f64>> {
        if self.is_numeric {
            let mark = table.find_decimal_mark(self.index).unwrap_or('.');
            let parse = |cell| number::parse(cell, mark).unwrap_or(f64::NAN);
            return vec![table.cells(self.index).map(parse).collect()];
        }
        let orders = if starts_with_year(table.cell(0, self.index)) {
            &[YEAR_FIRST][..]
        } else {
            &FIELD_ORDERS
        };
        let mut candidates: Vec<Vec<f64>> = orders
            .iter()
            .map(|&order| {
                let parse = |cell| Timestamp::parse(cell, order).map_or(f64::NAN, |it| it.sort_key);
                table.cells(self.index).map(parse).collect()
            })
            .collect();
        let count_invalid = |keys: &Vec<f64>| keys.iter().filter(|key| key.is_nan()).count();
        let min_invalid_count = candidates.iter().map(count_invalid).min();
        candidates.retain(|keys| Some(count_invalid(keys)) == min_invalid_count);
        candidates
    }

    /// Checks the usual cases without storing sort keys: plain numbers, and ISO 8601 dates compared as text.
    pub fn is_strictly_ascending(&self, table: &Table) -> bool {
        if self.is_numeric {
            let keys = table
                .cells(self.index)
                .map(|cell| parse_plain(cell).unwrap_or(f64::NAN));
            return keys.is_sorted_by(|a, b| a < b);
        }
        let last_cell = table.cell(table.row_count() - 1, self.index);
        starts_with_year(last_cell)
            && is_timestamp(last_cell)
            && table
                .cells(self.index)
                .is_sorted_by(|a, b| a.len() == b.len() && a < b)
    }

    /// Rejects rows that are not samples: subtotals, and a footer below the last valid time.
    pub fn check_rows(&self, table: &Table, sort_keys: &[f64]) -> Result<()> {
        let invalid_rows = || (0..sort_keys.len()).filter(|&row| sort_keys[row].is_nan());
        let subtotal = invalid_rows().find(|&row| is_summary_label(table.cell(row, self.index)));
        let footer = invalid_rows()
            .next()
            .filter(|&row| self.is_certain && sort_keys[row..].iter().all(|key| key.is_nan()));
        match subtotal.or(footer) {
            Some(row) => Err(table.create_cell_error(
                row,
                self.index,
                "is not a date or time, so the row is not a sample; correct or remove it",
            )),
            None => Ok(()),
        }
    }
}

fn starts_with_year(cell: &str) -> bool {
    cell.bytes().take_while(u8::is_ascii_digit).count() == 4
}

/// The index in `TIME_NAMES` of a column name.
fn find_name_rank(name: &str) -> Option<usize> {
    let name = name.to_lowercase();
    let words: Vec<&str> = name
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    TIME_NAMES.iter().position(|(names, _)| {
        let is_name = |word: &&str| names.split(' ').any(|name| name == *word);
        let is_qualifier = |word: &&str| QUALIFIERS.split(' ').any(|other| other == *word);
        words.iter().any(is_name) && words.iter().all(|word| is_name(word) || is_qualifier(word))
    })
}
