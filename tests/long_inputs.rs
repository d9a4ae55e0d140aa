//! Every mode, interface and channel count on an input that spans several whole-file segments (15 to 40 s each).
//!
//! The call repeats one cycle of far-end single talk, double talk and near-end single talk. Every cycle must meet
//! the same bounds, so an error that accumulates from segment to segment fails in the later cycles.
#![cfg(feature = "files")]

mod common;
#[path = "echo/measures.rs"]
mod measures;
#[expect(dead_code, reason = "shared with the `echo` test binary")]
#[path = "echo/signals.rs"]
mod signals;

use std::ops::Range;

use adaline::echo::Mode;
use adaline::echo::recording::{self, Findings, Options, Samples};
use common::{add_signals, generate_noise, generate_speech};
use measures::*;
use signals::{
    extract_channel, interleave_channels, list_seeds, load_sample_call, simulate_echo_at,
    to_range_at,
};

const RATE: u32 = 8_000;
const CYCLE_COUNT: usize = 6;
const CYCLE_SAMPLES: usize = 15 * RATE as usize;
/// The length of the partial block that follows the last cycle. A block has 80 samples.
const TAIL_SAMPLES: usize = 37;
const TOTAL_SAMPLES: usize = CYCLE_COUNT * CYCLE_SAMPLES + TAIL_SAMPLES;
const TAIL: Range<usize> = TOTAL_SAMPLES - TAIL_SAMPLES..TOTAL_SAMPLES;
/// The range of the alignment search: two blocks in either direction.
const MAX_LAG_SAMPLES: isize = 160;
const TRANSPARENT_SDR_DB: f64 = 40.0;
/// About 13 dB under the near-end speech.
const BACKGROUND_NOISE_RMS: f32 = 0.007;

type CancelFunction = fn(Samples, Samples, &Options) -> adaline::Result<(Vec<f32>, Findings)>;

struct CaptureChannel {
    near_end: Vec<f32>,
    capture: Vec<f32>,
}

/// Converts `interval_s`, relative to the start of `cycle`, to sample indices.
fn to_cycle_range(cycle: usize, interval_s: Range<f32>) -> Range<usize> {
    let range = to_range_at(RATE, interval_s);
    cycle * CYCLE_SAMPLES + range.start..cycle * CYCLE_SAMPLES + range.end
}

fn mute_in_every_cycle(mut talker: Vec<f32>, pause_s: Range<f32>) -> Vec<f32> {
    for cycle in 0..CYCLE_COUNT {
        talker[to_cycle_range(cycle, pause_s.clone())].fill(0.0);
    }
    talker
}

fn generate_talker(seed: u64) -> Vec<f32> {
    let mut talker = generate_speech(RATE, (TOTAL_SAMPLES / RATE as usize + 1) as f32, seed);
    talker.truncate(TOTAL_SAMPLES);
    talker
}

/// Repeats the near-end speech of the sample call, from a random offset.
fn load_talker(seed: u64) -> Vec<f32> {
    let utterance = &load_sample_call(RATE).near_end[to_range_at(RATE, 5.0..10.5)];
    let offset = fastrand::Rng::with_seed(seed).usize(..utterance.len());
    let samples = utterance.iter().copied().cycle();
    samples.skip(offset).take(TOTAL_SAMPLES).collect()
}

/// The denoiser classifies the synthetic talker as noise, so `Mode::Denoise` gets the sample call's, and noise to remove.
fn simulate_channel(render: &[f32], mode: Mode, delay_s: f32, seed: u64) -> CaptureChannel {
    let (talker, noise_rms) = match mode {
        Mode::Denoise => (load_talker(seed), BACKGROUND_NOISE_RMS),
        _ => (generate_talker(seed), 0.0),
    };
    let mut near_end = mute_in_every_cycle(talker, 0.0..7.0);
    // The talker may pause in the partial block, so noise at the speech level fills it.
    near_end[TAIL].copy_from_slice(&generate_noise(TAIL.len(), 0.05, seed));
    let signal = add_signals(&simulate_echo_at(RATE, render, delay_s, seed), &near_end);
    let capture = add_signals(&signal, &generate_noise(TOTAL_SAMPLES, noise_rms, seed + 1));
    CaptureChannel { near_end, capture }
}

