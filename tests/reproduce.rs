//! Offline system identification.

mod common;

use adaline::Weights;
use adaline::metrics::{compute_misalignment_db, difference, reduction_db};
use adaline::reproduce::{
    Options, Reproduction, Response, SavedFilter, System, learn, learn_from_several,
};
use adaline::weights::file::WeightFile;
use common::{
    add_signals, apply_delay, apply_gain, convolve, generate_noise, generate_room_response,
    generate_speech,
};

fn identify_system(input: &[f32], target: &[f32]) -> Reproduction {
    learn(input, target, Options::default()).unwrap()
}

#[test]
fn identifies_200_taps_to_40_db_from_seven_seconds_of_speech() {
    let input = generate_speech(16_000, 7.0, 1);
    let taps = generate_noise(200, 0.05, 2);
    let target = convolve(&input, &taps);
    let result = identify_system(&input, &target);
    assert!(result.match_db > 40.0 && !result.tracked);
    let misalignment = compute_misalignment_db(&taps, &result.response.apply(&[1.0], 5000));
    assert!(
        misalignment < -40.0,
        "{misalignment}, with a match of {}",
        result.match_db
    );
}

#[test]
fn estimates_long_positive_and_negative_delays() {
    let input = generate_speech(8000, 50.0, 3);
    let output = apply_gain(
        &convolve(&input, &generate_room_response(8000, 0.02, 4)),
        -1.0,
    );
    let delayed_output = [vec![0.0; 300_001], output[..40_000].to_vec()].concat();
    for (input, target, delay) in [
        (&input[..40_000], &delayed_output[..], 300_001),
        (&input, &output[345_678..390_000], -345_678),
    ] {
        let result = identify_system(input, target);
        assert_eq!(result.response.peak_delay(), delay);
        assert!(result.match_db > 40.0, "{}", result.match_db);
    }
}

#[test]
fn periodic_input_gives_the_shortest_delay() {
    let input = generate_noise(3000, 0.1, 5).repeat(20);
    assert_eq!(
        identify_system(&input, &apply_delay(&input, 70))
            .response
            .peak_delay(),
        70
    );
}

#[test]
fn inverse_equalizes_a_non_minimum_phase_channel() {
    let channel = [0.0, 0.0, 0.4, 1.0, -0.3];
    let training = generate_noise(30_000, 0.1, 6);
    let test_signal = generate_speech(8000, 2.0, 7);
    let equalizer = identify_system(&convolve(&training, &channel), &training).response;
    let restored = equalizer.apply(&convolve(&test_signal, &channel), 15_000);
    assert!(reduction_db(&test_signal[..15_000], &difference(&test_signal, &restored)) > 40.0);
}

#[test]
fn noise_cancellation_preserves_speech() {
    let clean = generate_speech(16_000, 8.0, 8);
    let reference = convolve(&generate_noise(128_000, 0.3, 9), &[0.5, 0.4, 0.3]);
    let primary = add_signals(
        &clean,
        &convolve(&reference, &generate_room_response(16_000, 0.03, 10)),
    );
    let residual = difference(&primary, &identify_system(&reference, &primary).copy);
    assert!(reduction_db(&clean, &difference(&residual, &clean)) > 20.0);
}

#[test]
fn tracks_a_time_varying_system() {
    let input = generate_noise(160_000, 0.1, 11);
    let [first, second] = [[0.5, 0.2, 0.0], [-0.1, 0.4, 0.3]].map(|taps| convolve(&input, &taps));
    let result = identify_system(&input, &[&first[..80_000], &second[80_000..]].concat());
    assert!(
        result.tracked && result.match_db > 15.0,
        "{}",
        result.match_db
    );
}

#[test]
fn identifies_short_signals_and_rejects_invalid_ones() {
    let input = generate_noise(40, 1.0, 12);
    assert!(
        compute_misalignment_db(
            &[0.5, -0.3],
            identify_system(&input, &convolve(&input, &[0.5, -0.3]))
                .response
                .taps
                .as_slice()
        ) < -60.0
    );
    assert!((identify_system(&[2.0], &[1.0]).copy[0] - 1.0).abs() < 0.01);
    let get_error_message =
        |input: &[f32], options| learn(input, &[1.0; 9], options).unwrap_err().to_string();
    assert!(get_error_message(&[], Options::default()).contains("input is silent"));
    assert!(get_error_message(&[f32::NAN], Options::default()).contains("NaN"));
    for delay in [50, i64::MAX, i64::MIN] {
        assert!(
            get_error_message(
                &[1.0; 9],
                Options {
                    delay: Some(delay),
                    ..Options::default()
                }
            )
            .contains("do not overlap")
        );
    }
    for taps in [0, usize::MAX] {
        assert!(
            get_error_message(
                &[1.0; 9],
                Options {
                    taps: Some(taps),
                    ..Options::default()
                }
            )
            .contains("number of taps")
        );
    }
}

