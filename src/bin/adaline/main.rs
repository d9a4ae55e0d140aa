//! The command line. Each subcommand has a module that parses its arguments, calls the library and prints a report.

mod allocator;
mod apply;
mod audio_files;
mod beamform;
mod canceller_args;
mod cleaning;
mod completions;
mod demo;
#[cfg(feature = "live")]
mod devices;
#[cfg(feature = "live")]
mod live;
mod predict;
mod progress;
mod reproduce;
mod signals;
mod tables;
mod terminal;
mod train;
mod train_suppressor;

use std::process::ExitCode;

use clap::Parser;
use cleaning::{cancel, crosstalk, denoise};

/// Acoustic echo canceller and adaptive filters: echo, noise, crosstalk and hum removal, linear prediction, system
/// identification and beamforming
#[derive(Parser)]
#[command(
    name = "adaline",
    version,
    after_help = "Examples:
  adaline cancel mic.wav speaker.wav -o clean.wav
  adaline predict mic.wav --residual -o no-hum.wav
  adaline live
  adaline demo"
)]
enum Command {
    Cancel(cancel::Args),
    Crosstalk(crosstalk::Args),
    Denoise(denoise::Args),
    #[cfg(feature = "live")]
    Live(live::Args),
    #[cfg(feature = "live")]
    Devices(devices::Args),
    Predict(predict::Args),
    Reproduce(reproduce::Args),
    Beamform(beamform::Args),
    Train(train::Args),
    Apply(apply::Args),
    TrainSuppressor(train_suppressor::Args),
    Demo(demo::Args),
    Completions(completions::Args),
}

impl Command {
    /// Whether Ctrl-C is how the command normally ends.
    fn handles_interrupts(&self) -> bool {
        match self {
            #[cfg(feature = "live")]
            Self::Live(_) => true,
            Self::Predict(args) => args.live,
            _ => false,
        }
    }
}

fn main() -> ExitCode {
    let outcome = match Command::try_parse() {
        Ok(command) => run_command(command),
        Err(usage_error) if usage_error.use_stderr() => usage_error.exit(),
        Err(help) => terminal::check_stdout_write(help.print()),
    };
    match outcome.and_then(|()| terminal::check_printed_lines()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::warn(&error.to_string());
            ExitCode::FAILURE
        }
    }
}

fn run_command(command: Command) -> adaline::Result<()> {
    if !command.handles_interrupts() {
        // Without a handler, Ctrl-C would only leave a temporary file behind.
        let _ = terminal::set_interrupt_handler(|| adaline::atomic_file::discard_and_exit(130));
    }
    match command {
        Command::Cancel(args) => cancel::run(args),
        Command::Crosstalk(args) => crosstalk::run(args),
        Command::Denoise(args) => denoise::run(args),
        #[cfg(feature = "live")]
        Command::Live(args) => live::run(args),
        #[cfg(feature = "live")]
        Command::Devices(args) => devices::run(args),
        Command::Predict(args) => predict::run(args),
        Command::Reproduce(args) => reproduce::run(args),
        Command::Beamform(args) => beamform::run(args),
        Command::Train(args) => train::run(args),
        Command::Apply(args) => apply::run(args),
        Command::TrainSuppressor(args) => train_suppressor::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Completions(args) => completions::run(args),
    }
}
