//! Runs signals through the streaming and whole-file interfaces.

use adaline::EchoCanceller;
use adaline::echo::recording::{self, Findings, Options, Samples};
use adaline::echo::{Config, Mode, Stats};

use crate::signals::RATE;

/// The result of a live call. `output` is aligned with the capture signal.
pub struct CallResult {
    pub output: Vec<f32>,
    pub stats: Stats,
}

/// The result of a function in `recording`. `output` is aligned with the capture signal.
pub struct RecordingResult {
    pub output: Vec<f32>,
    pub findings: Findings,
}

#[derive(Clone, Copy, Debug)]
pub enum Interface {
    Streaming,
    WholeFile,
}

pub const INTERFACES: [Interface; 2] = [Interface::Streaming, Interface::WholeFile];

pub fn create_config(rate: u32, mode: Mode) -> Config {
    Config {
        mode,
        ..Config::new(rate)
    }
}

pub fn create_linear_config() -> Config {
    create_config(RATE, Mode::Linear)
}

pub fn create_linear_canceller() -> EchoCanceller {
    EchoCanceller::with_config(&create_linear_config()).unwrap()
}

pub fn create_options(mode: Mode) -> Options {
    Options {
        mode,
        ..Options::default()
    }
}

/// Returns the message with which `EchoCanceller::with_config` rejects `config`.
#[track_caller]
pub fn get_config_error(config: &Config) -> String {
    let error = EchoCanceller::with_config(config).err();
    error.expect("invalid config was accepted").to_string()
}

/// Calls `play` and `process` on 10 ms chunks, and compensates the output for the latency.
pub fn run_call(config: &Config, capture: &[f32], render: &[f32]) -> CallResult {
    let mut canceller = EchoCanceller::with_config(config).unwrap();
    let latency_samples = canceller.latency_samples();
    let chunk_samples = config.microphone_rate as usize / 100;
    let mut output = [capture, &vec![0.0; latency_samples]].concat();
    let mut render_index = 0;
    for (chunk_index, chunk) in output.chunks_mut(chunk_samples).enumerate() {
        let capture_end = (chunk_index + 1) * chunk_samples;
        let render_frames =
            (capture_end * config.speaker_rate as usize).div_ceil(config.microphone_rate as usize);
        let render_end = render.len().min(render_frames * config.speaker_channels);
        render_index += canceller.play(&render[render_index..render_end]);
        canceller.process(chunk);
    }
    CallResult {
        output: output.split_off(latency_samples),
        stats: canceller.stats(),
    }
}

/// Calls [`run_call`] with `Mode::Linear` at [`RATE`].
pub fn run_linear_call(capture: &[f32], render: &[f32]) -> CallResult {
    run_call(&create_linear_config(), capture, render)
}

/// Cancels the echo in a mono recording at [`RATE`].
pub fn run_recording(
    interface: Interface,
    mode: Mode,
    capture: &[f32],
    render: &[f32],
) -> RecordingResult {
    let cancel_echo = match interface {
        Interface::Streaming => recording::cancel_streaming,
        Interface::WholeFile => recording::cancel,
    };
    let capture = Samples::mono(capture, RATE);
    let render = Samples::mono(render, RATE);
    let (output, findings) = cancel_echo(capture, render, &create_options(mode)).unwrap();
    RecordingResult { output, findings }
}
