//! The layers of the network, with the parameter names and layouts of their PyTorch counterparts.

use bytemuck::cast_slice;

use crate::kernel::dense::{Column, add_matrix_product, add_weighted_columns};
use crate::kernel::{F32x16, LANES, Load, vectorized};
use crate::network::activation::{sigmoid, tanh};
use crate::weights::file::WeightFile;
use crate::{Result, Weights};

/// The parameters of an affine layer.
pub struct Parameters {
    weights: Weights,
    biases: Weights,
}

impl Parameters {
    pub fn read(
        file: &WeightFile,
        name: &str,
        input_count: usize,
        unit_count: usize,
    ) -> Result<Self> {
        Self::read_with_suffix(file, name, "", input_count, unit_count)
    }

    fn read_with_suffix(
        file: &WeightFile,
        name: &str,
        suffix: &str,
        input_count: usize,
        unit_count: usize,
    ) -> Result<Self> {
        Ok(Self {
            weights: file.read_array_with_shape(
                &format!("{name}.weight{suffix}"),
                unit_count,
                input_count,
            )?,
            biases: file.read_array_with_shape(&format!("{name}.bias{suffix}"), 1, unit_count)?,
        })
    }
}

/// An affine layer.
pub trait Layer: From<Parameters> {
    fn compute(&self, inputs: &[F32x16], outputs: &mut [F32x16]);
}

/// A layer that 16 bands share. Each vector is one channel, and each lane is one band.
pub struct BandLayer(Parameters);

impl From<Parameters> for BandLayer {
    fn from(parameters: Parameters) -> Self {
        Self(parameters)
    }
}

impl BandLayer {
    /// Adds the layer's result to `sums`.
    pub fn accumulate(&self, inputs: &[F32x16], sums: &mut [F32x16]) {
        let Parameters { weights, biases } = &self.0;
        add_matrix_product(weights.as_slice(), biases.as_slice(), inputs, sums);
    }
}

impl Layer for BandLayer {
    fn compute(&self, inputs: &[F32x16], outputs: &mut [F32x16]) {
        outputs.fill(F32x16::default());
        self.accumulate(inputs, outputs);
    }
}

/// A fully connected layer with a multiple of 64 units. Each lane is one input or unit.
pub struct DenseLayer {
    columns: Vec<Column>,
    biases: Vec<F32x16>,
}

impl From<Parameters> for DenseLayer {
    fn from(Parameters { weights, biases }: Parameters) -> Self {
        const COLUMN_UNITS: usize = size_of::<Column>() / size_of::<f32>();
        let mut columns = Vec::new();
        for first_unit in (0..weights.rows()).step_by(COLUMN_UNITS) {
            columns.extend((0..weights.columns()).map(|input| {
                std::array::from_fn(|vector| {
                    F32x16(std::array::from_fn(|lane| {
                        weights.row(first_unit + vector * LANES + lane)[input]
                    }))
                })
            }));
        }
        let biases = biases.as_slice().as_chunks().0;
        Self {
            columns,
            biases: biases.iter().copied().map(F32x16).collect(),
        }
    }
}

impl Layer for DenseLayer {
    fn compute(&self, inputs: &[F32x16], outputs: &mut [F32x16]) {
        outputs.copy_from_slice(&self.biases);
        add_weighted_columns(&self.columns, cast_slice(inputs), outputs.as_chunks_mut().0);
    }
}

/// A gated recurrent unit with as many inputs as units.
pub struct Gru<L> {
    input: L,
    recurrent: L,
}

impl<L: Layer> Gru<L> {
    pub fn read(file: &WeightFile, name: &str, unit_count: usize) -> Result<Self> {
        let read_layer =
            |suffix| Parameters::read_with_suffix(file, name, suffix, unit_count, 3 * unit_count);
        Ok(Self {
            input: read_layer("_ih_l0")?.into(),
            recurrent: read_layer("_hh_l0")?.into(),
        })
    }

    /// Advances `state` by one frame. `scratch` has at least six times its length.
    pub fn step(&self, inputs: &[F32x16], state: &mut [F32x16], scratch: &mut [F32x16]) {
        let length = state.len();
        let (input_sums, state_sums) = scratch[..6 * length].split_at_mut(3 * length);
        self.input.compute(inputs, input_sums);
        self.recurrent.compute(state, state_sums);
        let (gates, candidate_sums) = input_sums.split_at_mut(2 * length);
        vectorized!(|simd| {
            for (gate, state_sum) in gates.iter_mut().zip(&*state_sums) {
                *gate = sigmoid(simd, simd.load(gate) + simd.load(state_sum)).store();
            }
            let (resets, updates) = gates.split_at(length);
            for (index, state) in state.iter_mut().enumerate() {
                let sum = simd.load(&candidate_sums[index]).add_product(
                    simd.load(&resets[index]),
                    simd.load(&state_sums[2 * length + index]),
                );
                let candidate = tanh(simd, sum);
                *state = candidate
                    .add_product(simd.load(&updates[index]), simd.load(state) - candidate)
                    .store();
            }
        })
    }
}

pub fn apply_relu(values: &mut [F32x16]) {
    vectorized!(|simd| for value in values {
        *value = simd.load(value).max(simd.splat(0.0)).store();
    })
}
