//! The sink for processed audio: the output file, the optional report and the progress bar.

use std::path::Path;

use adaline::Result;
use adaline::echo::recording::{Cleaned, Findings, Options};
use adaline::gain::LoudnessNormalizer;
use adaline::io::audio::{Format, Metadata, Writer};
use adaline::plot::report::Report;
use indicatif::ProgressBar;

use super::job::STEPS_PER_JOB;

/// Missing the target loudness by more than this gives a warning. It is the tolerance of EBU R 128.
const LOUDNESS_TOLERANCE_LU: f32 = 0.5;

#[derive(clap::Args)]
pub struct LoudnessArgs {
    /// Normalize the output to this EBU R 128 loudness, such as -23 for broadcast or -16 for a podcast
    #[arg(long, value_name = "LUFS", allow_negative_numbers = true)]
    loudness: Option<f32>,
}

impl LoudnessArgs {
    pub fn validate(&self) -> Result<()> {
        self.loudness
            .map_or(Ok(()), LoudnessNormalizer::validate_target)
    }

    /// Describes every option that sets a level, so that directory mode detects a change.
    pub fn describe_levels(&self, options: &Options) -> String {
        let target_level_dbfs = options.auto_gain.then_some(options.target_level_dbfs);
        format!(
            "{:?}",
            [options.max_attenuation_db, target_level_dbfs, self.loudness]
        )
    }
}

pub struct Output<'a> {
    writer: Writer,
    normalizer: Option<LoudnessNormalizer>,
    report: Option<Report>,
    format: Format,
    progress_bar: &'a ProgressBar,
    /// This output's part of the progress bar's length.
    step_count: u64,
    expected_frames: u64,
    written_frames: u64,
}

impl<'a> Output<'a> {
    /// Creates one of a job's `output_count` audio files, so that an unwritable `path` fails before processing.
    pub fn create(
        path: &Path,
        format: Format,
        metadata: Metadata,
        progress_bar: &'a ProgressBar,
        output_count: usize,
    ) -> Result<Self> {
        Ok(Self {
            writer: Writer::with_metadata(path, format, metadata)?,
            normalizer: None,
            report: None,
            format,
            progress_bar,
            step_count: STEPS_PER_JOB / output_count as u64,
            expected_frames: u64::MAX,
            written_frames: 0,
        })
    }

    pub fn attach_report(&mut self, path: &Path) -> Result<()> {
        self.report = Some(Report::create(path, self.format)?);
        Ok(())
    }

    /// With a target loudness, no audio is written until [`finish`](Self::finish).
    pub fn set_loudness(&mut self, args: &LoudnessArgs) -> Result<()> {
        let create_normalizer =
            |lufs| LoudnessNormalizer::new(self.format.rate, self.format.channels, lufs);
        self.normalizer = args.loudness.map(create_normalizer).transpose()?;
        Ok(())
    }

    /// Sets the length for the progress bar only.
    pub fn set_estimated_frames(&mut self, frame_count: Option<u64>) {
        self.expected_frames = frame_count.unwrap_or(u64::MAX).max(1);
    }

    /// Sets the length for the progress bar and for the WAV header of a pipe.
    pub fn set_exact_frames(&mut self, frame_count: u64) {
        self.set_estimated_frames(Some(frame_count));
        self.writer.expect_frames(frame_count);
    }

    pub fn write_chunk(&mut self, chunk: Cleaned) -> Result<()> {
        if let Some(report) = &mut self.report {
            report.add(chunk);
        }
        let previous_steps = self.count_completed_steps();
        self.written_frames += (chunk.clean.len() / self.format.channels) as u64;
        let new_steps = self.count_completed_steps() - previous_steps;
        if new_steps > 0 {
            self.progress_bar.inc(new_steps);
        }
        match &mut self.normalizer {
            Some(normalizer) => normalizer.write(chunk.clean),
            None => self.writer.write(chunk.clean),
        }
    }

    /// Commits the audio file and the report, which shows `inputs` and `findings`. Returns a
    /// warning if the target loudness was not reached.
    pub fn finish(mut self, inputs: &[&Path], findings: &Findings) -> Result<Option<String>> {
        let warning = self.write_normalized_audio(inputs)?;
        self.writer.finish()?;
        if let Some(report) = self.report {
            report.finish(inputs, findings)?;
        }
        Ok(warning)
    }

    fn write_normalized_audio(&mut self, inputs: &[&Path]) -> Result<Option<String>> {
        let Some(normalizer) = self.normalizer.take() else {
            return Ok(None);
        };
        let target_lufs = normalizer.target_lufs();
        let cause = match normalizer.finish(|samples| self.writer.write(samples))? {
            Some(lufs) if (lufs - target_lufs).abs() <= LOUDNESS_TOLERANCE_LU => return Ok(None),
            Some(lufs) => format!("with true peaks under -1 dBTP, it has {lufs:.1} LUFS"),
            None => "it is shorter than 0.4 s or quieter than -70 LUFS".into(),
        };
        Ok(Some(format!(
            "{}: the output does not reach {target_lufs} LUFS: {cause}",
            inputs[0].display()
        )))
    }

    fn count_completed_steps(&self) -> u64 {
        self.step_count * self.written_frames.min(self.expected_frames) / self.expected_frames
    }
}
