//! Synthesizes one call with its ground truth: `capture = near_end + noise + echo`,
//! followed by the processing and clipping of a random capture device.

use super::codec;
use super::constants::{BLOCK_SAMPLES, CALL_SAMPLES};
use super::corpus::Corpus;
use super::echo_path::simulate_echo;
use super::effects::{
    self, Biquad, apply_envelope, apply_gain, convolve, measure_level, set_level,
};
use super::non_speech;
use super::random::Random;
use super::sources;
use super::spectral_effects::{NoiseGate, add_codec_noise, apply_spectral_gate};
use crate::kernel::level::{energy, peak};
use crate::kernel::vector::add_scaled;

pub struct Call {
    pub render: Vec<f32>,
    pub capture: Vec<f32>,
    /// The desired signal. Without echo, `capture` would be `near_end + noise`.
    pub near_end: Vec<f32>,
    pub noise: Vec<f32>,
    /// The speech or laughter in `near_end`, before capture processing: the source of the voice activity labels.
    pub speech: Vec<f32>,
    /// The nominal active level of `near_end`, even if it is silent. The loss is normalized by it.
    pub near_end_level: f32,
}

impl Call {
    pub fn synthesize(corpus: &Corpus, random: &mut Random) -> Self {
        let is_impaired = random.draw_bool(0.72);
        // A silent far end still sends its background noise, whose echo is usually inaudible.
        let is_far_end_silent = random.draw_bool(0.08);
        let scenario = Scenario::draw(is_impaired, is_far_end_silent, random);
        let mut near_end = NearEnd::generate(corpus, scenario.has_echo, random);
        if scenario.has_echo && random.draw_bool(if scenario.is_clipped { 0.4 } else { 0.14 }) {
            // Far-end single talk.
            near_end.speech.fill(0.0);
            near_end.signal.fill(0.0);
        }
        let far_end = match random
            .choose_item(&corpus.echoes)
            .filter(|_| random.draw_bool(0.5))
        {
            Some([render, capture]) => FarEnd::from_recording(render, capture, random),
            None => {
                let mut render = generate_render(corpus, is_far_end_silent, random);
                if random.draw_bool(if scenario.has_echo { 0.06 } else { 0.25 }) {
                    add_loopback(&mut render, &near_end.signal, random);
                }
                let echo = simulate_echo(&render, corpus, is_impaired, random);
                FarEnd { render, echo }
            }
        };
        let mut components = Components {
            render: far_end.render,
            echo: far_end.echo,
            near_end: near_end.signal,
            speech: near_end.speech,
            noise: generate_background_noise(corpus, random),
        };

        components.add_disturbances(&scenario, random);
        components.apply_microphone_effects(&scenario, random);

        let mut call = components.mix(scenario.echo_gain);
        if random.draw_bool(0.17) {
            let gate = NoiseGate::draw(&call.capture, random);
            call.process_capture(|signal| gate.apply(signal));
        }
        if random.draw_bool(0.12) {
            call.apply_agc(random);
        }
        if random.draw_bool(0.09) {
            call.apply_codec(random);
        }
        call.apply_capture_gain(scenario.is_clipped, random);
        quantize_to_16_bits(&mut call.render);
        quantize_to_16_bits(&mut call.capture);
        call
    }

    /// Applies `process` to the capture signal and to its ground-truth components.
    fn process_capture(&mut self, process: impl Fn(&mut [f32])) {
        process(&mut self.capture);
        process(&mut self.near_end);
        process(&mut self.noise);
    }

    /// Applies automatic gain control, with a make-up gain that approximately restores the near-end level.
    fn apply_agc(&mut self, random: &mut Random) {
        let gains = effects::compute_compressor_gains(&self.capture, random);
        let original_level = measure_level(&self.near_end);
        self.process_capture(|signal| apply_envelope(signal, gains.iter().copied()));
        let makeup_gain = (original_level + 0.1) / (measure_level(&self.near_end) + 0.1);
        self.process_capture(|signal| apply_gain(signal, makeup_gain));
    }

