//! Reads the selected channels of an audio file, or columns of a table, as interleaved frames.

use std::path::{Path, PathBuf};

use adaline::io::audio::{Encoding, Reader};
use adaline::io::table::ColumnSignal;
use adaline::predict::estimate_offset;
use adaline::{Error, Result};

use crate::tables::read_data_table;
use crate::terminal::warn;

/// The filters compute powers in `f32`, which overflow or underflow outside this range of amplitudes.
const MAX_AMPLITUDE: f64 = 1e12;
const MIN_AMPLITUDE: f64 = 1e-13;

pub struct Source {
    pub path: PathBuf,
    pub names: Vec<String>,
    pub rate: Option<u32>,
    /// `None` for a table.
    pub encoding: Option<Encoding>,
    /// The frame count, if it is known before reading. The header of a pipe holds only a placeholder.
    pub frames: Option<u64>,
    /// What [`read`](Self::read) subtracts from each channel. It is 0 for audio.
    pub offsets: Vec<f64>,
    content: Content,
}

enum Content {
    Audio(AudioChannels),
    Table {
        columns: Vec<ColumnSignal>,
        next_row: usize,
    },
}

struct AudioChannels {
    reader: Box<Reader>,
    channel_indices: Vec<usize>,
    invalid_sample_count: usize,
}

/// Whether the extension of `path` is that of a table.
pub fn is_table(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["csv", "tsv", "txt", "dat", "data"]
            .iter()
            .any(|table| extension.eq_ignore_ascii_case(table))
    })
}

/// Splits each of `lists` at its commas, unless the whole of it is a name.
fn split_names(lists: &[String], is_name: impl Fn(&str) -> bool) -> Vec<String> {
    lists
        .iter()
        .flat_map(|list| list.splitn(if is_name(list) { 1 } else { usize::MAX }, ','))
        .map(String::from)
        .collect()
}

impl Source {
    /// With no `columns`, it reads every channel, or every column of numbers. `rate` applies only to a table.
    pub fn open(path: &Path, columns: &[String], rate: Option<u32>) -> Result<Self> {
        if is_table(path) {
            Self::open_table(path, columns, rate, None)
        } else {
            Self::open_audio(path, columns)
        }
    }

    pub(super) fn open_audio(path: &Path, columns: &[String]) -> Result<Self> {
        let reader = Reader::open(path)?;
        let format = reader.format();
        let parse_channel = |number: &String| match number.parse::<usize>() {
            Ok(number) if (1..=format.channels).contains(&number) => Ok(number - 1),
            _ => Err(Error::file(
                path,
                format_args!(
                    "has no channel {number:?}; give a number from 1 to {}",
                    format.channels
                ),
            )),
        };
        let channel_indices: Vec<usize> = match &split_names(columns, |_| false)[..] {
            [] => (0..format.channels).collect(),
            numbers => numbers.iter().map(parse_channel).collect::<Result<_>>()?,
        };
        Ok(Self {
            path: reader.path().into(),
            names: channel_indices
                .iter()
                .map(|index| format!("channel{}", index + 1))
                .collect(),
            rate: Some(format.rate),
            encoding: Some(format.encoding),
            frames: reader.frames().filter(|_| !reader.is_live()),
            offsets: vec![0.0; channel_indices.len()],
            content: Content::Audio(AudioChannels {
                reader: reader.into(),
                channel_indices,
                invalid_sample_count: 0,
            }),
        })
    }

