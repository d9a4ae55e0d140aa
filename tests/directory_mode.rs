//! End-to-end tests of `adaline cancel`, `crosstalk` and `denoise` on directories.
#![cfg(feature = "cli")]

mod common;
mod workspace;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
#[cfg(unix)]
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Child;

use adaline::io::audio::{Format, encode_wav};
use adaline::metrics::reduction_db;
use common::{apply_delay, convolve, generate_room_response, generate_speech};
use serde_json::{Value, json};
use workspace::{FORMAT, Workspace, assert_failure};

const NOT_OUR_OUTPUT: &str = "was modified or was not written by a run";

/// Creates a WAV file for each space-separated name. All have the same size and different content.
fn create_workspace(names: &str) -> Workspace {
    let workspace = Workspace::new();
    for (seed, name) in (1..).zip(names.split(' ')) {
        workspace.write_bytes(
            name,
            encode_wav(FORMAT, &generate_speech(FORMAT.rate, 0.5, seed)),
        );
    }
    workspace
}

/// Writes 6 s of echo, and the first `render_s` seconds of its render signal.
fn write_call(workspace: &Workspace, capture_name: &str, render_name: &str, render_s: usize) {
    let render = generate_speech(FORMAT.rate, 6.0, 1);
    let capture = apply_delay(
        &convolve(&render, &generate_room_response(FORMAT.rate, 0.1, 1)),
        800,
    );
    workspace.write_audio(capture_name, FORMAT, &capture);
    workspace.write_audio(
        render_name,
        FORMAT,
        &render[..render_s * FORMAT.rate as usize],
    );
}

/// Returns every path in the workspace, with the content of regular files.
fn take_snapshot(workspace: &Workspace) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    walkdir::WalkDir::new(workspace.get_path("."))
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .map(|path| (path.clone(), fs::read(path).ok()))
        .collect()
}

#[track_caller]
fn assert_refused_without_writing(workspace: &Workspace, arguments: &str, cause: &str) {
    let snapshot = take_snapshot(workspace);
    assert_failure(&workspace.run(arguments), cause);
    assert!(
        take_snapshot(workspace) == snapshot,
        "{arguments} changed a file"
    );
}

#[track_caller]
fn find_row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let has_name = |row: &&Value| Path::new(row["name"].as_str().unwrap()) == Path::new(name);
    let row = rows.as_array().unwrap().iter().find(has_name);
    row.unwrap_or_else(|| panic!("no row {name} in {rows}"))
}

#[track_caller]
fn assert_skipped(rows: &Value, name: &str, reason: &str) {
    let row = find_row(rows, name);
    assert_eq!(row["result"], "skipped", "{row}");
    assert!(row["reason"].as_str().unwrap().contains(reason), "{row}");
}

/// Runs the command and returns the number of recordings that were already done.
#[track_caller]
fn count_cached(workspace: &Workspace, arguments: &str) -> usize {
    let rows = workspace.run_json(arguments);
    rows.as_array()
        .unwrap()
        .iter()
        .filter(|row| row["skipped"] == true)
        .count()
}

fn copy_modification_time(workspace: &Workspace, source: &str, target: &str) {
    let time = workspace
        .get_path(source)
        .metadata()
        .unwrap()
        .modified()
        .unwrap();
    let file = File::options().write(true).open(workspace.get_path(target));
    file.unwrap().set_modified(time).unwrap();
}

