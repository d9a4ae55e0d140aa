//! Simulates the echo path from the render signal to the microphone: loudspeaker nonlinearity,
//! a time-varying room response, volume changes, and a delay with clock drift, jitter and jumps.

use super::constants::{BLOCK_SAMPLES, CALL_BLOCKS, CALL_SAMPLES};
use super::corpus::Corpus;
use super::effects::{self, Biquad, apply_envelope, convolve, measure_level, set_level};
use super::random::Random;
use super::sources::generate_room_response;
use super::spectral_effects::{add_codec_noise, apply_spectral_gate};
use crate::dsp::Sinc;
use crate::kernel::level::energy;
use crate::kernel::vector::add_scaled;

/// Returns the echo of `render`, at an active level of 1. If `is_impaired`, the device has a random subset of the
/// impairments of real devices.
pub fn simulate_echo(
    render: &[f32],
    corpus: &Corpus,
    is_impaired: bool,
    random: &mut Random,
) -> Vec<f32> {
    let mut loudspeaker_output = render.to_vec();
    set_level(&mut loudspeaker_output, 1.0);
    if is_impaired {
        apply_loudspeaker_distortion(&mut loudspeaker_output, random);
    } else if random.draw_bool(0.2) {
        saturate(
            &mut loudspeaker_output,
            random.draw_log_uniform(0.5, 4.0),
            random,
        );
    }
    if random.draw_bool(0.04) {
        add_codec_noise(
            &mut loudspeaker_output,
            random.draw_gain(-20.0, -6.0),
            random,
        );
    }
    let mut echo = apply_room(&loudspeaker_output, corpus, is_impaired, random);
    if random.draw_bool(0.1) {
        // A second loudspeaker, with a longer delay.
        let mut second_echo = apply_room(&loudspeaker_output, corpus, false, random);
        let delay_samples = random.draw_length(0.01, 0.45);
        set_level(
            &mut second_echo,
            measure_level(&echo) * random.draw_gain(-12.0, 0.0),
        );
        add_scaled(
            &mut echo[delay_samples..],
            1.0,
            &second_echo[..CALL_SAMPLES - delay_samples],
        );
    }
    if random.draw_bool(0.02) {
        // An earpiece couples only high frequencies into the microphone.
        let filter = Biquad::high_pass(random.draw_log_uniform(1500.0, 4500.0));
        (0..4).for_each(|_| filter.apply(&mut echo));
    }
    if is_impaired && random.draw_bool(0.25) {
        apply_volume_change(&mut echo, random);
    }
    if random.draw_bool(0.12) {
        echo = delay_utterances(&echo, random);
    }
    let mut echo = apply_delay(&echo, is_impaired, random);
    if is_impaired && random.draw_bool(0.2) {
        apply_spectral_gate(&mut echo, random);
    }
    set_level(&mut echo, 1.0);
    if random.draw_bool(0.06) {
        // A headset is connected or disconnected.
        let (before, after) = echo.split_at_mut(random.draw_length(2.0, 11.0));
        let muted = if random.draw_bool(0.5) { before } else { after };
        muted.fill(0.0);
    }
    echo
}

/// Applies the dynamics processing and nonlinearities of an amplifier and a small loudspeaker.
fn apply_loudspeaker_distortion(signal: &mut [f32], random: &mut Random) {
    if random.draw_bool(0.3) {
        Biquad::high_pass(random.draw_log_uniform(100.0, 700.0)).apply(signal);
    }
    match random.rng.u8(..100) {
        0..25 => effects::compress(signal, random),
        25..55 => effects::compress_multiband(signal, random),
        _ => {}
    }
    set_level(signal, 1.0);
    if random.draw_bool(0.4) {
        // Low frequencies dominate the cone excursion, which causes intermodulation and harmonic distortion.
        let mut excursion = signal.to_vec();
        Biquad::low_pass(random.draw_log_uniform(200.0, 900.0)).apply(&mut excursion);
        set_level(&mut excursion, 1.0);
        let depth = random.draw_log_uniform(0.01, 0.3);
        let is_even_order = random.draw_bool(0.5);
        if !is_even_order {
            excursion
                .iter_mut()
                .for_each(|sample| *sample = sample.abs());
        }
        let mut distortion = signal.to_vec();
        apply_envelope(&mut distortion, excursion);
        Biquad::draw_equalizer(random, 12.0).apply(&mut distortion);
        set_level(&mut distortion, 1.0);
        add_scaled(signal, depth, &distortion);
    }
    if random.draw_bool(0.6) {
        saturate(signal, random.draw_log_uniform(0.5, 10.0), random);
    }
    if random.draw_bool(0.25) {
        // Rub and buzz: a loose part rattles while the amplitude exceeds a threshold.
        let mut buzz = random.generate_white_noise(signal.len());
        let threshold = random.draw_uniform(0.0, 2.0);
        apply_envelope(
            &mut buzz,
            signal
                .iter()
                .map(|sample| (sample.abs() - threshold).max(0.0)),
        );
        Biquad::draw_equalizer(random, 15.0).apply(&mut buzz);
        set_level(&mut buzz, 1.0);
        add_scaled(signal, random.draw_gain(-40.0, -12.0), &buzz);
    }
}

