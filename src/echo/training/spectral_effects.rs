//! Data augmentation in the STFT domain: the artifacts of transform codecs and of noise suppressors.

use super::constants::BLOCK_SAMPLES;
use super::effects::measure_level;
use super::random::Random;
use crate::echo::block::get_lookahead;
use crate::echo::stft::Stft;
use crate::kernel::{Complex32x16, LANES};

/// Adds the quantization noise of a speech codec: the spectral envelope of `signal`, scaled by `noise_gain`.
pub fn add_codec_noise(signal: &mut [f32], noise_gain: f32, random: &mut Random) {
    process_stft(signal, BLOCK_SAMPLES, |spectrum| {
        let mut smoothed_power = 0.0;
        for vector in spectrum {
            for (re, im) in vector.re.0.iter_mut().zip(&mut vector.im.0) {
                smoothed_power += 0.3 * (*re * *re + *im * *im - smoothed_power);
                let amplitude = 1.7 * noise_gain * smoothed_power.sqrt();
                *re += amplitude * random.draw_uniform(-1.0, 1.0);
                *im += amplitude * random.draw_uniform(-1.0, 1.0);
            }
        }
    });
}

/// Attenuates low-power bins and adds random spectral notches, like a device's own noise suppressor or a codec.
pub fn apply_spectral_gate(signal: &mut [f32], random: &mut Random) {
    const NOTCH_BINS: usize = 5;
    let threshold_level = measure_level(signal) * random.draw_gain(-35.0, 0.0);
    let threshold_power = threshold_level.powi(2) * BLOCK_SAMPLES as f32 + 1e-20;
    let notch_depth = random.draw_uniform(0.0, 1.0);
    let mut notch_gains = [1.0; BLOCK_SAMPLES + LANES];
    process_stft(signal, BLOCK_SAMPLES, |spectrum| {
        for _ in 0..8 {
            let start = random.rng.usize(..notch_gains.len() - NOTCH_BINS);
            let gain = 1.0 - notch_depth * random.rng.f32().sqrt();
            notch_gains[start..start + NOTCH_BINS].fill(gain);
        }
        for (vector, notch_gains) in spectrum.iter_mut().zip(notch_gains.chunks(LANES)) {
            let bins = vector.re.0.iter_mut().zip(&mut vector.im.0);
            for ((re, im), notch_gain) in bins.zip(notch_gains) {
                let power = *re * *re + *im * *im;
                let gain = notch_gain * power / (power + threshold_power);
                *re *= gain;
                *im *= gain;
            }
        }
    });
}

/// The gains of a capture device's own noise suppressor, which gates each bin relative to its noise floor.
pub struct NoiseGate {
    block_size: usize,
    /// For each frame and bin.
    gains: Vec<Vec<f32>>,
}

impl NoiseGate {
    /// Draws a noise suppressor, and computes its gains for `capture`.
    pub fn draw(capture: &[f32], random: &mut Random) -> Self {
        let block_size = if random.draw_bool(0.5) { 128 } else { 256 };
        let smoothing = random.draw_uniform(0.3, 1.0);
        let mut powers: Vec<Vec<f32>> = Vec::new();
        let mut psd = vec![0.0; block_size + 1];
        analyze_frames(capture, block_size, |spectrum, _| {
            for (bin, power) in psd.iter_mut().enumerate() {
                *power +=
                    smoothing * (Complex32x16::get(spectrum, bin).norm_sqr() + 1e-20 - *power);
            }
            powers.push(psd.clone());
        });
        let threshold_ratio = random.draw_gain(6.0, 28.0).powi(2);
        let exponent = random.rng.i32(1..=2);
        let min_gain = random.draw_gain(-70.0, -12.0);
        for bin in 0..=block_size {
            let mut column: Vec<f32> = powers.iter().map(|frame| frame[bin]).collect();
            let decile_index = column.len() / 10;
            let noise_floor = *column
                .select_nth_unstable_by(decile_index, f32::total_cmp)
                .1;
            for frame in &mut powers {
                let wiener_gain = frame[bin] / (frame[bin] + threshold_ratio * noise_floor);
                frame[bin] = wiener_gain.powi(exponent).max(min_gain);
            }
        }
        Self {
            block_size,
            gains: powers,
        }
    }

    /// Applies the gains to the capture signal or to one of its components.
    pub fn apply(&self, signal: &mut [f32]) {
        let mut frames = self.gains.iter();
        process_stft(signal, self.block_size, |spectrum| {
            for (bin, gain) in frames.next().into_iter().flatten().enumerate() {
                Complex32x16::set(spectrum, bin, Complex32x16::get(spectrum, bin) * gain);
            }
        });
    }
}

/// Applies `modify_spectrum` to each STFT frame of `signal`, and resynthesizes it in place.
fn process_stft(
    signal: &mut [f32],
    block_size: usize,
    mut modify_spectrum: impl FnMut(&mut [Complex32x16]),
) {
    let input = signal.to_vec();
    let mut overlap = vec![0.0; 2 * block_size];
    let mut blocks = signal[get_lookahead(block_size)..].chunks_exact_mut(block_size);
    analyze_frames(&input, block_size, |spectrum, stft| {
        modify_spectrum(spectrum);
        if let Some(output) = blocks.next() {
            output.copy_from_slice(stft.synthesize(spectrum, &mut overlap));
        }
    });
}

/// Passes the spectrum of each STFT frame of `signal` to `consume`.
fn analyze_frames(
    signal: &[f32],
    block_size: usize,
    mut consume: impl FnMut(&mut [Complex32x16], &mut Stft),
) {
    let mut stft = Stft::new(block_size);
    let mut spectrum = stft.fft().create_spectrum();
    for frame in signal.windows(2 * block_size).step_by(block_size) {
        stft.analyze(frame, &mut spectrum);
        consume(&mut spectrum, &mut stft);
    }
}
