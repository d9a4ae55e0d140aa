//! Acquisition and tracking of the echo path: delay, clock drift, gain changes and nonlinearity.

use adaline::echo::{Config, Mode, Stats};

use crate::common::{add_signals, apply_delay, apply_gain, apply_overdrive, generate_speech};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

#[track_caller]
fn assert_delay(stats: &Stats, expected_ms: f32, tolerance_ms: f32, case: &str) {
    let delay_ms = stats.delay_ms;
    assert!(
        delay_ms.is_some_and(|delay_ms| (delay_ms - expected_ms).abs() < tolerance_ms),
        "{case}: delay_ms is {delay_ms:?}, expected {expected_ms} ± {tolerance_ms}"
    );
}

#[test]
fn acquires_delays_up_to_one_second() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 6.0, seed);
        for delay_s in [0.0, 0.0004, 0.003, 0.015, 0.237, 1.0] {
            let case = format!("seed {seed}, delay {delay_s} s");
            let capture = simulate_echo(&render, delay_s, seed + 1);
            let result = run_linear_call(&capture, &render);
            let erle_db = measure_erle_db(&capture, &result.output, to_range(4.0..6.0));
            assert_above_db!(erle_db, 30.0, "{case}");
            assert_delay(&result.stats, delay_s * 1e3, 0.5, &case);
        }
    }
}

#[test]
fn converges_at_every_sample_rate() {
    let mut erle = SeedMeasurements::default();
    for seed in list_seeds(3) {
        for rate in [8_000, 11_025, 22_050, 32_000, 44_100, 48_000, 96_000] {
            let render = generate_speech(rate, 5.0, seed);
            let capture = simulate_echo_at(rate, &render, 0.05, seed + 1);
            let output = run_call(&create_config(rate, Mode::Linear), &capture, &render).output;
            let erle_db = measure_erle_db(&capture, &output, to_range_at(rate, 3.0..5.0));
            erle.record_db(format!("ERLE at {rate} Hz"), seed, erle_db);
        }
    }
    erle.assert_means_above_db(30.0);
}

#[test]
fn resamples_render_to_capture_rate() {
    for seed in list_seeds(5) {
        for (render_rate, capture_rate, delay_s) in [
            (24_000, RATE, 0.0),
            (24_000, RATE, 0.1),
            (44_100, RATE, 0.1),
            (RATE, 48_000, 0.1),
        ] {
            let case = format!("seed {seed}, {render_rate} to {capture_rate} Hz, {delay_s} s");
            let config = Config {
                speaker_rate: render_rate,
                ..create_config(capture_rate, Mode::Linear)
            };
            let render = generate_speech(render_rate, 8.1, seed);
            let playout = convert_rate(&render, render_rate, capture_rate);
            let capture = simulate_echo_at(capture_rate, &playout, delay_s, seed + 1);
            let result = run_call(&config, &capture, &render);
            let range = to_range_at(capture_rate, 6.0..8.0);
            let erle_db = measure_erle_db(&capture, &result.output, range);
            assert_above_db!(erle_db, 30.0, "{case}");
            assert_delay(&result.stats, delay_s * 1e3, 0.5, &case);
        }
    }
}

#[test]
fn tracks_and_estimates_clock_drift() {
    for seed in list_seeds(11) {
        let render = generate_speech(RATE, 10.0, seed);
        let echo = simulate_echo(&render, 0.1, seed + 1);
        for drift_ppm in [-2000.0, -150.0, 20.0, 500.0, 2000.0] {
            let capture = apply_drift(&echo, drift_ppm);
            let result = run_linear_call(&capture, &render);
            let erle_db = measure_erle_db(&capture, &result.output, to_range(5.0..9.5));
            assert_above_db!(erle_db, 25.0, "seed {seed}, {drift_ppm} ppm");
            let estimate_ppm = result.stats.drift_ppm.map(f64::from);
            assert!(
                estimate_ppm.is_some_and(|estimate_ppm| (estimate_ppm - drift_ppm).abs() < 10.0),
                "seed {seed}: drift_ppm is {estimate_ppm:?}, expected {drift_ppm}"
            );
        }
    }
}