#[test]
fn continues_past_a_bad_file_and_skips_completed_recordings_on_a_rerun() {
    let workspace = Workspace::new();
    write_call(&workspace, "in/monday/mic.wav", "in/monday/speaker.wav", 6);
    workspace.write_audio(
        "in/b_Mic.wav",
        FORMAT,
        &generate_speech(FORMAT.rate, 6.0, 5),
    );
    for name in ["in/b_lpb.wav", "in/c.ref.wav"] {
        workspace.write_bytes(name, workspace.read_bytes("in/monday/speaker.wav"));
    }
    workspace.write_bytes("in/c.mic.wav", "not audio");
    let run_cancel = |options: &str| {
        let output = workspace.run(&format!("cancel in -o in/out{options}"));
        assert_failure(&output, "1 of 3 recordings");
        String::from_utf8(output.stdout).unwrap().replace('\\', "/")
    };
    let table = run_cancel("");
    let columns: Vec<Vec<_>> = table
        .lines()
        .take(3)
        .map(|line| line.split_whitespace().take(2).collect())
        .collect();
    assert_eq!(
        columns,
        [
            ["failed", "c.mic.wav"],
            ["doubtful", "b_Mic.wav"],
            ["ok", "monday/mic.wav"]
        ]
    );
    let capture = workspace.read_audio("in/monday/mic.wav").samples;
    assert!(
        reduction_db(
            &capture,
            &workspace.read_audio("in/out/monday/mic.wav").samples
        ) > 35.0
    );

    assert_eq!(
        run_cancel(""),
        table.replace("0 were already", "2 were already")
    );
    fs::remove_file(workspace.get_path("in/out/b_Mic.wav")).unwrap();
    assert!(run_cancel("").contains("1 were already"));
    assert!(run_cancel(" --linear").contains("0 were already"));
}

#[test]
fn refuses_to_replace_an_original_inside_or_above_the_input_directory() {
    let workspace = create_workspace("in/a.wav in/z.wav in/day2/a.wav in/in/z.wav");
    for (arguments, cause) in [
        ("denoise in -o in/day2", NOT_OUR_OUTPUT),
        ("denoise in -o in/absent/../day2", NOT_OUR_OUTPUT),
        ("denoise in -o .", "would replace the input"),
        ("denoise in -o in/..", "would replace the input"),
        ("denoise in -o in/day2/..", "is also the input directory"),
        ("denoise in -o absent/../in", "is also the input directory"),
        ("cancel in/day2 in -o in", "is also the input directory"),
        ("denoise in -o in/a.wav", "is not a directory"),
        (
            "cancel in -o out --report a.html",
            "--report is for one recording",
        ),
    ] {
        assert_refused_without_writing(&workspace, arguments, cause);
    }
}

#[test]
fn refuses_an_output_that_is_a_hard_link_to_an_input() {
    let workspace = create_workspace("in/a.wav in/b.wav");
    fs::hard_link(
        workspace.get_path("in/a.wav"),
        workspace.prepare_path("out/b.wav"),
    )
    .unwrap();
    assert_refused_without_writing(&workspace, "denoise in -o out", "would replace the input");
}

#[test]
#[cfg(unix)]
fn refuses_aliases_through_symbolic_links() {
    for (link, target, cause) in [
        ("out/a.wav", "../in/x/b.wav", "would replace the input"),
        ("out/x", "../in/y", "would replace the input"),
        ("out", "in", "is also the input directory"),
        ("out/x", ".", "is the output path of both"),
        ("out/x", "y", "is not a directory"),
        ("out/a.wav", "b.wav", NOT_OUR_OUTPUT),
    ] {
        let workspace = create_workspace("in/a.wav in/b.wav in/x/b.wav in/y/b.wav");
        symlink(target, workspace.prepare_path(link)).unwrap();
        assert_refused_without_writing(&workspace, "denoise in -o out", cause);
    }
}

#[test]
#[cfg(unix)]
fn refuses_to_replace_an_earlier_output_that_is_linked_as_an_input() {
    let workspace = create_workspace("in/a.wav");
    workspace.run_successfully("denoise in -o out");
    symlink("../out/a.wav", workspace.get_path("in/b.wav")).unwrap();
    assert_refused_without_writing(&workspace, "denoise in -o out", "would replace the input");
}

