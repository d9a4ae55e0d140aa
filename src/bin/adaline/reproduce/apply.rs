//! `adaline apply` for a filter that `reproduce` saved.

use std::path::Path;

use adaline::io::table::Table;
use adaline::reproduce::System;
use adaline::weights::file::WeightFile;
use adaline::{Error, Result};

use crate::signals::{Signals, is_table};
use crate::terminal::warn;

/// Returns the key in the weight file under which the name of an input's table column is stored.
pub fn format_column_key(input_index: usize) -> String {
    match input_index {
        0 => "input_column".into(),
        _ => format!("input_column.{input_index}"),
    }
}

/// Filters `input` into `output`. Audio is extended by the tail of the filter; a table keeps its length.
pub fn apply(file: &WeightFile, input: &Path, output: Option<&Path>) -> Result<()> {
    let (systems, rate) = System::from_file(file)?;
    if output.is_none() && !is_table(input) {
        return Err(Error::Invalid(
            "--output is required for an audio file".into(),
        ));
    }
    let output = output.unwrap_or(Path::new("-"));
    adaline::atomic_file::check_outputs(&[output], &[input])?;
    let input_count = systems[0].responses.len();
    let mut signals = read_input(file, input, input_count, rate)?;
    let channel_count = signals.channels.len();
    if input_count > 1 {
        systems[0]
            .check_input_count(channel_count)
            .map_err(|error| Error::file(input, error))?;
    }
    if input_count == 1 && channel_count > 1 && ![1, channel_count].contains(&systems.len()) {
        warn(&format!(
            "the input's {channel_count} channels are mixed to one"
        ));
        signals.channels = vec![downmix_channels(&signals)];
    }
    filter_signals(&systems, &signals)?.write(output)
}

/// Reads the columns that are named in `file`, or every channel of audio, and resamples them to `rate`.
fn read_input(
    file: &WeightFile,
    path: &Path,
    input_count: usize,
    rate: Option<u32>,
) -> Result<Signals> {
    let mut columns: Vec<String> = (0..input_count)
        .map_while(|index| file.parse_text(&format_column_key(index)).ok())
        .collect();
    // A filter of one input also takes a table whose only column has another name.
    if !is_table(path)
        || matches!(&columns[..], [name] if name.is_empty() || Table::read(path)?.find_column(name)?.is_none())
    {
        columns.clear();
    }
    let source = Signals::open_source(path, &columns, rate, "keep only the one to filter")?;
    Signals::check_source_size(&source, rate)?;
    let mut signals = Signals::read(source)?;
    if let Some(filter_rate) = rate.filter(|_| rate != signals.rate) {
        warn(&format!(
            "the filter's sample rate is {filter_rate} Hz, so the output has that rate"
        ));
        signals.resample(rate)?;
    }
    Ok(signals)
}

fn downmix_channels(signals: &Signals) -> Vec<f32> {
    let compute_mean = |index: usize| {
        let sum: f32 = signals.channels.iter().map(|channel| channel[index]).sum();
        sum / signals.channels.len() as f32
    };
    (0..signals.frames()).map(compute_mean).collect()
}

/// Pairs each system with a group of channels. A single system, or a single group, is paired with all of the other.
fn filter_signals(systems: &[System], signals: &Signals) -> Result<Signals> {
    let input_count = systems[0].responses.len();
    let mut length = signals.frames();
    if signals.encoding.is_some() {
        let tail_lengths = systems
            .iter()
            .flat_map(|system| &system.responses)
            .map(|response| response.delay + response.taps.columns() as i64 - 1);
        length += tail_lengths.fold(0, i64::max) as usize;
    }
    let output_count = systems.len().max(signals.channels.len() / input_count);
    Signals::check_size(length, output_count)?;
    let channels: Vec<&[f32]> = signals.channels.iter().map(Vec::as_slice).collect();
    let groups = channels
        .chunks(input_count)
        .zip(signals.offsets.chunks(input_count));
    let pairs = systems.iter().cycle().zip(groups.cycle());
    let mut outputs = Vec::new();
    let mut biases = Vec::new();
    for (system, (inputs, offsets)) in pairs.take(output_count) {
        outputs.push(system.apply_centered(inputs, offsets, length));
        biases.push(system.bias);
    }
    Ok(signals
        .with_channels("output", outputs)
        .with_offsets(&biases))
}
