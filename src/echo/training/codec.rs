//! A telephone codec, built like GSM full rate: linear prediction, pitch prediction, and a decimated,
//! coarsely quantized excitation. Its error follows the signal, but no linear filter can cancel it.

use super::effects::resample;
use super::random::Random;
use crate::kernel::level::{energy, peak};
use crate::kernel::vector::{add_scaled, dot};
use crate::predict::fit_burg;

/// At 8 kHz, a frame of 20 ms shares its spectral envelope, and a subframe of 5 ms its pitch and scale.
const FRAME_SAMPLES: usize = 160;
const SUBFRAME_SAMPLES: usize = 40;
const PREDICTOR_ORDER: usize = 8;
const MAX_PITCH_LAG: usize = 120;

/// Removes the band above 4 kHz from a signal at the training rate.
pub fn limit_band(signal: &[f32]) -> Vec<f32> {
    process_narrowband(signal, |samples| samples)
}

/// Encodes and decodes `signal` at a random bit rate.
pub fn transcode(signal: &[f32], random: &mut Random) -> Vec<f32> {
    let quantizer = ExcitationQuantizer {
        pulse_spacing: if random.draw_bool(0.7) { 3 } else { 2 },
        level_count: f32::from(random.rng.u8(2..6)),
    };
    process_narrowband(signal, |samples| transcode_frames(&samples, quantizer))
}

fn process_narrowband(signal: &[f32], process: impl FnOnce(Vec<f32>) -> Vec<f32>) -> Vec<f32> {
    let narrowband = process(resample(signal, 0, 2.0, signal.len() / 2));
    resample(&narrowband, 0, 0.5, signal.len())
}

fn transcode_frames(signal: &[f32], quantizer: ExcitationQuantizer) -> Vec<f32> {
    let input = [&[0.0; PREDICTOR_ORDER], signal].concat();
    let mut excitation = vec![0.0; MAX_PITCH_LAG];
    let mut output = vec![0.0; PREDICTOR_ORDER];
    for frame in input
        .windows(PREDICTOR_ORDER + FRAME_SAMPLES)
        .step_by(FRAME_SAMPLES)
    {
        let samples: Vec<f64> = frame.iter().copied().map(f64::from).collect();
        let weights = fit_burg(&samples, PREDICTOR_ORDER);
        let weights: Vec<f32> = weights.iter().map(|&weight| weight as f32).collect();
        let predict = |past: &[f32]| dot(&weights, &past[past.len() - weights.len()..]);
        let residual: Vec<f32> = (PREDICTOR_ORDER..frame.len())
            .map(|index| frame[index] - predict(&frame[..index]))
            .collect();
        for subframe in residual.as_chunks().0 {
            let mut decoded = predict_pitch(subframe, &excitation);
            let innovation = std::array::from_fn(|index| subframe[index] - decoded[index]);
            add_scaled(&mut decoded, 1.0, &quantizer.quantize(&innovation));
            excitation.extend(decoded);
            for sample in decoded {
                output.push(sample + predict(&output));
            }
        }
    }
    output.split_off(PREDICTOR_ORDER)
}

type Subframe = [f32; SUBFRAME_SAMPLES];

/// Returns the part of the past `excitation` that best predicts `subframe`, scaled by at most one.
fn predict_pitch(subframe: &Subframe, excitation: &[f32]) -> Subframe {
    let (best, correlation) = excitation[excitation.len() - MAX_PITCH_LAG..]
        .array_windows()
        .map(|candidate: &Subframe| (candidate, dot(candidate, subframe)))
        .max_by(|(_, a), (_, b)| a.total_cmp(b))
        .unwrap_or((subframe, 0.0));
    let gain = (correlation / (energy(best) + 1e-20)).clamp(0.0, 1.0);
    best.map(|sample| gain * sample)
}

#[derive(Clone, Copy)]
struct ExcitationQuantizer {
    pulse_spacing: usize,
    /// Quantization levels on each side of zero.
    level_count: f32,
}

impl ExcitationQuantizer {
    /// Keeps the strongest regular grid of pulses of the low-passed `subframe`. Its images fill the upper band.
    fn quantize(self, subframe: &Subframe) -> Subframe {
        let spacing = self.pulse_spacing;
        let filter_sample = |center: usize| -> f32 {
            (center.saturating_sub(spacing)..SUBFRAME_SAMPLES.min(center + spacing))
                .map(|index| {
                    subframe[index] * (1.0 - index.abs_diff(center) as f32 / spacing as f32)
                })
                .sum()
        };
        let grids = (0..spacing).map(|phase| -> Subframe {
            std::array::from_fn(|index| {
                if index % spacing == phase {
                    filter_sample(index)
                } else {
                    0.0
                }
            })
        });
        let pulses = grids
            .max_by(|a, b| energy(a).total_cmp(&energy(b)))
            .unwrap_or(*subframe);
        let step = peak(&pulses) / self.level_count + 1e-20;
        pulses.map(|pulse| (pulse / step).round() * step)
    }
}

#[cfg(test)]
mod tests {
    use super::super::sources::generate_music;
    use super::*;

    #[test]
    fn coding_error_is_3_to_25_db_below_the_signal() {
        for seed in 0..4 {
            let random = &mut Random::with_seed(seed);
            let signal = &generate_music(random)[..32_000];
            let mut error = transcode(signal, random);
            add_scaled(&mut error, -1.0, &limit_band(signal));
            let snr_db = 10.0 * (energy(signal) / energy(&error)).log10();
            assert!((3.0..25.0).contains(&snr_db), "seed {seed}: {snr_db} dB");
        }
    }
}
