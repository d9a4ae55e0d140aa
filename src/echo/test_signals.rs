//! Seeded signals for the unit tests of the stages, at 16 kHz.

use crate::echo::stft::Stft;
use crate::kernel::Complex32x16;

pub const BLOCK_SIZE: usize = 160;

/// Generates uniform white noise in ±0.1.
pub fn generate_noise(sample_count: usize, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..sample_count).map(|_| 0.2 * rng.f32() - 0.1).collect()
}

/// Returns `signal` scaled by `gain` and delayed by `delay_samples`, at its own length.
pub fn delay_signal(signal: &[f32], delay_samples: usize, gain: f32) -> Vec<f32> {
    let scaled = signal.iter().map(|sample| gain * sample);
    std::iter::repeat_n(0.0, delay_samples)
        .chain(scaled)
        .take(signal.len())
        .collect()
}

/// Returns the spectrum of each frame of `signal`.
pub fn compute_spectra(signal: &[f32]) -> Vec<Vec<Complex32x16>> {
    let mut stft = Stft::new(BLOCK_SIZE);
    let analyze_frame = |frame| {
        let mut spectrum = stft.fft().create_spectrum();
        stft.analyze(frame, &mut spectrum);
        spectrum
    };
    signal
        .windows(2 * BLOCK_SIZE)
        .step_by(BLOCK_SIZE)
        .map(analyze_frame)
        .collect()
}

/// Returns the spectrum of one frame of noise, scaled by `gain`.
pub fn generate_spectrum(gain: f32, seed: u64) -> Vec<Complex32x16> {
    compute_spectra(&delay_signal(
        &generate_noise(2 * BLOCK_SIZE, seed),
        0,
        gain,
    ))
    .remove(0)
}
