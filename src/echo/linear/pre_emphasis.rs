//! Pre-emphasis by `1 − a·z⁻¹`. Overlap-save uses no window, so the strong low bins of speech leak
//! into the weak high ones. Filtering both signals leaves the echo path unchanged, and adds 2.5 dB of ERLE.

use std::f32::consts::PI;

use crate::dsp::Fft;
use crate::kernel::{F32x16, LANES, Load, vectorized};

/// `a` at 16 kHz.
const COEFFICIENT: f32 = 0.9;

#[derive(Clone, Copy)]
pub struct PreEmphasis {
    coefficient: f32,
}

impl PreEmphasis {
    pub fn new(block_size: usize) -> Self {
        Self {
            coefficient: COEFFICIENT.powf(160.0 / block_size as f32),
        }
    }

    /// Filters the end of `samples`, which must be longer than `output`.
    pub fn apply(self, samples: &[f32], output: &mut [f32]) {
        let samples = &samples[samples.len() - output.len() - 1..];
        vectorized!(|_| for (output, (previous, current)) in
            output.iter_mut().zip(samples.iter().zip(&samples[1..]))
        {
            *output = current - self.coefficient * previous;
        })
    }

    /// Returns the power gain of de-emphasis in each bin.
    pub fn compute_inverse_gains(self, fft: &Fft) -> Vec<F32x16> {
        let compute_gain = |bin: usize| {
            let cosine = (PI * bin as f32 / fft.block() as f32).cos();
            1.0 / (1.0 + self.coefficient * (self.coefficient - 2.0 * cosine))
        };
        (0..fft.width())
            .map(|vector| {
                F32x16(std::array::from_fn(|lane| {
                    compute_gain(vector * LANES + lane)
                }))
            })
            .collect()
    }
}

/// The inverse of [`PreEmphasis`].
pub struct DeEmphasis {
    /// One vector of zeros, and the start of the impulse response.
    response: [f32; 2 * LANES + 1],
}

impl DeEmphasis {
    pub fn new(block_size: usize) -> Self {
        let coefficient = PreEmphasis::new(block_size).coefficient;
        let mut response = [0.0; 2 * LANES + 1];
        (LANES..response.len()).fold(1.0, |value, index| {
            response[index] = value;
            value * coefficient
        });
        Self { response }
    }

    pub fn coefficient(&self) -> f32 {
        self.response[LANES + 1]
    }

    /// Filters `samples` in place, given the `previous` output sample. Returns the last output sample.
    pub fn apply(&self, samples: &mut [f32], mut previous: f32) -> f32 {
        let (vectors, remainder) = samples.as_chunks_mut::<LANES>();
        // The recursion is serial, so each vector is convolved with the impulse response instead.
        previous = vectorized!(|simd| {
            let load_response = |start: usize| {
                simd.load_unaligned(
                    self.response[start..]
                        .first_chunk()
                        .unwrap_or(&[0.0; LANES]),
                )
            };
            for vector in vectors {
                let mut sum = simd.splat(0.0);
                for (index, sample) in vector.iter().enumerate() {
                    sum = sum.add_product(load_response(LANES - index), simd.splat(*sample));
                }
                *vector = sum
                    .add_product(load_response(LANES + 1), simd.splat(previous))
                    .store()
                    .0;
                previous = vector[LANES - 1];
            }
            previous
        });
        for sample in remainder {
            previous = *sample + self.coefficient() * previous;
            *sample = previous;
        }
        previous
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::generate_noise;

    #[test]
    fn de_emphasis_inverts_pre_emphasis() {
        let signal = generate_noise(101, 1);
        let filter = PreEmphasis::new(160);
        let mut output = [0.0; 100];
        filter.apply(&signal, &mut output);
        DeEmphasis::new(160).apply(&mut output, signal[0]);
        assert!(
            output
                .iter()
                .zip(&signal[1..])
                .all(|(a, b)| (a - b).abs() < 1e-6)
        );
    }
}
