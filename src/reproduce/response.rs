//! An identified FIR filter: convolution with it, and its weight file.

use super::signal::add_constant;
use crate::adapt::MAX_TAPS;
use crate::dsp::convolve;
use crate::kernel::vector::add_scaled;
use crate::weights::file::WeightFile;
use crate::{Result, Weights};

/// A time-invariant FIR filter with a bulk delay: `y(n) = Σ taps[k]·x(n − delay − k)`.
#[doc(alias = "impulse response")]
#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    /// The impulse response, as one row.
    pub taps: Weights,
    /// The delay of the first tap, in samples. If negative, the filter is non-causal.
    pub delay: i64,
}

impl Response {
    /// Returns the first `length` samples of the output for `input`, which is padded with zeros at both ends.
    #[doc(alias = "filter", alias = "convolve")]
    pub fn apply(&self, input: &[f32], length: usize) -> Vec<f32> {
        convolve(input, self.taps.as_slice(), self.delay, length)
    }

    /// Returns the sum of the inputs, each filtered by its response.
    pub(super) fn sum_outputs(responses: &[Self], inputs: &[&[f32]], length: usize) -> Vec<f32> {
        let outputs = responses
            .iter()
            .zip(inputs)
            .map(|(response, input)| response.apply(input, length));
        let add_output = |mut sum: Vec<f32>, output: Vec<f32>| {
            add_scaled(&mut sum, 1.0, &output);
            sum
        };
        outputs
            .reduce(add_output)
            .unwrap_or_else(|| vec![0.0; length])
    }

    /// Returns the cumulative sums of the taps.
    pub(super) fn compute_step_response(&self) -> Vec<f64> {
        let mut sum = 0.0;
        let add_tap = |&tap: &f32| {
            sum += f64::from(tap);
            sum
        };
        self.taps.as_slice().iter().map(add_tap).collect()
    }

    /// Adds to `output` the response to an input of `pulse_length` samples that all equal `amplitude`.
    pub(super) fn add_pulse_response(
        &self,
        amplitude: f64,
        pulse_length: usize,
        output: &mut [f32],
    ) {
        let step = self.compute_step_response();
        let mut add_step = |start: i64, amplitude: f64| {
            let transient = &step[(-start).clamp(0, step.len() as i64) as usize..];
            let start = start.clamp(0, output.len() as i64) as usize;
            let end = output.len().min(start + transient.len());
            for (sample, value) in output[start..].iter_mut().zip(transient) {
                *sample += (amplitude * value) as f32;
            }
            add_constant(
                &mut output[end..],
                (amplitude * step[step.len() - 1]) as f32,
            );
        };
        add_step(self.delay, amplitude);
        add_step(self.delay + pulse_length as i64, -amplitude);
    }

    /// Returns the delay in samples of the tap with the largest magnitude.
    pub fn peak_delay(&self) -> i64 {
        let peak = self
            .taps
            .as_slice()
            .iter()
            .zip(0..)
            .max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()));
        self.delay + peak.map_or(0, |(_, index)| index)
    }
}

/// The filters in a weight file of the kind `"fir"`.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedFilter {
    /// The sample rate in Hz, or `None` if the filter was identified from a table without one.
    pub rate: Option<u32>,
    /// A filter for each channel, or for each input of each channel of a [`System`](super::System).
    pub channels: Vec<Response>,
}

impl SavedFilter {
    /// The kind of its weight file.
    pub const KIND: &str = "fir";

    /// Converts to a weight file. Fails if a tap is NaN or infinite.
    pub fn to_file(&self) -> Result<WeightFile<'static>> {
        let mut file = WeightFile::new(Self::KIND);
        file.set_text("sample_rate", self.rate.unwrap_or(0));
        for (channel, response) in self.channels.iter().enumerate() {
            file.insert(&format!("taps.{channel}"), &response.taps)?;
            file.set_text(&format!("delay.{channel}"), response.delay);
        }
        Ok(file)
    }

    /// Reads a file from [`to_file`](Self::to_file). Fails if it is of another kind, or malformed.
    pub fn from_file(file: &WeightFile) -> Result<Self> {
        file.expect_kind(Self::KIND)?;
        let mut channels = Vec::new();
        while channels.is_empty() || file.contains(&format!("taps.{}", channels.len())) {
            let taps: Weights = file.read_array(&format!("taps.{}", channels.len()))?;
            if taps.rows() != 1 || !(1..=MAX_TAPS).contains(&taps.columns()) {
                return Err(file.create_error(format_args!(
                    "has a filter that is not one row of 1 to {MAX_TAPS} taps"
                )));
            }
            let delay: i32 = file.parse_text(&format!("delay.{}", channels.len()))?;
            channels.push(Response {
                taps,
                delay: delay.into(),
            });
        }
        Ok(Self {
            rate: Some(file.parse_text("sample_rate")?).filter(|&rate| rate > 0),
            channels,
        })
    }
}