#[test]
fn refuses_outputs_that_collide() {
    for names in ["in/a.wav in/a.bwf", "in/a.bwf in/a.wav/b.wav"] {
        let workspace = create_workspace(names);
        assert_refused_without_writing(
            &workspace,
            "denoise in -o out",
            "is the output path of both",
        );
    }
    let workspace = create_workspace("in/day/host.wav in/day/host.bwf");
    assert_refused_without_writing(
        &workspace,
        "crosstalk in -o out",
        "is the output path of both",
    );
}

#[test]
fn outputs_that_differ_in_case_collide_only_on_a_case_insensitive_file_system() {
    let workspace = create_workspace("in/A.wav in/a.bwf");
    if workspace.get_path("IN").exists() {
        assert_refused_without_writing(
            &workspace,
            "denoise in -o out",
            "is the output path of both",
        );
    } else {
        workspace.run_successfully("denoise in -o out");
        assert_eq!(
            workspace.list_names("out"),
            [".adaline-done", "A.wav", "a.wav"]
        );
        assert_eq!(workspace.list_names("."), ["in", "out"]);
    }
}

#[test]
fn refuses_to_replace_a_foreign_or_modified_file() {
    let workspace = create_workspace("in/a.wav in/b.wav out/b.wav");
    assert_refused_without_writing(&workspace, "denoise in -o out", NOT_OUR_OUTPUT);

    fs::remove_file(workspace.get_path("out/b.wav")).unwrap();
    workspace.run_successfully("denoise in -o out");
    let mut edited = workspace.read_bytes("out/a.wav");
    edited[1000] ^= 1;
    workspace.write_bytes("out/a.wav", edited);
    assert_refused_without_writing(&workspace, "denoise in -o out", NOT_OUR_OUTPUT);
}

#[test]
fn refuses_to_replace_the_output_of_another_recording() {
    let workspace = create_workspace("monday/a.wav tuesday/a.wav");
    workspace.run_successfully("denoise monday -o out");
    assert_refused_without_writing(
        &workspace,
        "denoise tuesday -o out",
        "output of another recording",
    );
}

#[test]
fn a_rerun_does_not_take_earlier_outputs_as_inputs() {
    let workspace = create_workspace("in/a.wav in/out/original.wav");
    for cached_count in [0, 1] {
        assert_eq!(
            count_cached(&workspace, "denoise in -o in/out"),
            cached_count
        );
    }
    let rows = workspace.run_json("denoise in -o in/out");
    assert_skipped(&rows, "out/original.wav", "inside the output directory");
    assert_eq!(
        workspace.list_names("in/out"),
        [".adaline-done", "a.wav", "original.wav"]
    );

    let workspace = create_workspace("in/in/a.wav");
    workspace.run_successfully("denoise in -o .");
    assert_skipped(
        &workspace.run_json("denoise in -o ."),
        "a.wav",
        "output of an earlier run",
    );
    assert_eq!(workspace.list_names("."), [".adaline-done", "in"]);
}

#[test]
fn pairs_names_with_digits_and_camel_case_and_lists_the_rest() {
    let pairs = [
        ["mic", "speaker"],
        ["mic2", "speaker2"],
        ["call4Mic", "call4Speaker"],
        ["5mic", "5ref"],
        ["USBMic", "USBLoopback"],
        ["TakeB_MIC", "takeb-system"],
        ["mic_speaker7", "ref_speaker7"],
        ["éMic", "éRef"],
    ];
    let paths = pairs.map(|pair| pair.map(|stem| format!("in/{stem}.wav")));
    let workspace = create_workspace(&format!("{} in/comic.wav", paths.as_flattened().join(" ")));
    let rows = workspace.run_json("cancel in -o out --streaming");
    for [capture, render] in pairs {
        let inputs = [capture, render].map(|stem| Path::new("in").join(format!("{stem}.wav")));
        assert_eq!(
            find_row(&rows, &format!("{capture}.wav"))["inputs"],
            json!(inputs)
        );
        assert!(workspace.get_path(&format!("out/{capture}.wav")).is_file());
    }
    assert_skipped(&rows, "comic.wav", "neither");
    assert_eq!(rows.as_array().unwrap().len(), pairs.len() + 1);
}

