//! Sort keys for dates and times of day: `2024-03-01T12:00Z`, `1/3/24`, `Mar 2024`, `2024Q1`, `9:30 PM`.

pub(super) const SECONDS_PER_HOUR: f64 = 3600.0;
pub(super) const SECONDS_PER_DAY: f64 = 24.0 * SECONDS_PER_HOUR;

const MONTH_NAMES: &str =
    "january february march april may june july august september october november december";
const WEEKDAY_NAMES: &str = "monday tuesday wednesday thursday friday saturday sunday";
const IGNORED_WORDS: &str = "t st nd rd th at 年 月 日";
/// Letters that precede the number of a quarter, week or month.
const PERIOD_MARKERS: &str = "q w m";
const MAX_PERIOD: u32 = 53;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Year,
    Month,
    Day,
}

/// The order of a date's numbers, where the text does not determine it.
pub(super) type FieldOrder = [Field; 3];

pub(super) const YEAR_FIRST: FieldOrder = [Field::Year, Field::Month, Field::Day];
pub(super) const FIELD_ORDERS: [FieldOrder; 3] = [
    YEAR_FIRST,
    [Field::Day, Field::Month, Field::Year],
    [Field::Month, Field::Day, Field::Year],
];

#[derive(Clone, Copy)]
pub(super) struct Timestamp {
    /// Increases with time. Within one day, differences are in seconds.
    pub sort_key: f64,
    /// Without a four-digit year, `sort_key` can wrap around.
    pub has_full_year: bool,
}

impl Timestamp {
    pub fn parse(cell: &str, field_order: FieldOrder) -> Option<Self> {
        let time_start = cell.find(':').map(|colon| {
            let prefix = cell[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
            prefix.len()
        });
        let seconds = match time_start {
            Some(start) => parse_time_of_day(&cell[start..])?,
            None => 0.0,
        };
        let date = DateTokens::parse(&cell[..time_start.unwrap_or(cell.len())])?;
        if time_start.is_none() && !date.is_date() {
            return None;
        }
        Some(Self {
            sort_key: f64::from(date.compute_day_key(field_order)?) * SECONDS_PER_DAY + seconds,
            has_full_year: date.year.is_some(),
        })
    }
}

/// Whether `cell` is a date or time in any field order.
pub(super) fn is_timestamp(cell: &str) -> bool {
    FIELD_ORDERS
        .iter()
        .any(|&order| Timestamp::parse(cell, order).is_some())
}

#[derive(Default)]
struct DateTokens {
    /// A four-digit year.
    year: Option<u32>,
    is_year_first: bool,
    /// A month given by name.
    month: Option<u32>,
    has_period_marker: bool,
    /// The numbers of one or two digits.
    numbers: [u32; 3],
    number_count: usize,
}

impl DateTokens {
    fn parse(mut text: &str) -> Option<Self> {
        let mut date = Self::default();
        while let Some(start) = text.find(char::is_alphanumeric) {
            text = &text[start..];
            let is_number = text.as_bytes()[0].is_ascii_digit();
            let end = text.find(|c: char| !c.is_alphanumeric() || c.is_ascii_digit() != is_number);
            let (token, remainder) = text.split_at(end.unwrap_or(text.len()));
            if is_number {
                date.push_number(token)?;
            } else {
                date.push_word(token)?;
            }
            text = remainder;
        }
        Some(date)
    }

    fn push_number(&mut self, digits: &str) -> Option<()> {
        let number = digits.parse().ok()?;
        match digits.len() {
            1 | 2 => {
                *self.numbers.get_mut(self.number_count)? = number;
                self.number_count += 1;
            }
            4 if self.year.is_none() && (1000..3000).contains(&number) => {
                self.year = Some(number);
                self.is_year_first = self.number_count == 0;
            }
            _ => return None,
        }
        Some(())
    }

    fn push_word(&mut self, word: &str) -> Option<()> {
        let is_equal = |name: &str| name.eq_ignore_ascii_case(word);
        let is_abbreviation =
            |name: &str| word.len() >= 3 && name.get(..word.len()).is_some_and(is_equal);
        if IGNORED_WORDS.split(' ').any(is_equal) {
            return Some(());
        }
        if let Some(index) = MONTH_NAMES.split(' ').position(is_abbreviation) {
            self.month = Some(index as u32 + 1);
        } else if PERIOD_MARKERS.split(' ').any(is_equal) {
            self.has_period_marker = true;
        } else if !WEEKDAY_NAMES.split(' ').any(is_abbreviation) {
            return None;
        }
        Some(())
    }

    /// Excludes numbers, ranges and fractions, such as `2024`, `10-20` and `1/2`.
    fn is_date(&self) -> bool {
        self.month.is_some()
            || self.number_count == 3
            || self.year.is_some() && self.number_count > 0
    }

    /// A number that increases with the date, or `None` if a field is out of range.
    fn compute_day_key(&self, field_order: FieldOrder) -> Option<u32> {
        let field_order = if self.is_year_first {
            YEAR_FIRST
        } else {
            field_order
        };
        let field_count = self.number_count
            + usize::from(self.year.is_some())
            + usize::from(self.month.is_some());
        let has_year = self.year.is_some() || field_order == YEAR_FIRST;
        let mut year = self.year;
        let mut month = self.month;
        let mut day = None;
        let mut numbers = self.numbers[..self.number_count].iter().copied();
        for field in field_order {
            match field {
                Field::Year if field_count == 3 || has_year => {
                    year = year.or_else(|| numbers.next())
                }
                Field::Month => month = month.or_else(|| numbers.next()),
                Field::Day if field_count == 3 || !has_year => day = numbers.next(),
                _ => {}
            }
        }
        let month = month.unwrap_or(1);
        let day = day.unwrap_or(1);
        let max_month = if self.has_period_marker {
            MAX_PERIOD
        } else {
            12
        };
        let is_valid =
            numbers.next().is_none() && (1..=max_month).contains(&month) && (1..=31).contains(&day);
        is_valid.then(|| (year.unwrap_or(0) * max_month + month) * 31 + day)
    }
}

/// Seconds since midnight of `h:m[:s]`, with an optional `AM`, `PM` or UTC offset.
fn parse_time_of_day(text: &str) -> Option<f64> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.');
    let (clock, suffix) = text.split_at(end.unwrap_or(text.len()));
    let mut seconds = 0.0;
    for (field, unit_s) in clock.split(':').zip([SECONDS_PER_HOUR, 60.0, 1.0]) {
        seconds += super::number::parse_plain(field)? * unit_s;
    }
    let half_day_s = SECONDS_PER_DAY / 2.0;
    Some(match suffix.trim_start().as_bytes() {
        [b'a' | b'A', b'm' | b'M' | b'.', ..] => seconds % half_day_s,
        [b'p' | b'P', b'm' | b'M' | b'.', ..] => seconds % half_day_s + half_day_s,
        [b'+', offset @ ..] => seconds - parse_utc_offset(offset),
        [b'-', offset @ ..] => seconds + parse_utc_offset(offset),
        _ => seconds,
    })
}

/// Seconds in `hh`, `hhmm` or `hh:mm`.
fn parse_utc_offset(text: &[u8]) -> f64 {
    let digits = text.iter().filter(|byte| byte.is_ascii_digit());
    digits
        .zip([36_000.0, 3600.0, 600.0, 60.0])
        .map(|(digit, unit_s)| f64::from(digit - b'0') * unit_s)
        .sum()
}
