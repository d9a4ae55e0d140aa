//! The canceller's heap usage: bounded at construction, and no allocation on the audio path.

mod common;
#[expect(dead_code, reason = "shared with the `echo` test binary")]
#[path = "echo/signals.rs"]
mod signals;

use adaline::EchoCanceller;
use adaline::echo::{Config, Mode};
use allocation_counter::measure;
use common::{
    apply_delay, apply_gain, convolve, generate_noise, generate_room_response, generate_speech,
};
use signals::*;

#[test]
fn largest_configuration_allocates_under_18_mb() {
    // The first canceller also loads the shared network weights, which are not counted.
    EchoCanceller::new(RATE).unwrap();
    let config = Config {
        speaker_channels: 2,
        speaker_rate: 8_000,
        ..Config::new(96_000)
    };
    let peak_bytes = measure(|| drop(EchoCanceller::with_config(&config).unwrap())).bytes_max;
    assert!(peak_bytes < 18_000_000, "peak is {peak_bytes} bytes");
}

#[test]
fn delay_lock_delay_jump_and_invalid_samples_do_not_allocate() {
    for seed in list_seeds(1) {
        for (rate, mode) in [
            (8_000, Mode::Linear),
            (16_000, Mode::Suppress),
            (44_100, Mode::Denoise),
        ] {
            let left = generate_speech(rate, 4.0, seed);
            let render = interleave_channels(&[&left, &apply_gain(&left, -0.5)]);
            let echo = convolve(&left, &generate_room_response(rate, 0.05, seed + 1));
            let jump_index = echo.len() / 2;
            let mut capture = [
                &apply_delay(&echo, to_samples_at(rate, 0.1))[..jump_index],
                &apply_delay(&echo, to_samples_at(rate, 0.2))[jump_index..],
            ]
            .concat();
            capture[jump_index / 2] = f32::NAN;
            let config = Config {
                mode,
                auto_gain: mode == Mode::Denoise,
                speaker_channels: 2,
                speaker_rate: rate + 1,
                ..Config::new(rate)
            };
            let mut canceller = EchoCanceller::with_config(&config).unwrap();
            let mut delay_ms = None;
            let allocations = measure(|| {
                for (capture_chunk, render_chunk) in capture.chunks_mut(123).zip(render.chunks(246))
                {
                    canceller.play(render_chunk);
                    canceller.process(capture_chunk);
                }
                delay_ms = canceller.stats().delay_ms;
            });
            assert!(
                delay_ms.is_some_and(|delay_ms| (delay_ms - 200.0).abs() < 5.0),
                "seed {seed}, {mode:?}: delay_ms is {delay_ms:?}, expected 200"
            );
            assert_eq!(allocations.count_total, 0, "seed {seed}, {mode:?}");
        }
    }
}

#[test]
fn capture_half_does_not_allocate_or_free_for_queued_render() {
    let config = Config {
        microphone_channels: 2,
        ..Config::new(RATE)
    };
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 30.0, seed);
        let reverberant = convolve(&render, &generate_room_response(RATE, 0.05, seed + 1));
        let echo = apply_delay(&reverberant, to_samples(0.1));
        // A playout gap of 1 s, then a capture loss of 20 s.
        let left = [
            &echo[to_range(0.0..3.0)],
            &generate_noise(to_samples(1.0), 1e-5, seed + 2),
            &echo[to_range(3.0..5.0)],
            &echo[to_range(25.0..30.0)],
        ]
        .concat();
        let mut capture = interleave_channels(&[&left, &apply_gain(&left, -1.0)]);
        let (mut render_half, mut capture_half) =
            EchoCanceller::with_config(&config).unwrap().split();
        let mut render_chunks = render.chunks(to_samples(10.0));
        for capture_chunk in capture.chunks_mut(2 * to_samples(1.0)) {
            let render_chunk = render_chunks.next().unwrap_or_default();
            render_half.queue(render_chunk).unwrap();
            let allocations = measure(|| capture_half.process(capture_chunk));
            assert_eq!(allocations.count_total, 0, "seed {seed}: allocated");
            assert_eq!(allocations.count_current, 0, "seed {seed}: freed");
        }
        let erle_db = capture_half.stats().recent_removed_db;
        assert!(
            erle_db > 20.0,
            "seed {seed}: recent_removed_db is {erle_db:.1}, expected above 20"
        );
    }
}

/// Asserts that `reset` frees the memory of a 5 min render queue, and that `canceller` then cancels a queued call.
fn assert_reset_frees_queue<C>(
    mut canceller: C,
    queue: impl Fn(&mut C, &[f32]),
    reset: impl Fn(&mut C),
    process: impl Fn(&mut C, &mut [f32]),
    seed: u64,
) {
    let render = generate_speech(RATE, 5.0, seed);
    let queue_bytes =
        measure(|| (0..60).for_each(|_| queue(&mut canceller, &render))).bytes_current;
    assert!(
        queue_bytes > 5_000_000,
        "seed {seed}: the queue allocated only {queue_bytes} bytes"
    );
    let retained_bytes = queue_bytes + measure(|| reset(&mut canceller)).bytes_current;
    assert!(
        retained_bytes < 100_000,
        "seed {seed}: reset retained {retained_bytes} of {queue_bytes} bytes"
    );

    let capture = simulate_echo(&render, 0.1, seed);
    let mut output = capture.clone();
    queue(&mut canceller, &render);
    process(&mut canceller, &mut output);
    let range = to_range(3.0..5.0);
    let erle_db = adaline::metrics::reduction_db(&capture[range.clone()], &output[range]);
    assert!(
        erle_db > 30.0,
        "seed {seed}: ERLE after reset is {erle_db:.1} dB, expected above 30 dB"
    );
}

#[test]
fn reset_frees_grown_render_queue() {
    for seed in list_seeds(1) {
        assert_reset_frees_queue(
            EchoCanceller::new(RATE).unwrap(),
            |canceller, render| canceller.queue(render).unwrap(),
            EchoCanceller::reset,
            EchoCanceller::process,
            seed,
        );
    }
}

#[test]
fn reset_of_capture_half_frees_grown_render_queue() {
    for seed in list_seeds(1) {
        assert_reset_frees_queue(
            EchoCanceller::new(RATE).unwrap().split(),
            |(render_half, _), render| render_half.queue(render).unwrap(),
            |(_, capture_half)| capture_half.reset(),
            |(_, capture_half), capture| capture_half.process(capture),
            seed,
        );
    }
}
