//! Voice-agent usage: capture stalls, queued render audio and barge-in.

use std::ops::Range;

use adaline::EchoCanceller;
use adaline::echo::Mode;
use adaline::metrics::reduction_db;

use crate::common::{add_signals, apply_delay, generate_speech};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

const CHUNK_SAMPLES: usize = 320;
/// The time at which a capture stall or a barge-in begins.
const EVENT_S: f32 = 4.0;

/// Processes `capture` in chunks, and returns the output without the latency. Before each chunk, `feed_render`
/// receives the canceller and the index of the chunk's first sample.
fn process_capture(
    canceller: &mut EchoCanceller,
    capture: &[f32],
    mut feed_render: impl FnMut(&mut EchoCanceller, usize),
) -> Vec<f32> {
    let mut output = capture.to_vec();
    for (chunk_index, chunk) in output.chunks_mut(CHUNK_SAMPLES).enumerate() {
        feed_render(canceller, chunk_index * CHUNK_SAMPLES);
        canceller.process(chunk);
    }
    output.split_off(canceller.latency_samples())
}

/// Queues all of `render`, then processes `capture`.
fn process_queued(canceller: &mut EchoCanceller, capture: &[f32], render: &[f32]) -> Vec<f32> {
    canceller.queue(render).unwrap();
    process_capture(canceller, capture, |_, _| {})
}

/// Plays `render` in chunks, and asserts that `play` accepts each one in full.
fn play_chunks(canceller: &mut EchoCanceller, render: &[f32]) {
    for chunk in render.chunks(CHUNK_SAMPLES) {
        assert_eq!(canceller.play(chunk), chunk.len());
    }
}

/// Returns the echo of `render`, with `loss_s` of capture audio deleted at [`EVENT_S`].
fn simulate_capture_loss(render: &[f32], loss_s: f32, delay_s: f32, seed: u64) -> Vec<f32> {
    let echo = simulate_echo(render, delay_s, seed);
    delete_interval(&echo, EVENT_S..EVENT_S + loss_s)
}

#[test]
fn keeps_echo_path_after_capture_loss() {
    for (seed, loss_s) in (1..).zip([0.1, 0.14, 0.5, 1.0, 2.4, 4.9, 12.0, 30.0]) {
        let delay_s = [0.03, 0.12, 0.7][seed as usize % 3];
        let render = generate_speech(RATE, 7.0 + loss_s, seed);
        let capture = simulate_capture_loss(&render, loss_s, delay_s, seed);
        for (mode, min_erle_db) in [(Mode::Suppress, 30.0), (Mode::Linear, 25.0)] {
            let mut canceller = EchoCanceller::with_config(&create_config(RATE, mode)).unwrap();
            let mut render_index = 0;
            let output = process_capture(&mut canceller, &capture, |canceller, capture_index| {
                let mut render_end = capture_index + CHUNK_SAMPLES;
                if capture_index >= to_samples(EVENT_S) {
                    render_end = render.len().min(render_end + to_samples(loss_s));
                }
                play_chunks(canceller, &render[render_index..render_end]);
                render_index = render_end;
            });
            let erle_db = measure_erle_db(&capture, &output, to_range(4.5..5.5));
            assert_above_db!(erle_db, min_erle_db, "seed {seed}, {loss_s} s, {mode:?}");
        }
    }
}

#[test]
fn late_capture_without_loss_does_not_degrade_output() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 7.0, seed);
        let near_end = apply_delay(&generate_speech(RATE, 7.0, seed + 1), to_samples(3.5));
        let capture = add_signals(&simulate_echo(&render, 0.1, seed), &near_end);
        let measure_with_stall = |stall: Range<usize>| {
            let mut canceller = EchoCanceller::new(RATE).unwrap();
            let mut render_index = 0;
            let output = process_capture(&mut canceller, &capture, |canceller, capture_index| {
                let render_end = if stall.contains(&capture_index) {
                    stall.end
                } else {
                    capture_index + CHUNK_SAMPLES
                };
                play_chunks(canceller, &render[render_index..render_end]);
                render_index = render_end;
            });
            measure_sdr_db(&near_end, &output, to_range(4.0..6.9))
        };
        let sdr_change_db = measure_with_stall(to_range(4.0..6.4)) - measure_with_stall(0..0);
        assert_above_db!(sdr_change_db, -0.5, "seed {seed}");
    }
}

