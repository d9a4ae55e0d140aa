//! Detects and removes baseline wander, the low-frequency drift of an electrode or a sensor.

use crate::kernel::vector::add_scaled;
use crate::metrics::{compute_error_energy, energy, mean};

/// The cutoff period if the sample rate is unknown.
const DEFAULT_PERIOD_SAMPLES: usize = 512;
/// Respiration and motion artefacts are below this frequency, and the heart rate is above it.
const SENSOR_CUTOFF_HZ: f64 = 0.7;
const MIN_SENSOR_RATE: u32 = 50;
/// Well below the audible band.
const AUDIO_CUTOFF_HZ: f64 = 8.0;
const MIN_AUDIO_RATE: u32 = 8000;
/// A baseline below this fraction of a signal's energy (−30 dB) is negligible.
const MIN_SIGNAL_ENERGY_RATIO: f64 = 1e-3;
/// So is one below this fraction of the error energy: removing it would gain about 0.2 dB.
const MIN_ERROR_ENERGY_RATIO: f64 = 0.05;
/// The number of cascaded high-pass filters.
const STAGE_COUNT: usize = 3;

/// Returns the shortest period of a baseline, in samples.
pub fn get_cutoff_period(rate: Option<u32>) -> usize {
    match rate {
        Some(rate @ MIN_AUDIO_RATE..) => (f64::from(rate) / AUDIO_CUTOFF_HZ) as usize,
        Some(rate @ MIN_SENSOR_RATE..) => (f64::from(rate) / SENSOR_CUTOFF_HZ) as usize,
        _ => DEFAULT_PERIOD_SAMPLES,
    }
}

/// Whether a baseline is large enough to have impaired the fit of `output` to `target`. All signals have zero mean.
pub fn may_impair_fit(inputs: &[&[f32]], target: &[f32], output: &[f32], period: usize) -> bool {
    let compute_ratio = |signal: &[f32]| {
        if signal.len() < 2 * period {
            return 0.0;
        }
        estimate_baseline_energy(signal, &[], period) / energy(signal)
    };
    let input_ratio = inputs
        .iter()
        .map(|input| compute_ratio(input))
        .fold(0.0, f64::max);
    if input_ratio.max(compute_ratio(target)) <= MIN_SIGNAL_ENERGY_RATIO {
        return false;
    }
    // An input's baseline need not appear in the error, because the filter can reject it at the expense of other bands.
    let threshold = MIN_ERROR_ENERGY_RATIO * compute_error_energy(target, output);
    input_ratio * energy(target) > threshold
        || estimate_baseline_energy(target, output, period) > threshold
}

/// Returns the energy of the means of `signal − subtrahend` over half periods. An empty `subtrahend` counts as zero.
fn estimate_baseline_energy(signal: &[f32], subtrahend: &[f32], period: usize) -> f64 {
    let mut subtrahend_means = subtrahend.chunks(period / 2).map(mean);
    let compute_energy = |chunk: &[f32]| {
        let level = mean(chunk) - subtrahend_means.next().unwrap_or(0.0);
        f64::from(level).powi(2) * chunk.len() as f64
    };
    signal.chunks(period / 2).map(compute_energy).sum()
}

/// Applies a zero-phase high-pass filter. It is linear and time-invariant, so it preserves the system between signals.
pub fn remove_baseline(signal: &[f32], period: usize) -> Vec<f32> {
    if signal.len() < period {
        return signal.to_vec();
    }
    let radius = period / 8;
    let padding = (2 * STAGE_COUNT * radius).min(signal.len());
    let mut head = extrapolate_trend(signal.iter(), period / 4, padding);
    head.reverse();
    let tail = extrapolate_trend(signal.iter().rev(), period / 4, padding);
    let mut output = [&head, signal, &tail].concat();
    let mut baseline = Vec::new();
    let mut prefix_sums = vec![0.0; output.len() + 1];
    for _ in 0..STAGE_COUNT {
        baseline.clone_from(&output);
        apply_moving_average(&mut baseline, radius, &mut prefix_sums);
        apply_moving_average(&mut baseline, radius, &mut prefix_sums);
        add_scaled(&mut output, -1.0, &baseline);
    }
    output.drain(..padding);
    output.truncate(signal.len());
    output
}

/// Fits a line to the first `fit_length` of `samples`, and returns its `count` values before them, nearest first.
fn extrapolate_trend<'a>(
    samples: impl Iterator<Item = &'a f32>,
    fit_length: usize,
    count: usize,
) -> Vec<f32> {
    let center = (fit_length - 1) as f64 / 2.0;
    let mut sum = 0.0;
    let mut moment = 0.0;
    for (index, &sample) in samples.take(fit_length).enumerate() {
        sum += f64::from(sample);
        moment += (index as f64 - center) * f64::from(sample);
    }
    let length = fit_length as f64;
    let slope = moment / (length * (length * length - 1.0) / 12.0);
    (1..=count)
        .map(|distance| (sum / length - slope * (center + distance as f64)) as f32)
        .collect()
}

/// Replaces each sample by the mean of those within `radius` of it. Near the ends the window shrinks symmetrically.
/// `prefix_sums` is scratch, one element longer than `signal` and starting with zero.
fn apply_moving_average(signal: &mut [f32], radius: usize, prefix_sums: &mut [f64]) {
    let length = signal.len();
    let mut total = 0.0;
    for (sum, &sample) in prefix_sums[1..].iter_mut().zip(&*signal) {
        total += f64::from(sample);
        *sum = total;
    }
    let interior = radius.min(length)..length.saturating_sub(radius).max(radius.min(length));
    for n in (0..interior.start).chain(interior.end..length) {
        let radius = n.min(length - 1 - n);
        let sum = prefix_sums[n + radius + 1] - prefix_sums[n - radius];
        signal[n] = (sum / (2 * radius + 1) as f64) as f32;
    }
    let scale = 1.0 / (2 * radius + 1) as f64;
    let window_ends = prefix_sums
        .iter()
        .zip(prefix_sums.iter().skip(2 * radius + 1));
    for (mean, (start_sum, end_sum)) in signal[interior].iter_mut().zip(window_ends) {
        *mean = ((end_sum - start_sum) * scale) as f32;
    }
}
