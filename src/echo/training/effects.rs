//! Audio effects for data augmentation: gain, filtering, resampling and dynamic range compression.

use biquad::{Biquad as _, Coefficients, DirectForm2Transposed, ToHertz, Type};

use super::constants::{BLOCK_SAMPLES, RATE};
use super::random::Random;
use crate::dsp::Sinc;
use crate::kernel::level::energy;
use crate::kernel::vector::add_scaled;

/// Returns the active level: the RMS of the blocks whose energy exceeds 5% of the mean block energy.
pub fn measure_level(signal: &[f32]) -> f32 {
    let energies: Vec<f32> = signal.chunks(BLOCK_SAMPLES).map(energy).collect();
    let threshold = 0.05 * energies.iter().sum::<f32>() / energies.len().max(1) as f32;
    let active = energies.iter().filter(|&&energy| energy > threshold);
    (active.clone().sum::<f32>() / (active.count().max(1) * BLOCK_SAMPLES) as f32).sqrt()
}

/// Scales `signal` so that its [active level](measure_level) is `level`.
pub fn set_level(signal: &mut [f32], level: f32) {
    let gain = level / (measure_level(signal) + 1e-15);
    apply_gain(signal, gain);
}

pub fn apply_gain(signal: &mut [f32], gain: f32) {
    signal.iter_mut().for_each(|sample| *sample *= gain);
}

/// Multiplies each sample of `signal` by the corresponding element of `gains`.
pub fn apply_envelope(signal: &mut [f32], gains: impl IntoIterator<Item = f32>) {
    signal
        .iter_mut()
        .zip(gains)
        .for_each(|(sample, gain)| *sample *= gain);
}

/// Returns a trapezoidal envelope of `length` samples with a linear fade of `fade_samples` at each end.
pub fn generate_fade(length: usize, fade_samples: f32) -> impl Iterator<Item = f32> {
    (0..length).map(move |n| (n.min(length - n) as f32 / fade_samples).min(1.0))
}

/// The gains of the three outputs of a second-order state-variable filter.
#[derive(Clone, Copy, Default)]
struct BandGains {
    low_pass: f32,
    band_pass: f32,
    high_pass: f32,
}

/// A second-order IIR section, designed by the bilinear transform.
#[derive(Clone, Copy)]
pub struct Biquad(Coefficients<f32>);

impl Biquad {
    /// Sums the weighted low-pass, band-pass and high-pass responses, which have the same poles.
    fn new(frequency_hz: f32, quality_factor: f32, gains: BandGains) -> Self {
        let design = |response| {
            Coefficients::from_params(
                response,
                (RATE as f32).hz(),
                frequency_hz.hz(),
                quality_factor,
            )
            .expect("frequency_hz is below the Nyquist frequency, and quality_factor is positive")
        };
        let mut sum = Coefficients {
            b0: 0.0,
            b1: 0.0,
            b2: 0.0,
            ..design(Type::LowPass)
        };
        for (response, gain) in [
            (Type::LowPass, gains.low_pass),
            // The peak gain of this design is `quality_factor`.
            (Type::BandPass, gains.band_pass / quality_factor),
            (Type::HighPass, gains.high_pass),
        ] {
            let section = design(response);
            sum.b0 += gain * section.b0;
            sum.b1 += gain * section.b1;
            sum.b2 += gain * section.b2;
        }
        Self(sum)
    }

    pub fn low_pass(cutoff_hz: f32) -> Self {
        let gains = BandGains {
            low_pass: 1.0,
            ..BandGains::default()
        };
        Self::new(cutoff_hz, 0.7, gains)
    }

    pub fn high_pass(cutoff_hz: f32) -> Self {
        let gains = BandGains {
            high_pass: 1.0,
            ..BandGains::default()
        };
        Self::new(cutoff_hz, 0.7, gains)
    }

    /// Draws an equalizer with a spectral tilt and a peak or dip. Each band's gain is within `±max_gain_db`.
    pub fn draw_equalizer(random: &mut Random, max_gain_db: f32) -> Self {
        let gains = BandGains {
            low_pass: random.draw_gain(-max_gain_db, max_gain_db),
            band_pass: random.draw_gain(-max_gain_db, max_gain_db),
            high_pass: random.draw_gain(-max_gain_db, max_gain_db),
        };
        let frequency_hz = random.draw_log_uniform(200.0, 6000.0);
        let quality_factor = random.draw_log_uniform(0.4, 2.0);
        Self::new(frequency_hz, quality_factor, gains)
    }

