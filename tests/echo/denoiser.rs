//! The denoiser of `Mode::Denoise`, and its attenuation limit.

use std::path::Path;

use adaline::Weights;
use adaline::echo::{Config, Mode, Model};
use adaline::weights::file::WeightFile;

use crate::common::{add_signals, apply_gain, generate_noise};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

const SUPPRESSOR_PATHS: [&str; 2] = [
    "tests/fixtures/suppressor-v1.weights",
    "src/echo/suppress/built-in.weights",
];

fn create_model_config(path: impl AsRef<Path>) -> Config {
    Config {
        model: Some(Model::load(path).unwrap()),
        ..create_config(RATE, Mode::Denoise)
    }
}

fn create_limited_config(rate: u32, max_attenuation_db: f32) -> Config {
    Config {
        max_attenuation_db: Some(max_attenuation_db),
        ..create_config(rate, Mode::Denoise)
    }
}

/// `src/denoise/training/create_fixture.py` writes the fixture.
#[test]
fn output_matches_the_trainer() {
    let fixture = WeightFile::load("tests/fixtures/denoiser-output.weights").unwrap();
    let [input, expected] =
        ["input", "output"].map(|name| fixture.read_array::<f32>(name).unwrap());
    for model in [
        None,
        Some(Model::load("src/denoise/built-in.weights").unwrap()),
    ] {
        let config = Config {
            model,
            ..create_config(RATE, Mode::Denoise)
        };
        let output = run_call(&config, input.as_slice(), &[]).output;
        assert_above_db!(
            measure_sdr_db(expected.as_slice(), &output, 0..expected.columns()),
            55.0,
            "SDR"
        );
    }
}

#[test]
fn removes_noise_and_preserves_speech_at_every_rate() {
    for rate in [8_000, 11_025, RATE, 44_100, 48_000] {
        let config = create_config(rate, Mode::Denoise);
        let speech = load_sample_call(rate).near_end;
        let speech_range = to_range_at(rate, 5.0..10.5);
        let output = run_call(&config, &speech, &[]).output;
        assert_above_db!(
            measure_sdr_db(&speech, &output, speech_range.clone()),
            25.0,
            "{rate} Hz, clean"
        );

        let noisy = add_signals(&speech, &generate_noise(speech.len(), 0.02, rate.into()));
        let output = run_call(&config, &noisy, &[]).output;
        assert_above_db!(
            measure_erle_db(&noisy, &output, to_range_at(rate, 0.5..4.0)),
            25.0,
            "{rate} Hz, pause"
        );
        let improvement_db = measure_sdr_db(&speech, &output, speech_range.clone())
            - measure_sdr_db(&speech, &noisy, speech_range);
        assert_above_db!(improvement_db, 4.0, "{rate} Hz, speech");
    }
}

#[test]
fn output_does_not_depend_on_the_level() {
    let config = create_config(RATE, Mode::Denoise);
    let speech = load_sample_call(RATE).near_end;
    let noisy = add_signals(&speech, &generate_noise(speech.len(), 0.02, 1));
    let expected = apply_gain(&run_call(&config, &noisy, &[]).output, 0.01);
    let output = run_call(&config, &apply_gain(&noisy, 0.01), &[]).output;
    assert_above_db!(
        measure_sdr_db(&expected, &output, 0..output.len()),
        35.0,
        "SDR"
    );
}

#[test]
fn max_attenuation_limits_noise_suppression_but_not_echo_suppression() {
    for rate in [RATE, 48_000] {
        let background = generate_noise(to_samples_at(rate, 2.0), 0.01, 1);
        for limit_db in [0.0, 6.0, 15.0] {
            let output = run_call(&create_limited_config(rate, limit_db), &background, &[]).output;
            let excess_db = measure_erle_db(&background, &output, to_range_at(rate, 1.0..2.0))
                - f64::from(limit_db);
            assert!(
                (-1.0..0.1).contains(&excess_db),
                "{rate} Hz, limit {limit_db} dB: {excess_db:.2} dB"
            );
        }
    }
    let call = load_sample_call(RATE);
    let output = run_call(
        &create_limited_config(RATE, 6.0),
        &call.capture,
        &call.render,
    )
    .output;
    assert_above_db!(
        measure_erle_db(&call.capture, &output, to_range(2.0..5.0)),
        40.0,
        "ERLE"
    );
}

#[test]
fn custom_suppressor_removes_echo_and_noise_up_to_max_attenuation() {
    let call = load_sample_call(RATE);
    let capture = add_signals(&call.capture, &generate_noise(call.capture.len(), 0.002, 1));
    let background = generate_noise(to_samples(3.0), 0.01, 1);
    for path in SUPPRESSOR_PATHS {
        for (max_attenuation_db, min_erle_db, expected_db) in [
            (None, 45.0, 15.0..f64::INFINITY),
            (Some(6.0), 30.0, 4.0..6.1),
        ] {
            let case = format!("{path}, limit {max_attenuation_db:?}");
            let config = Config {
                max_attenuation_db,
                ..create_model_config(path)
            };
            let output = run_call(&config, &capture, &call.render).output;
            let erle_db = measure_erle_db(&capture, &output, to_range(2.0..5.0));
            assert_above_db!(erle_db, min_erle_db, "{case}");
            let sdr_db = measure_sdr_db(&call.near_end, &output, to_range(5.0..10.5));
            assert_above_db!(sdr_db, 12.0, "{case}");

            let output = run_call(&config, &background, &[]).output;
            let attenuation_db = measure_erle_db(&background, &output, to_range(2.0..3.0));
            assert!(
                expected_db.contains(&attenuation_db),
                "{case}: {attenuation_db:.1} dB"
            );
        }
    }
}

/// Both gains of this suppressor are one, so any attenuation would be another network's.
#[test]
fn custom_suppressor_replaces_the_denoiser() {
    let fixture = WeightFile::load(SUPPRESSOR_PATHS[0]).unwrap();
    let mut file = WeightFile::new(fixture.kind());
    for layer in
        "input gru1.input gru1.state gru2.input gru2.state context bin.hidden bin.gains".split(' ')
    {
        for name in [format!("{layer}.weights"), format!("{layer}.biases")] {
            let array = match name.as_str() {
                "bin.gains.biases" => Weights::from_row(&[1000.0_f32; 2]),
                _ => fixture.read_array(&name).unwrap(),
            };
            file.insert(&name, &array).unwrap();
        }
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("unity.weights");
    file.save(&path).unwrap();
    let background = generate_noise(to_samples(3.0), 0.01, 1);
    let output = run_call(&create_model_config(path), &background, &[]).output;
    assert_above_db!(
        measure_sdr_db(&background, &output, to_range(0.0..3.0)),
        15.0,
        "SDR"
    );
}

#[test]
fn rejects_an_invalid_max_attenuation() {
    for limit_db in [-1.0, f32::NAN] {
        assert!(get_config_error(&create_limited_config(RATE, limit_db)).contains("0 dB or more"));
    }
    let config = Config {
        mode: Mode::Suppress,
        ..create_limited_config(RATE, 10.0)
    };
    assert!(get_config_error(&config).contains("needs the denoise mode"));
}
