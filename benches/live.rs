//! The figures in docs/benchmarks.md. `cargo bench --bench live -- PART...` runs the named parts:
//!
//! - `blocks` (the default): the time to process 10 ms
//! - `hours`: eight simulated hours at +500 and −500 ppm
//! - `calls`, `recovery`, `delay`, `soak`: against a real server, PulseAudio unless `pipewire` is named too
//!
//! An audio file among the arguments is the far end of `calls`, in place of generated speech.

#[path = "../tests/common/mod.rs"]
mod common;
#[path = "../tests/rig/mod.rs"]
mod rig;

use std::time::Instant;

use adaline::echo::{Config, Mode};
use rig::simulation::{Clock, Simulation};

fn main() {
    let parts: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let is_selected = |part: &str| parts.iter().any(|named| named == part);
    if parts.is_empty() || is_selected("blocks") {
        measure_block_times();
    }
    if is_selected("hours") {
        std::thread::scope(|scope| {
            [500.0, -500.0]
                .map(|ppm| scope.spawn(move || simulate_hours(ppm)))
                .map(drop)
        });
    }
    #[cfg(all(target_os = "linux", feature = "cli"))]
    real::run(is_selected, parts.iter().find(|part| part.contains('.')));
}

fn measure_block_times() {
    for (rate, speaker_channels) in [(16_000, 1), (48_000, 1), (48_000, 2)] {
        for mode in [Mode::Linear, Mode::Suppress] {
            let config = Config {
                speaker_channels,
                mode,
                ..Config::new(rate)
            };
            let speaker = Clock {
                channels: speaker_channels,
                ..Clock::new(rate, 100.0)
            };
            let mut simulation = Simulation::new(
                &config,
                Clock::new(rate, 0.0),
                speaker,
                Clock::new(rate, -100.0),
            );
            let (_, report) = simulation.run(300.0);
            println!(
                "{rate} Hz, {speaker_channels} channel(s), {mode:?}: mean {:.3} ms, 99.9% {:.3} ms, worst {:.3} ms",
                report.load_percent / 10.0,
                report.p999_block_ms,
                report.worst_block_ms
            );
        }
    }
}

fn simulate_hours(ppm: f64) {
    let (config, start_time) = (
        Config {
            mode: Mode::Linear,
            ..Config::new(16_000)
        },
        Instant::now(),
    );
    let [microphone, others] = [0.0, ppm].map(|ppm| Clock::new(16_000, ppm));
    let mut simulation = Simulation::new(&config, microphone, others, others);
    simulation.run(10.0);
    for hour in 1..=8 {
        let intervals: Vec<_> = (0..360).map(|_| simulation.run(10.0)).collect();
        let range = |figure: fn(&(f64, adaline::io::live::Report)) -> f64| {
            let figures = intervals.iter().map(figure);
            format!(
                "{:.1} to {:.1}",
                figures.clone().fold(f64::MAX, f64::min),
                figures.fold(f64::MIN, f64::max)
            )
        };
        println!(
            "{ppm:+} ppm, hour {hour}: adds {} ms, echo delay {} ms, {} dB removed, {} dropouts, took {:.0} s",
            range(|(_, report)| report.latency_ms.into()),
            range(|(_, report)| report.echo.delay_ms.unwrap_or(f32::NAN).into()),
            range(|(erle_db, _)| *erle_db),
            simulation.engine.report().lost.total().dropouts,
            start_time.elapsed().as_secs_f64()
        );
    }
}

#[cfg(all(target_os = "linux", feature = "cli"))]
mod real {
    use std::time::Instant;

    use adaline::dsp::Resampler;
    use adaline::io::audio;

    use crate::common::generate_speech;
    use crate::rig::room::{Room, Server, sleep_s};
    use crate::rig::scenes::{self, Fault};