#[test]
#[cfg(feature = "files")]
fn acquires_large_drift_with_diffuse_impulse_response() {
    use crate::common::{convolve, generate_noise};

    let render = load_sample_call(RATE).render;
    for (seed, drift_ppm) in (0..6).zip([2000.0, -2000.0].into_iter().cycle()) {
        let impulse_response: Vec<f32> = generate_noise(600, 0.1, seed)
            .iter()
            .zip(0..)
            .map(|(tap, index)| tap * 0.99_f32.powi(index))
            .collect();
        let echo = apply_delay(&convolve(&render, &impulse_response), to_samples(0.15));
        let noise_floor = generate_noise(echo.len(), NOISE_FLOOR_RMS, seed);
        let capture = add_signals(&apply_drift(&echo, drift_ppm), &noise_floor);
        let output = run_linear_call(&capture, &render).output;
        let erle_db = measure_erle_db(&capture, &output, to_range(4.0..8.0));
        assert_above_db!(erle_db, 20.0, "seed {seed}, {drift_ppm} ppm");
    }
}

#[test]
#[cfg(feature = "files")]
fn cancels_echo_that_drifts_by_one_percent() {
    let render = load_sample_call(RATE).render;
    for seed in list_seeds(1) {
        for drift_ppm in [10_000.0, -10_000.0] {
            let capture = apply_drift(&simulate_echo(&render, 0.2, seed), drift_ppm);
            let result = run_call(&Config::new(RATE), &capture, &render);
            let erle_db = measure_erle_db(&capture, &result.output, to_range(3.0..8.0));
            assert_above_db!(erle_db, 30.0, "seed {seed}, {drift_ppm} ppm");
        }
    }
}

#[test]
fn recovers_within_one_second_of_dropped_or_repeated_render_samples() {
    for seed in list_seeds(13) {
        let playout = generate_speech(RATE, 8.0, seed);
        let capture = simulate_echo(&playout, 0.2, seed + 1);
        let glitch_index = to_samples(5.0);
        for glitch_samples in [to_samples(0.07), to_samples(0.01), 37, 5] {
            for (case, resume_index) in [
                ("dropped", glitch_index + glitch_samples),
                ("repeated", glitch_index - glitch_samples),
            ] {
                let render = [&playout[..glitch_index], &playout[resume_index..]].concat();
                let output = run_linear_call(&capture, &render).output;
                let erle_db = measure_erle_db(&capture, &output, to_range(6.0..6.5));
                assert_above_db!(erle_db, 20.0, "seed {seed}, {glitch_samples} {case}");
            }
        }
    }
}

#[test]
fn cancels_immediately_after_long_render_pause() {
    for seed in [15, 25, 35, 45] {
        let render = [
            generate_speech(RATE, 5.0, seed),
            generate_silence(20.0),
            generate_speech(RATE, 1.0, seed + 1),
        ]
        .concat();
        let near_end = [
            generate_silence(6.0),
            generate_speech(RATE, 18.0, seed + 2),
            generate_silence(2.0),
        ]
        .concat();
        let echo = simulate_echo(&render, 0.1, seed + 3);
        for drift_ppm in [0.0, 100.0] {
            let capture = add_signals(&apply_drift(&echo, drift_ppm), &near_end);
            let output = run_linear_call(&capture, &render).output;
            let erle_db = measure_erle_db(&capture, &output, to_range(25.0..25.5));
            assert_above_db!(erle_db, 23.0, "seed {seed}, {drift_ppm} ppm");
        }
    }
}

