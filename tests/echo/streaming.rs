//! Chunk sizes, latency, threads, and the timing of `play` relative to `process`.

use std::ops::Range;
use std::sync::mpsc;

use adaline::EchoCanceller;
use adaline::echo::{Config, Mode};
use fastrand::Rng;

use crate::common::{add_signals, apply_gain, generate_speech};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

/// 10 ms at [`RATE`].
const CHUNK_SAMPLES: usize = 160;

/// Runs a linear canceller, and returns the output without the latency. `schedule` maps a count of capture chunks
/// to the count of render chunks that precede them. Render audio in `skipped` is not passed to `play`.
fn run_scheduled_call(
    capture: &[f32],
    render: &[f32],
    skipped: Range<usize>,
    schedule: impl Fn(usize) -> usize,
) -> Vec<f32> {
    let mut canceller = create_linear_canceller();
    let mut output = capture.to_vec();
    let mut render_index = 0;
    for (chunk_index, chunk) in output.chunks_mut(CHUNK_SAMPLES).enumerate() {
        let render_end =
            (CHUNK_SAMPLES * schedule(chunk_index + 1)).clamp(render_index, render.len());
        if !skipped.contains(&render_index) {
            let render_chunk = &render[render_index..render_end];
            assert_eq!(canceller.play(render_chunk), render_chunk.len());
        }
        render_index = render_end;
        canceller.process(chunk);
    }
    output.split_off(canceller.latency_samples())
}

#[test]
fn output_is_independent_of_chunk_sizes() {
    let config = Config {
        speaker_rate: 24_000,
        speaker_channels: 2,
        ..Config::new(RATE)
    };
    for seed in list_seeds(1) {
        let left = generate_speech(24_000, 5.1, seed);
        let render = interleave_channels(&[&left, &apply_gain(&left, 0.5)]);
        let echo = simulate_echo(&convert_rate(&left, 24_000, RATE), 0.02, seed + 1);
        let capture = add_signals(&echo, &generate_speech(RATE, 5.0, seed + 2));
        let expected = run_call(&config, &capture, &render).output;

        for (chunk_seed, max_chunk_samples) in (seed - 1..).zip([1, 50, 1000, 7000]) {
            let mut rng = Rng::with_seed(chunk_seed);
            let mut canceller = EchoCanceller::with_config(&config).unwrap();
            let mut output = capture.clone();
            let mut capture_index = 0;
            let mut render_index = 0;
            while capture_index < output.len() {
                let capture_end = output
                    .len()
                    .min(capture_index + rng.usize(0..=max_chunk_samples));
                // Stereo at 24 kHz has three samples per capture sample.
                while render_index <= 3 * capture_end {
                    let render_end = render
                        .len()
                        .min(render_index + rng.usize(0..=max_chunk_samples));
                    render_index += canceller.play(&render[render_index..render_end]);
                }
                canceller.process(&mut output[capture_index..capture_end]);
                capture_index = capture_end;
            }
            let output = &output[canceller.latency_samples()..];
            assert!(
                output == &expected[..output.len()],
                "seed {seed}, chunks of up to {max_chunk_samples} samples"
            );
        }
    }
}

#[test]
fn lookahead_is_at_most_20_ms() {
    for seed in list_seeds(4) {
        for rate in [8_000, 22_050, 48_000] {
            let config = Config::new(rate);
            let render = generate_speech(rate, 2.0, seed);
            let capture = simulate_echo_at(rate, &render, 0.0, seed + 1);
            let input_end = to_samples_at(rate, 1.5) - 1;
            let expected = run_call(&config, &capture, &render).output;
            let output = run_call(&config, &capture[..input_end], &render[..input_end]).output;
            let output_end = input_end - rate as usize / 50;
            assert!(
                output[..output_end] == expected[..output_end],
                "seed {seed}, {rate} Hz"
            );
        }
    }
}

#[test]
fn split_halves_cancel_on_separate_threads() {
    for seed in list_seeds(6) {
        let render = generate_speech(RATE, 5.0, seed);
        let capture = simulate_echo(&render, 0.1, seed + 1);
        let (mut render_half, mut capture_half) = create_linear_canceller().split();
        let (sender, receiver) = mpsc::sync_channel(3);
        let mut output = capture.clone();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for chunk in render.chunks(CHUNK_SAMPLES) {
                    sender.send(render_half.play(chunk)).unwrap();
                }
            });
            // Owning the receiver here unblocks the render thread if the assertion panics.
            let accepted_counts = receiver;
            for chunk in output.chunks_mut(CHUNK_SAMPLES) {
                assert_eq!(accepted_counts.recv(), Ok(CHUNK_SAMPLES), "seed {seed}");
                capture_half.process(chunk);
            }
        });
        let output = &output[capture_half.latency_samples()..];
        let erle_db = measure_erle_db(&capture, output, to_range(3.0..4.9));
        assert_above_db!(erle_db, 30.0, "seed {seed}");
    }
}

