//! Impaired calls, through both the streaming and the whole-file interface.

use std::ops::Range;

use adaline::echo::{Mode, Status};
use fastrand::Rng;

use crate::common::{add_signals, apply_delay, apply_gain, generate_noise, generate_speech};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

/// Asserts that both interfaces report `Status::Cancelling` and exceed `min_erle_db` over `interval_s`.
fn assert_both_interfaces_cancel(
    mode: Mode,
    capture: &[f32],
    render: &[f32],
    interval_s: Range<f32>,
    min_erle_db: f64,
    case: &str,
) {
    for interface in INTERFACES {
        let result = run_recording(interface, mode, capture, render);
        let erle_db = measure_erle_db(capture, &result.output, to_range(interval_s.clone()));
        assert_above_db!(erle_db, min_erle_db, "{case}, {interface:?}");
        let status = result.findings.stats.status;
        assert_eq!(status, Status::Cancelling, "{case}, {interface:?}");
    }
}

#[test]
fn cancels_echo_delayed_up_to_three_seconds() {
    for (seed, delay_s) in (1..).zip([1.2, 2.1, 3.0]) {
        let render = generate_speech(RATE, 9.0, seed);
        let capture = simulate_echo(&render, delay_s, seed);
        let case = format!("seed {seed}, delay {delay_s} s");
        assert_both_interfaces_cancel(Mode::Linear, &capture, &render, 7.0..9.0, 30.0, &case);
    }
}

#[test]
#[cfg(feature = "files")]
fn suppresses_first_echo_at_a_long_delay_within_150_ms() {
    let render = load_sample_call(RATE).render;
    let onset_s = render
        .iter()
        .position(|sample| sample.abs() > 0.01)
        .unwrap() as f32
        / RATE as f32;
    for (seed, delay_s) in (1..).zip([1.3, 1.7, 2.1]) {
        let noise = generate_noise(render.len(), NOISE_FLOOR_RMS, seed);
        let capture = add_signals(&simulate_echo(&render, delay_s, seed), &noise);
        let output = run_recording(Interface::Streaming, Mode::Suppress, &capture, &render).output;
        let start_s = onset_s + delay_s + 0.15;
        let erle_db = measure_erle_db(&capture, &output, to_range(start_s..start_s + 0.5));
        assert_above_db!(erle_db, 20.0, "delay {delay_s} s");
    }
}

#[test]
fn cancels_equal_level_echo_paths_at_any_separation() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 9.0, seed);
        let first_echo = simulate_echo(&render, 0.05, seed);
        let second_echo = simulate_echo(&render, 0.45, seed + 10);
        let third_echo = simulate_echo(&render, 1.3, seed + 20);
        for (layout, other_echoes) in [
            (
                "two close paths",
                apply_delay(&first_echo, to_samples(0.01)),
            ),
            (
                "three distant paths",
                add_signals(&second_echo, &third_echo),
            ),
            ("two distant paths", second_echo),
        ] {
            let capture = add_signals(&first_echo, &other_echoes);
            let case = format!("seed {seed}, {layout}");
            assert_both_interfaces_cancel(Mode::Linear, &capture, &render, 7.0..9.0, 25.0, &case);
        }
    }
}

#[test]
fn cancels_despite_constant_or_varying_dc_offset() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 8.0, seed);
        let echo = simulate_echo(&render, 0.1, seed);
        for (case, dc_offset) in [
            ("constant", vec![0.1; echo.len()]),
            ("varying", generate_tone(0.3, 0.05, 8.0)),
        ] {
            let capture = add_signals(&echo, &dc_offset);
            for interface in INTERFACES {
                let output = run_recording(interface, Mode::Linear, &capture, &render).output;
                let residual = subtract_signals(&output, &dc_offset);
                let erle_db = measure_erle_db(&echo, &residual, to_range(4.0..7.9));
                assert_above_db!(erle_db, 30.0, "seed {seed}, {case}, {interface:?}");
            }
        }
    }
}

#[test]
fn ringback_tone_causes_no_false_delay_lock() {
    let ringback = add_signals(
        &generate_tone(440.0, 0.05, 2.0),
        &generate_tone(480.0, 0.05, 2.0),
    );
    let pause = generate_silence(1.0);
    for seed in list_seeds(1) {
        let render = [
            &ringback[..],
            &pause,
            &ringback,
            &generate_speech(RATE, 4.0, seed),
        ]
        .concat();
        let capture = simulate_echo(&render, 0.06 * seed as f32, seed);
        let case = format!("seed {seed}");
        assert_both_interfaces_cancel(Mode::Suppress, &capture, &render, 4.0..9.0, 30.0, &case);
    }
}

#[test]
fn acquires_echo_that_starts_mid_call() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 10.0, seed);
        let echo = mute_outside(simulate_echo(&render, 0.1, seed), 6.0..10.0);
        let capture = add_signals(&echo, &generate_noise(render.len(), NOISE_FLOOR_RMS, 9));
        let case = format!("seed {seed}");
        assert_both_interfaces_cancel(Mode::Suppress, &capture, &render, 6.3..10.0, 25.0, &case);
    }
}