    /// Passes the capture signal through a telephone codec. Each component gets the coding error in proportion to
    /// its energy, so the error of an echo counts as echo.
    fn apply_codec(&mut self, random: &mut Random) {
        let decoded = codec::transcode(&self.capture, random);
        self.process_capture(|signal| signal.copy_from_slice(&codec::limit_band(signal)));
        let mut error = decoded.clone();
        add_scaled(&mut error, -1.0, &self.capture);
        for component in [&mut self.near_end, &mut self.noise] {
            let blocks = self
                .capture
                .chunks(BLOCK_SAMPLES)
                .zip(error.chunks(BLOCK_SAMPLES));
            for (block, (capture, error)) in component.chunks_mut(BLOCK_SAMPLES).zip(blocks) {
                let energy_ratio = energy(block) / (energy(capture) + 1e-20);
                add_scaled(block, energy_ratio.min(1.0), error);
            }
        }
        self.capture = decoded;
    }

    /// Scales the capture signal to a random peak. The echo may clip, but the near end and noise alone never do.
    fn apply_capture_gain(&mut self, is_clipped: bool, random: &mut Random) {
        let target_peak = if is_clipped {
            random.draw_gain(0.0, 22.0)
        } else {
            random.draw_gain(-32.0, 0.0)
        };
        let max_gain = 1.0 / (peak(&self.near_end) + peak(&self.noise));
        let gain = (target_peak / peak(&self.capture)).min(max_gain);
        self.process_capture(|signal| apply_gain(signal, gain));
        self.near_end_level *= gain;
        if is_clipped && random.draw_bool(0.5) {
            // Clipping early in the capture chain, followed by a high-pass filter and attenuation.
            self.capture
                .iter_mut()
                .for_each(|sample| *sample = sample.clamp(-1.0, 1.0));
            let filter = Biquad::high_pass(random.draw_log_uniform(40.0, 200.0));
            let output_gain = random.draw_gain(-12.0, -2.0);
            self.process_capture(|signal| {
                filter.apply(signal);
                apply_gain(signal, output_gain);
            });
            self.near_end_level *= output_gain;
        }
        apply_gain(&mut self.speech, self.near_end_level);
    }
}

/// The random conditions of one call.
struct Scenario {
    /// Whether the device has the impairments of real devices.
    is_impaired: bool,
    has_echo: bool,
    /// Whether the echo may clip the capture signal.
    is_clipped: bool,
    /// Whether the device is a laptop at full volume.
    is_full_volume: bool,
    /// Amplitude of the echo relative to the near end.
    echo_gain: f32,
}

impl Scenario {
    fn draw(is_impaired: bool, is_far_end_silent: bool, random: &mut Random) -> Self {
        let has_echo = random.draw_bool(if is_far_end_silent { 0.3 } else { 0.86 });
        let is_clipped = is_impaired && random.draw_bool(0.18);
        let is_full_volume = is_impaired && !is_far_end_silent && random.draw_bool(0.4);
        let gain = if is_clipped {
            random.draw_gain(3.0, 14.0) * random.draw_gain(-10.0, 12.0)
        } else if is_full_volume {
            random.draw_gain(0.0, 24.0)
        } else {
            random.draw_gain(-12.0, 8.0) * random.draw_gain(-10.0, 12.0)
        };
        Self {
            is_impaired,
            has_echo,
            is_clipped,
            is_full_volume,
            echo_gain: f32::from(has_echo) * gain,
        }
    }
}

/// The signals of a call before mixing. `echo` and `near_end` have a nominal active level of 1.
struct Components {
    render: Vec<f32>,
    echo: Vec<f32>,
    near_end: Vec<f32>,
    speech: Vec<f32>,
    noise: Vec<f32>,
}

impl Components {
    /// Adds a random subset of device noise, keyboard clicks, render dropouts, rumble and codec noise.
    fn add_disturbances(&mut self, scenario: &Scenario, random: &mut Random) {
        if scenario.is_full_volume && random.draw_bool(0.6) {
            let gain = (scenario.echo_gain * random.draw_gain(-50.0, -22.0)).min(0.6);
            add_scaled(
                &mut self.noise,
                gain,
                &sources::generate_stationary_noise(random),
            );
        }
        if random.draw_bool(0.06) {
            let gain = random.draw_gain(-25.0, 0.0);
            add_scaled(&mut self.noise, gain, &non_speech::generate_typing(random));
        }
        if random.draw_bool(0.06) {
            // Dropouts: blocks that the loudspeaker played are missing from the render signal.
            let dropout_probability = random.draw_log_uniform(0.005, 0.08);
            let dropout_samples = random.rng.usize(1..4) * BLOCK_SAMPLES;
            self.render
                .chunks_mut(dropout_samples)
                .filter(|_| random.draw_bool(dropout_probability))
                .for_each(|chunk| chunk.fill(0.0));
        }
        if random.draw_bool(0.1) {
            // Rumble from handling, wind or traffic.
            let mut rumble = sources::generate_stationary_noise(random);
            let filter = Biquad::low_pass(random.draw_log_uniform(30.0, 180.0));
            (0..2).for_each(|_| filter.apply(&mut rumble));
            set_level(&mut rumble, 1.0);
            add_scaled(&mut self.noise, random.draw_gain(-20.0, 5.0), &rumble);
        }
        if random.draw_bool(0.06) {
            let noise_gain = random.draw_gain(-16.0, -2.0);
            add_codec_noise(&mut self.near_end, noise_gain, random);
            add_codec_noise(&mut self.echo, noise_gain, random);
        }
        if scenario.is_clipped && random.draw_bool(0.5) {
            // A microphone gain high enough to clip also amplifies the self-noise.
            let gain = scenario.echo_gain * random.draw_gain(-45.0, -15.0);
            add_scaled(
                &mut self.noise,
                gain,
                &sources::generate_stationary_noise(random),
            );
        }
    }

