//! The update rules, the block filter and the interface that they share.

#[path = "common/allocation.rs"]
mod allocation;
mod common;

use std::collections::HashMap;

use adaline::Error;
use adaline::adapt::{Adaline, AdaptiveFilter, BlockFir, Fir, Method, Real, Rule, Sample};
use adaline::metrics::{compute_misalignment_db, difference, reduction_db};
use allocation::assert_no_alloc;
use common::{
    add_signals, apply_gain, convolve, generate_noise, generate_room_response, generate_speech,
};
use num_complex::{Complex32, Complex64};

const RLS: Rule = Rule::Rls {
    forgetting: 0.999,
    regularization: None,
};
const AFFINE: Rule = Rule::AffineProjection {
    step_size: 0.5,
    order: 4,
    regularization: None,
};
const BLOCK: Method = Method::Block { step_size: None };

/// Returns the scale-invariant methods.
fn list_scale_invariant_methods() -> Vec<Method> {
    let rules = [
        Rule::default(),
        Rule::Proportionate { step_size: 0.3 },
        AFFINE,
        RLS,
    ];
    rules
        .map(Method::Sample)
        .into_iter()
        .chain([
            BLOCK,
            Method::Block {
                step_size: Some(0.5),
            },
        ])
        .collect()
}

fn list_methods() -> Vec<Method> {
    let unnormalized = [
        Rule::Lms { step_size: 0.01 },
        Rule::Leaky {
            step_size: 0.01,
            leak: 1e-6,
        },
        Rule::Sign { step_size: 2e-4 },
        Rule::SignSign { step_size: 2e-4 },
    ];
    unnormalized
        .map(Method::Sample)
        .into_iter()
        .chain(list_scale_invariant_methods())
        .collect()
}

fn run_filter(filter: &mut dyn AdaptiveFilter, input: &[f32], desired: &[f32]) -> Vec<f32> {
    let mut output = vec![0.0; input.len()];
    filter.process(input, desired, &mut output).unwrap();
    output
}

#[test]
fn each_rule_agrees_with_padasip() {
    let fixture: HashMap<String, Vec<f64>> =
        serde_json::from_str(include_str!("fixtures/padasip.json")).unwrap();
    let regularization = Some(0.01);
    for (name, rule) in [
        ("lms", Rule::Lms { step_size: 0.02 }),
        (
            "normalized",
            Rule::Normalized {
                step_size: 0.5,
                regularization,
            },
        ),
        ("sign-sign", Rule::SignSign { step_size: 0.02 }),
        (
            "affine",
            Rule::AffineProjection {
                step_size: 0.5,
                order: 5,
                regularization,
            },
        ),
        (
            "rls",
            Rule::Rls {
                forgetting: 0.98,
                regularization,
            },
        ),
    ] {
        let mut filter = Fir::new(11, rule).unwrap();
        filter
            .process(&fixture["input"], &fixture["desired"], &mut [0.0; 120])
            .unwrap();
        let max_error = filter
            .taps()
            .as_slice()
            .iter()
            .zip(&fixture[name])
            .map(|(a, b)| (a - b).abs())
            .fold(0.0, f64::max);
        println!("{name}: {max_error:e}");
        assert!(max_error < 1e-12, "{name}: weight error {max_error}");
    }
}

#[test]
fn leaky_sign_and_proportionate_updates_match_their_equations() {
    let initial_weights = [0.5, -1.5];
    let input = [2.0, 1.0];
    // The output is −0.5, so the error is 2. The proportionate gains are |w| + 1, and ε is 0.003·|x|².
    let proportionate = 0.5 * 2.0 / (1.5 * 4.0 + 2.5 + 0.015);
    for (rule, expected) in [
        (
            Rule::Leaky {
                step_size: 0.1,
                leak: 0.2,
            },
            [0.4 + 0.4, -1.2 + 0.2],
        ),
        (Rule::Sign { step_size: 0.1 }, [0.7, -1.4]),
        (
            Rule::Proportionate { step_size: 0.5 },
            [0.5 + 3.0 * proportionate, -1.5 + 2.5 * proportionate],
        ),
    ] {
        let mut adaline = Adaline::<f64>::from_weights(&initial_weights, rule).unwrap();
        assert_eq!(adaline.adapt(&input, 1.5).unwrap(), -0.5);
        let weights = adaline.weights().as_slice();
        assert!(
            weights
                .iter()
                .zip(expected)
                .all(|(a, b)| (a - b).abs() < 1e-12),
            "{rule:?}: {weights:?}"
        );
    }
}

