//! The time per row of one epoch of each trainer. `trainers.py` compares whole commands with other libraries.

use std::time::Instant;

use adaline::Weights;
use adaline::train::{
    Backprop, Examples, Formula, LeastSquares, Method, Optimizer, Report, RuleTwo, Stop,
};

fn generate_examples(rows: usize, inputs: usize) -> Examples {
    let mut rng = fastrand::Rng::with_seed(1);
    let inputs = Weights::from_fn(rows, inputs, |_, _| rng.f64() - 0.5);
    let label = |row: &[f64]| usize::from(row[0] * row[1] + 0.1 * row[2] > 0.0);
    let labels = (0..rows).map(|row| label(inputs.row(row))).collect();
    Examples::classes(inputs, labels, 2).unwrap()
}

fn main() {
    let stop = Stop {
        epochs: Some(5),
        gradient: Some(0.0),
        error: Some(0.0),
    };
    for (rows, inputs) in [(1_000, 64), (100_000, 10), (10_000, 784)] {
        let examples = generate_examples(rows, inputs);
        let print_time = |name: String, train: &dyn Fn() -> Report| {
            let measure_once = |_| {
                let start = Instant::now();
                let epochs = train().epochs().max(1);
                start.elapsed().as_secs_f64() / (epochs * rows) as f64
            };
            println!(
                "{rows:>6} × {inputs:<3} {name:<42} {:>8.0} ns",
                1e9 * (0..3).map(measure_once).fold(f64::MAX, f64::min)
            );
        };
        for method in [
            Method::PseudoInverse,
            Method::Wiener,
            Method::Lms,
            Method::MiniBatch { rows: 32 },
        ] {
            let trainer = LeastSquares {
                method,
                stop,
                ..LeastSquares::default()
            };
            print_time(format!("adaline {method:?}"), &|| {
                trainer.train(&examples, |_| {}).unwrap().1
            });
        }
        for optimizer in [
            Optimizer::Adam,
            Optimizer::Momentum(0.9),
            Optimizer::ConjugateGradient(Formula::default()),
        ] {
            let trainer = Backprop {
                optimizer,
                stop,
                ..Backprop::default()
            };
            print_time(format!("backprop {optimizer:?}"), &|| {
                trainer.train(&examples, |_| {}).unwrap().1
            });
        }
        let trainer = RuleTwo {
            stop,
            restarts: Some(0),
            ..RuleTwo::default()
        };
        print_time("madaline".into(), &|| {
            trainer.train(&examples, |_| {}).unwrap().1
        });
    }
}