    pub fn run(is_selected: impl Fn(&str) -> bool, file: Option<&String>) {
        let server = if is_selected("pipewire") {
            Server::PipeWire
        } else {
            Server::PulseAudio
        };
        let room = || Room::new(server, 48_000, 0.02);
        if is_selected("calls") {
            for (rate, delay_s) in [16_000, 44_100, 48_000]
                .into_iter()
                .flat_map(|rate| [(rate, 0.02), (rate, 0.5)])
            {
                let call =
                    scenes::run_call(&Room::new(server, rate, delay_s), &load_far_end(file, rate));
                println!(
                    "{rate} Hz, {delay_s} s: {:.1} dB removed, {:.1} dB at the virtual microphone, talker {:+.1} dB, {}",
                    call.erle_db,
                    call.published_erle_db,
                    call.near_end_gain_db,
                    format_dropouts(&call.report)
                );
            }
        }
        if is_selected("recovery") {
            for fault in [
                Fault::Stall,
                Fault::MicrophoneUnplugged,
                Fault::SpeakerUnplugged,
            ] {
                let mut room = room();
                let far_end = scenes::generate_steady_far_end(&room, 14);
                let scenes::Recovery {
                    seconds, report, ..
                } = scenes::measure_recovery(&mut room, &far_end, fault);
                println!(
                    "{fault:?}: {seconds} s, then adds {} ms, {}",
                    report["latency_ms"],
                    format_dropouts(&report)
                );
            }
        }
        if is_selected("delay") {
            let (delay_ms, report) = scenes::measure_latency(&room());
            println!(
                "microphone to virtual microphone {delay_ms:.1} ms, ours {} ms, {}",
                report["latency_ms"],
                format_dropouts(&report)
            );
        }
        if is_selected("soak") {
            run_soak_test(&mut room());
        }
    }

    fn load_far_end(file: Option<&String>, rate: u32) -> Vec<f32> {
        let Some(input) = file.map(|file| audio::read(file).unwrap()) else {
            return generate_speech(rate, 11.0, 1);
        };
        let mut samples = Vec::new();
        Resampler::new(input.format.rate, rate).process(&input.mono(), |run| samples.extend(run));
        samples
            .iter()
            .copied()
            .cycle()
            .take(11 * rate as usize)
            .collect()
    }

    /// One hour with a device event every 30 s.
    fn run_soak_test(room: &mut Room) {
        type Event = fn(&mut Room);
        let events: [(&str, Event); 6] = [
            ("microphone replugged", |room| {
                room.unplug_microphone();
                sleep_s(2.0);
                room.plug_in_microphone();
                room.run_pactl("set-default-source microphone");
            }),
            ("ours made the default input", |room| {
                _ = room.run_pactl("set-default-source adaline")
            }),
            ("speaker replugged", |room| {
                room.unplug_speaker();
                sleep_s(2.0);
                room.plug_in_speaker();
                room.run_pactl("set-default-sink speaker");
            }),
            ("another device came and went as the default", |room| {
                room.run_pactl("load-module module-null-sink sink_name=visitor");
                room.run_pactl("set-default-sink visitor");
                sleep_s(2.0);
                room.unload("sink_name=visitor");
                room.run_pactl("set-default-sink speaker");
            }),
            ("default input restored", |room| {
                _ = room.run_pactl("set-default-source microphone")
            }),
            ("server restarted", Room::start_server),
        ];
        let (mut run, start_time) = (room.start_live("--linear"), Instant::now());
        scenes::measure_convergence_s(room);
        for (index, (name, event)) in events.iter().cycle().take(120).enumerate() {
            event(room);
            let seconds = scenes::measure_convergence_s(room);
            let directory = format!("/proc/{}", run.process.0.id());
            let status = std::fs::read_to_string(format!("{directory}/status")).unwrap();
            let memory = status
                .lines()
                .find_map(|line| line.strip_prefix("VmRSS:"))
                .unwrap()
                .trim();
            let [threads, files] = ["task", "fd"].map(|it| {
                std::fs::read_dir(format!("{directory}/{it}"))
                    .unwrap()
                    .count()
            });
            println!("{name}: {seconds:.2} s, {memory}, {threads} threads, {files} files");
            sleep_s((30.0 * (index + 1) as f64 - start_time.elapsed().as_secs_f64()).max(0.0));
        }
        run.interrupt();
        println!(
            "modules left behind: {}",
            room.run_pactl("list short modules")
                .matches("adaline")
                .count()
        );
    }

    fn format_dropouts(report: &serde_json::Value) -> String {
        let count = |stream: &str| format!("{} {stream}", report["lost"][stream]["dropouts"]);
        format!(
            "dropouts: {}",
            ["microphone", "speaker", "output"].map(count).join(", ")
        )
    }
}
