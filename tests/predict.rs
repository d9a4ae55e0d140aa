//! Prediction, tone removal and continuation.

#[path = "common/allocation.rs"]
mod allocation;
mod common;

use std::f64::consts::TAU;

use adaline::adapt::Rule;
use adaline::metrics::{difference, reduction_db};
use adaline::predict::{Predictor, ToneRemover, continue_signal, forecast, remove_tones};
use allocation::assert_no_alloc;
use common::{add_signals, convolve, generate_noise, generate_speech};

/// `x(n) = Σ aₖ·x(n − 1 − k) + innovation(n)`
fn generate_ar_process(coefficients: &[f32], innovation: &[f32]) -> Vec<f32> {
    let mut signal: Vec<f32> = Vec::new();
    for sample in innovation {
        signal.push(
            sample
                + coefficients
                    .iter()
                    .zip(signal.iter().rev())
                    .map(|(a, x)| a * x)
                    .sum::<f32>(),
        );
    }
    signal
}

fn generate_tones(frequencies_hz: &[f64], amplitude: f64, length: usize) -> Vec<f32> {
    (0..length)
        .map(|n| {
            frequencies_hz
                .iter()
                .map(|frequency_hz| {
                    (amplitude * (TAU * frequency_hz * n as f64 / 16e3).sin()) as f32
                })
                .sum()
        })
        .collect()
}

fn run_predictor(mut predictor: Predictor, signal: &[f32]) -> Vec<f32> {
    let mut prediction = vec![0.0; signal.len()];
    assert_no_alloc(|| predictor.process(signal, &mut prediction)).unwrap();
    prediction
}

#[test]
fn prediction_gain_is_within_half_a_decibel_below_theory() {
    for coefficients in [
        &[][..],
        &[0.9],
        &[1.6, -0.8],
        &[2.7607, -3.8106, 2.6535, -0.9238],
    ] {
        for (ahead, level) in [(1, 1e-6), (1, 1e-2), (1, 1e3), (3, 1e-2), (20, 1e-2)] {
            let innovation = generate_noise(80_000, level, ahead as u64);
            let signal = generate_ar_process(coefficients, &innovation);
            // The error of the optimal predictor is the contribution of the last `ahead` innovations.
            let mut impulse = vec![0.0; ahead];
            impulse[0] = 1.0;
            let optimal_error = convolve(&innovation, &generate_ar_process(coefficients, &impulse));
            let error = difference(
                &signal,
                &run_predictor(Predictor::new(ahead).unwrap(), &signal),
            );
            let shortfall_db = reduction_db(&error[128..], &optimal_error[128..]);
            println!(
                "{coefficients:?}, {ahead} ahead, level {level}: {shortfall_db:.2} dB below theory"
            );
            assert!((0.0..0.5).contains(&shortfall_db));
        }
    }
}

#[test]
fn prediction_is_causal_for_each_horizon() {
    let signal = generate_speech(16_000, 0.3, 1);
    let changed = [&signal[..3000], &generate_noise(1800, 0.1, 2)].concat();
    for ahead in [1, 2, 300] {
        let [a, b] = [&signal, &changed].map(|signal| {
            run_predictor(
                Predictor::with_rule(ahead, 16, Rule::default()).unwrap(),
                signal,
            )
        });
        assert_eq!(a[..3000 + ahead], b[..3000 + ahead]);
        assert_ne!(a[3000 + ahead], b[3000 + ahead]);
    }
}

