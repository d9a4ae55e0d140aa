//! `adaline cancel`: removes a speaker's echo from a microphone recording.

use std::path::PathBuf;

use adaline::atomic_file::check_outputs;
use adaline::echo::Status;
use adaline::echo::recording::{self, Options, Track};
use adaline::io::audio::{Format, Reader, Seekable};
use adaline::{Error, Result};
use indicatif::ProgressBar;

use super::channels::{ChannelArgs, ChannelSelection};
use super::directory::{Batch, Layout};
use super::inputs::{make_seekable, open_readers};
use super::job::{Job, Outcome};
use super::output::{LoudnessArgs, Output};
use super::short_reference::{Durations, ShortReference, format_json, format_summary};
use super::streaming::{Analysis, process_stream};
use crate::canceller_args::CancellerArgs;

/// A recording needs review if its ERLE is lower than this.
const MIN_REMOVED_DB: f32 = 15.0;
/// A recording needs review if cancellation failed for longer than this.
const MAX_FAILED_S: f32 = 1.0;

/// Remove a speaker's echo from a microphone recording
///
/// The tracks may have different start times and clock rates. They may be in any common format, at any sample
/// rates from 8 to 96 kHz. The output has the microphone's sample rate, channels, bit depth, timecode and length,
/// and is sample-aligned with it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline cancel mic.wav speaker.wav -o clean.wav
  adaline cancel mic.flac guest.mp3 -o clean.flac --linear --report report.html
  adaline cancel call.wav --mic-channels 1 --speaker-channels 2 -o clean.wav
  adaline cancel screen.mkv#1 screen.mkv#2 -o clean.wav
  adaline cancel calls -o cleaned")]
pub struct Args {
    /// The microphone (capture) file, - for standard input, or a directory of recordings
    microphone: PathBuf,
    /// The speaker (reference) file or directory; omit it if the first argument contains both tracks
    speaker: Option<PathBuf>,
    /// The WAV or FLAC file to write, - for standard output, or a directory
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    channels: ChannelArgs,
    #[command(flatten)]
    canceller: CancellerArgs,
    #[command(flatten)]
    loudness: LoudnessArgs,
    /// Process causally, as in a live call, with at most 20 ms of lookahead
    #[arg(long)]
    streaming: bool,
    /// Maximum offset between the start times of the tracks, in either direction
    #[arg(long, value_name = "SECONDS", default_value_t = Options::default().max_offset_s, conflicts_with = "streaming")]
    max_offset: f64,
    /// Write an HTML report with input and output audio, charts and the diagnosis
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print the diagnosis as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    args.loudness.validate()?;
    let options = Options {
        max_offset_s: args.max_offset,
        ..args.canceller.create_config(16_000)?.into()
    };
    let process = |job: &Job, bar: &ProgressBar| cancel_echo(job, &args, &options, bar);
    if args.microphone.is_dir() {
        return configure_batch(&args, &options)?.run(process);
    }
    let job = Job {
        inputs: [&args.microphone]
            .into_iter()
            .chain(&args.speaker)
            .cloned()
            .collect(),
        outputs: [&args.output]
            .into_iter()
            .chain(&args.report)
            .cloned()
            .collect(),
    };
    check_outputs(
        &job.output_paths(),
        args.canceller.model.as_deref().as_slice(),
    )?;
    job.run_standalone(args.json, process)
}

fn configure_batch<'a>(args: &'a Args, options: &Options) -> Result<Batch<'a>> {
    if args.report.is_some() {
        return Err(Error::Invalid(
            "--report is for one recording, not a directory".into(),
        ));
    }
    let layout = match &args.speaker {
        Some(render_directory) if !render_directory.is_dir() => {
            return Err(Error::file(
                render_directory,
                "must be a directory, because the microphone argument is one",
            ));
        }
        Some(render_directory) => Layout::ParallelDirectories { render_directory },
        None if args.channels.is_specified() => Layout::SingleFiles,
        None => Layout::NamedPairs,
    };
    Ok(Batch {
        input_directory: &args.microphone,
        output_directory: &args.output,
        layout,
        settings: format!(
            "cancel {:?} {} {} {:?} {}",
            options.mode,
            args.streaming,
            args.max_offset,
            args.channels,
            args.loudness.describe_levels(options)
        ),
        model_path: args.canceller.model.as_deref(),
        as_json: args.json,
    })
}

fn cancel_echo(job: &Job, args: &Args, options: &Options, bar: &ProgressBar) -> Result<Outcome> {
    let mut readers = open_readers(&job.inputs)?;
    let selection = args.channels.select_channels(&readers)?;
    let capture_path = readers[0].path().to_owned();
    let render_path = readers[readers.len() - 1].path().to_owned();
    let format = Format {
        channels: selection.capture.len(),
        ..readers[0].format()
    };
    let mut output = Output::create(&job.outputs[0], format, readers[0].metadata(), bar, 1)?;
    output.set_loudness(&args.loudness)?;
    if let Some(report_path) = &args.report {
        output.attach_report(report_path)?;
    }

    let mut warnings = Vec::new();
    let Analysis {
        findings,
        durations,
    } = if args.streaming {
        output.set_estimated_frames(readers[0].frames());
        let analysis = process_stream(&mut readers, &selection, options, &mut |chunk| {
            output.write_chunk(chunk)
        })?;
        warnings.extend(readers.iter().filter_map(Reader::warning));
        analysis
    } else {
        let files = make_seekable(readers)?;
        warnings.extend(files.iter().filter_map(Seekable::warning));
        process_offline(&files, &selection, options, &mut output)?
    };
    warnings.extend(output.finish(&job.input_paths(), &findings)?);

    let short_reference = ShortReference::detect(durations, &findings);
    warnings.dedup();
    warnings.extend(short_reference.map(|short| short.format_warning(&capture_path, &render_path)));
    let stats = findings.stats;
    Ok(Outcome {
        summary: format_summary(&findings, short_reference),
        json: format_json(&findings, short_reference),
        warnings,
        needs_review: stats.status != Status::Cancelling
            || stats.removed_db < MIN_REMOVED_DB
            || stats.failed_s > MAX_FAILED_S,
    })
}

fn process_offline(
    files: &[Seekable],
    selection: &ChannelSelection,
    options: &Options,
    output: &mut Output,
) -> Result<Analysis> {
    let capture = files[0].pick(&selection.capture);
    let render = files[files.len() - 1].pick(&selection.render);
    output.set_exact_frames(capture.frames());
    Ok(Analysis {
        findings: recording::cancel_tracks(&capture, &render, options, &mut |chunk| {
            output.write_chunk(chunk)
        })?,
        durations: Durations::from_tracks(&capture, &render),
    })
}
