//! Offline Adaline training: every method finds the Wiener solution, and weights transfer to and from filters.
#![cfg(feature = "train")]

use adaline::adapt::{Adaline, AdaptiveFilter, Fir, Rule};
use adaline::network::{Layer, Model};
use adaline::train::{Examples, Formula, LeastSquares, Method, Report, Stop, StopReason};
use adaline::weights::file::WeightFile;
use adaline::{Error, Weights};
use fastrand::Rng;

const FORMULAS: [Formula; 2] = [Formula::FletcherReeves, Formula::PolakRibiere];
const STEP_SIZE_METHODS: [Method; 3] = [
    Method::SteepestDescent,
    Method::Lms,
    Method::MiniBatch { rows: 16 },
];

fn create_trainer(method: Method) -> LeastSquares {
    LeastSquares {
        method,
        ..LeastSquares::default()
    }
}

/// The first unit's weights and then its bias.
fn fit_weights(trainer: &LeastSquares, examples: &Examples) -> (Vec<f64>, Report) {
    let (layer, report) = trainer.train(examples, |_| {}).unwrap();
    (
        [layer.weights().row(0), &layer.biases()[..1]].concat(),
        report,
    )
}

fn compute_max_relative_error(actual: &[f64], expected: &[f64]) -> f64 {
    assert!(actual.len() == expected.len() && actual.iter().all(|value| value.is_finite()));
    actual
        .iter()
        .zip(expected)
        .map(|(actual, expected)| (actual / expected - 1.0).abs())
        .fold(0.0, f64::max)
}

/// Noisy linear targets. Input `k` has the scale `ratio^k`, an offset, and the same effect as the others.
fn generate_examples(inputs: usize, ratio: f64, seed: u64) -> Examples {
    let mut rng = Rng::with_seed(seed);
    let unscaled = Weights::from_fn(500, inputs, |_, _| rng.f64() - 0.3);
    let targets = Weights::from_fn(500, 2, |row, unit| {
        unscaled.row(row)[unit..].iter().sum::<f64>() + 5.0 + 0.3 * rng.f64()
    });
    Examples::values(
        Weights::from_fn(500, inputs, |row, k| {
            unscaled.row(row)[k] * ratio.powi(k as i32 - 2)
        }),
        targets,
    )
    .unwrap()
}

fn create_examples<const N: usize>(rows: &[[f64; N]]) -> Examples {
    let inputs = Weights::from_fn(rows.len(), N - 1, |row, column| rows[row][column]);
    Examples::values(
        inputs,
        Weights::from_fn(rows.len(), 1, |row, _| rows[row][N - 1]),
    )
    .unwrap()
}

#[test]
fn least_squares_gives_nists_certified_values_for_longley() {
    const CERTIFIED: [f64; 7] = [
        15.0618722713733,
        -0.0358191792925910,
        -2.02022980381683,
        -1.03322686717359,
        -0.0511041056535807,
        1829.15146461355,
        -3482258.63459582,
    ];
    let lines = include_str!("../samples/tables/longley.csv")
        .lines()
        .skip(1);
    let numbers: Vec<f64> = lines
        .flat_map(|line| line.split(','))
        .map(|cell| cell.parse().unwrap())
        .collect();
    let examples = create_examples(numbers.as_chunks::<7>().0);
    for (method, digits) in [
        (Method::PseudoInverse, 12.0),
        (Method::Wiener, 10.0),
        (Method::ConjugateGradient(FORMULAS[1]), 7.0),
    ] {
        let (weights, report) = fit_weights(&create_trainer(method), &examples);
        let correct_digits = -compute_max_relative_error(&weights, &CERTIFIED).log10();
        println!("{method:?}: {correct_digits:.1} digits");
        assert!(correct_digits > digits && report.dependent_inputs.is_empty());
        assert!((report.errors.last().unwrap() * 16.0 / 836_424.055_505_915 - 1.0).abs() < 1e-8);
    }
}