#[test]
fn reconverges_after_echo_path_change() {
    for seed in list_seeds(19) {
        let render = generate_speech(RATE, 9.0, seed);
        let before = simulate_echo(&render, 0.1, seed + 1);
        let after = simulate_echo(&render, 0.1007, seed + 2);
        let capture = splice_at(5.0, &before, &after);
        let output = run_linear_call(&capture, &render).output;
        let erle_db = measure_erle_db(&capture, &output, to_range(7.0..9.0));
        assert_above_db!(erle_db, 20.0, "seed {seed}");
    }
}

#[test]
fn reconverges_after_gain_increase_or_unmute() {
    for seed in list_seeds(22) {
        let render = generate_speech(RATE, 9.0, seed);
        for (interval_s, gain) in [(0.0..5.0, 0.01), (2.0..5.0, 0.0), (2.0..5.0, 0.001)] {
            let mut capture = simulate_echo(&render, 0.1, seed + 1);
            for sample in &mut capture[to_range(interval_s)] {
                *sample *= gain;
            }
            let output = run_linear_call(&capture, &render).output;
            let erle_db = measure_erle_db(&capture, &output, to_range(7.0..9.0));
            assert_above_db!(erle_db, 20.0, "seed {seed}, gain {gain}");
        }
    }
}

#[test]
fn converges_during_continuous_double_talk() {
    for seed in list_seeds(24) {
        let render = generate_speech(RATE, 10.0, seed);
        let near_end = generate_speech(RATE, 10.0, seed + 1);
        let echo = simulate_echo(&render, 0.1, seed + 2);
        let output = run_linear_call(&add_signals(&echo, &near_end), &render).output;
        let residual = subtract_signals(&output, &near_end);
        let erle_db = measure_erle_db(&echo, &residual, to_range(5.0..10.0));
        assert_above_db!(erle_db, 10.0, "seed {seed}");
    }
}

#[test]
fn converges_at_any_render_and_capture_level() {
    for seed in list_seeds(27) {
        let render = generate_speech(RATE, 5.0, seed);
        let echo = simulate_echo(&render, 0.1, seed + 1);
        for (render_gain, capture_gain) in [(0.003, 1.0), (4.0, 0.01), (1.0, 20_000.0)] {
            let capture = apply_gain(&echo, capture_gain);
            let output = run_linear_call(&capture, &apply_gain(&render, render_gain)).output;
            let erle_db = measure_erle_db(&capture, &output, to_range(3.0..5.0));
            assert_above_db!(erle_db, 30.0, "seed {seed}, render gain {render_gain}");
        }
    }
}

#[test]
fn models_loudspeaker_nonlinearity() {
    for seed in list_seeds(1) {
        for rate in [RATE, 48_000] {
            let render = generate_speech(rate, 9.0, seed);
            let capture = simulate_echo_at(rate, &apply_overdrive(&render), 0.1, seed + 1);
            let output = run_call(&create_config(rate, Mode::Linear), &capture, &render).output;
            let erle_db = measure_erle_db(&capture, &output, to_range_at(rate, 6.0..9.0));
            assert_above_db!(erle_db, 25.0, "seed {seed}, {rate} Hz");
        }
    }
}

#[test]
fn keeps_delay_when_near_end_briefly_correlates_with_render() {
    for seed in list_seeds(3) {
        let render = generate_speech(RATE, 9.0, seed);
        let render_copy = apply_gain(&apply_delay(&render, to_samples(0.7)), -1.0);
        let near_end = mute_outside(render_copy, 5.0..7.0);
        let echo = simulate_echo(&render, 0.1, seed + 1);
        let result = run_linear_call(&add_signals(&echo, &near_end), &render);
        assert_delay(&result.stats, 100.0, 1.0, &format!("seed {seed}"));
        let residual = subtract_signals(&result.output, &near_end);
        let erle_db = measure_erle_db(&echo, &residual, to_range(6.0..9.0));
        assert_above_db!(erle_db, 8.0, "seed {seed}");
    }
}