    /// With a `selection_hint`, several columns of numbers and no `columns` are an error that ends in the hint.
    pub(super) fn open_table(
        path: &Path,
        columns: &[String],
        rate: Option<u32>,
        selection_hint: Option<&str>,
    ) -> Result<Self> {
        let table = read_data_table(path)?;
        let indices: Vec<usize> =
            match &split_names(columns, |name| table.resolve_column(name).is_ok())[..] {
                [] => (0..table.names().len())
                    .filter(|&column| table.is_mostly_numbers(column))
                    .collect(),
                names => names
                    .iter()
                    .map(|name| table.resolve_column(name))
                    .collect::<Result<_>>()?,
            };
        let names: Vec<String> = indices
            .iter()
            .map(|&column| table.names()[column].clone())
            .collect();
        if names.is_empty() {
            return Err(table.create_error("has no column of numbers"));
        }
        if let Some(hint) = selection_hint.filter(|_| columns.is_empty() && names.len() > 1) {
            let quoted: Vec<String> = names
                .iter()
                .take(8)
                .map(|name| format!("{name:.40?}"))
                .collect();
            return Err(table.create_error(format_args!(
                "has {} columns of numbers ({}); {hint}",
                names.len(),
                quoted.join(", ")
            )));
        }
        let extracted = table.extract_signals(&indices)?;
        if let Some(column) = extracted.sorted_by {
            warn(&format!(
                "{}: rows are sorted by {:.40?}, oldest first, and so is the output",
                path.display(),
                table.names()[column]
            ));
        }
        let mut offsets = Vec::new();
        for (name, signal) in names.iter().zip(&extracted.signals) {
            let offset = estimate_offset(&signal.values);
            check_amplitude(&signal.values, offset)
                .map_err(|cause| table.create_error(format_args!("column {name:.40?} {cause}")))?;
            offsets.push(offset);
            if signal.missing_count > 0 {
                warn(&format!(
                    "{}: missing values of {name:.40?} filled in: {}",
                    path.display(),
                    signal.missing_count
                ));
            }
        }
        Ok(Self {
            path: path.into(),
            names,
            rate,
            encoding: None,
            frames: Some(extracted.signals[0].values.len() as u64),
            offsets,
            content: Content::Table {
                columns: extracted.signals,
                next_row: 0,
            },
        })
    }

    /// A table's columns at full precision, or `None` for audio.
    pub fn table_columns(&self) -> Option<&[ColumnSignal]> {
        match &self.content {
            Content::Table { columns, .. } => Some(columns),
            Content::Audio(_) => None,
        }
    }

    /// The next `frame_count` frames: fewer at the end, and then none.
    pub fn read(&mut self, frame_count: usize) -> Result<Vec<f32>> {
        match &mut self.content {
            Content::Audio(audio) => audio.read(frame_count),
            Content::Table { columns, next_row } => {
                let rows = *next_row..columns[0].values.len().min(*next_row + frame_count);
                *next_row = rows.end;
                let mut samples = Vec::with_capacity(rows.len() * columns.len());
                for row in rows {
                    let frame = columns.iter().zip(&self.offsets);
                    samples
                        .extend(frame.map(|(column, offset)| (column.values[row] - offset) as f32));
                }
                Ok(samples)
            }
        }
    }
}

fn check_amplitude(values: &[f64], offset: f64) -> Result<(), String> {
    let deviations = values.iter().map(|value| (value - offset).abs());
    match deviations.fold(0.0, f64::max) {
        0.0 | MIN_AMPLITUDE..MAX_AMPLITUDE => Ok(()),
        amplitude => Err(format!(
            "varies by {amplitude:.1e}, outside the range of {MIN_AMPLITUDE:e} to {MAX_AMPLITUDE:e}; scale the column"
        )),
    }
}

impl AudioChannels {
    fn read(&mut self, frame_count: usize) -> Result<Vec<f32>> {
        let file_channel_count = self.reader.format().channels;
        let mut samples = vec![0.0; frame_count * file_channel_count];
        let sample_count = self.reader.read(&mut samples)?;
        samples.truncate(sample_count);
        if !self
            .channel_indices
            .iter()
            .copied()
            .eq(0..file_channel_count)
        {
            samples = samples
                .chunks(file_channel_count)
                .flat_map(|frame| self.channel_indices.iter().map(|&index| frame[index]))
                .collect();
        }
        let mut invalid_count = 0;
        for sample in &mut samples {
            let is_valid = sample.abs() < MAX_AMPLITUDE as f32;
            *sample = if is_valid { *sample } else { 0.0 };
            invalid_count += usize::from(!is_valid);
        }
        self.invalid_sample_count += invalid_count;
        if sample_count == 0 {
            self.report_warnings();
        }
        Ok(samples)
    }

    fn report_warnings(&self) {
        if let Some(warning) = self.reader.warning() {
            warn(&warning);
        }
        if self.invalid_sample_count > 0 {
            warn(&format!(
                "{}: {} NaN or infinite samples count as silence",
                self.reader.path().display(),
                self.invalid_sample_count
            ));
        }
    }
}