fn assert_identifies_system<T: Sample>(rule: Rule) {
    let generate_values = |length: usize, seed: u64| {
        let mut values = vec![T::zero(); length];
        let mut rng = fastrand::Rng::with_seed(seed);
        bytemuck::cast_slice_mut(&mut values).fill_with(|| T::Real::of(2.0 * rng.f64() - 1.0));
        values
    };
    let taps = generate_values(21, 1);
    let mut filter = Fir::new(21, rule).unwrap();
    let mut system = Fir::from_taps(&taps, rule).unwrap();
    for input in generate_values(40_000, 2) {
        filter.adapt(input, system.filter(input)).unwrap();
    }
    let weight_error: f64 = filter
        .taps()
        .as_slice()
        .iter()
        .zip(&taps)
        .map(|(&a, &b)| (a - b).power().wide())
        .sum();
    assert!(
        weight_error < 1e-3,
        "{rule:?} on {} has a squared weight error of {weight_error}",
        std::any::type_name::<T>()
    );
}

#[test]
fn each_rule_converges_for_each_sample_type() {
    for method in list_methods() {
        let Method::Sample(rule) = method else {
            continue;
        };
        assert_identifies_system::<f32>(rule);
        assert_identifies_system::<f64>(rule);
        assert_identifies_system::<Complex32>(rule);
        assert_identifies_system::<Complex64>(rule);
    }
}

#[test]
fn output_is_independent_of_chunk_length_without_allocation() {
    let input = generate_noise(6000, 0.5, 1);
    let desired = add_signals(
        &convolve(&input, &generate_room_response(1000, 0.1, 2)),
        &generate_noise(6000, 0.01, 3),
    );
    for method in list_methods() {
        let expected = run_filter(&mut *method.build(100).unwrap(), &input, &desired);
        let mut filter = method.build(100).unwrap();
        let mut chunked = vec![0.0; 6000];
        let mut rng = fastrand::Rng::with_seed(4);
        let mut start = 0;
        while start < 6000 {
            let range = start..(start + rng.usize(..400)).min(6000);
            start = range.end;
            assert_no_alloc(|| {
                filter.process(
                    &input[range.clone()],
                    &desired[range.clone()],
                    &mut chunked[range],
                )
            })
            .unwrap();
        }
        assert!(
            reduction_db(&expected, &difference(&expected, &chunked)) > 100.0,
            "{method:?}"
        );
    }
}

#[test]
fn normalized_rules_are_scale_invariant() {
    let input = generate_speech(8000, 4.0, 1);
    let response = generate_room_response(1000, 0.04, 2);
    let desired = convolve(&input, &response);
    for method in list_scale_invariant_methods() {
        for (input_gain, desired_gain) in [
            (1.0, 1.0),
            (1e-6, 1e-6),
            (3e4, 3e4),
            (1e-3, 1e3),
            (1e3, 1e-3),
        ] {
            let desired = apply_gain(&desired, desired_gain);
            let output = run_filter(
                &mut *method.build(40).unwrap(),
                &apply_gain(&input, input_gain),
                &desired,
            );
            let erle_db =
                reduction_db(&desired[24_000..], &difference(&desired, &output)[24_000..]);
            assert!(
                erle_db > 30.0,
                "{method:?} at {input_gain}, {desired_gain}: {erle_db}"
            );
        }
    }
}

#[test]
fn weights_stay_bounded_when_input_fades_in_under_noise() {
    let input: Vec<f32> = generate_noise(20_000, 0.1, 1)
        .iter()
        .zip(0..)
        .map(|(x, n)| x * (n as f32 / 5000.0).min(1.0).powi(4))
        .collect();
    let echo = convolve(&input, &generate_room_response(1000, 0.1, 2));
    for method in list_scale_invariant_methods() {
        let output = run_filter(
            &mut *method.build(100).unwrap(),
            &input,
            &add_signals(&echo, &generate_noise(20_000, 1e-4, 3)),
        );
        assert!(output.iter().all(|sample| sample.abs() < 1.0), "{method:?}");
        assert!(
            reduction_db(&echo[10_000..], &difference(&echo, &output)[10_000..]) > 20.0,
            "{method:?}"
        );
    }
}