#[test]
#[cfg(feature = "files")]
fn releases_delay_lock_and_preserves_near_end_after_echo_ends() {
    let near_end_speech = load_sample_call(RATE).near_end;
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 10.5, seed);
        let near_end = add_signals(
            &near_end_speech,
            &generate_noise(render.len(), NOISE_FLOOR_RMS, 9),
        );
        let echo = mute_outside(simulate_echo(&render, 0.1, seed), 0.0..3.0);
        let capture = add_signals(&echo, &near_end);
        for interface in INTERFACES {
            let result = run_recording(interface, Mode::Suppress, &capture, &render);
            if let Interface::Streaming = interface {
                let stats = result.findings.stats;
                assert_eq!(stats.status, Status::EchoEnded, "seed {seed}");
                assert!(!stats.echo_found, "seed {seed}");
            }
            let sdr_db = measure_sdr_db(&near_end, &result.output, to_range(5.0..10.5));
            assert_above_db!(sdr_db, 45.0, "seed {seed}, {interface:?}");
        }
    }
}

#[test]
fn measures_non_causal_echo_and_cancels_it_by_delaying_capture() {
    for (seed, early_ms) in (1..).zip([20.0, 110.0, 230.0]) {
        let case = format!("seed {seed}, {early_ms} ms early");
        let playout = generate_speech(RATE, 10.0, seed);
        let capture = simulate_echo(&playout, 0.0, seed);
        let render = apply_delay(&playout, to_samples(early_ms / 1e3));

        let output = run_recording(Interface::WholeFile, Mode::Linear, &capture, &render).output;
        let whole_file_erle_db = measure_erle_db(&capture, &output, to_range(0.5..9.5));
        assert_above_db!(whole_file_erle_db, 30.0, "{case}");

        let result = run_recording(Interface::Streaming, Mode::Linear, &capture, &render);
        let stats = result.findings.stats;
        assert_eq!(stats.status, Status::EarlyEcho, "{case}");
        let error_ms = stats.early_ms.expect(&case) - early_ms;
        assert!(error_ms.abs() < 1.0, "{case}: {stats:?}");
        assert!(stats.removed_db < 6.0, "{case}: {stats:?}");

        let mut canceller = create_linear_canceller();
        let mut output = capture.clone();
        for (capture_chunk, render_chunk) in output.chunks_mut(160).zip(render.chunks(160)) {
            canceller.play(render_chunk);
            canceller.process(capture_chunk);
            let stats = canceller.stats();
            if stats.status == Status::EarlyEcho
                && let Some(estimate_ms) = stats.early_ms
            {
                assert!(canceller.hold_microphone(estimate_ms), "{case}");
            }
        }
        let output = &output[canceller.latency_samples()..];
        let streaming_erle_db = measure_erle_db(&capture, output, to_range(7.0..9.5));
        assert_above_db!(streaming_erle_db, 30.0, "{case}");
        assert!(!canceller.hold_microphone(251.0), "{case}");
        assert!(!canceller.hold_microphone(f32::NAN), "{case}");
    }
}

#[test]
fn cancels_echo_up_to_10_ms_early_without_more_latency() {
    for (seed, early_ms) in (1..).zip([3.0, 6.0, 10.0]) {
        let playout = generate_speech(RATE, 8.0, seed);
        let near_end = apply_delay(&generate_speech(RATE, 8.0, seed + 1), to_samples(6.0));
        let capture = add_signals(&simulate_echo(&playout, 0.0, seed), &near_end);
        let render = apply_delay(&playout, to_samples(early_ms / 1e3));
        let result = run_linear_call(&capture, &render);
        let erle_db = measure_erle_db(&capture, &result.output, to_range(4.0..6.0));
        assert_above_db!(erle_db, 25.0, "{early_ms} ms early");
        let sdr_db = measure_sdr_db(&near_end, &result.output, to_range(6.0..7.9));
        assert_above_db!(sdr_db, 20.0, "{early_ms} ms early");
        let stats = result.stats;
        assert_eq!(stats.status, Status::Cancelling, "{early_ms} ms early");
        assert!(
            (stats.delay_ms.unwrap() + early_ms).abs() < 1.0,
            "{stats:?}"
        );
    }
}

#[test]
fn preserves_near_end_that_loops_back_into_render() {
    for (seed, round_trip_s) in (1..).zip([0.03, 0.2, 0.5]) {
        let near_end_speech = mute_outside(generate_speech(RATE, 16.0, seed + 10), 5.0..16.0);
        let noise_floor = generate_noise(to_samples(16.0), NOISE_FLOOR_RMS, seed + 1000);
        let near_end = add_signals(&near_end_speech, &noise_floor);
        let far_end = mute_outside(generate_speech(RATE, 16.0, seed), 0.0..8.0);
        let render = add_signals(&far_end, &apply_delay(&near_end, to_samples(round_trip_s)));
        let echo = simulate_echo(&render, 0.1, seed);
        for (device, capture, min_sdr_db) in [
            ("headset", near_end.clone(), 45.0),
            ("loudspeaker", add_signals(&near_end, &echo), 15.0),
        ] {
            for interface in INTERFACES {
                let case = format!("seed {seed}, {device}, {interface:?}");
                let result = run_recording(interface, Mode::Linear, &capture, &render);
                let sdr_db = measure_sdr_db(&near_end, &result.output, to_range(5.0..16.0));
                assert_above_db!(sdr_db, min_sdr_db, "{case}");
                assert_eq!(result.findings.stats.early_ms, None, "{case}");
            }
        }
    }
}

