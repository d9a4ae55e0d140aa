//! Warm start from `save_state`, and `reset`.

use adaline::EchoCanceller;
use adaline::dsp::Sinc;
use adaline::echo::Config;
use adaline::metrics::energy;

use crate::common::{add_signals, apply_overdrive, generate_noise, generate_speech};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

/// Returns a linear canceller that has converged on the echo path of `delay_s` and `seed`.
fn create_converged_canceller(delay_s: f32, seed: u64) -> EchoCanceller {
    let mut canceller = create_linear_canceller();
    let render = generate_speech(RATE, 5.0, 50);
    canceller.queue(&render).unwrap();
    canceller.process(&mut simulate_echo(&render, delay_s, seed));
    canceller
}

/// Returns a linear configuration with the state of [`create_converged_canceller`].
fn create_warm_config(delay_s: f32, seed: u64) -> Config {
    Config {
        state: Some(create_converged_canceller(delay_s, seed).save_state()),
        ..create_linear_config()
    }
}

#[test]
fn saved_state_cancels_from_first_sample() {
    for (seed, delay_s) in (1..).zip([0.0, 0.1, 0.4]) {
        let render = generate_speech(RATE, 2.0, seed);
        let capture = simulate_echo(&render, delay_s, seed);
        let output = run_call(&create_warm_config(delay_s, seed), &capture, &render).output;
        let erle_db = measure_erle_db(&capture, &output, to_range(0.0..0.9));
        assert_above_db!(erle_db, 30.0, "seed {seed}, delay {delay_s} s");
    }
}

#[test]
fn saved_state_corrects_delay_error_of_half_a_sample() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 2.0, seed);
        let mut capture = vec![0.0; render.len()];
        Sinc::new(64, 1.0).read(&simulate_echo(&render, 0.1, seed), -0.5, 1.0, &mut capture);
        let output = run_call(&create_warm_config(0.1, seed), &capture, &render).output;
        let erle_db = measure_erle_db(&capture, &output, to_range(0.9..2.0));
        assert_above_db!(erle_db, 30.0, "seed {seed}");
    }
}

#[test]
fn saved_state_applies_at_different_delay() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 2.0, seed);
        let capture = simulate_echo(&render, 0.137, seed);
        let output = run_call(&create_warm_config(0.1, seed), &capture, &render).output;
        let erle_db = measure_erle_db(&capture, &output, to_range(0.4..0.9));
        assert_above_db!(erle_db, 30.0, "seed {seed}");
    }
}

#[test]
fn mismatched_state_performs_like_cold_start() {
    let delays_s = [0.1, 0.1, 0.1, 0.03, 0.6];
    let intervals_s = [0.0..1.0, 1.0..2.0, 2.0..4.0];
    // Any change of initial state shifts the ERLE of one interval by several dB either way, so seeds are averaged.
    let mut mean_gains_db = [0.0; 3];
    for (seed, delay_s) in (1..).zip(delays_s) {
        let warm_config = create_warm_config(0.1, seed + 20);
        let render = generate_speech(RATE, 4.0, seed);
        let capture = simulate_echo(&render, delay_s, seed);
        let cold_output = run_linear_call(&capture, &render).output;
        let warm_output = run_call(&warm_config, &capture, &render).output;
        for (mean_gain_db, interval_s) in mean_gains_db.iter_mut().zip(intervals_s.clone()) {
            let gain_db = measure_erle_db(&cold_output, &warm_output, to_range(interval_s));
            *mean_gain_db += gain_db / delays_s.len() as f64;
        }

        let noise_floor = generate_noise(render.len(), NOISE_FLOOR_RMS, seed);
        let near_end = add_signals(&generate_speech(RATE, 4.0, seed + 30), &noise_floor);
        let measure_distortion = |config: &Config| {
            let output = run_call(config, &near_end, &render).output;
            energy(&subtract_signals(&output, &near_end))
        };
        let cold_energy = measure_distortion(&create_linear_config());
        let warm_energy = measure_distortion(&warm_config);
        assert!(
            warm_energy <= 2.0 * cold_energy + 1e-6 * energy(&near_end),
            "seed {seed}: distortion energy is {warm_energy:e} warm and {cold_energy:e} cold"
        );
    }
    for (mean_gain_db, interval_s) in mean_gains_db.into_iter().zip(intervals_s) {
        assert_above_db!(mean_gain_db, -3.0, "seeds 1 to 5, {interval_s:?} s");
    }
}

#[test]
fn rejects_incompatible_or_corrupt_state_with_cause() {
    let valid = create_converged_canceller(0.1, 1).save_state();
    let truncated = valid[..500].to_vec();
    let mut corrupt = valid.clone();
    corrupt[999] ^= 1;
    let wrong_kind = std::fs::read("tests/fixtures/fir-v1.adaline").unwrap();
    for (state, rate, speaker_channels, expected_cause) in [
        (&valid, 8_000, 1, "sample_rate is 16000, expected 8000"),
        (&valid, RATE, 2, "speaker_channels is 1, expected 2"),
        (&truncated, RATE, 1, "damaged or cut short"),
        (&corrupt, RATE, 1, "checksum"),
        (&wrong_kind, RATE, 1, "of kind \"fir\""),
    ] {
        let message = get_config_error(&Config {
            state: Some(state.clone()),
            speaker_channels,
            ..Config::new(rate)
        });
        assert!(message.starts_with("invalid saved state"), "{message}");
        assert!(message.contains(expected_cause), "{message}");
    }
}

#[test]
fn reset_canceller_matches_new_canceller() {
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 2.0, seed);
        let capture = simulate_echo(&apply_overdrive(&render), 0.1, seed + 2);
        let process_call = |canceller: &mut EchoCanceller| {
            let mut output = capture.clone();
            canceller.queue(&render).unwrap();
            canceller.process(&mut output);
            output
        };
        let mut reused = create_converged_canceller(0.2, seed + 1);
        reused.queue(&render).unwrap();
        reused.process(&mut [f32::NAN; 77]);
        reused.reset();
        let mut new = create_linear_canceller();
        let expected = process_call(&mut new);
        assert!(process_call(&mut reused) == expected, "seed {seed}");
        assert_eq!(reused.stats(), new.stats(), "seed {seed}");
        assert!(reused.save_state() == new.save_state(), "seed {seed}");
    }
}

#[test]
fn version_1_state_cancels_from_first_sample() {
    /// The seed of the echo path on which the fixture converged.
    const FIXTURE_SEED: u64 = 1;
    let config = Config {
        state: Some(std::fs::read("tests/fixtures/room-v1.state").unwrap()),
        ..create_linear_config()
    };
    for seed in list_seeds(1) {
        let render = generate_speech(RATE, 1.0, seed);
        let capture = simulate_echo(&render, 0.1, FIXTURE_SEED);
        let output = run_call(&config, &capture, &render).output;
        let erle_db = measure_erle_db(&capture, &output, to_range(0.0..0.9));
        assert_above_db!(erle_db, 30.0, "seed {seed}");
    }
}
