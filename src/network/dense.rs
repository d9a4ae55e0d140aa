//! A fully connected layer over flat parameters: the forward and backward pass of a batch.

use std::ops::Range;

use fastrand::Rng;

use crate::Weights;
use crate::kernel::matrix::{Matrix, MatrixMut};
use crate::kernel::vectorized;

/// A layer's layout in a model's flat parameters: one row of weights per unit, then the biases. Gradients have the same
/// layout, so an optimizer works on two slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dense {
    /// The input width.
    pub inputs: usize,
    /// The output width.
    pub units: usize,
    /// The index of the first parameter: the [`end`](Self::end) of the previous layer.
    pub start: usize,
}

impl Dense {
    /// The index range of the weights.
    pub fn weight_range(self) -> Range<usize> {
        self.start..self.start + self.units * self.inputs
    }

    /// The index range of the biases.
    pub fn bias_range(self) -> Range<usize> {
        self.weight_range().end..self.end()
    }

    /// The index after the last parameter.
    pub fn end(self) -> usize {
        self.start + self.units * (self.inputs + 1)
    }

    /// Glorot uniform initialization of the weights. The biases are unchanged.
    pub fn randomize(self, parameters: &mut [f32], rng: &mut Rng) {
        let limit = (6.0 / (self.inputs + self.units) as f32).sqrt();
        parameters[self.weight_range()].fill_with(|| limit * (2.0 * rng.f32() - 1.0));
    }

    /// The weights as a `units × inputs` matrix.
    pub fn weights(self, parameters: &[f32]) -> Matrix<'_> {
        Matrix::new(&parameters[self.weight_range()], self.units, self.inputs)
    }

    /// Copies of the weights, `units × inputs`, and of the biases, `1 × units`.
    pub fn to_weights(self, parameters: &[f32]) -> (Weights, Weights) {
        let weights = &parameters[self.weight_range()];
        let weights = Weights::from_fn(self.units, self.inputs, |unit, input| {
            weights[unit * self.inputs + input]
        });
        (weights, Weights::from_row(&parameters[self.bias_range()]))
    }

    /// `sums = input·weightsᵀ + biases`, one row for each row of `input`.
    pub fn forward(self, parameters: &[f32], input: Matrix, mut sums: MatrixMut) {
        sums.fill_rows(&parameters[self.bias_range()]);
        sums.add_product(input, self.weights(parameters).transposed());
    }

    /// Adds the batch's weight and bias gradients to `gradients`. `deltas` are the gradients of the sums.
    pub fn add_gradients(self, gradients: &mut [f32], input: Matrix, deltas: Matrix) {
        MatrixMut::new(&mut gradients[self.weight_range()], self.units, self.inputs)
            .add_product(deltas.transposed(), input);
        let biases = &mut gradients[self.bias_range()];
        vectorized!(|_| for row in 0..deltas.rows() {
            biases
                .iter_mut()
                .zip(deltas.row(row))
                .for_each(|(bias, delta)| *bias += delta);
        })
    }

    /// `input_gradients = deltas·weights`. To add instead, use [`MatrixMut::add_product`].
    pub fn backward(self, parameters: &[f32], deltas: Matrix, mut input_gradients: MatrixMut) {
        input_gradients.set_product(deltas, self.weights(parameters));
    }
}
