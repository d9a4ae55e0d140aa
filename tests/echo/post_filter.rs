//! The neural post-filter and its model files, on the sample call.

use adaline::echo::{Config, Mode, Model};
use adaline::metrics::reduction_db;
use adaline::weights::file::WeightFile;

use crate::common::{add_signals, apply_overdrive, generate_noise};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

const BUILT_IN_MODEL_PATH: &str = "src/echo/suppress/built-in.weights";

fn load_model_config(rate: u32, model_path: &str) -> Config {
    Config {
        model: Some(Model::load(model_path).unwrap()),
        ..Config::new(rate)
    }
}

#[test]
fn suppresses_initial_echo_and_preserves_near_end_at_every_rate() {
    for rate in [8_000, RATE, 44_100, 48_000] {
        let call = load_sample_call(rate);
        let output = run_call(&Config::new(rate), &call.capture, &call.render).output;
        let initial_erle_db = measure_erle_db(&call.capture, &output, to_range_at(rate, 0.0..2.0));
        assert_above_db!(initial_erle_db, 30.0, "{rate} Hz");
        let erle_db = measure_erle_db(&call.capture, &output, to_range_at(rate, 2.0..5.0));
        assert_above_db!(erle_db, 40.0, "{rate} Hz");
        let sdr_db = measure_sdr_db(&call.near_end, &output, to_range_at(rate, 5.0..10.5));
        assert_above_db!(sdr_db, 15.0, "{rate} Hz");
    }
}

#[test]
fn suppresses_nonlinear_residual_echo() {
    let render = load_sample_call(RATE).render;
    for seed in list_seeds(1) {
        let capture = simulate_echo(&apply_overdrive(&render), 0.1, seed);
        let output = run_call(&Config::new(RATE), &capture, &render).output;
        let erle_db = measure_erle_db(&capture, &output, to_range(2.0..9.0));
        assert_above_db!(erle_db, 45.0, "seed {seed}");
        let linear_output = run_linear_call(&capture, &render).output;
        let suppression_db = measure_erle_db(&linear_output, &output, to_range(2.0..9.0));
        assert_above_db!(suppression_db, 20.0, "seed {seed}");
    }
}

#[test]
fn preserves_background_noise_level_in_suppress_mode() {
    let render = load_sample_call(RATE).render;
    let window_samples = to_samples(0.25);
    for seed in list_seeds(2) {
        let background = generate_noise(render.len(), 0.002, seed);
        let capture = add_signals(&simulate_echo(&render, 0.1, seed + 1), &background);
        let output = run_call(&Config::new(RATE), &capture, &render).output;
        for start in (to_samples(2.0)..=output.len() - window_samples).step_by(window_samples) {
            let window = start..start + window_samples;
            let gain_db = reduction_db(&output[window.clone()], &background[window]);
            assert!(
                gain_db.abs() < 3.0,
                "seed {seed}: noise gain is {gain_db:.1} dB in the window at sample {start}"
            );
        }
    }
}

#[test]
fn removes_background_noise_in_denoise_mode() {
    let render = load_sample_call(RATE).render;
    for seed in list_seeds(2) {
        let background = generate_noise(render.len(), 0.002, seed);
        let capture = add_signals(&simulate_echo(&render, 0.1, seed + 1), &background);
        for (case, capture, render) in [
            ("with echo", &capture, &render[..]),
            ("without echo", &background, &[]),
        ] {
            let output = run_call(&create_config(RATE, Mode::Denoise), capture, render).output;
            let attenuation_db = measure_erle_db(&background, &output, to_range(2.0..10.0));
            assert_above_db!(attenuation_db, 15.0, "seed {seed}, {case}");
        }
    }
}

#[test]
fn preserves_near_end_high_band_at_48_khz() {
    let rate = 48_000;
    let config = Config::new(rate);
    let call = load_sample_call(rate);
    // Modulation at the Nyquist frequency mirrors the near-end spectrum to above 16 kHz.
    let high_band: Vec<f32> = call
        .near_end
        .iter()
        .zip([0.1, -0.1].iter().cycle())
        .map(|(sample, carrier)| sample * carrier)
        .collect();
    let full_band_output = run_call(
        &config,
        &add_signals(&call.capture, &high_band),
        &call.render,
    )
    .output;
    let low_band_output = run_call(&config, &call.capture, &call.render).output;
    let high_band_output = subtract_signals(&full_band_output, &low_band_output);
    let sdr_db = measure_sdr_db(&high_band, &high_band_output, to_range_at(rate, 5.0..10.5));
    assert_above_db!(sdr_db, 6.0, "{rate} Hz");
}

#[test]
fn output_is_bit_exact_when_render_is_low_level_noise() {
    let near_end = load_sample_call(RATE).near_end;
    let start = to_samples(4.5);
    for seed in list_seeds(1) {
        let render = generate_noise(near_end.len(), 3e-4, seed);
        let output = run_call(&Config::new(RATE), &near_end, &render).output;
        assert!(output[start..] == near_end[start..], "seed {seed}");
    }
}

#[test]
fn model_file_matches_built_in_model_and_is_under_1_mb() {
    let call = load_sample_call(RATE);
    let config = load_model_config(RATE, BUILT_IN_MODEL_PATH);
    let output = run_call(&config, &call.capture, &call.render).output;
    let expected = run_call(&Config::new(RATE), &call.capture, &call.render).output;
    assert!(output == expected);
    assert!(std::fs::read(BUILT_IN_MODEL_PATH).unwrap().len() < 1_000_000);
}

#[test]
fn rejects_invalid_model_file_with_path_and_cause() {
    let truncated = std::fs::read(BUILT_IN_MODEL_PATH).unwrap()[..9999].to_vec();
    let mut wrong_shapes = WeightFile::new("suppressor");
    for tensor_name in ["bin.hidden.weights", "input.weights"] {
        let tensor = adaline::Weights::<f32>::zeros(3, 3);
        wrong_shapes.insert(tensor_name, &tensor).unwrap();
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("custom.weights");
    for (bytes, expected_cause) in [
        (truncated, "damaged"),
        (wrong_shapes.to_bytes(), ".weights"),
        (WeightFile::new("fir").to_bytes(), "fir"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        let message = Model::load(&path).unwrap_err().to_string();
        let (_, cause) = message.split_once("custom.weights: ").expect(&message);
        assert!(cause.contains(expected_cause), "{message}");
    }
}

#[test]
fn runs_version_1_model_file() {
    let rate = 48_000;
    let call = load_sample_call(rate);
    let config = load_model_config(rate, "tests/fixtures/suppressor-v1.weights");
    let output = run_call(&config, &call.capture, &call.render).output;
    let erle_db = measure_erle_db(&call.capture, &output, to_range_at(rate, 2.0..5.0));
    assert_above_db!(erle_db, 40.0, "{rate} Hz");
    let sdr_db = measure_sdr_db(&call.near_end, &output, to_range_at(rate, 5.0..10.5));
    assert_above_db!(sdr_db, 15.0, "{rate} Hz");
}
