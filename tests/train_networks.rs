//! Backprop, Madalines and slabs solve the standard benchmark problems from any seed.
#![cfg(feature = "train")]

use adaline::network::{Activation, InvariantMadaline, Model, Output, Slab};
use adaline::train::{
    Backprop, Examples, Formula, Optimizer, RuleTwo, Score, Stop, StopReason, train_slabs,
};
use adaline::weights::file::WeightFile;
use adaline::{Error, Weights};
use fastrand::Rng;

const OPTIMIZERS: [Optimizer; 4] = [
    Optimizer::Adam,
    Optimizer::Momentum(0.9),
    Optimizer::ConjugateGradient(Formula::FletcherReeves),
    Optimizer::ConjugateGradient(Formula::PolakRibiere),
];

fn generate_parity(bits: usize) -> Examples {
    let inputs = Weights::from_fn(1 << bits, bits, |row, bit| (row >> bit & 1) as f64);
    Examples::classes(
        inputs,
        (0..1usize << bits)
            .map(|row| row.count_ones() as usize % 2)
            .collect(),
        2,
    )
    .unwrap()
}

/// Three rings, with one input a millionth of the other and far from zero.
fn generate_rings(seed: u64) -> Examples {
    let mut rng = Rng::with_seed(seed);
    let points = (0..300).flat_map(|row| {
        let radius = f64::from(row % 3) + 0.5 * rng.f64();
        let angle = 6.3 * rng.f64();
        [
            1e6 + 1e-3 * radius * angle.cos(),
            1e3 * radius * angle.sin(),
        ]
    });
    let inputs = Weights::from_slice(300, 2, &Vec::from_iter(points)).unwrap();
    Examples::classes(inputs, (0..300).map(|row| row % 3).collect(), 3).unwrap()
}

fn sample_function(rows: usize, seed: u64, target: impl Fn(f64) -> f64) -> Examples {
    let mut rng = Rng::with_seed(seed);
    let inputs = Weights::from_fn(rows, 1, |_, _| 12.0 * rng.f64() - 6.0);
    let targets = inputs.map(target);
    Examples::values(inputs, targets).unwrap()
}

/// The classification accuracy, or R².
fn compute_score(model: &Model, examples: &Examples) -> f64 {
    match examples
        .score(&model.compute_outputs(examples.inputs()).unwrap())
        .unwrap()
    {
        Score::Classes { correct, rows } => correct as f64 / rows as f64,
        Score::Values { r_squared, .. } => r_squared,
    }
}

fn train_backprop(trainer: &Backprop, examples: &Examples) -> Model {
    Model::Backprop(trainer.train(examples, |_| {}).unwrap().0)
}

fn train_madaline(trainer: &RuleTwo, examples: &Examples) -> Model {
    Model::Madaline(trainer.train(examples, |_| {}).unwrap().0)
}

#[test]
fn xor_and_parity_are_solved_from_every_seed() {
    for (bits, hidden) in [(2, None), (3, None), (2, Some(vec![2])), (3, Some(vec![3]))] {
        let examples = generate_parity(bits);
        let mut restarts = (0, 0);
        for seed in 0..100 {
            let mut backprop_trainer = Backprop {
                seed,
                ..Backprop::default()
            };
            let mut madaline_trainer = RuleTwo {
                seed,
                ..RuleTwo::default()
            };
            if let Some(hidden) = &hidden {
                backprop_trainer.hidden = hidden.clone();
                madaline_trainer.hidden = hidden.clone();
            }
            let (network, first) = backprop_trainer.train(&examples, |_| {}).unwrap();
            let (madaline, second) = madaline_trainer.train(&examples, |_| {}).unwrap();
            for model in [Model::Backprop(network), Model::Madaline(madaline)] {
                assert_eq!(
                    compute_score(&model, &examples),
                    1.0,
                    "{} on {bits} bits, {hidden:?}, seed {seed}",
                    model.kind()
                );
            }
            restarts = (restarts.0 + first.restarts, restarts.1 + second.restarts);
        }
        println!("{bits} bits, hidden {hidden:?}: restarts of backprop and Madaline {restarts:?}");
    }
}

