//! Compares backpropagated gradients with finite differences of a reference `f64` network.

use fastrand::Rng;

use super::*;
use crate::network::{Activation, Window};
use crate::train::Backprop;

const DECAY: f64 = 0.01;
const ACTIVATIONS: [Activation; 4] = [
    Activation::Linear,
    Activation::Tanh { beta: 0.7 },
    Activation::Logistic { beta: 1.3 },
    Activation::Relu,
];

fn apply_activation(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Linear => x,
        Activation::Tanh { beta } => (f64::from(beta) * x).tanh(),
        Activation::Logistic { beta } => 1.0 / (1.0 + (-2.0 * f64::from(beta) * x).exp()),
        Activation::Relu => x.max(0.0),
    }
}

/// The 2 × 2 patches that overlap a zero-padded 2 × 3 image.
fn extract_patches(image: &[f64]) -> Vec<Vec<f64>> {
    let pixel = |row: i32, column: i32| match (row, column) {
        (0..2, 0..3) => image[(3 * row + column) as usize],
        _ => 0.0,
    };
    let corners = (-1..2).flat_map(|top| (-1..3).map(move |left| (top, left)));
    corners
        .map(|(top, left)| {
            (0..4)
                .map(|index| pixel(top + index / 2, left + index % 2))
                .collect()
        })
        .collect()
}

fn compute_reference_loss(objective: &Objective, parameters: &[f64]) -> f64 {
    let Network { design, dense, .. } = objective.network;
    let mut loss = 0.0;
    for row in 0..objective.row_count() {
        let mut values: Vec<f64> = objective
            .inputs
            .row(row)
            .iter()
            .map(|&value| value.into())
            .collect();
        for (index, layer) in dense.iter().enumerate() {
            let inputs = if index == 0 && design.window.is_some() {
                extract_patches(&values)
            } else {
                vec![values]
            };
            let units = parameters[layer.weight_range()]
                .chunks(layer.inputs)
                .zip(&parameters[layer.bias_range()]);
            let sums = units.map(|(weights, bias)| {
                let sum = |input: &Vec<f64>| {
                    weights.iter().zip(input).map(|(w, x)| w * x).sum::<f64>() + bias
                };
                inputs.iter().map(sum).fold(f64::MIN, f64::max)
            });
            values = sums
                .map(|sum| {
                    if index + 1 < dense.len() {
                        apply_activation(design.hidden, sum)
                    } else {
                        sum
                    }
                })
                .collect();
        }
        let total: f64 = values.iter().map(|sum| sum.exp()).sum();
        for (sum, &desired) in values.iter().zip(objective.desired.row(row)) {
            loss += match design.output {
                Output::Units(activation) => {
                    0.5 * (apply_activation(activation, *sum) - f64::from(desired)).powi(2)
                }
                Output::Softmax => -f64::from(desired) * (sum.exp() / total).ln(),
            };
        }
    }
    let weights = dense
        .iter()
        .flat_map(|layer| &parameters[layer.weight_range()]);
    loss / objective.row_count() as f64
        + 0.5 * DECAY * weights.map(|weight| weight * weight).sum::<f64>()
}

/// The maximum gradient error over all parameters, relative to the largest derivative.
fn measure_gradient_error(trainer: &Backprop, rng: &mut Rng) -> f64 {
    // With shared weights, 30 rows are more than one batch.
    let inputs = Weights::from_fn(30, 6, |_, _| 2.0 * rng.f64() - 1.0);
    let examples =
        Examples::classes(inputs, (0..30).map(|_| rng.usize(0..3)).collect(), 3).unwrap();
    let network = trainer.create_network(&examples).unwrap();
    let parameters: Vec<f32> = network
        .parameters
        .as_slice()
        .iter()
        .map(|_| rng.f32() - 0.4)
        .collect();
    let mut objective = Objective::new(&network, &examples, Some(DECAY)).unwrap();
    let mut gradient = vec![0.0; parameters.len()];
    let loss = objective.evaluate(&parameters, &Vec::from_iter(0..30), &mut gradient)
        + objective.decay.compute_penalty(&parameters);

    let compute_perturbed_loss = |index: usize, delta: f64| {
        let mut perturbed: Vec<f64> = parameters
            .iter()
            .map(|&parameter| parameter.into())
            .collect();
        perturbed[index] += delta;
        compute_reference_loss(&objective, &perturbed)
    };
    assert!(
        (loss / compute_perturbed_loss(0, 0.0) - 1.0).abs() < 1e-5,
        "{trainer:?}"
    );
    let derivatives: Vec<f64> = (0..parameters.len())
        .map(|index| {
            (compute_perturbed_loss(index, 1e-7) - compute_perturbed_loss(index, -1e-7)) / 2e-7
        })
        .collect();
    let max_error = derivatives
        .iter()
        .zip(gradient)
        .map(|(derivative, actual)| (derivative - f64::from(actual)).abs())
        .fold(0.0, f64::max);
    max_error
        / derivatives
            .iter()
            .map(|derivative| derivative.abs())
            .fold(0.0, f64::max)
}

#[test]
fn gradients_match_finite_differences_for_every_layer_and_activation() {
    let mut rng = Rng::with_seed(1);
    let mut max_error = 0.0f64;
    for hidden in [vec![], vec![17], vec![5, 4, 3]] {
        for window in [
            None,
            Some(Window {
                rows: 2,
                columns: 3,
                side: 2,
            }),
        ] {
            for activation in ACTIVATIONS {
                for output in ACTIVATIONS
                    .map(Output::Units)
                    .into_iter()
                    .chain([Output::Softmax])
                    .map(Some)
                {
                    let trainer = Backprop {
                        hidden: hidden.clone(),
                        activation,
                        output,
                        window,
                        ..Backprop::default()
                    };
                    let actual = measure_gradient_error(&trainer, &mut rng);
                    assert!(actual < 1e-4, "{actual} for {trainer:?}");
                    max_error = max_error.max(actual);
                }
            }
        }
    }
    println!("maximum relative error: {max_error:.1e}");
}
