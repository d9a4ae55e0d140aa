//! End-to-end tests of `adaline cancel`, `crosstalk` and `denoise` on one recording.
#![cfg(feature = "cli")]

mod common;
mod workspace;

use std::io::Write;

use adaline::io::audio::{self, Encoding, Format};
use adaline::metrics::reduction_db;
use common::{
    add_signals, apply_delay, apply_gain, convolve, generate_room_response, generate_speech,
};
use workspace::{FORMAT, Workspace, assert_failure};

const SAMPLES_PER_SECOND: usize = FORMAT.rate as usize;

/// Creates 6 s of `mic.wav`, `speaker.wav`, and `both.wav`, whose channels are the speaker and the microphone.
fn create_call() -> Workspace {
    let call = Workspace::new();
    let render = generate_speech(FORMAT.rate, 6.0, 1);
    let capture = apply_delay(
        &convolve(&render, &generate_room_response(FORMAT.rate, 0.1, 1)),
        800,
    );
    let interleaved: Vec<f32> = render
        .iter()
        .zip(&capture)
        .flat_map(|(a, b)| [*a, *b])
        .collect();
    call.write_audio("mic.wav", FORMAT, &capture);
    call.write_audio("speaker.wav", FORMAT, &render);
    call.write_audio(
        "both.wav",
        Format {
            channels: 2,
            ..FORMAT
        },
        &interleaved,
    );
    call
}

fn subtract(minuend: &[f32], subtrahend: &[f32]) -> Vec<f32> {
    add_signals(minuend, &apply_gain(subtrahend, -1.0))
}

#[cfg(unix)]
fn send_signal(child: &std::process::Child, signal: &str) {
    let script = format!("kill -{signal} {}", child.id());
    let status = std::process::Command::new("sh")
        .args(["-c", &script])
        .status();
    assert!(status.unwrap().success());
}

#[test]
fn cancels_the_echo_and_prints_the_diagnosis() {
    let call = create_call();
    let summary = call.run_successfully("cancel mic.wav speaker.wav -o clean.wav");
    assert!(
        summary.starts_with("echo found: delay 50 ms, drift 0 ppm\nremoved "),
        "{summary}"
    );
    assert!(
        reduction_db(
            &call.read_audio("mic.wav").samples,
            &call.read_audio("clean.wav").samples
        ) > 35.0
    );

    let json = call.run_json("cancel mic.wav speaker.wav -o clean.wav --streaming");
    assert_eq!(json["status"], "cancelling");
    assert!(
        (json["delay_ms"].as_f64().unwrap() - 50.0).abs() < 2.0,
        "{json}"
    );
}

#[test]
fn one_file_and_pipes_give_the_same_output_as_two_files() {
    let call = create_call();
    for mode in ["--linear", "--streaming"] {
        call.run_successfully(&format!("cancel mic.wav speaker.wav -o clean.wav {mode}"));
        call.run_successfully(&format!(
            "cancel both.wav --mic-channels 2 -o shared.wav {mode}"
        ));
        assert!(
            call.read_bytes("shared.wav") == call.read_bytes("clean.wav"),
            "{mode}"
        );

        let mut child = call.spawn(&format!("cancel - --speaker-channels 1 -o - {mode}"));
        let mut stdin = child.stdin.take().unwrap();
        let bytes = call.read_bytes("both.wav");
        let writer = std::thread::spawn(move || stdin.write_all(&bytes));
        call.write_bytes("piped.wav", child.wait_with_output().unwrap().stdout);
        writer.join().unwrap().unwrap();
        assert!(
            call.read_audio("piped.wav") == call.read_audio("clean.wav"),
            "{mode}"
        );
    }
}

#[test]
fn preserves_the_format_and_every_sample_if_the_speaker_is_silent() {
    let call = create_call();
    let format = Format {
        rate: 44_100,
        channels: 3,
        encoding: Encoding::I24,
    };
    call.write_audio("voice.wav", format, &generate_speech(44_100, 3.0, 2));
    call.write_audio("silence.wav", FORMAT, &[0.0; 100]);
    for mode in ["", " --streaming"] {
        let summary =
            call.run_successfully(&format!("cancel voice.wav silence.wav -o clean.wav{mode}"));
        assert_eq!(summary, "the speaker track is silent\n");
        assert!(
            call.read_bytes("clean.wav") == call.read_bytes("voice.wav"),
            "{mode}"
        );
    }
}

