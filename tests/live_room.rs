//! `adaline live` and `adaline devices`, through cpal against a real PulseAudio server.
#![cfg(all(target_os = "linux", feature = "live", feature = "cli"))]

mod common;
mod rig;

use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;

use adaline::io::live::{Live, Microphone, Options};
use adaline::metrics::{energy, reduction_db};
use common::{generate_noise, generate_speech};
use rig::room::{Process, Room, Server, read_floats, sleep_s, wait_until};
use rig::scenes::{self, Fault, measure_gain_db};

#[test]
fn virtual_microphone_has_near_end_speech_and_no_echo() {
    let room = Room::new(Server::for_tests(), 44_100, 0.5);
    let call = scenes::run_call(&room, &scenes::generate_steady_far_end(&room, 11));
    assert!(
        call.erle_db > 30.0 && call.published_erle_db > 30.0,
        "{} dB: {}",
        call.erle_db,
        call.report
    );
    assert!(
        call.near_end_gain_db.abs() < 1.0,
        "{} dB",
        call.near_end_gain_db
    );
    assert!(!room.has_virtual_microphone());
}

#[test]
fn recovers_from_a_stall_and_from_unplugged_devices() {
    std::thread::scope(|scope| {
        for (fault, message) in [
            (Fault::Stall, ""),
            (
                Fault::MicrophoneUnplugged,
                "lost the microphone (Microphone)",
            ),
            (Fault::SpeakerUnplugged, "lost the speaker (Speaker)"),
        ] {
            scope.spawn(move || {
                let mut room = Room::new(Server::for_tests(), 16_000, 0.02);
                let far_end = scenes::generate_steady_far_end(&room, 14);
                let scenes::Recovery {
                    seconds, errors, ..
                } = scenes::measure_recovery(&mut room, &far_end, fault);
                assert!(seconds <= 2.0, "{fault:?} took {seconds} s: {errors}");
                assert!(
                    errors.contains(message) && errors.lines().count() < 16,
                    "{errors}"
                );
            });
        }
    });
}

#[test]
fn plays_a_file_and_writes_raw_audio() {
    let room = Room::new(Server::for_tests(), 24_000, 0.02);
    room.save("far.wav", &scenes::generate_steady_far_end(&room, 4));
    let mut run = room.start_live("--play far.wav --linear --stdout --record call");
    assert!(!room.has_virtual_microphone());
    assert!(run.process.wait(), "{}", run.read_stderr());

    let [microphone, speaker, clean] = room.read_recording("call");
    assert!(reduction_db(&scenes::generate_steady_far_end(&room, 4), &speaker).abs() < 0.1);
    assert!(
        reduction_db(&microphone[72_000..], &clean[72_000..]) > 20.0,
        "{}",
        run.read_stderr()
    );
    let raw: Vec<f32> = run
        .read_stdout()
        .as_chunks()
        .0
        .iter()
        .map(|bytes| f32::from(i16::from_le_bytes(*bytes)) / 32_768.0)
        .collect();
    assert!((raw.len() as f64 / 16_000.0 - clean.len() as f64 / 24_000.0).abs() < 0.3);
    assert!(
        (reduction_db(&clean, &raw) - 1.76).abs() < 1.0,
        "16 kHz has two thirds of the samples"
    );
}

#[test]
fn plays_a_file_while_it_publishes_a_microphone() {
    let room = Room::with_defaults();
    room.save("far.wav", &[0.0; 4800]);
    let _run = room.start_live("--play far.wav --linear --duration 30");
    sleep_s(1.5);
    assert!(measure_gain_db(&room, "room").abs() < 1.0);
}

#[test]
fn without_a_server_plays_through_alsa_and_rejects_other_modes() {
    let mut room = Room::with_defaults();
    room.save("far.wav", &scenes::generate_steady_far_end(&room, 1));
    room.is_alsa_only = true;
    assert!(
        room.start_adaline("live")
            .expect_failure()
            .contains("needs PulseAudio or PipeWire: choose an output")
    );
    assert!(
        room.start_adaline("live --stdout")
            .expect_failure()
            .contains("cannot record what")
    );
    assert!(
        room.start_live("--play far.wav --record call")
            .process
            .wait()
    );
    let [microphone, speaker, _] = room.read_recording("call");
    assert!((0.0..15.0).contains(&reduction_db(&speaker, &microphone)));

    let mut run = room.start_live("--play far.wav --duration 60");
    room.processes.clear();
    run.wait_for("lost the microphone", 1);
    sleep_s(2.0);
    run.interrupt();
    assert!(
        run.read_stderr().lines().count() < 10 && !run.read_stderr().contains("ALSA"),
        "{}",
        run.read_stderr()
    );
    assert!(
        room.start_adaline("live")
            .expect_failure()
            .contains("no inputs were found")
    );
}