#[test]
fn reports_every_file_of_an_incomplete_or_ambiguous_pair() {
    let names = "in/a_mic.wav in/a_ref.wav in/a_lpb.wav in/b_mic.wav in/c_ref.wav in/day/take.wav";
    let output = create_workspace(names).run("cancel in -o out --json");
    assert_failure(&output, "6 of 6 recordings");
    let rows = serde_json::from_slice(&output.stdout).unwrap();
    for (name, cause) in [
        ("a_mic.wav", "ambiguous"),
        ("a_ref.wav", "ambiguous"),
        ("a_lpb.wav", "ambiguous"),
        ("b_mic.wav", "no speaker track"),
        ("c_ref.wav", "no microphone track"),
        ("day/take.wav", "neither"),
    ] {
        assert!(
            find_row(&rows, name)["error"]
                .as_str()
                .unwrap()
                .contains(cause),
            "{rows}"
        );
    }
}

#[test]
fn pairs_two_directories_by_name_and_then_without_the_role_word() {
    let workspace = create_workspace(
        "a/speaker1.wav a/system1.wav a/mic2.wav b/speaker1.wav b/system1.bwf b/ref2.wav",
    );
    workspace.run_successfully("cancel a b -o out --streaming");
    assert_eq!(
        workspace.list_names("out"),
        [".adaline-done", "mic2.wav", "speaker1.wav", "system1.wav"]
    );
}

#[test]
fn detects_audio_by_content_and_lists_every_other_file() {
    let workspace =
        create_workspace("in/a.rf64 in/b.aifc in/c.3gp in/d.take1 in/e in/.f.wav in/.cache/g.wav");
    workspace.write_bytes("in/notes.txt", "a transcript of the call");
    workspace.write_bytes("in/chart.png", include_bytes!("../docs/report.png"));
    let rows = workspace.run_json("denoise in -o out");
    assert_eq!(
        workspace.list_names("out"),
        [".adaline-done", "a.wav", "b.wav", "c.wav", "d.wav", "e.wav"]
    );
    for name in ["notes.txt", "chart.png"] {
        assert_skipped(&rows, name, " ");
    }
    for name in [".f.wav", ".cache"] {
        assert_skipped(&rows, name, "hidden");
    }
    assert!(
        workspace
            .run_successfully("denoise in -o out")
            .contains("0 failed, 4 skipped;")
    );
}

#[test]
fn fails_if_there_is_no_audio_file() {
    let workspace = Workspace::new();
    workspace.write_bytes("in/notes.txt", "a transcript of the call");
    assert_refused_without_writing(&workspace, "denoise in -o out", "contains no audio files");
}

#[test]
#[cfg(unix)]
fn skips_symbolic_link_loops_and_named_pipes() {
    let workspace = create_workspace("in/day/a.wav sibling/b.wav");
    for (link, target) in [
        ("in/day/root", ".."),
        ("in/above", ".."),
        ("in/itself", "itself"),
    ] {
        symlink(target, workspace.get_path(link)).unwrap();
    }
    let status = workspace
        .create_command("mkfifo")
        .arg("in/pipe.wav")
        .status();
    assert!(status.unwrap().success());
    let rows = workspace.run_json("denoise in -o out");
    for name in ["day/root", "above", "itself"] {
        assert_skipped(&rows, name, "symbolic link");
    }
    assert_skipped(&rows, "pipe.wav", "not a regular file");
    assert_eq!(workspace.list_names("out"), [".adaline-done", "day"]);
    assert_eq!(workspace.list_names("out/day"), ["a.wav"]);
}

