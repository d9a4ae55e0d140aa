//! Synthetic non-speech signals: tones, whistling, laughter and keyboard clicks.
//! Each is one call long and has an active level of 1.

use std::f32::consts::TAU;
use std::iter::repeat_n;

use super::constants::{CALL_SAMPLES, RATE};
use super::corpus::Corpus;
use super::effects::{Biquad, apply_envelope, generate_fade, resample, set_level};
use super::random::Random;
use crate::kernel::level::energy;
use crate::kernel::vector::add_scaled;

/// One acoustic event, and the silence that follows it.
struct Event {
    samples: Vec<f32>,
    pause_samples: usize,
}

/// Fills a call with bursts of 1 to 13 events from `generate_event`, separated by random pauses.
fn generate_bursts(
    random: &mut Random,
    mut generate_event: impl FnMut(&mut Random) -> Event,
) -> Vec<f32> {
    let mut signal = Vec::new();
    let max_pause_s = random.draw_log_uniform(0.05, 3.0);
    while signal.len() < CALL_SAMPLES {
        for _ in 0..random.rng.usize(1..14) {
            let mut event = generate_event(random);
            let fade = generate_fade(event.samples.len(), random.draw_log_uniform(1.0, 150.0));
            apply_envelope(&mut event.samples, fade);
            signal.extend(event.samples);
            signal.extend(repeat_n(0.0, event.pause_samples));
        }
        signal.resize(signal.len() + random.draw_length(0.0, max_pause_s), 0.0);
    }
    signal.truncate(CALL_SAMPLES);
    set_level(&mut signal, 1.0);
    signal
}

/// Returns isolated chimes: decaying sinusoids of one pitch.
pub fn generate_chimes(random: &mut Random) -> Vec<f32> {
    let frequency_hz = random.draw_log_uniform(400.0, 2500.0);
    let decay_samples = random.draw_length(0.05, 0.3);
    let mut signal = vec![0.0; random.draw_length(0.0, 1.0)];
    while signal.len() < CALL_SAMPLES {
        let mut chime = generate_sinusoid(repeat_n(frequency_hz, 7 * decay_samples));
        apply_envelope(
            &mut chime,
            (0..).map(|n| (-n as f32 / decay_samples as f32).exp()),
        );
        signal.extend(chime);
        signal.resize(signal.len() + random.draw_length(0.3, 4.0), 0.0);
    }
    signal.truncate(CALL_SAMPLES);
    set_level(&mut signal, 1.0);
    signal
}

/// Returns a sinusoid with the given instantaneous frequency at each sample.
fn generate_sinusoid(frequencies_hz: impl Iterator<Item = f32>) -> Vec<f32> {
    let phases = frequencies_hz.scan(0.0_f32, |phase, frequency_hz| {
        *phase = (*phase + frequency_hz / RATE as f32).fract();
        Some(*phase)
    });
    phases.map(|phase| (TAU * phase).sin()).collect()
}

/// Returns beeps of one to three sinusoids, like DTMF, alarms and ring tones.
pub fn generate_tones(random: &mut Random) -> Vec<f32> {
    let tone_count = random.rng.usize(1..4);
    let duration_s = random.draw_log_uniform(0.05, 1.0);
    let min_frequency_hz = random.draw_log_uniform(300.0, 1500.0);
    let has_fixed_frequencies = random.draw_bool(0.3);
    let mut frequencies_hz: Vec<f32> = Vec::new();
    generate_bursts(random, |random| {
        if frequencies_hz.is_empty() || !has_fixed_frequencies {
            frequencies_hz = (0..tone_count)
                .map(|_| min_frequency_hz * random.draw_log_uniform(1.0, 2.6))
                .collect();
        }
        let mut samples = vec![0.0; random.draw_length(duration_s, 1.4 * duration_s)];
        for &frequency_hz in &frequencies_hz {
            let tone = generate_sinusoid(repeat_n(frequency_hz, samples.len()));
            add_scaled(&mut samples, random.draw_gain(-4.0, 0.0), &tone);
        }
        Event {
            samples,
            pause_samples: random.draw_length(0.03, duration_s.min(0.4) + 0.1),
        }
    })
}

/// Returns sinusoids with random frequency and amplitude modulation, plus breath noise.
pub fn generate_whistling(random: &mut Random) -> Vec<f32> {
    let min_pitch_hz = random.draw_log_uniform(700.0, 2000.0);
    generate_bursts(random, |random| {
        let length = random.draw_length(0.1, 0.9);
        let pitch_hz = min_pitch_hz * random.draw_log_uniform(1.0, 2.0);
        let knot_spacing = random.draw_length(0.05, 0.4);
        let depth = random.draw_log_uniform(0.005, 0.2);
        let vibrato = random.generate_modulation(length, knot_spacing);
        let mut samples =
            generate_sinusoid(vibrato.iter().map(|value| pitch_hz * (1.0 + depth * value)));
        let tremolo = random.generate_modulation(length, knot_spacing);
        apply_envelope(&mut samples, tremolo.iter().map(|value| 1.0 + 0.5 * value));
        let breath_gain = random.draw_gain(-45.0, -25.0);
        add_scaled(
            &mut samples,
            breath_gain,
            &random.generate_white_noise(length),
        );
        Event {
            samples,
            pause_samples: random.draw_length(0.0, 0.15),
        }
    })
}

/// Returns vowels of one talker, shifted up in pitch and mixed with breath noise, several times per second.
pub fn generate_laughter(corpus: &Corpus, random: &mut Random) -> Vec<f32> {
    let clip = random
        .choose_item(&corpus.speech)
        .map_or(&[][..], Vec::as_slice);
    let speed = random.draw_log_uniform(1.0, 1.6);
    let breath_gain = random.draw_gain(-25.0, -5.0);
    generate_bursts(random, |random| {
        let length = random.draw_length(0.07, 0.18);
        // The excerpt with the highest energy is probably a vowel.
        let excerpts =
            (0..4).map(|_| resample(clip, random.rng.usize(..=clip.len()), speed, length));
        let mut samples = excerpts
            .max_by(|a, b| energy(a).total_cmp(&energy(b)))
            .unwrap_or_default();
        set_level(&mut samples, 1.0);
        add_scaled(
            &mut samples,
            breath_gain,
            &random.generate_white_noise(length),
        );
        apply_envelope(
            &mut samples,
            (0..length).map(|n| 1.0 - n as f32 / length as f32),
        );
        Event {
            samples,
            pause_samples: random.draw_length(0.04, 0.12),
        }
    })
}

/// Returns keyboard clicks: filtered noise with an exponential decay.
pub fn generate_typing(random: &mut Random) -> Vec<f32> {
    const CLICK_SAMPLES: usize = 1200;
    let keyboard_filter = Biquad::draw_equalizer(random, 20.0);
    let decay_samples = random.draw_log_uniform(30.0, 400.0);
    generate_bursts(random, |random| {
        let mut samples = random.generate_white_noise(CLICK_SAMPLES);
        let gain = random.draw_gain(-10.0, 0.0);
        let envelope = (0..CLICK_SAMPLES).map(|n| gain * (-(n as f32) / decay_samples).exp());
        apply_envelope(&mut samples, envelope);
        keyboard_filter.apply(&mut samples);
        Biquad::draw_equalizer(random, 8.0).apply(&mut samples);
        Event {
            samples,
            pause_samples: random.draw_length(0.0, 0.2),
        }
    })
}