#[test]
fn a_crash_leaves_aligned_recordings_and_the_next_start_cleans_up() {
    let room = Room::with_defaults();
    let mut run = room.start_live("--linear --record crash");
    room.play("room", &generate_speech(48_000, 1.0, 1)).wait();
    assert!(
        room.start_adaline("live")
            .expect_failure()
            .contains("another Adaline is already publishing")
    );
    assert!(room.has_virtual_microphone());
    sleep_s(0.3);
    run.process.send_signal("KILL");
    run.process.wait();

    let [microphone, speaker, clean] = room.read_recording("crash");
    assert!(microphone.len() > 48_000 && microphone.len().abs_diff(speaker.len()) < 24_000);
    assert!(
        energy(&microphone) > 100.0
            && microphone
                .iter()
                .zip(&clean)
                .all(|(a, b)| (a - b).abs() < 1e-3)
    );
    assert!(
        room.start_adaline("live --record crash")
            .expect_failure()
            .contains("mic.wav: it already exists")
    );

    assert!(room.has_virtual_microphone());
    let mut run = room.start_live("");
    assert_eq!(
        room.run_pactl("list short modules")
            .matches("source_name=adaline")
            .count(),
        1
    );
    assert!(measure_gain_db(&room, "room") > -3.0);
    run.process.send_signal("KILL");
    run.process.wait();
    assert!(room.start_live("--stdout --duration 0.1").process.wait());
    assert!(!room.run_pactl("list short modules").contains("adaline"));
}

#[test]
fn follows_the_defaults_but_never_into_its_own_microphone() {
    let mut room = Room::with_defaults();
    let mut run = room.start_live("--linear");
    sleep_s(0.5);
    room.run_pactl("set-default-source adaline");
    sleep_s(1.0);
    assert!(
        measure_gain_db(&room, "room").abs() < 1.0,
        "{}",
        run.read_stderr()
    );

    room.run_pactl("set-default-sink adaline_feed");
    run.wait_for("lost the output", 1);
    assert!(
        measure_gain_db(&room, "adaline_feed") < -100.0,
        "other programs reach the call"
    );
    room.run_pactl("load-module module-null-sink sink_name=headset norewinds=1 sink_properties=device.description=Headset");
    room.run_pactl("set-default-sink headset");
    run.wait_for("speaker: Headset", 1);
    run.wait_for("output: ", 2);

    room.unplug_microphone();
    run.wait_for("lost the microphone", 1);
    assert!(
        measure_gain_db(&room, "room") < -100.0,
        "a monitor took the microphone's place"
    );

    room.start_server();
    run.wait_for("output: ", 3);
    sleep_s(1.0);
    assert!(
        measure_gain_db(&room, "room").abs() < 1.0,
        "{}",
        run.read_stderr()
    );
    room.processes.clear();
    run.interrupt();
}

#[test]
fn sends_the_clean_signal_to_a_chosen_output() {
    let room = Room::with_defaults();
    room.run_pactl("load-module module-null-sink sink_name=cable rate=22050 channels=2 format=s24le norewinds=1");
    let _run = room.start_live("--linear --mic MICRO --reference speaker.monitor --output cab");
    let recorder = room.record(
        "cable.monitor",
        File::create(room.get_path("output")).unwrap(),
    );
    sleep_s(1.0);
    let near_end = generate_speech(48_000, 1.0, 1);
    room.play("room", &near_end).wait();
    sleep_s(0.3);
    drop(recorder);
    // PipeWire gains 3 dB in mixing two equal channels to one.
    let gain_db = -reduction_db(
        &near_end,
        &read_floats(File::open(room.get_path("output")).unwrap()),
    );
    assert!((-1.0..3.5).contains(&gain_db), "{gain_db} dB");
}

#[test]
fn lists_devices_and_rejects_invalid_selections() {
    let room = Room::with_defaults();
    let mut run = room.start_adaline("devices");
    assert!(run.process.wait());
    let listing = String::from_utf8(run.read_stdout()).unwrap();
    assert!(
        listing.contains("*  Microphone") && listing.contains("*R Speaker"),
        "{listing}"
    );

    for (arguments, cause) in [
        (
            "--microphone usb",
            "no input matches \"usb\"; the inputs are \"Microphone\" (microphone)",
        ),
        ("--speaker r", "several outputs match \"r\": \""),
        (
            "--output speaker",
            "would play the microphone into the room",
        ),
        ("--play missing.wav", "missing.wav"),
        ("--stdout --rate 16", "a rate of 16 Hz"),
        ("--record pulse/native", "it is not a directory"),
    ] {
        let message = room
            .start_adaline(&format!("live {arguments}"))
            .expect_failure();
        assert!(message.contains(cause), "{message}");
    }
    room.unplug_microphone();
    room.run_pactl("set-default-source speaker.monitor");
    assert!(
        room.start_adaline("live")
            .expect_failure()
            .contains("no default microphone to use; no inputs were found")
    );
    assert!(!room.has_virtual_microphone());
}

#[test]
fn exits_when_stdout_is_closed_and_on_time_when_it_is_blocked() {
    let room = Room::with_defaults();
    let start = |arguments: &[&str]| {
        let mut command = room.create_command(env!("CARGO_BIN_EXE_adaline"));
        Process::spawn(
            command
                .args(["live", "--stdout"])
                .args(arguments)
                .stdout(Stdio::piped())
                .stderr(Stdio::null()),
        )
    };
    let mut closed = start(&[]);
    let mut blocked = start(&["--rate", "96000", "--duration", "1"]);
    closed
        .0
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0; 3200])
        .unwrap();
    assert!(closed.wait() && blocked.wait());
}

