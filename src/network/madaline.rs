//! The Madaline (many Adalines): layers of threshold units, each of which outputs the sign of its weighted sum.

use super::{Layer, Scaling, check_dimension};
use crate::weights::file::WeightFile;
use crate::{Result, Weights};

/// A feedforward network of ±1 threshold units.
#[derive(Clone, Debug, PartialEq)]
pub struct Madaline {
    pub(crate) scaling: Scaling,
    pub(crate) layers: Vec<Layer>,
}

impl Madaline {
    #[cfg(feature = "train")]
    pub(crate) const KIND: &str = "madaline";

    /// The layers in order. The first takes the inputs after [`scaling`](Self::scaling).
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The standardization of the inputs.
    pub fn scaling(&self) -> &Scaling {
        &self.scaling
    }

    /// Computes the last layer's weighted sums for each row of `inputs`. [`select_class`](super::select_class) converts them to
    /// a class. Fails if the input width differs from the model's.
    pub fn compute_outputs(&self, inputs: &Weights<f64>) -> Result<Weights<f64>> {
        check_dimension("inputs", inputs.columns(), self.scaling.scales.len())?;
        let mut input = vec![0.0; inputs.columns()];
        let mut sums = self.create_buffers();
        let mut signs = self.create_buffers();
        let last = self.layers.len() - 1;
        let mut outputs = Weights::zeros(inputs.rows(), sums[last].len());
        for row in 0..inputs.rows() {
            self.scaling.apply_to_f32(inputs.row(row), &mut input);
            self.forward(0, &input, &mut sums, &mut signs);
            outputs
                .row_mut(row)
                .iter_mut()
                .zip(&sums[last])
                .for_each(|(destination, &sum)| *destination = sum.into());
        }
        Ok(outputs)
    }

    /// Allocates one value per unit of each layer.
    pub(crate) fn create_buffers(&self) -> Vec<Vec<f32>> {
        self.layers
            .iter()
            .map(|layer| vec![0.0; layer.biases.len()])
            .collect()
    }

    /// Computes `sums` and `signs` from the layer with index `first` on. Layers after the first take their input from
    /// `signs`.
    pub(crate) fn forward(
        &self,
        first: usize,
        input: &[f32],
        sums: &mut [Vec<f32>],
        signs: &mut [Vec<f32>],
    ) {
        for (index, layer) in self.layers.iter().enumerate().skip(first) {
            layer.compute_sums(
                if index == 0 { input } else { &signs[index - 1] },
                &mut sums[index],
            );
            signs[index]
                .iter_mut()
                .zip(&sums[index])
                .for_each(|(destination, &sum)| *destination = sign(sum));
        }
    }

    pub(crate) fn write(&self, file: &mut WeightFile) -> Result<()> {
        self.scaling.write(file, "input_scaling")?;
        Layer::write_all(&self.layers, file)
    }

    pub(crate) fn read(file: &WeightFile) -> Result<Self> {
        let layers: Vec<Layer> = Layer::read_all(file)?;
        Ok(Self {
            scaling: Scaling::read(file, "input_scaling", layers[0].weights.columns())?,
            layers,
        })
    }
}

pub(super) fn sign(sum: f32) -> f32 {
    if sum > 0.0 { 1.0 } else { -1.0 }
}
