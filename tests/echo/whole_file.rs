//! The whole-file canceller and `recording::Streaming`, on simulated recordings.

use std::ops::Range;

use adaline::dsp::Sinc;
use adaline::echo::recording::{self, Cleaned, Findings, Samples, Streaming};
use adaline::echo::{Mode, Status};
use adaline::metrics::energy;
use fastrand::Rng;

use crate::common::{
    add_signals, apply_delay, apply_gain, apply_overdrive, convolve, generate_noise,
    generate_room_response, generate_speech,
};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

const NOISE_RMS: f32 = 3e-5;

fn run_linear_file(capture: &[f32], render: &[f32]) -> RecordingResult {
    run_recording(Interface::WholeFile, Mode::Linear, capture, render)
}

/// Convolves `render` with the 200 ms impulse response of `seed`, delays it by 50 ms and adds noise.
fn simulate_long_echo(render: &[f32], seed: u64) -> Vec<f32> {
    let echo = apply_delay(
        &convolve(render, &generate_room_response(RATE, 0.2, seed)),
        to_samples(0.05),
    );
    add_signals(&echo, &generate_noise(echo.len(), NOISE_RMS, seed))
}

/// Interpolates `signal` at intervals of `step_samples`, with no delay.
fn resample_by_step(signal: &[f32], step_samples: f64) -> Vec<f32> {
    let mut output = vec![0.0; (signal.len() as f64 / step_samples) as usize];
    let cutoff = step_samples.recip().min(1.0);
    Sinc::new(128, cutoff).read(signal, 0.0, step_samples, &mut output);
    output
}

/// Asserts the ERLE of `Mode::Suppress` and `Mode::Linear` over `interval_s`, and returns the findings of
/// `Mode::Suppress`.
fn assert_initial_erle(
    capture: &[f32],
    render: &[f32],
    interval_s: Range<f32>,
    case: &str,
) -> Findings {
    let range = to_range(interval_s);
    let result = run_recording(Interface::WholeFile, Mode::Suppress, capture, render);
    let suppress_erle_db = measure_erle_db(capture, &result.output, range.clone());
    assert_above_db!(suppress_erle_db, 35.0, "{case}");
    // The linear bound is lower because a short recording does not excite every frequency.
    let linear_erle_db = measure_erle_db(capture, &run_linear_file(capture, render).output, range);
    assert_above_db!(linear_erle_db, 25.0, "{case}");
    result.findings
}

#[test]
fn cancels_first_second_for_any_track_offset() {
    for seed in list_seeds(1) {
        let playout = generate_speech(RATE, 55.0, seed);
        let capture = &simulate_long_echo(&playout, seed)[to_samples(40.0)..];
        let aligned_render = &playout[to_samples(40.0)..];
        let padded_render = [&generate_silence(3.0), aligned_render].concat();
        for (render, expected_ms) in [
            (aligned_render, 50.0),
            (&playout, -39_950.0),
            (&padded_render, -2950.0),
        ] {
            let case = format!("seed {seed}, delay {expected_ms} ms");
            let findings = assert_initial_erle(capture, render, 0.3..1.3, &case);
            let error_ms = findings.stats.delay_ms.expect(&case) - expected_ms;
            assert!(error_ms.abs() < 0.5, "{case}: {findings}");
        }
        let padded_capture = [
            &generate_noise(to_samples(45.0), NOISE_RMS, seed + 1),
            capture,
        ]
        .concat();
        let case = format!("seed {seed}, delay 45050 ms");
        assert_initial_erle(&padded_capture, aligned_render, 45.3..46.3, &case);
    }
}

#[test]
fn aligns_periodic_render_to_correct_period() {
    for seed in list_seeds(1) {
        let playout = generate_speech(RATE, 3.5, seed).repeat(4);
        let capture = simulate_long_echo(&playout, seed);
        let render = [generate_silence(3.0), playout].concat();
        let output = run_linear_file(&capture, &render).output;
        let erle_db = measure_erle_db(&capture, &output, to_range(0.1..3.0));
        assert_above_db!(erle_db, 35.0, "seed {seed}");
    }
}

#[test]
fn preserves_near_end_during_continuous_double_talk() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 20.0, seed);
        let near_end = generate_speech(RATE, 20.0, seed + 1);
        let capture = add_signals(&simulate_long_echo(&render, seed), &near_end);
        let output = run_linear_file(&capture, &render).output;
        let sdr_db = measure_sdr_db(&near_end, &output, 0..near_end.len());
        assert_above_db!(sdr_db, 20.0, "seed {seed}");
    }
}

