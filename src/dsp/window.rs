//! The Hann window, `w[n] = peak·sin²(π(n + ½)/length)`,
//! and the spectrum of a windowed frame.

use std::f32::consts::PI;

use super::fft::Fft;
use super::padding::copy_padded;
use crate::kernel::Complex32x16;

pub struct Hann(pub Vec<f32>);

impl Hann {
    /// Creates a window of `length` samples whose maximum is `peak`.
    pub fn new(length: usize, peak: f32) -> Self {
        Self(
            (0..length)
                .map(|n| peak * (PI * (n as f32 + 0.5) / length as f32).sin().powi(2))
                .collect(),
        )
    }

    /// Transforms `signal` from index `start`, zero-padded outside `signal` and up to the FFT length.
    pub fn transform(
        &self,
        signal: &[f32],
        start: i64,
        fft: &mut Fft,
        spectrum: &mut [Complex32x16],
    ) {
        let (frame, padding) = fft.samples().split_at_mut(self.0.len());
        copy_padded(signal, start, frame);
        frame
            .iter_mut()
            .zip(&self.0)
            .for_each(|(sample, weight)| *sample *= weight);
        padding.fill(0.0);
        fft.transform(spectrum);
    }
}
