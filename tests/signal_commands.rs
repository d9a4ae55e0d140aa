//! `predict`, `reproduce`, `apply` and `beamform`, through the command arguments.
#![cfg(feature = "cli")]

mod common;

use std::fs;
use std::process::{Command, Output};

use adaline::adapt::{AdaptiveFilter, Fir, Rule};
use adaline::io::audio::{self, Encoding, Format};
use adaline::io::table::Table;
use adaline::metrics::{compute_misalignment_db, difference, reduction_db, remove_mean};
use adaline::predict::add_offset;
use common::{add_signals, apply_delay, apply_gain, convolve, generate_noise, generate_speech};
use serde_json::Value;

struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write_audio(&self, name: &str, rate: u32, channels: &[&[f32]]) {
        let count = channels.len();
        let samples: Vec<f32> = (0..channels[0].len() * count)
            .map(|n| channels[n % count][n / count])
            .collect();
        audio::write(
            self.0.path().join(name),
            Format {
                rate,
                channels: count,
                encoding: Encoding::I24,
            },
            &samples,
        )
        .unwrap();
    }

    fn write_text(&self, name: &str, lines: impl Iterator<Item = String>) {
        fs::write(
            self.0.path().join(name),
            lines.collect::<Vec<_>>().join("\n"),
        )
        .unwrap();
    }

    fn read_audio(&self, name: &str) -> audio::AudioBuffer {
        audio::read(self.0.path().join(name)).unwrap()
    }

    fn read_values(&self, name: &str) -> Vec<f64> {
        Table::read(self.0.path().join(name))
            .unwrap()
            .parse_numbers(0)
            .unwrap()
    }

    /// Runs `script` in `sh`, with the binary as `$0`, and returns its error message. The exit status must be 1.
    #[cfg(target_os = "linux")]
    fn run_failing_script(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-c", script, env!("CARGO_BIN_EXE_adaline")])
            .current_dir(&self.0)
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{script}: {message}");
        message
    }

    /// Writes a sparse WAV file of 8-bit mono samples at 8 kHz.
    #[cfg(target_os = "linux")]
    fn write_sparse_wav(&self, name: &str, frame_count: u32) {
        let header = [
            &b"RIFF"[..],
            &(frame_count + 36).to_le_bytes(),
            b"WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data",
            &frame_count.to_le_bytes(),
        ];
        let path = self.0.path().join(name);
        fs::write(&path, header.concat()).unwrap();
        let file = fs::File::options().write(true).open(path).unwrap();
        file.set_len(u64::from(frame_count) + 44).unwrap();
    }

    fn read_column(&self, name: &str) -> Vec<f32> {
        self.read_values(name)
            .iter()
            .map(|&value| value as f32)
            .collect()
    }

    fn run_unchecked(&self, arguments: &str) -> Output {
        Command::new(env!("CARGO_BIN_EXE_adaline"))
            .args(arguments.split(' '))
            .current_dir(&self.0)
            .output()
            .unwrap()
    }

    fn run(&self, arguments: &str) -> Vec<u8> {
        let output = self.run_unchecked(arguments);
        assert!(
            output.status.success(),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    }

    fn run_json(&self, arguments: &str) -> Value {
        serde_json::from_slice(&self.run(&format!("{arguments} --json"))).unwrap()
    }
}

fn compute_match_db(expected: &[f32], actual: &[f32]) -> f64 {
    assert!(actual.len() >= expected.len());
    reduction_db(expected, &difference(expected, actual))
}

#[test]
fn prediction_and_residual_add_up_to_the_input_in_each_channel() {
    let directory = TestDirectory::new();
    let left = generate_speech(8000, 1.0, 1);
    let right = generate_speech(8000, 1.0, 2);
    directory.write_audio("in.wav", 8000, &[&left, &right]);
    let gain_db =
        directory.run_json("predict in.wav -o prediction.wav --plot p.svg")["prediction_gain_db"]
            .as_f64()
            .unwrap();
    directory.run("predict in.wav --ahead 1 --residual -o residual.wav");
    let [input, prediction, residual] =
        ["in.wav", "prediction.wav", "residual.wav"].map(|name| directory.read_audio(name));
    assert_eq!(prediction.format, input.format);
    assert!(
        compute_match_db(
            &input.samples,
            &add_signals(&prediction.samples, &residual.samples)
        ) > 90.0
    );
    // The gain excludes the first four filter lengths.
    let deviations = [remove_mean(&left[129..]).0, remove_mean(&right[129..]).0].concat();
    assert!(
        gain_db > 3.0
            && (gain_db - reduction_db(&deviations, &residual.samples[2 * 129..])).abs() < 0.01,
        "{gain_db}"
    );
    assert!(directory.run("predict in.wav -o -").starts_with(b"RIFF"));
}

