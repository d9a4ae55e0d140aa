//! The unit of work: one recording's input and output files.

use std::path::{Path, PathBuf};

use adaline::Result;
use adaline::atomic_file::{check_outputs, remove_stale_temporary_files, resolve_path};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use crate::{progress, terminal};

/// The length of one job on a progress bar.
pub const STEPS_PER_JOB: u64 = 1000;

pub struct Job {
    pub inputs: Vec<PathBuf>,
    pub outputs: Vec<PathBuf>,
}

/// The result of a completed job.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub summary: String,
    pub json: serde_json::Value,
    pub warnings: Vec<String>,
    /// Whether the metrics indicate a poor output.
    pub needs_review: bool,
}

impl Job {
    pub fn input_paths(&self) -> Vec<&Path> {
        self.inputs.iter().map(PathBuf::as_path).collect()
    }

    pub fn output_paths(&self) -> Vec<&Path> {
        self.outputs.iter().map(PathBuf::as_path).collect()
    }

    /// Runs `process` as the command's only job, and prints its outcome.
    pub fn run_standalone(
        &self,
        as_json: bool,
        process: impl FnOnce(&Self, &ProgressBar) -> Result<Outcome>,
    ) -> Result<()> {
        check_outputs(&self.output_paths(), &self.input_paths())?;
        for output in self.outputs.iter().filter(|output| *output != "-") {
            if let Some(directory) = resolve_path(output).parent() {
                remove_stale_temporary_files(directory);
            }
        }
        let outcome = process(self, &progress::create_bar(STEPS_PER_JOB))?;
        for warning in &outcome.warnings {
            terminal::warn(warning);
        }
        let text = if as_json {
            outcome.json.to_string()
        } else {
            outcome.summary
        };
        terminal::print(&text, &self.output_paths());
        Ok(())
    }
}
