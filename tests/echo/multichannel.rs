//! Stereo render and multichannel capture in the streaming canceller.

use adaline::EchoCanceller;
use adaline::echo::{Config, Status};

use crate::common::{add_signals, apply_gain, generate_speech};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

#[test]
fn identifies_one_echo_path_per_render_channel() {
    let config = Config {
        speaker_channels: 2,
        ..create_linear_config()
    };
    for seed in list_seeds(7) {
        let left = generate_speech(RATE, 8.0, seed);
        let left_echo = simulate_echo(&left, 0.06, seed + 2);
        for (case, right) in [
            ("independent", generate_speech(RATE, 8.0, seed + 1)),
            ("identical", left.clone()),
            ("inverted", apply_gain(&left, -1.0)),
            ("silent", apply_gain(&left, 0.0)),
        ] {
            let right_echo = apply_gain(&simulate_echo(&right, 0.061, seed + 3), 0.7);
            let capture = add_signals(&left_echo, &right_echo);
            let render = interleave_channels(&[&left, &right]);
            let output = run_call(&config, &capture, &render).output;
            let erle_db = measure_erle_db(&capture, &output, to_range(6.0..8.0));
            assert_above_db!(erle_db, 25.0, "seed {seed}, {case} right channel");
        }
    }
}

#[test]
fn tracks_delay_jump_on_all_capture_channels_when_first_is_silent() {
    let config = Config {
        microphone_channels: 4,
        ..create_linear_config()
    };
    let mut initial_erle = SeedMeasurements::default();
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 8.0, seed);
        // `distance` scales both the propagation delay and the attenuation.
        let simulate_channel = |distance: u64| {
            let propagation_s = 3e-4 * distance as f32;
            let before = simulate_echo(&render, 0.1 + propagation_s, seed * distance);
            let after = simulate_echo(&render, 0.16 + propagation_s, seed * distance);
            apply_gain(&splice_at(4.0, &before, &after), 1.0 / distance as f32)
        };
        let channels = [
            generate_silence(8.0),
            simulate_channel(1),
            simulate_channel(2),
            simulate_channel(4),
        ];
        let mut samples = interleave_channels(&channels);
        let mut canceller = EchoCanceller::with_config(&config).unwrap();
        canceller.queue(&render).unwrap();
        // The chunk length is not a multiple of the channel count, so chunks split frames.
        for chunk in samples.chunks_mut(333) {
            canceller.process(chunk);
        }
        let aligned = &samples[channels.len() * canceller.latency_samples()..];
        for (channel, capture) in channels.iter().enumerate().skip(1) {
            let output = extract_channel(aligned, channel, channels.len());
            let initial_erle_db = measure_erle_db(capture, &output, to_range(2.5..3.9));
            initial_erle.record_db(format!("ERLE of channel {channel}"), seed, initial_erle_db);
            let final_erle_db = measure_erle_db(capture, &output, to_range(5.0..7.9));
            assert_above_db!(final_erle_db, 30.0, "seed {seed}, channel {channel}");
        }
        assert_eq!(canceller.stats().status, Status::Cancelling, "seed {seed}");
    }
    initial_erle.assert_means_above_db(30.0);
}

#[test]
fn cancels_capture_channels_whose_delays_differ_by_300_ms() {
    let config = Config {
        microphone_channels: 2,
        ..create_linear_config()
    };
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 8.0, seed);
        for delays_s in [[0.05, 0.35], [0.35, 0.05]] {
            let channels = [
                simulate_echo(&render, delays_s[0], seed),
                simulate_echo(&render, delays_s[1], seed + 10),
            ];
            let mut samples = interleave_channels(&channels);
            let mut canceller = EchoCanceller::with_config(&config).unwrap();
            for (capture_chunk, render_chunk) in samples.chunks_mut(320).zip(render.chunks(160)) {
                canceller.play(render_chunk);
                canceller.process(capture_chunk);
            }
            let aligned = &samples[channels.len() * canceller.latency_samples()..];
            for (channel, capture) in channels.iter().enumerate() {
                let case = format!("seed {seed}, delays {delays_s:?} s, channel {channel}");
                let output = extract_channel(aligned, channel, channels.len());
                let erle_db = measure_erle_db(capture, &output, to_range(5.0..7.9));
                assert_above_db!(erle_db, 25.0, "{case}");
            }
        }
    }
}
