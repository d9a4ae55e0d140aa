//! The sources from which a call is mixed: speech, noise, music and room impulse responses.
//! Each signal is one call long and has an active level of about 1.

use std::f32::consts::TAU;

use num_complex::Complex32;

use super::constants::{CALL_SAMPLES, RATE};
use super::corpus::Corpus;
use super::effects::{Biquad, apply_envelope, compress, generate_fade, resample, set_level};
use super::random::Random;
use crate::kernel::vector::add_scaled;

/// Length of a room impulse response: 0.75 s.
const RESPONSE_SAMPLES: usize = RATE as usize * 3 / 4;
/// Delay of the direct path: 1 ms.
const DIRECT_PATH_DELAY_SAMPLES: usize = 16;
/// Index at which the reverberation of an impulse response starts: 5 ms.
const REVERB_START_SAMPLES: usize = 80;

/// Returns one talker's utterances, separated by pauses and preceded by `start` samples of silence.
pub fn generate_speech(corpus: &Corpus, start: usize, random: &mut Random) -> Vec<f32> {
    let speed = if random.draw_bool(0.4) {
        1.0
    } else {
        random.draw_log_uniform(0.8, 1.3)
    };
    let max_pause_s = random.draw_log_uniform(0.3, 6.0);
    let mut signal = vec![0.0; start];
    let mut clip: &[f32] = &[];
    while signal.len() < CALL_SAMPLES {
        if clip.is_empty() || random.draw_bool(0.3) {
            clip = random
                .choose_item(&corpus.speech)
                .map_or(&[], Vec::as_slice);
        }
        let length = random
            .draw_length(0.4, 7.0)
            .min((clip.len() as f32 / speed) as usize)
            .max(1);
        let max_offset = clip.len().saturating_sub((length as f32 * speed) as usize);
        let mut utterance = resample(clip, random.rng.usize(..=max_offset), speed, length);
        let gain = random.draw_gain(-4.0, 4.0);
        let fade = generate_fade(length, random.draw_length(0.005, 0.06) as f32);
        apply_envelope(&mut utterance, fade.map(|fade_gain| gain * fade_gain));
        signal.extend(utterance);
        signal.resize(signal.len() + random.draw_length(0.05, max_pause_s), 0.0);
    }
    signal.truncate(CALL_SAMPLES);
    if random.draw_bool(0.7) {
        Biquad::draw_equalizer(random, 7.0).apply(&mut signal);
    }
    if random.draw_bool(0.2) {
        compress(&mut signal, random);
    }
    set_level(&mut signal, 1.0);
    signal
}

/// Returns an excerpt of one of `clips`, looped and at a random speed, or stationary noise if `clips` is empty.
pub fn draw_excerpt(clips: &[Vec<f32>], random: &mut Random) -> Vec<f32> {
    let Some(clip) = random.choose_item(clips) else {
        return generate_stationary_noise(random);
    };
    let start = random.rng.usize(..clip.len());
    let speed = random.draw_log_uniform(0.6, 1.5);
    let looped: Vec<f32> = clip[start..]
        .iter()
        .chain(clip.iter().cycle())
        .take(3 * CALL_SAMPLES / 2)
        .copied()
        .collect();
    let mut signal = resample(&looped, 0, speed, CALL_SAMPLES);
    Biquad::draw_equalizer(random, 10.0).apply(&mut signal);
    set_level(&mut signal, 1.0);
    signal
}

/// Returns white or coloured noise, sometimes with a harmonic hum.
pub fn generate_stationary_noise(random: &mut Random) -> Vec<f32> {
    let mut signal = random.generate_white_noise(CALL_SAMPLES);
    if random.draw_bool(0.75) {
        let mut low_band = signal.clone();
        Biquad::low_pass(random.draw_log_uniform(50.0, 1500.0)).apply(&mut low_band);
        add_scaled(&mut signal, random.draw_gain(0.0, 35.0), &low_band);
        Biquad::draw_equalizer(random, 10.0).apply(&mut signal);
    }
    set_level(&mut signal, 1.0);
    if random.draw_bool(0.15) {
        let hum_gain = random.draw_gain(-15.0, 5.0);
        let fundamental_hz = random.draw_log_uniform(50.0, 2000.0);
        let hum = generate_note(fundamental_hz, CALL_SAMPLES, 1.0, random);
        add_scaled(&mut signal, hum_gain, &hum);
    }
    signal
}