#[test]
fn estimates_drift_and_cancels_throughout() {
    let mut initial_erle = SeedMeasurements::default();
    for seed in list_seeds(3) {
        let render = generate_speech(RATE, 65.0, seed);
        let echo = simulate_long_echo(&render, seed);
        for drift_ppm in [100.0, -2000.0] {
            let case = format!("seed {seed}, {drift_ppm} ppm");
            let capture = resample_by_step(&echo, 1.0 - drift_ppm * 1e-6);
            let RecordingResult { output, findings } = run_linear_file(&capture, &render);
            let initial_erle_db = measure_erle_db(&capture, &output, to_range(0.0..5.0));
            initial_erle.record_db(format!("ERLE at {drift_ppm} ppm"), seed, initial_erle_db);
            for start_s in (5..60).step_by(5).map(|second| second as f32) {
                let erle_db = measure_erle_db(&capture, &output, to_range(start_s..start_s + 5.0));
                assert_above_db!(erle_db, 33.0, "{case}, {start_s} s");
            }
            let error_ppm = f64::from(findings.stats.drift_ppm.expect(&case)) - drift_ppm;
            assert!(error_ppm.abs() < 1.0, "{case}: {findings}");
            assert_eq!(findings.jumps().count(), 0, "{case}");
        }
    }
    initial_erle.assert_means_above_db(33.0);
}

#[test]
fn cancels_on_both_sides_of_delay_jump_of_any_size() {
    for seed in 4..5 {
        let render = generate_speech(RATE, 50.0, seed);
        let echo = simulate_long_echo(&render, seed);
        for (jump_s, loss_s) in [(7.3, 0.004), (12.0, 0.07), (20.3, 0.5), (26.0, 6.0)] {
            let case = format!("seed {seed}, loss {loss_s} s");
            let capture = delete_interval(&echo, jump_s..jump_s + loss_s);
            let RecordingResult { output, findings } = run_linear_file(&capture, &render);
            for start_s in [jump_s - 1.2, jump_s + 0.2] {
                let erle_db = measure_erle_db(&capture, &output, to_range(start_s..start_s + 1.0));
                assert_above_db!(erle_db, 30.0, "{case}, {start_s} s");
            }
            let jump_sizes_s: Vec<_> = findings.jumps().map(|(_, size_s)| size_s).collect();
            assert!(
                matches!(jump_sizes_s[..], [size_s] if (size_s + f64::from(loss_s)).abs() < 5e-4),
                "{case}: jump sizes are {jump_sizes_s:?} s"
            );
        }
    }
}

#[test]
fn cancels_on_both_sides_of_echo_path_change() {
    for seed in list_seeds(5) {
        let render = generate_speech(RATE, 20.0, seed);
        let before = simulate_long_echo(&render, seed);
        let after = simulate_long_echo(&render, seed + 1);
        let capture = splice_at(8.0, &before, &after);
        let output = run_linear_file(&capture, &render).output;
        for interval_s in [0.0..7.0, 9.0..20.0] {
            let erle_db = measure_erle_db(&capture, &output, to_range(interval_s.clone()));
            assert_above_db!(erle_db, 30.0, "seed {seed}, {interval_s:?} s");
        }
    }
}

#[test]
fn cancels_short_render_burst_in_double_talk_with_earlier_echo_path() {
    for seed in list_seeds(7) {
        let mut render = generate_speech(RATE, 60.0, seed);
        render[to_range(15.0..50.0)].fill(0.0);
        render[to_samples(50.6)..].fill(0.0);
        let near_end = apply_delay(&generate_speech(RATE, 60.0, seed + 1), to_samples(20.0));
        let capture = add_signals(&simulate_long_echo(&render, seed), &near_end);
        let output = run_linear_file(&capture, &render).output;
        let sdr_db = measure_sdr_db(&near_end, &output, to_range(50.0..50.8));
        assert_above_db!(sdr_db, 25.0, "seed {seed}");
    }
}