/// Applies asymmetric hard or soft clipping at amplitude `limit`, and restores an active level of 1.
fn saturate(signal: &mut [f32], limit: f32, random: &mut Random) {
    let asymmetry = random.draw_uniform(-0.3, 0.3) * random.rng.f32().sqrt();
    let is_hard_clipping = random.draw_bool(0.3);
    for sample in &mut *signal {
        let input = *sample / limit;
        let clipped = if is_hard_clipping {
            input.clamp(-1.0, 1.0)
        } else {
            input / (1.0 + input * input).sqrt()
        };
        *sample = clipped + asymmetry * clipped * clipped;
    }
    set_level(signal, 1.0);
}

/// Applies the loudspeaker's frequency response and a room impulse response that may vary over time.
fn apply_room(signal: &[f32], corpus: &Corpus, is_impaired: bool, random: &mut Random) -> Vec<f32> {
    let reverb_gain = random.draw_gain(-20.0, 2.0);
    let max_cutoff_hz = if is_impaired { 900.0 } else { 350.0 };
    let high_pass = Biquad::high_pass(random.draw_log_uniform(80.0, max_cutoff_hz));
    let mut filters = vec![high_pass];
    if is_impaired {
        filters.extend([
            high_pass,
            Biquad::draw_equalizer(random, 12.0),
            Biquad::draw_equalizer(random, 8.0),
        ]);
    }
    let apply_response = |mut response: Vec<f32>| {
        filters
            .iter()
            .for_each(|filter| filter.apply(&mut response));
        convolve(signal, &response)
    };
    let mut response = generate_room_response(corpus, reverb_gain, random);
    let mut echo = apply_response(response.clone());
    if random.draw_bool(if is_impaired { 0.5 } else { 0.2 }) {
        // An echo path change. If the device moves, the new response is independent of the old one.
        let mut new_response = generate_room_response(corpus, reverb_gain, random);
        if random.draw_bool(0.5) {
            // Only nearby objects move, so the new response is a perturbation of the old one.
            response.rotate_right(random.rng.usize(..4));
            set_level(
                &mut new_response,
                measure_level(&response) * random.draw_gain(-20.0, -3.0),
            );
            add_scaled(&mut new_response, 1.0, &response);
        }
        let mut new_echo = apply_response(new_response);
        set_level(
            &mut new_echo,
            measure_level(&echo) * random.draw_gain(-5.0, 5.0),
        );
        let crossfade = generate_crossfade(random);
        for ((sample, new_sample), weight) in echo.iter_mut().zip(new_echo).zip(crossfade) {
            *sample += weight * (new_sample - *sample);
        }
    }
    if is_impaired && random.draw_bool(0.3) {
        // Continuous low-level variation of the echo path.
        let mut variation = apply_response(generate_room_response(corpus, 1.0, random));
        let knot_spacing = random.draw_length(0.04, 0.6);
        set_level(
            &mut variation,
            measure_level(&echo) * random.draw_gain(-32.0, -10.0),
        );
        apply_envelope(
            &mut variation,
            random.generate_modulation(CALL_SAMPLES, knot_spacing),
        );
        add_scaled(&mut echo, 1.0, &variation);
    }
    echo
}

/// Returns a weight in [0, 1] for each sample of a call: either continuous modulation or a single ramp.
fn generate_crossfade(random: &mut Random) -> Vec<f32> {
    if random.draw_bool(0.5) {
        let knot_spacing = random.draw_length(0.3, 3.0);
        let modulation = random.generate_modulation(CALL_SAMPLES, knot_spacing);
        modulation.iter().map(|value| 0.5 + 0.5 * value).collect()
    } else {
        generate_ramp(random)
    }
}

/// Returns a linear ramp from 0 to 1 that starts at a random sample of the call.
fn generate_ramp(random: &mut Random) -> Vec<f32> {
    let start = random.rng.usize(..CALL_SAMPLES) as f32;
    let ramp_samples = random.draw_log_uniform(100.0, 30_000.0);
    (0..CALL_SAMPLES as i32)
        .map(|n| ((n as f32 - start) / ramp_samples).clamp(0.0, 1.0))
        .collect()
}

