//! `adaline predict --residual`: removes mains hum and other stationary tones.

use adaline::Result;
use adaline::metrics::ratio_db;
use adaline::plot::Figure;
use adaline::predict::separate_tones;
use serde_json::json;

use super::{Args, sum_centered_energies, write_results};
use crate::signals::charts::Charts;
use crate::signals::{Report, Signals};

/// The text report lists at most this number of tones.
const MAX_LISTED_COUNT: usize = 10;

pub fn run(args: &Args, input: &Signals, rate: u32) -> Result<()> {
    let results = input
        .channels
        .iter()
        .map(|signal| separate_tones(signal, rate));
    let (outputs, tone_lists): (Vec<_>, Vec<_>) = results.collect::<Result<_>>()?;
    let gain_db = ratio_db(
        sum_centered_energies(&input.channels, 0),
        sum_centered_energies(&outputs, 0),
    );
    let longest_list = tone_lists.iter().max_by_key(|tones| tones.len());
    let tones = longest_list.into_iter().flatten();
    let frequencies_hz: Vec<f64> = tones.map(|tone| tone.frequency_hz).collect();
    let report = Report {
        text: format!(
            "Prediction gain: {gain_db:.2} dB, from stationary tones alone\n{}",
            describe_tones(&frequencies_hz)
        ),
        json: json!({ "prediction_gain_db": gain_db, "tones_hz": frequencies_hz }),
        figure: args
            .reporting
            .create_figure(|| plot_tone_removal(rate, &input.channels[0], &outputs[0])),
    };
    let output = input
        .with_channels("residual", outputs)
        .with_offsets(&input.offsets);
    write_results(args, &output, report)
}

fn describe_tones(frequencies_hz: &[f64]) -> String {
    let listed: Vec<String> = frequencies_hz
        .iter()
        .take(MAX_LISTED_COUNT)
        .map(|frequency_hz| format!("{frequency_hz:.1}"))
        .collect();
    let list = listed.join(", ");
    match frequencies_hz.len() {
        0 => "No stationary tone was detected, so nothing was removed".into(),
        1..=MAX_LISTED_COUNT => format!("Removed {list} Hz"),
        count => format!("Removed {list} Hz, and {} more", count - MAX_LISTED_COUNT),
    }
}

pub fn plot_tone_removal(rate: u32, input: &[f32], output: &[f32]) -> Figure {
    let charts = Charts { rate: Some(rate) };
    let signals = [("input", input), ("output", output)];
    Figure::new("Tone removal notches the spectral peaks and preserves the rest")
        .panel(charts.plot_spectra(&signals))
        .panel(charts.plot_levels("Level", &signals))
        .panel(charts.plot_waveforms(&signals))
}
