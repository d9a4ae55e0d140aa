//! Detects stationary sinusoids as peaks of the median periodogram, in which the moving harmonics of speech vanish.

use crate::dsp::{Fft, Hann};
use crate::kernel::Complex32x16;
use crate::metrics::energy;

const FRAME_S: usize = 2;
/// The minimum number of periods of a tone per frame. A slower periodicity, such as a heartbeat, is part of the signal.
const MIN_PERIOD_COUNT: usize = 28;
/// A peak is the maximum within this distance.
const PEAK_RADIUS_BINS: usize = 3;
/// The noise floor is the median within this distance.
const NOISE_FLOOR_RADIUS_BINS: usize = 16;
/// The minimum power of a tone, relative to the signal (−60 dB).
const MIN_POWER_RATIO: f64 = 1e-6;
const MAX_TONE_COUNT: usize = 200;
const MAINS_FREQUENCIES_HZ: [f64; 2] = [50.0, 60.0];
/// The maximum relative deviation of the mains frequency from its nominal value.
const MAINS_TOLERANCE: f64 = 0.005;

/// Returns the frequencies of the tones in a zero-mean `signal`, in cycles per sample, strongest first.
pub fn detect_frequencies(signal: &[f32], nominal_rate: usize, rate: f64) -> Vec<f64> {
    let frame_length = (FRAME_S * nominal_rate).min(signal.len() / 2);
    if frame_length < 4 * MIN_PERIOD_COUNT {
        return Vec::new();
    }
    let (powers, frame_count) = compute_median_periodogram(signal, frame_length);
    let nyquist_bin = powers.len() - 1;
    let get_neighborhood = |bin: usize, radius: usize| {
        &powers[bin.saturating_sub(radius)..=(bin + radius).min(nyquist_bin)]
    };
    // The median of few frames has a high variance, so it needs a higher threshold.
    let min_peak_ratio = 6.0 + 60.0 / frame_count as f32;
    let min_power = (MIN_POWER_RATIO * energy(signal) / signal.len() as f64) as f32;
    let is_tone = |&bin: &usize| {
        let power = powers[bin];
        let estimate_noise_floor =
            || select_median(&mut get_neighborhood(bin, NOISE_FLOOR_RADIUS_BINS).to_vec());
        power > min_power
            && get_neighborhood(bin, PEAK_RADIUS_BINS)
                .iter()
                .all(|&other| other <= power)
            && power > powers[bin - 1]
            && power > min_peak_ratio * estimate_noise_floor()
    };
    let first_bin = MIN_PERIOD_COUNT * 2 * nyquist_bin / frame_length;
    let mut bins: Vec<usize> = (first_bin..nyquist_bin - PEAK_RADIUS_BINS)
        .filter(is_tone)
        .collect();
    bins.sort_by(|&a, &b| powers[b].total_cmp(&powers[a]));
    let mut frequencies: Vec<f64> = bins
        .iter()
        .take(MAX_TONE_COUNT)
        .map(|&bin| interpolate_peak(&powers, bin) / (2 * nyquist_bin) as f64)
        .collect();
    for mains_hz in MAINS_FREQUENCIES_HZ {
        add_missing_harmonics(&mut frequencies, mains_hz / rate, 2.0 / frame_length as f64);
    }
    frequencies
}

/// Returns the fractional bin of a peak, by parabolic interpolation of the log power.
fn interpolate_peak(powers: &[f32], bin: usize) -> f64 {
    let [before, peak, after] =
        [bin - 1, bin, bin + 1].map(|bin| (f64::from(powers[bin]) + 1e-60).ln());
    bin as f64 + 0.5 * (before - after) / (before - 2.0 * peak + after)
}

/// Adds the harmonics of the mains that speech has masked, if at least three others were detected.
fn add_missing_harmonics(frequencies: &mut Vec<f64>, nominal_fundamental: f64, min_spacing: f64) {
    let mut fundamentals = Vec::new();
    let mut max_order = 0;
    for &frequency in &*frequencies {
        let order = (frequency / nominal_fundamental).round();
        if (frequency / (order * nominal_fundamental) - 1.0).abs() < MAINS_TOLERANCE {
            fundamentals.push((frequency / order) as f32);
            max_order = max_order.max(order as usize);
        }
    }
    if fundamentals.len() < 3 {
        return;
    }
    let fundamental = f64::from(select_median(&mut fundamentals));
    for order in 1..=(max_order + 2).min(3 * fundamentals.len()) {
        let harmonic = order as f64 * fundamental;
        let is_missing = frequencies
            .iter()
            .all(|frequency| (frequency - harmonic).abs() > min_spacing);
        if is_missing && harmonic < 0.5 - min_spacing {
            frequencies.push(harmonic);
        }
    }
}

/// Returns the median power of each bin over the frames, and the frame count. The peak of a sinusoid equals its power.
fn compute_median_periodogram(signal: &[f32], frame_length: usize) -> (Vec<f32>, usize) {
    let mut fft = Fft::new((frame_length / 2 + 1).next_power_of_two());
    let window = Hann::new(frame_length, 8f32.sqrt() / frame_length as f32);
    let frames = signal
        .windows(frame_length)
        .step_by((frame_length / 4).max(signal.len() / 24));
    let frame_count = frames.len();
    let mut spectrum = fft.create_spectrum();
    let mut powers = vec![0.0; (fft.block() + 1) * frame_count];
    for (index, frame) in frames.enumerate() {
        window.transform(frame, 0, &mut fft, &mut spectrum);
        for (bin, power) in powers[index..].iter_mut().step_by(frame_count).enumerate() {
            *power = Complex32x16::get(&spectrum, bin).norm_sqr();
        }
    }
    let medians = powers.chunks_mut(frame_count).map(select_median);
    (medians.collect(), frame_count)
}

/// Returns the median of non-negative `values`, whose bit patterns are ordered as the values are. It reorders them.
fn select_median(values: &mut [f32]) -> f32 {
    let (_, median, _) =
        values.select_nth_unstable_by_key(values.len() / 2, |value| value.to_bits());
    *median
}