#[test]
fn silence_and_non_finite_samples_do_not_prevent_convergence() {
    let response = generate_room_response(1000, 0.03, 2);
    let mut input = [vec![0.0; 3000], generate_noise(30_000, 0.5, 1)].concat();
    let mut desired = convolve(&input, &response);
    input[5000] = f32::NAN;
    input[5500] = f32::MAX;
    desired[6000] = f32::INFINITY;
    desired[6500] = f32::NAN;
    for method in list_methods() {
        let mut filter = method.build(30).unwrap();
        assert!(
            run_filter(&mut *filter, &input, &desired)
                .iter()
                .all(|sample| sample.is_finite()),
            "{method:?}"
        );
        assert!(
            compute_misalignment_db(&response, filter.taps().as_slice()) < -30.0,
            "{method:?}"
        );
    }
}

#[test]
fn divergence_error_gives_a_stable_step_size() {
    let input = [
        apply_gain(&generate_speech(8000, 1.0, 1), 0.2),
        generate_speech(8000, 1.0, 2),
    ]
    .concat();
    let desired = convolve(&input, &generate_room_response(1000, 0.06, 2));
    for step_size in [10.0, 100.0, 1e30] {
        let mut filter = Fir::new(64, Rule::Lms { step_size }).unwrap();
        let mut output = vec![0.0; input.len()];
        let Err(Error::Diverged {
            stable_step_size, ..
        }) = filter.process(&input, &desired, &mut output)
        else {
            panic!("a step size of {step_size} did not diverge");
        };
        assert!(
            output
                .iter()
                .chain(filter.taps().as_slice())
                .all(|&value| value == 0.0)
        );
        let output = run_filter(
            &mut Fir::new(
                64,
                Rule::Lms {
                    step_size: stable_step_size,
                },
            )
            .unwrap(),
            &input,
            &desired,
        );
        assert!(reduction_db(&desired, &difference(&desired, &output)) > 5.0);
    }
    let result = Fir::<f32>::new(
        8,
        Rule::Normalized {
            step_size: 2.0,
            regularization: None,
        },
    );
    std::assert_matches!(
        result,
        Err(Error::Diverged {
            stable_step_size: 1.0,
            ..
        })
    );
}

#[test]
fn invalid_parameter_errors_name_the_parameter() {
    for (taps, rule, cause) in [
        (0, Rule::default(), "number of taps"),
        (usize::MAX, Rule::default(), "number of taps"),
        (5000, RLS, "taps for RLS"),
        (
            8,
            Rule::Lms {
                step_size: f64::NAN,
            },
            "step size",
        ),
        (
            8,
            Rule::Leaky {
                step_size: 0.1,
                leak: 1.0,
            },
            "leak",
        ),
        (
            8,
            Rule::Rls {
                forgetting: 1.1,
                regularization: None,
            },
            "forgetting",
        ),
        (
            8,
            Rule::AffineProjection {
                step_size: 0.1,
                order: 0,
                regularization: None,
            },
            "order",
        ),
    ] {
        assert!(
            Fir::<f32>::new(taps, rule)
                .unwrap_err()
                .to_string()
                .contains(cause),
            "{cause}"
        );
    }
    assert!(
        BlockFir::new(8)
            .unwrap()
            .process(&[0.0; 2], &[0.0; 3], &mut [0.0; 2])
            .is_err()
    );
}

