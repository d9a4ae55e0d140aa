//! A multiple-input, single-output (MISO) FIR model with an operating point, and its weight file.

use super::signal::{add_constant, as_slices, offset_signal};
use super::{Response, SavedFilter};
use crate::weights::file::WeightFile;
use crate::{Error, Result, Weights};

/// A MISO FIR model: `y = bias + Σᵢ responseᵢ ∗ (xᵢ − offsetᵢ)`
#[derive(Clone, Debug, PartialEq)]
pub struct System {
    /// The filter of each input.
    pub responses: Vec<Response>,
    /// The operating point of each input, in the unit of that input.
    pub offsets: Vec<f64>,
    /// The output at the operating point, in the unit of the target.
    pub bias: f64,
}

impl System {
    /// Fails unless a signal of `channel_count` channels has one for each input.
    pub fn check_input_count(&self, channel_count: usize) -> Result<()> {
        let input_count = self.responses.len();
        if channel_count == input_count {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "the signal has {channel_count} channels or columns, but the filter needs {input_count}"
        )))
    }

    /// Returns the first `length` samples of the output. Each input is padded with its offset at both ends.
    pub fn apply(&self, inputs: &[&[f32]], length: usize) -> Vec<f32> {
        let mut output = self.apply_centered(inputs, &vec![0.0; inputs.len()], length);
        add_constant(&mut output, self.bias as f32);
        output
    }

    /// Returns the output minus [`bias`](Self::bias), for `inputs` from which `input_offsets` have been removed. This keeps the
    /// resolution of signals far from zero.
    pub fn apply_centered(
        &self,
        inputs: &[&[f32]],
        input_offsets: &[f64],
        length: usize,
    ) -> Vec<f32> {
        let deviations: Vec<Vec<f32>> = inputs
            .iter()
            .zip(input_offsets.iter().zip(&self.offsets))
            .map(|(input, (removed, offset))| offset_signal(input, (removed - offset) as f32))
            .collect();
        Response::sum_outputs(&self.responses, &as_slices(&deviations), length)
    }

    /// Accounts for offsets that were removed from the inputs and the target before identification.
    pub fn add_offsets(&mut self, input_offsets: &[f64], target_offset: f64) {
        for (offset, removed) in self.offsets.iter_mut().zip(input_offsets) {
            *offset += removed;
        }
        self.bias += target_offset;
    }

    /// Converts one system per channel to a weight file. All must have the same number of inputs. `rate` is in Hz.
    pub fn to_file(channels: &[Self], rate: Option<u32>) -> Result<WeightFile<'static>> {
        let responses = channels
            .iter()
            .flat_map(|system| system.responses.clone())
            .collect();
        let mut file = SavedFilter {
            rate,
            channels: responses,
        }
        .to_file()?;
        let levels: Vec<f64> = channels
            .iter()
            .flat_map(|system| system.offsets.iter().chain([&system.bias]))
            .copied()
            .collect();
        file.insert(
            "levels",
            &Weights::from_slice(
                channels.len(),
                levels.len() / channels.len().max(1),
                &levels,
            )?,
        )?;
        Ok(file)
    }

    /// Reads the systems and the sample rate in Hz from a file of [`to_file`](Self::to_file) or [`SavedFilter::to_file`].
    pub fn from_file(file: &WeightFile) -> Result<(Vec<Self>, Option<u32>)> {
        let SavedFilter {
            rate,
            channels: responses,
        } = SavedFilter::from_file(file)?;
        let levels = if file.contains("levels") {
            file.read_array("levels")?
        } else {
            Weights::zeros(responses.len(), 2)
        };
        let input_count = levels.columns().saturating_sub(1);
        if levels.rows() * input_count != responses.len() {
            return Err(
                file.create_error("has a levels array whose shape does not match its filters")
            );
        }
        let create_system = |(row, responses): (usize, &[Response])| Self {
            responses: responses.to_vec(),
            offsets: levels.row(row)[..input_count].to_vec(),
            bias: levels.row(row)[input_count],
        };
        Ok((
            responses
                .chunks(input_count)
                .enumerate()
                .map(create_system)
                .collect(),
            rate,
        ))
    }
}
