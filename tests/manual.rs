//! Runs every `adaline` command that the README, the docs and `--help` give as an example.
#![cfg(all(target_os = "linux", feature = "live", feature = "cli"))]

mod common;
mod rig;

use std::fs;
use std::path::Path;
use std::process::Command;

use adaline::io::audio::{self, Format};
use common::{add_signals, apply_delay, convolve, generate_room_response, generate_speech};
use rig::room::Room;

const ADALINE: &str = env!("CARGO_BIN_EXE_adaline");
const RATE: u32 = 16_000;

/// Ends the commands that would run until Ctrl-C, and stands in for the other programs in pipes.
const PRELUDE: &str = r#"set -o pipefail
adaline() {
  case "$*" in
    *--duration* | *--play* | *--stdout*) "$ADALINE" "$@" ;;
    live*) "$ADALINE" "$@" --duration 0.3 ;;
    *--live*) timeout --foreground --preserve-status --signal INT 1.5 "$ADALINE" "$@" ;;
    *--steps*) "$ADALINE" "$@" --batch 2 ;;
    train-suppressor*) "$ADALINE" "$@" --batch 2 --steps 1 ;;
    *) "$ADALINE" "$@" ;;
  esac
}
ffmpeg() { cat mic.wav; }
flac() { wc -c; }
source() { wc -c; }
recogniser() { head -c 3200 | wc -c; }
"#;

/// Devices that the room has, and lengths that suit a test.
const REPLACEMENTS: [(&str, &str); 6] = [
    ("usb", "microphone"),
    ("hdmi", "speaker"),
    ("\"CABLE Input\"", "cable"),
    ("--duration 300", "--duration 4"),
    ("--steps 2000", "--steps 1"),
    ("src/echo/suppress/", ""),
];

/// Whole lines, and inline code that has arguments and no placeholder in capitals.
fn extract_examples(text: &str) -> Vec<String> {
    let text = text.replace("\\\n", "");
    let is_command = |line: &&str| line.starts_with("adaline ") || line.contains("| adaline ");
    let is_whole = |code: &&str| {
        (code.contains(['.', '|']) || code.starts_with("adaline demo") || code.ends_with("--live"))
            && !code.contains("...")
            && !code
                .split(' ')
                .any(|word| word.len() > 2 && word.chars().all(|c| c.is_ascii_uppercase()))
    };
    let commands = text.lines().map(str::trim).flat_map(|line| {
        let whole_line = Some(line).filter(|line| !line.contains('`') && !line.contains(" = "));
        whole_line
            .into_iter()
            .chain(line.split('`').skip(1).step_by(2).filter(is_whole))
    });
    commands
        .filter(is_command)
        .map(|command| command.replace("\\|", "|"))
        .collect()
}

