//! The MSE surface of one weight and a bias, and the trajectory of each training method on it.

use adaline::adapt::{Adaline, Rule};
use adaline::network::Layer;
use adaline::plot::{Figure, Grid, Panel};
use adaline::train::{Examples, Formula, LeastSquares, Method, Stop};
use adaline::{Result, Weights};

use crate::demo::Outcome;

const ROWS: usize = 300;
/// The weight and the bias.
const START: (f64, f64) = (-1.7, -0.2);
const STEPS: usize = 150;
const STEEPEST_STEP_SIZE: f64 = 0.2;
const LMS_STEP_SIZE: f64 = 0.03;

pub fn run() -> Result<Outcome> {
    // The input has a nonzero mean, which rotates the contours and spreads the eigenvalues.
    let mut rng = fastrand::Rng::with_seed(1);
    let inputs = Weights::from_fn(ROWS, 1, |_, _| 3.0 * rng.f64() - 0.8);
    let targets = inputs.map(|input| 1.5 * input - 1.0 + 1.5 * (rng.f64() - 0.5));
    let examples = Examples::values(inputs.clone(), targets.clone())?;
    let pairs = || inputs.as_slice().iter().zip(targets.as_slice());
    let error = |weight: f64, bias: f64| {
        pairs()
            .map(|(x, d)| (d - weight * x - bias).powi(2))
            .sum::<f64>()
            / ROWS as f64
    };

    let start = Layer::new(Weights::from_row(&[START.0]), vec![START.1])?;
    let train_for_epochs = |method, epochs| {
        let stop = Stop {
            epochs: Some(epochs),
            ..Stop::default()
        };
        let trainer = LeastSquares {
            method,
            step_size: Some(STEEPEST_STEP_SIZE),
            stop,
            standardize: false,
            start: Some(start.clone()),
            ..LeastSquares::default()
        };
        trainer
            .train(&examples, |_| {})
            .map(|(layer, _)| (layer.weights().row(0)[0], layer.biases()[0]))
    };
    let compute_trajectory = |method, steps| {
        (0..=steps)
            .map(|epochs| train_for_epochs(method, epochs))
            .collect::<Result<Vec<_>>>()
    };
    let mut adaline = Adaline::new(
        2,
        Rule::Lms {
            step_size: LMS_STEP_SIZE,
        },
    )?;
    adaline.weights_mut().copy_from_slice(&[START.0, START.1]);
    let mut lms = vec![START];
    for (&input, &target) in pairs() {
        adaline.adapt(&[input, 1.0], target)?;
        lms.push((adaline.weights().row(0)[0], adaline.weights().row(0)[1]));
    }
    let paths = [
        (
            "steepest descent",
            compute_trajectory(Method::SteepestDescent, STEPS)?,
        ),
        ("LMS", lms),
        (
            "conjugate gradient",
            compute_trajectory(Method::ConjugateGradient(Formula::default()), 2)?,
        ),
    ];

    let optimum = train_for_epochs(Method::Wiener, 0)?;
    let min_mse = error(optimum.0, optimum.1);
    let mut report = format!(
        "Wiener solution: weight {:.3}, bias {:.3}, error {min_mse:.4}\n",
        optimum.0, optimum.1
    );
    let grid = |cells| Grid::sample(-2.0..4.0, -4.0..2.5, cells, error);
    let levels = (1..20).map(|level| min_mse + 0.15 * f64::from(level * level));
    let mut map = Panel::new("Contours and weight trajectories")
        .axes("weight", "bias")
        .contours(grid(120), levels);
    let mut curves = Panel::new("Learning curves")
        .axes("step", "mean squared error")
        .log_y()
        .x_range(0.0..150.0);
    for (name, path) in paths {
        let errors: Vec<f64> = path
            .iter()
            .map(|&(weight, bias)| error(weight, bias))
            .collect();
        report += &match errors.iter().position(|&error| error < 1.1 * min_mse) {
            Some(steps) => format!("{name} is within 10% of that error after {steps} steps\n"),
            None => format!("{name} does not come within 10% of that error\n"),
        };
        curves = curves.line(
            name,
            errors
                .into_iter()
                .enumerate()
                .map(|(step, error)| (step as f64, error)),
        );
        map = map.path(name, path);
    }
    let surface =
        Panel::new("Mean squared error over weight (left) and bias (right)").surface(grid(25));
    let figure = Figure::new("An Adaline's error is a paraboloid")
        .columns(3)
        .panel_size(500, 480);
    Ok(Outcome {
        report,
        figure: figure
            .panel(surface)
            .panel(map.scatter("Wiener solution", [optimum]))
            .panel(curves),
    })
}
