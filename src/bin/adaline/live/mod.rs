//! `adaline live`: echo cancellation on audio devices.

mod display;
pub mod terminal;

use std::io::{IsTerminal, Write, stdout};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use adaline::io::audio::Reader;
use adaline::io::live::{Live, Options, Output, Playback, Report};
use adaline::{Error, Result};
use cpal::Sample;
use display::Display;
use terminal::Interrupt;

use crate::canceller_args::CancellerArgs;
use crate::terminal::check_stdout_write;

const REFRESH_INTERVAL: Duration = Duration::from_millis(50);
/// Duration of the file that is read ahead of playout.
const READ_AHEAD_S: f64 = 3.0;
/// After a file has been played, time for its echo to arrive and decay.
const TAIL_S: f64 = 1.0;

/// Cancel the acoustic echo in a microphone in real time
///
/// With no options, this cancels the echo of all system audio in the default microphone, and publishes the
/// output as "Adaline microphone" (PulseAudio or PipeWire). Choose that in your meeting app. Ctrl-C ends it.
///
/// NAME is any part of a name or id from `adaline devices`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline live
  adaline live --set-default
  adaline live --microphone usb --speaker hdmi
  adaline live --output \"CABLE Input\"
  adaline live --play speech.wav --record test --linear
  adaline live --stdout --rate 16000 | recogniser")]
pub struct Args {
    /// The capture (near-end) device [default: the system's]
    #[arg(short, long, value_name = "NAME", visible_alias = "mic")]
    microphone: Option<String>,
    /// The render (far-end) device, whose echo is cancelled [default: the system's]
    #[arg(short, long, value_name = "NAME")]
    speaker: Option<String>,
    /// An input that carries the render signal, for systems without loopback recording
    #[arg(long, value_name = "NAME", conflicts_with_all = ["speaker", "play"])]
    reference: Option<String>,
    /// Write the output to this device instead of a virtual microphone
    #[arg(short, long, value_name = "NAME")]
    output: Option<String>,
    /// Make "Adaline microphone" the default input, and restore the previous one on exit
    #[arg(long, conflicts_with_all = ["output", "stdout"])]
    set_default: bool,
    /// Play this file and cancel its echo, then exit
    #[arg(long, value_name = "FILE")]
    play: Option<PathBuf>,
    /// Exit after this duration
    #[arg(long, value_name = "SECONDS", value_parser = parse_positive_seconds, allow_negative_numbers = true)]
    duration: Option<f64>,
    /// Write mic.wav, speaker.wav and clean.wav to this directory
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Write raw 16-bit little-endian mono to standard output instead of a virtual microphone
    #[arg(long)]
    stdout: bool,
    /// The sample rate of --stdout
    #[arg(long, value_name = "HZ", default_value_t = 16_000, requires = "stdout")]
    rate: u32,
    /// Print the statistics to standard output as a line of JSON, every second and at the end
    #[arg(long, conflicts_with = "stdout")]
    json: bool,
    #[command(flatten)]
    canceller: CancellerArgs,
}

fn parse_positive_seconds(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds: &f64| *seconds > 0.0)
        .ok_or("it must be a number of seconds above zero")
}

