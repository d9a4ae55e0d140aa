//! Conversations with random turns and a random combination of impairments.

use adaline::echo::Mode;
use adaline::metrics::energy;
use fastrand::Rng;

use crate::common::{
    add_signals, apply_delay, apply_gain, apply_overdrive, generate_noise, generate_speech,
};
use crate::harness::*;
use crate::signals::*;

const DURATION_S: f32 = 24.0;
const CALL_COUNT: u64 = 12;

struct RandomCall {
    capture: Vec<f32>,
    render: Vec<f32>,
    near_end: Vec<f32>,
    echo: Vec<f32>,
    impairments: Vec<&'static str>,
}

fn generate_call(seed: u64) -> RandomCall {
    let mut rng = Rng::with_seed(seed);
    let impairments: Vec<_> = [
        "far noise",
        "overdrive",
        "volume step",
        "second loudspeaker",
        "drift",
        "delay jump",
        "utterance delay",
        "near noise",
        "clipping",
    ]
    .into_iter()
    .filter(|_| rng.f32() < 0.25)
    .collect();
    let has = |name| impairments.contains(&name);

    let far_speech = generate_speech(RATE, DURATION_S, 100 + seed);
    let near_speech = generate_speech(RATE, DURATION_S, 200 + seed);
    let mut render = generate_silence(DURATION_S);
    let mut playback = render.clone();
    let mut near_end = render.clone();
    for turn in 0..4 {
        // The near end answers up to 1 s before or after the far end stops.
        let start_s = 6.0 * turn as f32;
        let utterance = mute_outside(far_speech.clone(), start_s..start_s + 3.0);
        let extra_delay_s = f32::from(has("utterance delay")) * 0.5 * rng.f32();
        playback = add_signals(
            &playback,
            &apply_delay(&utterance, to_samples(extra_delay_s)),
        );
        render = add_signals(&render, &utterance);
        let answer_s = start_s + 2.0 + 2.0 * rng.f32();
        near_end = add_signals(
            &near_end,
            &mute_outside(near_speech.clone(), answer_s..start_s + 5.5),
        );
    }
    if has("far noise") {
        let far_noise = generate_noise(render.len(), 3e-3, 300 + seed);
        render = add_signals(&render, &far_noise);
        playback = add_signals(&playback, &far_noise);
    }
    if has("overdrive") {
        playback = apply_overdrive(&playback);
    }
    if has("volume step") {
        playback = splice_at(20.0 * rng.f32(), &apply_gain(&playback, 0.3), &playback);
    }

    let delay_s = 0.02 + 0.3 * rng.f32();
    let mut echo = simulate_echo(&playback, delay_s, seed);
    if has("delay jump") {
        let later_echo = simulate_echo(&playback, delay_s + 0.1 * rng.f32(), seed);
        echo = splice_at(20.0 * rng.f32(), &echo, &later_echo);
    }
    if has("second loudspeaker") {
        let second_echo = simulate_echo(&playback, delay_s + 0.1 + 0.2 * rng.f32(), 400 + seed);
        echo = add_signals(&echo, &apply_gain(&second_echo, 0.6));
    }
    if has("drift") {
        echo = apply_drift(&echo, 5000.0 * rng.f64());
    }
    let noise_rms = if has("near noise") { 1e-3 } else { 5e-5 };
    let capture = add_signals(
        &add_signals(&echo, &near_end),
        &generate_noise(echo.len(), noise_rms, 500 + seed),
    );
    let gain = if has("clipping") { 6.0 } else { 1.0 };
    RandomCall {
        capture: amplify_and_clip(&capture, gain),
        render,
        near_end: apply_gain(&near_end, gain),
        echo: apply_gain(&echo, gain),
        impairments,
    }
}

/// Returns the energy of each 100 ms of `signal`, and their mean.
fn measure_segments(signal: &[f32]) -> (Vec<f64>, f64) {
    let energies: Vec<_> = signal.chunks(to_samples(0.1)).map(energy).collect();
    let mean = energies.iter().sum::<f64>() / energies.len() as f64;
    (energies, mean)
}

/// Returns the fraction of the far-end-only segments that leak, and of the near-end segments that lose 10 dB.
fn measure_errors(call: &RandomCall, output: &[f32]) -> (f64, f64) {
    let (output, _) = measure_segments(output);
    let (echo, mean_echo) = measure_segments(&call.echo);
    let (near_end, mean_near_end) = measure_segments(&call.near_end);
    let indices = 0..output.len();
    let far_only = indices
        .clone()
        .filter(|&index| echo[index] > 0.1 * mean_echo && near_end[index] == 0.0);
    let leak_count = far_only
        .clone()
        .filter(|&index| output[index] > 0.01 * mean_echo)
        .count();
    let active = indices.filter(|&index| near_end[index] > 0.1 * mean_near_end);
    let loss_count = active
        .clone()
        .filter(|&index| output[index] < 0.1 * near_end[index])
        .count();
    (
        leak_count as f64 / far_only.count() as f64,
        loss_count as f64 / active.count() as f64,
    )
}

#[test]
fn random_calls_lose_their_echo_and_keep_near_end_speech() {
    for interface in INTERFACES {
        let mut failures = Vec::new();
        for seed in 0..CALL_COUNT {
            let call = generate_call(seed);
            let result = run_recording(interface, Mode::Suppress, &call.capture, &call.render);
            let (leak_ratio, loss_ratio) = measure_errors(&call, &result.output);
            let failed_s = f64::from(result.findings.stats.failed_s);
            let case = format!(
                "seed {seed}, {interface:?}, {:?}: {leak_ratio:.2} leaked, {loss_ratio:.2} lost, failed_s {failed_s:.1}",
                call.impairments
            );
            assert!(leak_ratio < 0.5 && loss_ratio < 0.5, "{case}");
            assert!(failed_s < 2.0 + 40.0 * leak_ratio, "{case}");
            if leak_ratio > 0.05 || loss_ratio > 0.05 {
                failures.push(case);
            }
        }
        assert!(4 * failures.len() as u64 <= CALL_COUNT, "{failures:#?}");
    }
}