#[test]
fn default_weight_decay_still_fits_6_bit_parity() {
    assert_eq!(
        compute_score(
            &train_backprop(&Backprop::default(), &generate_parity(6)),
            &generate_parity(6)
        ),
        1.0
    );
}

#[test]
fn every_optimizer_generalizes_in_classification_and_regression() {
    let wave = |x: f64| 5000.0 + 100.0 * x.sin();
    for optimizer in OPTIMIZERS {
        let trainer = Backprop {
            optimizer,
            ..Backprop::default()
        };
        assert!(
            compute_score(
                &train_backprop(&trainer, &generate_rings(1)),
                &generate_rings(2)
            ) > 0.98,
            "{optimizer:?}"
        );
        assert!(
            compute_score(
                &train_backprop(&trainer, &sample_function(200, 1, wave)),
                &sample_function(200, 2, wave)
            ) > 0.99,
            "{optimizer:?}"
        );
    }
}

#[test]
fn default_weight_decay_prevents_overfitting() {
    let generate_examples = |seed| {
        let mut rng = Rng::with_seed(seed);
        let inputs = Weights::from_fn(300, 10, |_, _| rng.f64());
        let targets = Weights::from_fn(300, 1, |row, _| inputs.row(row)[0] + rng.f64());
        Examples::values(inputs, targets).unwrap()
    };
    let train_with = |weight_decay| {
        compute_score(
            &train_backprop(
                &Backprop {
                    weight_decay,
                    ..Backprop::default()
                },
                &generate_examples(1),
            ),
            &generate_examples(2),
        )
    };
    // Half of the variance is noise.
    assert!(
        train_with(None) > 0.4 && train_with(Some(0.0)) < 0.2,
        "{} {}",
        train_with(None),
        train_with(Some(0.0))
    );
}