#[test]
fn dependent_inputs_are_reported_and_give_the_minimum_norm_solution() {
    // The third input is the sum of the first two, and the fifth is constant.
    let examples = create_examples(&[
        [1.0, 20.0, 21.0, 0.5, 3.0, 2.0],
        [2.0, 10.0, 12.0, 0.1, 3.0, 3.0],
        [3.0, 50.0, 53.0, 0.9, 3.0, 7.0],
        [4.0, 30.0, 34.0, 0.2, 3.0, 4.0],
        [5.0, 80.0, 85.0, 0.4, 3.0, 11.0],
        [6.0, 40.0, 46.0, 0.7, 3.0, 5.0],
    ]);
    const NUMPY_LSTSQ: [f64; 6] = [
        -0.08401195071652,
        0.1103061710116,
        0.02629422029507,
        -1.328327428481,
        0.2756649569034,
        0.0918883189678,
    ];
    let (weights, report) = fit_weights(&create_trainer(Method::PseudoInverse), &examples);
    assert!(
        compute_max_relative_error(&weights, &NUMPY_LSTSQ) < 1e-10,
        "{weights:?}"
    );
    assert_eq!(report.dependent_inputs, [0, 1, 2, 4]);
    let error = create_trainer(Method::Wiener)
        .train(&examples, |_| {})
        .unwrap_err();
    assert!(error.to_string().contains("linearly dependent"));
    let (_, iterated) = fit_weights(
        &create_trainer(Method::ConjugateGradient(FORMULAS[0])),
        &examples,
    );
    assert!((iterated.errors.last().unwrap() / report.errors[1] - 1.0).abs() < 1e-9);
}

#[test]
fn rank_and_fit_do_not_depend_on_units_or_offsets() {
    let mut rng = Rng::with_seed(1);
    for (scale, offset) in [(1.0, 0.0), (1e9, 0.0), (1.0, 1.7e9), (1e150, 0.0)] {
        let mut row = |_| {
            let [a, b, c] = [(); 3].map(|()| rng.f64());
            [
                scale * a + offset,
                3.0 * (scale * a + offset),
                b / scale,
                2.0 * b / scale,
                c / scale,
                a + b + c,
            ]
        };
        let examples = create_examples(&Vec::from_iter((0..3000).map(&mut row)));
        let (layer, report) = LeastSquares::default().train(&examples, |_| {}).unwrap();
        assert_eq!(report.dependent_inputs, [0, 1, 2, 3], "{scale} {offset}");
        let test_row = row(0);
        let output = layer
            .compute_outputs(&Weights::from_row(&test_row[..5]))
            .unwrap()
            .row(0)[0];
        assert!(
            (output - test_row[5]).abs() < 1e-5,
            "{scale} {offset}: {output} for {}",
            test_row[5]
        );
    }
}

#[test]
fn every_method_finds_the_same_weights_whatever_the_scales() {
    let examples = generate_examples(5, 1000.0, 1);
    let (best, exact) = fit_weights(&create_trainer(Method::PseudoInverse), &examples);
    assert!(compute_max_relative_error(&best, &[1e6, 1e3, 1.0, 1e-3, 1e-6, 5.15]) < 0.05);
    for method in STEP_SIZE_METHODS
        .into_iter()
        .chain(FORMULAS.map(Method::ConjugateGradient))
        .chain([Method::Wiener])
    {
        let (weights, report) = fit_weights(&create_trainer(method), &examples);
        assert!(
            compute_max_relative_error(&weights, &best) < 1e-3,
            "{method:?}"
        );
        assert!(
            (report.errors.last().unwrap() / exact.errors[1] - 1.0).abs() < 1e-4,
            "{method:?}"
        );
        assert_ne!(report.stopped_by, StopReason::Epochs, "{method:?}");
    }
}