#[test]
fn reacquires_queued_render_after_capture_loss() {
    for (seed, loss_s) in (1..).zip([0.1, 0.7, 2.4, 10.0, 30.0]) {
        let render = generate_speech(RATE, 7.0 + loss_s, seed);
        let capture = simulate_capture_loss(&render, loss_s, 0.08, seed);
        let output = process_queued(&mut create_linear_canceller(), &capture, &render);
        let erle_db = measure_erle_db(&capture, &output, to_range(4.7..5.7));
        assert_above_db!(erle_db, 30.0, "seed {seed}, loss {loss_s} s");
    }
}

#[test]
fn cancels_render_queued_after_barge_in() {
    for (seed, gap_s) in (1..).zip([0.0, 0.0, 0.06, 1.5]) {
        let interrupted = generate_speech(RATE, 44.0, seed);
        let reply = generate_speech(RATE, 4.5, seed + 9);
        let clear_index = to_samples(EVENT_S);
        let gap = generate_silence(gap_s);
        let reply_index = clear_index + gap.len();
        let playout = [&interrupted[..clear_index], &gap, &reply].concat();
        let capture = simulate_echo(&playout, 0.05 * seed as f32, seed);
        let mut canceller = EchoCanceller::new(RATE).unwrap();
        canceller.queue(&interrupted).unwrap();
        let output = process_capture(&mut canceller, &capture, |canceller, capture_index| {
            if capture_index == clear_index {
                canceller.clear();
            }
            if capture_index == reply_index {
                canceller.queue(&reply).unwrap();
            }
        });
        let range = clear_index..reply_index + to_samples(4.0);
        let erle_db = measure_erle_db(&capture, &output, range);
        assert_above_db!(erle_db, 35.0, "seed {seed}, gap {gap_s} s");
    }
}

#[test]
fn cancels_buffered_audio_and_preserves_near_end_after_clear() {
    for (seed, buffered_s) in (1..).zip([0.0, 0.1, 0.3, 0.5]) {
        let render = generate_speech(RATE, 6.0, seed);
        let playout = mute_outside(render.clone(), 0.0..EVENT_S + buffered_s);
        let near_end = apply_delay(
            &generate_speech(RATE, 6.0, seed + 9),
            to_samples(EVENT_S - 0.4),
        );
        let capture = add_signals(&simulate_echo(&playout, 0.1, seed), &near_end);
        let mut canceller = create_linear_canceller();
        canceller.queue(&render).unwrap();
        let output = process_capture(&mut canceller, &capture, |canceller, capture_index| {
            if capture_index == to_samples(EVENT_S) {
                canceller.clear();
                assert_eq!(canceller.queued_s(), 0.0);
            }
        });
        let sdr_db = measure_sdr_db(&near_end, &output, to_range(EVENT_S..EVENT_S + 1.0));
        assert_above_db!(sdr_db, 15.0, "seed {seed}, {buffered_s} s buffered");
    }
}

#[test]
fn resumes_after_long_gap_with_or_without_near_end_speech() {
    for (seed, gap_s, near_end_s) in [(1, 12.0, 0.0), (2, 40.0, 0.0), (3, 40.0, 2.0)] {
        let render = generate_speech(RATE, 7.0, seed);
        let (before, after) = render.split_at(to_samples(EVENT_S));
        let playout = [before, &generate_silence(gap_s), after].concat();
        let near_end = mute_outside(
            generate_speech(RATE, 7.0 + gap_s, seed + 9),
            7.0..7.0 + near_end_s,
        );
        let capture = add_signals(&simulate_echo(&playout, 0.1, seed), &near_end);
        let output = process_queued(&mut EchoCanceller::new(RATE).unwrap(), &capture, &render);
        // After near-end speech, the gap may have been a headset, so the echo must first be found.
        let start_s = EVENT_S + gap_s + if near_end_s > 0.0 { 0.5 } else { 0.0 };
        let erle_db = measure_erle_db(&capture, &output, to_samples(start_s)..output.len());
        assert_above_db!(erle_db, 25.0, "seed {seed}, gap {gap_s} s");
    }
}

#[test]
fn drains_queue_after_switch_to_headset_with_silent_near_end() {
    let render = generate_speech(RATE, 30.0, 1);
    let playout = splice_at(EVENT_S, &render, &generate_silence(22.0));
    let mut canceller = EchoCanceller::new(RATE).unwrap();
    process_queued(&mut canceller, &simulate_echo(&playout, 0.1, 1), &render);
    let queued_s = canceller.queued_s();
    assert!(
        (queued_s - 8.0).abs() < 0.2,
        "queued_s is {queued_s}, expected 8"
    );
}

