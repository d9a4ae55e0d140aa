//! Players and devices whose echo no fixed linear filter describes.

use adaline::EchoCanceller;
use adaline::echo::{Cause, Mode};
use adaline::metrics::{energy, reduction_db};
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;

use crate::common::{
    add_signals, apply_delay, apply_gain, generate_noise, generate_room_response, generate_speech,
};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

#[test]
fn cancels_utterances_that_each_have_their_own_delay() {
    let mut erle = SeedMeasurements::default();
    for seed in list_seeds(1) {
        let source = generate_speech(RATE, 14.0, seed);
        let mut render = generate_silence(14.0);
        let mut playback = render.clone();
        for (start_s, delay_s) in [(0.0, 0.9), (3.5, 1.3), (7.0, 0.35), (10.5, 1.0)] {
            let utterance = mute_outside(source.clone(), start_s..start_s + 2.0);
            playback = add_signals(&playback, &apply_delay(&utterance, to_samples(delay_s)));
            render = add_signals(&render, &utterance);
        }
        let capture = simulate_echo(&playback, 0.0, seed);
        for interface in INTERFACES {
            let output = run_recording(interface, Mode::Suppress, &capture, &render).output;
            let erle_db = measure_erle_db(&capture, &output, to_range(3.5..14.0));
            erle.record_db(format!("{interface:?}"), seed, erle_db);
        }
    }
    erle.assert_means_above_db(20.0);
}

#[test]
fn cancels_bursts_that_pass_the_device_s_own_canceller() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 8.0, seed);
        let mut playback = apply_gain(&render, 0.03);
        for start_s in [3.0, 5.0, 7.0] {
            playback = add_signals(
                &playback,
                &mute_outside(render.clone(), start_s..start_s + 0.4),
            );
        }
        let capture = simulate_echo(&playback, 0.1, seed);
        for interface in INTERFACES {
            let output = run_recording(interface, Mode::Suppress, &capture, &render).output;
            let erle_db = measure_erle_db(&capture, &output, to_range(2.0..8.0));
            assert_above_db!(erle_db, 20.0, "seed {seed}, {interface:?}");
        }
    }
}

#[test]
fn linear_stage_models_capture_saturation() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 8.0, seed);
        let capture = amplify_and_clip(&simulate_echo(&render, 0.1, seed), 25.0);
        let output = run_linear_call(&capture, &render).output;
        let erle_db = measure_erle_db(&capture, &output, to_range(4.0..8.0));
        assert_above_db!(erle_db, 20.0, "seed {seed}");
    }
}

#[test]
fn cancels_chime_that_is_the_only_playback() {
    for (seed, frequency_hz) in (1..).zip([700.0, 1010.0, 1390.0]) {
        let mut chime = generate_tone(frequency_hz, 0.3, 4.0);
        for (index, sample) in chime.iter_mut().enumerate() {
            *sample *= (-(index as f32) / to_samples(0.1) as f32).exp();
        }
        let render = apply_delay(&chime, to_samples(2.0));
        let capture = simulate_echo(&render, 0.12, seed);
        for interface in INTERFACES {
            let output = run_recording(interface, Mode::Suppress, &capture, &render).output;
            let erle_db = measure_erle_db(&capture, &output, to_range(2.0..4.0));
            assert_above_db!(erle_db, 20.0, "{frequency_hz} Hz, {interface:?}");
        }
    }
}

#[test]
fn names_halved_render_rate_as_the_cause_of_failure() {
    for seed in list_seeds(1) {
        let played = generate_speech(RATE, 10.0, seed);
        let capture = simulate_echo(&played, 0.1, seed);
        let padded: Vec<_> = convert_rate(&played, RATE, RATE / 2)
            .chunks(160)
            .flat_map(|block| [block, &[0.0; 160]].concat())
            .collect();
        let render = splice_at(4.0, &played, &padded);
        let findings =
            run_recording(Interface::Streaming, Mode::Linear, &capture, &render).findings;
        let mut causes = findings.failures.iter().map(|failure| failure.cause);
        assert!(
            causes.any(|cause| cause == Cause::SpeakerRate),
            "seed {seed}: {findings}"
        );
    }
}

#[test]
fn reports_no_failure_for_rumble_or_continuous_double_talk() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 12.0, seed);
        let echo = simulate_echo(&render, 0.1, seed);
        let rumble = convert_rate(&generate_noise(12 * 200, 0.1, seed + 10), 200, RATE);
        for (case, near_end) in [
            ("rumble", rumble),
            ("speech", generate_speech(RATE, 12.0, seed + 20)),
        ] {
            let capture = add_signals(&echo, &near_end);
            for interface in INTERFACES {
                let findings = run_recording(interface, Mode::Suppress, &capture, &render).findings;
                assert!(
                    findings.stats.failed_s < 1.5,
                    "seed {seed}, {case}, {interface:?}: {findings}"
                );
            }
        }
    }
}

/// Returns an impulse response whose magnitude response peaks at `peak_gain`.
fn generate_feedback_path(peak_gain: f32, seed: u64) -> Vec<f32> {
    let response = generate_room_response(RATE, 0.08, seed);
    let mut spectrum: Vec<_> = response.iter().map(Complex32::from).collect();
    spectrum.resize(1 << 15, Complex32::ZERO);
    FftPlanner::new()
        .plan_fft_forward(spectrum.len())
        .process(&mut spectrum);
    let peak = spectrum.iter().map(|bin| bin.norm()).fold(0.0, f32::max);
    apply_gain(&response, peak_gain / peak)
}

#[test]
fn closed_loop_with_6_db_of_gain_neither_howls_nor_deletes_speech() {
    let loop_delay = to_samples(0.25);
    for seed in list_seeds(1) {
        let path = generate_feedback_path(2.0, seed);
        let near_end = add_signals(
            &generate_speech(RATE, 12.0, seed),
            &generate_noise(to_samples(12.0), 1e-4, seed),
        );
        let mut canceller =
            EchoCanceller::with_config(&create_config(RATE, Mode::Suppress)).unwrap();
        let mut capture = [&near_end[..], &vec![0.0; path.len()]].concat();
        // The loudspeaker plays the output after the loop delay.
        let mut played = vec![0.0; loop_delay];
        for start in (0..near_end.len()).step_by(160) {
            for (index, sample) in played[start..start + 160].iter().enumerate() {
                for (capture, tap) in capture[start + index..].iter_mut().zip(&path) {
                    *capture += sample * tap;
                }
            }
            canceller.play(&played[start..start + 160]);
            played.extend(amplify_and_clip(&capture[start..start + 160], 1.0));
            canceller.process(&mut played[loop_delay + start..]);
        }
        let output = &played[loop_delay..];
        let seconds = near_end
            .chunks(RATE as usize)
            .zip(output.chunks(RATE as usize));
        for (second, (near_end, output)) in seconds.enumerate() {
            let gain_db = -reduction_db(near_end, output);
            assert!(
                gain_db.abs() < 6.0,
                "seed {seed}, second {second}: the gain is {gain_db:.1} dB at an energy of {}",
                energy(near_end)
            );
        }
    }
}