#[test]
fn conjugate_gradient_needs_no_more_steps_than_there_are_weights() {
    for (inputs, formula) in [2, 3, 8, 32]
        .into_iter()
        .flat_map(|inputs| FORMULAS.map(|formula| (inputs, formula)))
    {
        let examples = generate_examples(inputs, 1.0, 2);
        let (wiener, _) = fit_weights(&create_trainer(Method::Wiener), &examples);
        let stop = Stop {
            epochs: Some(inputs + 1),
            ..Stop::default()
        };
        let distance = |method| {
            let trainer = LeastSquares {
                stop,
                standardize: false,
                ..create_trainer(method)
            };
            compute_max_relative_error(&fit_weights(&trainer, &examples).0, &wiener)
        };
        println!(
            "{} weights, {formula:?}: {:.1e}",
            inputs + 1,
            distance(Method::ConjugateGradient(formula))
        );
        assert!(distance(Method::ConjugateGradient(formula)) < 1e-9);
        assert!(distance(Method::SteepestDescent) > 0.01);
    }
}

#[test]
fn training_stops_at_each_criterion() {
    let train_until = |stop| {
        fit_weights(
            &LeastSquares {
                stop,
                step_size: Some(0.1),
                ..create_trainer(Method::SteepestDescent)
            },
            &generate_examples(4, 1.0, 3),
        )
        .1
    };
    let report = train_until(Stop {
        error: Some(0.02),
        ..Stop::default()
    });
    assert_eq!(report.stopped_by, StopReason::Error);
    std::assert_matches!(report.errors[..], [.., before, last] if before > 0.02 && last <= 0.02);
    let [loose, tight] = [1e-2, 1e-4].map(|norm| {
        train_until(Stop {
            gradient: Some(norm),
            ..Stop::default()
        })
    });
    assert!(loose.stopped_by == StopReason::Gradient && loose.epochs() < tight.epochs());
    let report = train_until(Stop {
        epochs: Some(3),
        ..Stop::default()
    });
    assert_eq!(
        (report.stopped_by, report.epochs()),
        (StopReason::Epochs, 3)
    );
}

#[test]
fn divergence_reports_a_step_size_that_converges() {
    let examples = generate_examples(6, 10.0, 4);
    for (method, step_size) in STEP_SIZE_METHODS
        .into_iter()
        .flat_map(|method| [2.5, 1e30].map(|step| (method, step)))
    {
        let with_step_size = |step_size| LeastSquares {
            step_size: Some(step_size),
            ..create_trainer(method)
        };
        let Err(Error::Diverged {
            stable_step_size, ..
        }) = with_step_size(step_size).train(&examples, |_| {})
        else {
            panic!("{method:?} accepted {step_size}");
        };
        let stop = Stop {
            epochs: Some(50),
            ..Stop::default()
        };
        let errors = fit_weights(
            &LeastSquares {
                stop,
                ..with_step_size(stable_step_size)
            },
            &examples,
        )
        .1
        .errors;
        assert!(errors[errors.len() - 1] < 0.05 * errors[0], "{method:?}");
    }
}

#[test]
fn a_step_size_means_the_same_offline_as_in_a_filter() {
    let mut online = Adaline::new(3, Rule::Lms { step_size: 0.05 }).unwrap();
    (0..3).for_each(|_| _ = online.adapt(&[2.0, -1.0, 1.0], 4.0).unwrap());
    for method in STEP_SIZE_METHODS {
        let stop = Stop {
            epochs: Some(3),
            ..Stop::default()
        };
        let trainer = LeastSquares {
            step_size: Some(0.05),
            standardize: false,
            stop,
            ..create_trainer(method)
        };
        let (offline, _) = fit_weights(&trainer, &create_examples(&[[2.0, -1.0, 4.0]]));
        assert!(compute_max_relative_error(&offline, online.weights().row(0)) < 1e-12);
    }
}