#[test]
fn reprocesses_exchanged_inputs_of_equal_size_and_modification_time() {
    let workspace = create_workspace("in/a.wav in/b.wav");
    copy_modification_time(&workspace, "in/a.wav", "in/b.wav");
    workspace.run_successfully("denoise in -o out");
    let first_output = workspace.read_bytes("out/a.wav");
    for (source, target) in [
        ("in/a.wav", "spare"),
        ("in/b.wav", "in/a.wav"),
        ("spare", "in/b.wav"),
    ] {
        fs::rename(workspace.get_path(source), workspace.get_path(target)).unwrap();
    }
    assert_eq!(count_cached(&workspace, "denoise in -o out"), 0);
    assert!(workspace.read_bytes("out/b.wav") == first_output);
}

#[test]
fn reprocesses_after_a_change_of_arguments() {
    let workspace = create_workspace("a/x.wav b/x.wav");
    copy_modification_time(&workspace, "a/x.wav", "b/x.wav");
    for command in [
        "cancel a b",
        "cancel b a",
        "cancel b a --max-offset 1",
        "cancel b a --streaming",
        "cancel b a --streaming --denoise",
        "denoise b",
    ] {
        for cached_count in [0, 1] {
            assert_eq!(
                count_cached(&workspace, &format!("{command} -o out")),
                cached_count,
                "{command}"
            );
        }
    }
}

#[test]
fn moved_directories_are_still_up_to_date() {
    let workspace = create_workspace("in/a.wav");
    workspace.run_successfully("denoise in -o out");
    for (source, target) in [("in/a.wav", "calls/a.wav"), ("out", "archive/results")] {
        fs::rename(workspace.get_path(source), workspace.prepare_path(target)).unwrap();
    }
    assert_eq!(
        count_cached(&workspace, "denoise calls -o archive/results"),
        1
    );
}

#[test]
fn resumes_after_a_kill_between_the_rename_and_the_job_record() {
    let workspace = create_workspace("in/a.wav");
    workspace.run_successfully("denoise in -o out");
    let ledger = workspace.read_bytes("out/.adaline-done");
    workspace.write_bytes("out/.adaline-done", &ledger[..ledger.len() - 20]);
    for cached_count in [0, 1] {
        assert_eq!(count_cached(&workspace, "denoise in -o out"), cached_count);
    }
}

/// Formats a ledger line as older releases did. `files` are the inputs and then the outputs.
fn format_legacy_line(
    workspace: &Workspace,
    prefix: &str,
    files: &[&str],
    findings: &Value,
) -> String {
    let format_metadata = |name: &&str| {
        let metadata = workspace.get_path(name).metadata().unwrap();
        format!("{:?}", Some((metadata.len(), metadata.modified().ok())))
    };
    let metadata: Vec<_> = files.iter().map(format_metadata).collect();
    let outcome = json!({ "summary": "", "json": findings, "warnings": [], "is_doubtful": false });
    format!("\n{}\n", json!([format!("{prefix} {metadata:?}"), outcome]))
}

#[test]
fn replaces_the_outputs_of_an_older_release_and_no_other_file() {
    let workspace = create_workspace("in/a.wav in/out/a.wav");
    let line = format_legacy_line(
        &workspace,
        "a.wav denoise None",
        &["in/a.wav", "in/out/a.wav"],
        &json!({}),
    );
    workspace.write_bytes("in/out/.adaline-done", line);
    let old_output = workspace.read_bytes("in/out/a.wav");
    workspace.write_bytes("in/b.wav", &old_output);
    workspace.write_bytes("in/out/b.wav", &old_output);
    copy_modification_time(&workspace, "in/out/a.wav", "in/out/b.wav");
    assert_refused_without_writing(&workspace, "denoise in -o in/out", NOT_OUR_OUTPUT);

    fs::remove_file(workspace.get_path("in/out/b.wav")).unwrap();
    assert_eq!(count_cached(&workspace, "denoise in -o in/out"), 0);
    assert!(workspace.read_bytes("in/out/a.wav") != old_output);
}