#[test]
fn response_equals_delayed_direct_convolution() {
    let input = generate_noise(3000, 1.0, 13);
    let taps = generate_noise(700, 0.1, 14);
    let direct = convolve(&[&input[..], &[0.0; 2000]].concat(), &taps);
    for (delay, expected) in [
        (0, direct.clone()),
        (900, apply_delay(&direct, 900)),
        (-900, direct[900..].to_vec()),
    ] {
        let output = Response {
            taps: Weights::from_row(&taps),
            delay,
        }
        .apply(&input, expected.len());
        assert!(reduction_db(&expected, &difference(&expected, &output)) > 110.0);
    }
}

#[test]
fn a_filter_saved_by_the_first_release_still_opens() {
    let create_response = |taps: &[f32], delay| Response {
        taps: Weights::from_row(taps),
        delay,
    };
    let filter = SavedFilter {
        rate: Some(16_000),
        channels: vec![
            create_response(&[0.5, -0.25], 3),
            create_response(&[1.0], -2),
        ],
    };
    for bytes in [
        &std::fs::read("tests/fixtures/fir-v1.adaline").unwrap(),
        &filter.to_file().unwrap().to_bytes(),
    ] {
        assert_eq!(
            SavedFilter::from_file(&WeightFile::from_bytes(bytes).unwrap()).unwrap(),
            filter
        );
    }
}

#[test]
fn match_is_insensitive_to_offsets_and_baseline_wander() {
    let input = generate_noise(10_000, 1.0, 15);
    let target = add_signals(
        &convolve(&input, &[0.2, 0.8, -0.4]),
        &generate_noise(10_000, 0.03, 16),
    );
    let add_baseline = |signal: &[f32], baseline: fn(f32) -> f32| -> Vec<f32> {
        signal
            .iter()
            .zip(0..)
            .map(|(sample, n)| sample + baseline(n as f32 / 360.0))
            .collect()
    };
    let expected_db = identify_system(&input, &target).match_db;
    let baselines: [fn(f32) -> f32; 4] = [
        |_| 0.0,
        |_| 10.0,
        |s| 5.0 * (1.3 * s).sin(),
        |s| 0.3 * s + 3.0 * (0.7 * s).cos(),
    ];
    for (first, second) in [(1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (2, 3)] {
        let input = add_baseline(&input, baselines[first]);
        let target = add_baseline(&target, baselines[second]);
        let result = learn_from_several(&[&input], &target, Some(360), Options::default()).unwrap();
        assert!(
            (result.match_db - expected_db).abs() < 0.5,
            "{first}, {second}: {} and {expected_db}",
            result.match_db
        );
        assert!(
            reduction_db(
                &generate_noise(10_000, 0.035, 1),
                &difference(&target, &result.copy)
            ) > 0.0
        );
    }
}

#[test]
fn correlated_inputs_are_identified_jointly_and_saved() {
    let shared = convolve(&generate_noise(40_000, 0.3, 17), &[0.5, 0.4, 0.3]);
    let clean = generate_speech(8000, 5.0, 18);
    let references =
        [19, 20, 21].map(|seed| add_signals(&shared, &generate_noise(40_000, 0.05, seed)));
    let paths = [22, 23, 24].map(|seed| generate_room_response(8000, 0.005, seed));
    let interference = references
        .iter()
        .zip(&paths)
        .fold(vec![2.0; 40_000], |total, (reference, path)| {
            add_signals(&total, &convolve(reference, path))
        });
    let inputs = references.each_ref().map(Vec::as_slice);
    let result = learn_from_several(
        &inputs,
        &add_signals(&interference, &clean),
        Some(8000),
        Options::default(),
    )
    .unwrap();
    let snr_db = reduction_db(&clean, &difference(&interference, &result.copy));
    assert!(snr_db > 20.0, "{snr_db}");

    let bytes = System::to_file(&[result.system], None).unwrap().to_bytes();
    let (systems, _) = System::from_file(&WeightFile::from_bytes(&bytes).unwrap()).unwrap();
    assert!(
        reduction_db(
            &clean,
            &difference(&interference, &systems[0].apply(&inputs, 40_000))
        ) > 20.0
    );
}

#[test]
fn selects_the_shortest_length_that_covers_the_response() {
    let input = generate_speech(8000, 8.0, 25);
    for (length, expected_tap_count) in [(3, 4), (50, 64), (900, 1024)] {
        for noise_rms in [0.0, 0.002] {
            let mut taps = generate_noise(length, 0.05, 26);
            taps[0] = 1.0;
            let target = add_signals(
                &convolve(&input, &taps),
                &generate_noise(input.len(), noise_rms, 27),
            );
            let response = identify_system(&input, &target).response;
            assert_eq!(
                response.taps.columns(),
                expected_tap_count,
                "noise {noise_rms}"
            );
        }
    }
}
