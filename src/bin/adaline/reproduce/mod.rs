//! `adaline reproduce`: system identification, inverse modelling and adaptive noise cancellation.

mod apply;
mod figure;
mod report;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use adaline::metrics::energy;
use adaline::reproduce::{Options, Reproduction, Response, System, learn_from_several};
use adaline::{Error, Result};
pub use apply::apply;
pub use figure::plot_identification;

use crate::signals::{Reporting, RuleOptions, Signals, Source, format_sample_count};

/// System identification: estimate the FIR filter between signals, invert it, or cancel noise with a reference
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline reproduce dry.wav wet.wav -o copy.wav --save room.filter --impulse room.wav
  adaline reproduce dry.wav wet.wav --rule nlms --taps 256 --error error.csv --plot learning.png
  adaline reproduce dry.wav wet.wav --inverse --save equaliser.filter --plot equaliser.png
  adaline reproduce engine.wav cockpit.wav --difference -o voice.wav
  adaline reproduce engine.wav fan.wav cockpit.wav --difference -o voice.wav
  adaline reproduce log.csv log.csv --input-column valve --target-column flow --impulse taps.csv")]
pub struct Args {
    /// The input x(n): audio files or tables (.csv, .tsv or .txt). The outputs of several inputs are summed
    #[arg(required = true)]
    input: Vec<PathBuf>,
    /// The desired signal d(n): the output of the unknown system
    target: PathBuf,
    /// Write the model output y(n), as .wav or .csv
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Write the final residual d(n) - y(n) to --output instead: noise cancellation with INPUT as the reference
    #[arg(long, requires = "output")]
    difference: bool,
    /// Write the a priori error e(n) of the adaptive filter from its start, as .wav or .csv. --plot shows its learning
    /// curve
    #[arg(long, value_name = "FILE")]
    error: Option<PathBuf>,
    /// Identify the inverse system, from TARGET to INPUT: an equalizer
    #[arg(long)]
    inverse: bool,
    /// Save the filter as a weight file, for `adaline apply`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Write the impulse response, as .wav or .csv
    #[arg(long, value_name = "FILE")]
    impulse: Option<PathBuf>,
    /// Filter length [default: selected from 4 to 65536]
    #[arg(long, value_name = "COUNT")]
    taps: Option<usize>,
    /// Delay of the first tap, negative if TARGET leads [default: estimated by cross-correlation]
    #[arg(long, value_name = "SAMPLES", allow_negative_numbers = true)]
    delay: Option<i32>,
    /// Column of INPUT, by name or number, or its channel. Repeat it, or use commas, for several
    #[arg(long, value_name = "COLUMN", visible_alias = "input-channel")]
    input_column: Vec<String>,
    /// Column or channel of TARGET
    #[arg(long, value_name = "COLUMN", visible_alias = "target-channel")]
    target_column: Option<String>,
    /// Sample rate of a table
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    rule: RuleOptions,
}

/// The signals, all at the sample rate of the target.
struct Dataset {
    inputs: Vec<Signals>,
    target: Signals,
    /// Whether each channel of the target depends only on the input channel of the same index.
    is_paired: bool,
}

pub fn run(args: Args) -> Result<()> {
    let output_paths = [&args.output, &args.error, &args.save, &args.impulse];
    let input_paths = args.input.iter().chain([&args.target]);
    let input_paths: Vec<&Path> = input_paths.map(PathBuf::as_path).collect();
    args.reporting.check(&output_paths, &input_paths)?;
    let dataset = read_dataset(&args)?;
    let target = &dataset.target;
    let results = identify_channels(&args, &dataset)?;

    let mut report = report::create_report(&results, target.rate);
    report.figure = args
        .reporting
        .create_figure(|| plot_identification(target.rate, &target.channels[0], &results[0]));
    let mut systems = Vec::new();
    let mut outputs = Vec::new();
    let mut a_priori_outputs = Vec::new();
    for result in results {
        systems.push(result.system);
        outputs.push(result.copy);
        a_priori_outputs.push(result.a_priori_output);
    }
    match &args.output {
        Some(path) if args.difference => target.subtract("difference", outputs).write(path)?,
        Some(path) => target
            .with_channels("copy", outputs)
            .with_offsets(&target.offsets)
            .write(path)?,
        None => {}
    }
    if let Some(path) = &args.error {
        target.subtract("error", a_priori_outputs).write(path)?;
    }
    if let Some(path) = &args.impulse {
        let start = write_impulse_responses(path, &systems, target)?;
        report.json["impulse_start_samples"] = start.into();
        if start != 0 {
            _ = writeln!(
                report.text,
                "The impulse response's first sample has a delay of {}",
                format_sample_count(start)
            );
        }
    }
    if let Some(path) = &args.save {
        save_systems(path, &systems, &dataset)?;
    }
    args.reporting.write_report(report, &output_paths)
}

