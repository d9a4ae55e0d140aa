//! Short-time Fourier transform with weighted overlap-add synthesis: frames of two blocks, a hop of
//! one block, and a sine window that is shortened by the render lookahead.

use std::f32::consts::FRAC_PI_2;

use crate::dsp::Fft;
use crate::echo::block::get_lookahead;
use crate::kernel::{Complex32x16, vectorized};

pub struct Stft {
    fft: Fft,
    /// Zeros for the lookahead, a sine rise, ones for the lookahead, and a cosine fall. The
    /// overlapped squares sum to one.
    window: Vec<f32>,
}

impl Stft {
    pub fn new(block_size: usize) -> Self {
        let lookahead = get_lookahead(block_size);
        let angles = (0..block_size).map(|index| {
            let position = index as f32 + 0.5 - lookahead as f32;
            FRAC_PI_2 * (position / (block_size - lookahead) as f32).max(0.0)
        });
        Self {
            fft: Fft::new(block_size),
            window: angles
                .clone()
                .map(f32::sin)
                .chain(angles.map(f32::cos))
                .collect(),
        }
    }

    /// The unwindowed transform of the same size.
    pub fn fft(&mut self) -> &mut Fft {
        &mut self.fft
    }

    /// Computes the spectrum of `frame`. A short `spectrum` receives the lowest bins.
    pub fn analyze(&mut self, frame: &[f32], spectrum: &mut [Complex32x16]) {
        if frame.iter().all(|&sample| sample == 0.0) {
            return spectrum.fill(Complex32x16::default());
        }
        let terms = self.fft.samples().iter_mut().zip(frame).zip(&self.window);
        vectorized!(|_| for ((windowed, sample), window) in terms {
            *windowed = sample * window;
        });
        self.fft.transform(spectrum);
    }

    /// Shifts the two blocks of `overlap` by one block and adds the inverse transform of `spectrum`.
    /// Returns the completed block, which starts one lookahead into the frame.
    pub fn synthesize<'a>(
        &mut self,
        spectrum: &[Complex32x16],
        overlap: &'a mut [f32],
    ) -> &'a [f32] {
        let block_size = self.fft.block();
        overlap.copy_within(block_size.., 0);
        overlap[block_size..].fill(0.0);
        if spectrum.iter().any(|bins| *bins != Complex32x16::default()) {
            let terms = overlap
                .iter_mut()
                .zip(self.fft.inverse(spectrum))
                .zip(&self.window);
            vectorized!(|_| for ((sum, sample), window) in terms {
                *sum += *sample * window;
            });
        }
        &overlap[get_lookahead(block_size)..][..block_size]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::generate_noise;

    #[test]
    fn synthesis_reconstructs_the_analyzed_signal() {
        for block_size in [80, 160, 432] {
            let signal = generate_noise(10 * block_size, 1);
            let mut stft = Stft::new(block_size);
            let mut spectrum = stft.fft().create_spectrum();
            let mut overlap = vec![0.0; 2 * block_size];
            for start in (0..8 * block_size).step_by(block_size) {
                stft.analyze(&signal[start..][..2 * block_size], &mut spectrum);
                let output = stft.synthesize(&spectrum, &mut overlap);
                let expected = &signal[start + get_lookahead(block_size)..];
                let is_equal = output
                    .iter()
                    .zip(expected)
                    .all(|(a, b)| (a - b).abs() < 1e-5);
                assert!(
                    start == 0 || is_equal,
                    "block_size {block_size}, start {start}"
                );
            }
        }
    }
}