#[test]
fn the_delta_rule_identifies_a_single_nonlinear_unit() {
    type Curve = fn(f64) -> f64;
    let activations: [(Activation, Curve); 2] = [
        (Activation::Tanh { beta: 2.0 }, |sum| (2.0 * sum).tanh()),
        (Activation::Logistic { beta: 2.0 }, |sum| {
            1.0 / (1.0 + (-4.0 * sum).exp())
        }),
    ];
    for (activation, exact) in activations {
        let output = Some(Output::Units(activation));
        let optimizer = Optimizer::Momentum(0.0);
        let trainer = Backprop {
            hidden: Vec::new(),
            output,
            optimizer,
            ..Backprop::default()
        };
        let (network, _) = trainer
            .train(&sample_function(100, 1, |x| exact(0.2 * x - 0.1)), |_| {})
            .unwrap();
        let weight =
            f64::from(network.layers()[0].weights().row(0)[0]) / network.scalings().0.scales()[0];
        assert!((weight - 0.2).abs() < 0.002, "{activation:?}: {weight}");
        // Saved models use this key.
        assert!(
            serde_json::to_string(&network.design())
                .unwrap()
                .contains(r#""output":{"cells":"#)
        );
        let error = trainer
            .train(&sample_function(100, 1, |x| x), |_| {})
            .unwrap_err();
        assert!(
            error
                .to_string()
                .contains("output activation has the range")
        );
    }
}

#[test]
fn a_madaline_separates_several_classes_with_one_hidden_layer_or_two() {
    for hidden in [vec![64], vec![32, 16]] {
        let accuracy = compute_score(
            &train_madaline(
                &RuleTwo {
                    hidden,
                    ..RuleTwo::default()
                },
                &generate_rings(1),
            ),
            &generate_rings(2),
        );
        assert!(accuracy > 0.9, "{accuracy}");
    }
}

#[test]
fn training_is_deterministic_and_models_round_trip_through_a_file() {
    let stop = Stop {
        epochs: Some(3),
        ..Stop::default()
    };
    let train_both = |seed| {
        [
            train_backprop(
                &Backprop {
                    seed,
                    stop,
                    ..Backprop::default()
                },
                &generate_rings(1),
            ),
            train_madaline(
                &RuleTwo {
                    seed,
                    stop,
                    ..RuleTwo::default()
                },
                &generate_rings(1),
            ),
        ]
    };
    for ((model, repeated), other) in train_both(1)
        .into_iter()
        .zip(train_both(1))
        .zip(train_both(2))
    {
        assert!(model == repeated && model != other);
        let bytes = model.to_file().unwrap().to_bytes();
        assert_eq!(
            Model::from_file(&WeightFile::from_bytes(&bytes).unwrap()).unwrap(),
            model
        );
    }
}

#[test]
fn backprop_stops_at_an_error_or_a_gradient() {
    for optimizer in OPTIMIZERS {
        let train_with = |stop| {
            Backprop {
                optimizer,
                stop,
                ..Backprop::default()
            }
            .train(&generate_rings(1), |_| {})
            .unwrap()
            .1
        };
        let report = train_with(Stop {
            error: Some(0.2),
            ..Stop::default()
        });
        std::assert_matches!(report.errors[..], [.., before, last] if before > 0.2 && last <= 0.2);
        assert_eq!(
            train_with(Stop {
                gradient: Some(0.05),
                ..Stop::default()
            })
            .stopped_by,
            StopReason::Gradient
        );
    }
}

#[test]
fn divergence_reports_a_step_size_that_converges() {
    for (optimizer, examples) in OPTIMIZERS[..2].iter().flat_map(|&optimizer| {
        [
            (optimizer, generate_rings(1)),
            (optimizer, sample_function(100, 1, f64::cos)),
        ]
    }) {
        for step_size in [100.0, 1e300] {
            let train_with = |step_size| Backprop {
                optimizer,
                step_size: Some(step_size),
                ..Backprop::default()
            };
            let Err(Error::Diverged {
                stable_step_size, ..
            }) = train_with(step_size).train(&examples, |_| {})
            else {
                panic!("{optimizer:?} accepted {step_size}");
            };
            assert!(
                compute_score(
                    &train_backprop(&train_with(stable_step_size), &examples),
                    &examples
                ) > 0.98
            );
        }
    }
}

fn list_shifts(image: &Weights) -> impl Iterator<Item = Weights> {
    let rows = image.rows();
    let columns = image.columns();
    (0..rows * columns).map(move |shift| {
        Weights::from_fn(rows, columns, |row, column| {
            image.row((row + shift / columns) % rows)[(column + shift) % columns]
        })
    })
}

#[test]
fn a_slab_votes_the_same_under_every_shift() {
    let mut rng = Rng::with_seed(1);
    let mut total = 0.0;
    for _ in 0..200 {
        let rows = rng.usize(1..8);
        let columns = rng.usize(1..8);
        let [key, image] =
            [(); 2].map(|()| Weights::from_fn(rows, columns, |_, _| rng.f32() - 0.5));
        // The vote of the slab's Adalines, each with its own shifted weights.
        let is_positive = |weights: &Weights| {
            weights
                .as_slice()
                .iter()
                .zip(image.as_slice())
                .map(|(w, x)| w * x)
                .sum::<f32>()
                > 0.0
        };
        let vote = if 2 * list_shifts(&key).filter(is_positive).count() > rows * columns {
            1.0
        } else {
            -1.0
        };
        let slab = Slab { key };
        assert!(list_shifts(&image).all(|shifted| slab.vote(&shifted).unwrap() == vote));
        total += vote;
    }
    assert!(total.abs() < 100.0, "the votes are nearly constant");
}

#[test]
fn slabs_classify_unseen_shifts() {
    let mut rng = Rng::with_seed(2);
    let mut images: Vec<Weights> = (0..20)
        .map(|_| Weights::from_fn(5, 6, |_, _| f32::from(rng.bool())))
        .collect();
    let mut labels: Vec<usize> = (0..20).map(|image| image / 2).collect();
    let (trained, _) = train_slabs(&images, &labels, &RuleTwo::default()).unwrap();
    let bytes = trained.to_file().unwrap().to_bytes();
    let loaded = InvariantMadaline::from_file(&WeightFile::from_bytes(&bytes).unwrap()).unwrap();
    for (image, &label) in images.iter().zip(&labels) {
        assert!(list_shifts(image).all(|shifted| loaded.classify(&shifted).unwrap() == label));
    }
    let shifted = list_shifts(&images[0]).last().unwrap();
    images.push(shifted);
    labels.push(1);
    assert!(
        train_slabs(&images, &labels, &RuleTwo::default())
            .unwrap_err()
            .to_string()
            .contains("shift")
    );
}
