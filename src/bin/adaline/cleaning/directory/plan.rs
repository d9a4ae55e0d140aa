//! Validates the outputs of all jobs before anything is written, and finds the jobs that are up to date.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use adaline::atomic_file::{fold_case, is_same_destination, resolve_path};
use adaline::{Error, Result};
use rayon::prelude::*;
use same_file::{Handle, is_same_file};

use super::Batch;
use super::grouping::{Grouping, Recording, group_inputs};
use super::ledger::{FileRecord, Ledger};
use super::summary::Row;
use crate::cleaning::job::{Job, Outcome};

pub struct Plan {
    pub jobs: Vec<PlannedJob>,
    /// The entries that are in no job.
    pub rows: Vec<Row>,
}

pub struct PlannedJob {
    pub name: PathBuf,
    pub job: Job,
    /// The outcome of an earlier run, if its outputs are up to date.
    pub cached_outcome: Option<Outcome>,
}

pub fn create_plan(batch: &Batch, ledger: &Ledger) -> Result<Plan> {
    let Grouping {
        recordings, rows, ..
    } = group_inputs(batch, ledger)?;
    let jobs = plan_jobs(recordings, ledger)
        .map_err(|error| Error::Invalid(format!("{error}. Nothing was written")))?;
    Ok(Plan { jobs, rows })
}

fn plan_jobs(recordings: Vec<Recording>, ledger: &Ledger) -> Result<Vec<PlannedJob>> {
    check_inputs_are_not_outputs(&recordings)?;
    check_outputs_are_distinct(&recordings)?;
    // Collected in order, so that the reported error is deterministic.
    let results: Vec<_> = recordings
        .into_par_iter()
        .map(|Recording { name, job }| {
            let existing_outputs = check_existing_outputs(&job, ledger)?;
            let cached_outcome = ledger.find_outcome(&job, &existing_outputs);
            Ok(PlannedJob {
                name,
                job,
                cached_outcome,
            })
        })
        .collect();
    results.into_iter().collect()
}

fn check_inputs_are_not_outputs(recordings: &[Recording]) -> Result<()> {
    // A `Handle` keeps its file open, so only its hash is stored.
    let hasher = RandomState::new();
    let hash_identity = |path: &Path| {
        let handle = path.is_file().then(|| Handle::from_path(path))?.ok()?;
        Some(hasher.hash_one(handle))
    };
    let inputs_by_identity: HashMap<_, _> = recordings
        .iter()
        .flat_map(|recording| &recording.job.inputs)
        .filter_map(|input| Some((hash_identity(input)?, input)))
        .collect();
    for output in recordings
        .iter()
        .flat_map(|recording| &recording.job.outputs)
    {
        let target = resolve_path(output);
        if let Some(input) = hash_identity(&target).and_then(|hash| inputs_by_identity.get(&hash))
            && is_same_file(input, &target).unwrap_or(true)
        {
            return Err(Error::file(
                output,
                format!(
                    "would replace the input {}; choose another output directory",
                    input.display()
                ),
            ));
        }
    }
    Ok(())
}

fn check_outputs_are_distinct(recordings: &[Recording]) -> Result<()> {
    struct Destination<'a> {
        output: &'a Path,
        target: PathBuf,
        input: &'a Path,
    }
    let destinations: Vec<_> = recordings
        .iter()
        .flat_map(|Recording { job, .. }| {
            // An output corresponds to the input at its index, or to the only input.
            let pairs = job.outputs.iter().zip(job.inputs.iter().cycle());
            pairs.map(|(output, input)| Destination {
                output,
                target: resolve_path(output),
                input,
            })
        })
        .collect();
    let mut indices_by_key = HashMap::<_, Vec<_>>::new();
    for (index, destination) in destinations.iter().enumerate() {
        indices_by_key
            .entry(fold_case(&destination.target))
            .or_default()
            .push(index);
    }
    for (index, destination) in destinations.iter().enumerate() {
        // One output can also collide with a parent directory of another.
        for path in destination.target.ancestors() {
            let candidates = indices_by_key.get(&fold_case(path)).into_iter().flatten();
            let collision = candidates
                .filter(|&&other_index| other_index != index)
                .map(|&other_index| &destinations[other_index])
                .find(|other| is_same_destination(&other.target, path));
            if let Some(other) = collision {
                return Err(Error::file(
                    other.output,
                    format!(
                        "is the output path of both {} and {}; rename one of them",
                        destination.input.display(),
                        other.input.display()
                    ),
                ));
            }
        }
    }
    Ok(())
}

/// Returns the records of the outputs of `job` that exist. Fails if one of them must not be replaced.
fn check_existing_outputs(job: &Job, ledger: &Ledger) -> Result<Vec<FileRecord>> {
    let mut records = Vec::new();
    for output in &job.outputs {
        let target = resolve_path(output);
        let Some(existing) = target
            .ancestors()
            .find(|path| path.symlink_metadata().is_ok())
        else {
            continue;
        };
        if existing != target {
            if !existing.is_dir() {
                return Err(Error::file(existing, "is not a directory"));
            }
            continue;
        }
        let create_error = |cause: &str| {
            Error::file(
                output,
                format!("{cause}; move it or choose another output directory"),
            )
        };
        let record = ledger.find_output(&target).ok_or_else(|| {
            create_error(
                "exists, and was modified or was not written by a run with this output directory",
            )
        })?;
        if let Some(source) = ledger.find_other_source(&record, job) {
            return Err(create_error(&format!(
                "is the output of another recording, {}",
                source.display()
            )));
        }
        records.push(record);
    }
    Ok(records)
}