/// Applies either one gain change of up to ±28 dB or continuous gain modulation.
fn apply_volume_change(signal: &mut [f32], random: &mut Random) {
    if random.draw_bool(0.5) {
        let gain_change = random.draw_gain(-28.0, 28.0) - 1.0;
        let ramp = generate_ramp(random);
        apply_envelope(signal, ramp.iter().map(|weight| 1.0 + gain_change * weight));
    } else {
        let depth = random.draw_uniform(0.1, 0.9);
        let knot_spacing = random.draw_length(0.05, 1.5);
        let modulation = random.generate_modulation(CALL_SAMPLES, knot_spacing);
        apply_envelope(signal, modulation.iter().map(|value| 1.0 + depth * value));
    }
}

/// Gives each utterance a delay of its own, as a player does that restarts after each pause.
fn delay_utterances(signal: &[f32], random: &mut Random) -> Vec<f32> {
    const PAUSE_BLOCKS: usize = 50;
    let threshold_energy = 0.01 * measure_level(signal).powi(2) * BLOCK_SAMPLES as f32;
    let max_delay_s = random.draw_log_uniform(0.2, 1.4);
    let mut delay_samples = random.draw_length(0.0, max_delay_s);
    let mut quiet_blocks = 0;
    let mut output = vec![0.0; 2 * CALL_SAMPLES];
    for (index, block) in signal.chunks(BLOCK_SAMPLES).enumerate() {
        quiet_blocks = if energy(block) < threshold_energy {
            quiet_blocks + 1
        } else {
            0
        };
        if quiet_blocks == PAUSE_BLOCKS {
            delay_samples = random.draw_length(0.0, max_delay_s);
        }
        add_scaled(
            &mut output[index * BLOCK_SAMPLES + delay_samples..][..block.len()],
            1.0,
            block,
        );
    }
    output.truncate(CALL_SAMPLES);
    output
}

/// Applies the buffering delay of a device, with clock drift, jitter and delay jumps.
fn apply_delay(signal: &[f32], is_impaired: bool, random: &mut Random) -> Vec<f32> {
    const MAX_DELAY_SAMPLES: f64 = 47_000.0;
    let delay_range_s = match random.rng.u8(..100) {
        0..76 => 0.0..0.25,
        76..96 => 0.25..1.0,
        _ => 1.0..2.9,
    };
    let mut delay_samples = if random.draw_bool(0.07) {
        0.0
    } else {
        random.draw_length(delay_range_s.start, delay_range_s.end) as f64
    };
    let clock_drift = match random.rng.u8(..100) {
        0..25 => random.draw_log_uniform(2e-5, 2e-3) * random.draw_sign(),
        25..35 => random.draw_log_uniform(2e-3, 1e-2) * random.draw_sign(),
        _ => 0.0,
    };
    // A jitter buffer stretches or compresses playback for a while.
    let stretch_ratio = f32::from(random.draw_bool(0.1)) * random.draw_uniform(-0.05, 0.05);
    let stretch_start = random.rng.usize(..CALL_BLOCKS);
    let stretched_blocks = stretch_start..stretch_start + random.rng.usize(30..150);
    let max_jitter_samples = if is_impaired && random.draw_bool(0.25) {
        random.draw_log_uniform(0.05, 3.0)
    } else {
        0.0
    };
    let expected_jump_count = if random.draw_bool(0.22) {
        random.draw_log_uniform(0.8, 10.0)
    } else {
        0.0
    };
    let knot_spacing_blocks = random.rng.usize(3..100);
    let jitter = random.generate_modulation(CALL_BLOCKS, knot_spacing_blocks);

    let sinc = Sinc::new(32, 1.0);
    let mut output = vec![0.0; CALL_SAMPLES];
    for (index, (block, jitter)) in output.chunks_mut(BLOCK_SAMPLES).zip(jitter).enumerate() {
        let drift_ratio =
            f64::from(clock_drift + f32::from(stretched_blocks.contains(&index)) * stretch_ratio);
        if random.draw_bool(expected_jump_count / CALL_BLOCKS as f32) {
            delay_samples += f64::from(random.draw_log_uniform(6.0, 3000.0) * random.draw_sign());
        }
        delay_samples =
            (delay_samples + drift_ratio * BLOCK_SAMPLES as f64).clamp(0.0, MAX_DELAY_SAMPLES);
        let jitter_samples = f64::from(max_jitter_samples * jitter);
        let start = (index * BLOCK_SAMPLES) as f64 - delay_samples - jitter_samples;
        sinc.read_near_unit_step(signal, start, 1.0 - drift_ratio, block);
    }
    output
}
