//! Detects a table's layout: its separator, the title rows above it, and whether it has a header.

use std::collections::{BTreeMap, HashMap};
use std::io::Cursor;
use std::ops::Range;

use csv::{Position, StringRecord};
use memchr::memchr3;
use wide::u8x16;

use super::cells::Cells;
use super::number::{is_missing, is_number, parse_plain};

/// The number of rows from which the layout is inferred.
pub(super) const SAMPLE_ROWS: usize = 100;

/// The CSV reader refills its buffer after each run of unquoted rows, so the buffer is short.
const READER_BUFFER_BYTES: usize = 1024;

/// A cursor over the non-empty rows of a file.
pub(super) struct Rows<'a> {
    text: &'a str,
    separator: u8,
    /// Reads the rows that have quotes. The others are split in place, which is faster.
    reader: csv::Reader<Cursor<&'a str>>,
    record: StringRecord,
    /// Whether `cell_ranges` index `record` instead of `text`.
    has_quotes: bool,
    cell_ranges: Vec<Range<usize>>,
    /// The byte offset of the current row.
    start: usize,
    /// The byte offset after the last row that was read.
    end: usize,
    /// The one-based line number on which the current row starts.
    pub line: u32,
    /// The number of rows directly above the current one that consist of separators or quotes alone.
    pub empty_row_count: usize,
}

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, separator: u8) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(READER_BUFFER_BYTES)
            .from_reader(Cursor::new(text));
        Self {
            text,
            separator,
            reader,
            record: StringRecord::new(),
            has_quotes: false,
            cell_ranges: Vec::new(),
            start: 0,
            end: 0,
            line: 1,
            empty_row_count: 0,
        }
    }

    /// Moves to the next row, if there is one.
    pub fn advance(&mut self) -> bool {
        self.empty_row_count = 0;
        while let Some(start) = self.read_row() {
            if self.cells().any(|cell| !cell.is_empty()) {
                self.line += count_line_breaks(&self.text.as_bytes()[self.start..start]);
                self.start = start;
                return true;
            }
            let has_cells = self.width() > 1 || self.cell_ranges[0].is_empty();
            self.empty_row_count += usize::from(has_cells);
        }
        false
    }

    /// Reads the next row that is not a blank line, and returns its byte offset.
    fn read_row(&mut self) -> Option<usize> {
        let bytes = self.text.as_bytes();
        let is_content = |byte: &u8| !b"\r\n".contains(byte);
        let start = self.end + bytes[self.end..].iter().position(is_content)?;
        let end =
            memchr3(b'\n', b'\r', b'"', &bytes[start..]).map_or(bytes.len(), |index| start + index);
        self.cell_ranges.clear();
        self.has_quotes = bytes.get(end) == Some(&b'"');
        if self.has_quotes {
            // The text is in memory and is valid UTF-8, so neither call can fail.
            let position = Position::new().set_byte(self.end as u64).clone();
            self.reader.seek(position).ok()?;
            self.reader
                .read_record(&mut self.record)
                .ok()?
                .then_some(())?;
            let ranges = (0..self.record.len()).filter_map(|index| self.record.range(index));
            self.cell_ranges.extend(ranges);
            self.end = self.reader.position().byte() as usize;
        } else {
            split_cells(bytes, start..end, self.separator, &mut self.cell_ranges);
            self.end = end;
        }
        Some(start)
    }

    pub fn width(&self) -> usize {
        self.cell_ranges.len()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        let source = if self.has_quotes {
            self.record.as_slice()
        } else {
            self.text
        };
        self.cell_ranges.iter().map(move |range| {
            let cell = &source[range.clone()];
            if matches!(
                cell.as_bytes(),
                [b'#'..=b'z'] | [b'#'..=b'z', .., b'#'..=b'z']
            ) {
                return cell;
            }
            // The CSV reader does not recognize quotes after a space.
            let unquoted = cell
                .strip_prefix(" \"")
                .and_then(|rest| rest.trim_end().strip_suffix('"'));
            unquoted
                .unwrap_or(cell)
                .trim_matches(|c: char| c.is_whitespace() || c == '\0')
        })
    }

    /// Whether the current row opens a quote and runs to the end of the file without closing it.
    pub fn is_unclosed(&self) -> bool {
        self.has_quotes
            && self.end == self.text.len()
            && self.record.as_slice().contains(['\n', '\r'])
            && self.text.as_bytes()[self.start..]
                .iter()
                .filter(|&&byte| byte == b'"')
                .count()
                % 2
                == 1
    }
}

/// Appends the range of each cell of the unquoted `row` of `text` to `cell_ranges`.
fn split_cells(text: &[u8], row: Range<usize>, separator: u8, cell_ranges: &mut Vec<Range<usize>>) {
    // A mask for each 64 bytes avoids a call to `memchr`, and a mispredicted branch, for each cell.
    let mut cell_start = row.start;
    for offset in row.clone().step_by(64) {
        let bytes = text[offset..]
            .first_chunk::<64>()
            .copied()
            .unwrap_or_else(|| {
                std::array::from_fn(|index| text.get(offset + index).copied().unwrap_or(0))
            });
        let mut mask = 0;
        for (index, &vector) in bytes.as_chunks::<16>().0.iter().enumerate() {
            let matches = u8x16::from_array(vector).simd_eq(u8x16::splat(separator));
            mask |= u64::from(matches.to_bitmask()) << (16 * index);
        }
        mask &= u64::MAX >> (offset + 64).saturating_sub(row.end);
        while mask != 0 {
            let cell_end = offset + mask.trailing_zeros() as usize;
            cell_ranges.push(cell_start..cell_end);
            cell_start = cell_end + 1;
            mask &= mask - 1;
        }
    }
    cell_ranges.push(cell_start..row.end);
}

