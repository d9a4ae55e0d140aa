//! Adam for biases and small layers, and Keller Jordan's Muon for the large weight matrices.
//! Muon orthogonalizes the momentum, so that an update has the same size in every singular direction.

use super::parameters;
use crate::kernel::level::energy;
use crate::kernel::matrix::{Matrix, MatrixMut};
use crate::kernel::vector::add_scaled;
use crate::train::{Adam, Dense};

/// Layers with fewer units use Adam.
const MIN_MUON_UNITS: usize = 64;
/// RMS of a Muon update divided by the learning rate. It approximately matches that of Adam.
const MUON_UPDATE_RMS: f32 = 0.2;
/// Weight of the current gradient in the Nesterov momentum.
const NESTEROV_WEIGHT: f32 = 0.06;

/// Takes an Adam step, then replaces the update of each large weight matrix by a Muon step on Adam's first moment.
pub fn update_parameters(adam: &mut Adam, parameters: &mut [f32], gradients: &[f32]) {
    let previous = &parameters.to_vec();
    adam.step(parameters, gradients);

    let learning_rate = adam.learning_rate;
    let decay = 1.0 - learning_rate * adam.weight_decay;
    let first_moments = adam.moments.row(0);
    std::thread::scope(|scope| {
        let mut remaining = parameters;
        let layers = parameters::get_layers().into_iter();
        for layer in layers.take_while(|layer| layer.units >= MIN_MUON_UNITS) {
            let Some(weights) = remaining.split_off_mut(..layer.end() - layer.start) else {
                break;
            };
            let range = layer.weight_range();
            scope.spawn(move || {
                let mut momentum = first_moments[range.clone()].to_vec();
                add_scaled(&mut momentum, NESTEROV_WEIGHT, &gradients[range.clone()]);
                let direction = orthogonalize(momentum, layer);
                let step_size = -learning_rate
                    * MUON_UPDATE_RMS
                    * (layer.units.max(layer.inputs) as f32).sqrt();
                for ((weight, previous), direction) in
                    weights.iter_mut().zip(&previous[range]).zip(direction)
                {
                    *weight = decay * previous + step_size * direction;
                }
            });
        }
    });
}

/// Moves every singular value of the matrix `values` close to 1 by Newton-Schulz iteration:
/// `X ← (A·I + B·G + C·G²)·X`, with the Gram matrix `G = XXᵀ`. A tall matrix is processed as its transpose.
fn orthogonalize(mut values: Vec<f32>, Dense { units, inputs, .. }: Dense) -> Vec<f32> {
    const A: f32 = 3.4445;
    const B: f32 = -4.775;
    const C: f32 = 2.0315;
    const ITERATION_COUNT: usize = 5;
    let scale = 1.0 / (energy(&values).sqrt() + 1e-20);
    values.iter_mut().for_each(|value| *value *= scale);
    let is_wide = units <= inputs;
    let order = units.min(inputs);
    let mut gram = vec![0.0; order * order];
    let mut polynomial = vec![0.0; order * order];
    let mut next_values = values.clone();
    for _ in 0..ITERATION_COUNT {
        let x = Matrix::new(&values, units, inputs);
        let wide = if is_wide { x } else { x.transposed() };
        MatrixMut::new(&mut gram, order, order).set_product(wide, wide.transposed());
        let g = Matrix::new(&gram, order, order);
        MatrixMut::new(&mut polynomial, order, order).set_product(g, g);
        for (element, gram_element) in polynomial.iter_mut().zip(&gram) {
            *element = C * *element + B * gram_element;
        }
        for diagonal in polynomial.iter_mut().step_by(order + 1) {
            *diagonal += A;
        }
        let factor = Matrix::new(&polynomial, order, order);
        let mut product = MatrixMut::new(&mut next_values, units, inputs);
        if is_wide {
            product.set_product(factor, x);
        } else {
            product.set_product(x, factor);
        }
        std::mem::swap(&mut values, &mut next_values);
    }
    values
}
