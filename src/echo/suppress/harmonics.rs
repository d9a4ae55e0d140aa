//! Extracts the harmonic comb of a log spectrum by sharpening the peaks of its cepstrum.

use crate::dsp::Fft;
use crate::kernel::{Complex32x16, LANES, vectorized};

/// Speech harmonics are resolved up to 4 kHz.
pub const HARMONIC_VECTORS: usize = 5;
/// The shortest pitch period, in samples at 8 kHz.
const MIN_PERIOD_SAMPLES: usize = 18;

pub struct HarmonicEnhancer {
    fft: Fft,
}

impl HarmonicEnhancer {
    pub fn new() -> Self {
        Self {
            fft: Fft::new(HARMONIC_VECTORS * LANES),
        }
    }

    /// Returns the comb of the log spectrum in the real parts of `spectrum`, also in the real parts.
    pub fn extract_comb(
        &mut self,
        spectrum: &[Complex32x16; HARMONIC_VECTORS],
    ) -> [Complex32x16; HARMONIC_VECTORS] {
        let cepstrum = self.fft.inverse(spectrum);
        let length = cepstrum.len();
        cepstrum[..MIN_PERIOD_SAMPLES].fill(0.0);
        cepstrum[length + 1 - MIN_PERIOD_SAMPLES..].fill(0.0);
        vectorized!(|_| cepstrum
            .iter_mut()
            .for_each(|value| *value *= value.max(0.0)));
        let mut comb = [Complex32x16::default(); HARMONIC_VECTORS];
        self.fft.transform(&mut comb);
        comb
    }
}