    /// Randomly applies ducking and band limiting to every component of the capture signal.
    fn apply_microphone_effects(&mut self, scenario: &Scenario, random: &mut Random) {
        if scenario.is_impaired && random.draw_bool(0.15) {
            // The device ducks the microphone while the loudspeaker is active.
            let depth = random.draw_log_uniform(0.5, 6.0) * f32::from(scenario.has_echo);
            let envelope =
                effects::compute_envelope(&self.echo, random.draw_log_uniform(0.05, 0.5));
            for signal in [&mut self.near_end, &mut self.noise, &mut self.echo] {
                let gains = envelope
                    .iter()
                    .map(|level| 1.0 / (1.0 + depth * level.min(1.0)));
                apply_envelope(signal, gains);
            }
        }
        if random.draw_bool(0.2) {
            let filter = Biquad::low_pass(random.draw_uniform(3000.0, 7500.0));
            for signal in [&mut self.near_end, &mut self.noise, &mut self.echo] {
                (0..3).for_each(|_| filter.apply(signal));
            }
        }
    }

    fn mix(self, echo_gain: f32) -> Call {
        let mut capture = self.near_end.clone();
        add_scaled(&mut capture, 1.0, &self.noise);
        add_scaled(&mut capture, echo_gain, &self.echo);
        Call {
            render: self.render,
            capture,
            near_end: self.near_end,
            noise: self.noise,
            speech: self.speech,
            near_end_level: 1.0,
        }
    }
}

/// A render signal, and its echo at an active level of 1.
struct FarEnd {
    render: Vec<f32>,
    echo: Vec<f32>,
}

impl FarEnd {
    /// Takes a random segment of a recording of far-end single talk, zero-padded if it is shorter than a call.
    fn from_recording(render: &[f32], capture: &[f32], random: &mut Random) -> Self {
        let max_start = render.len().min(capture.len()).saturating_sub(CALL_SAMPLES);
        let start = random.rng.usize(..=max_start);
        let copy_segment = |signal: &[f32]| -> Vec<f32> {
            signal[start..]
                .iter()
                .copied()
                .chain(std::iter::repeat(0.0))
                .take(CALL_SAMPLES)
                .collect()
        };
        let mut echo = copy_segment(capture);
        set_level(&mut echo, 1.0);
        Self {
            render: copy_segment(render),
            echo,
        }
    }
}

struct NearEnd {
    /// Everything that the suppressor must preserve: speech, laughter, music, tones or whistling.
    signal: Vec<f32>,
    /// A copy of `signal` if it is speech or laughter, otherwise zeros.
    speech: Vec<f32>,
}

impl NearEnd {
    fn generate(corpus: &Corpus, has_echo: bool, random: &mut Random) -> Self {
        let start = match random.rng.u8(..100) {
            0..15 => 0,
            15..32 => random.draw_length(0.0, 1.0),
            _ => random.draw_length(0.0, 9.0),
        };
        let is_speech = random.draw_bool(if has_echo { 0.84 } else { 0.7 });
        let mut signal = match random.rng.u8(..100) {
            4.. if is_speech => sources::generate_speech(corpus, start, random),
            _ if is_speech => non_speech::generate_laughter(corpus, random),
            0..30 if !corpus.music.is_empty() => sources::draw_excerpt(&corpus.music, random),
            0..50 => sources::generate_music(random),
            50..82 => non_speech::generate_tones(random),
            _ => non_speech::generate_whistling(random),
        };
        signal[..start].fill(0.0);
        if random.draw_bool(0.55) {
            let reverb_gain = random.draw_gain(-12.0, 3.0);
            signal = convolve(
                &signal,
                &sources::generate_room_response(corpus, reverb_gain, random),
            );
        }
        if random.draw_bool(0.1) {
            apply_spectral_gate(&mut signal, random);
        }
        set_level(&mut signal, 1.0);
        let speech = if is_speech {
            signal.clone()
        } else {
            vec![0.0; CALL_SAMPLES]
        };
        Self { signal, speech }
    }
}

