//! Seeded test signals, for tests and benchmarks.
#![allow(dead_code)] // each test binary uses a part

use std::f32::consts::{PI, TAU};

use fastrand::Rng;

/// White noise of the given RMS level.
pub fn generate_noise(length: usize, rms: f32, seed: u64) -> Vec<f32> {
    let mut rng = Rng::with_seed(seed);
    (0..length)
        .map(|_| (rng.f32() - 0.5) * 12f32.sqrt() * rms)
        .collect()
}

/// A speech-like signal at −26 dBFS: syllables of a pitch glide or noise, filtered by three formant resonators.
pub fn generate_speech(rate: u32, seconds: f32, seed: u64) -> Vec<f32> {
    let mut rng = Rng::with_seed(seed);
    let rate = rate as f32;
    let mut draw_uniform = |low: f32, high: f32| low + (high - low) * rng.f32();
    let mut samples = Vec::new();
    let length = (seconds * rate) as usize;
    while samples.len() < length {
        let count = (draw_uniform(0.1, 0.3) * rate) as usize;
        let pitch = draw_uniform(90.0, 240.0);
        let glide = draw_uniform(-0.3, 0.3);
        let is_voiced = draw_uniform(0.0, 1.0) < 0.8;
        let mut phase = 0.0;
        let source: Vec<f32> = (0..count)
            .map(|n| {
                phase = (phase + pitch * (1.0 + glide * n as f32 / count as f32) / rate).fract();
                if is_voiced {
                    phase - 0.5 + draw_uniform(-0.02, 0.02)
                } else {
                    draw_uniform(-0.3, 0.3)
                }
            })
            .collect();
        let mut syllable = vec![0.0; count];
        for formant_hz in [
            draw_uniform(300.0, 800.0),
            draw_uniform(900.0, 2200.0),
            draw_uniform(2400.0, 3400.0),
        ] {
            let radius = (-PI * 120.0 / rate).exp();
            let angle = TAU * formant_hz / rate;
            let mut state1 = 0.0;
            let mut state2 = 0.0;
            for (n, (destination, input)) in syllable.iter_mut().zip(&source).enumerate() {
                let output = input + 2.0 * radius * angle.cos() * state1 - radius * radius * state2;
                state2 = state1;
                state1 = output;
                *destination += (state1 - state2) * (PI * n as f32 / count as f32).sin();
            }
        }
        samples.extend(syllable);
        samples.resize(
            samples.len() + (draw_uniform(0.0, 0.08) * rate) as usize,
            0.0,
        );
    }
    samples.truncate(length);
    let rms = (samples.iter().map(|sample| sample * sample).sum::<f32>() / length as f32).sqrt();
    apply_gain(&samples, 0.05 / rms)
}

/// A room impulse response: the direct path at tap 0, then sparse, exponentially decaying reflections.
pub fn generate_room_response(rate: u32, seconds: f32, seed: u64) -> Vec<f32> {
    let mut rng = Rng::with_seed(seed);
    let mut response = vec![0.0; (seconds * rate as f32) as usize];
    response[0] = 0.6;
    for _ in 0..40 {
        let tap = rng.usize(1..response.len());
        response[tap] +=
            0.4 * (rng.f32() - 0.5) * (-5.0 * tap as f32 / response.len() as f32).exp();
    }
    response
}

/// The convolution of `signal` with `response`, truncated to the signal's length.
pub fn convolve(signal: &[f32], response: &[f32]) -> Vec<f32> {
    let mut output = vec![0.0; signal.len()];
    for (lag, &tap) in response
        .iter()
        .enumerate()
        .take(signal.len())
        .filter(|(_, tap)| **tap != 0.0)
    {
        output[lag..]
            .iter_mut()
            .zip(signal)
            .for_each(|(destination, input)| *destination += tap * input);
    }
    output
}

/// `signal` delayed by `samples`, and truncated to its original length.
pub fn apply_delay(signal: &[f32], samples: usize) -> Vec<f32> {
    std::iter::repeat_n(0.0, samples)
        .chain(signal.iter().copied())
        .take(signal.len())
        .collect()
}

pub fn apply_gain(signal: &[f32], gain: f32) -> Vec<f32> {
    signal.iter().map(|sample| sample * gain).collect()
}

pub fn add_signals(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

/// `signal` after the nonlinearity of an overdriven loudspeaker: asymmetric soft clipping.
pub fn apply_overdrive(signal: &[f32]) -> Vec<f32> {
    signal
        .iter()
        .map(|sample| (12.0 * sample).tanh())
        .map(|y| 0.1 * (y + 0.2 * y * y))
        .collect()
}
