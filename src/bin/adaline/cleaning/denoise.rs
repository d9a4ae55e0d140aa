//! `adaline denoise`: suppresses background noise in a recording that has no render track.

use std::path::PathBuf;

use adaline::Result;
use adaline::atomic_file::check_outputs;
use adaline::echo::recording::Options;
use adaline::echo::{Config, Mode, Model};
use adaline::metrics::{energy, ratio_db};
use indicatif::ProgressBar;
use serde_json::json;

use super::channels::ChannelSelection;
use super::directory::{Batch, Layout};
use super::inputs::open_readers;
use super::job::{Job, Outcome};
use super::output::{LoudnessArgs, Output};
use super::streaming::process_stream;
use crate::canceller_args::GainArgs;

/// A recording needs review if its total energy is attenuated by more than this.
const MAX_ATTENUATION_DB: f64 = 10.0;

/// Remove background noise from a recording of speech
///
/// The output has the input's sample rate, channels, bit depth, timecode and length, and is sample-aligned with it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline denoise mic.wav -o clean.flac
  adaline denoise mic.wav -o clean.wav --max-attenuation 12 --loudness -16
  adaline denoise calls -o quiet")]
pub struct Args {
    /// The audio file, - for standard input, or a directory of recordings
    input: PathBuf,
    /// The WAV or FLAC file to write, - for standard output, or a directory
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Attenuate the noise by no more than this
    #[arg(long, value_name = "DB", allow_negative_numbers = true)]
    max_attenuation: Option<f32>,
    #[command(flatten)]
    gain: GainArgs,
    #[command(flatten)]
    loudness: LoudnessArgs,
    /// Denoiser or suppressor weights to use instead of the built-in denoiser
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    args.loudness.validate()?;
    let options = Options::from(args.gain.complete_config(Config {
        mode: Mode::Denoise,
        max_attenuation_db: args.max_attenuation,
        model: args.model.as_ref().map(Model::load).transpose()?,
        ..Config::new(16_000)
    })?);
    let process = |job: &Job, bar: &ProgressBar| suppress_noise(job, &options, &args.loudness, bar);
    if args.input.is_dir() {
        let batch = Batch {
            input_directory: &args.input,
            output_directory: &args.output,
            layout: Layout::SingleFiles,
            settings: format!("denoise {}", args.loudness.describe_levels(&options)),
            model_path: args.model.as_deref(),
            as_json: args.json,
        };
        return batch.run(process);
    }
    check_outputs(&[&args.output], args.model.as_deref().as_slice())?;
    let job = Job {
        inputs: vec![args.input.clone()],
        outputs: vec![args.output.clone()],
    };
    job.run_standalone(args.json, process)
}

fn suppress_noise(
    job: &Job,
    options: &Options,
    loudness: &LoudnessArgs,
    bar: &ProgressBar,
) -> Result<Outcome> {
    let mut readers = open_readers(&job.inputs)?;
    let format = readers[0].format();
    let mut output = Output::create(&job.outputs[0], format, readers[0].metadata(), bar, 1)?;
    output.set_loudness(loudness)?;
    output.set_estimated_frames(readers[0].frames());
    let selection = ChannelSelection {
        capture: (0..format.channels).collect(),
        render: Vec::new(),
    };
    let mut input_energy = 0.0;
    let mut output_energy = 0.0;
    let analysis = process_stream(&mut readers, &selection, options, &mut |chunk| {
        let chunk_energy = energy(chunk.microphone);
        if chunk_energy.is_finite() {
            input_energy += chunk_energy;
            output_energy += energy(chunk.clean);
        }
        output.write_chunk(chunk)
    })?;
    let loudness_warning = output.finish(&job.input_paths(), &analysis.findings)?;

    let attenuation_db = if input_energy > 0.0 {
        ratio_db(input_energy, output_energy).max(0.0)
    } else {
        0.0
    };
    // Gain control also attenuates loud speech.
    let needs_review =
        (attenuation_db > MAX_ATTENUATION_DB && !options.auto_gain) || input_energy == 0.0;
    let mut summary = format!("the overall level is {attenuation_db:.1} dB lower");
    if needs_review {
        summary += "; little or no speech was found";
    }
    Ok(Outcome {
        summary,
        json: json!({
            "lowered_db": attenuation_db,
            "invalid_samples": analysis.findings.stats.invalid_samples,
        }),
        warnings: readers[0]
            .warning()
            .into_iter()
            .chain(loudness_warning)
            .collect(),
        needs_review,
    })
}
