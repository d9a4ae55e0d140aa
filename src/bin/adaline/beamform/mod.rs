//! `adaline beamform`: extracts one talker from a microphone array recording.

mod layout;
mod plot;

use std::path::PathBuf;

use adaline::beamform::{Aim, Beamformer};
use adaline::{Error, Result};
use layout::Layout;
use plot::DoaTrack;
pub use plot::create_figure;
use serde_json::json;

use crate::progress;
use crate::signals::{Report, Reporting, Signals, Source};

/// The duration of the warm-up, which is about the time constant of the covariance estimates.
const WARM_UP_S: usize = 5;
/// The rate at which the steering azimuth is recorded.
const TRACK_RATE_HZ: usize = 4;

/// Extract a talker from a microphone array recording (MVDR beamforming with DOA tracking)
#[derive(clap::Args)]
#[command(
    after_help = "A direction is an azimuth in degrees, anticlockwise from the x axis, so 90 is broadside to a linear array.

Examples:
  adaline beamform kinect.wav --positions -0.113,0.036,0.076,0.113 -o talker.wav --plot beam.png
  adaline beamform table.wav --circle 0.05 --direction 120 -o talker.wav
  adaline beamform corner.wav --positions \"0,0 0.1,0 0,0.1\" --json"
)]
pub struct Args {
    /// An audio file with one channel per microphone, or a table with one column per microphone
    input: PathBuf,
    /// Output file, as .wav, .flac or .csv
    #[arg(short, long)]
    output: Option<PathBuf>,
    #[command(flatten)]
    layout: Layout,
    /// Track the talker within 15° of this azimuth [default: the most active talker]
    #[arg(short, long, value_name = "DEGREES", allow_negative_numbers = true)]
    direction: Option<f64>,
    /// Steer to --direction without tracking
    #[arg(long, requires = "direction")]
    fixed: bool,
    /// Use delay-and-sum beamforming, without adaptive nulls
    #[arg(long)]
    delay_and_sum: bool,
    /// Columns or channels to use, in the order of the positions [default: all]
    #[arg(long, visible_alias = "channels", value_delimiter = ',')]
    columns: Vec<String>,
    /// Sample rate of a table
    #[arg(long, value_name = "HZ")]
    rate: Option<u32>,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: Args) -> Result<()> {
    let inputs: Vec<_> = [args.input.as_path()]
        .into_iter()
        .chain(args.layout.get_table_path())
        .collect();
    args.reporting.check(&[&args.output], &inputs)?;
    let mut source = Source::open(&args.input, &args.columns, args.rate)?;
    let rate = source
        .rate
        .ok_or_else(|| Error::file(&source.path, "is a table, so it needs --rate"))?;
    if source.names.len() < 2 {
        return Err(Error::file(
            &source.path,
            "has one channel, and an array needs one for each microphone",
        ));
    }
    let array = args.layout.build_array(source.names.len())?;
    let aim = args
        .direction
        .map_or(Aim::Find, if args.fixed { Aim::Fixed } else { Aim::Follow });
    let mut beamformer = Beamformer::new(array.clone(), rate, aim)?;
    if args.delay_and_sum {
        beamformer = beamformer.delay_and_sum();
    }
    let (output, track) = process_source(&mut beamformer, &mut source, rate)?;

    if let Some(path) = &args.output {
        let names = vec!["talker".into()];
        Signals {
            names,
            channels: vec![output],
            offsets: vec![source.offsets.iter().sum::<f64>() / source.offsets.len() as f64],
            rate: Some(rate),
            encoding: source.encoding,
        }
        .write(path)?;
    }
    let figure = args
        .reporting
        .create_figure(|| create_figure(&beamformer, &array, rate, &track));
    let direction = find_median_direction(&track);
    let text = match direction.zip(track.first().zip(track.last())) {
        Some((median, (first, last))) => {
            format!(
                "Direction: {median:.1}° (from {:.1}° at the start to {:.1}° at the end)",
                first.1, last.1
            )
        }
        None => "No talker was detected, so the channels were averaged".into(),
    };
    let track: Vec<_> = track
        .iter()
        .map(|(time, degrees)| json!({ "time_s": time, "degrees": degrees }))
        .collect();
    let json = json!({ "direction_degrees": direction, "track": track });
    args.reporting
        .write_report(Report { text, json, figure }, &[&args.output])
}

/// Returns the output, time-aligned with the input, and the steering azimuth over time.
fn process_source(
    beamformer: &mut Beamformer,
    source: &mut Source,
    rate: u32,
) -> Result<(Vec<f32>, DoaTrack)> {
    let microphone_count = source.names.len();
    let chunk_frames = rate as usize / TRACK_RATE_HZ;
    let mut samples = source.read(WARM_UP_S * rate as usize)?;
    if samples.is_empty() {
        return Err(Error::file(&source.path, "contains no samples"));
    }
    beamformer.warm_up(&samples)?;
    let mut output = Vec::new();
    let mut track = DoaTrack::new();
    let bar = progress::create_bar(source.frames.unwrap_or(0));
    while !samples.is_empty() {
        for chunk in samples.chunks(chunk_frames * microphone_count) {
            append_output(beamformer, chunk, microphone_count, &mut output)?;
            track.extend(
                beamformer
                    .direction()
                    .map(|degrees| (output.len() as f64 / f64::from(rate), degrees)),
            );
        }
        bar.set_position(output.len() as u64);
        samples = source.read(chunk_frames)?;
    }
    // A clone is flushed, so that the plot shows the weights at the end of the input.
    append_output(
        &mut beamformer.clone(),
        &vec![0.0; beamformer.latency() * microphone_count],
        microphone_count,
        &mut output,
    )?;
    output.drain(..beamformer.latency());
    Ok((output, track))
}

fn append_output(
    beamformer: &mut Beamformer,
    samples: &[f32],
    microphone_count: usize,
    output: &mut Vec<f32>,
) -> Result<()> {
    let start = output.len();
    output.resize(start + samples.len() / microphone_count, 0.0);
    beamformer.process(samples, &mut output[start..])
}

/// The median, which unlike the mean is always one of the tracked azimuths.
fn find_median_direction(track: &DoaTrack) -> Option<f64> {
    let mut directions: Vec<f64> = track.iter().map(|point| point.1).collect();
    directions.sort_by(f64::total_cmp);
    directions.get(directions.len() / 2).copied()
}
