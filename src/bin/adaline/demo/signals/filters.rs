//! The classic applications of an adaptive filter: prediction, tone removal, system identification and line echo
//! cancellation.

use std::f32::consts::TAU;
use std::fmt::Write;

use adaline::adapt::{RuleName, RuleSettings};
use adaline::metrics::{compute_misalignment_db, difference, reduction_db};
use adaline::plot::{Figure, Panel};
use adaline::predict::{Predictor, remove_tones};
use adaline::reproduce::{Options, Response, learn};
use adaline::{Result, Weights};

use super::Outcome;
use super::synthesis::{add_signals, generate_noise, generate_speech};
use crate::predict::prediction::plot_prediction;
use crate::predict::tones::plot_tone_removal;
use crate::reproduce::plot_identification;

const RATE: u32 = 16_000;
const LINE_RATE: u32 = 8000;

pub fn predict_speech() -> Result<Outcome> {
    let signal = generate_speech(RATE, 2, 1);
    let mut prediction = vec![0.0; signal.len()];
    Predictor::new(1)?.process(&signal, &mut prediction)?;
    let gain_db = reduction_db(&signal, &difference(&signal, &prediction));
    Ok(Outcome {
        report: format!(
            "Linear prediction of speech with 32 taps: the prediction gain is {gain_db:.1} dB."
        ),
        figure: plot_prediction(Some(RATE), &signal, &prediction, gain_db),
    })
}

pub fn remove_hum() -> Result<Outcome> {
    let speech = generate_speech(RATE, 10, 2);
    let compute_sine = |n: usize, frequency_hz: usize| {
        (TAU * (n * frequency_hz % RATE as usize) as f32 / RATE as f32).sin()
    };
    let compute_tones =
        |n| 0.2 * compute_sine(n, 50) + 0.1 * compute_sine(n, 150) + 0.05 * compute_sine(n, 2750);
    let tones: Vec<f32> = (0..speech.len()).map(compute_tones).collect();
    let input = add_signals(&speech, &tones);
    let output = remove_tones(&input, RATE)?;
    let input_snr_db = reduction_db(&speech, &tones);
    let output_snr_db = reduction_db(&speech, &difference(&output, &speech));
    Ok(Outcome {
        report: format!(
            "Speech with mains hum and a whistle: the SNR rises from {input_snr_db:.1} to {output_snr_db:.1} dB."
        ),
        figure: plot_tone_removal(RATE, &input, &output),
    })
}

pub fn identify_room() -> Result<Outcome> {
    let input = generate_speech(RATE, 7, 3);
    let noise = generate_noise(200, 0.15, 4);
    let room = Response {
        taps: Weights::from_fn(1, noise.len(), |_, n| noise[n] * (n as f32 / -50.0).exp()),
        delay: 4000,
    };
    let target = add_signals(
        &room.apply(&input, input.len()),
        &generate_noise(input.len(), 1e-5, 5),
    );
    let result = learn(&input, &target, Options::default())?;
    let true_taps = room.apply(&[1.0], 8000);
    let estimated_taps = result.response.apply(&[1.0], 8000);
    Ok(Outcome {
        report: format!(
            "A 200-tap room response with a delay of 250 ms, identified from 7 s of speech: \
             the MSE is {:.1} dB below the target, and the misalignment is {:.1} dB.",
            result.match_db,
            compute_misalignment_db(&true_taps, &estimated_taps)
        ),
        figure: plot_identification(Some(RATE), &target, &result),
    })
}

/// The hybrid between a two-wire line and a four-wire trunk reflects the far-end signal. Its echo path is sparse: a few
/// milliseconds of ringing after a bulk delay.
pub fn cancel_line_echo() -> Result<Outcome> {
    const TAP_COUNT: usize = 512;
    let compute_ringing =
        |n: f32| 0.25 * (-n / 8.0).exp() * ((0.9 * n).sin() + 0.5 * (2.1 * n).sin());
    let echo_path = Response {
        taps: Weights::from_fn(1, TAP_COUNT, |_, tap| {
            (tap.checked_sub(160)).map_or(0.0, |n| compute_ringing(n as f32))
        }),
        delay: 0,
    };
    let far_end = generate_speech(LINE_RATE, 6, 6);
    let echo = echo_path.apply(&far_end, far_end.len());
    let desired = add_signals(&echo, &generate_noise(far_end.len(), 1e-4, 7));
    let mut report = String::from(
        "ERLE in dB for a hybrid with a delay of 20 ms, at 8 kHz:\n               second 2  second 6\n",
    );
    let mut erle_panel = Panel::new("Echo return loss enhancement").axes("seconds", "dB");
    for (label, name, step_size) in [
        ("nlms", RuleName::Nlms, Some(0.5)),
        ("proportionate", RuleName::Proportionate, Some(0.5)),
        ("affine", RuleName::Affine, Some(0.5)),
        ("block", RuleName::Block, None),
    ] {
        let settings = RuleSettings {
            step_size,
            ..RuleSettings::default()
        };
        let mut filter = settings.to_method(name)?.build(TAP_COUNT)?;
        let mut estimate = vec![0.0; far_end.len()];
        filter.process(&far_end, &desired, &mut estimate)?;
        let residual = difference(&echo, &estimate);
        let compute_erles_db = |window: u32| -> Vec<f64> {
            echo.chunks(window as usize)
                .zip(residual.chunks(window as usize))
                .map(|(echo, residual)| reduction_db(echo, residual))
                .collect()
        };
        let erles_db = compute_erles_db(LINE_RATE);
        _ = writeln!(report, "{label:<14}{:9.1}{:10.1}", erles_db[1], erles_db[5]);
        let times_s = (1..).map(|quarter| f64::from(quarter) / 4.0);
        erle_panel = erle_panel.line(label, times_s.zip(compute_erles_db(LINE_RATE / 4)));
    }
    let times_ms = (0..).map(|n| 1e3 * f64::from(n) / f64::from(LINE_RATE));
    let taps = echo_path.taps.as_slice().iter().map(|&tap| tap.into());
    let path_panel = Panel::new("Echo path").axes("ms", "weight");
    let figure = Figure::new("The proportionate rule converges fastest on a sparse echo path")
        .panel(path_panel.line("", times_ms.zip(taps)))
        .panel(erle_panel);
    Ok(Outcome { report, figure })
}