/// Returns the delay of `output` relative to `reference` that maximises their cross-correlation over `range`.
fn estimate_lag(reference: &[f32], output: &[f32], range: Range<usize>) -> isize {
    let correlate_at = |lag: isize| -> f32 {
        let shifted_output = &output[range.start.strict_add_signed(lag)..];
        reference[range.clone()]
            .iter()
            .zip(shifted_output)
            .map(|(reference_sample, output_sample)| reference_sample * output_sample)
            .sum()
    };
    let (lag, _) = (-MAX_LAG_SAMPLES..=MAX_LAG_SAMPLES)
        .map(|lag| (lag, correlate_at(lag)))
        .max_by(|(_, left), (_, right)| left.total_cmp(right))
        .unwrap();
    lag
}

/// Asserts echo removal, near-end preservation and alignment in every cycle of one output channel.
fn assert_channel_output(channel: &CaptureChannel, output: &[f32], mode: Mode, case: &str) {
    let CaptureChannel { near_end, capture } = channel;
    for cycle in 0..CYCLE_COUNT {
        let case = format!("{case}, cycle {cycle}");
        let erle_db = measure_erle_db(capture, output, to_cycle_range(cycle, 3.0..6.9));
        assert_above_db!(erle_db, 25.0, "{case}");

        // Only `Mode::Denoise` modifies the capture signal while the render signal is silent.
        let range = to_cycle_range(cycle, 11.5..15.0);
        let min_sdr_db = match mode {
            Mode::Denoise => measure_sdr_db(near_end, capture, range.clone()) + 2.0,
            _ => TRANSPARENT_SDR_DB,
        };
        assert_above_db!(
            measure_sdr_db(near_end, output, range),
            min_sdr_db,
            "{case}"
        );

        let lag_samples = estimate_lag(near_end, output, to_cycle_range(cycle, 14.0..14.9));
        assert_eq!(lag_samples, 0, "{case}: output is misaligned");
    }
    if mode != Mode::Denoise {
        let tail_sdr_db = measure_sdr_db(near_end, output, TAIL);
        assert_above_db!(tail_sdr_db, TRANSPARENT_SDR_DB, "{case}");
    }
}

#[test]
fn cancels_echo_and_preserves_aligned_near_end_from_start_to_end() {
    let interfaces: [(&str, CancelFunction); 2] = [
        ("whole-file", recording::cancel),
        ("streaming", recording::cancel_streaming),
    ];
    let mut double_talk_sdr = SeedMeasurements::default();
    for seed in list_seeds(1) {
        let mut render = mute_in_every_cycle(generate_talker(seed), 10.0..15.0);
        render[TAIL].fill(0.0);
        for mode in [Mode::Linear, Mode::Suppress, Mode::Denoise] {
            let options = Options {
                mode,
                ..Options::default()
            };
            let all_channels = [
                simulate_channel(&render, mode, 0.05, seed + 10),
                simulate_channel(&render, mode, 0.052, seed + 20),
            ];
            for channels in [&all_channels[..1], &all_channels] {
                let channel_count = channels.len();
                let captures: Vec<_> = channels.iter().map(|channel| &channel.capture).collect();
                let capture = Samples {
                    samples: &interleave_channels(&captures),
                    rate: RATE,
                    channels: channel_count,
                };
                for (interface, cancel_echo) in interfaces {
                    let case = format!("{mode:?}, {interface}");
                    let (output, _) =
                        cancel_echo(capture, Samples::mono(&render, RATE), &options).unwrap();
                    assert_eq!(output.len(), capture.samples.len(), "seed {seed}, {case}");
                    for (index, channel) in channels.iter().enumerate() {
                        let case = format!("{case}, channel {index} of {channel_count}");
                        let output = extract_channel(&output, index, channel_count);
                        assert_channel_output(
                            channel,
                            &output,
                            mode,
                            &format!("seed {seed}, {case}"),
                        );
                        for cycle in 0..CYCLE_COUNT {
                            let range = to_cycle_range(cycle, 7.0..10.0);
                            let sdr_db = measure_sdr_db(&channel.near_end, &output, range);
                            let case = format!("double-talk SDR, {case}, cycle {cycle}");
                            double_talk_sdr.record_db(case, seed, sdr_db);
                        }
                    }
                }
            }
        }
    }
    double_talk_sdr.assert_means_above_db(10.0);
}
