//! Crosstalk cancellation between microphones in one room.

use adaline::echo::recording::{self, Cleaned, Findings, Samples, Sink, Table, Track};

use crate::common::{
    add_signals, apply_delay, apply_gain, convolve, generate_room_response, generate_speech,
};
use crate::measures::*;
use crate::signals::*;

const MAX_OFFSET_S: f64 = 60.0;

struct TrackResult {
    output: Vec<f32>,
    /// One entry per other track.
    findings: Vec<Findings>,
}

/// Returns `talker` as a distant microphone captures it, through the impulse response of `seed`.
fn simulate_crosstalk(talker: &[f32], gain: f32, seed: u64) -> Vec<f32> {
    let reverberant = convolve(talker, &generate_room_response(RATE, 0.2, seed));
    apply_gain(&apply_delay(&reverberant, 70), gain)
}

/// Collects the output that `process` writes to its sink.
fn collect_result(
    process: impl FnOnce(&mut Sink) -> adaline::Result<Vec<Findings>>,
) -> TrackResult {
    let mut output = Vec::new();
    let findings = process(&mut |chunk: Cleaned| {
        output.extend_from_slice(chunk.clean);
        Ok(())
    })
    .unwrap();
    TrackResult { output, findings }
}

/// Processes every track of `captures` with one `Table`.
fn run_table(captures: &[Vec<f32>]) -> Vec<TrackResult> {
    let samples: Vec<_> = captures
        .iter()
        .map(|capture| Samples::mono(capture, RATE))
        .collect();
    let tracks: Vec<_> = samples.iter().map(|track| track as &dyn Track).collect();
    let table = Table::new(&tracks, MAX_OFFSET_S).unwrap();
    (0..tracks.len())
        .map(|index| collect_result(|sink| table.clean(index, sink)))
        .collect()
}

#[test]
fn cancels_crosstalk_and_preserves_each_talker_with_unequal_gains() {
    let gains = [1.0, 0.15];
    let crosstalk_only_intervals_s = [26.0..39.0, 0.0..23.0];
    for seed in list_seeds(1) {
        let mut talkers = [
            generate_speech(RATE, 50.0, seed),
            generate_speech(RATE, 50.0, seed + 1),
        ];
        talkers[0][to_range(24.0..40.0)].fill(0.0);
        talkers[1][to_range(0.0..25.0)].fill(0.0);
        let captures = [0, 1].map(|index| {
            let crosstalk = simulate_crosstalk(&talkers[1 - index], 0.2, seed - index as u64);
            apply_gain(&add_signals(&talkers[index], &crosstalk), gains[index])
        });
        for (index, capture) in captures.iter().enumerate() {
            let track = Samples::mono(capture, RATE);
            let other_track = Samples::mono(&captures[1 - index], RATE);
            let TrackResult { output, findings } = collect_result(|sink| {
                recording::remove_crosstalk(&track, &other_track, MAX_OFFSET_S, sink)
                    .map(|findings| vec![findings])
            });
            let range = to_range(crosstalk_only_intervals_s[index].clone());
            let erle_db = measure_erle_db(capture, &output, range);
            assert_above_db!(erle_db, 25.0, "seed {seed}, track {index}");
            let reported_db = f64::from(findings[0].stats.removed_db);
            assert!(
                (reported_db.min(35.0) - erle_db.min(35.0)).abs() < 6.0,
                "seed {seed}, track {index}: removed_db is {reported_db:.1}, measured {erle_db:.1} dB"
            );
            let expected = apply_gain(&talkers[index], gains[index]);
            let sdr_db = measure_sdr_db(&expected, &output, 0..expected.len());
            assert_above_db!(sdr_db, 25.0, "seed {seed}, track {index}");
        }
    }
}

#[test]
fn cancels_three_other_talkers_on_each_of_four_tracks() {
    // Each recorder has its own gain and start time.
    let apply_recorder = |signal: &[f32], index: usize| {
        apply_gain(
            &apply_delay(signal, 3000 * index),
            [1.0, 0.3, 2.0, 0.6][index],
        )
    };
    for seed in list_seeds(1) {
        let talkers = [0, 1, 2, 3].map(|index| {
            let mut talker = generate_speech(RATE, 48.0, seed + index as u64);
            for (turn_index, turn) in talker.chunks_mut(to_samples(4.0)).enumerate() {
                if turn_index % 4 != index {
                    turn.fill(0.0);
                }
            }
            talker
        });
        let captures = [0, 1, 2, 3].map(|index| {
            let mut mixture = talkers[index].clone();
            for (other_index, other_talker) in talkers.iter().enumerate() {
                if other_index != index {
                    let path_seed = seed - 1 + (4 * index + other_index) as u64;
                    mixture =
                        add_signals(&mixture, &simulate_crosstalk(other_talker, 0.16, path_seed));
                }
            }
            apply_recorder(&mixture, index)
        });
        for (index, result) in run_table(&captures).iter().enumerate() {
            let case = format!("seed {seed}, track {index}");
            for findings in &result.findings {
                assert!(findings.stats.echo_found, "{case}: {findings}");
            }
            let expected = apply_recorder(&talkers[index], index);
            let input_sdr_db = measure_sdr_db(&expected, &captures[index], 0..expected.len());
            let output_sdr_db = measure_sdr_db(&expected, &result.output, 0..expected.len());
            assert_above_db!(output_sdr_db - input_sdr_db, 15.0, "{case}");
        }
    }
}

#[test]
fn returns_uncorrelated_tracks_unchanged() {
    for seed in list_seeds(1) {
        let captures = [0, 10, 20].map(|offset| generate_speech(RATE, 12.0, seed + offset));
        for (index, result) in run_table(&captures).iter().enumerate() {
            let case = format!("seed {seed}, track {index}");
            assert!(result.output == captures[index], "{case}");
            for findings in &result.findings {
                assert!(!findings.stats.echo_found, "{case}: {findings}");
            }
        }
    }
}
