//! Scenarios in a room while `adaline live --linear` runs, and what is measured of each.

use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;
use std::time::Instant;

use adaline::metrics::{energy, reduction_db};
use serde_json::Value;

use super::room::{Process, Room, Run, read_floats, sleep_s, wait_until};
use crate::common::{generate_noise, generate_speech};

/// A sample above this is an onset.
const ONSET_AMPLITUDE: f32 = 1e-3;

fn find_onset(samples: &[f32]) -> usize {
    samples
        .iter()
        .position(|sample| sample.abs() > ONSET_AMPLITUDE)
        .expect("the signal has an onset")
}

pub struct CallMetrics {
    /// The ERLE of the recorded tracks, from 3 s after playback begins until the talker joins in.
    pub erle_db: f64,
    /// The ERLE of the virtual microphone over that interval, as another program records it.
    pub published_erle_db: f64,
    /// The gain of the near-end speech in the virtual microphone.
    pub near_end_gain_db: f64,
    pub report: Value,
}

/// Another program plays `far_end`, of at least 10 s, and someone in the room talks over its last part.
pub fn run_call(room: &Room, far_end: &[f32]) -> CallMetrics {
    let to_index = |seconds: f64| (seconds * f64::from(room.rate)) as usize;
    let mut run = room.start_live("--linear --json --record call");
    let recorder = room.record("adaline", File::create(room.get_path("output")).unwrap());
    sleep_s(1.0);
    let talker = generate_speech(room.rate, 1.5, 9);
    let _playing = room.play("speaker", far_end);
    sleep_s(7.5);
    room.play("room", &talker).wait();
    sleep_s(0.3);
    drop(recorder);
    run.interrupt();

    let [microphone, speaker, clean] = room.read_recording("call");
    let output = read_floats(File::open(room.get_path("output")).unwrap());
    let start = find_onset(&speaker);
    let echo_delay = find_onset(&microphone) - find_onset(&speaker);
    let settled = start + to_index(3.0)..start + to_index(7.0);
    let output = &output[find_onset(&output) + to_index(3.0) - echo_delay..];
    CallMetrics {
        erle_db: reduction_db(&microphone[settled.clone()], &clean[settled.clone()]),
        published_erle_db: reduction_db(&microphone[settled], &output[..to_index(4.0)]),
        near_end_gain_db: -reduction_db(&talker, &output[to_index(4.0)..]),
        report: run.read_reports().pop().unwrap(),
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// SIGSTOP for 500 ms.
    Stall,
    /// The device is removed for a second.
    MicrophoneUnplugged,
    SpeakerUnplugged,
}

pub struct Recovery {
    /// From the end of the fault until every 250 ms has 20 dB removed again.
    pub seconds: f64,
    pub errors: String,
    pub report: Value,
}

/// Another program plays `far_end`, of at least 12 s, and `fault` occurs 4 s in.
pub fn measure_recovery(room: &mut Room, far_end: &[f32], fault: Fault) -> Recovery {
    let mut run =
        room.start_live("--linear --json --record fault --microphone microphone --speaker speaker");
    let mut playing = vec![room.play("speaker", far_end)];
    sleep_s(4.0);
    match fault {
        Fault::Stall => {
            run.process.send_signal("STOP");
            sleep_s(0.5);
        }
        Fault::MicrophoneUnplugged => {
            room.unplug_microphone();
            sleep_s(1.0);
        }
        Fault::SpeakerUnplugged => {
            playing.clear();
            room.unplug_speaker();
            sleep_s(1.0);
        }
    }
    // The file is a little behind the present, and for a stall it lacks the stall: both overstate the result.
    let end_index = fs::metadata(room.get_path("fault/mic.wav")).unwrap().len() as usize / 2;
    match fault {
        Fault::Stall => run.process.send_signal("CONT"),
        Fault::MicrophoneUnplugged => room.plug_in_microphone(),
        Fault::SpeakerUnplugged => {
            room.plug_in_speaker();
            playing.push(room.play("speaker", &far_end[4 * room.rate as usize..]));
        }
    }
    sleep_s(4.5);
    run.interrupt();

    let [microphone, _, clean] = room.read_recording("fault");
    let window = room.rate as usize / 4;
    let mut windows = microphone[end_index..]
        .chunks_exact(window)
        .zip(clean[end_index..].chunks_exact(window));
    let last_bad = windows.rposition(|(microphone, clean)| {
        energy(microphone) == 0.0 || reduction_db(microphone, clean) < 20.0
    });
    let seconds = last_bad.map_or(0.0, |index| (index + 1) as f64 / 4.0);
    Recovery {
        seconds,
        errors: run.read_stderr(),
        report: run.read_reports().pop().unwrap(),
    }
}

/// The median time by which a program that records the virtual microphone gets a click later than one that
/// records the real one, in milliseconds, with the last report.
pub fn measure_latency(room: &Room) -> (f64, Value) {
    let mut run = room.start_live("--linear --json");
    let second = room.rate as usize;
    let clicks: Vec<f32> = (0..8 * second)
        .map(|n| {
            if n % (second / 2) == second / 4 {
                0.9
            } else {
                0.0
            }
        })
        .collect();
    let start_time = Instant::now();
    let mut recorders = ["microphone", "adaline"].map(|device| room.record(device, Stdio::piped()));
    let readers = recorders.each_mut().map(|recorder| {
        let pipe = recorder.0.stdout.take().unwrap();
        std::thread::spawn(move || read_click_times(pipe, second as f64, start_time))
    });
    sleep_s(10.0);
    room.play("room", &clicks).wait();
    drop(recorders);
    run.interrupt();
    let [real, published] = readers.map(|reader| reader.join().unwrap());
    let mut delays: Vec<f64> = real
        .iter()
        .zip(published)
        .map(|(real, published)| (published - real) * 1e3)
        .collect();
    delays.sort_by(f64::total_cmp);
    (delays[delays.len() / 2], run.read_reports().pop().unwrap())
}

/// When each click was captured: when its chunk arrived, less the length of the chunk after it.
fn read_click_times(mut pipe: impl Read, rate: f64, start_time: Instant) -> Vec<f64> {
    let mut bytes = vec![0; 1 << 16];
    let mut times = Vec::<f64>::new();
    while let Ok(count @ 1..) = pipe.read(&mut bytes) {
        let now_s = start_time.elapsed().as_secs_f64();
        let chunk = read_floats(&bytes[..count]);
        if let Some(click) = chunk.iter().position(|sample| *sample > 0.3)
            && times.last().is_none_or(|last_s| now_s - last_s > 0.25)
        {
            times.push(now_s - (chunk.len() - click) as f64 / rate);
        }
    }
    times
}

/// Noise that never pauses, so that any moment without cancellation shows.
pub fn generate_steady_far_end(room: &Room, seconds: usize) -> Vec<f32> {
    generate_noise(seconds * room.rate as usize, 0.05, 3)
}

/// The level that another program records from the virtual microphone while noise plays on `device`, against the noise.
pub fn measure_gain_db(room: &Room, device: &str) -> f64 {
    let signal = generate_noise(room.rate as usize / 2, 0.1, 5);
    let recorder = room.record("adaline", File::create(room.get_path("output")).unwrap());
    wait_until("the recorder", || {
        fs::metadata(room.get_path("output")).unwrap().len() > 0
    });
    room.play(device, &signal).wait();
    sleep_s(0.2);
    drop(recorder);
    -reduction_db(
        &signal,
        &read_floats(File::open(room.get_path("output")).unwrap()),
    )
}

/// Starts `adaline live`, and makes its microphone the default input as soon as it appears.
pub fn start_as_default_input(room: &Room) -> Run {
    let script = "until pactl set-default-source adaline; do :; done";
    let mut setter = Process::spawn(
        room.create_command("sh")
            .args(["-c", script])
            .stderr(Stdio::null()),
    );
    let run = room.start_live("--linear");
    setter.wait();
    run
}

/// Plays noise for 5 s, while a faint tone sounds in the room. Returns the time until every 250 ms of the virtual
/// microphone has some of the tone, so is not just silent, and is 20 dB below the real one.
pub fn measure_convergence_s(room: &Room) -> f64 {
    let start_time = Instant::now();
    let window = room.rate as usize / 4;
    let tone: Vec<f32> = (0..28 * window)
        .map(|n| 1e-3 * (0.2 * n as f32).sin())
        .collect();
    let _playing = [
        room.play("room", &tone),
        room.play("speaker", &generate_steady_far_end(room, 7)),
    ];
    wait_until("the virtual microphone", || room.has_virtual_microphone());
    let recorders = ["microphone", "adaline"]
        .map(|device| room.record(device, File::create(room.get_path(device)).unwrap()));
    sleep_s(5.0);
    let recorded_s = start_time.elapsed().as_secs_f64();
    drop(recorders);
    let [real, published] = ["microphone", "adaline"]
        .map(|device| read_floats(File::open(room.get_path(device)).unwrap()));
    let expected_energy =
        1e-3 * energy(&tone[..window])..0.01 * energy(&real[real.len() - window..]);
    recorded_s
        - published
            .rchunks_exact(window)
            .take_while(|it| expected_energy.contains(&energy(it)))
            .count() as f64
            / 4.0
}
