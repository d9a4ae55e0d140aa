//! The audio path on simulated devices: separate clocks, odd formats, stalls and slow consumers.
#![cfg(feature = "live")]

#[path = "common/allocation.rs"]
mod allocation;
mod common;
mod rig;

use adaline::echo::{Config, Mode};
use adaline::io::live::Report;
use adaline::io::live::path::{Link, ReaderTap, RecordingTap};
use allocation::assert_no_alloc;
use rig::simulation::{Clock, Simulation};
use ringbuf::traits::{Consumer, Observer};

fn create_linear_config(rate: u32) -> Config {
    Config {
        mode: Mode::Linear,
        ..Config::new(rate)
    }
}

/// Ten seconds into a call at 16 kHz, with the speaker and the output this much faster than the microphone.
fn create_settled_simulation(ppm: f64) -> Simulation {
    let [microphone, others] = [0.0, ppm].map(|ppm| Clock::new(16_000, ppm));
    let mut simulation = Simulation::new(&create_linear_config(16_000), microphone, others, others);
    run(&mut simulation, 10.0);
    simulation
}

fn run(simulation: &mut Simulation, seconds: f64) -> (f64, Report) {
    assert_no_alloc(|| simulation.run(seconds))
}

fn assert_recovers(simulation: &mut Simulation) -> Report {
    run(simulation, 2.0);
    let (erle_db, report) = run(simulation, 2.0);
    assert!(
        erle_db > 20.0 && report.latency_ms < 60.0,
        "{erle_db} dB, {report:?}"
    );
    report
}

#[test]
fn separate_clocks_cause_no_dropout_and_no_growing_delay() {
    for ppm in [500.0, -500.0] {
        let mut simulation = create_settled_simulation(ppm);
        // In five minutes the clocks diverge by 150 ms, three times the echo's delay.
        for _ in 0..30 {
            let (erle_db, report) = run(&mut simulation, 10.0);
            assert!(
                erle_db > 20.0 && report.latency_ms < 45.0,
                "{ppm} ppm: {erle_db} dB, {report:?}"
            );
            assert_eq!(report.lost.total().dropouts, 0);
        }
    }
}

#[test]
fn takes_any_rate_channel_count_and_callback_size() {
    let clock = |rate, channels, callback_ms| Clock {
        channels,
        callback_ms,
        ..Clock::new(rate, 0.0)
    };
    for (config, clocks) in [
        (
            create_linear_config(48_000),
            [
                clock(192_000, 4, (0.2, 3.0)),
                clock(44_100, 6, (1.0, 20.0)),
                clock(22_050, 2, (5.0, 5.0)),
            ],
        ),
        (
            create_linear_config(8_000),
            [
                clock(8_000, 1, (120.0, 120.0)),
                clock(96_000, 2, (4.0, 4.0)),
                clock(48_000, 8, (90.0, 90.0)),
            ],
        ),
        (
            Config {
                speaker_rate: 48_000,
                speaker_channels: 2,
                ..create_linear_config(11_025)
            },
            [
                clock(11_025, 2, (23.0, 23.0)),
                clock(48_000, 2, (21.4, 21.4)),
                clock(16_000, 1, (10.0, 10.0)),
            ],
        ),
    ] {
        let mut simulation = Simulation::new(&config, clocks[0], clocks[1], clocks[2]);
        run(&mut simulation, 10.0);
        let (erle_db, report) = run(&mut simulation, 10.0);
        assert!((20.0..70.0).contains(&erle_db), "{config:?}: {erle_db} dB");
        assert_eq!(report.lost.total().dropouts, 0, "{report:?}");
    }
}

#[test]
fn worker_stall_loses_only_output_and_adds_no_latency() {
    let mut simulation = create_settled_simulation(100.0);
    simulation.is_worker_stalled = true;
    run(&mut simulation, 0.5);
    simulation.is_worker_stalled = false;
    let lost = assert_recovers(&mut simulation).lost;
    assert_eq!(
        (
            lost.microphone.dropouts,
            lost.speaker.dropouts,
            lost.output.dropouts
        ),
        (0, 0, 1)
    );
    assert!((lost.output.seconds - 0.5).abs() < 0.05, "{lost:?}");
}

