//! Whole signals in memory, read from or written to an audio file or a table.

use std::path::Path;

use adaline::dsp::Resampler;
use adaline::io::audio::{Encoding, Format, Writer, is_standard_stream};
use adaline::io::table::write_columns;
use adaline::predict::add_offset;
use adaline::{Error, Result};

use super::{Source, is_table};

/// Limit on the samples of one signal, over all its channels: three hours of stereo at 48 kHz.
const MAX_SAMPLES: usize = 1 << 30;
const CHUNK_FRAMES: usize = 8192;
/// In a table, a column keeps this many decimal digits of its amplitude. `f32` has no more.
const SIGNIFICANT_DIGITS: f64 = 8.0;
/// In a WAV file, rounding the offset may cost at most this fraction of the amplitude.
const MAX_RELATIVE_ROUNDING_ERROR: f64 = 1e-3;

#[derive(Clone)]
pub struct Signals {
    pub names: Vec<String>,
    /// At least one, all of equal length, each without its offset.
    pub channels: Vec<Vec<f32>>,
    /// What [`write`](Self::write) adds to each channel.
    pub offsets: Vec<f64>,
    pub rate: Option<u32>,
    /// `None` for a table.
    pub encoding: Option<Encoding>,
}

/// Whether the result for an input with `input_encoding` is written to `path` as a table.
pub fn is_table_output(path: &Path, input_encoding: Option<Encoding>) -> bool {
    is_table(path) || is_standard_stream(path) && input_encoding.is_none()
}

/// Saves `columns` as a table, under `names`.
pub fn write_table(path: &Path, names: &[String], columns: &[Vec<f64>]) -> Result<()> {
    let named: Vec<(&str, &[f64])> = names
        .iter()
        .zip(columns)
        .map(|(name, values)| (&name[..], &values[..]))
        .collect();
    write_columns(path, &named)
}

impl Signals {
    /// Opens `columns`, or else every channel of an audio file, and checks the length in the header against the limit.
    /// A table with several columns of numbers needs a selection, and `selection_hint` says how to give it.
    pub fn open_source(
        path: &Path,
        columns: &[String],
        rate: Option<u32>,
        selection_hint: &str,
    ) -> Result<Source> {
        let source = if is_table(path) {
            Source::open_table(path, columns, rate, Some(selection_hint))?
        } else {
            Source::open_audio(path, columns)?
        };
        Self::check_source_size(&source, None)?;
        Ok(source)
    }

    /// Refuses a `source` whose stated length exceeds the limit after resampling to `output_rate`.
    pub fn check_source_size(source: &Source, output_rate: Option<u32>) -> Result<()> {
        let mut frame_count = source.frames.unwrap_or(0);
        if let Some((from, to)) = source.rate.zip(output_rate) {
            frame_count = compute_resampled_length(frame_count, from, to);
        }
        Self::check_size(
            frame_count.try_into().unwrap_or(usize::MAX),
            source.names.len(),
        )
        .map_err(|error| Error::file(&source.path, error))
    }

    pub fn check_size(frame_count: usize, channel_count: usize) -> Result<()> {
        let sample_count = frame_count.saturating_mul(channel_count);
        if sample_count > MAX_SAMPLES {
            return Err(Error::Invalid(format!(
                "a signal of {sample_count} samples exceeds the limit of {MAX_SAMPLES}"
            )));
        }
        Ok(())
    }

    /// Reads a source from [`open_source`](Self::open_source) to its end.
    pub fn read(mut source: Source) -> Result<Self> {
        let channel_count = source.names.len();
        let capacity = source.frames.unwrap_or(0) as usize;
        let mut channels: Vec<Vec<f32>> = (0..channel_count)
            .map(|_| Vec::with_capacity(capacity))
            .collect();
        loop {
            let chunk = source.read(CHUNK_FRAMES)?;
            if chunk.is_empty() {
                break;
            }
            Self::check_size(
                channels[0].len() + chunk.len() / channel_count,
                channel_count,
            )
            .map_err(|error| Error::file(&source.path, error))?;
            for (index, channel) in channels.iter_mut().enumerate() {
                channel.extend(chunk.chunks_exact(channel_count).map(|frame| frame[index]));
            }
        }
        if channels[0].is_empty() {
            return Err(Error::file(source.path, "has no samples"));
        }
        Ok(Self {
            names: source.names,
            channels,
            offsets: source.offsets,
            rate: source.rate,
            encoding: source.encoding,
        })
    }

    pub fn frames(&self) -> usize {
        self.channels[0].len()
    }

    /// Other `channels` at the same rate and encoding, with no offset. `name` is their header in a table.
    pub fn with_channels(&self, name: &str, channels: Vec<Vec<f32>>) -> Self {
        let format_name = |index| match channels.len() {
            1 => name.into(),
            _ => format!("{name}{}", index + 1),
        };
        Self {
            names: (0..channels.len()).map(format_name).collect(),
            offsets: vec![0.0; channels.len()],
            channels,
            ..*self
        }
    }

