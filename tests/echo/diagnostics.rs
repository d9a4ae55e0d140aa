//! The reported status, ERLE, failure intervals and voice probability, and configuration errors.

use adaline::echo::{Cause, Config, Mode, Status};
use adaline::metrics::reduction_db;
use fastrand::Rng;

use crate::common::{add_signals, apply_delay, generate_noise, generate_speech};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

#[test]
fn reports_status_for_each_input_condition() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 5.0, seed);
        let near_end = generate_speech(RATE, 5.0, seed + 1);
        let silence = generate_silence(5.0);
        let echo = simulate_echo(&render, 0.1, seed + 2);
        let double_talk = add_signals(&simulate_echo(&render, 0.004, seed + 3), &near_end);
        for (capture, render, expected) in [
            (&echo[..], &render[..], Status::Cancelling),
            (&near_end, &silence, Status::SpeakerSilent),
            (&silence, &render, Status::MicrophoneSilent),
            (&near_end, &render, Status::NoEcho),
            (&near_end[..8000], &render[..8000], Status::Listening),
            (&render, &render, Status::SameTracks),
            (&render, &echo, Status::Swapped),
            (&render, &double_talk, Status::Swapped),
        ] {
            let stats = run_linear_call(capture, render).stats;
            let has_echo = matches!(expected, Status::Cancelling | Status::SameTracks);
            assert_eq!(stats.status, expected, "seed {seed}");
            assert_eq!(stats.echo_found, has_echo, "seed {seed}, {expected:?}");
            assert!(!stats.microphone_clips, "seed {seed}, {expected:?}");
        }
    }
}

#[test]
#[cfg(feature = "files")]
fn reports_swapped_sample_call_despite_spurious_delay_lock() {
    let call = load_sample_call(RATE);
    let stats = run_linear_call(&call.render, &call.capture).stats;
    assert_eq!(stats.status, Status::Swapped);
}

#[test]
fn detects_capture_clipping() {
    for seed in list_seeds(5) {
        let render = generate_speech(RATE, 3.0, seed);
        let capture = amplify_and_clip(&simulate_echo(&render, 0.1, seed + 1), 20.0);
        let stats = run_linear_call(&capture, &render).stats;
        assert!(stats.microphone_clips, "seed {seed}: {stats:?}");
    }
}

#[test]
fn reported_erle_matches_measured_erle() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 8.0, seed);
        let echo = simulate_echo(&render, 0.1, seed);
        let later_echo = simulate_echo(&render, 0.16, seed);
        let other_path_echo = simulate_echo(&render, 0.1, seed + 10);
        for (case, capture) in [
            ("long delay", simulate_echo(&render, 2.0, seed)),
            ("delay jump", splice_at(4.0, &echo, &later_echo)),
            ("path change", splice_at(4.0, &echo, &other_path_echo)),
            ("clipping", amplify_and_clip(&echo, 25.0)),
            ("stationary", echo),
        ] {
            for mode in [Mode::Linear, Mode::Suppress] {
                for interface in INTERFACES {
                    let result = run_recording(interface, mode, &capture, &render);
                    let reported_db = f64::from(result.findings.stats.removed_db);
                    let measured_db = reduction_db(&capture, &result.output);
                    assert!(
                        (reported_db.min(35.0) - measured_db.min(35.0)).abs() < 6.0,
                        "seed {seed}, {case}, {mode:?}, {interface:?}: \
                         removed_db is {reported_db:.1}, measured {measured_db:.1} dB"
                    );
                }
            }
        }
    }
}

#[test]
fn excludes_near_end_speech_and_noise_from_residual_echo() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 12.0, seed);
        let near_end_speech = apply_delay(&generate_speech(RATE, 12.0, seed + 10), to_samples(6.0));
        let near_end = add_signals(
            &near_end_speech,
            &generate_noise(render.len(), 1e-3, seed + 1000),
        );
        let capture = add_signals(&simulate_echo(&render, 0.1, seed), &near_end);
        for interface in INTERFACES {
            let findings = run_recording(interface, Mode::Suppress, &capture, &render).findings;
            let case = format!("seed {seed}, {interface:?}: {findings}");
            assert!(findings.stats.removed_db > 15.0, "{case}");
            assert!(findings.stats.recent_removed_db > 15.0, "{case}");
            for failure in &findings.failures {
                assert!(failure.end_s < 1.0, "{case}");
            }
        }
    }
}

#[test]
fn reports_failure_interval_and_cause_after_delay_jump() {
    for seed in list_seeds(1) {
        let render = generate_noise(to_samples(8.0), 0.05, seed + 10);
        let before = simulate_echo(&render, 0.1, seed);
        let after = simulate_echo(&render, 0.3, seed);
        let mut capture = splice_at(5.0, &before, &after);
        // The render signal has no pauses, so this interval provides the noise floor estimate.
        capture[to_range(0.0..0.1)].fill(1e-5);
        let findings =
            run_recording(Interface::Streaming, Mode::Linear, &capture, &render).findings;
        let case = format!("seed {seed}: {findings}");
        let failure = *findings.failures.last().expect(&case);
        assert_eq!(failure.cause, Cause::DelayJumped, "{case}");
        assert!((4.8..5.1).contains(&failure.start_s), "{case}");
        assert!(failure.end_s < 5.6, "{case}");
        assert!(
            findings.to_string().contains(&failure.to_string()),
            "{case}"
        );
        assert_eq!(findings.stats.last_failure, Some(failure), "{case}");
    }
}

