//! The parts that `predict`, `reproduce` and `beamform` share: signal input and output, the options of the adaptive
//! algorithm, plots and reports.

pub mod charts;
mod file;
mod rule;
mod source;

use std::path::{Path, PathBuf};

use adaline::Result;
use adaline::atomic_file::{AtomicFile, check_outputs};
use adaline::io::audio::is_standard_stream;
use adaline::plot::Figure;
pub use file::{Signals, is_table_output, write_table};
pub use rule::RuleOptions;
pub use source::{Source, is_table};

/// The result of a command, in each output format.
pub struct Report {
    pub text: String,
    pub json: serde_json::Value,
    pub figure: Option<Figure>,
}

/// The options that select the format of a report.
#[derive(clap::Args)]
pub struct Reporting {
    /// Write a plot, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Reporting {
    /// Refuses, before any work, an output that cannot be created, or would replace an input or another output.
    pub fn check(&self, outputs: &[&Option<PathBuf>], inputs: &[&Path]) -> Result<()> {
        self.plot.as_deref().map_or(Ok(()), Figure::check_name)?;
        let outputs: Vec<&Path> = outputs
            .iter()
            .chain([&&self.plot])
            .filter_map(|path| path.as_deref())
            .collect();
        check_outputs(&outputs, inputs)?;
        let mut new_files = outputs
            .iter()
            .filter(|path| !is_standard_stream(path) && !path.exists());
        new_files.try_for_each(|path| AtomicFile::create(path).map(drop))
    }

    /// Creates the figure if `--plot` was given.
    pub fn create_figure(&self, figure: impl FnOnce() -> Figure) -> Option<Figure> {
        self.plot.is_some().then(figure)
    }

    /// Saves the figure, and prints the text or the JSON. They go to standard error if one of `outputs` is
    /// standard output.
    pub fn write_report(&self, report: Report, outputs: &[&Option<PathBuf>]) -> Result<()> {
        if let Some((figure, path)) = report.figure.zip(self.plot.as_ref()) {
            figure.save(path)?;
        }
        let text = if self.json {
            format!("{:#}", report.json)
        } else {
            report.text
        };
        let outputs: Vec<&Path> = outputs.iter().filter_map(|path| path.as_deref()).collect();
        crate::terminal::print(text.trim_end(), &outputs);
        Ok(())
    }
}

/// "1 sample" or "2 samples".
pub fn format_sample_count(count: i64) -> String {
    format!("{count} sample{}", if count.abs() == 1 { "" } else { "s" })
}