#[test]
fn every_rule_converges_with_its_default_step_size() {
    let directory = TestDirectory::new();
    let input = convolve(&generate_noise(20_000, 0.01, 3), &[1.0, 0.8]);
    directory.write_audio("in.wav", 8000, &[&input]);
    directory.write_audio("out.wav", 8000, &[&convolve(&input, &[0.0, 0.5, -0.2])]);
    for rule in [
        "lms",
        "nlms",
        "leaky",
        "sign",
        "sign-sign",
        "proportionate",
        "affine",
        "rls",
        "block",
    ] {
        let report = directory.run_json(&format!("reproduce in.wav out.wav --rule {rule}"));
        assert!(
            report["channels"][0]["match_db"].as_f64().unwrap() > 25.0,
            "{rule}: {report}"
        );
    }
}

#[test]
fn a_column_far_from_zero_is_predicted_and_forecast() {
    let directory = TestDirectory::new();
    let compute_value = |n: usize| 1000.0 + (n as f32 * 0.4).sin();
    directory.write_text(
        "in.csv",
        ["day,level".into()]
            .into_iter()
            .chain((0..400).map(|n| format!("{n},{}", compute_value(n)))),
    );
    assert!(
        directory.run_json("predict in.csv --column level -o p.csv")["prediction_gain_db"]
            .as_f64()
            .unwrap()
            > 30.0
    );
    assert!((directory.read_column("p.csv")[399] - compute_value(399)).abs() < 0.01);
    directory.run("predict in.csv --column level --continue 30 -o longer.csv --plot c.svg");
    let longer = directory.read_column("longer.csv");
    assert!(longer.len() == 430 && (0..430).all(|n| (longer[n] - compute_value(n)).abs() < 0.02));
}

#[test]
fn a_saved_filter_applies_to_new_audio() {
    let directory = TestDirectory::new();
    let taps = apply_delay(&[generate_noise(40, 0.2, 4), vec![0.0; 900]].concat(), 900);
    let input = generate_speech(8000, 4.0, 5);
    let test_signal = generate_speech(8000, 1.0, 6);
    directory.write_audio("in.wav", 8000, &[&input]);
    directory.write_audio(
        "target.wav",
        8000,
        &[&convolve(&input, &taps), &apply_gain(&input, 0.5)],
    );
    directory.write_audio("new.wav", 8000, &[&test_signal]);
    directory.run(
        "reproduce in.wav target.wav -o copy.wav --save f.filter --impulse ir.wav --plot r.svg",
    );
    assert!(
        compute_match_db(
            &directory.read_audio("target.wav").samples,
            &directory.read_audio("copy.wav").samples
        ) > 40.0
    );
    assert!(compute_misalignment_db(&taps, &directory.read_audio("ir.wav").channel(0)) < -40.0);
    directory.run("apply f.filter new.wav -o wet.wav");
    let output = directory.read_audio("wet.wav");
    assert!(
        compute_match_db(
            &convolve(&[&test_signal[..], &[0.0; 900]].concat(), &taps),
            &output.channel(0)
        ) > 40.0
    );
    assert!(compute_match_db(&apply_gain(&test_signal, 0.5), &output.channel(1)) > 40.0);
}

#[test]
fn two_columns_give_a_filter_and_its_inverse() {
    let directory = TestDirectory::new();
    let valve = generate_noise(500, 1.0, 7);
    let flow = convolve(&valve, &[2.0, 0.5]);
    directory.write_text(
        "log.csv",
        ["flow;valve".into()].into_iter().chain(
            flow.iter()
                .zip(&valve)
                .map(|(f, v)| format!("{f:.5};{v:.5}")),
        ),
    );
    let command = "reproduce log.csv log.csv --input-column valve --target-column flow";
    directory.run(&format!("{command} --impulse taps.csv"));
    assert!(compute_misalignment_db(&[2.0, 0.5], &directory.read_column("taps.csv")) < -60.0);
    directory.run(&format!("{command} --inverse --save f.filter"));
    directory.run("apply f.filter log.csv -o valve.csv");
    assert!(compute_match_db(&valve, &directory.read_column("valve.csv")) > 40.0);
}

