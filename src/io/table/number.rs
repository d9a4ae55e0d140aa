//! Parses numbers as spreadsheets format them: `1,234.5`, `1.234,5`, `(12)`, `45%`, `$3`, `7 mm`.

/// The markers of a missing value, in lowercase.
const MISSING: [&str; 9] = ["", "na", "n/a", "nan", "null", "none", "?", "-", "."];

pub(super) const MISSING_CAUSE: &str = "is a missing value; fill it in or remove the row";

pub(super) fn is_missing(cell: &str) -> bool {
    cell.starts_with('#') && cell.ends_with(['!', '?', 'A'])
        || MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// In a categorical column, "none" and a dash are labels.
#[cfg(feature = "train")]
pub(super) fn is_missing_label(cell: &str) -> bool {
    is_missing(cell) && cell != "-" && !cell.eq_ignore_ascii_case("none")
}

pub(super) fn is_infinite(cell: &str) -> bool {
    cell.parse().is_ok_and(f64::is_infinite)
}

/// Parses a finite number in the syntax of most programming languages.
#[inline]
pub(super) fn parse_plain(cell: &str) -> Option<f64> {
    fast_float2::parse(cell)
        .ok()
        .filter(|value: &f64| value.is_finite())
}

/// Parses a plain or formatted number whose decimal mark is `mark`, and ignores its unit.
pub(super) fn parse(cell: &str, mark: char) -> Option<f64> {
    parse_plain(cell)
        .filter(|_| mark == '.')
        .or_else(|| FormattedNumber::new(cell)?.parse_value(mark))
}

/// The parts of a formatted number, before it is known which of `.` and `,` is its decimal mark.
pub(super) struct FormattedNumber<'a> {
    negative: bool,
    digits: &'a str,
    exponent: &'a str,
    /// The currency symbol before the digits, or the text after them.
    pub unit: &'a str,
    /// Whether letters directly follow the digits, as in `12mm` but also `1st`.
    pub may_be_a_word: bool,
}

fn is_currency(character: char) -> bool {
    matches!(character, '$' | '£' | '¥' | '\u{20a0}'..='\u{20c0}')
}

fn is_group_separator(character: char) -> bool {
    matches!(
        character,
        ' ' | '\u{a0}' | '\u{202f}' | '\u{2009}' | '\'' | '’'
    )
}

impl<'a> FormattedNumber<'a> {
    pub fn new(cell: &'a str) -> Option<Self> {
        const MINUS: [char; 2] = ['-', '−'];
        let bracketed = cell
            .strip_prefix('(')
            .and_then(|rest| rest.strip_suffix(')'));
        let cell = bracketed.unwrap_or(cell);
        let (prefix, rest) =
            cell.split_at(cell.find(|c: char| c.is_ascii_digit() || c == '.' || c == ',')?);
        let currency =
            prefix.trim_matches(|c: char| MINUS.contains(&c) || c == '+' || c.is_whitespace());
        let minus_count = prefix.matches(MINUS).count() + usize::from(bracketed.is_some());

        let in_digits =
            |c: char| c.is_ascii_digit() || c == '.' || c == ',' || is_group_separator(c);
        let digits = rest
            .split(|c| !in_digits(c))
            .next()?
            .trim_end_matches(is_group_separator);
        let rest = &rest[digits.len()..];
        let is_exponent = rest
            .strip_prefix(['e', 'E'])
            .is_some_and(|power| power.parse::<i16>().is_ok());
        let (exponent, suffix) = if is_exponent { (rest, "") } else { ("", rest) };
        let (minus_count, suffix) = if suffix == "-" {
            (minus_count + 1, "")
        } else {
            (minus_count, suffix)
        };

        let is_number = currency.chars().all(is_currency)
            && (currency.is_empty() || suffix.is_empty())
            && minus_count <= 1
            && !suffix.contains(|c: char| c.is_ascii_digit());
        let unit = if suffix.is_empty() {
            currency
        } else {
            suffix.trim_start()
        };
        let may_be_a_word =
            suffix.starts_with(|c: char| c != '%' && !is_group_separator(c) && !is_currency(c));
        is_number.then_some(Self {
            negative: minus_count == 1,
            digits,
            exponent,
            unit,
            may_be_a_word,
        })
    }

    /// The value if `mark` is the decimal mark, provided that any thousands are then properly grouped.
    pub fn parse_value(&self, mark: char) -> Option<f64> {
        let (whole, fraction) = self.digits.split_once(mark).unwrap_or((self.digits, ""));
        let groups: Vec<&str> = whole.split(|c: char| !c.is_ascii_digit()).collect();
        if let [first, middle @ .., last] = &groups[..] {
            // India groups in twos above the first thousand.
            let is_valid_grouping = (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3;
            if !is_valid_grouping {
                return None;
            }
        }
        let power = self
            .exponent
            .get(1..)
            .map_or(Ok(0), str::parse::<i32>)
            .ok()?;
        let power = power - if self.unit == "%" { 2 } else { 0 };
        let value = parse_plain(&format!("{}.{fraction}e{power}", groups.concat()))?;
        Some(if self.negative { -value } else { value })
    }
}

/// Whether the cell is a number under either decimal mark, and cannot be a word.
pub(super) fn is_number(cell: &str) -> bool {
    parse_plain(cell).is_some()
        || FormattedNumber::new(cell).is_some_and(|parts| {
            !parts.may_be_a_word && parts.parse_value('.').or(parts.parse_value(',')).is_some()
        })
}

/// The decimal mark that `cell` determines: `0.125` does, and `1.125` does not.
pub(super) fn infer_decimal_mark(cell: &str) -> Option<char> {
    let parts = cell
        .bytes()
        .any(|byte| byte == b'.' || byte == b',')
        .then(|| FormattedNumber::new(cell))??;
    match (parts.parse_value('.'), parts.parse_value(',')) {
        (Some(_), None) => Some('.'),
        (None, Some(_)) => Some(','),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_formatted_numbers() {
        for (cell, mark, value) in [
            ("1,234.5", '.', 1234.5),
            ("1.234,5", ',', 1234.5),
            ("1\u{a0}234,5", ',', 1234.5),
            ("12,34,567", '.', 1_234_567.0),
            ("1,5E-3", ',', 0.0015),
            ("−2.5", '.', -2.5),
            ("($1,200)", '.', -1200.0),
            ("-€3", '.', -3.0),
            ("7.25-", '.', -7.25),
            ("12.3%", '.', 0.123),
            ("7 mm", '.', 7.0),
            (",5", ',', 0.5),
        ] {
            assert_eq!(
                FormattedNumber::new(cell).and_then(|parts| parts.parse_value(mark)),
                Some(value),
                "{cell}"
            );
        }
    }

    #[test]
    fn other_text_is_not_a_number() {
        for cell in [
            "2024-01-02",
            "01.02.2024",
            "12:30",
            "about 5",
            "1st",
            "--1",
            ".",
            "1 2",
            "NaN",
            "1e999",
        ] {
            assert!(!is_number(cell), "{cell}");
        }
    }
}