#[test]
fn replaces_every_crosstalk_output_of_an_older_release() {
    let workspace = create_workspace("out/a-1.wav out/a-2.wav");
    workspace.write_audio(
        "in/a.wav",
        Format {
            channels: 2,
            ..FORMAT
        },
        &generate_speech(FORMAT.rate, 2.0, 1),
    );
    let files = ["in/a.wav", "out/a-1.wav", "out/a-2.wav"];
    let line = format_legacy_line(&workspace, "a.wav crosstalk 60", &files, &json!([{}, {}]));
    workspace.write_bytes("out/.adaline-done", line);
    for cached_count in [0, 1] {
        assert_eq!(
            count_cached(&workspace, "crosstalk in -o out"),
            cached_count
        );
    }
    assert_eq!(workspace.read_audio("out/a-2.wav").frame_count(), 16_000);
}

/// Starts a run that holds a temporary file in the empty `directory` until its standard input is closed.
fn spawn_blocked_run(workspace: &Workspace, directory: &str) -> Child {
    let output = format!("{directory}/piped.wav");
    workspace.prepare_path(&output);
    let mut child = workspace.spawn(&format!("denoise - -o {output}"));
    let bytes = workspace.read_bytes("in/a.wav");
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(&bytes[..4000])
        .unwrap();
    while workspace.list_names(directory).is_empty() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::yield_now();
    }
    child
}

#[test]
fn a_rerun_removes_the_temporary_files_of_a_killed_run() {
    for command in ["denoise in -o out", "denoise in/a.wav -o out/day/a.wav"] {
        let workspace = create_workspace("in/a.wav");
        let mut child = spawn_blocked_run(&workspace, "out/day");
        child.kill().unwrap();
        child.wait().unwrap();
        workspace.write_bytes("out/day/.adaline-Ab12Cd", "RIFF from an older release");
        workspace.write_bytes("out/day/.adaline-config", "a user's file");
        workspace.run_successfully(command);
        let mut names = workspace.list_names("out/day");
        names.retain(|name| name != "a.wav");
        assert_eq!(names, [".adaline-config"], "{command}");
    }
}

#[test]
fn keeps_the_temporary_file_of_a_concurrent_run() {
    let workspace = create_workspace("in/a.wav");
    let child = spawn_blocked_run(&workspace, "out");
    workspace.run_successfully("denoise in -o out");
    assert!(child.wait_with_output().unwrap().status.success());
    assert_eq!(
        workspace.list_names("out"),
        [".adaline-done", "a.wav", "piped.wav"]
    );
}

#[test]
fn waits_for_a_concurrent_run_with_the_same_output_directory() {
    let workspace = create_workspace("in/a.wav");
    let ledger = File::create(workspace.prepare_path("out/.adaline-done")).unwrap();
    ledger.lock().unwrap();
    let mut child = workspace.spawn("denoise in -o out");
    let mut stderr = BufReader::new(child.stderr.take().unwrap());
    let mut message = String::new();
    stderr.read_line(&mut message).unwrap();
    assert!(message.contains("waiting for another run"), "{message}");
    assert_eq!(workspace.list_names("out"), [".adaline-done"]);
    ledger.unlock().unwrap();
    assert!(child.wait_with_output().unwrap().status.success());
    assert_eq!(workspace.list_names("out"), [".adaline-done", "a.wav"]);
}

#[test]
fn a_speaker_track_that_ends_early_needs_review_on_every_run() {
    let workspace = Workspace::new();
    write_call(&workspace, "in/mic.wav", "in/speaker.wav", 4);
    for mode in ["", "", " --streaming"] {
        let rows = workspace.run_json(&format!("cancel in -o out{mode}"));
        assert_eq!(rows[0]["result"], "doubtful");
        assert_eq!(rows[0]["findings"]["status"], "speaker_too_short");
        let warning = rows[0]["warnings"][0].as_str().unwrap();
        assert!(
            warning.contains("(4.0 s)") && warning.contains("(6.0 s)"),
            "{warning}"
        );
    }
}