#[test]
fn reports_echo_remains_when_erle_is_low() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 10.0, seed);
        let mut capture = simulate_echo(&render, 0.1, seed);
        let mut rng = Rng::with_seed(seed);
        // From 3 s, the polarity of the echo changes at random, which no adaptive filter can track.
        for chunk in capture[to_samples(3.0)..].chunks_mut(100) {
            if rng.usize(..20) < 9 {
                chunk.iter_mut().for_each(|sample| *sample = -*sample);
            }
        }
        for interface in INTERFACES {
            let result = run_recording(interface, Mode::Linear, &capture, &render);
            let stats = result.findings.stats;
            let erle_db = measure_erle_db(&capture, &result.output, 0..capture.len());
            let case = format!("seed {seed}, {interface:?}: ERLE {erle_db:.1} dB, {stats:?}");
            assert!(erle_db < 6.0, "{case}");
            assert_eq!(stats.status, Status::EchoRemains, "{case}");
            assert!(stats.failed_s > 3.0, "{case}");
        }
    }
}

#[test]
#[cfg(feature = "files")]
fn voice_probability_is_low_on_echo_and_high_on_near_end_speech() {
    let migrated_model =
        adaline::echo::Model::load("tests/fixtures/suppressor-v1.weights").unwrap();
    for (rate, mode, model) in [
        (8_000, Mode::Suppress, None),
        (16_000, Mode::Linear, None),
        (48_000, Mode::Denoise, None),
        (16_000, Mode::Suppress, Some(migrated_model)),
    ] {
        let mut call = load_sample_call(rate);
        let chunk_samples = rate as usize / 100;
        let config = Config {
            model,
            ..create_config(rate, mode)
        };
        let mut canceller = adaline::EchoCanceller::with_config(&config).unwrap();
        let mut detections = Vec::new();
        let capture_chunks = call.capture.chunks_mut(chunk_samples);
        for (capture, render) in capture_chunks.zip(call.render.chunks(chunk_samples)) {
            canceller.play(render);
            canceller.process(capture);
            detections.push(canceller.stats().voice_probability > 0.5);
        }
        assert!(
            !detections[..490].contains(&true),
            "{mode:?}: false detection in far-end single talk"
        );

        let energies: Vec<_> = call
            .near_end
            .chunks(chunk_samples)
            .map(adaline::metrics::energy)
            .collect();
        let energy_threshold = energies.iter().copied().fold(0.0, f64::max) / 30.0;
        let active_indices: Vec<_> = (0..detections.len() - 10)
            .filter(|&index| energies[index] > energy_threshold)
            .collect();
        let onset_index = active_indices[0];
        assert!(
            detections[onset_index..=onset_index + 10].contains(&true),
            "{mode:?}: no detection within 100 ms of the speech onset"
        );
        let active_count = active_indices.len();
        let detected_count = active_indices
            .iter()
            .filter(|&&index| detections[index])
            .count();
        assert!(
            10 * detected_count >= 9 * active_count,
            "{mode:?}: detected {detected_count} of {active_count} speech chunks, expected 90%"
        );
    }
}

#[test]
#[cfg(feature = "files")]
fn speech_from_before_a_pause_is_not_detected_when_playback_resumes() {
    let call = load_sample_call(RATE);
    let render = &call.render[..to_samples(3.0)];
    let mut echo = simulate_echo(&[render, &generate_silence(4.0)].concat(), 0.1, 1);
    // The near end speaks while the post-filter stops masking.
    let near_end = &call.near_end[to_range(5.0..7.5)];
    echo[to_samples(3.5)..]
        .iter_mut()
        .zip(near_end)
        .for_each(|(sample, speech)| *sample += speech);
    let mut canceller = adaline::EchoCanceller::new(RATE).unwrap();
    for turn in 0..3 {
        canceller.queue(render).unwrap();
        let mut detected_count = 0;
        for (index, chunk) in echo.clone().chunks_mut(160).enumerate() {
            canceller.process(chunk);
            let is_speech = canceller.speech_detected() || canceller.voice_probability() > 0.5;
            assert!(index >= 350 || !is_speech, "turn {turn}, chunk {index}");
            detected_count += usize::from(canceller.speech_detected());
        }
        assert!(
            detected_count > 180,
            "turn {turn}: {detected_count} of 250 chunks"
        );
    }
}

#[test]
fn rejects_unsupported_rates_and_channel_counts() {
    let high_render_rate = Config {
        speaker_rate: 192_000,
        ..Config::new(RATE)
    };
    let surround_render = Config {
        speaker_channels: 6,
        ..Config::new(RATE)
    };
    for (config, expected) in [
        (Config::new(0), "microphone's rate is 0 Hz"),
        (high_render_rate, "speaker's rate is 192000 Hz"),
        (surround_render, "6 channels"),
    ] {
        let message = get_config_error(&config);
        assert!(message.contains(expected), "{message}");
    }
}
