//! `adaline predict` on a file: adaptive linear prediction of each channel.

use std::fmt::Write;

use adaline::adapt::stable_step_size;
use adaline::metrics::{compute_error_energy, difference, ratio_db};
use adaline::plot::Figure;
use adaline::predict::Predictor;
use adaline::{Error, Result};
use indicatif::ProgressBar;
use serde_json::json;

use super::{Args, sum_centered_energies, write_results};
use crate::progress;
use crate::signals::charts::Charts;
use crate::signals::{Report, Signals, format_sample_count};

/// Samples between updates of the progress bar.
const CHUNK_SAMPLES: usize = 1 << 16;
/// The default order is limited so that a short signal has at least this number of samples per tap.
const MIN_SAMPLES_PER_TAP: usize = 20;
/// The prediction gain excludes the initial convergence: this number of filter lengths.
const WARM_UP_FILTER_LENGTHS: usize = 4;

pub fn run(args: &Args, input: &Signals) -> Result<()> {
    let default_taps = (input.frames() / MIN_SAMPLES_PER_TAP).clamp(1, Predictor::DEFAULT_TAPS);
    let taps = args.taps.unwrap_or(default_taps);
    let bar = progress::create_bar((input.frames() * input.channels.len()) as u64);
    let mut predictions = Vec::new();
    let mut coefficients = Vec::new();
    for signal in &input.channels {
        let mut predictor = args.create_predictor(signal, taps)?;
        predictions.push(predict_channel(&mut predictor, signal, taps, &bar)?);
        coefficients.push(predictor.ar_coefficients());
    }
    drop(bar);

    let mut report = create_report(args, input, &predictions, taps);
    if args.coefficients {
        add_coefficients(&mut report, &coefficients);
    }
    let output = if args.residual {
        input.subtract("residual", predictions)
    } else {
        input
            .with_channels("prediction", predictions)
            .with_offsets(&input.offsets)
    };
    write_results(args, &output, report)
}

fn predict_channel(
    predictor: &mut Predictor,
    signal: &[f32],
    taps: usize,
    bar: &ProgressBar,
) -> Result<Vec<f32>> {
    let mut prediction = vec![0.0; signal.len()];
    let chunks = signal.chunks(CHUNK_SAMPLES);
    for (chunk, prediction) in chunks.zip(prediction.chunks_mut(CHUNK_SAMPLES)) {
        predictor
            .process(chunk, prediction)
            .map_err(|error| match error {
                // A later chunk may have more energy than this one.
                Error::Diverged { step_size, .. } => Error::Diverged {
                    step_size,
                    stable_step_size: stable_step_size(signal, taps),
                },
                other => other,
            })?;
        bar.inc(chunk.len() as u64);
    }
    Ok(prediction)
}

fn create_report(args: &Args, input: &Signals, predictions: &[Vec<f32>], taps: usize) -> Report {
    let ahead = args.horizon_samples();
    let start = (WARM_UP_FILTER_LENGTHS * taps + ahead).min(input.frames() / 2);
    let mut error_energy = 0.0;
    let mut last_value_error_energy = 0.0;
    for (signal, prediction) in input.channels.iter().zip(predictions) {
        error_energy += compute_error_energy(&signal[start..], &prediction[start..]);
        let start = start.max(ahead);
        let actual = signal.get(start..).unwrap_or_default();
        last_value_error_energy += compute_error_energy(actual, &signal[start - ahead..]);
    }
    let signal_energy = sum_centered_energies(&input.channels, start);
    let gain_db = ratio_db(signal_energy, error_energy);
    let last_value_gain_db = ratio_db(signal_energy, last_value_error_energy);
    Report {
        text: format!(
            "Prediction gain: {gain_db:.2} dB, {} ahead with {taps} taps\n\
             Gain of the last-value predictor: {last_value_gain_db:.2} dB",
            format_sample_count(ahead as i64)
        ),
        json: json!({
            "prediction_gain_db": gain_db, "last_value_gain_db": last_value_gain_db, "ahead": ahead, "taps": taps,
        }),
        figure: args.reporting.create_figure(|| {
            plot_prediction(input.rate, &input.channels[0], &predictions[0], gain_db)
        }),
    }
}

/// `coefficients` has one element per channel.
fn add_coefficients(report: &mut Report, coefficients: &[Vec<f32>]) {
    report.json["ar_coefficients"] = json!(coefficients);
    for (index, channel) in coefficients.iter().enumerate() {
        report.text += "\nAR coefficients";
        if coefficients.len() > 1 {
            _ = write!(report.text, " of channel {}", index + 1);
        }
        report.text += ":";
        for coefficient in channel {
            _ = write!(report.text, " {coefficient:.6}");
        }
    }
}

pub fn plot_prediction(
    rate: Option<u32>,
    signal: &[f32],
    prediction: &[f32],
    gain_db: f64,
) -> Figure {
    let charts = Charts { rate };
    let error = difference(signal, prediction);
    let signals = [
        ("signal", signal),
        ("error", &error),
        ("prediction", prediction),
    ];
    Figure::new(format!("Linear prediction with a gain of {gain_db:.1} dB"))
        .panel(charts.plot_waveforms(&signals))
        .panel(charts.plot_levels("Level", &signals[..2]))
        .panel(charts.plot_spectra(&signals[..2]))
}
