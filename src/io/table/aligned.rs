//! Whitespace-separated and fixed-width tables.

use super::layout::{Dialect, SAMPLE_ROWS};
use super::number::is_number;

/// Converts such a table to tab-separated text with the same line numbers. Returns `None` for any other kind of table.
/// Fails with the number of a line that does not match the columns.
pub fn convert_to_tabs(text: &str, dialect: Dialect) -> Result<Option<String>, u32> {
    let sample: Vec<&str> = split_lines(text)
        .filter(|line| is_row(line))
        .take(SAMPLE_ROWS)
        .collect();
    let mut counts: Vec<usize> = sample
        .iter()
        .map(|line| split_words(line).count())
        .collect();
    counts.sort_unstable();
    let Some(&width) = counts
        .get(counts.len() / 2)
        .filter(|_| is_whitespace_separated(dialect, &sample))
    else {
        return Ok(None);
    };
    let rows = || split_lines(text).filter(|line| is_row(line));
    let title_count = rows()
        .take_while(|line| split_words(line).count() != width)
        .count();
    let last_title = rows().take(title_count).last();
    let has_names = rows()
        .nth(title_count)
        .is_some_and(|line| !split_words(line).any(is_number));
    // R and pandas give the column of row names no header.
    let lacks_index = !has_names
        && last_title.is_some_and(|line| {
            split_words(line).count() + 1 == width && !split_words(line).any(is_number)
        });
    let mismatch = split_lines(text)
        .enumerate()
        .filter(|(_, line)| is_row(line))
        .skip(title_count)
        .find(|(_, line)| split_words(line).count() != width);
    let starts = match (mismatch, title_count == 0 || has_names || lacks_index) {
        (None, true) => None,
        (_, _) => Some(
            find_column_starts(rows()).ok_or(mismatch.map_or(1, |(index, _)| index as u32 + 1))?,
        ),
    };
    let mut tabbed = String::with_capacity(text.len());
    let mut row = 0;
    for line in split_lines(text) {
        if is_row(line) {
            row += 1;
            match &starts {
                Some(starts) => tabbed += &split_at_offsets(line, starts).join("\t"),
                None if row < title_count || row == title_count && !lacks_index => {}
                None => {
                    tabbed += &(row == title_count)
                        .then_some("")
                        .into_iter()
                        .chain(split_words(line))
                        .collect::<Vec<_>>()
                        .join("\t")
                }
            }
        }
        tabbed.push('\n');
    }
    Ok(Some(tabbed))
}

fn split_lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.lines().flat_map(|line| line.split('\r'))
}

/// Whether `line` is neither empty, a comment, nor a horizontal rule.
fn is_row(line: &str) -> bool {
    let is_rule =
        (line.contains("---") || line.contains("===")) && !line.contains(char::is_alphanumeric);
    line.trim_start().starts_with(|first| first != '#') && !is_rule
}

/// Splits `line` at whitespace outside quotes.
fn split_words(line: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let parts = line.split(move |character: char| {
        is_quoted ^= character == '"';
        !is_quoted && character.is_ascii_whitespace()
    });
    parts.filter(|part| !part.is_empty())
}

fn is_whitespace_separated(dialect: Dialect, sample: &[&str]) -> bool {
    let holds_for_most = |predicate: &dyn Fn(&str) -> bool| {
        2 * sample.iter().filter(|line| predicate(line)).count() >= sample.len()
    };
    let has_mark =
        |word: &str| word.contains([';', '|']) || word.starts_with(',') || word.ends_with(',');
    let has_numbers = |line: &str| {
        split_words(line).filter(|word| is_number(word)).count() > 1
            && !split_words(line).any(has_mark)
    };
    match (dialect.separator, dialect.width) {
        // A single column may contain "7 mm" or "1 234" under a one-word name.
        (_, 1) => {
            let is_single_column = sample
                .first()
                .is_some_and(|line| split_words(line).count() == 1);
            let is_one_value = |line: &str| !line.trim().contains("  ") && is_number(line.trim());
            let has_unit = |line: &str| is_one_value(line) && !has_numbers(line);
            holds_for_most(&|line| {
                split_words(line).count() > 1
                    && split_words(line).any(is_number)
                    && !(is_single_column && is_one_value(line))
            }) && !(holds_for_most(&has_unit)
                && sample
                    .iter()
                    .all(|line| split_words(line).last() == split_words(sample[0]).last()))
        }
        (b'\t', _) => holds_for_most(&|line| {
            line.split('\t')
                .any(|cell| cell.trim().contains("  ") && has_numbers(cell))
        }),
        // The commas are decimal marks.
        (b',', _) => holds_for_most(&|line| {
            has_numbers(line)
                && split_words(line).all(|word| !word.contains(',') || is_number(word))
        }),
        _ => false,
    }
}

/// The character offset of each column, if the same offsets are blank in every row. This supports empty cells and cells
/// of several words.
fn find_column_starts<'a>(rows: impl Iterator<Item = &'a str> + Clone) -> Option<Vec<usize>> {
    let mut is_used = Vec::new();
    for (offset, character) in rows.clone().flat_map(|row| row.chars().enumerate()) {
        is_used.resize(is_used.len().max(offset + 1), false);
        is_used[offset] |= character != ' ';
    }
    let mut starts: Vec<usize> = (0..is_used.len())
        .filter(|&offset| is_used[offset] && (offset == 0 || !is_used[offset - 1]))
        .collect();
    // A single space is inside a cell, unless the first row and most others have text on both sides of it.
    let sample: Vec<Vec<String>> = rows
        .take(SAMPLE_ROWS)
        .map(|row| split_at_offsets(row, &starts))
        .collect();
    let is_full = |column: usize| {
        !sample[0][column].is_empty()
            && 2 * sample.iter().filter(|row| !row[column].is_empty()).count() > sample.len()
    };
    let mut column = 0..;
    starts.retain(|&offset| {
        column.next().is_some_and(|column| {
            column == 0 || !is_used[offset - 2] || is_full(column) && is_full(column - 1)
        })
    });
    // Two numbers in one cell mean that the rows are not aligned.
    let is_merged = |cell: &String| split_words(cell).filter(|word| is_number(word)).count() > 1;
    (starts.len() > 1 && !sample.iter().flatten().any(is_merged)).then_some(starts)
}

fn split_at_offsets(line: &str, starts: &[usize]) -> Vec<String> {
    let (characters, ends): (Vec<char>, _) = (
        line.chars().collect(),
        starts.iter().skip(1).chain([&usize::MAX]),
    );
    let cell = |(&start, &end): (&usize, &usize)| -> String {
        characters[start.min(characters.len())..end.min(characters.len())]
            .iter()
            .collect::<String>()
            .trim()
            .into()
    };
    starts.iter().zip(ends).map(cell).collect()
}