    /// Filters `signal` in place, in transposed direct form II from a zero state.
    pub fn apply(self, signal: &mut [f32]) {
        let mut filter = DirectForm2Transposed::new(self.0);
        for sample in signal {
            *sample = filter.run(*sample);
        }
    }
}

/// Convolves `signal` with `impulse_response`, truncated to the length of `signal`.
pub fn convolve(signal: &[f32], impulse_response: &[f32]) -> Vec<f32> {
    crate::dsp::convolve(signal, impulse_response, 0, signal.len())
}

/// Returns `length` samples, read from index `start` of `signal` at `speed` input samples per output sample.
pub fn resample(signal: &[f32], start: usize, speed: f32, length: usize) -> Vec<f32> {
    let mut output = vec![0.0; length];
    let sinc = Sinc::new(16, f64::from(speed.recip().min(1.0)));
    sinc.read(
        &signal[start.min(signal.len())..],
        0.0,
        speed.into(),
        &mut output,
    );
    output
}

/// Returns the RMS envelope at each sample, with an attack time of a few milliseconds and a release time of
/// `release_s`.
pub fn compute_envelope(signal: &[f32], release_s: f32) -> Vec<f32> {
    const CHUNK_SAMPLES: usize = 16;
    const ATTACK_COEFFICIENT: f32 = 0.3;
    let release_coefficient = (CHUNK_SAMPLES as f32 / (release_s * RATE as f32)).min(1.0);
    let mut level = 0.0;
    let mut envelope = Vec::with_capacity(signal.len());
    for chunk in signal.chunks(CHUNK_SAMPLES) {
        let rms = (energy(chunk) / CHUNK_SAMPLES as f32).sqrt();
        let coefficient = if rms > level {
            ATTACK_COEFFICIENT
        } else {
            release_coefficient
        };
        let step = (rms - level) * coefficient;
        envelope.extend((0..chunk.len()).map(|n| level + step * n as f32 / CHUNK_SAMPLES as f32));
        level += step;
    }
    envelope
}

/// Returns the per-sample gains that a random compressor, such as a limiter or an AGC, applies to `signal`.
pub fn compute_compressor_gains(signal: &[f32], random: &mut Random) -> Vec<f32> {
    let threshold = measure_level(signal) * random.draw_gain(-15.0, 6.0) + 1e-12;
    let envelope = compute_envelope(signal, random.draw_log_uniform(0.02, 1.0));
    let strength = random.draw_uniform(0.3, 1.0);
    envelope
        .iter()
        .map(|level| 1.0 / (1.0 + strength * (level / threshold - 1.0).max(0.0)))
        .collect()
}

/// Applies a random single-band compressor.
pub fn compress(signal: &mut [f32], random: &mut Random) {
    let gains = compute_compressor_gains(signal, random);
    apply_envelope(signal, gains);
}

/// Applies a random three-band compressor, like that of a laptop's loudspeaker driver.
pub fn compress_multiband(signal: &mut [f32], random: &mut Random) {
    let mut remainder = signal.to_vec();
    signal.fill(0.0);
    for cutoff_hz in [
        random.draw_log_uniform(200.0, 700.0),
        random.draw_log_uniform(1200.0, 3500.0),
        7900.0,
    ] {
        let mut band = remainder.clone();
        Biquad::low_pass(cutoff_hz).apply(&mut band);
        add_scaled(&mut remainder, -1.0, &band);
        compress(&mut band, random);
        add_scaled(signal, 1.0, &band);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::compute_frequency_response;

    #[test]
    fn biquad_has_band_gains_at_dc_center_and_nyquist() {
        let gains = BandGains {
            low_pass: 0.5,
            band_pass: 3.0,
            high_pass: 2.0,
        };
        let mut response = [0.0; 512];
        response[0] = 1.0;
        Biquad::new(RATE as f32 / 8.0, 2.0, gains).apply(&mut response);
        // At the center, H = band_pass + j·Q·(high_pass − low_pass).
        for (frequency, expected) in [(0.0, 0.5), (0.125, 3f64.hypot(3.0)), (0.5, 2.0)] {
            let gain = compute_frequency_response(&response, frequency).norm();
            assert!((gain - expected).abs() < 1e-4, "{frequency}: {gain}");
        }
    }
}