#[test]
fn an_overrun_is_counted_and_the_tracks_realign() {
    let mut simulation = create_settled_simulation(100.0);
    simulation.is_worker_stalled = true;
    run(&mut simulation, 3.0);
    simulation.is_worker_stalled = false;
    let lost = assert_recovers(&mut simulation).lost;
    assert!((lost.microphone.seconds - 1.0).abs() < 0.05, "{lost:?}");
}

#[test]
fn a_gap_in_the_microphone_is_counted_once_and_the_tracks_realign() {
    for gap_s in [0.02, 0.04, 0.1, 0.25, 5.0] {
        let mut simulation = create_settled_simulation(0.0);
        simulation.is_microphone_lost = true;
        run(&mut simulation, gap_s);
        simulation.is_microphone_lost = false;
        let lost = assert_recovers(&mut simulation).lost.microphone;
        assert!(
            lost.dropouts == 1 && (lost.seconds - gap_s).abs() < 0.025,
            "{gap_s} s: {lost:?}"
        );
    }
}

#[test]
fn a_reader_that_stops_loses_only_what_does_not_fit() {
    let mut simulation = create_settled_simulation(0.0);
    let (tap, clean) = ReaderTap::new(16_000, 8_000, simulation.counters.reader.clone());
    simulation.engine.connect(Link::Reader(Box::new(tap)));
    let lost = run(&mut simulation, 13.0).1.lost;
    assert_eq!((clean.occupied_len(), lost.total().dropouts), (80_000, 1));
    assert!((lost.reader.seconds - 3.0).abs() < 0.03, "{lost:?}");
}

#[test]
fn recorded_tracks_stay_aligned_through_drift_and_a_slow_disk() {
    for ppm in [1000.0, -1000.0] {
        let mut simulation = create_settled_simulation(ppm);
        let (tap, mut rings) =
            RecordingTap::new(&simulation.config, simulation.counters.recording.clone());
        simulation.engine.connect(Link::Recording(Box::new(tap)));
        let mut microphone = Vec::new();
        let mut speaker = Vec::new();
        for seconds in [5.0, 13.0].into_iter().chain([5.0; 20]) {
            run(&mut simulation, seconds);
            microphone.extend(rings.microphone.pop_iter().map(|[capture, _]| capture));
            speaker.extend(rings.speaker.pop_iter().map(|[left, _]| left));
        }
        let lost = simulation.engine.report().lost;
        assert!(
            lost.total().dropouts == 1 && (lost.recording.seconds - 3.0).abs() < 0.03,
            "{lost:?}"
        );

        // The room's delay is 50 ms, and the clocks have diverged by 120 ms.
        let start = microphone.len() - 5000;
        let correlate = |lag: &usize| {
            (start..start + 4000)
                .map(|n| microphone[n] * speaker[n - lag])
                .sum::<f32>()
        };
        let lag_ms = (0..3200)
            .max_by(|a, b| correlate(a).total_cmp(&correlate(b)))
            .unwrap()
            / 16;
        assert!((30..=85).contains(&lag_ms), "{ppm} ppm: {lag_ms} ms");
    }
}

#[test]
fn capture_is_delayed_for_an_early_echo_and_recorded_aligned() {
    for early_ms in [20.0, 120.0, 230.0] {
        let clock = Clock::new(16_000, 0.0);
        let mut simulation = Simulation::new(&create_linear_config(16_000), clock, clock, clock);
        simulation.room_delay_s = -f64::from(early_ms) / 1e3;
        let (tap, mut rings) =
            RecordingTap::new(&simulation.config, simulation.counters.recording.clone());
        simulation.engine.connect(Link::Recording(Box::new(tap)));
        run(&mut simulation, 8.0);
        rings.microphone.clear();
        let (erle_db, report) = run(&mut simulation, 4.0);
        assert!(
            erle_db > 20.0 && (early_ms..early_ms + 65.0).contains(&report.latency_ms),
            "{erle_db} dB, {report:?}"
        );

        // With the speaker's echo gone, the output is the recorded capture signal delayed by 20 ms.
        simulation.room_delay_s = 6.0;
        run(&mut simulation, 5.0);
        let pairs: Vec<_> = rings.microphone.pop_iter().skip(8 * 16_000).collect();
        let (capture, clean): (Vec<_>, Vec<_>) = pairs
            .iter()
            .zip(&pairs[320..])
            .map(|(now, later)| (now[0], later[1] - now[0]))
            .unzip();
        assert!(adaline::metrics::reduction_db(&capture, &clean) > 6.0);
    }
}
