//! Seeds, time conversions and synthetic test signals.

use std::f32::consts::TAU;
use std::ops::Range;

use adaline::dsp::{Resampler, Sinc};

use crate::common::{
    add_signals, apply_delay, apply_gain, convolve, generate_noise, generate_room_response,
};

/// The default sample rate, in Hz.
pub const RATE: u32 = 16_000;
/// The RMS level of the capture noise floor (−94 dBFS).
pub const NOISE_FLOOR_RMS: f32 = 2e-5;

/// Returns three consecutive seeds, starting at `first_seed`.
pub fn list_seeds(first_seed: u64) -> Range<u64> {
    first_seed..first_seed + 3
}

/// Converts `time_s` to a sample index at `rate`.
pub fn to_samples_at(rate: u32, time_s: f32) -> usize {
    (time_s * rate as f32).round() as usize
}

/// Converts `time_s` to a sample index at [`RATE`].
pub fn to_samples(time_s: f32) -> usize {
    to_samples_at(RATE, time_s)
}

/// Converts `interval_s` to sample indices at `rate`.
pub fn to_range_at(rate: u32, interval_s: Range<f32>) -> Range<usize> {
    to_samples_at(rate, interval_s.start)..to_samples_at(rate, interval_s.end)
}

/// Converts `interval_s` to sample indices at [`RATE`].
pub fn to_range(interval_s: Range<f32>) -> Range<usize> {
    to_range_at(RATE, interval_s)
}

pub fn generate_silence(duration_s: f32) -> Vec<f32> {
    vec![0.0; to_samples(duration_s)]
}

pub fn generate_tone(frequency_hz: f32, amplitude: f32, duration_s: f32) -> Vec<f32> {
    (0..to_samples(duration_s))
        .map(|index| (frequency_hz * index as f32 / RATE as f32).fract())
        .map(|phase_cycles| amplitude * (TAU * phase_cycles).sin())
        .collect()
}

/// Convolves `render` with the 80 ms impulse response of `seed`, delays it by `delay_s` and adds the noise floor.
pub fn simulate_echo_at(rate: u32, render: &[f32], delay_s: f32, seed: u64) -> Vec<f32> {
    let reverberant = convolve(render, &generate_room_response(rate, 0.08, seed));
    let echo = apply_delay(&reverberant, to_samples_at(rate, delay_s));
    add_signals(
        &echo,
        &generate_noise(render.len(), NOISE_FLOOR_RMS, seed + 1000),
    )
}

/// Calls [`simulate_echo_at`] with [`RATE`].
pub fn simulate_echo(render: &[f32], delay_s: f32, seed: u64) -> Vec<f32> {
    simulate_echo_at(RATE, render, delay_s, seed)
}

/// Resamples `signal` so that its delay grows by `drift_ppm`, and keeps its length.
pub fn apply_drift(signal: &[f32], drift_ppm: f64) -> Vec<f32> {
    let mut output = vec![0.0; signal.len()];
    Sinc::new(64, 1.0).read(signal, 0.0, 1.0 - drift_ppm * 1e-6, &mut output);
    output
}

pub fn convert_rate(signal: &[f32], input_rate: u32, output_rate: u32) -> Vec<f32> {
    let mut output = Vec::new();
    Resampler::new(input_rate, output_rate).process(signal, |chunk| output.extend(chunk));
    output
}

/// Returns `before` up to `time_s`, followed by `after` from `time_s`.
pub fn splice_at(time_s: f32, before: &[f32], after: &[f32]) -> Vec<f32> {
    let index = to_samples(time_s);
    [&before[..index], &after[index..]].concat()
}

/// Deletes the samples in `interval_s`, which shortens `signal`.
pub fn delete_interval(signal: &[f32], interval_s: Range<f32>) -> Vec<f32> {
    let range = to_range(interval_s);
    [&signal[..range.start], &signal[range.end..]].concat()
}

/// Sets the samples outside `interval_s` to zero.
pub fn mute_outside(mut signal: Vec<f32>, interval_s: Range<f32>) -> Vec<f32> {
    let range = to_range(interval_s);
    signal[..range.start].fill(0.0);
    signal[range.end..].fill(0.0);
    signal
}

/// Multiplies `signal` by `gain` and clips it at full scale.
pub fn amplify_and_clip(signal: &[f32], gain: f32) -> Vec<f32> {
    signal
        .iter()
        .map(|sample| (gain * sample).clamp(-1.0, 1.0))
        .collect()
}

/// Returns `minuend - subtrahend`, truncated to the shorter signal.
pub fn subtract_signals(minuend: &[f32], subtrahend: &[f32]) -> Vec<f32> {
    add_signals(minuend, &apply_gain(subtrahend, -1.0))
}

/// Interleaves `channels`, which must have equal lengths.
pub fn interleave_channels(channels: &[impl AsRef<[f32]>]) -> Vec<f32> {
    (0..channels[0].as_ref().len())
        .flat_map(|frame| channels.iter().map(move |channel| channel.as_ref()[frame]))
        .collect()
}

pub fn extract_channel(interleaved: &[f32], channel: usize, channel_count: usize) -> Vec<f32> {
    interleaved
        .chunks_exact(channel_count)
        .map(|frame| frame[channel])
        .collect()
}

/// The recorded call in `samples/`: far-end single talk up to 5 s, then double talk.
#[cfg(feature = "files")]
pub struct SampleCall {
    pub capture: Vec<f32>,
    pub render: Vec<f32>,
    pub near_end: Vec<f32>,
}

/// Reads the sample call and resamples it to `rate`.
#[cfg(feature = "files")]
pub fn load_sample_call(rate: u32) -> SampleCall {
    let load_track = |name: &str| {
        let audio = adaline::io::audio::read(format!("samples/{name}.wav")).unwrap();
        convert_rate(&audio.samples, RATE, rate)
    };
    SampleCall {
        capture: load_track("mic"),
        render: load_track("speaker"),
        near_end: load_track("voice"),
    }
}
