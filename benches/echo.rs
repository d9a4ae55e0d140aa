//! The canceller's time for 10 ms of a call, through the library: `cargo bench --bench echo`.

#[path = "../tests/common/mod.rs"]
mod common;

use std::time::Instant;

use adaline::EchoCanceller;
use adaline::echo::{Config, Mode};
use common::{add_signals, apply_delay, convolve, generate_room_response, generate_speech};

const SECONDS: f32 = 10.0;

/// A microphone and its speaker, which never pauses. Both sides talk for the second half.
fn simulate_call(rate: u32) -> [Vec<f32>; 2] {
    let speaker = generate_speech(rate, SECONDS, 1);
    let echo = apply_delay(
        &convolve(&speaker, &generate_room_response(rate, 0.1, 2)),
        rate as usize / 10,
    );
    [
        add_signals(
            &echo,
            &apply_delay(&generate_speech(rate, SECONDS, 3), speaker.len() / 2),
        ),
        speaker,
    ]
}

/// The time of each 10 ms of a call, sorted. Each is the minimum of five runs, which leaves out the system's
/// own interruptions.
fn measure_block_times_us([microphone, speaker]: &[Vec<f32>; 2], rate: u32) -> Vec<f64> {
    let chunk = rate as usize / 100;
    let mut times = vec![f64::INFINITY; microphone.len() / chunk];
    for _ in 0..5 {
        let mut canceller = EchoCanceller::new(rate).unwrap();
        let mut capture = microphone.clone();
        for ((capture, render), time) in capture
            .chunks_mut(chunk)
            .zip(speaker.chunks(chunk))
            .zip(&mut times)
        {
            let start_time = Instant::now();
            canceller.play(render);
            canceller.process(capture);
            *time = time.min(start_time.elapsed().as_secs_f64() * 1e6);
        }
    }
    times.sort_by(f64::total_cmp);
    times
}

fn print_block_percentiles() {
    println!("\n| Case | Median | 99.9% | Worst |\n|---|---|---|---|");
    for rate in [16_000, 48_000] {
        let [microphone, speaker] = simulate_call(rate).map(|track| track.repeat(6));
        let mut jumped = microphone.clone();
        let second = rate as usize;
        jumped[22 * second..].rotate_right(second / 10);
        let fade_out = |track: &Vec<f32>| {
            let gains = (0..).map(|n| (-4.0 * n as f32 / second as f32).exp());
            [
                &track[..5 * second],
                &track
                    .iter()
                    .zip(gains)
                    .map(|(sample, gain)| sample * gain)
                    .collect::<Vec<_>>(),
            ]
            .concat()
        };
        let faded = [&microphone, &speaker].map(fade_out);
        for (name, call) in [
            ("a call", [microphone, speaker.clone()]),
            ("with a jump", [jumped, speaker]),
            ("fading into silence", faded),
        ] {
            let times = measure_block_times_us(&call, rate);
            let [median, high, worst] =
                [500, 999, 1000].map(|per_mille| times[(times.len() - 1) * per_mille / 1000]);
            println!("| {rate} Hz, {name} | {median:.0} | {high:.0} | {worst:.0} |");
        }
    }
}

/// Microseconds for each 10 ms of each call, at best of three. The calls are interleaved, as on a server.
fn measure_mean_time_us(config: &Config, chunk_ms: f32, calls: usize) -> f64 {
    let rate = config.microphone_rate;
    let [microphone, mono] = simulate_call(rate);
    let speaker: Vec<f32> = mono
        .iter()
        .flat_map(|&sample| {
            [sample, 0.5 * sample]
                .into_iter()
                .take(config.speaker_channels)
        })
        .collect();
    let chunk = ((chunk_ms * rate as f32 / 1e3) as usize).max(1);

    let run = |_| {
        let mut cancellers: Vec<_> = (0..calls)
            .map(|_| EchoCanceller::with_config(config).unwrap())
            .collect();
        let mut buffer = vec![0.0; chunk];
        let start_time = Instant::now();
        for (microphone, speaker) in microphone
            .chunks_exact(chunk)
            .zip(speaker.chunks(chunk * config.speaker_channels))
        {
            for canceller in &mut cancellers {
                buffer.copy_from_slice(microphone);
                canceller.play(speaker);
                canceller.process(&mut buffer);
            }
        }
        start_time.elapsed().as_secs_f64() * 1e4 / f64::from(SECONDS) / calls as f64
    };
    (0..3).map(run).fold(f64::INFINITY, f64::min)
}

fn main() {
    println!(
        "µs for 10 ms on {}\n| Case | Linear | Default | Denoise |\n|---|---|---|---|",
        adaline::instruction_set()
    );
    let stereo = Config {
        speaker_channels: 2,
        ..Config::new(48_000)
    };
    let rates = [8_000, 16_000, 44_100, 48_000, 96_000]
        .map(|rate| (format!("{rate} Hz"), Config::new(rate), 10.0, 1));
    let others = [
        ("48000 Hz, stereo".into(), stereo, 10.0, 1),
        ("16000 Hz, 1 ms chunks".into(), Config::new(16_000), 1.0, 1),
        ("16000 Hz, 1 s chunks".into(), Config::new(16_000), 1e3, 1),
        (
            "16000 Hz, 200 calls at once".into(),
            Config::new(16_000),
            10.0,
            200,
        ),
        (
            "48000 Hz, 200 calls at once".into(),
            Config::new(48_000),
            10.0,
            200,
        ),
    ];
    for (name, config, chunk_ms, calls) in rates.into_iter().chain(others) {
        let [linear, default, denoise] =
            [Mode::Linear, Mode::Suppress, Mode::Denoise].map(|mode| {
                measure_mean_time_us(
                    &Config {
                        mode,
                        ..config.clone()
                    },
                    chunk_ms,
                    calls,
                )
            });
        println!("| {name} | {linear:.1} | {default:.1} | {denoise:.1} |");
    }
    print_block_percentiles();
}
