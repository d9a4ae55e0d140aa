//! `adaline train-suppressor`: trains or fine-tunes the residual echo suppressor on directories of audio files,
//! with periodic checkpoints.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use adaline::Result;
use adaline::atomic_file::{AtomicFile, check_outputs};
use adaline::dsp::Resampler;
use adaline::echo::training::{Corpus, RATE, Schedule, Trainer};
use adaline::io::audio;
use adaline::weights::file::WeightFile;
use rayon::prelude::*;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);

/// Train the echo suppressor, or fine-tune it to one device
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline train-suppressor --speech speech --rooms rooms --noise noise --music music -o new.weights
  adaline train-suppressor --speech speech --recording my-laptop --fine-tune \\
    --steps 2000 -o laptop.weights

An interrupted run resumes from MODEL.checkpoint when the command is repeated.")]
pub struct Args {
    /// Directories of clean speech
    #[arg(long, value_name = "DIRECTORY", required = true, num_args = 1..)]
    speech: Vec<PathBuf>,
    /// Directories of room impulse responses
    #[arg(long, value_name = "DIRECTORY", num_args = 1..)]
    rooms: Vec<PathBuf>,
    /// Directories of background noise
    #[arg(long, value_name = "DIRECTORY", num_args = 1..)]
    noise: Vec<PathBuf>,
    /// Directories of music
    #[arg(long, value_name = "DIRECTORY", num_args = 1..)]
    music: Vec<PathBuf>,
    /// Directories from `adaline live --record`, recorded without near-end speech
    #[arg(long, value_name = "DIRECTORY", num_args = 1..)]
    recording: Vec<PathBuf>,
    /// Path of the output model
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// Start from the built-in model, or from MODEL, instead of from random weights
    #[arg(long, value_name = "MODEL")]
    fine_tune: Option<Option<PathBuf>>,
    /// Weight of the initial model when it is averaged with the fine-tuned one at the end
    #[arg(long, value_name = "PERCENT", default_value_t = 0, requires = "fine_tune", value_parser = clap::value_parser!(u8).range(..=100))]
    keep: u8,
    /// Number of optimizer steps
    #[arg(long, default_value_t = 40_000)]
    steps: u64,
    /// Batch size in calls, at most 256; each call needs 60 MB
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=256))]
    batch: u16,
    /// Peak learning rate [default: 0.003, or 0.0005 when fine-tuning]
    #[arg(long)]
    learning_rate: Option<f32>,
    /// Random seed of the initial weights and of call synthesis
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(args: Args) -> Result<()> {
    let checkpoint = args.output.with_added_extension("checkpoint");
    let input_paths: Vec<&Path> = args
        .fine_tune
        .iter()
        .flatten()
        .map(PathBuf::as_path)
        .collect();
    check_outputs(&[&args.output, &checkpoint], &input_paths)?;
    // Fail now, not after hours of training, if the output directory is not writable.
    drop(AtomicFile::create(&args.output)?);

    let schedule = Schedule {
        steps: args.steps,
        calls: NonZero::new(args.batch.into()).unwrap_or(NonZero::<usize>::MIN),
        learning_rate: args.learning_rate.unwrap_or(if args.fine_tune.is_some() {
            5e-4
        } else {
            3e-3
        }),
        seed: args.seed,
    };
    let mut trainer = Trainer::new(read_corpus(&args)?, schedule)?;
    if checkpoint.exists() {
        trainer.resume(&WeightFile::load(&checkpoint)?)?;
        eprintln!(
            "resuming from step {} of {}",
            trainer.steps(),
            checkpoint.display()
        );
    } else if let Some(model) = &args.fine_tune {
        trainer.start_from(model.as_ref().map(WeightFile::load).transpose()?.as_ref())?;
    }

    let bar = crate::progress::create_bar(args.steps).with_position(trainer.steps());
    while trainer.steps() < args.steps {
        let start_time = Instant::now();
        let mut losses = Vec::new();
        while trainer.steps() < args.steps && start_time.elapsed() < CHECKPOINT_INTERVAL {
            losses.push(trainer.step());
            bar.inc(1);
        }
        trainer.checkpoint()?.save(&checkpoint)?;
        let loss = losses.iter().sum::<f32>() / losses.len() as f32;
        bar.suspend(|| eprintln!("step {} of {}: loss {loss:.4}", trainer.steps(), args.steps));
    }
    if let Some(model) = &args.fine_tune {
        trainer.move_back_to(
            model.as_ref().map(WeightFile::load).transpose()?.as_ref(),
            f32::from(args.keep) / 100.0,
        )?;
    }
    trainer.model()?.save(&args.output)?;
    // A run of zero steps writes no checkpoint.
    let _ = std::fs::remove_file(&checkpoint);
    Ok(())
}

fn read_corpus(args: &Args) -> Result<Corpus> {
    let read_recording = |directory: &PathBuf| {
        Ok([
            read_first_channel(&directory.join("speaker.wav"))?,
            read_first_channel(&directory.join("mic.wav"))?,
        ])
    };
    Ok(Corpus {
        speech: read_directories(&args.speech)?,
        rooms: read_directories(&args.rooms)?,
        noise: read_directories(&args.noise)?,
        music: read_directories(&args.music)?,
        echoes: args
            .recording
            .iter()
            .map(read_recording)
            .collect::<Result<_>>()?,
    })
}

fn read_directories(directories: &[PathBuf]) -> Result<Vec<Vec<f32>>> {
    let paths = directories
        .iter()
        .map(|directory| crate::audio_files::find_audio_files(directory))
        .collect::<Result<Vec<_>>>()?
        .concat();
    paths
        .par_iter()
        .map(|path| read_first_channel(path))
        .collect()
}

/// Reads the first channel, resampled to the training rate. A downmix of a multichannel impulse response would not
/// be the response of any real room.
fn read_first_channel(path: &Path) -> Result<Vec<f32>> {
    let input = audio::read(path)?;
    let mut samples = Vec::new();
    Resampler::new(input.format.rate, RATE)
        .process(&input.channel(0), |chunk| samples.extend(chunk));
    Ok(samples)
}