#[test]
fn whole_file_preserves_returned_speech_that_precedes_the_far_end() {
    for (seed, round_trip_s) in (1..).zip([0.12, 0.3, 0.5]) {
        let speech = mute_outside(generate_speech(RATE, 12.0, seed + 10), 0.0..4.0);
        // The render signal lacks this noise, as it would if the capture signal were its early echo.
        let near_end = add_signals(&speech, &generate_noise(speech.len(), 3e-3, seed + 1000));
        let far_end = mute_outside(generate_speech(RATE, 12.0, seed), 5.0..12.0);
        let render = add_signals(&far_end, &apply_delay(&speech, to_samples(round_trip_s)));
        let echo = simulate_echo(&render, 0.1, seed);
        for (device, capture) in [
            ("headset", near_end.clone()),
            ("loudspeaker", add_signals(&near_end, &echo)),
        ] {
            let result = run_recording(Interface::WholeFile, Mode::Linear, &capture, &render);
            let sdr_db = measure_sdr_db(&near_end, &result.output, to_range(0.5..4.0));
            assert_above_db!(sdr_db, 10.0, "seed {seed}, {device}");
            assert_eq!(
                result.findings.stats.early_ms, None,
                "seed {seed}, {device}"
            );
        }
    }
}

#[test]
fn preserves_near_end_music_when_render_is_uncorrelated_noise() {
    let generate_chord = |root_hz: f32| {
        let root = generate_tone(root_hz, 0.03, 1.0);
        add_signals(&root, &generate_tone(1.5 * root_hz, 0.02, 1.0))
    };
    for seed in list_seeds(1) {
        let music: Vec<f32> = (seed..seed + 10)
            .flat_map(|bar| generate_chord(220.0 + 37.0 * (bar % 5) as f32))
            .collect();
        let render = generate_noise(music.len(), 0.01, seed + 1000);
        let output = run_recording(Interface::WholeFile, Mode::Suppress, &music, &render).output;
        assert!(output == music, "seed {seed}");
        let output = run_recording(Interface::Streaming, Mode::Suppress, &music, &render).output;
        let sdr_db = measure_sdr_db(&music, &output, to_range(5.0..10.0));
        assert_above_db!(sdr_db, 45.0, "seed {seed}");
    }
}

#[test]
fn whole_file_erle_is_at_most_2_db_below_streaming_erle() {
    for seed in list_seeds(1) {
        let mut rng = Rng::with_seed(seed);
        let playout = generate_speech(RATE, 9.0, seed);
        let echo = simulate_echo(&playout, 0.2, seed);
        let single_loss_render = delete_interval(&playout, 5.0..5.05);
        let random_loss_render = playout
            .chunks(160)
            .filter(|_| rng.usize(..80) > 0)
            .flatten()
            .copied()
            .collect();
        let high_pass_echo = (0..4).fold(echo.clone(), |signal, _| {
            apply_gain(&subtract_signals(&signal, &apply_delay(&signal, 1)), 0.7)
        });
        for (case, capture, render) in [
            ("single render loss", &echo, single_loss_render),
            ("random render losses", &echo, random_loss_render),
            ("high-pass echo path", &high_pass_echo, playout),
        ] {
            let measure_interface = |interface| {
                let output = run_recording(interface, Mode::Suppress, capture, &render).output;
                measure_erle_db(capture, &output, to_range(2.0..8.5)).min(40.0)
            };
            let streaming_erle_db = measure_interface(Interface::Streaming);
            let whole_file_erle_db = measure_interface(Interface::WholeFile);
            let min_erle_db = streaming_erle_db - 2.0;
            assert_above_db!(whole_file_erle_db, min_erle_db, "seed {seed}, {case}");
        }
    }
}

#[test]
fn denoise_mode_removes_infrasonic_rumble() {
    let render = generate_silence(6.0);
    let rumble = generate_tone(3.0, 0.02, 6.0);
    for seed in list_seeds(1) {
        let capture = add_signals(&rumble, &generate_noise(rumble.len(), 1e-3, seed));
        for interface in INTERFACES {
            let output = run_recording(interface, Mode::Denoise, &capture, &render).output;
            let attenuation_db = measure_erle_db(&capture, &output, to_range(2.0..5.9));
            assert_above_db!(attenuation_db, 25.0, "seed {seed}, {interface:?}");
        }
    }
}