fn read_dataset(args: &Args) -> Result<Dataset> {
    // Every header is checked before any audio is read.
    let open_input = |path: &PathBuf| {
        let hint = "select with --input-column";
        Signals::open_source(path, &args.input_column, args.rate, hint)
    };
    let mut input_sources = args
        .input
        .iter()
        .map(open_input)
        .collect::<Result<Vec<_>>>()?;
    let mut target_source = Signals::open_source(
        &args.target,
        args.target_column.as_slice(),
        args.rate,
        "select one with --target-column",
    )?;
    let has_input_list = input_sources.len() > 1
        || !args.input_column.is_empty() && input_sources[0].names.len() > 1;
    if args.inverse {
        if has_input_list {
            return Err(Error::Invalid("--inverse takes one input".into()));
        }
        std::mem::swap(&mut input_sources[0], &mut target_source);
    }
    for source in &input_sources {
        Signals::check_source_size(source, target_source.rate)?;
    }
    let mut inputs = input_sources
        .into_iter()
        .map(read_nonconstant)
        .collect::<Result<Vec<_>>>()?;
    let target = read_nonconstant(target_source)?;
    for input in &mut inputs {
        input.resample(target.rate)?;
    }
    Ok(Dataset {
        is_paired: !has_input_list && inputs[0].channels.len() == target.channels.len(),
        inputs,
        target,
    })
}

fn read_nonconstant(source: Source) -> Result<Signals> {
    let path = source.path.clone();
    let signals = Signals::read(source)?;
    if signals.channels.iter().any(|channel| energy(channel) > 0.0) {
        return Ok(signals);
    }
    let cause = match signals.encoding {
        Some(_) => "is silent".into(),
        None => format!("column {:.40?} is constant", signals.names[0]),
    };
    Err(Error::file(path, cause))
}

/// Returns a result for each channel of the target.
fn identify_channels(args: &Args, dataset: &Dataset) -> Result<Vec<Reproduction>> {
    let mut inputs = Vec::new();
    let mut input_offsets = Vec::new();
    for signals in &dataset.inputs {
        inputs.extend(signals.channels.iter().map(Vec::as_slice));
        input_offsets.extend_from_slice(&signals.offsets);
    }
    let target = &dataset.target;
    let mut results = Vec::new();
    for (index, channel) in target.channels.iter().enumerate() {
        let selection = if dataset.is_paired {
            index..index + 1
        } else {
            0..inputs.len()
        };
        let mut result = identify_system(args, &inputs[selection.clone()], channel, target.rate)?;
        let system = &mut result.system;
        system.add_offsets(&input_offsets[selection], target.offsets[index]);
        results.push(result);
    }
    Ok(results)
}

fn identify_system(
    args: &Args,
    inputs: &[&[f32]],
    target: &[f32],
    rate: Option<u32>,
) -> Result<Reproduction> {
    // One silent channel among several is not an error.
    if inputs.iter().all(|input| energy(input) == 0.0) || energy(target) == 0.0 {
        return Ok(Reproduction::zeros(inputs.len(), target.len()));
    }
    let mut options = Options {
        taps: args.taps,
        delay: args.delay.map(i64::from),
        method: None,
    };
    // The default step size depends on the filter length.
    if options.taps.is_none() && args.rule.needs_signals() {
        let response = learn_from_several(inputs, target, rate, options)?.response;
        options.taps = Some(response.taps.columns());
        if inputs.len() == 1 {
            options.delay = Some(response.delay);
        }
    }
    if let Some(name) = args.rule.rule {
        let tap_count = options.taps.unwrap_or(1);
        let settings = args.rule.resolve_settings(inputs, target, tap_count);
        options.method = Some(settings.to_method(name)?);
    }
    learn_from_several(inputs, target, rate, options)
}

/// Writes the impulse responses on a common time axis, and returns the delay of its first sample. A delay of up to a
/// second is written as leading zeros.
fn write_impulse_responses(path: &Path, systems: &[System], target: &Signals) -> Result<i64> {
    let responses: Vec<&Response> = systems
        .iter()
        .flat_map(|system| &system.responses)
        .collect();
    let delays = responses.iter().map(|response| response.delay);
    let start = delays
        .min()
        .filter(|delay| !(0..=target.rate.unwrap_or(1000).into()).contains(delay))
        .unwrap_or(0);
    let get_range = |response: &Response| {
        let first = (response.delay - start) as usize;
        first..first + response.taps.columns()
    };
    let ends = responses.iter().map(|response| get_range(response).end);
    let length = ends.max().unwrap_or(0);
    Signals::check_size(length, responses.len())?;
    let mut channels = vec![vec![0.0; length]; responses.len()];
    for (channel, response) in channels.iter_mut().zip(responses) {
        channel[get_range(response)].copy_from_slice(response.taps.as_slice());
    }
    let signals = Signals {
        encoding: None,
        ..target.with_channels("tap", channels)
    };
    signals.write(path)?;
    Ok(start)
}

fn save_systems(path: &Path, systems: &[System], dataset: &Dataset) -> Result<()> {
    let mut file = System::to_file(systems, dataset.target.rate)?;
    let column_names = dataset
        .inputs
        .iter()
        .filter(|input| input.encoding.is_none())
        .flat_map(|input| &input.names);
    for (index, name) in column_names.enumerate() {
        file.set_text(&apply::format_column_key(index), name);
    }
    file.save(path)
}