#[test]
fn tracks_playout_gaps_between_queued_sentences() {
    for (seed, gap_s) in (1..).zip([0.04, 0.15, 0.4, 1.0, 2.5]) {
        let sentences: Vec<_> = (0..6)
            .map(|index| generate_speech(RATE, 2.0, 10 * seed + index))
            .collect();
        let gap = vec![0.0; to_samples(gap_s) + 7];
        let capture = simulate_echo(&sentences.join(&gap[..]), 0.1, seed);
        let mut canceller = EchoCanceller::new(RATE).unwrap();
        for sentence in &sentences {
            canceller.queue(sentence).unwrap();
        }
        let output = process_capture(&mut canceller, &capture, |_, _| {});
        // A pitch that has not excited the filter before can leak, even at a known playout position.
        let erle_db = measure_erle_db(&capture, &output, to_samples(2.0)..output.len());
        assert_above_db!(erle_db, 20.0, "seed {seed}, gap {gap_s} s");

        // Concatenates the first second of each sentence that follows a gap.
        let extract_onsets = |signal: &[f32]| -> Vec<f32> {
            signal
                .chunks(to_samples(2.0) + gap.len())
                .skip(1)
                .flat_map(|sentence| &sentence[..to_samples(1.0)])
                .copied()
                .collect()
        };
        let onset_erle_db = reduction_db(&extract_onsets(&capture), &extract_onsets(&output));
        assert_above_db!(onset_erle_db, 30.0, "seed {seed}, gap {gap_s} s");
    }
}

#[test]
fn acquires_queued_render_when_playout_starts_late() {
    for (seed, start_s) in (1..).zip([1.0, 4.0, 9.0]) {
        let render = generate_speech(RATE, 5.0, seed);
        let playout = [&generate_silence(start_s), &render[..]].concat();
        let capture = simulate_echo(&playout, 0.1, seed);
        let output = process_queued(&mut EchoCanceller::new(RATE).unwrap(), &capture, &render);
        let erle_db = measure_erle_db(&capture, &output, to_range(start_s + 1.5..start_s + 4.9));
        assert_above_db!(erle_db, 30.0, "seed {seed}, start {start_s} s");
    }
}

#[test]
fn drains_queue_and_preserves_near_end_after_switch_to_headset() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 30.0, seed);
        let near_end = apply_delay(&generate_speech(RATE, 16.0, seed + 1), to_samples(11.0));
        let playout = splice_at(4.0, &render, &generate_silence(16.0));
        let capture = add_signals(&simulate_echo(&playout, 0.1, seed + 2), &near_end);
        let mut canceller = EchoCanceller::new(RATE).unwrap();
        let output = process_queued(&mut canceller, &capture, &render);
        let queued_s = canceller.queued_s();
        assert!(
            (queued_s - 14.0).abs() < 0.2,
            "seed {seed}: queued_s is {queued_s}, expected 14"
        );
        let sdr_db = measure_sdr_db(&near_end, &output, to_range(11.5..15.9));
        assert_above_db!(sdr_db, 30.0, "seed {seed}");
    }
}

#[test]
fn rejects_render_beyond_queue_limit() {
    let mut canceller = EchoCanceller::new(8_000).unwrap();
    let one_minute = vec![0.1; 480_000];
    for _ in 0..10 {
        canceller.queue(&one_minute).unwrap();
    }
    let message = canceller.queue(&one_minute).unwrap_err().to_string();
    assert!(message.contains("the limit is 600 s"), "{message}");
    assert_eq!(canceller.queued_s(), 600.0);
    canceller.clear();
    assert_eq!(canceller.queued_s(), 0.0);
}

#[test]
fn cancels_echo_after_clear_that_follows_long_capture_stall() {
    // The render buffer holds 5 s, so all but the first stall overrun it.
    for (seed, stall_s) in (1..).zip([3.0, 6.0, 12.0, 30.0]) {
        let mut canceller = create_linear_canceller();
        play_chunks(&mut canceller, &generate_speech(RATE, stall_s, seed + 10));
        canceller.clear();

        let render = generate_speech(RATE, 5.0, seed);
        let capture = simulate_echo(&render, 0.1, seed);
        let output = process_capture(&mut canceller, &capture, |canceller, capture_index| {
            play_chunks(canceller, &render[capture_index..][..CHUNK_SAMPLES]);
        });
        let erle_db = measure_erle_db(&capture, &output, to_range(3.0..4.9));
        assert_above_db!(erle_db, 25.0, "seed {seed}, stall {stall_s} s");
    }
}
