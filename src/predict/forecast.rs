//! Forecasts measurements, which unlike audio may have an offset, a trend and a long seasonal period.

use num_traits::AsPrimitive;

use super::{add_offset, continue_signal, remove_offset};

const TAP_COUNTS: [usize; 4] = [2, 12, 32, 128];
/// Each model is backtested from this many forecast origins.
const BACKTEST_COUNT: usize = 8;

/// An autoregressive model of the values or of their first differences.
#[derive(Clone, Copy)]
struct Model {
    taps: usize,
    is_differenced: bool,
}

/// Returns the next `count` values of `series`, which is `f32` or `f64`. It fits an AR model to either the values or
/// their first differences, of order `taps` or else 2, 12, 32 or 128, whichever has the lowest MSE in a backtest.
#[doc(alias = "ARIMA")]
pub fn forecast<T>(series: &[T], taps: Option<usize>, count: usize) -> Vec<T>
where
    T: AsPrimitive<f64>,
    f64: AsPrimitive<T>,
{
    let series: Vec<f64> = series.iter().map(|value| value.as_()).collect();
    let tap_counts = taps.map_or(TAP_COUNTS.to_vec(), |taps| vec![taps]);
    let best = tap_counts
        .into_iter()
        .flat_map(|taps| {
            [false, true].map(|is_differenced| Model {
                taps,
                is_differenced,
            })
        })
        .map(|model| (model.compute_backtest_error(&series, count), model))
        .min_by(|(a, _), (b, _)| a.total_cmp(b));
    let values = best.map_or_else(Vec::new, |(_, model)| model.extrapolate(&series, count));
    values.into_iter().map(AsPrimitive::as_).collect()
}

impl Model {
    /// The summed squared error of forecasts of up to `count` values, from origins in the second half of `series`.
    fn compute_backtest_error(self, series: &[f64], count: usize) -> f64 {
        let horizon = count.min(series.len() / 8);
        let stride = (horizon / 2).max(series.len() / 64).max(1);
        let origins = (series.len() / 2..=series.len() - horizon).rev();
        origins
            .step_by(stride)
            .take(BACKTEST_COUNT)
            .flat_map(|origin| {
                let predicted = self.extrapolate(&series[..origin], horizon);
                predicted.into_iter().zip(&series[origin..])
            })
            .map(|(predicted, actual)| (predicted - actual).powi(2))
            .sum()
    }

    fn extrapolate(self, series: &[f64], count: usize) -> Vec<f64> {
        let Some(&last) = series.last().filter(|_| self.is_differenced) else {
            return extrapolate_about_mean(series, self.taps, count);
        };
        let differences: Vec<f64> = series.array_windows().map(|[a, b]| b - a).collect();
        let mut values = extrapolate_about_mean(&differences, self.taps, count);
        let mut level = last;
        for value in &mut values {
            level += *value;
            *value = level;
        }
        values
    }
}

fn extrapolate_about_mean(series: &[f64], taps: usize, count: usize) -> Vec<f64> {
    let mean = series.iter().sum::<f64>() / series.len().max(1) as f64;
    let deviations = continue_signal(&remove_offset(series, mean), taps, count);
    add_offset(&deviations, mean)
}