#[test]
fn library_session_plays_and_records() {
    // The server is chosen by the environment, so the test runs again in a process of its own.
    if std::env::var_os("IN_ROOM").is_none() {
        let room = Room::with_defaults();
        let mut command = room.create_command(std::env::current_exe().unwrap());
        let output = command
            .arg("library_session_plays_and_records")
            .env("IN_ROOM", "1")
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("1 passed"), "{printed}");
    }
    let mut microphone = Microphone::open(None).unwrap();
    assert_eq!(
        (microphone.name(), microphone.rate()),
        ("Microphone", 48_000)
    );
    let mut measure_capture_energy = |seconds: usize| {
        let mut samples = vec![0.0; seconds * 48_000];
        let mut count = 0;
        while count < samples.len() {
            count += microphone.read(&mut samples[count..]).unwrap();
        }
        energy(&samples) / 3.0
    };
    let live = Live::start(&Options::agent(24_000, 16_000)).unwrap();
    live.play(&generate_noise(24_000 * 60, 0.1, 1));
    let mut clean = vec![0.0; 16_000];
    for second in 0..4 {
        let echo = measure_capture_energy(1);
        let count = live.read(&mut clean);
        assert!(count == 16_000 && (second < 3 || energy(&clean) < echo / 100.0));
    }
    assert!((55.0..57.0).contains(&live.queued_s()));
    live.stop_playing();
    assert!(
        live.queued_s() == 0.0
            && measure_capture_energy(1) > measure_capture_energy(1)
            && measure_capture_energy(1) < 1e-6
    );
    assert!(live.stop().unwrap().seconds > 6.0);
    assert!(live.read(&mut [0.0; 160_000]) < 160_000);
}

#[test]
fn streams_stay_when_virtual_microphone_becomes_default_at_startup() {
    let room = Room::with_defaults();
    for _ in 0..3 {
        let mut run = scenes::start_as_default_input(&room);
        sleep_s(1.0);
        assert!(
            measure_gain_db(&room, "room").abs() < 1.0,
            "{}",
            run.read_stderr()
        );
        assert!(!run.read_stderr().contains("lost"), "{}", run.read_stderr());
        run.interrupt();
    }
}

#[test]
fn restores_default_input_and_falls_back_to_another_microphone() {
    let room = Room::with_defaults();
    room.run_pactl("load-module module-remap-source source_name=spare master=room.monitor source_properties=device.description=Spare");
    let mut run = room.start_live("--linear --set-default");
    wait_until("the default", || {
        room.run_pactl("get-default-source") == "adaline"
    });
    room.unplug_microphone();
    run.wait_for("microphone: Spare", 1);
    sleep_s(0.5);
    assert!(measure_gain_db(&room, "room") > -1.0);
    room.plug_in_microphone();
    run.wait_for("microphone: Microphone", 2);
    run.interrupt();
    wait_until("the old default", || {
        room.run_pactl("get-default-source") == "microphone"
    });
}

#[test]
fn finds_the_server_as_pactl_does_and_lists_an_output_that_has_truehd() {
    let room = Room::new(Server::PulseAudio, 48_000, 0.02);
    room.run_pactl(
        "load-module module-null-sink sink_name=hdmi formats=pcm;truehd-iec61937;dtshd-iec61937",
    );
    assert!(room.run_pactl("list sinks").contains("truehd"));
    for (name, value) in [
        ("PULSE_SERVER", "pulse/native"),
        ("PULSE_RUNTIME_PATH", "pulse"),
    ] {
        let mut command = room.create_command(env!("CARGO_BIN_EXE_adaline"));
        command
            .env_remove("PULSE_SERVER")
            .env_remove("XDG_RUNTIME_DIR")
            .env(name, room.get_path(value));
        let listing = String::from_utf8(command.arg("devices").output().unwrap().stdout).unwrap();
        assert!(
            listing.contains("hdmi") && listing.contains("Microphone"),
            "{name}: {listing}"
        );
    }
    assert!(
        room.start_live("--speaker hdmi --duration 0.3")
            .process
            .wait()
    );
}

#[test]
fn saves_echo_path_for_next_run_on_same_devices() {
    let room = Room::new(Server::for_tests(), 16_000, 0.02);
    room.save("far.wav", &scenes::generate_steady_far_end(&room, 2));
    assert!(room.start_live("--play far.wav").process.wait());
    let saved = fs::read_dir(room.get_path(".cache/adaline"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let state = adaline::weights::file::WeightFile::load(&saved).unwrap();
    assert!(state.contains("0.taps"));
    // A run without an echo saves only a state that it has loaded.
    let before = fs::metadata(&saved).unwrap().modified().unwrap();
    assert!(room.start_live("--duration 0.3").process.wait());
    assert!(fs::metadata(&saved).unwrap().modified().unwrap() > before);
}
