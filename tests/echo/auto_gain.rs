//! Automatic gain control, on the sample call.

use adaline::echo::recording::{self, Options, Samples};
use adaline::echo::{Config, Mode};
use adaline::metrics::energy;

use crate::common::{add_signals, apply_gain, convolve, generate_noise, generate_room_response};
use crate::harness::*;
use crate::measures::*;
use crate::signals::*;

fn create_gain_config(mode: Mode) -> Config {
    Config {
        auto_gain: true,
        ..create_config(RATE, mode)
    }
}

fn measure_level_dbfs(samples: &[f32]) -> f32 {
    10.0 * (energy(samples) as f32 / samples.len() as f32).log10()
}

/// Returns 5.5 s of speech with an RMS level of `level_dbfs`.
fn load_speech(level_dbfs: f32) -> Vec<f32> {
    scale_to_level(
        &load_sample_call(RATE).near_end[to_range(5.0..10.5)],
        level_dbfs,
    )
}

/// Returns 12 s of 12 reverberant talkers, which are the sample call's two at random speeds and offsets.
fn generate_babble(level_dbfs: f32, seed: u64) -> Vec<f32> {
    let call = load_sample_call(RATE);
    let voices = [
        &call.render[to_range(0.2..10.0)],
        &call.near_end[to_range(5.0..10.5)],
    ];
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut babble = generate_silence(12.0);
    for voice in voices.iter().cycle().take(12) {
        let voice = scale_to_level(&convert_rate(voice, RATE, 1000 * rng.u32(13..20)), 0.0);
        let samples = voice.iter().cycle().skip(rng.usize(..voice.len()));
        for (sum, sample) in babble.iter_mut().zip(samples) {
            *sum += sample;
        }
    }
    scale_to_level(
        &convolve(&babble, &generate_room_response(RATE, 0.1, seed)),
        level_dbfs,
    )
}

fn scale_to_level(samples: &[f32], level_dbfs: f32) -> Vec<f32> {
    apply_gain(
        samples,
        10_f32.powf((level_dbfs - measure_level_dbfs(samples)) / 20.0),
    )
}

#[test]
fn quiet_and_loud_speech_reach_the_target_level() {
    for (mode, level_dbfs) in [
        (Mode::Suppress, -48.0),
        (Mode::Suppress, -18.0),
        (Mode::Linear, -48.0),
        (Mode::Denoise, -48.0),
    ] {
        let config = create_gain_config(mode);
        let capture = load_speech(level_dbfs).repeat(2);
        let options = Options::from(config.clone());
        let offline = recording::cancel(
            Samples::mono(&capture, RATE),
            Samples::mono(&[], RATE),
            &options,
        );
        for output in [run_call(&config, &capture, &[]).output, offline.unwrap().0] {
            let error_db =
                measure_level_dbfs(&output[to_range(5.5..11.0)]) - config.target_level_dbfs;
            assert!(
                error_db.abs() < 1.5,
                "{mode:?}, {level_dbfs} dBFS: error is {error_db:.1} dB"
            );
        }
    }
}

#[test]
fn does_not_amplify_noise_or_echo_after_quiet_speech() {
    let far_end = &load_sample_call(RATE).render[to_range(0.0..6.0)];
    let render = [&generate_silence(5.5), far_end].concat();
    for seed in list_seeds(1) {
        let signal = [load_speech(-48.0), simulate_echo(far_end, 0.1, seed)].concat();
        let capture = add_signals(&signal, &generate_noise(signal.len(), 0.0002, seed));
        let unscaled = run_call(&Config::new(RATE), &capture, &render).output;
        let output = run_call(&create_gain_config(Mode::Suppress), &capture, &render).output;
        assert_above_db!(
            measure_erle_db(&output, &unscaled, to_range(3.0..5.5)),
            20.0,
            "seed {seed}, speech"
        );
        assert_above_db!(
            measure_erle_db(&unscaled, &output, to_range(7.0..11.0)),
            -0.1,
            "seed {seed}, echo"
        );
    }
}

#[test]
fn does_not_amplify_babble_before_or_after_quiet_speech() {
    for seed in list_seeds(1) {
        let speech = [
            generate_silence(3.0),
            load_speech(-45.0),
            generate_silence(3.5),
        ]
        .concat();
        let capture = add_signals(&speech, &generate_babble(-60.0, seed));
        let config = create_gain_config(Mode::Suppress);
        let offline = recording::cancel(
            Samples::mono(&capture, RATE),
            Samples::mono(&[], RATE),
            &Options::from(config.clone()),
        );
        for output in [run_call(&config, &capture, &[]).output, offline.unwrap().0] {
            let measure_gain_db =
                |interval_s| measure_erle_db(&output, &capture, to_range(interval_s));
            assert_above_db!(measure_gain_db(6.0..8.5), 20.0, "seed {seed}, speech");
            for pause_s in [0.0..2.9, 9.7..12.0] {
                let gain_db = measure_gain_db(pause_s.clone());
                assert!(
                    gain_db.abs() < 0.1,
                    "seed {seed}, {pause_s:?} s: {gain_db:.1} dB"
                );
            }
        }
    }
}

#[test]
fn limits_the_peaks_of_loud_speech_after_quiet_speech() {
    let capture = [load_speech(-48.0), load_speech(-18.0)].concat();
    let output = run_call(&create_gain_config(Mode::Suppress), &capture, &[]).output;
    assert!(output.iter().all(|sample| sample.abs() < 0.8913));
    let level_dbfs = measure_level_dbfs(&output[to_range(8.0..11.0)]);
    assert!((level_dbfs + 20.0).abs() < 3.0, "{level_dbfs:.1} dBFS");
}