#[test]
fn beamformer_estimates_the_direction_and_aligns_its_output() {
    // A wave from 60° reaches each microphone one sample before the preceding one.
    let directory = TestDirectory::new();
    let source = generate_speech(16_000, 2.0, 8);
    directory.write_audio(
        "array.wav",
        16_000,
        &[&apply_delay(&source, 2), &apply_delay(&source, 1), &source],
    );
    directory.write_text(
        "positions.csv",
        ["x,y", "-0.042875,0", "0,0", "0.042875,0"]
            .map(String::from)
            .into_iter(),
    );
    for layout in [
        "--line 0.042875",
        "--positions -0.042875,0,0.042875",
        "-p 0,1;0.042875,1;0.08575,1",
        "-p positions.csv",
    ] {
        let report = directory.run_json(&format!("beamform array.wav {layout} -o talker.wav"));
        assert!(
            (report["direction_degrees"].as_f64().unwrap() - 60.0).abs() < 1.0,
            "{report}"
        );
        let talker = directory.read_audio("talker.wav").samples;
        assert!(
            talker.len() == source.len()
                && compute_match_db(&apply_delay(&source, 1), &talker) > 20.0
        );
    }
}

#[test]
fn invalid_arguments_give_a_one_line_error_and_no_output_file() {
    let directory = TestDirectory::new();
    directory.write_audio("a.wav", 8000, &[&generate_speech(8000, 1.0, 9)]);
    directory.write_audio(
        "two.wav",
        8000,
        &[&generate_noise(800, 0.1, 1), &generate_noise(800, 0.1, 2)],
    );
    directory.write_audio("silent.wav", 8000, &[&[0.0; 100]]);
    directory.write_text("t.csv", ["a,b", "1,2", "3,4"].map(String::from).into_iter());
    for (arguments, cause) in [
        (
            "predict a.wav --rule lms --step-size 1000 -o o.wav",
            "is stable",
        ),
        (
            "reproduce a.wav a.wav --rule lms --step-size 1000 --save o.filter",
            "is stable",
        ),
        (
            "predict a.wav --rule rls --step-size 1 -o o.wav",
            "a step size does not apply",
        ),
        ("predict a.wav --ahead 0 -o o.wav", "samples ahead"),
        ("predict a.wav --continue 1e30 -o o.wav", "limit"),
        ("predict a.wav --channel 2 -o o.wav", "no channel"),
        ("predict a.wav -o a.wav", "a.wav"),
        ("predict missing.wav -o o.wav", "missing.wav"),
        ("predict t.csv -o o.csv", "--column"),
        ("predict t.csv --column a -o o.wav --plot o.png", "--rate"),
        (
            "reproduce a.wav a.wav --save o.filter -o nowhere/o.wav",
            "nowhere",
        ),
        ("reproduce a.wav a.wav --save o.filter -o o.mp3", ".wav"),
        (
            "reproduce silent.wav a.wav -o o.wav",
            "silent.wav: is silent",
        ),
        ("beamform a.wav --line 0.1 -o o.wav", "one channel"),
        (
            "beamform two.wav --positions 0,0.1,0.2 -o o.wav",
            "3 positions for 2 channels",
        ),
        ("beamform two.wav --positions 0,113 -o o.wav", "metres"),
    ] {
        let output = directory.run_unchecked(arguments);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1)
                && message.lines().count() == 1
                && message.contains(cause),
            "{arguments}: {message}"
        );
        assert_eq!(
            fs::read_dir(&directory.0).unwrap().count(),
            4,
            "{arguments}"
        );
    }
}

