//! `adaline predict --continue`: extrapolates audio, or forecasts a table's column.

use adaline::io::table::ColumnSignal;
use adaline::metrics::remove_mean;
use adaline::plot::Figure;
use adaline::predict::{Predictor, continue_signal, forecast, remove_offset};
use adaline::{Error, Result};
use serde_json::json;

use super::{Args, write_results};
use crate::signals::charts::Charts;
use crate::signals::{Report, Signals, Source, format_sample_count, is_table_output, write_table};

/// The default filter for audio spans this fraction of a second.
const AUDIO_FILTER_LENGTH_S: f64 = 1.0 / 16.0;

/// `length` is in seconds, or in rows if `source` has no rate.
pub fn run(args: &Args, source: Source, length: f64) -> Result<()> {
    let charts = Charts { rate: source.rate };
    let count = (length * charts.samples_per_unit()).round() as usize;
    if count == 0 {
        return Err(Error::Invalid(format!(
            "--continue must be at least one sample long, not {length}"
        )));
    }
    let stated_length = source.frames.unwrap_or(0) as usize;
    Signals::check_size(stated_length.saturating_add(count), source.names.len())?;
    let continuation = Continuation {
        args,
        charts,
        count,
    };
    match source.table_columns() {
        Some(columns) => continuation.forecast_table(&source, columns),
        None => continuation.extend_audio(Signals::read(source)?),
    }
}

struct Continuation<'a> {
    args: &'a Args,
    charts: Charts,
    /// The number of samples to append.
    count: usize,
}

impl Continuation<'_> {
    fn extend_audio(&self, mut signals: Signals) -> Result<()> {
        Signals::check_size(
            signals.frames().saturating_add(self.count),
            signals.channels.len(),
        )?;
        let default_taps = (AUDIO_FILTER_LENGTH_S * self.charts.samples_per_unit()) as usize;
        let taps = self
            .args
            .taps
            .unwrap_or(default_taps.max(Predictor::DEFAULT_TAPS));
        let extrapolate = |signal: &[f32], count| -> Vec<f32> {
            let (deviations, mean) = remove_mean(signal);
            let continuation = continue_signal(&deviations, taps, count);
            continuation
                .into_iter()
                .map(|sample| sample + mean)
                .collect()
        };
        let mut report = self.create_report(&signals.channels[0], extrapolate);
        for signal in &mut signals.channels {
            signal.extend(extrapolate(signal, self.count));
        }
        report.figure = self.draw_figure(&signals.channels[0], taps);
        write_results(self.args, &signals, report)
    }

    /// Works in `f64`, so that the input rows are written unchanged.
    fn forecast_table(&self, source: &Source, columns: &[ColumnSignal]) -> Result<()> {
        let extrapolate = |series: &[f64], count| forecast(series, self.args.taps, count);
        let extend_column = |column: &ColumnSignal| {
            // Missing values at the end are forecast too.
            let observed = &column.values[..column.observed_length];
            let count = column.values.len() - observed.len() + self.count;
            [observed, &extrapolate(observed, count)].concat()
        };
        let extended: Vec<Vec<f64>> = columns.iter().map(extend_column).collect();
        let mut report =
            self.create_report(&extended[0][..columns[0].observed_length], extrapolate);
        report.figure = self.draw_figure(
            &extended[0],
            self.args.taps.unwrap_or(Predictor::DEFAULT_TAPS),
        );
        if let Some(path) = &self.args.output
            && is_table_output(path, None)
        {
            write_table(path, &source.names, &extended)?;
            return self
                .args
                .reporting
                .write_report(report, &[&self.args.output]);
        }
        let channels = extended.iter().zip(&source.offsets);
        let signals = Signals {
            names: source.names.clone(),
            channels: channels
                .map(|(values, &offset)| remove_offset(values, offset))
                .collect(),
            offsets: source.offsets.clone(),
            rate: source.rate,
            encoding: None,
        };
        write_results(self.args, &signals, report)
    }

    /// Backtests `extrapolate` on the end of `signal`, against repeating the last value.
    fn create_report<T: Copy + Into<f64>>(
        &self,
        signal: &[T],
        extrapolate: impl Fn(&[T], usize) -> Vec<T>,
    ) -> Report {
        let mut text = format!("Continued for {}", format_sample_count(self.count as i64));
        let mut json = json!({ "continued_samples": self.count });
        let (past, held_out) = signal.split_at(signal.len() - self.count.min(signal.len() / 4));
        if let Some(&last) = past.last().filter(|_| !held_out.is_empty()) {
            let error = compute_rms_error(held_out, &extrapolate(past, held_out.len()));
            let last_value_error = compute_rms_error(held_out, &vec![last; held_out.len()]);
            text += &format!(
                "\nBacktest on the last {}: RMS error {error:.4}; last-value predictor: {last_value_error:.4}",
                format_sample_count(held_out.len() as i64)
            );
            json["trial"] = json!({
                "samples": held_out.len(), "rms_error": error, "last_value_rms_error": last_value_error,
            });
        }
        Report {
            text,
            json,
            figure: None,
        }
    }

    /// `extended` is the input followed by its continuation.
    fn draw_figure<T: Copy + Into<f64>>(&self, extended: &[T], taps: usize) -> Option<Figure> {
        self.args.reporting.create_figure(|| {
            let input_length = extended.len() - self.count;
            let start = input_length.saturating_sub(self.count.max(4 * taps));
            let get_point = |index: usize| {
                (
                    index as f64 / self.charts.samples_per_unit(),
                    extended[index].into(),
                )
            };
            let panel = self
                .charts
                .create_time_panel("", "value")
                .line("input", (start..input_length).map(get_point))
                .line(
                    "continuation",
                    (input_length - 1..extended.len()).map(get_point),
                );
            Figure::new("Extrapolation by an autoregressive model").panel(panel)
        })
    }
}

fn compute_rms_error<T: Copy + Into<f64>>(actual: &[T], predicted: &[T]) -> f64 {
    let squared_errors = actual
        .iter()
        .zip(predicted)
        .map(|(&actual, &predicted)| (actual.into() - predicted.into()).powi(2));
    (squared_errors.sum::<f64>() / actual.len() as f64).sqrt()
}
