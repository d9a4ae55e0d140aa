//! Seeded synthetic signals.

use std::f64::consts::{PI, TAU};

use fastrand::Rng;

const SYLLABLES_PER_S: usize = 4;

/// Draws from the standard normal distribution, by the Box–Muller transform.
pub fn draw_gaussian(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}

/// Generates white Gaussian noise.
pub fn generate_noise(length: usize, rms: f64, seed: u64) -> Vec<f32> {
    let mut rng = Rng::with_seed(seed);
    (0..length)
        .map(|_| (rms * draw_gaussian(&mut rng)) as f32)
        .collect()
}

/// Generates voiced syllables: the harmonics of a gliding pitch, shaped by two formants, plus weak noise.
pub fn generate_speech(rate: u32, duration_s: usize, seed: u64) -> Vec<f32> {
    let mut rng = Rng::with_seed(seed);
    (0..SYLLABLES_PER_S * duration_s)
        .flat_map(|_| generate_syllable(rate, &mut rng))
        .collect()
}

fn generate_syllable(rate: u32, rng: &mut Rng) -> Vec<f32> {
    let length = rate as usize / SYLLABLES_PER_S;
    let pitch_hz = 100.0 + 120.0 * rng.f64();
    let glide_hz_per_s = 200.0 * (rng.f64() - 0.5);
    let formants_hz = [300.0 + 500.0 * rng.f64(), 1000.0 + 1500.0 * rng.f64()];
    let compute_amplitude = |frequency_hz: f64| {
        formants_hz
            .iter()
            .map(|formant_hz| 0.04 / (1.0 + ((frequency_hz - formant_hz) / 150.0).powi(2)).sqrt())
            .sum()
    };
    let amplitudes: Vec<f64> = (1..(0.4 * f64::from(rate) / pitch_hz) as i32)
        .map(|order| compute_amplitude(f64::from(order) * pitch_hz))
        .collect();
    let compute_sample = |n: usize| {
        let time_s = n as f64 / f64::from(rate);
        let phase = TAU * time_s * (pitch_hz + glide_hz_per_s * time_s / 2.0);
        let harmonics: f64 = amplitudes
            .iter()
            .zip((1..).map(f64::from))
            .map(|(amplitude, order)| amplitude * (order * (phase + 0.2 * order)).sin())
            .sum();
        let envelope = (PI * n as f64 / length as f64).sin().powi(2);
        ((harmonics + 0.003 * draw_gaussian(rng)) * envelope) as f32
    };
    (0..length).map(compute_sample).collect()
}

pub fn add_signals(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}
