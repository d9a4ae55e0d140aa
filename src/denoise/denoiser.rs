//! Filters each bin with the network's coefficients, over the current frame and the two before it:
//! `Y = g·((1 + jb)·X₀ + c₁·X₁ + c₂·X₂)`. This is deep filtering (Mack and Habets, 2020), without lookahead.

use std::sync::Arc;

use super::features::{BIN_COUNT, BIN_VECTORS, FeatureExtractor, PerBin, Spectrum};
use super::network::{BIN_OUTPUTS, DenoiserWeights, Network};
use crate::kernel::level::spectrum_energy;
use crate::kernel::{Complex32x16, ComplexLanes, F32x16, Load, flush_sample, vectorized};
use crate::network::activation::{sigmoid, tanh};

/// A frame with less mean power, about −140 dBFS, is digital silence. It does not advance the network.
const SILENCE_POWER: f32 = 1e-12;
/// The bins from 8 kHz up follow the attenuation from this vector, at 4.8 kHz, to 8 kHz.
const HIGH_BAND_REFERENCE_VECTOR: usize = 6;
/// During speech, up to this fraction of the input stays in the output. It masks the filter's
/// artifacts, to which speech recognizers are more sensitive than to noise.
const SPEECH_MIN_GAIN: f32 = 0.1;
/// Decay of the held broadband gain per frame: 26 dB per second.
const GAIN_HOLD_FACTOR: f32 = 0.97;
/// A sinusoid at the center of bin k advances by kπ in one block.
const PHASE_ADVANCES: F32x16 = bytemuck::must_cast([[1.0_f32, -1.0]; 8]);

pub struct Denoiser {
    extractor: FeatureExtractor,
    network: Network,
    /// The current frame and the two before it, advanced to its phase.
    frames: [Spectrum; 3],
    /// The fraction of the input that always stays in the output.
    min_gain: f32,
    /// The recent maximum of the filter's broadband gain, which is near 1 during speech.
    held_gain: f32,
    speech_fraction: f32,
    nyquist_bin: usize,
}

impl Denoiser {
    /// Without `weights`, it uses the built-in ones. With a `min_gain` of one, it only measures.
    pub fn new(weights: Option<Arc<DenoiserWeights>>, block_size: usize, min_gain: f32) -> Self {
        Self {
            extractor: FeatureExtractor::default(),
            network: Network::new(weights.unwrap_or_else(DenoiserWeights::load_built_in)),
            frames: Default::default(),
            min_gain,
            held_gain: 0.0,
            speech_fraction: 0.0,
            nyquist_bin: block_size,
        }
    }

    /// The fraction of the latest frame's energy that the network classified as speech.
    pub fn speech_fraction(&self) -> f32 {
        self.speech_fraction
    }

    /// Suppresses the noise in one frame.
    pub fn process(&mut self, spectrum: &mut [Complex32x16]) {
        let (low_band, high_band) = spectrum.split_at_mut(BIN_VECTORS.min(spectrum.len()));
        self.push_frame(low_band);
        let [current, previous, _] = &self.frames;
        let frame_power = spectrum_energy(current) / BIN_COUNT as f32 + SILENCE_POWER;
        let mut filtered = Spectrum::default();
        if frame_power > 2.0 * SILENCE_POWER {
            let mut features = Default::default();
            let mut outputs = Default::default();
            self.extractor
                .extract(current, previous, frame_power, &mut features);
            self.network.infer(&features, &mut outputs);
            self.apply_filter(&outputs, &mut filtered);
        }

        let compute_energy =
            |spectrum: &Spectrum| spectrum_energy(&spectrum[HIGH_BAND_REFERENCE_VECTOR..]);
        let high_band_gain =
            (compute_energy(&filtered) / (compute_energy(current) + SILENCE_POWER)).sqrt();
        self.speech_fraction =
            (spectrum_energy(&filtered) / (frame_power * BIN_COUNT as f32)).min(1.0);
        self.held_gain = flush_sample(
            self.speech_fraction
                .sqrt()
                .max(GAIN_HOLD_FACTOR * self.held_gain),
        );
        let min_gain = self.min_gain.max(SPEECH_MIN_GAIN * self.held_gain);
        let high_band_gain = min_gain + (1.0 - min_gain) * high_band_gain.min(1.0);
        let filtered = &filtered;
        vectorized!(|simd| {
            for (bins, filtered) in low_band.iter_mut().zip(filtered) {
                *bins = (simd.load_complex(bins) * min_gain
                    + simd.load_complex(filtered) * (1.0 - min_gain))
                    .store();
            }
            for bins in high_band {
                *bins = (simd.load_complex(bins) * high_band_gain).store();
            }
        });
        // These bins of a real signal are real.
        for bin in [0, self.nyquist_bin] {
            Complex32x16::set(spectrum, bin, Complex32x16::get(spectrum, bin).re.into());
        }
    }

    fn push_frame(&mut self, spectrum: &[Complex32x16]) {
        let [current, previous, oldest] = &mut self.frames;
        vectorized!(|simd| for (index, bins) in spectrum.iter().enumerate() {
            let advances = simd.load(&PHASE_ADVANCES);
            oldest[index] = (simd.load_complex(&previous[index]) * advances).store();
            previous[index] = (simd.load_complex(&current[index]) * advances).store();
            current[index] = simd.load_complex(bins).flush_to_zero().store();
        })
    }

    fn apply_filter(&self, outputs: &[PerBin; BIN_OUTPUTS], filtered: &mut Spectrum) {
        let [gain_logits, rotations, coefficients @ ..] = outputs;
        let [current, earlier_frames @ ..] = &self.frames;
        vectorized!(
            |simd| for (index, filtered) in filtered.iter_mut().enumerate() {
                let coefficient = ComplexLanes {
                    re: simd.splat(1.0),
                    im: tanh(simd, simd.load(&rotations[index])),
                };
                let mut sum = simd
                    .complex_zero()
                    .add_product(coefficient, simd.load_complex(&current[index]));
                for ([re, im], frame) in coefficients.as_chunks::<2>().0.iter().zip(earlier_frames)
                {
                    let coefficient = ComplexLanes {
                        re: tanh(simd, simd.load(&re[index])),
                        im: tanh(simd, simd.load(&im[index])),
                    };
                    sum = sum.add_product(coefficient, simd.load_complex(&frame[index]));
                }
                *filtered = (sum * sigmoid(simd, simd.load(&gain_logits[index]))).store();
            }
        )
    }
}