#[test]
fn tolerates_render_jitter_shorter_than_echo_delay() {
    for seed in list_seeds(8) {
        let render = generate_speech(RATE, 8.0, seed);
        let capture = simulate_echo(&render, 0.1, seed + 1);
        // From 4 s, the render signal arrives in bursts of 70 ms.
        let output = run_scheduled_call(&capture, &render, 0..0, |count| {
            if count > 400 {
                count - count % 7
            } else {
                count
            }
        });
        let erle_db = measure_erle_db(&capture, &output, to_range(4.0..7.9));
        assert_above_db!(erle_db, 30.0, "seed {seed}");
    }
}

#[test]
fn reacquires_delay_after_render_gap() {
    for seed in list_seeds(10) {
        let render = [
            generate_speech(RATE, 4.0, seed),
            generate_silence(3.0),
            generate_speech(RATE, 1.0, seed + 1),
        ]
        .concat();
        let capture = simulate_echo(&render, 0.1, seed + 2);
        let output = run_scheduled_call(&capture, &render, to_range(4.0..7.0), |count| count);
        let erle_db = measure_erle_db(&capture, &output, to_range(7.0..7.5));
        assert_above_db!(erle_db, 25.0, "seed {seed}");
    }
}

#[test]
fn tracks_accumulated_drift_longer_than_echo_delay() {
    for seed in list_seeds(13) {
        let render = generate_speech(RATE, 61.0, seed);
        let echo = simulate_echo(&render, 0.05, seed + 1);
        for drift_ppm in [-2000.0, 2000.0] {
            let capture = &apply_drift(&echo, drift_ppm)[..to_samples(60.0)];
            let output = run_scheduled_call(capture, &render, 0..0, |count| {
                (count as f64 * (1.0 - drift_ppm * 1e-6)) as usize
            });
            for start_s in (5..59).map(|second| second as f32) {
                let erle_db = measure_erle_db(capture, &output, to_range(start_s..start_s + 1.0));
                assert_above_db!(erle_db, 20.0, "seed {seed}, {drift_ppm} ppm, {start_s} s");
            }
        }
    }
}

#[test]
fn reacquires_delay_after_capture_loss_longer_than_echo_delay() {
    for seed in list_seeds(15) {
        let render = generate_speech(RATE, 9.0, seed);
        let capture = delete_interval(&simulate_echo(&render, 0.1, seed + 1), 4.0..4.4);
        let output = run_scheduled_call(&capture, &render, 0..0, |count| {
            if count > 400 { count + 40 } else { count }
        });
        let erle_db = measure_erle_db(&capture, &output, to_range(5.5..8.0));
        assert_above_db!(erle_db, 20.0, "seed {seed}");
    }
}

#[test]
fn play_truncates_only_chunks_longer_than_one_second() {
    let mut canceller = EchoCanceller::new(RATE).unwrap();
    assert_eq!(canceller.play(&[0.1; 40_000]), 16_000);
    for _ in 0..100 {
        assert_eq!(canceller.play(&[0.1; 16_000]), 16_000);
    }
}

#[test]
fn batch_output_equals_single_stream_output() {
    let render = generate_speech(RATE, 1.5, 1);
    let create_canceller = |mode| {
        let mut canceller = EchoCanceller::with_config(&create_config(RATE, mode)).unwrap();
        canceller.queue(&render).unwrap();
        canceller
    };
    let modes = [Mode::Suppress, Mode::Linear, Mode::Denoise];
    let mut outputs = [1, 2, 3].map(|seed| simulate_echo(&render, 0.05, seed));
    let mut expected = outputs.clone();
    for (mode, samples) in modes.into_iter().zip(&mut expected) {
        create_canceller(mode).process(samples);
    }

    let mut cancellers = modes.map(create_canceller);
    for start in (0..render.len()).step_by(250) {
        let chunks = outputs
            .iter_mut()
            .map(|samples| &mut samples[start..][..250]);
        adaline::echo::process_batch(cancellers.iter_mut().zip(chunks));
    }
    assert!(outputs == expected);
}