#[test]
fn reports_a_speaker_track_that_ends_early() {
    let call = create_call();
    let render = call.read_audio("speaker.wav").samples;
    call.write_audio("short.wav", FORMAT, &render[..4 * SAMPLES_PER_SECOND]);
    for mode in ["", " --streaming"] {
        let command = format!("cancel mic.wav short.wav -o clean.wav{mode}");
        let output = call.run(&command);
        let warning = String::from_utf8(output.stderr).unwrap();
        assert!(
            warning.contains("short.wav (4.0 s) ends before mic.wav (6.0 s)"),
            "{warning}"
        );
        assert!(output.stdout.starts_with(b"incomplete: "), "{mode}");

        let json = call.run_json(&command);
        assert_eq!(json["status"], "speaker_too_short");
        assert_eq!(json["short_speaker_track"]["microphone_s"], 6.0);
        assert_eq!(json["short_speaker_track"]["speaker_s"], 4.0);
        let end_s = json["short_speaker_track"]["end_s"].as_f64().unwrap();
        assert!((end_s - 4.05).abs() < 0.01, "{json}");
    }
}

#[test]
fn accepts_a_shorter_speaker_track_that_covers_the_end() {
    let call = create_call();
    let render = call.read_audio("speaker.wav").samples;
    call.write_audio(
        "trimmed.wav",
        FORMAT,
        &render[..11 * SAMPLES_PER_SECOND / 2],
    );
    let mut capture = vec![0.0; 2 * SAMPLES_PER_SECOND];
    capture.extend(call.read_audio("mic.wav").samples);
    call.write_audio("padded.wav", FORMAT, &capture);
    for inputs in ["mic.wav trimmed.wav", "padded.wav speaker.wav"] {
        for mode in ["", " --streaming"] {
            let json = call.run_json(&format!("cancel {inputs} -o clean.wav{mode}"));
            assert_eq!(json["status"], "cancelling", "{inputs}{mode}");
            assert!(json.get("short_speaker_track").is_none(), "{json}");
        }
    }
}

#[test]
fn invalid_input_gives_one_error_line_and_changes_no_file() {
    let call = create_call();
    call.write_bytes("empty.wav", "");
    call.write_bytes("out.wav", "existing");
    call.write_audio("slow.wav", Format::mono(4000), &[0.0; 9]);
    let names = call.list_names(".");
    let capture_bytes = call.read_bytes("mic.wav");
    for (arguments, cause) in [
        (
            "cancel absent.wav speaker.wav -o out.wav",
            "absent.wav: no such file",
        ),
        (
            "cancel mic.wav empty.wav -o out.wav",
            "empty.wav: the file is empty",
        ),
        (
            "cancel mic.wav slow.wav -o out.wav",
            "slow.wav: its rate of 4000 Hz",
        ),
        (
            "cancel mic.wav speaker.wav -o ./mic.wav",
            "is also an input",
        ),
        (
            "cancel mic.wav speaker.wav -o absent/../mic.wav",
            "is also an input",
        ),
        (
            "cancel mic.wav speaker.wav -o out.wav --report mic.wav",
            "is also an input",
        ),
        (
            "cancel mic.wav speaker.wav -o new.wav --report absent/../new.wav",
            "two outputs",
        ),
        (
            "cancel mic.wav speaker.wav -o absent/out.wav",
            "directory does not exist",
        ),
        ("cancel mic.wav speaker.wav -o out.mp3", "written as WAV"),
        (
            "cancel mic.wav speaker.wav -o out.wav --max-offset 1e9",
            "offset must be",
        ),
        ("cancel both.wav -o out.wav", "--mic-channels"),
        (
            "cancel both.wav --mic-channels 3 -o out.wav",
            "no channel 3",
        ),
        ("cancel - - -o out.wav", "only one track"),
        ("crosstalk mic.wav -o out.wav other.wav", "not stereo"),
        (
            "crosstalk mic.wav speaker.wav both.wav -o out.wav other.wav",
            "need 3 outputs",
        ),
        (
            "cancel both.wav#1 --mic-channels 1 -o both.wav",
            "is also an input",
        ),
        ("crosstalk both.wav -o out.wav out.wav", "two outputs"),
    ] {
        assert_failure(&call.run(arguments), cause);
    }
    assert_eq!(call.list_names("."), names);
    assert_eq!(call.read_bytes("out.wav"), b"existing");
    assert!(call.read_bytes("mic.wav") == capture_bytes);
}