/// A tone excites only two of the sixteen modes, which makes conventional RLS overflow within seconds.
fn assert_rls_tracks_tone(sample_count: usize) {
    let rule = Rule::Rls {
        forgetting: 0.99,
        regularization: None,
    };
    let mut filter = Fir::new(16, rule).unwrap();
    let response = generate_room_response(1000, 0.016, 2);
    let tone: Vec<f32> = (0..48_000)
        .map(|n| (std::f32::consts::TAU * (n % 48) as f32 / 48.0).sin())
        .collect();
    for second in 0..sample_count / tone.len() {
        // The gain keeps changing, to show that the filter still tracks.
        let desired = add_signals(
            &apply_gain(&tone, (second % 3) as f32 + 1.0),
            &generate_noise(tone.len(), 0.01, second as u64),
        );
        let output = run_filter(&mut filter, &tone, &desired);
        assert!(
            reduction_db(&desired[2000..], &difference(&desired, &output)[2000..]) > 35.0,
            "second {second}"
        );
    }
    let input = generate_noise(2000, 1.0, 1);
    let output = run_filter(&mut filter, &input, &convolve(&input, &response));
    assert!(output.iter().all(|sample| sample.abs() < 1000.0));
    assert!(compute_misalignment_db(&response, filter.taps().as_slice()) < -60.0);
}

#[test]
fn rls_is_stable_for_a_minute_of_a_tone() {
    assert_rls_tracks_tone(60 * 48_000);
}

#[test]
#[ignore = "takes a few minutes"]
fn rls_is_stable_for_three_hours_of_a_tone() {
    assert_rls_tracks_tone(3 * 3600 * 48_000);
}

#[test]
fn block_filter_converges_in_double_talk_and_tracks_a_path_change() {
    let input = generate_speech(16_000, 16.0, 1);
    let near_end = apply_gain(&generate_speech(16_000, 16.0, 2), 0.3);
    let [first, second] =
        [3, 4].map(|seed| convolve(&input, &generate_room_response(16_000, 0.1, seed)));
    let echo = [&first[..128_000], &apply_gain(&second[128_000..], -1.0)].concat();
    let residual = difference(
        &echo,
        &run_filter(
            &mut BlockFir::new(1600).unwrap(),
            &input,
            &add_signals(&echo, &near_end),
        ),
    );
    for steady_state in [96_000..128_000, 224_000..256_000] {
        let erle_db = reduction_db(&echo[steady_state.clone()], &residual[steady_state]);
        assert!(erle_db > 18.0, "{erle_db}");
    }
}

#[test]
fn rls_with_a_memory_shorter_than_the_filter_agrees_with_padasip() {
    let fixture: HashMap<String, Vec<f64>> =
        serde_json::from_str(include_str!("fixtures/padasip.json")).unwrap();
    let rule = Rule::Rls {
        forgetting: 0.99,
        regularization: Some(0.01),
    };
    // Ten repetitions are twelve times the memory.
    let input = fixture["input"].repeat(10);
    let desired = fixture["desired"].repeat(10);
    let input: Vec<f64> = (0..input.len())
        .map(|n| input[n] + input[n * n / 7 % 113])
        .collect();
    let mut filter = Fir::new(128, rule).unwrap();
    filter.process(&input, &desired, &mut [0.0; 1200]).unwrap();
    for (actual, expected) in filter.taps().as_slice().iter().zip(&fixture["rls-128"]) {
        assert!(
            (actual - expected).abs() < 1e-9,
            "{actual}, expected {expected}"
        );
    }
}

#[test]
fn rls_converges_with_a_small_forgetting_factor() {
    for (tap_count, forgetting) in [(128, 0.99), (128, 0.95), (32, 0.8), (8, 0.3), (2, 0.01)] {
        let input = generate_noise(3000, 1.0, 1);
        let taps = generate_noise(tap_count, 0.1, 2);
        let rule = Rule::Rls {
            forgetting,
            regularization: None,
        };
        let mut filter = Fir::new(tap_count, rule).unwrap();
        run_filter(&mut filter, &input, &convolve(&input, &taps));
        let misalignment = compute_misalignment_db(&taps, filter.taps().as_slice());
        assert!(
            misalignment < -60.0,
            "{tap_count} taps, {forgetting}: {misalignment} dB"
        );
    }
}

#[test]
fn rls_overflow_error_names_the_forgetting_factor() {
    let rule = Rule::Rls {
        forgetting: 1e-30,
        regularization: None,
    };
    let input = generate_noise(1000, 1.0, 1);
    let result = Fir::new(64, rule)
        .unwrap()
        .process(&input, &input, &mut [0.0; 1000]);
    assert!(
        result
            .unwrap_err()
            .to_string()
            .contains("forgetting factor")
    );
}

const TAP_COUNT: usize = 20;

