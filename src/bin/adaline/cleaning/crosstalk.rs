//! `adaline crosstalk`: removes the other talkers from each microphone in one room.

use std::path::{Path, PathBuf};

use adaline::echo::recording::{Findings, Options, Table, Track};
use adaline::io::audio::{Reader, Seekable};
use adaline::{Error, Result};
use indicatif::ProgressBar;
use serde_json::Value;

use super::directory::{Batch, Layout};
use super::inputs::{make_seekable, open_readers};
use super::job::{Job, Outcome};
use super::output::Output;
use super::short_reference::{Durations, ShortReference, format_json};

/// Remove crosstalk between 2 to 16 microphones in one room
///
/// The tracks may come from separate recorders. The other talkers are subtracted, and nothing is gated. Each
/// output is sample-aligned with its input.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline crosstalk host.wav guest.wav -o host-clean.wav guest-clean.wav
  adaline crosstalk stereo.wav -o left-clean.wav right-clean.wav
  adaline crosstalk episodes -o cleaned-episodes")]
pub struct Args {
    /// One file per microphone, one file with a channel per microphone, or a directory with a subdirectory per episode
    #[arg(required = true, value_name = "MIC")]
    microphones: Vec<PathBuf>,
    /// One WAV or FLAC file per microphone, or a directory
    #[arg(short, long, num_args = 1.., required = true, value_name = "OUT")]
    output: Vec<PathBuf>,
    /// Maximum offset between the start times of the tracks, in either direction
    #[arg(long, value_name = "SECONDS", default_value_t = Options::default().max_offset_s)]
    max_offset: f64,
    /// Print the diagnosis of each track as JSON
    #[arg(long)]
    json: bool,
}

/// The result of cancelling one other microphone in a track.
struct PairResult {
    findings: Findings,
    short_reference: Option<ShortReference>,
}

pub fn run(args: Args) -> Result<()> {
    let process = |job: &Job, bar: &ProgressBar| remove_crosstalk(job, args.max_offset, bar);
    if let ([input_directory], [output_directory]) = (&args.microphones[..], &args.output[..])
        && input_directory.is_dir()
    {
        let batch = Batch {
            input_directory,
            output_directory,
            layout: Layout::Episodes,
            settings: format!("crosstalk {}", args.max_offset),
            model_path: None,
            as_json: args.json,
        };
        return batch.run(process);
    }
    let job = Job {
        inputs: args.microphones,
        outputs: args.output,
    };
    job.run_standalone(args.json, process)
}

fn remove_crosstalk(job: &Job, max_offset_s: f64, bar: &ProgressBar) -> Result<Outcome> {
    let readers = open_readers(&job.inputs)?;
    let track_count = job.outputs.len();
    check_microphone_count(&readers, track_count)?;
    let files = make_seekable(readers)?;
    let tracks: Vec<Seekable> = match &files[..] {
        [file] => (0..track_count)
            .map(|channel| file.pick(&[channel]))
            .collect(),
        files => files.to_vec(),
    };
    let mut outputs = job
        .outputs
        .iter()
        .zip(&tracks)
        .map(|(path, track)| {
            Output::create(path, track.format(), track.metadata(), bar, track_count)
        })
        .collect::<Result<Vec<_>>>()?;

    let microphones: Vec<&dyn Track> = tracks.iter().map(|track| track as _).collect();
    let canceller = Table::new(&microphones, max_offset_s)?;
    let get_input_path = |index: usize| &job.inputs[index.min(job.inputs.len() - 1)];
    let mut warnings: Vec<_> = files.iter().filter_map(Seekable::warning).collect();
    let mut track_results = Vec::new();
    for (index, output) in outputs.iter_mut().enumerate() {
        output.set_exact_frames(tracks[index].frames());
        let all_findings = canceller.clean(index, &mut |chunk| output.write_chunk(chunk))?;
        let other_indices = (0..track_count).filter(|&other| other != index);
        let mut pairs = Vec::new();
        for (other, findings) in other_indices.zip(all_findings) {
            let durations = Durations::from_tracks(&tracks[index], &tracks[other]);
            let short_reference = ShortReference::detect(durations, &findings);
            warnings.extend(
                short_reference.map(|short| {
                    short.format_warning(get_input_path(index), get_input_path(other))
                }),
            );
            pairs.push(PairResult {
                findings,
                short_reference,
            });
        }
        track_results.push(pairs);
    }
    for output in outputs {
        output.finish(&[], &Findings::default())?;
    }
    Ok(build_outcome(job, &track_results, warnings))
}

fn check_microphone_count(readers: &[Reader], output_count: usize) -> Result<()> {
    let count = match readers {
        [reader] => reader.format().channels,
        _ => readers.len(),
    };
    let max_count = Table::MAX_MICROPHONES;
    if count == 1 {
        Err(Error::file(
            readers[0].path(),
            "is not stereo; give the other microphones' files too",
        ))
    } else if count > max_count {
        Err(Error::Invalid(format!(
            "crosstalk takes up to {max_count} microphones, not {count}"
        )))
    } else if count != output_count {
        Err(Error::Invalid(format!(
            "{count} microphones need {count} outputs, not {output_count}"
        )))
    } else {
        Ok(())
    }
}

fn build_outcome(job: &Job, track_results: &[Vec<PairResult>], warnings: Vec<String>) -> Outcome {
    let lines: Vec<_> = job
        .outputs
        .iter()
        .zip(track_results)
        .map(|(path, pairs)| describe_track(path, pairs))
        .collect();
    Outcome {
        summary: lines.join("\n"),
        json: track_results
            .iter()
            .map(|pairs| serialize_track(pairs))
            .collect(),
        warnings,
        needs_review: track_results
            .iter()
            .flatten()
            .any(|pair| !pair.findings.stats.echo_found),
    }
}

/// Returns an object if there is one other microphone, and otherwise an array.
fn serialize_track(pairs: &[PairResult]) -> Value {
    let serialize_pair = |pair: &PairResult| format_json(&pair.findings, pair.short_reference);
    match pairs {
        [pair] => serialize_pair(pair),
        _ => pairs.iter().map(serialize_pair).collect(),
    }
}

fn describe_track(path: &Path, pairs: &[PairResult]) -> String {
    let removed_db: Vec<_> = pairs
        .iter()
        .filter(|pair| pair.findings.stats.echo_found)
        .map(|pair| format!("{:.0}", pair.findings.stats.removed_db))
        .collect();
    let decibels = removed_db.join(", ");
    let mut description = match (pairs.len(), removed_db.len()) {
        (1, 0) => "unchanged, since the other talker was not found in it".into(),
        (1, _) => format!("removed {decibels} dB of the other talker"),
        (_, 0) => "unchanged, since no other talker was found in it".into(),
        (other_count, found_count) => {
            format!("removed {decibels} dB of {found_count} of the {other_count} other talkers")
        }
    };
    let earliest_end_s = pairs
        .iter()
        .filter_map(|pair| Some(pair.short_reference?.end_s))
        .reduce(f64::min);
    if let Some(end_s) = earliest_end_s {
        description += &format!("; incomplete after {end_s:.1} s, where another track ends");
    }
    format!("{}: {description}", path.display())
}