fn read_help(subcommand: &[&str]) -> String {
    let output = Command::new(ADALINE)
        .args(subcommand)
        .arg("--help")
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// Creates the files that the examples name.
fn create_input_files(test_room: &Room) {
    let (dry, other) = (generate_speech(RATE, 2.0, 1), generate_speech(RATE, 2.0, 2));
    let wet = apply_delay(&convolve(&dry, &generate_room_response(RATE, 0.02, 3)), 50);
    let mixed = add_signals(&wet, &other);
    let tracks: [(&str, &[&[f32]]); 6] = [
        (
            "speaker.wav speech.wav dry.wav engine.wav song.wav chord.wav podcast.wav guest.mp3",
            &[&dry],
        ),
        (
            "wet.wav fan.wav guest.wav speech/a.wav rooms/a.wav noise/a.wav music/a.wav",
            &[&wet],
        ),
        (
            "mic.wav mic.flac host.wav cockpit.wav humming.wav",
            &[&mixed],
        ),
        ("call.wav stereo.wav both.wav", &[&mixed, &dry]),
        ("corner.wav", &[&dry, &wet, &mixed]),
        ("kinect.wav table.wav", &[&dry, &dry, &wet, &wet]),
    ];
    for directory in [
        "speech",
        "rooms",
        "noise",
        "music",
        "samples/tables",
        ".local/share/bash-completion/completions",
    ] {
        fs::create_dir_all(test_room.get_path(directory)).unwrap();
    }
    for (names, channels) in tracks {
        let samples: Vec<f32> = (0..dry.len())
            .flat_map(|n| channels.iter().map(move |channel| channel[n]))
            .collect();
        let bytes = audio::encode_wav(
            Format {
                channels: channels.len(),
                ..Format::mono(RATE)
            },
            &samples,
        );
        names
            .split(' ')
            .for_each(|name| fs::write(test_room.get_path(name), &bytes).unwrap());
    }
    for (from, to) in [
        ("mic.wav", "calls/a/mic.wav"),
        ("speaker.wav", "calls/a/speaker.wav"),
        ("stereo.wav", "episodes/a.wav"),
    ] {
        fs::create_dir_all(test_room.get_path(to).parent().unwrap()).unwrap();
        fs::copy(test_room.get_path(from), test_room.get_path(to)).unwrap();
    }
    fs::copy(
        "tests/sounds/long-two-tracks.mkv",
        test_room.get_path("screen.mkv"),
    )
    .unwrap();
    for table in ["trees.csv", "new-trees.csv", "xor.csv", "longley.csv"] {
        let original = Path::new("samples/tables").join(table);
        fs::copy(&original, test_room.get_path(table)).unwrap();
        fs::copy(&original, test_room.get_path("").join(&original)).unwrap();
    }
    let rows: String = dry
        .iter()
        .zip(&wet)
        .take(900)
        .map(|(x, y)| format!("{x},{y},{}\n", x + 5.0))
        .collect();
    for name in ["log.csv", "sunspots.csv"] {
        fs::write(
            test_room.get_path(name),
            format!("valve,flow,count\n{rows}"),
        )
        .unwrap();
    }
    test_room.run_pactl("load-module module-null-sink sink_name=cable");
}

fn run_commands(commands: &[String]) {
    let test_room = Room::with_defaults();
    create_input_files(&test_room);
    for example in commands {
        let line = REPLACEMENTS
            .iter()
            .fold(example.clone(), |line, (from, to)| line.replace(from, to));
        let mut shell = test_room.create_command("bash");
        let output = shell
            .env("ADALINE", ADALINE)
            .arg("-c")
            .arg(format!("{PRELUDE}{line}"))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{example}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

#[test]
fn the_examples_in_the_docs_run() {
    let pages = fs::read_dir("docs")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain(["README.md".into()]);
    let pages = pages.filter(|page| page.extension().is_some_and(|extension| extension == "md"));
    let commands: Vec<_> = pages
        .flat_map(|page| extract_examples(&fs::read_to_string(page).unwrap()))
        .collect();
    assert!(commands.len() > 30, "{commands:#?}");
    run_commands(&commands);
}

#[test]
fn every_subcommand_has_examples_in_its_help_and_they_run() {
    let overview = read_help(&[]);
    let mut commands = Vec::new();
    let listed = overview
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1);
    let listed = listed
        .take_while(|line| !line.starts_with("  help"))
        .filter(|line| !line.starts_with("   "));
    for name in listed.filter_map(|line| line.split_whitespace().next()) {
        if name == "train-suppressor" {
            commands
                .push("adaline live --play podcast.wav --record my-laptop --duration 300".into());
        }
        let found = extract_examples(read_help(&[name]).split_once("Examples:").expect(name).1);
        assert!(!found.is_empty(), "{name}");
        commands.extend(found);
    }
    assert!(commands.len() > 30, "{commands:#?}");
    run_commands(&commands);
}

#[test]
fn the_voice_agent_speaks_to_the_end_without_interrupting_itself() {
    let test_room = Room::with_defaults();
    test_room.save("speech.wav", &generate_speech(test_room.rate, 3.0, 1));
    // `cargo test` builds the examples.
    let program = Path::new(ADALINE)
        .with_file_name("examples")
        .join("voice_agent");
    let output = test_room
        .create_command(program)
        .arg("speech.wav")
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stdout.is_empty(),
        "{output:?}"
    );
}
