//! A linear or logarithmic axis that is scaled to its data.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

#[derive(Clone)]
pub(super) struct Axis {
    range: Range<f64>,
    is_logarithmic: bool,
}

impl Axis {
    /// Creates an axis that spans the plottable `values`, extended at each end by the ratio `margin` of that span.
    pub fn fit_values(
        values: impl IntoIterator<Item = f64>,
        is_logarithmic: bool,
        margin: f64,
    ) -> Self {
        let axis = Self {
            range: 0.0..1.0,
            is_logarithmic,
        };
        let transformed = values
            .into_iter()
            .map(|value| axis.transform(value))
            .filter(|value| value.is_finite());
        let (low, high) = transformed.fold((f64::MAX, f64::MIN), |(low, high), value| {
            (low.min(value), high.max(value))
        });
        let (low, high) = if low > high {
            (0.0, 1.0)
        } else {
            (low.max(-1e300), high.min(1e300))
        };
        let is_flat = high - low <= (1e-12 * high.abs()).max(1e-290);
        let padding = if is_flat {
            (0.1 * high.abs()).max(0.5)
        } else {
            margin * (high - low)
        };
        let invert = |value: f64| {
            if is_logarithmic {
                value.clamp(-700.0, 700.0).exp()
            } else {
                value
            }
        };
        Self {
            range: invert(low - padding)..invert(high + padding),
            is_logarithmic,
        }
    }

    fn transform(&self, value: f64) -> f64 {
        if self.is_logarithmic {
            value.ln()
        } else {
            value
        }
    }

    /// The position of `value` on the axis, from 0 to 1. It is not finite if the value cannot be plotted.
    pub fn normalize(&self, value: f64) -> f64 {
        let start = self.transform(self.range.start);
        (self.transform(value) - start) / (self.transform(self.range.end) - start)
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.normalize(*value).clamp(0.0, 1.0) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let (Range { start, end }, max_count) = (self.range(), hint.max_num_points());
        if !self.is_logarithmic || end < 10.0 * start {
            return compute_ticks(start, end, max_count, 0.0);
        }
        let decades = compute_ticks(start.log10().floor(), end.log10(), max_count, 1.0);
        let multiples: &[f64] = if 3.0 * (end / start).log10() <= max_count as f64 {
            &[1.0, 2.0, 5.0]
        } else {
            &[1.0]
        };
        let candidates = decades.iter().flat_map(|&decade| {
            multiples
                .iter()
                .map(move |multiple| multiple * 10f64.powf(decade))
        });
        candidates
            .filter(|&tick| (-1e-9..=1.0 + 1e-9).contains(&self.normalize(tick)))
            .collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

/// At most about `max_count` round values from `start` to `end`. plotters' own search does not terminate on some narrow
/// ranges.
fn compute_ticks(start: f64, end: f64, max_count: usize, min_step: f64) -> Vec<f64> {
    let raw_step = ((end - start) / max_count as f64).max(min_step);
    let decade = 10f64.powf(raw_step.log10().floor());
    let step = decade
        * [1.0, 2.0, 5.0]
            .into_iter()
            .find(|multiple| multiple * decade >= raw_step)
            .unwrap_or(10.0);
    let first = (start / step - 1e-9).ceil();
    (0..=max_count)
        .map(|n| (first + n as f64) * step)
        .filter(|&tick| tick <= end + 1e-9 * step)
        .collect()
}

impl ValueFormatter<f64> for Axis {
    fn format(value: &f64) -> String {
        // Rounding removes accumulated error, as in 0.30000000000000004, and adding 0 converts −0 to 0.
        let value = format!("{value:.12e}").parse().unwrap_or(*value) + 0.0;
        let is_short = value == 0.0 || (1e-3..1e6).contains(&value.abs());
        if is_short {
            format!("{value}")
        } else {
            format!("{value:e}")
        }
        .replace('-', "−")
    }
}
