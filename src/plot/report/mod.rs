//! A self-contained HTML report on a processed recording: audio players for the input and the output, charts and the
//! diagnosis.

mod charts;
mod summary;
mod worst_interval;

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use summary::{EXCERPT_S, Summary};
use worst_interval::{AudioArchive, find_worst_interval};

use super::{Figure, Panel};
use crate::atomic_file::{AtomicFile, describe_io_error};
use crate::echo::recording::{Cleaned, Findings};
use crate::io::audio::{Format, encode_wav, is_standard_stream};
use crate::{Error, Result};

/// Accumulates a report on the first channel, in bounded memory.
pub struct Report {
    path: PathBuf,
    file: AtomicFile,
    format: Format,
    summary: Summary,
    archive: AudioArchive,
}

impl Report {
    /// Starts a report that will be written to `path`, for a capture signal of this `format`.
    pub fn create(path: &Path, format: Format) -> Result<Self> {
        if is_standard_stream(path) {
            return Err(Error::Invalid("the report needs the name of a file".into()));
        }
        Ok(Self {
            path: path.into(),
            file: AtomicFile::create(path)?,
            format,
            summary: Summary::new(format.rate),
            archive: AudioArchive::new(),
        })
    }

    /// Adds the next frames of the capture signal and the output.
    pub fn add(&mut self, cleaned: Cleaned) {
        let pairs = cleaned
            .microphone
            .iter()
            .zip(cleaned.clean)
            .step_by(self.format.channels);
        let pairs: Vec<_> = pairs.map(|(&before, &after)| [before, after]).collect();
        pairs.iter().for_each(|&pair| self.summary.add(pair));
        self.archive.append(pairs.as_flattened());
    }

    /// Writes the page. `inputs` are the files that were read.
    pub fn finish(mut self, inputs: &[&Path], findings: &Findings) -> Result<()> {
        self.summary.finish();
        let excerpts = format_excerpts(&self.summary, self.archive, findings, self.format.rate)?;
        let page = format_page(&self.summary, self.format, inputs, findings, &excerpts)?;
        self.file
            .file()
            .write_all(page.as_bytes())
            .map_err(|error| Error::file(&self.path, describe_io_error(&error)))?;
        self.file.commit()
    }
}

fn format_page(
    summary: &Summary,
    format: Format,
    inputs: &[&Path],
    findings: &Findings,
    excerpts: &str,
) -> Result<String> {
    let rate = format.rate;
    let names: Vec<_> = inputs
        .iter()
        .map(|path| escape(&path.file_name().unwrap_or_default().to_string_lossy()))
        .collect();
    let diagnosis: String = findings
        .to_string()
        .lines()
        .map(|line| format!("<li>{}</li>", escape(line)))
        .collect();
    let mut charts = format_image("Level before and after", charts::plot_levels(summary))?;
    charts += &format_image(
        "Level removed over time",
        charts::plot_erle(summary, findings),
    )?;
    if !findings.stretches.is_empty() {
        charts += &format_image(
            "Delay over time",
            charts::plot_delay(findings, summary.duration_s()),
        )?;
    }
    if !findings.echo_path.is_empty() {
        charts += &format_image(
            "The learned echo path",
            charts::plot_echo_path(&findings.echo_path, rate),
        )?;
    }
    let names = names.join(" and ");
    let duration_s = summary.duration_s();
    let channels = format.channels;
    let shown = if channels > 1 {
        format!(", first of {channels} channels")
    } else {
        String::new()
    };
    Ok(format!(
        include_str!("page.html"),
        names = names,
        facts = format_args!("{duration_s:.1} s at {rate} Hz{shown}"),
        diagnosis = diagnosis,
        excerpts = excerpts,
        charts = charts
    ))
}

/// Formats the whole of a short recording, or else its best interval and, if there is residual echo, its worst.
fn format_excerpts(
    summary: &Summary,
    archive: AudioArchive,
    findings: &Findings,
    rate: u32,
) -> Result<String> {
    let best_s = summary.excerpt_s();
    let duration_s = summary.duration_s();
    if best_s.end - best_s.start >= duration_s - 0.5 {
        return format_excerpt("The whole recording.", &summary.excerpt, best_s, rate);
    }
    let describe = |interval_s: &Range<f64>, reason: &str| {
        format!(
            "From {:.0} s to {:.0} s, where {reason}.",
            interval_s.start, interval_s.end
        )
    };
    let mut html = format_excerpt(
        &describe(&best_s, "the most was removed"),
        &summary.excerpt,
        best_s,
        rate,
    )?;
    let failures_s: Vec<_> = findings
        .failures
        .iter()
        .map(|failure| failure.start_s..failure.end_s)
        .collect();
    if let Some(worst_s) = find_worst_interval(&failures_s, EXCERPT_S as f64, duration_s) {
        let convert_to_frame = |time_s: f64| (time_s * f64::from(rate)).round() as usize;
        let signals = archive
            .read_frames(convert_to_frame(worst_s.start)..convert_to_frame(worst_s.end))
            .map_err(|error| Error::file(std::env::temp_dir(), describe_io_error(&error)))?;
        html += &format_excerpt(
            &describe(&worst_s, "the echo stayed longest"),
            &signals,
            worst_s,
            rate,
        )?;
    }
    Ok(html)
}

/// Formats a player and a spectrogram for each of `signals`: the capture signal and the output.
fn format_excerpt(
    caption: &str,
    signals: &[Vec<f32>; 2],
    interval_s: Range<f64>,
    rate: u32,
) -> Result<String> {
    let mut html = format!("<p>{caption}</p>\n<section>");
    for (name, samples) in ["Before", "After"].into_iter().zip(signals) {
        let audio = BASE64_STANDARD.encode(encode_wav(Format::mono(rate), samples));
        let spectrogram = format_image(
            &format!("{name}: spectrogram"),
            charts::plot_spectrogram(samples, rate, interval_s.clone()),
        )?;
        html += &format!(
            r#"<div><h3>{name}</h3><audio controls src="data:audio/wav;base64,{audio}"></audio>{spectrogram}</div>"#
        );
    }
    Ok(html + "</section>\n")
}

fn format_image(description: &str, panel: Panel) -> Result<String> {
    let png = BASE64_STANDARD.encode(Figure::new("").panel_size(560, 260).panel(panel).to_png()?);
    Ok(format!(
        r#"<img alt="{description}" src="data:image/png;base64,{png}">"#
    ))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