#[test]
fn cancels_resampled_stereo_render_on_every_capture_channel() {
    for seed in list_seeds(9) {
        let left = generate_speech(24_000, 12.0, seed);
        let right = generate_speech(24_000, 12.0, seed + 1);
        let left_playout = resample_by_step(&left, 1.5);
        let right_playout = resample_by_step(&right, 1.5);
        let capture_channels = [seed + 2, seed + 4].map(|path_seed| {
            let left_echo = simulate_long_echo(&left_playout, path_seed);
            let right_echo = simulate_long_echo(&right_playout, path_seed + 1);
            add_signals(&left_echo, &right_echo)
        });
        let capture = Samples {
            samples: &interleave_channels(&capture_channels),
            rate: RATE,
            channels: 2,
        };
        let render = Samples {
            samples: &interleave_channels(&[left, right]),
            rate: 24_000,
            channels: 2,
        };
        let (output, _) =
            recording::cancel(capture, render, &create_options(Mode::Linear)).unwrap();
        for (channel, capture) in capture_channels.iter().enumerate() {
            let output = extract_channel(&output, channel, 2);
            let erle_db = measure_erle_db(capture, &output, to_range(0.1..11.9));
            assert_above_db!(erle_db, 25.0, "seed {seed}, channel {channel}");
        }
    }
}

#[test]
fn returns_echo_free_capture_unchanged_and_reports_status() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 12.0, seed);
        let near_end = generate_speech(RATE, 12.0, seed + 1);
        let silence = generate_silence(12.0);
        for (capture, render, expected) in [
            (&near_end, &render, Status::NoEcho),
            (&near_end, &silence, Status::SpeakerSilent),
            (&silence, &render, Status::MicrophoneSilent),
            (&render, &simulate_long_echo(&render, seed), Status::Swapped),
        ] {
            let result = run_linear_file(capture, render);
            assert_eq!(result.findings.stats.status, expected, "seed {seed}");
            assert!(result.output == *capture, "seed {seed}, {expected:?}");
        }
        let findings = run_linear_file(&near_end, &near_end).findings;
        assert_eq!(findings.stats.status, Status::SameTracks, "seed {seed}");
    }
}

#[test]
fn preserves_near_end_that_returns_as_far_end_echo() {
    for seed in list_seeds(1) {
        let far_end = mute_outside(generate_speech(RATE, 24.0, seed), 0.0..10.0);
        let near_end = apply_delay(&generate_speech(RATE, 24.0, seed + 1), to_samples(11.0));
        let loopback = apply_delay(&simulate_long_echo(&near_end, seed + 1), to_samples(0.3));
        let render = add_signals(&far_end, &apply_gain(&loopback, 0.3));
        let capture = add_signals(&simulate_long_echo(&render, seed), &near_end);
        let output = run_linear_file(&capture, &render).output;
        let erle_db = measure_erle_db(&capture, &output, to_range(0.0..10.0));
        assert_above_db!(erle_db, 30.0, "seed {seed}");
        let sdr_db = measure_sdr_db(&near_end, &output, 0..near_end.len());
        assert_above_db!(sdr_db, 25.0, "seed {seed}");
    }
}

#[test]
fn keeps_muted_interval_silent_and_cancels_around_it() {
    let muted = to_range(5.013..9.007);
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 15.0, seed);
        let mut capture = simulate_long_echo(&render, seed);
        capture[muted.clone()].fill(0.0);
        let output = run_linear_file(&capture, &render).output;
        assert_eq!(energy(&output[muted.clone()]), 0.0, "seed {seed}");
        for interval_s in [0.0..4.7, 9.3..15.0] {
            let erle_db = measure_erle_db(&capture, &output, to_range(interval_s.clone()));
            assert_above_db!(erle_db, 30.0, "seed {seed}, {interval_s:?} s");
        }
    }
}

#[test]
fn preserves_first_and_last_near_end_samples() {
    let length = to_samples(12.0);
    for seed in list_seeds(1) {
        let far_end = &generate_speech(RATE, 10.0, seed)[..to_samples(9.0)];
        let render = [&generate_silence(1.0), far_end, &generate_silence(2.0)].concat();
        let mut near_end = generate_noise(length, 0.05, seed + 1);
        near_end[to_range(0.5..11.0)].fill(0.0);
        let capture = add_signals(&simulate_long_echo(&render, seed), &near_end);
        let output = run_linear_file(&capture, &render).output;
        for range in [0..20, length - 20..length] {
            let sdr_db = measure_sdr_db(&near_end, &output, range.clone());
            assert_above_db!(sdr_db, 40.0, "seed {seed}, samples {range:?}");
        }
    }
}