#[test]
fn weights_move_from_a_trainer_to_a_running_filter_and_back() {
    let mut rng = Rng::with_seed(5);
    let signal: Vec<f64> = (0..3000).map(|_| rng.f64() - 0.5).collect();
    let tap_inputs = Weights::from_fn(signal.len(), 3, |n, lag| {
        n.checked_sub(lag).map_or(0.0, |n| signal[n])
    });
    let filter_signal = |taps: [f64; 3]| {
        Layer::from(Weights::from_row(&taps))
            .compute_outputs(&tap_inputs)
            .unwrap()
    };
    let before = [0.5, -0.3, 0.1];
    let after = [0.4, 0.2, -0.6];

    let (layer, _) = LeastSquares::default()
        .train(
            &Examples::values(tap_inputs.clone(), filter_signal(before)).unwrap(),
            |_| {},
        )
        .unwrap();
    let bytes = Model::Adaline(layer).to_file().unwrap().to_bytes();
    let taps: Weights = WeightFile::from_bytes(&bytes)
        .unwrap()
        .read_array("weights")
        .unwrap();
    let mut filter = Fir::from_taps(taps.row(0), Rule::default()).unwrap();
    for (&input, &desired) in signal
        .iter()
        .zip(filter_signal(before).as_slice())
        .take(100)
    {
        assert!(
            (filter.adapt(input as f32, desired as f32).unwrap() - desired as f32).abs() < 1e-6
        );
    }

    // The filter partly converges to a new response, and the trainer continues from its taps.
    for (&input, &desired) in signal
        .iter()
        .zip(filter_signal(after).as_slice())
        .skip(100)
        .take(30)
    {
        filter.adapt(input as f32, desired as f32).unwrap();
    }
    let examples = Examples::values(tap_inputs.clone(), filter_signal(after)).unwrap();
    let start = Some(Layer::from(filter.taps().map(f64::from)));
    let (weights, resumed) = fit_weights(
        &LeastSquares {
            start,
            ..create_trainer(Method::SteepestDescent)
        },
        &examples,
    );
    assert!(
        resumed.errors[0]
            < 0.3
                * fit_weights(&create_trainer(Method::SteepestDescent), &examples)
                    .1
                    .errors[0]
    );
    assert!(compute_max_relative_error(&weights[..3], &after) < 1e-6);
}

#[test]
fn wide_examples_give_the_minimum_norm_solution() {
    // A square matrix of this size would take 320 GB.
    const INPUT_COUNT: usize = 200_000;
    const ROW_COUNT: usize = 6;
    let mut rng = Rng::with_seed(1);
    let inputs = Weights::from_fn(ROW_COUNT, INPUT_COUNT, |_, column| {
        (rng.f64() - 0.3) * (1 + column % 7) as f64
    });
    // A combination of the rows, each with its 1 for the bias, is the minimum-norm solution for its own outputs.
    let mut expected = vec![0.0; INPUT_COUNT + 1];
    for row in 0..ROW_COUNT {
        let gain = rng.f64();
        for (weight, input) in expected
            .iter_mut()
            .zip(inputs.row(row).iter().chain(&[1.0]))
        {
            *weight += gain * input;
        }
    }
    let targets = Weights::from_fn(ROW_COUNT, 1, |row, _| {
        let terms = inputs.row(row).iter().chain(&[1.0]).zip(&expected);
        terms.map(|(input, weight)| input * weight).sum()
    });
    let examples = Examples::values(inputs, targets).unwrap();
    let (weights, report) = fit_weights(&create_trainer(Method::PseudoInverse), &examples);
    let errors = weights.iter().zip(&expected).map(|(a, b)| (a - b).abs());
    let max_error = errors.fold(0.0, f64::max);
    assert!(max_error < 1e-6, "{max_error}");
    assert_eq!(report.dependent_inputs.len(), INPUT_COUNT);

    for method in [Method::ConjugateGradient(FORMULAS[0]), Method::Lms] {
        let stop = Stop {
            epochs: Some(50),
            ..Stop::default()
        };
        let errors = fit_weights(
            &LeastSquares {
                stop,
                ..create_trainer(method)
            },
            &examples,
        )
        .1
        .errors;
        assert!(errors[errors.len() - 1] < 1e-6 * errors[0], "{method:?}");
    }
    let error = create_trainer(Method::Wiener)
        .train(&examples, |_| {})
        .unwrap_err();
    assert!(error.to_string().contains("linearly dependent"));
}