/// Adds `near_end` to `render`, as a far end does that returns it.
fn add_loopback(render: &mut [f32], near_end: &[f32], random: &mut Random) {
    let delay_samples = random.draw_length(0.005, 0.6);
    let gain = measure_level(render) * random.draw_gain(-25.0, 0.0);
    add_scaled(
        &mut render[delay_samples..],
        gain,
        &near_end[..CALL_SAMPLES - delay_samples],
    );
}

/// Clips `signal` to full scale and rounds it to 16-bit resolution.
fn quantize_to_16_bits(signal: &mut [f32]) {
    // Between 256 and 512, consecutive floats are 2⁻¹⁵ apart.
    const ROUNDING_OFFSET: f32 = 384.0;
    for sample in signal {
        *sample = (sample.clamp(-1.0, 1.0) + ROUNDING_OFFSET) - ROUNDING_OFFSET;
    }
}

/// Returns a 16-bit render signal. If `is_silent`, it contains only noise.
fn generate_render(corpus: &Corpus, is_silent: bool, random: &mut Random) -> Vec<f32> {
    let mut signal = match random.rng.u8(..100) {
        0..8 if !corpus.music.is_empty() => sources::draw_excerpt(&corpus.music, random),
        0..15 => sources::generate_music(random),
        15..20 => sources::draw_excerpt(&corpus.noise, random),
        20..27 => {
            // A ringback tone or chimes, followed by speech.
            let speech_start = random.draw_length(1.0, 7.0);
            let tones = if random.draw_bool(0.5) {
                non_speech::generate_tones(random)
            } else {
                non_speech::generate_chimes(random)
            };
            let speech = sources::generate_speech(corpus, speech_start, random);
            [&tones[..speech_start], &speech[speech_start..]].concat()
        }
        _ => {
            let start = if random.draw_bool(0.5) {
                0
            } else {
                random.draw_length(0.0, 3.0)
            };
            sources::generate_speech(corpus, start, random)
        }
    };
    if random.draw_bool(0.25) {
        let reverb_gain = random.draw_gain(-15.0, 0.0);
        signal = convolve(
            &signal,
            &sources::generate_room_response(corpus, reverb_gain, random),
        );
        set_level(&mut signal, 1.0);
    }

    if is_silent {
        signal = sources::draw_excerpt(&corpus.noise, random);
        apply_gain(&mut signal, f32::from(random.draw_bool(0.3)));
    }
    if is_silent || random.draw_bool(0.6) {
        let gain = random.draw_gain(-5.0, 10.0);
        add_scaled(
            &mut signal,
            gain,
            &generate_background_noise(corpus, random),
        );
    }
    if random.draw_bool(0.18) {
        // A noisy far end, whose echo never pauses.
        let noise = if random.draw_bool(0.5) {
            sources::draw_excerpt(&corpus.noise, random)
        } else {
            sources::generate_stationary_noise(random)
        };
        add_scaled(&mut signal, random.draw_gain(-30.0, -8.0), &noise);
    }
    if random.draw_bool(0.15) {
        apply_spectral_gate(&mut signal, random);
    }
    let gain = if random.draw_bool(0.12) {
        random.draw_gain(-60.0, -35.0)
    } else {
        random.draw_gain(-36.0, -12.0)
    };
    apply_gain(&mut signal, gain);
    quantize_to_16_bits(&mut signal);
    signal
}

/// Returns noise with an SNR of 8 to 65 dB relative to an active level of 1.
fn generate_background_noise(corpus: &Corpus, random: &mut Random) -> Vec<f32> {
    let mut noise = sources::generate_stationary_noise(random);
    set_level(&mut noise, random.draw_gain(-65.0, -25.0));
    if random.draw_bool(0.4) {
        let second_noise = if random.draw_bool(0.7) {
            sources::draw_excerpt(&corpus.noise, random)
        } else {
            sources::generate_stationary_noise(random)
        };
        add_scaled(&mut noise, random.draw_gain(-42.0, -8.0), &second_noise);
    }
    noise
}