/// Returns synthetic music: one to four melodic or percussive tracks on a common beat.
pub fn generate_music(random: &mut Random) -> Vec<f32> {
    let mut signal = vec![0.0; CALL_SAMPLES];
    let beat_samples = random.draw_length(0.1, 0.6);
    for _track in 0..random.rng.usize(1..5) {
        let root_hz = random.draw_log_uniform(60.0, 1200.0);
        let note_probability = random.draw_uniform(0.3, 1.0);
        let is_percussive = random.draw_bool(0.2);
        let length = beat_samples * random.rng.usize(1..4);
        let gain = random.draw_gain(-12.0, 0.0);
        let decay = 1.0 - random.draw_log_uniform(1e-5, 1e-3);
        let notes = [(); 5].map(|()| {
            if is_percussive {
                generate_drum_hit(length, random)
            } else {
                let semitones = f32::from(random.rng.u8(..15));
                generate_note(root_hz * (semitones / 12.0).exp2(), length, decay, random)
            }
        });
        for start in (0..CALL_SAMPLES - length).step_by(beat_samples) {
            if random.draw_bool(note_probability) {
                let note = &notes[random.rng.usize(..notes.len())];
                add_scaled(&mut signal[start..][..length], gain, note);
            }
        }
    }
    set_level(&mut signal, 1.0);
    signal
}

/// Returns white noise with a hyperbolic decay.
fn generate_drum_hit(length: usize, random: &mut Random) -> Vec<f32> {
    let noise = random.generate_white_noise(length);
    noise
        .iter()
        .enumerate()
        .map(|(n, sample)| sample / (1.0 + 0.01 * n as f32))
        .collect()
}

/// Returns up to 10 harmonics of `fundamental_hz`, whose amplitudes are multiplied by `decay` at each sample.
fn generate_note(fundamental_hz: f32, length: usize, decay: f32, random: &mut Random) -> Vec<f32> {
    let mut signal = vec![0.0; length];
    let harmonics = (1..random.rng.u8(2..12)).map(f32::from);
    for harmonic in harmonics.filter(|harmonic| harmonic * fundamental_hz < 7500.0) {
        let rotation = Complex32::from_polar(decay, TAU * fundamental_hz * harmonic / RATE as f32);
        let mut phasor = Complex32::from(random.draw_uniform(0.2, 1.0) / harmonic);
        for sample in &mut signal {
            *sample += phasor.im;
            phasor *= rotation;
        }
    }
    apply_envelope(&mut signal, generate_fade(length, 80.0));
    signal
}

/// Returns a measured or synthetic room impulse response whose direct path arrives within about 1 ms. Its
/// reverberation is scaled by `reverb_gain` and by a random exponential decay.
pub fn generate_room_response(corpus: &Corpus, reverb_gain: f32, random: &mut Random) -> Vec<f32> {
    let measured = random
        .choose_item(&corpus.rooms)
        .filter(|_| random.draw_bool(0.7));
    let mut response = match measured {
        Some(measured) => align_and_resample_response(measured, random),
        None => synthesize_response(random),
    };
    // The time in which the added decay reaches −60 dB.
    let t60_s = if measured.is_some() {
        random.draw_log_uniform(0.3, 8.0)
    } else {
        random.draw_log_uniform(0.1, 0.9)
    };
    let decay = (-6.9 / (t60_s * RATE as f32)).exp();
    let envelope = std::iter::successors(Some(reverb_gain), |gain| Some(gain * decay));
    apply_envelope(&mut response[REVERB_START_SAMPLES..], envelope);
    response
}

/// Moves the peak of `measured` to the direct-path delay, and resamples it by a random ratio.
fn align_and_resample_response(measured: &[f32], random: &mut Random) -> Vec<f32> {
    let peak_index = (0..measured.len())
        .max_by(|&a, &b| measured[a].abs().total_cmp(&measured[b].abs()))
        .unwrap_or(0);
    let padded = [&[0.0; DIRECT_PATH_DELAY_SAMPLES], measured].concat();
    resample(
        &padded,
        peak_index,
        random.draw_log_uniform(0.8, 1.3),
        RESPONSE_SAMPLES,
    )
}

/// Returns a unit direct path with decaying early reflections, plus diffuse noise of constant level.
fn synthesize_response(random: &mut Random) -> Vec<f32> {
    let mut response = random.generate_white_noise(RESPONSE_SAMPLES);
    Biquad::low_pass(random.draw_log_uniform(2000.0, 7500.0)).apply(&mut response);
    let early_decay_samples = random.draw_log_uniform(2.0, 25.0);
    let diffuse_gain = random.draw_uniform(0.02, 0.08);
    let envelope = (0..RESPONSE_SAMPLES).map(|n| {
        let early_gain = n
            .checked_sub(DIRECT_PATH_DELAY_SAMPLES)
            .map_or(0.0, |lag| 0.5 * (-(lag as f32) / early_decay_samples).exp());
        diffuse_gain + early_gain
    });
    apply_envelope(&mut response, envelope);
    response[DIRECT_PATH_DELAY_SAMPLES] = 1.0;
    response
}
