//! `adaline train-suppressor`, on a corpus of one audio file.
#![cfg(feature = "cli")]

use std::fs;
use std::num::NonZero;
use std::path::Path;
use std::process::Command;

use adaline::echo::Model;
use adaline::echo::training::{Corpus, Schedule, Trainer};
use adaline::io::audio;
use adaline::weights::file::WeightFile;

fn create_trainer(steps: u64) -> Trainer {
    let corpus = Corpus {
        speech: vec![audio::read("samples/speaker.wav").unwrap().samples],
        ..Corpus::default()
    };
    Trainer::new(
        corpus,
        Schedule {
            steps,
            calls: NonZero::new(4).unwrap(),
            learning_rate: 0.02,
            seed: 1,
        },
    )
    .unwrap()
}

struct CommandResult {
    succeeded: bool,
    stderr: String,
}

/// Runs `adaline train-suppressor` in `directory`, with space-separated `arguments`.
fn run_command(directory: &Path, arguments: &str) -> CommandResult {
    let output = Command::new(env!("CARGO_BIN_EXE_adaline"))
        .current_dir(directory)
        .arg("train-suppressor")
        .args(arguments.split(' '))
        .output()
        .unwrap();
    CommandResult {
        succeeded: output.status.success(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[test]
fn training_lowers_the_loss() {
    // The same seed gives both runs the same calls. A schedule of zero steps has a learning rate of zero.
    let compute_loss = |schedule_steps| {
        let mut trainer = create_trainer(schedule_steps);
        (0..60).map(|_| trainer.step()).skip(30).sum::<f32>()
    };
    let untrained_loss = compute_loss(0);
    let trained_loss = compute_loss(60);
    assert!(
        trained_loss < 0.7 * untrained_loss,
        "loss is {trained_loss} with training, {untrained_loss} without"
    );
}

#[test]
fn resumes_from_checkpoint_and_fine_tunes_on_recording() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    for (source, destination) in [
        ("voice.wav", "speech/a/one.WAV"),
        ("mic.wav", "call/mic.wav"),
        ("speaker.wav", "call/speaker.wav"),
        ("make", "speech/notes.txt"),
    ] {
        fs::create_dir_all(directory.join(destination).parent().unwrap()).unwrap();
        fs::copy(
            Path::new("samples").join(source),
            directory.join(destination),
        )
        .unwrap();
    }
    let mut interrupted = create_trainer(4);
    interrupted.step();
    interrupted
        .checkpoint()
        .unwrap()
        .save(directory.join("initial.checkpoint"))
        .unwrap();

    let CommandResult { succeeded, stderr } =
        run_command(directory, "--speech speech --steps 3 --batch 2 -o initial");
    assert!(
        succeeded && stderr.contains("resuming from step 1") && stderr.contains("step 3 of 3"),
        "{stderr}"
    );
    assert!(!directory.join("initial.checkpoint").exists());

    let CommandResult { succeeded, stderr } = run_command(
        directory,
        "--speech speech --recording call --fine-tune initial --steps 2 --batch 2 -o tuned",
    );
    assert!(succeeded, "{stderr}");
    Model::load(directory.join("tuned")).unwrap();
    let read_weights = |name| {
        WeightFile::load(directory.join(name))
            .unwrap()
            .read_array::<f32>("input.weights")
            .unwrap()
    };
    let initial = read_weights("initial");
    let tuned = read_weights("tuned");
    assert!(
        initial
            .as_slice()
            .iter()
            .zip(tuned.as_slice())
            .all(|(initial, tuned)| (initial - tuned).abs() < 1e-3)
    );

    let CommandResult { succeeded, stderr } = run_command(
        directory,
        "--speech speech --fine-tune initial --steps 9 --batch 2 --learning-rate 0.1 --keep 100 -o restored",
    );
    assert!(succeeded, "{stderr}");
    assert_eq!(read_weights("restored"), initial);
}

#[test]
fn error_names_empty_or_missing_directory() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("empty")).unwrap();
    for (arguments, expected_message) in [
        ("--speech empty -o m", "empty: contains no audio files"),
        ("--speech nowhere -o m", "nowhere: "),
        ("--speech empty -o no/m", "no/m: "),
    ] {
        let CommandResult { succeeded, stderr } = run_command(directory.path(), arguments);
        assert!(
            !succeeded && stderr.contains(expected_message) && stderr.lines().count() == 1,
            "{stderr}"
        );
    }
}