#[test]
fn tone_removal_removes_hum_and_preserves_speech() {
    let clean = generate_speech(16_000, 10.0, 3);
    let noisy = add_signals(
        &clean,
        &generate_tones(&[50.02, 150.06, 1234.5], 0.1, clean.len()),
    );
    let output = remove_tones(&noisy, 16_000).unwrap();
    for range in [0..16_000, 0..160_000, 144_000..160_000] {
        let snr_db = reduction_db(&clean[range.clone()], &difference(&output, &clean)[range]);
        assert!(snr_db > 23.0, "{snr_db}");
    }
    let toneless_snr_db = reduction_db(
        &clean,
        &difference(&remove_tones(&clean, 16_000).unwrap(), &clean),
    );
    assert!(toneless_snr_db > 45.0, "{toneless_snr_db}");

    let mut remover = ToneRemover::new(16_000).unwrap();
    let mut streamed = vec![0.0; clean.len()];
    assert_no_alloc(|| remover.process(&noisy, &mut streamed)).unwrap();
    assert!(reduction_db(&clean[80_000..], &difference(&streamed, &clean)[80_000..]) > 12.0);
}

#[test]
fn continuation_of_a_chord_keeps_its_phase() {
    let chord = generate_tones(&[220.0, 277.18, 329.63, 440.0], 0.1, 24_000);
    let continuation = continue_signal(&chord[..8000], 1000, 16_000);
    assert!(reduction_db(&chord[8000..], &difference(&chord[8000..], &continuation)) > 30.0);
}

#[test]
fn continuation_is_bounded_for_any_signal() {
    let growing_tone: Vec<f32> = generate_tones(&[300.0], 1e-3, 4000)
        .iter()
        .zip(0..)
        .map(|(x, n)| x * 1.001f32.powi(n))
        .collect();
    for signal in [
        growing_tone,
        generate_speech(16_000, 0.43, 4),
        generate_noise(50, 0.1, 5),
        vec![0.25; 999],
        vec![0.0; 99],
        vec![0.1],
        vec![],
    ] {
        let peak = signal
            .iter()
            .fold(0.0, |peak, sample| sample.abs().max(peak));
        let continuation = continue_signal(&signal, 400, 50_000);
        assert_eq!(continuation.len(), 50_000);
        assert!(
            continuation.iter().all(|sample| sample.abs() <= 2.0 * peak),
            "{} samples",
            signal.len()
        );
    }
}

#[test]
fn tone_removal_tracks_a_drifting_mains_frequency() {
    let clean = generate_speech(8000, 50.0, 6);
    let level = (adaline::metrics::energy(&clean) / clean.len() as f64).sqrt();
    let compute_hum = |n: usize| {
        let seconds = n as f64 / 8000.0;
        let phase = TAU * 59.97 * seconds + 0.02 * 9.0 * (TAU * seconds / 9.0).sin();
        (1..=9)
            .map(|k| level * (2.0f64 / 9.0).sqrt() * (f64::from(k) * (phase + 1.0)).sin())
            .sum::<f64>() as f32
    };
    let noisy = add_signals(
        &clean,
        &(0..clean.len()).map(compute_hum).collect::<Vec<_>>(),
    );
    let snr_db = reduction_db(
        &clean,
        &difference(&remove_tones(&noisy, 8000).unwrap(), &clean),
    );
    assert!(snr_db > 23.0, "{snr_db}");
}

#[test]
fn tone_removal_preserves_a_periodic_heartbeat() {
    let compute_pulse = |n: usize| (-((n % 301) as f32 - 100.0).powi(2) / 30.0).exp() + 5.0;
    let ecg = add_signals(
        &(0..7200).map(compute_pulse).collect::<Vec<_>>(),
        &generate_noise(7200, 0.01, 7),
    );
    let mains: Vec<f32> = (0..7200)
        .map(|n| 0.3 * (TAU * 50.02 * f64::from(n) / 360.0).sin() as f32)
        .collect();
    let error = difference(
        &remove_tones(&add_signals(&ecg, &mains), 360).unwrap(),
        &ecg,
    );
    assert!(error.iter().all(|error| error.abs() < 0.02));
}

#[test]
fn tone_removal_leaves_short_or_toneless_signals_unchanged() {
    for signal in [
        vec![],
        vec![0.5],
        vec![0.0; 5000],
        vec![3.0; 5000],
        generate_noise(300, 0.1, 8),
        generate_noise(50_000, 0.1, 9),
    ] {
        assert_eq!(remove_tones(&signal, 8000).unwrap(), signal);
    }
}

