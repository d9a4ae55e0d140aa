//! `adaline predict --live`, against a real PulseAudio server.
#![cfg(all(target_os = "linux", feature = "live", feature = "cli"))]

mod common;
mod rig;

use rig::room::{Room, wait_until};

#[test]
fn predicts_a_tone_until_interrupted() {
    let room = Room::with_defaults();
    let tone: Vec<f32> = (0..30 * room.rate)
        .map(|n| 0.2 * (std::f32::consts::TAU * (n % 40) as f32 / 40.0).sin())
        .collect();
    let _player = room.play("room", &tone);
    let mut run = room.start_adaline("predict --live");
    let read_output = |run: &rig::room::Run| String::from_utf8(run.read_stdout()).unwrap();
    let has_high_gain = |line: &str| {
        line.trim_end_matches(" dB")
            .parse()
            .is_ok_and(|gain: f64| gain > 30.0)
    };
    wait_until("a high gain", || {
        read_output(&run).lines().any(has_high_gain)
    });
    run.interrupt();
    assert!(read_output(&run).contains("Prediction gain: "));
}