/// Returns an input and a noisy desired signal, whose length is not a multiple of any block length.
fn generate_problem(seed: u64) -> (Vec<f32>, Vec<f32>) {
    let input = generate_noise(1234, 0.5, seed);
    let output = convolve(&input, &generate_noise(TAP_COUNT, 0.2, seed + 1));
    (
        input,
        add_signals(&output, &generate_noise(1234, 0.01, seed + 2)),
    )
}

#[test]
fn frozen_filter_convolves_with_its_taps_and_resumes_adaptation() {
    let (input, desired) = generate_problem(1);
    let taps = generate_noise(TAP_COUNT, 0.2, 9);
    let expected = convolve(&input, &taps);
    for method in list_methods() {
        let initialized = method.build_from_taps(&taps).unwrap();
        let mut overwritten = method.build(TAP_COUNT).unwrap();
        overwritten.set_taps(&taps).unwrap();
        for mut filter in [initialized, overwritten] {
            let initial_taps = filter.taps();
            filter.set_frozen(true);
            let output = run_filter(&mut *filter, &input, &desired);
            let snr_db = reduction_db(&expected, &difference(&expected, &output));
            assert!(snr_db > 110.0, "{method:?}: {snr_db}");
            assert_eq!(filter.taps(), initial_taps, "{method:?}");
            filter.set_frozen(false);
            run_filter(&mut *filter, &input, &desired);
            assert!(
                compute_misalignment_db(&taps, filter.taps().as_slice()) > -20.0,
                "{method:?}"
            );
            assert!(filter.set_taps(&taps[1..]).is_err());
            assert!(filter.set_taps(&[f32::NAN; TAP_COUNT]).is_err());
        }
    }
}

#[test]
fn reset_restores_the_initial_state_without_allocation() {
    let (input, desired) = generate_problem(1);
    for method in list_methods() {
        let initialized = method.build_from_taps(&generate_noise(TAP_COUNT, 0.2, 9));
        for mut filter in [method.build(TAP_COUNT).unwrap(), initialized.unwrap()] {
            let expected = run_filter(&mut *filter, &input, &desired);
            assert_no_alloc(|| filter.reset());
            assert_eq!(
                run_filter(&mut *filter, &input, &desired),
                expected,
                "{method:?}"
            );
        }
    }
}

#[test]
fn restored_state_continues_exactly_and_invalid_state_is_rejected() {
    let (input, desired) = generate_problem(1);
    let (next_input, next_desired) = generate_problem(5);
    for method in list_methods() {
        let mut original = method.build(TAP_COUNT).unwrap();
        run_filter(&mut *original, &input, &desired);
        let mut state = original.save_state();
        let mut restored = method.build(TAP_COUNT).unwrap();
        restored.restore_state(&state).unwrap();
        assert_eq!(
            run_filter(&mut *restored, &next_input, &next_desired),
            run_filter(&mut *original, &next_input, &next_desired),
            "{method:?}"
        );
        assert!(method.build(300).unwrap().restore_state(&state).is_err());
        state[9] ^= 1;
        assert!(restored.restore_state(&state).is_err());
        assert!(restored.restore_state(&[]).is_err());
    }
}

#[test]
fn history_rows_are_the_taps_that_produced_each_output() {
    let (input, desired) = generate_problem(1);
    let mut output = vec![0.0; input.len()];
    for method in list_methods() {
        let mut filter = method.build(TAP_COUNT).unwrap();
        let history = filter
            .process_with_history(&input, &desired, &mut output, 7)
            .unwrap();
        assert_eq!(history.rows(), input.len().div_ceil(7));
        for row in 0..history.rows() {
            let regressor = input[..=7 * row].iter().rev();
            let expected: f32 = regressor.zip(history.row(row)).map(|(x, w)| x * w).sum();
            assert!(
                (output[7 * row] - expected).abs() < 1e-5,
                "{method:?}, row {row}"
            );
        }
        assert!(
            filter
                .process_with_history(&input, &desired, &mut output, 0)
                .is_err()
        );
    }
    let mut long_filter = Fir::new(1 << 20, Rule::default()).unwrap();
    let result = long_filter.process_with_history(&input, &desired, &mut output, 1);
    assert!(
        result
            .unwrap_err()
            .to_string()
            .contains("exceeds the limit")
    );
}
