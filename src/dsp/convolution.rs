//! Fast convolution of a complete signal with a time-invariant FIR filter,
//! by overlap-save with an FFT several times the filter's length.

use super::fft::Fft;
use super::padding::copy_padded;
use crate::kernel::Complex32x16;
use crate::kernel::spectral::{add_correlation, add_product};

/// Per-block overhead dominates the cost of shorter blocks.
const MIN_BLOCK_SAMPLES: usize = 512;

/// Returns the first `length` samples of `input` convolved with `taps`, delayed by `delay_samples`.
pub fn convolve(input: &[f32], taps: &[f32], delay_samples: i64, length: usize) -> Vec<f32> {
    let mut output = vec![0.0; length];
    if taps.iter().any(|&tap| tap != 0.0) {
        let mut convolution = Convolution::new(taps.len(), length);
        let filter = convolution.transform_taps(taps);
        for (hop_index, output) in output.chunks_mut(convolution.hop_samples()).enumerate() {
            let frame = convolution.transform_input(input, delay_samples, hop_index);
            convolution.compute_output([(&frame[..], &filter[..])], output);
        }
    }
    output
}

/// Overlap-save convolution. A frame contains one hop of input, preceded by `tap_count` samples of overlap.
pub struct Convolution {
    fft: Fft,
    tap_count: usize,
    scratch: Vec<Complex32x16>,
}

impl Convolution {
    /// Plans for filters of up to `tap_count` taps and an output of `length` samples.
    pub fn new(tap_count: usize, length: usize) -> Self {
        let block = (2 * tap_count)
            .max(MIN_BLOCK_SAMPLES)
            .min(tap_count + length / 2)
            .max(1);
        let fft = Fft::new(block.next_power_of_two());
        Self {
            scratch: fft.create_spectrum(),
            fft,
            tap_count,
        }
    }

    /// Returns the hop size: the number of output samples per frame.
    pub fn hop_samples(&self) -> usize {
        2 * self.fft.block() - self.tap_count
    }

    /// Returns the frequency response of `taps`.
    pub fn transform_taps(&mut self, taps: &[f32]) -> Vec<Complex32x16> {
        self.transform_frame(taps, 0)
    }

    /// Returns the spectrum of the frame of `input` for the hop at `hop_index`, delayed by `delay_samples`.
    pub fn transform_input(
        &mut self,
        input: &[f32],
        delay_samples: i64,
        hop_index: usize,
    ) -> Vec<Complex32x16> {
        self.transform_frame(
            input,
            ((hop_index * self.hop_samples()) as i64 - self.tap_count as i64)
                .saturating_sub(delay_samples),
        )
    }

    /// Writes one hop of `output`: the sum of the convolutions of the `(frame, filter)` spectra in `pairs`.
    pub fn compute_output<'a>(
        &mut self,
        pairs: impl IntoIterator<Item = (&'a [Complex32x16], &'a [Complex32x16])>,
        output: &mut [f32],
    ) {
        self.scratch.fill(Complex32x16::default());
        for (frame, filter) in pairs {
            add_product(&mut self.scratch, frame, filter);
        }
        output.copy_from_slice(&self.fft.inverse(&self.scratch)[self.tap_count..][..output.len()]);
    }

    /// Returns the cross-correlation of `error` with each of `inputs`, given as frame spectra, at lags `0..tap_count`.
    pub fn compute_correlations(
        &mut self,
        inputs: &[Vec<Vec<Complex32x16>>],
        error: &[f32],
    ) -> Vec<Vec<f32>> {
        let mut sums = vec![self.fft.create_spectrum(); inputs.len()];
        for (hop_index, error) in error.chunks(self.hop_samples()).enumerate() {
            copy_padded(error, -(self.tap_count as i64), self.fft.samples());
            self.fft.transform(&mut self.scratch);
            sums.iter_mut()
                .zip(inputs)
                .for_each(|(sum, frames)| add_correlation(sum, &frames[hop_index], &self.scratch));
        }
        sums.iter()
            .map(|sum| self.fft.inverse(sum)[..self.tap_count].to_vec())
            .collect()
    }

    fn transform_frame(&mut self, signal: &[f32], start: i64) -> Vec<Complex32x16> {
        let mut spectrum = self.fft.create_spectrum();
        copy_padded(signal, start, self.fft.samples());
        self.fft.transform(&mut spectrum);
        spectrum
    }
}
