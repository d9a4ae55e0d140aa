//! A microphone, a speaker and an output on three clocks, which drive the real rings and engine as fast as
//! they will go.

use adaline::dsp::Resampler;
use adaline::echo::Config;
use adaline::io::live::Report;
use adaline::io::live::path::{
    DropoutCounters, Engine, InputProducer, Link, OutputConsumer, Playout, create_input_ring,
    create_output_ring,
};

use crate::common::{
    add_signals, convolve, generate_noise, generate_room_response, generate_speech,
};

/// The far end is a loop of this length.
const LOOP_S: f32 = 13.0;
/// The loops are held at this rate, where linear interpolation is exact enough.
const OVERSAMPLED_RATE: u32 = 384_000;
/// Callbacks are late by up to this much.
const JITTER_S: f64 = 0.002;

/// A simulated device.
#[derive(Clone, Copy)]
pub struct Clock {
    pub rate: u32,
    pub channels: usize,
    /// The clock offset in parts per million.
    pub ppm: f64,
    /// Each callback's length is drawn from this range.
    pub callback_ms: (f64, f64),
}

impl Clock {
    pub fn new(rate: u32, ppm: f64) -> Self {
        Self {
            rate,
            channels: 1,
            ppm,
            callback_ms: (10.0, 10.0),
        }
    }
}

struct Device {
    clock: Clock,
    frames_done: u64,
    /// The next callback.
    frames: usize,
    due_s: f64,
}

impl Device {
    fn time_s(&self, frame: u64) -> f64 {
        frame as f64 / (f64::from(self.clock.rate) * (1.0 + self.clock.ppm * 1e-6))
    }

    fn advance(&mut self, rng: &mut fastrand::Rng) {
        let (min_ms, max_ms) = self.clock.callback_ms;
        self.frames_done += self.frames as u64;
        self.frames =
            ((min_ms + (max_ms - min_ms) * rng.f64()) * 1e-3 * f64::from(self.clock.rate)) as usize;
        self.due_s = self
            .due_s
            .max(self.time_s(self.frames_done + self.frames as u64) + JITTER_S * rng.f64());
    }
}

pub struct Simulation {
    pub engine: Engine,
    pub config: Config,
    pub counters: DropoutCounters,
    pub now_s: f64,
    /// From the speaker track to its echo.
    pub room_delay_s: f64,
    /// While set, callbacks go on but the worker does not run.
    pub is_worker_stalled: bool,
    /// While set, the microphone's callbacks are lost.
    pub is_microphone_lost: bool,
    /// The energy that has come from the microphone, and that has gone to the output.
    energies: [f64; 2],
    /// Microphone, speaker and output.
    devices: [Device; 3],
    captures: [InputProducer; 2],
    render: OutputConsumer,
    /// One period of the echo and of the render signal.
    loops: [Vec<f32>; 2],
    buffer: Vec<f32>,
    rng: fastrand::Rng,
}

impl Simulation {
    pub fn new(config: &Config, microphone: Clock, speaker: Clock, output: Clock) -> Self {
        let counters = DropoutCounters::default();
        let mut engine = Engine::new(config, counters.clone()).unwrap();
        let (from_microphone, link) = create_input_ring(
            microphone.rate,
            config.microphone_rate,
            counters.microphone.clone(),
        );
        engine.connect(Link::Microphone(Box::new(link)));
        let (from_speaker, link) =
            create_input_ring(speaker.rate, config.speaker_rate, counters.speaker.clone());
        engine.connect(Link::Speaker(Box::new(link)));
        let (link, render) = create_output_ring(output.rate, counters.output.clone(), None);
        engine.connect(Link::Output(Box::new(Playout::new(
            config.microphone_rate,
            link,
            counters.output.clone(),
        ))));

        let far_end = generate_speech(8_000, LOOP_S, 1);
        let far_end = add_signals(&far_end, &generate_noise(far_end.len(), 0.005, 2)).repeat(3);
        let loops = [
            convolve(&far_end, &generate_room_response(8_000, 0.2, 3)),
            far_end,
        ]
        .map(|signal| {
            let mut fine = Vec::<f32>::new();
            Resampler::new(8_000, OVERSAMPLED_RATE).process(&signal, |run| fine.extend(run));
            let length = LOOP_S as usize * OVERSAMPLED_RATE as usize;
            fine[length..=2 * length].to_vec()
        });
        Self {
            engine,
            config: config.clone(),
            counters,
            now_s: 0.0,
            room_delay_s: 0.05,
            is_worker_stalled: false,
            is_microphone_lost: false,
            energies: [0.0; 2],
            devices: [microphone, speaker, output].map(|clock| Device {
                clock,
                frames_done: 0,
                frames: 0,
                due_s: 0.0,
            }),
            captures: [from_microphone, from_speaker],
            render,
            loops,
            buffer: Vec::with_capacity(1 << 20),
            rng: fastrand::Rng::with_seed(4),
        }
    }

    /// Runs on for `seconds` without allocating. Returns how far the output was below the microphone in that
    /// time, in decibels, and the report at its end.
    pub fn run(&mut self, seconds: f64) -> (f64, Report) {
        let end_s = self.now_s + seconds;
        while self.now_s < end_s {
            let next = (0..3)
                .min_by(|a, b| self.devices[*a].due_s.total_cmp(&self.devices[*b].due_s))
                .unwrap();
            self.now_s = self.devices[next].due_s;
            self.run_callback(next);
            self.devices[next].advance(&mut self.rng);
            while !self.is_worker_stalled && self.engine.step(self.now_s) {}
        }
        let [capture_energy, output_energy] = std::mem::take(&mut self.energies);
        (
            10.0 * (capture_energy / output_energy).log10(),
            self.engine.report(),
        )
    }

    fn run_callback(&mut self, index: usize) {
        let Self {
            devices,
            buffer,
            rng,
            ..
        } = self;
        let device = &devices[index];
        let channels = devices[index].clock.channels;
        buffer.resize(device.frames * channels, 0.0);
        if index == 2 {
            self.render.fill(buffer, channels, self.now_s);
        } else {
            // Both the render signal and its echo follow the speaker's clock.
            let source_rate = f64::from(OVERSAMPLED_RATE) * (1.0 + devices[1].clock.ppm * 1e-6);
            let signal = &self.loops[index];
            let (delay_s, noise_amplitude) = if index == 0 {
                (self.room_delay_s, 2e-4)
            } else {
                (0.0, 0.0)
            };
            let length = (signal.len() - 1) as f64;
            let step = device.time_s(1) * source_rate;
            let mut position =
                ((device.time_s(device.frames_done) - delay_s) * source_rate).rem_euclid(length);
            for frame in buffer.chunks_mut(channels) {
                let before = signal[position as usize];
                let after = signal[position as usize + 1];
                frame.fill(
                    before
                        + (after - before) * position.fract() as f32
                        + noise_amplitude * (rng.f32() - 0.5),
                );
                position += if position + step < length {
                    step
                } else {
                    step - length
                };
            }
            if index == 1 || !self.is_microphone_lost {
                self.captures[index].write(buffer, channels, self.now_s);
            }
        }
        if index != 1 {
            let energy: f32 = buffer
                .iter()
                .step_by(channels)
                .map(|sample| sample * sample)
                .sum();
            self.energies[index / 2] += f64::from(energy) / f64::from(device.clock.rate);
        }
    }
}
