//! Loudness normalization to EBU R 128: one gain for the whole recording, and a limiter for its peaks.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::ops::RangeInclusive;

use bytemuck::{cast_slice, cast_slice_mut};
use ebur128::{EbuR128, Mode};

use super::db_to_amplitude;
use super::limiter::PeakLimiter;
use crate::atomic_file::describe_io_error;
use crate::{Error, Result};

const TARGETS_LUFS: RangeInclusive<f32> = -60.0..=-5.0;
const MAX_TRUE_PEAK_DBTP: f32 = -1.0;
const TOLERANCE_LU: f32 = 0.1;
/// Limiting lowers the loudness, so the gain is corrected in up to this many passes.
const MAX_PASSES: usize = 6;
const CHUNK_SAMPLES: usize = 1 << 18;

/// Collects a recording in a temporary file, and returns it at a target integrated loudness, with true
/// peaks of at most −1 dBTP.
#[doc(alias("lufs", "r128", "loudnorm"))]
pub struct LoudnessNormalizer {
    sample_rate: u32,
    channel_count: usize,
    target_lufs: f32,
    input_meter: EbuR128,
    file: File,
    sample_count: u64,
}

#[derive(Clone, Copy)]
struct Settings {
    gain_db: f32,
    ceiling_dbfs: f32,
}

impl LoudnessNormalizer {
    /// `target_lufs` is from −60 to −5. EBU R 128 specifies −23, and podcasts commonly use −16.
    pub fn new(sample_rate: u32, channel_count: usize, target_lufs: f32) -> Result<Self> {
        Self::validate_target(target_lufs)?;
        Ok(Self {
            sample_rate,
            channel_count,
            target_lufs,
            input_meter: create_meter(sample_rate, channel_count, Mode::I)?,
            file: tempfile::tempfile().map_err(convert_io_error)?,
            sample_count: 0,
        })
    }

    /// Returns the error that [`new`](Self::new) would for `target_lufs`.
    pub fn validate_target(target_lufs: f32) -> Result<()> {
        if TARGETS_LUFS.contains(&target_lufs) {
            return Ok(());
        }
        let (min, max) = TARGETS_LUFS.into_inner();
        Err(Error::Invalid(format!(
            "the target loudness is {target_lufs} LUFS; it must be from {min} to {max} LUFS"
        )))
    }

    /// The target loudness.
    pub fn target_lufs(&self) -> f32 {
        self.target_lufs
    }

    /// Appends whole interleaved frames of finite samples.
    pub fn write(&mut self, samples: &[f32]) -> Result<()> {
        self.input_meter
            .add_frames_f32(samples)
            .map_err(convert_meter_error)?;
        self.sample_count += samples.len() as u64;
        self.file
            .write_all(cast_slice(samples))
            .map_err(convert_io_error)
    }

    /// Passes the normalized recording to `sink`, and returns its loudness in LUFS. That is below the
    /// target if the peaks allow no more. A recording that is shorter than 0.4 s or quieter than
    /// −70 LUFS has no loudness, and is only limited.
    pub fn finish(mut self, sink: impl FnMut(&[f32]) -> Result<()>) -> Result<Option<f32>> {
        let input_lufs = measure_loudness(&self.input_meter);
        let mut settings = Settings {
            gain_db: input_lufs.map_or(0.0, |lufs| self.target_lufs - lufs),
            ceiling_dbfs: MAX_TRUE_PEAK_DBTP - 0.2,
        };
        let mut pass_count = 0;
        let output_lufs = loop {
            let (lufs, peak_dbtp) = self.measure_output(settings)?;
            let error_lu = lufs.map_or(0.0, |lufs| self.target_lufs - lufs);
            let overshoot_db = (peak_dbtp - MAX_TRUE_PEAK_DBTP).max(0.0);
            pass_count += 1;
            if pass_count == MAX_PASSES || (error_lu.abs() <= TOLERANCE_LU && overshoot_db == 0.0) {
                // Lowering both scales the output, so the true peak is then exactly at its limit.
                settings.gain_db -= overshoot_db;
                settings.ceiling_dbfs -= overshoot_db;
                break lufs.map(|lufs| lufs - overshoot_db);
            }
            settings.gain_db += error_lu;
            settings.ceiling_dbfs -= 1.5 * overshoot_db;
        };
        self.render_output(settings, sink)?;
        Ok(output_lufs)
    }

    /// Returns the loudness in LUFS and the true peak in dBTP.
    fn measure_output(&mut self, settings: Settings) -> Result<(Option<f32>, f32)> {
        let mut meter = create_meter(
            self.sample_rate,
            self.channel_count,
            Mode::I | Mode::TRUE_PEAK,
        )?;
        self.render_output(settings, |samples| {
            meter.add_frames_f32(samples).map_err(convert_meter_error)
        })?;
        let peak = (0..meter.channels())
            .filter_map(|channel| meter.true_peak(channel).ok())
            .fold(0.0, f64::max);
        Ok((measure_loudness(&meter), 20.0 * peak.log10() as f32))
    }