#[test]
fn several_inputs_are_read_from_files_channels_or_columns() {
    let directory = TestDirectory::new();
    let a = generate_noise(4000, 0.1, 1);
    let b = generate_noise(4000, 0.1, 2);
    let target = add_signals(&convolve(&a, &[0.5, 0.2]), &convolve(&b, &[0.0, -0.3, 0.4]));
    for (name, channels) in [
        ("a.wav", &[&a[..]][..]),
        ("b.wav", &[&b]),
        ("ab.wav", &[&a, &b]),
        ("t.wav", &[&target]),
    ] {
        directory.write_audio(name, 8000, channels);
    }
    directory.write_text(
        "t.csv",
        ["b,t,a".into()]
            .into_iter()
            .chain((0..4000).map(|n| format!("{},{},{}", b[n], target[n], a[n]))),
    );
    for inputs in [
        "a.wav b.wav t.wav",
        "ab.wav t.wav",
        "t.csv t.csv --input-column a,b --target-column t",
    ] {
        let report = directory.run_json(&format!("reproduce {inputs} --save f.filter"));
        assert!(
            report["channels"][0]["match_db"].as_f64().unwrap() > 50.0,
            "{inputs}: {report}"
        );
    }
    directory.run("apply f.filter t.csv -o copy.csv");
    assert!(compute_match_db(&target, &directory.read_column("copy.csv")) > 50.0);
}

fn compute_max_error(actual: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(actual.len(), expected.len());
    let errors = actual.iter().zip(expected).map(|(a, b)| (a - b).abs());
    errors.fold(0.0, f64::max)
}

#[test]
fn prediction_keeps_the_resolution_of_a_large_offset() {
    let directory = TestDirectory::new();
    let values: Vec<f64> = (0..420)
        .map(|index| 5_412_345.0 + 0.05 * (f64::from(index) / 5.0).sin())
        .collect();
    directory.write_text("in.csv", values[..400].iter().map(f64::to_string));
    directory.run("predict in.csv --continue 20 -o forecast.csv");
    let forecast = directory.read_values("forecast.csv");
    assert_eq!(forecast[..400], values[..400]);
    assert!(compute_max_error(&forecast, &values) < 0.002);
    directory.run("predict in.csv -o prediction.csv");
    let prediction = directory.read_values("prediction.csv");
    assert!(compute_max_error(&prediction[200..], &values[200..400]) < 0.002);
    let output = directory.run_unchecked("predict in.csv --rate 100 -o prediction.wav");
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot resolve"));
}

#[test]
fn a_saved_filter_keeps_the_resolution_of_large_offsets() {
    let directory = TestDirectory::new();
    let deviations = generate_noise(1000, 0.05, 1);
    let input = add_offset(&deviations, 5_412_345.0);
    let target = add_offset(&convolve(&deviations, &[0.5, -0.25]), 1.7e12);
    let rows = input
        .iter()
        .zip(&target)
        .map(|(input, target)| format!("{input},{target}"));
    directory.write_text("log.csv", ["input,target".into()].into_iter().chain(rows));
    directory.run("reproduce log.csv log.csv --input-column input --target-column target -o copy.csv --save f.filter");
    directory.run("apply f.filter log.csv -o applied.csv");
    for name in ["copy.csv", "applied.csv"] {
        let error = compute_max_error(&directory.read_values(name), &target);
        assert!(error < 0.002, "{name}: {error}");
    }
}

#[test]
fn saved_variants_of_a_table_give_the_same_forecast() {
    let directory = TestDirectory::new();
    let format_date = |index: i32| format!("{}-{:02}", 2000 + index / 12, index % 12 + 1);
    let rows: Vec<String> = (0..200)
        .map(|index| {
            format!(
                "{},{:.1}",
                format_date(index),
                1500.0 + 800.0 * (f64::from(index) / 2.0).sin()
            )
        })
        .collect();
    let forecast = |rows: &[String], count: usize| {
        directory.write_text(
            "in.csv",
            ["date,count".into()].into_iter().chain(rows.to_vec()),
        );
        directory.run(&format!("predict in.csv --continue {count} -o -"))
    };
    let expected = forecast(&rows, 3);
    let with_row = |row: String| [&rows[..], &[row]].concat();
    assert_eq!(forecast(&with_row("Total,301234.5".into()), 3), expected);
    assert_eq!(forecast(&with_row(format_date(200) + ","), 2), expected);
    let mut reordered = rows.clone();
    reordered.reverse();
    assert_eq!(forecast(&reordered, 3), expected);
    fastrand::Rng::with_seed(1).shuffle(&mut reordered);
    assert_eq!(forecast(&reordered, 3), expected);
}

