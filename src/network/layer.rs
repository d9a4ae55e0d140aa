//! A linear layer: one Adaline with a bias per unit, `y = w·x + b`.

use super::check_dimension;
use crate::kernel::vector::{Real, inline};
use crate::kernel::vectorized;
use crate::weights::file::{Stored, WeightFile};
use crate::{Result, Weights};

/// A linear layer, with one row of weights and one bias per unit.
#[derive(Clone, Debug, PartialEq)]
pub struct Layer<T = f32> {
    pub(crate) weights: Weights<T>,
    pub(crate) biases: Vec<T>,
}

impl<T: Real> Layer<T> {
    /// Creates a layer. Fails unless `biases` has one value per row of `weights`.
    pub fn new(weights: Weights<T>, biases: Vec<T>) -> Result<Self> {
        check_dimension("rows of weights", biases.len(), weights.rows())?;
        Ok(Self { weights, biases })
    }

    /// The weights, `units × inputs`. A single row equals the taps of an FIR filter whose newest sample is the first
    /// input.
    pub fn weights(&self) -> &Weights<T> {
        &self.weights
    }

    /// The bias of each unit.
    pub fn biases(&self) -> &[T] {
        &self.biases
    }

    /// Computes `w·x + b` of each unit for each row of `inputs`. Fails if the input width differs from the layer's.
    pub fn compute_outputs(&self, inputs: &Weights<T>) -> Result<Weights<T>> {
        check_dimension("inputs", inputs.columns(), self.weights.columns())?;
        let mut outputs = Weights::zeros(inputs.rows(), self.biases.len());
        (0..inputs.rows()).for_each(|row| self.compute_sums(inputs.row(row), outputs.row_mut(row)));
        Ok(outputs)
    }

    pub(crate) fn compute_sums(&self, input: &[T], sums: &mut [T]) {
        vectorized!(
            |simd| for (unit, (sum, &bias)) in sums.iter_mut().zip(&self.biases).enumerate() {
                *sum = bias + inline::dot(simd, self.weights.row(unit), input);
            }
        )
    }
}

/// A layer with zero biases, such as from a filter's taps.
impl<T: Real> From<Weights<T>> for Layer<T> {
    fn from(weights: Weights<T>) -> Self {
        Self {
            biases: vec![T::zero(); weights.rows()],
            weights,
        }
    }
}

impl<T: Stored> Layer<T> {
    /// Stores the arrays `{prefix}weights` and `{prefix}biases`.
    pub(crate) fn write(&self, file: &mut WeightFile, prefix: &str) -> Result<()> {
        file.insert(&format!("{prefix}weights"), &self.weights)?;
        file.insert(&format!("{prefix}biases"), &Weights::from_row(&self.biases))
    }

    pub(crate) fn read(file: &WeightFile, prefix: &str) -> Result<Self> {
        let weights: Weights<T> = file.read_array(&format!("{prefix}weights"))?;
        if weights.as_slice().is_empty() {
            return Err(file.create_error("has a layer without weights"));
        }
        let biases = file.read_array_with_shape(&format!("{prefix}biases"), 1, weights.rows())?;
        Ok(Self {
            weights,
            biases: biases.as_slice().into(),
        })
    }

    /// Stores layers as `layer1.weights`, `layer1.biases`, `layer2.weights`, …
    pub(crate) fn write_all(layers: &[Self], file: &mut WeightFile) -> Result<()> {
        layers
            .iter()
            .zip(1..)
            .try_for_each(|(layer, number)| layer.write(file, &format!("layer{number}.")))
    }

    /// Reads one or more layers, and checks that each one's input width equals the previous one's unit count.
    pub(crate) fn read_all(file: &WeightFile) -> Result<Vec<Self>> {
        let numbers = (1..)
            .take_while(|&number| number == 1 || file.contains(&format!("layer{number}.weights")));
        let layers = numbers
            .map(|number| Self::read(file, &format!("layer{number}.")))
            .collect::<Result<Vec<_>>>()?;
        if layers
            .array_windows()
            .any(|[first, next]| first.weights.rows() != next.weights.columns())
        {
            return Err(file.create_error("has consecutive layers of mismatched widths"));
        }
        Ok(layers)
    }
}