    /// Returns these channels minus `subtrahends`, whose memory it reuses. `name` is their header in a table.
    pub fn subtract(&self, name: &str, mut subtrahends: Vec<Vec<f32>>) -> Self {
        for (subtrahend, channel) in subtrahends.iter_mut().zip(&self.channels) {
            for (value, sample) in subtrahend.iter_mut().zip(channel) {
                *value = sample - *value;
            }
        }
        self.with_channels(name, subtrahends)
    }

    pub fn with_offsets(self, offsets: &[f64]) -> Self {
        Self {
            offsets: offsets.into(),
            ..self
        }
    }

    /// Converts to `rate`, if both it and the current rate are known.
    pub fn resample(&mut self, rate: Option<u32>) -> Result<()> {
        let Some((from, to)) = self.rate.zip(rate).filter(|(from, to)| from != to) else {
            return Ok(());
        };
        let frame_count = compute_resampled_length(self.frames() as u64, from, to) as usize;
        Self::check_size(frame_count, self.channels.len())?;
        for channel in &mut self.channels {
            let mut resampler = Resampler::new(from, to);
            let mut resampled = Vec::with_capacity(frame_count);
            channel.resize(channel.len() + resampler.lookahead_samples(), 0.0);
            resampler.process(channel, |chunk| resampled.extend_from_slice(chunk));
            resampled.resize(frame_count, 0.0);
            *channel = resampled;
        }
        self.rate = rate;
        Ok(())
    }

    /// Writes a table or a WAV file, depending on the extension. Audio that would clip is written as floats.
    pub fn write(&self, path: &Path) -> Result<()> {
        let ranges: Vec<SampleRange> = self
            .channels
            .iter()
            .map(|channel| SampleRange::measure(channel))
            .collect();
        if !ranges.iter().all(|range| range.is_finite) {
            return Err(Error::file(
                path,
                "was not written, because the result overflows",
            ));
        }
        if !is_table_output(path, self.encoding) {
            return self.write_audio(path, &ranges);
        }
        let columns: Vec<Vec<f64>> = (0..self.channels.len())
            .map(|index| self.restore_column(index, ranges[index].amplitude()))
            .collect();
        write_table(path, &self.names, &columns)
    }

    /// A channel with its offset, rounded so that no digit below the resolution of `f32` is printed.
    fn restore_column(&self, index: usize, amplitude: f64) -> Vec<f64> {
        let mut values = add_offset(&self.channels[index], self.offsets[index]);
        let scale = 10f64.powf((SIGNIFICANT_DIGITS - amplitude.log10().ceil()).max(0.0));
        if scale.is_finite() {
            for value in &mut values {
                *value = (*value * scale).round() / scale;
            }
        }
        values
    }

    fn write_audio(&self, path: &Path, ranges: &[SampleRange]) -> Result<()> {
        let rate = self
            .rate
            .ok_or_else(|| Error::file(path, "needs a sample rate; give --rate, or a .csv name"))?;
        let mut is_clipped = false;
        for (range, offset) in ranges.iter().zip(&self.offsets) {
            let rounding_error = offset.abs() * f64::from(f32::EPSILON);
            let is_constant = range.min == range.max;
            if self.encoding.is_none()
                && !is_constant
                && rounding_error > MAX_RELATIVE_ROUNDING_ERROR * range.amplitude()
            {
                return Err(Error::file(
                    path,
                    format_args!(
                        "32-bit samples cannot resolve this signal at its offset of {offset}; give a .csv name"
                    ),
                ));
            }
            is_clipped |= range.min + offset < -1.0 || range.max + offset > 1.0;
        }
        let channel_count = self.channels.len();
        let format = Format {
            rate,
            channels: channel_count,
            encoding: self
                .encoding
                .filter(|_| !is_clipped)
                .unwrap_or(Encoding::F32),
        };
        let mut writer = Writer::create(path, format)?;
        writer.expect_frames(self.frames() as u64);
        let mut interleaved = Vec::new();
        for start in (0..self.frames()).step_by(CHUNK_FRAMES) {
            interleaved.resize(CHUNK_FRAMES.min(self.frames() - start) * channel_count, 0.0);
            for (index, channel) in self.channels.iter().enumerate() {
                let offset = self.offsets[index] as f32;
                interleaved
                    .chunks_exact_mut(channel_count)
                    .zip(&channel[start..])
                    .for_each(|(frame, &sample)| frame[index] = sample + offset);
            }
            writer.write(&interleaved)?;
        }
        writer.finish()
    }
}

struct SampleRange {
    min: f64,
    max: f64,
    is_finite: bool,
}

impl SampleRange {
    fn measure(samples: &[f32]) -> Self {
        Self {
            min: samples.iter().copied().fold(f32::MAX, f32::min).into(),
            max: samples.iter().copied().fold(f32::MIN, f32::max).into(),
            // Without an early exit, the loop is vectorized.
            is_finite: samples
                .iter()
                .fold(true, |all, sample| all & sample.is_finite()),
        }
    }

    fn amplitude(&self) -> f64 {
        self.max.max(-self.min)
    }
}

fn compute_resampled_length(frame_count: u64, from_rate: u32, to_rate: u32) -> u64 {
    frame_count
        .saturating_mul(to_rate.into())
        .div_ceil(from_rate.into())
}