#[test]
#[cfg(target_os = "linux")]
fn long_inputs_fail_with_a_message_under_a_memory_limit() {
    let directory = TestDirectory::new();
    directory.write_sparse_wav("over.wav", (1 << 30) + 2);
    directory.write_sparse_wav("under.wav", (1 << 30) - 2);
    directory.write_audio("fast.wav", 16_000, &[&generate_noise(100, 0.1, 1)]);
    for (command, cause) in [
        (
            "$0 predict over.wav",
            "over.wav: a signal of 1073741826 samples exceeds the limit",
        ),
        (
            "$0 predict under.wav --continue 1 -o o.wav",
            "exceeds the limit",
        ),
        ("$0 reproduce under.wav over.wav", "over.wav: a signal of"),
        ("$0 reproduce under.wav fast.wav", "under.wav: a signal of"),
        ("$0 predict under.wav -o o.wav", "out of memory"),
        ("cat over.wav | $0 predict -", "out of memory"),
    ] {
        let message = directory.run_failing_script(&format!("ulimit -v 500000; {command}"));
        assert!(message.contains(cause), "{command}: {message}");
    }
    assert_eq!(fs::read_dir(&directory.0).unwrap().count(), 3);
}

#[test]
#[cfg(target_os = "linux")]
fn a_failed_write_to_standard_output_fails_the_command() {
    let directory = TestDirectory::new();
    directory.write_audio("a.wav", 16_000, &[&generate_speech(16_000, 1.0, 1)]);
    directory.write_text(
        "t.csv",
        (0..20).map(|index| format!("{index},{}", index * index)),
    );
    for arguments in [
        "--help",
        "--version",
        "demo",
        "completions bash",
        "predict a.wav",
        "predict a.wav -o -",
        "predict t.csv --column 2 -o -",
        "reproduce a.wav a.wav --json",
        "cancel a.wav a.wav -o clean.wav --json",
        "train t.csv --model adaline -o t.model",
        "apply t.model t.csv",
    ] {
        let message = directory.run_failing_script(&format!("$0 {arguments} >/dev/full"));
        assert!(message.starts_with("adaline: "), "{arguments}: {message}");
    }
}

#[test]
fn reproduce_writes_the_a_priori_error_of_the_rule() {
    let directory = TestDirectory::new();
    let input = remove_mean(&generate_noise(4000, 1.0, 1)).0;
    let target = add_signals(
        &convolve(&input, &[0.5, -0.3]),
        &generate_noise(4000, 0.01, 2),
    );
    let target = remove_mean(&target).0;
    directory.write_text("x.csv", input.iter().map(f32::to_string));
    directory.write_text("d.csv", target.iter().map(f32::to_string));
    directory.run("reproduce x.csv d.csv --rule lms --step-size 0.01 --taps 4 --delay 0 --error e.csv --plot e.svg");
    let mut output = vec![0.0; input.len()];
    let mut filter = Fir::new(4, Rule::Lms { step_size: 0.01 }).unwrap();
    filter.process(&input, &target, &mut output).unwrap();
    let expected = difference(&target, &output);
    assert!(compute_match_db(&expected, &directory.read_column("e.csv")) > 80.0);
    let figure = fs::read_to_string(directory.0.path().join("e.svg")).unwrap();
    assert!(figure.contains("a priori error"));
}

#[test]
fn predict_reports_the_coefficients_of_an_ar_process() {
    let directory = TestDirectory::new();
    let mut signal = generate_noise(20_000, 1.0, 1);
    for n in 2..signal.len() {
        signal[n] += 1.6 * signal[n - 1] - 0.8 * signal[n - 2];
    }
    directory.write_text("in.csv", signal.iter().map(f32::to_string));
    let report = directory.run_json("predict in.csv --taps 2 --coefficients");
    let actual: Vec<f64> = serde_json::from_value(report["ar_coefficients"][0].clone()).unwrap();
    assert!(
        compute_max_error(&actual, &[1.6, -0.8]) < 0.02,
        "{actual:?}"
    );
}