#[test]
fn models_loudspeaker_nonlinearity_from_first_second() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 12.0, seed);
        let capture = simulate_long_echo(&apply_overdrive(&render), seed + 1);
        let output = run_linear_file(&capture, &render).output;
        let erle_db = measure_erle_db(&capture, &output, to_range(0.3..2.0));
        assert_above_db!(erle_db, 25.0, "seed {seed}");
    }
}

/// Overwrites a random interval of `signal` with a constant, which may be invalid.
fn corrupt_random_interval(signal: &mut [f32], rng: &mut Rng) {
    let value = rng
        .choice([0.0, 1.0, -3e4, 1e-40, f32::MAX, f32::NAN, f32::INFINITY])
        .unwrap();
    let start = rng.usize(..signal.len());
    let end = signal.len().min(start + rng.usize(1..9000));
    signal[start..end].fill(value);
}

#[test]
fn arbitrary_input_gives_finite_output_at_most_1_db_above_capture() {
    for seed in list_seeds(1) {
        let rng = &mut Rng::with_seed(seed);
        for trial in 0..40 {
            let case = format!("seed {seed}, trial {trial}");
            let rate = rng.choice([8000, 11_025, 16_000, 44_100]).unwrap();
            let length = rng.choice([0, 1, 100, 5000, 60_000, 90_000]).unwrap();
            let mut render = generate_noise(length, 10f32.powi(rng.i32(-8..4)), trial);
            let echo = apply_delay(&render, rng.usize(..500));
            let mut capture = apply_gain(&echo, 10f32.powi(rng.i32(-3..2)));
            for _ in 0..rng.usize(..6).min(length) {
                let signal = if rng.bool() {
                    &mut capture
                } else {
                    &mut render
                };
                corrupt_random_interval(signal, rng);
            }
            render.truncate(rng.usize(..=3 * length));
            let options = create_options(rng.choice([Mode::Linear, Mode::Suppress]).unwrap());
            let (output, _) = recording::cancel(
                Samples::mono(&capture, rate),
                Samples::mono(&render, rate),
                &options,
            )
            .unwrap();
            assert_eq!(output.len(), length, "{case}");
            assert!(output.iter().copied().all(f32::is_finite), "{case}");
            let window_samples = rate as usize / 10;
            for (capture_window, output_window) in capture
                .chunks_exact(window_samples)
                .zip(output.chunks_exact(window_samples))
            {
                let max_energy = 1.26 * energy(capture_window) + 1e-20;
                let output_energy = energy(output_window);
                assert!(
                    output_energy <= max_energy || max_energy.is_nan(),
                    "{case}: output energy is {output_energy:e}, expected at most {max_energy:e}"
                );
            }
        }
    }
}

#[test]
fn streaming_output_is_aligned_with_capture_for_any_chunk_sizes() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 6.0, seed);
        let capture = simulate_long_echo(&render, seed);
        let expected = run_recording(Interface::Streaming, Mode::Linear, &capture, &render);
        let status = expected.findings.stats.status;
        assert_eq!(status, Status::Cancelling, "seed {seed}");
        let erle_db = measure_erle_db(&capture, &expected.output, to_range(4.0..6.0));
        assert_above_db!(erle_db, 10.0, "seed {seed}");

        let options = create_options(Mode::Linear);
        let mut streaming = Streaming::new((RATE, 1), (RATE, 1), &options).unwrap();
        let mut output = Vec::new();
        let mut sink = |chunk: Cleaned| {
            let capture_chunk = &capture[output.len()..][..chunk.clean.len()];
            assert_eq!(chunk.microphone, capture_chunk, "seed {seed}");
            output.extend_from_slice(chunk.clean);
            Ok(())
        };
        let mut rng = Rng::with_seed(seed + 1);
        let mut start = 0;
        while start < capture.len() {
            let end = capture.len().min(start + rng.usize(..700));
            streaming
                .process(&capture[start..end], &render[start..end], &mut sink)
                .unwrap();
            start = end;
        }
        streaming.finish(&mut sink).unwrap();
        assert!(output == expected.output, "seed {seed}");

        // An input shorter than the latency is flushed in full.
        let short_capture = &capture[1000..1100];
        let output = run_recording(Interface::Streaming, Mode::Linear, short_capture, &[]).output;
        assert_eq!(output, short_capture, "seed {seed}");
    }
}
