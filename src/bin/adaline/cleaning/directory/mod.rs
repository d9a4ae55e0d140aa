//! Directory mode: scans the inputs, groups them into jobs, validates every output, then runs the jobs in parallel.

mod batch;
mod fingerprint;
mod grouping;
mod input_file;
mod ledger;
mod legacy_ledger;
mod plan;
mod roles;
mod scan;
mod summary;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adaline::atomic_file::{
    describe_io_error, remove_stale_temporary_files, resolve_path, set_commit_hook,
};
use adaline::{Error, Result};
use indicatif::ProgressBar;
use rayon::prelude::*;
use walkdir::WalkDir;

use super::job::{Job, Outcome, STEPS_PER_JOB};
use crate::{progress, terminal};
pub use batch::{Batch, Layout};
use fingerprint::Fingerprint;
use ledger::Ledger;
use plan::{Plan, PlannedJob};
use summary::{Row, RowResult, Summary};

impl Batch<'_> {
    /// Runs `process` on each job that is not up to date and prints the summary. Fails at the end if any job failed.
    pub fn run(
        &self,
        process: impl Fn(&Job, &ProgressBar) -> Result<Outcome> + Sync,
    ) -> Result<()> {
        let settings = self.describe_settings()?;
        let (ledger, Plan { jobs, mut rows }) = loop {
            let mut ledger = Ledger::open(self.output_directory, &settings)?;
            let plan = plan::create_plan(self, &ledger)?;
            if plan.jobs.is_empty() || ledger.try_acquire()? {
                break (Arc::new(ledger), plan);
            }
        };
        remove_stale_files(self.output_directory, &jobs);
        let hook_ledger = Arc::clone(&ledger);
        set_commit_hook(move |commit| hook_ledger.record_commit(commit));

        let pending_count = jobs
            .iter()
            .filter(|job| job.cached_outcome.is_none())
            .count();
        let bar = progress::create_bar(STEPS_PER_JOB * pending_count as u64);
        let job_rows = jobs
            .into_par_iter()
            .with_max_len(1)
            .map(|job| run_job(job, &ledger, |job| process(job, &bar)));
        rows.par_extend(job_rows);
        drop(bar);

        let summary = Summary::new(rows);
        let text = if self.as_json {
            summary.format_json()
        } else {
            summary.format_table()
        };
        terminal::print(&text, &[]);
        summary.check_success(self.input_directory)
    }

    /// Returns a key that changes with anything but the inputs that can change an output.
    fn describe_settings(&self) -> Result<String> {
        let model = self.model_path.map(Fingerprint::compute).transpose()?;
        Ok(format!(
            "{} {} {model:?}",
            env!("CARGO_PKG_VERSION"),
            self.settings
        ))
    }
}

fn run_job(planned: PlannedJob, ledger: &Ledger, process: impl Fn(&Job) -> Result<Outcome>) -> Row {
    let PlannedJob {
        name,
        job,
        cached_outcome,
    } = planned;
    let is_cached = cached_outcome.is_some();
    let outcome = match cached_outcome {
        Some(outcome) => Ok(outcome),
        None => create_output_directories(&job).and_then(|()| ledger.record_job(&job, process)),
    };
    let result = match outcome {
        Ok(outcome) => RowResult::Completed { outcome, is_cached },
        Err(error) => RowResult::Failed(error),
    };
    Row {
        name,
        inputs: job.inputs,
        result,
    }
}

fn create_output_directories(job: &Job) -> Result<()> {
    for directory in job.outputs.iter().filter_map(|path| path.parent()) {
        fs::create_dir_all(resolve_path(directory))
            .map_err(|error| Error::file(directory, describe_io_error(&error)))?;
    }
    Ok(())
}

/// Cleans the tree under `output_directory`, and the directories that `jobs` reach through symbolic links.
fn remove_stale_files(output_directory: &Path, jobs: &[PlannedJob]) {
    let subdirectories = WalkDir::new(resolve_path(output_directory))
        .into_iter()
        .filter_entry(|entry| entry.file_type().is_dir())
        .filter_map(|entry| Some(entry.ok()?.into_path()));
    let job_directories = jobs
        .iter()
        .flat_map(|planned| &planned.job.outputs)
        .filter_map(|path| path.parent().map(resolve_path));
    let directories: BTreeSet<PathBuf> = subdirectories.chain(job_directories).collect();
    for directory in directories {
        remove_stale_temporary_files(&directory);
    }
}