#[test]
#[cfg(unix)]
fn a_closed_pipe_or_a_full_disk_gives_one_error_line() {
    let call = create_call();
    let mut child = call.spawn("cancel mic.wav speaker.wav -o -");
    drop(child.stdout.take());
    assert_failure(&child.wait_with_output().unwrap(), "the pipe was closed");

    // A file size limit fails a write as a full disk does.
    call.write_bytes("out.wav", "existing");
    let script = r#"trap "" XFSZ; ulimit -f 20; exec "$0" cancel mic.wav speaker.wav -o out.wav"#;
    let output = call
        .create_command("sh")
        .args(["-c", script, workspace::BINARY])
        .output();
    assert_failure(&output.unwrap(), "out.wav: file too large");
    assert_eq!(call.list_names(".").len(), 4);
    assert_eq!(call.read_bytes("out.wav"), b"existing");
}

#[test]
#[cfg(unix)]
fn an_interrupt_preserves_the_existing_output_and_leaves_no_temporary_file() {
    let call = create_call();
    call.write_bytes("out.wav", "existing");
    let mut child = call.spawn("cancel - speaker.wav -o out.wav --streaming");
    let mut stdin = child.stdin.take().unwrap();
    stdin
        .write_all(&call.read_bytes("mic.wav")[..150_000])
        .unwrap();
    while call.list_names(".").len() < 5 {
        std::thread::yield_now();
    }
    send_signal(&child, "INT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(call.list_names(".").len(), 4);
    assert_eq!(call.read_bytes("out.wav"), b"existing");
}

#[test]
#[cfg(unix)] // Windows forbids `<` in a file name
fn the_report_is_self_contained_and_escapes_file_names() {
    let call = create_call();
    call.write_bytes("<b>&.wav", call.read_bytes("mic.wav"));
    call.run_successfully("cancel <b>&.wav speaker.wav -o clean.wav --report report.html");
    let page = String::from_utf8(call.read_bytes("report.html")).unwrap();
    assert!(page.contains("&lt;b&gt;&amp;.wav") && !page.contains("<b>"));
    assert!(page.contains("delay 50 ms"));
    assert_eq!(page.matches("src=\"data:audio/wav").count(), 2);
    assert_eq!(page.matches("src=\"data:image/png").count(), 6);
    assert_eq!(page.matches("src=").count(), 8);
}

#[test]
fn crosstalk_removes_the_leakage_and_preserves_the_talker() {
    let call = create_call();
    let leakage = apply_gain(&call.read_audio("mic.wav").samples, 0.2);
    call.write_audio("leak.wav", FORMAT, &leakage);
    call.run_successfully("crosstalk speaker.wav leak.wav -o first.wav second.wav");
    let removed_db = reduction_db(&leakage, &call.read_audio("second.wav").samples);
    assert!(removed_db > 25.0, "{removed_db:.1} dB");
    let input = call.read_audio("speaker.wav").samples;
    let distortion = subtract(&input, &call.read_audio("first.wav").samples);
    let signal_to_distortion_db = reduction_db(&input, &distortion);
    assert!(
        signal_to_distortion_db > 60.0,
        "{signal_to_distortion_db:.1} dB"
    );
}

#[test]
fn crosstalk_reports_a_track_that_ends_early() {
    let call = create_call();
    let talker = call.read_audio("speaker.wav").samples;
    call.write_audio("short.wav", FORMAT, &talker[..4 * SAMPLES_PER_SECOND]);
    call.write_audio(
        "leak.wav",
        FORMAT,
        &apply_gain(&call.read_audio("mic.wav").samples, 0.2),
    );
    let command = "crosstalk short.wav leak.wav -o first.wav second.wav";
    let output = call.run(command);
    let warning = String::from_utf8(output.stderr).unwrap();
    assert!(
        warning.contains("short.wav (4.0 s) ends before leak.wav (6.0 s)"),
        "{warning}"
    );
    assert_eq!(
        String::from_utf8(output.stdout)
            .unwrap()
            .matches("incomplete")
            .count(),
        1
    );
    assert_eq!(call.run_json(command)[1]["status"], "speaker_too_short");
}

#[test]
#[cfg(target_os = "linux")]
fn a_path_to_standard_output_is_written_to_and_never_replaced() {
    let call = create_call();
    call.run_successfully("cancel mic.wav speaker.wav -o clean.wav");
    let script = r#"ln -s /dev/stdout link.flac
        { printf head; "$0" cancel mic.wav speaker.wav -o /dev/stdout; } > out
        "$0" cancel mic.wav speaker.wav -o link.flac | cat > piped.flac"#;
    let status = call
        .create_command("sh")
        .args(["-ec", script, workspace::BINARY])
        .status();
    assert!(status.unwrap().success());
    assert!(call.read_bytes("out") == [b"head", &call.read_bytes("clean.wav")[..]].concat());
    assert!(call.read_audio("piped.flac") == call.read_audio("clean.wav"));
}

#[test]
#[cfg(unix)]
fn ignores_sighup_under_nohup_and_reads_past_the_length_in_a_pipe_header() {
    use std::process::Stdio;

    let call = create_call();
    let mut child = call
        .create_command("nohup")
        .arg(workspace::BINARY)
        .args("cancel - speaker.wav -o out.wav --streaming".split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut bytes = call.read_bytes("mic.wav");
    bytes[76..80].copy_from_slice(&32_000_u32.to_le_bytes());
    stdin.write_all(&bytes[..150_000]).unwrap();
    send_signal(&child, "HUP");
    stdin.write_all(&bytes[150_000..]).unwrap();
    drop(stdin);
    assert!(child.wait().unwrap().success());
    assert_eq!(call.read_audio("out.wav").frame_count(), 96_000);
}

#[test]
fn denoise_attenuates_the_noise_and_keeps_the_speech_aligned() {
    let workspace = Workspace::new();
    let voice = audio::read("samples/voice.wav").unwrap().samples;
    let noisy = add_signals(&voice, &common::generate_noise(voice.len(), 0.005, 1));
    workspace.write_audio("noisy.wav", FORMAT, &noisy);
    workspace.run_successfully("denoise noisy.wav -o clean.flac");
    let clean = workspace.read_audio("clean.flac").samples;
    assert_eq!(clean.len(), voice.len());
    let input_error = subtract(&noisy, &voice);
    let output_error = subtract(&clean, &voice);
    let noise_only_db = reduction_db(&input_error[..64_000], &output_error[..64_000]);
    assert!(noise_only_db > 20.0, "{noise_only_db:.1} dB");
    let overall_db = reduction_db(&input_error, &output_error);
    assert!(overall_db > 3.0, "{overall_db:.1} dB");
}

#[test]
fn denoise_runs_a_custom_suppressor() {
    let workspace = Workspace::new();
    let noisy = common::generate_noise(3 * SAMPLES_PER_SECOND, 0.005, 1);
    workspace.write_audio("noisy.wav", FORMAT, &noisy);
    workspace.write_bytes(
        "v1.weights",
        include_bytes!("fixtures/suppressor-v1.weights"),
    );
    workspace.run_successfully("denoise noisy.wav -o custom.wav --model v1.weights");
    workspace.run_successfully("denoise noisy.wav -o built-in.wav");
    let custom = workspace.read_audio("custom.wav").samples;
    assert!(custom != workspace.read_audio("built-in.wav").samples);
    let attenuation_db = reduction_db(&noisy, &custom);
    assert!(attenuation_db > 10.0, "{attenuation_db:.1} dB");
}

#[test]
fn level_options_apply_to_denoise_and_cancel() {
    let workspace = Workspace::new();
    let voice = audio::read("samples/voice.wav").unwrap().samples;
    let noisy = add_signals(
        &common::apply_gain(&voice, 0.1),
        &common::generate_noise(voice.len(), 0.0005, 1),
    );
    workspace.write_audio("noisy.wav", FORMAT, &noisy);
    workspace.write_audio("silent.wav", FORMAT, &vec![0.0; voice.len()]);
    for command in ["denoise noisy.wav", "cancel noisy.wav silent.wav --denoise"] {
        let process = |options: &str| {
            workspace.run_successfully(&format!("{command} -o clean.wav {options}"));
            workspace.read_audio("clean.wav").samples
        };
        let noise_db = reduction_db(&noisy[..64_000], &process("--max-attenuation 6")[..64_000]);
        assert!(
            (5.0..6.1).contains(&noise_db),
            "{command}: {noise_db:.1} dB"
        );
        for (louder, quieter) in [
            ("--loudness -23", "--loudness -33"),
            ("--auto-gain", "--auto-gain --target-level -30"),
        ] {
            let difference_db =
                reduction_db(&process(louder)[128_000..], &process(quieter)[128_000..]);
            assert!(
                (difference_db - 10.0).abs() < 0.5,
                "{command} {louder}: {difference_db:.1} dB"
            );
        }
        for (options, cause) in [
            ("--loudness 16", "from -60 to -5 LUFS"),
            ("--max-attenuation -6", "0 dB or more"),
            ("--auto-gain --target-level 20", "from -50 to -10 dBFS"),
        ] {
            assert_failure(
                &workspace.run(&format!("{command} -o clean.wav {options}")),
                cause,
            );
        }
    }
    let output = workspace.run("denoise silent.wav -o clean.wav --loudness -23");
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("does not reach -23 LUFS"));
}