/// Counts LF, CRLF and CR.
pub(super) fn count_line_breaks(text: &[u8]) -> u32 {
    let Some(last) = text.last() else { return 0 };
    let ends_line =
        |(&byte, &next): (&u8, &u8)| u32::from((byte == b'\n') | (byte == b'\r') & (next != b'\n'));
    text.iter().zip(&text[1..]).map(ends_line).sum::<u32>() + ends_line((last, &0))
}

/// The separator of a table, and the most frequent number of non-empty cells in its rows.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub separator: u8,
    pub width: usize,
}

impl Dialect {
    /// Chooses the first separator that splits most rows. Without one, the table has a single column.
    pub fn detect(text: &str) -> Self {
        // The comma is last, because it also occurs inside the numbers of tables with other separators.
        b"\t;|,"
            .iter()
            .find_map(|&separator| Self::with_separator(text, separator))
            .unwrap_or(Self {
                separator: b',',
                width: 1,
            })
    }

    /// Returns `None` unless `separator` splits most of the sampled rows.
    pub fn with_separator(text: &str, separator: u8) -> Option<Self> {
        let mut rows = Rows::new(text, separator);
        let mut counts_by_width = BTreeMap::new();
        let mut row_count = 0;
        let mut split_count = 0;
        while row_count < SAMPLE_ROWS && rows.advance() {
            row_count += 1;
            if rows.width() > 1 {
                split_count += 1;
                let width = rows.cells().filter(|cell| !cell.is_empty()).count();
                *counts_by_width.entry(width).or_insert(0) += 1;
            }
        }
        let (width, _) = counts_by_width
            .into_iter()
            .max_by_key(|&(_, count)| count)?;
        (2 * split_count > row_count).then_some(Self { separator, width })
    }
}

/// Whether the current row, which precedes the table, has too few cells to be its header or first row.
pub(super) fn is_title(rows: &Rows, width: usize) -> bool {
    // Data frames leave the header of their index column empty.
    let index = rows.cells().next().is_some_and(str::is_empty);
    let (filled_count, numbers) = rows.cells().fold((0, 0), |(filled_count, numbers), cell| {
        (
            filled_count + usize::from(!cell.is_empty()),
            numbers + usize::from(is_number(cell)),
        )
    });
    let is_data_with_gaps = rows.width() >= width && numbers >= 2 && 2 * numbers > filled_count;
    filled_count + usize::from(index) < width && !is_data_with_gaps
}

/// Whether the first cells of these columns are names rather than data.
pub(super) fn has_header(columns: &[Cells]) -> bool {
    let is_numeric = |column: &&Cells| {
        let sample = column.iter().skip(1).take(SAMPLE_ROWS);
        2 * sample.clone().filter(|cell| is_number(cell)).count() > sample.count()
    };
    let (numeric, text): (Vec<_>, Vec<_>) = columns.iter().partition(is_numeric);
    // Data frames name their columns 0, 1, 2, … when given no names.
    let is_sequence = numeric.len() >= 4
        && numeric
            .iter()
            .filter(|column| !column[0].is_empty())
            .zip(0..)
            .all(|(column, n)| {
                parse_plain(&column[0]) == Some(f64::from(n)) && !column[0].contains('.')
            });
    !columns.iter().any(|column| is_number(&column[0]))
        || numeric
            .iter()
            .any(|column| !is_number(&column[0]) && !is_missing(&column[0]))
        || is_sequence
        || text.into_iter().any(is_first_cell_unique)
}

/// Whether the first cell is unique in a column whose other values each fill many rows, like `label` in the
/// header `400,410,420,label`.
fn is_first_cell_unique(column: &Cells) -> bool {
    const MIN_REPEAT_COUNT: usize = 5;
    let mut counts = HashMap::new();
    for cell in column.iter().skip(1) {
        if cell == &column[0] || counts.len() > SAMPLE_ROWS {
            return false;
        }
        *counts.entry(cell).or_insert(0) += 1;
    }
    counts.values().all(|&count| count >= MIN_REPEAT_COUNT)
        && (counts.len() > 1 || column.iter().len() > SAMPLE_ROWS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_match_csv_reader_on_random_text() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let tokens = [
                "\"",
                "\n",
                "\r",
                "\r\n",
                ",",
                ",",
                ",",
                " ",
                "é",
                "1",
                "-0.123456789012345",
            ];
            let text: String = (0..rng.usize(..200))
                .map(|_| rng.choice(tokens).unwrap())
                .collect();
            let reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .flexible(true)
                .from_reader(text.as_bytes());
            let mut rows = Rows::new(&text, b',');
            for record in reader.into_records() {
                assert!(rows.read_row().is_some(), "{text:?}");
                let source = if rows.has_quotes {
                    rows.record.as_slice()
                } else {
                    &text
                };
                let cells: Vec<_> = rows
                    .cell_ranges
                    .iter()
                    .map(|range| &source[range.clone()])
                    .collect();
                assert_eq!(record.unwrap(), cells, "{text:?}");
            }
            assert_eq!(rows.read_row(), None, "{text:?}");
        }
    }
}
