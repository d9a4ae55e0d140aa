//! Offline removal of mains hum and other stationary sinusoids. `detect` finds persistent spectral peaks, `track`
//! estimates the complex envelope of each, and `smooth` selects the bandwidth of that envelope.

mod detect;
mod smooth;
mod track;

use self::track::ToneTracker;
use crate::metrics::{energy, remove_mean};
use crate::{Error, Result};

/// Tones are detected independently in segments of this duration, which overlap by a quarter.
const SEGMENT_S: usize = 24;
/// Durations are converted to samples at no less than this rate, so that a frame has enough samples.
const MIN_NOMINAL_RATE: usize = 128;
/// Backfitting iterations. Each refits every tone to the residual of the others.
const ITERATION_COUNT: usize = 3;

/// A sinusoid that was removed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tone {
    /// The frequency in Hz.
    pub frequency_hz: f64,
    /// The RMS amplitude in the 24 s segment where it is largest, in the unit of the signal.
    pub rms: f64,
}

/// Returns a complete `signal` without mains hum and other stationary sinusoids. It acts as a zero-phase notch filter,
/// 0.03 to 4 Hz wide, at each detected frequency. A signal without tones is returned unchanged.
///
/// Fails if the sample `rate`, in Hz, is zero, or if a sample is NaN or infinite.
#[doc(alias = "dehum", alias = "hum", alias = "notch")]
pub fn remove_tones(signal: &[f32], rate: u32) -> Result<Vec<f32>> {
    separate_tones(signal, rate).map(|(output, _)| output)
}

/// Returns the output of [`remove_tones`], and the removed tones in descending order of amplitude.
pub fn separate_tones(signal: &[f32], rate: u32) -> Result<(Vec<f32>, Vec<Tone>)> {
    if rate == 0 || !energy(signal).is_finite() {
        return Err(Error::Invalid(
            "tone removal needs a sample rate above 0, and samples that are not NaN or infinite"
                .into(),
        ));
    }
    let nominal_rate = (rate as usize).max(MIN_NOMINAL_RATE);
    let overlap = SEGMENT_S * nominal_rate / 4;
    let hop = 3 * overlap;
    let segment_count = (signal.len().saturating_sub(overlap) / hop).max(1);
    let mut output = signal.to_vec();
    let mut tones = Vec::new();
    for index in 0..segment_count {
        let is_last = index + 1 == segment_count;
        let start = hop * index;
        let end = if is_last {
            signal.len()
        } else {
            start + hop + overlap
        };
        let segment = &signal[start..end];
        let (tone_sum, segment_tones) = estimate_tones(segment, nominal_rate, rate.into());
        // Adjacent segments are crossfaded linearly.
        for (n, (output, tone_sum)) in output[start..].iter_mut().zip(tone_sum).enumerate() {
            let fade_in = if index == 0 { overlap } else { n };
            let fade_out = if is_last { overlap } else { segment.len() - n };
            *output -= tone_sum * (fade_in.min(fade_out).min(overlap) as f32 / overlap as f32);
        }
        let tolerance_hz = f64::from(rate) / nominal_rate as f64;
        merge_tones(&mut tones, segment_tones, tolerance_hz);
    }
    tones.sort_by(|a, b| b.rms.total_cmp(&a.rms));
    Ok((output, tones))
}

fn merge_tones(tones: &mut Vec<Tone>, new_tones: Vec<Tone>, tolerance_hz: f64) {
    for tone in new_tones {
        let existing = tones
            .iter_mut()
            .find(|existing| (existing.frequency_hz - tone.frequency_hz).abs() < tolerance_hz);
        match existing {
            Some(existing) => existing.rms = existing.rms.max(tone.rms),
            None => tones.push(tone),
        }
    }
}

/// Returns the sum of the tones in `segment`, which is empty if there are none, and their list.
fn estimate_tones(segment: &[f32], nominal_rate: usize, rate: f64) -> (Vec<f32>, Vec<Tone>) {
    let (mut residual, mean) = remove_mean(segment);
    let mut trackers: Vec<ToneTracker> = detect::detect_frequencies(&residual, nominal_rate, rate)
        .into_iter()
        .map(|frequency| ToneTracker::new(frequency, nominal_rate, segment.len()))
        .collect();
    for iteration in 0..ITERATION_COUNT {
        trackers.retain_mut(|tracker| tracker.fit_envelope(&mut residual, iteration == 0));
    }
    if trackers.is_empty() {
        return Default::default();
    }
    let tone_sum = residual
        .into_iter()
        .zip(segment)
        .map(|(residual, sample)| (sample - mean) - residual);
    let tones = trackers.iter().map(|tracker| Tone {
        frequency_hz: tracker.frequency * rate,
        rms: tracker.compute_rms(),
    });
    (tone_sum.collect(), tones.collect())
}