    fn render_output(
        &mut self,
        settings: Settings,
        mut sink: impl FnMut(&[f32]) -> Result<()>,
    ) -> Result<()> {
        let gain = db_to_amplitude(settings.gain_db);
        let mut limiter = PeakLimiter::new(self.sample_rate, settings.ceiling_dbfs);
        let chunk_samples = CHUNK_SAMPLES.next_multiple_of(self.channel_count);
        let mut samples = Vec::<f32>::new();
        let mut gains = Vec::new();
        self.file.rewind().map_err(convert_io_error)?;
        for start in (0..self.sample_count).step_by(chunk_samples) {
            samples.resize(
                (self.sample_count - start).min(chunk_samples as u64) as usize,
                0.0,
            );
            self.file
                .read_exact(cast_slice_mut(&mut samples))
                .map_err(convert_io_error)?;
            gains.clear();
            gains.extend(samples.chunks(self.channel_count).map(|frame| {
                gain * frame
                    .iter()
                    .fold(0.0, |peak, sample| sample.abs().max(peak))
            }));
            limiter.convert_peaks_to_gains(&mut gains);
            for (frame, limiter_gain) in samples.chunks_mut(self.channel_count).zip(&gains) {
                frame
                    .iter_mut()
                    .for_each(|sample| *sample *= gain * limiter_gain);
            }
            sink(&samples)?;
        }
        Ok(())
    }
}

/// All channels have equal weight: they are microphones, not a surround layout.
fn create_meter(sample_rate: u32, channel_count: usize, mode: Mode) -> Result<EbuR128> {
    let mut meter = EbuR128::new(channel_count as u32, sample_rate, mode | Mode::HISTOGRAM)
        .map_err(|_| {
            Error::Invalid(format!(
                "loudness cannot be measured on {channel_count} channels at {sample_rate} Hz"
            ))
        })?;
    meter
        .set_channel_map(&vec![ebur128::Channel::Center; channel_count])
        .map_err(convert_meter_error)?;
    Ok(meter)
}

fn measure_loudness(meter: &EbuR128) -> Option<f32> {
    let lufs = meter.loudness_global().ok()? as f32;
    lufs.is_finite().then_some(lufs)
}

fn convert_meter_error(_: ebur128::Error) -> Error {
    Error::Invalid("loudness normalization needs a whole number of frames".into())
}

fn convert_io_error(error: std::io::Error) -> Error {
    Error::file(std::env::temp_dir(), describe_io_error(&error))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalize(
        samples: &[f32],
        channel_count: usize,
        target_lufs: f32,
    ) -> (Vec<f32>, Option<f32>) {
        let mut normalizer = LoudnessNormalizer::new(48_000, channel_count, target_lufs).unwrap();
        normalizer.write(samples).unwrap();
        let mut output = Vec::new();
        let lufs = normalizer.finish(|chunk| {
            output.extend_from_slice(chunk);
            Ok(())
        });
        (output, lufs.unwrap())
    }

    fn generate_tone(channel_count: usize) -> Vec<f32> {
        let compute_sample =
            |index| (std::f32::consts::TAU * (index / channel_count % 48) as f32 / 48.0).sin();
        (0..144_000 * channel_count)
            .map(|index| 0.01 * compute_sample(index))
            .collect()
    }

    /// The first test case of EBU Tech 3341.
    #[test]
    fn stereo_1_khz_tone_at_minus_23_lufs_peaks_at_minus_23_dbfs() {
        let (output, lufs) = normalize(&generate_tone(2), 2, -23.0);
        assert_eq!(output.len(), 288_000);
        let peak_dbfs = 20.0 * crate::kernel::level::peak(&output).log10();
        assert!((peak_dbfs + 23.0).abs() < 0.15, "{peak_dbfs} dBFS");
        assert!((lufs.unwrap() + 23.0).abs() < 0.15);
    }

    #[test]
    fn limits_true_peaks_and_still_reaches_the_target() {
        let mut samples = generate_tone(1);
        samples[50_000..50_002].fill(0.1);
        let (output, _) = normalize(&samples, 1, -14.0);
        let mut meter = create_meter(48_000, 1, Mode::I | Mode::TRUE_PEAK).unwrap();
        meter.add_frames_f32(&output).unwrap();
        assert!(meter.true_peak(0).unwrap() < 0.8913);
        assert!((meter.loudness_global().unwrap() + 14.0).abs() < 0.15);
    }

    #[test]
    fn silent_and_short_recordings_are_unchanged() {
        for samples in [vec![], vec![0.0; 48_000], vec![0.1; 100]] {
            assert_eq!(normalize(&samples, 1, -23.0), (samples, None));
        }
    }
}