#[test]
fn prediction_error_is_insensitive_to_offset_and_baseline_wander() {
    let signal = generate_ar_process(&[1.6, -0.8], &generate_noise(20_000, 0.1, 10));
    for rule in [Predictor::default_rule(1, 32), Rule::default()] {
        let compute_error = |baseline: &dyn Fn(f32) -> f32| {
            let shifted: Vec<f32> = signal
                .iter()
                .zip(0..)
                .map(|(sample, n)| sample + baseline(n as f32))
                .collect();
            difference(
                &shifted,
                &run_predictor(Predictor::with_rule(1, 32, rule).unwrap(), &shifted),
            )
            .split_off(128)
        };
        assert!(
            reduction_db(&compute_error(&|_| 3.6), &compute_error(&|_| 0.0)).abs() < 0.1,
            "{rule:?}"
        );
        assert!(
            reduction_db(
                &compute_error(&|n| 0.5 * (n / 1000.0).sin()),
                &compute_error(&|_| 0.0)
            ) < 1.0,
            "{rule:?}"
        );
    }
}

#[test]
fn forecast_extrapolates_a_trend_and_a_long_seasonal_period() {
    let compute_value =
        |n: usize| 300.0 + 0.03 * n as f32 + 3.0 * (TAU as f32 * n as f32 / 52.0).sin();
    let series = add_signals(
        &(0..2000).map(compute_value).collect::<Vec<_>>(),
        &generate_noise(2000, 0.2, 11),
    );
    assert!(
        forecast(&series, None, 200)
            .iter()
            .zip(2000..)
            .all(|(predicted, n)| (predicted - compute_value(n)).abs() < 1.0)
    );
    assert_eq!(forecast(&[4.0], None, 2), [4.0, 4.0]);
}

const GROWING_WINDOW_RLS: Rule = Rule::Rls {
    forgetting: 1.0,
    regularization: None,
};

#[test]
fn ar_coefficients_converge_to_the_optimal_predictor() {
    let signal = generate_ar_process(&[1.6, -0.8], &generate_noise(100_000, 1.0, 12));
    // Substituting the model into itself gives the two-step predictor.
    let two_step = [0.0, 1.6 * 1.6 - 0.8, 1.6 * -0.8];
    for (ahead, expected) in [(1, &[1.6, -0.8][..]), (2, &two_step)] {
        let mut predictor = Predictor::with_rule(ahead, 2, GROWING_WINDOW_RLS).unwrap();
        predictor
            .process(&signal, &mut vec![0.0; signal.len()])
            .unwrap();
        let actual = predictor.ar_coefficients();
        assert_eq!(actual.len(), expected.len());
        let errors = difference(&actual, expected);
        assert!(errors.iter().all(|error| error.abs() < 0.02), "{actual:?}");
    }
}

#[test]
fn predictor_supports_single_samples_reset_restore_and_freezing() {
    let signal = generate_ar_process(&[0.9], &generate_noise(1000, 1.0, 13));
    for ahead in [1, 3] {
        let mut predictor = Predictor::from_taps(ahead, &[0.5, 0.1], GROWING_WINDOW_RLS).unwrap();
        let expected = run_predictor(predictor.clone(), &signal);
        let mut restored = predictor.clone();
        for (&sample, &expected) in signal.iter().zip(&expected).take(600) {
            assert_eq!(predictor.adapt(sample).unwrap(), expected);
        }
        restored.restore_state(&predictor.save_state()).unwrap();
        assert_eq!(run_predictor(restored, &signal[600..]), expected[600..]);
        predictor.reset();
        assert_eq!(run_predictor(predictor.clone(), &signal), expected);
        predictor.set_taps(&[0.25, -0.5]).unwrap();
        predictor.set_frozen(true);
        predictor.process(&signal, &mut [0.0; 1000]).unwrap();
        assert_eq!(predictor.taps().as_slice(), [0.25, -0.5]);
    }
}
