//! Transparency without echo, the output level limit, and invalid or extreme input.

use adaline::echo::{Config, Mode};
use adaline::metrics::reduction_db;
use fastrand::Rng;

use crate::common::{add_signals, apply_gain, generate_noise, generate_speech};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

/// Mutes, attenuates, amplifies or inverts four random intervals of `signal`.
fn apply_random_gains(mut signal: Vec<f32>, rng: &mut Rng) -> Vec<f32> {
    for _ in 0..4 {
        let start = rng.usize(..signal.len());
        let gain = rng.choice([0.0, 1e-4, 0.03, -1.0, 5.0]).unwrap();
        for sample in signal[start..].iter_mut().take(rng.usize(..12_000)) {
            *sample *= gain;
        }
    }
    signal
}

#[test]
fn output_is_bit_exact_when_render_is_silent() {
    for seed in list_seeds(1) {
        for (rate, mode) in [
            (RATE, Mode::Linear),
            (RATE, Mode::Suppress),
            (44_100, Mode::Suppress),
        ] {
            let capture = generate_speech(rate, 2.0, seed);
            for (case, render) in [
                ("empty", vec![]),
                ("zeros", vec![0.0; capture.len()]),
                ("dither", generate_noise(capture.len(), 2e-5, seed + 1)),
            ] {
                let output = run_call(&create_config(rate, mode), &capture, &render).output;
                assert!(
                    output == capture,
                    "seed {seed}, {rate} Hz, {mode:?}, {case}"
                );
            }
        }
    }
}

#[test]
fn output_is_bit_exact_after_render_stops() {
    for seed in list_seeds(3) {
        let render = [generate_speech(RATE, 3.0, seed), generate_silence(3.0)].concat();
        let near_end = generate_speech(RATE, 6.0, seed + 2);
        let capture = add_signals(&simulate_echo(&render, 0.1, seed + 1), &near_end);
        let output = run_call(&Config::new(RATE), &capture, &render).output;
        let start = to_samples(4.5);
        assert!(output[start..] == capture[start..], "seed {seed}");
    }
}

#[test]
fn output_exceeds_capture_by_at_most_1_db_in_any_100_ms() {
    let window_samples = to_samples(0.1);
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let playout = apply_random_gains(generate_speech(RATE, 4.0, seed), rng);
        let near_end_gain = rng.choice([0.0, 0.01, 1.0]).unwrap();
        let near_end = apply_gain(&generate_speech(RATE, 4.0, seed + 100), near_end_gain);
        let echo = apply_random_gains(simulate_echo(&playout, 0.05, seed), rng);
        let capture = apply_random_gains(add_signals(&echo, &near_end), rng);
        let render = apply_random_gains(playout, rng);
        let render = apply_gain(&render, rng.choice([1.0, 1e-3]).unwrap());
        let mode = rng
            .choice([Mode::Linear, Mode::Linear, Mode::Suppress])
            .unwrap();
        let output = run_call(&create_config(RATE, mode), &capture, &render).output;
        for start in (0..=capture.len() - window_samples).step_by(37) {
            let window = start..start + window_samples;
            let gain_db = reduction_db(&output[window.clone()], &capture[window]);
            assert!(
                gain_db <= 1.0,
                "seed {seed}: gain is {gain_db:.1} dB in the window at sample {start}"
            );
        }
    }
}

#[test]
fn counts_invalid_samples_and_keeps_cancelling() {
    let invalid_values = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX];
    for seed in list_seeds(6) {
        let mut render = generate_speech(RATE, 6.0, seed);
        let mut capture = simulate_echo(&render, 0.1, seed + 1);
        render[to_samples(3.0)..][..invalid_values.len()].copy_from_slice(&invalid_values);
        capture[to_samples(3.5)..][..invalid_values.len()].copy_from_slice(&invalid_values);
        for mode in [Mode::Linear, Mode::Suppress] {
            let case = format!("seed {seed}, {mode:?}");
            let result = run_call(&create_config(RATE, mode), &capture, &render);
            assert!(result.output.iter().copied().all(f32::is_finite), "{case}");
            let erle_db = measure_erle_db(&capture, &result.output, to_range(3.7..6.0));
            assert_above_db!(erle_db, 30.0, "{case}");
            assert_eq!(result.stats.invalid_samples, 8, "{case}");
        }
    }
}

#[test]
fn stays_finite_and_recovers_after_extreme_signals() {
    let length = to_samples(2.0);
    // 3.927e-4 is slightly above 2π / `RATE`, so the 8 kHz tone is not sampled at its zero crossings.
    let generate_sine = |frequency_hz: f32, amplitude: f32| -> Vec<f32> {
        (0..length)
            .map(|index| amplitude * (index as f32 * frequency_hz * 3.927e-4).sin())
            .collect()
    };
    for seed in list_seeds(8) {
        let prefixes = [
            ("DC", vec![1.0; length]),
            ("full-scale tone", generate_sine(440.0, 1.0)),
            ("Nyquist tone", generate_sine(8000.0, 9e4)),
            ("overrange noise", generate_noise(length, 5e4, seed)),
            (
                "underflowing noise",
                generate_noise(length, 1e-30, seed + 1),
            ),
        ];
        let far_end = generate_speech(RATE, 8.0, seed + 2);
        let echo = simulate_echo(&far_end, 0.1, seed + 3);
        for (capture_name, capture_prefix) in &prefixes {
            for (render_name, render_prefix) in &prefixes {
                let case = format!("seed {seed}, capture {capture_name}, render {render_name}");
                let capture = [&capture_prefix[..], &echo].concat();
                let render = [&render_prefix[..], &far_end].concat();
                let output = run_call(&Config::new(RATE), &capture, &render).output;
                assert!(output.iter().copied().all(f32::is_finite), "{case}");
                let erle_db = measure_erle_db(&capture, &output, to_range(8.0..10.0));
                assert_above_db!(erle_db, 20.0, "{case}");
            }
        }
    }
}

#[test]
fn preserves_near_end_when_render_is_uncorrelated() {
    for seed in list_seeds(12) {
        let render = generate_speech(RATE, 10.0, seed);
        let near_end = generate_speech(RATE, 10.0, seed + 1);
        let output = run_linear_call(&near_end, &render).output;
        let sdr_db = measure_sdr_db(&near_end, &output, 0..near_end.len());
        assert_above_db!(sdr_db, 40.0, "seed {seed}");
    }
}
