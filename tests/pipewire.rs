//! The plug-in on a real PipeWire server. `pipewire/test` builds it and runs this. With `--nocapture` it prints the
//! figures in docs/benchmarks.md.
#![cfg(all(target_os = "linux", feature = "cli", feature = "live"))]

mod common;
mod rig;

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Instant;

use adaline::dsp::Resampler;
use adaline::metrics::{energy, ratio_db};
use common::generate_noise;
use rig::room::{Process, Room, Server, read_floats, sleep_s, wait_until};

const RATE: usize = 48_000;
const PLUGIN: &str = "libspa-aec-adaline";
/// What a process needs to load the module outside the server.
const CLIENT_MODULES: &str = "
context.spa-libs = { audio.convert.* = audioconvert/libspa-audioconvert support.* = support/libspa-support }
context.modules = [
    { name = libpipewire-module-protocol-native }
    { name = libpipewire-module-client-node }
    { name = libpipewire-module-adapter }";

fn load_sample(name: &str, duration_s: usize) -> Vec<f32> {
    let audio = adaline::io::audio::read(format!("samples/{name}.wav")).unwrap();
    let mut samples = Vec::new();
    Resampler::new(audio.format.rate, RATE as u32)
        .process(&audio.mono(), |chunk| samples.extend(chunk));
    let looped = samples.into_iter().cycle();
    looped.take(duration_s * RATE).collect()
}

/// Loads the module with the shipped configuration, `library`, and further `arguments`.
fn load_module(room: &Room, library: &str, arguments: &str) -> Process {
    // The room is mono, and PipeWire's conversions to stereo and back would add 3 dB.
    let arguments = format!("audio.channels = 1 audio.position = [ MONO ] {arguments} aec.args");
    let configuration = fs::read_to_string("pipewire/adaline.conf")
        .unwrap()
        .replace("\ncontext.modules = [", CLIENT_MODULES)
        .replace("aec.args", &arguments)
        .replace(PLUGIN, library);
    fs::write(room.get_path("cancel.conf"), configuration).unwrap();
    let module = Process::spawn(
        room.create_command("pipewire")
            .arg("-c")
            .arg(room.get_path("cancel.conf"))
            .env("SPA_PLUGIN_DIR", std::env::var("SPA_PLUGIN_DIR").unwrap()),
    );
    wait_until("the canceller's source", || {
        room.run_pactl("list short sources")
            .contains("adaline_source")
    });
    module
}

fn read_cpu_time_s(process: &Process) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", process.0.id())).unwrap();
    threads
        .map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap())
        .map(|fields| fields.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9)
        .sum()
}

struct Recording {
    capture: Vec<f32>,
    output: Vec<f32>,
}

/// Records the canceller's input and output during `action`, with clients that leave the quantum unchanged.
fn record_during(room: &Room, action: impl FnOnce()) -> Recording {
    let devices = ["microphone", "adaline_source"];
    let recorders = devices.map(|device| {
        room.record_with_latency(device, 100, File::create(room.get_path(device)).unwrap())
    });
    action();
    drop(recorders);
    let [capture, output] =
        devices.map(|device| read_floats(File::open(room.get_path(device)).unwrap()));
    Recording { capture, output }
}

struct CallMetrics {
    /// From 3 s into far-end single talk.
    erle_db: f64,
    /// The output's level in double talk, relative to the near-end speech.
    near_end_gain_db: f64,
}

fn measure_call(library: &str) -> CallMetrics {
    let room = Room::new(Server::PipeWire, RATE as u32, 0.02);
    let module = load_module(&room, library, "");
    // The sample's near-end speech starts after 5 s.
    let near_end = load_sample("voice", 10).split_off(5 * RATE);
    let _recorder = room.record("adaline_source", Stdio::null());
    let _player = room.play("adaline_sink", &load_sample("speaker", 20));
    sleep_s(3.0);
    let start_time = Instant::now();
    let start_cpu_s = read_cpu_time_s(&module);
    let single_talk = record_during(&room, || sleep_s(5.0));
    let double_talk = record_during(&room, || {
        sleep_s(0.5);
        room.play("room", &near_end).wait();
        sleep_s(0.5);
    });
    let cpu_s = read_cpu_time_s(&module) - start_cpu_s;
    let cpu_percent = 100.0 * cpu_s / start_time.elapsed().as_secs_f64();
    let erle_db = ratio_db(energy(&single_talk.capture), energy(&single_talk.output));
    let near_end_gain_db = ratio_db(energy(&double_talk.output), energy(&near_end));
    println!(
        "{library}: ERLE {erle_db:.1} dB, near end {near_end_gain_db:+.1} dB, {cpu_percent:.2}% of a core"
    );
    CallMetrics {
        erle_db,
        near_end_gain_db,
    }
}

#[test]
#[ignore = "needs the plug-in, which pipewire/test builds"]
fn the_plug_in_removes_echo_and_keeps_near_end_speech() {
    let metrics = measure_call(PLUGIN);
    assert!(metrics.erle_db > 30.0);
    assert!(metrics.near_end_gain_db.abs() < 2.0);
}

#[test]
#[ignore = "a comparison"]
fn pipewires_own_plug_ins_show_that_the_room_has_an_echo() {
    assert!(measure_call("libspa-aec-null").erle_db < 3.0);
    assert!(measure_call("libspa-aec-webrtc").erle_db > 3.0);
}

fn set_clock_setting(room: &Room, name: &str, value: u32) {
    let arguments = format!("-n settings 0 clock.{name} {value}");
    let mut command = room.create_command("pw-metadata");
    let output = command.args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success());
}

/// Starts a client that lowers the graph's quantum to 256 frames until it is dropped.
fn start_low_latency_client(room: &Room) -> Process {
    let arguments = "--latency 256 --target microphone client.wav";
    Process::spawn(room.create_command("pw-record").args(arguments.split(' ')))
}

/// Asserts that the noise in the room reaches the canceller's source without gaps.
fn assert_no_audio_is_lost(room: &Room, phase: &str) {
    sleep_s(0.3);
    let recording = record_during(room, || sleep_s(1.0));
    let signal_count = recording.output.iter().filter(|x| x.abs() > 1e-5).count();
    let delivered_ratio = signal_count as f64 / recording.output.len() as f64;
    println!("{phase}: {:.1}% delivered", 100.0 * delivered_ratio);
    assert!(delivered_ratio > 0.9, "{phase}");
}

#[test]
#[ignore = "needs the plug-in, which pipewire/test builds"]
fn the_plug_in_loses_no_audio_when_the_quantum_changes() {
    for module_rate in [48_000, 16_000] {
        let room = Room::new(Server::PipeWire, RATE as u32, 0.02);
        set_clock_setting(&room, "min-quantum", 32);
        let _near_end = room.play("room", &generate_noise(60 * RATE, 0.1, 1));
        let client = start_low_latency_client(&room);
        let _module = load_module(&room, PLUGIN, &format!("audio.rate = {module_rate}"));
        let _recorder = room.record_with_latency("adaline_source", 100, Stdio::null());
        let _far_end = room.play("adaline_sink", &vec![0.0; 60 * RATE]);
        let check = |phase| assert_no_audio_is_lost(&room, &format!("{module_rate} Hz, {phase}"));

        check("client at 256 frames");
        drop(client);
        check("client left");
        let _client = start_low_latency_client(&room);
        check("client rejoined");
        set_clock_setting(&room, "min-quantum", 1024);
        check("minimum quantum of a virtual machine");
        set_clock_setting(&room, "force-quantum", 2048);
        check("forced quantum");
    }
}