pub fn run(args: Args) -> Result<()> {
    if args.stdout && stdout().is_terminal() {
        return Err(Error::Invalid(
            "--stdout writes raw audio: pipe it to a program or a file".into(),
        ));
    }
    let interrupt = Interrupt::catch()?;
    let file = args.play.as_ref().map(Reader::open).transpose()?;
    let live = Arc::new(Live::start(&create_options(&args, file.as_ref())?)?);

    let mut display = Display::new();
    if let Some(warning) = file.as_ref().and_then(Reader::warning) {
        display.print_message(&warning);
    }

    // Pipes can block for ever, so each has a thread that the end of the run does not wait for.
    let mut player = file.map(|file| spawn_task(&live, move |live| play_file(file, live)));
    let mut writer = args.stdout.then(|| spawn_task(&live, write_raw));
    let mut next_json_s = 1.0;
    let mut outcome = Ok(());
    loop {
        let report = live.report();
        live.events()
            .for_each(|event| display.print_message(&event.to_string()));
        display.show(&report);
        if args.json && report.seconds >= next_json_s {
            next_json_s = report.seconds.floor() + 1.0;
            print_json(&report);
        }
        let player_result =
            take_result(&mut player).filter(|result| result.is_err() || args.duration.is_none());
        if let Some(result) = player_result.or(take_result(&mut writer)) {
            outcome = result;
            break;
        }
        if interrupt.is_requested()
            || args
                .duration
                .is_some_and(|duration| report.seconds >= duration)
        {
            break;
        }
        thread::sleep(REFRESH_INTERVAL);
    }

    let report = live.stop();
    // A reader that is keeping up gets the last of the audio.
    let stop_time = Instant::now();
    while writer.as_ref().is_some_and(|writer| !writer.is_finished())
        && stop_time.elapsed().as_secs() < 1
    {
        thread::sleep(REFRESH_INTERVAL / 10);
    }
    display.finish(&live.report());
    if args.json {
        print_json(&live.report());
    }
    outcome.and(report.map(drop))
}

fn create_options(args: &Args, file: Option<&Reader>) -> Result<Options> {
    Ok(Options {
        microphone: args.microphone.clone(),
        speaker: args.speaker.clone(),
        reference: args.reference.clone(),
        playback: file.map(Reader::format).map(|format| Playback {
            rate: format.rate,
            channels: format.channels,
        }),
        output: match &args.output {
            Some(name) => Output::Device(name.clone()),
            None if args.stdout => Output::Nowhere,
            None if file.is_some() || args.record.is_some() => Output::VirtualMicrophoneIfPossible,
            None => Output::VirtualMicrophone,
        },
        set_default: args.set_default,
        read_rate: args.stdout.then_some(args.rate),
        record: args.record.clone(),
        remember: dirs::cache_dir().map(|cache| cache.join("adaline")),
        canceller: args.canceller.create_config(48_000)?,
    })
}

type Task = JoinHandle<Result<()>>;

fn spawn_task(live: &Arc<Live>, task: impl FnOnce(&Live) -> Result<()> + Send + 'static) -> Task {
    let live = live.clone();
    thread::spawn(move || task(&live))
}

/// Joins `task` and returns its result, if it has finished.
fn take_result(task: &mut Option<Task>) -> Option<Result<()>> {
    let task = task.take_if(|task| task.is_finished())?;
    Some(
        task.join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
    )
}

fn play_file(mut file: Reader, live: &Live) -> Result<()> {
    let wait_until_queued = |seconds| {
        while live.queued_s() > seconds {
            thread::sleep(REFRESH_INTERVAL);
        }
    };
    let mut samples = vec![0.0; 1024 * file.format().channels];
    while let count @ 1.. = file.read(&mut samples)? {
        live.play(&samples[..count]);
        wait_until_queued(READ_AHEAD_S);
    }
    wait_until_queued(0.0);
    thread::sleep(Duration::from_secs_f64(TAIL_S));
    Ok(())
}

/// Copies the clean signal to standard output until the session or the pipe ends.
fn write_raw(live: &Live) -> Result<()> {
    let mut samples = [0.0; 160];
    while let count @ 1.. = live.read(&mut samples) {
        let bytes: Vec<u8> = samples[..count]
            .iter()
            .flat_map(|&sample| i16::from_sample(sample).to_le_bytes())
            .collect();
        let result = stdout().write_all(&bytes).and_then(|()| stdout().flush());
        if result.is_err() {
            return check_stdout_write(result);
        }
    }
    Ok(())
}

fn print_json(report: &Report) {
    _ = serde_json::to_string(report).map(|line| crate::terminal::print(&line, &[]));
}
