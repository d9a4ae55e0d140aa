//! The append-only log in the output directory, one JSON value per line. It records which files Adaline wrote, so that
//! no other file is replaced, and from which inputs and settings, so that a rerun skips what is up to date.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use adaline::atomic_file::{PendingCommit, describe_io_error, resolve_path};
use adaline::{Error, Result};
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::legacy_ledger::LegacyLedger;
use crate::cleaning::job::{Job, Outcome};
use crate::terminal;

const FILE_NAME: &str = ".adaline-done";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    /// Appended before the output is renamed, so that a killed run leaves no unrecorded output.
    Output(FileRecord),
    Job(JobRecord),
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileRecord {
    /// The resolved path, relative to the output directory if it is under it.
    path: String,
    fingerprint: Fingerprint,
}

#[derive(Clone, Serialize, Deserialize)]
struct JobRecord {
    settings: String,
    inputs: Vec<FileRecord>,
    outputs: Vec<FileRecord>,
    outcome: Outcome,
}

pub struct Ledger {
    /// The resolved output directory.
    directory: PathBuf,
    settings: String,
    /// The locked log, or `None` until it exists.
    file: Option<File>,
    /// Every content that was written to each path.
    outputs: HashMap<String, Vec<Fingerprint>>,
    /// The latest job that wrote each output.
    jobs: HashMap<FileRecord, JobRecord>,
    legacy: LegacyLedger,
}

impl Ledger {
    /// Locks and loads the log in `output_directory` if there is one. Writes nothing.
    pub fn open(output_directory: &Path, settings: &str) -> Result<Self> {
        let mut ledger = Self {
            directory: resolve_path(output_directory),
            settings: settings.into(),
            file: None,
            outputs: HashMap::new(),
            jobs: HashMap::new(),
            legacy: LegacyLedger::default(),
        };
        if ledger.get_path().exists() {
            ledger
                .load_entries()
                .map_err(|error| ledger.to_error(&error))?;
        }
        Ok(ledger)
    }

    /// Creates and locks the log if it did not exist. Returns `false` if another run wrote to it first.
    pub fn try_acquire(&mut self) -> Result<bool> {
        if self.file.is_some() {
            return Ok(true);
        }
        fs::create_dir_all(&self.directory)
            .and_then(|()| self.load_entries())
            .map_err(|error| self.to_error(&error))?;
        Ok(self.outputs.is_empty())
    }

    /// Returns the record of the file at `path` if Adaline wrote it and it is unmodified.
    pub fn find_output(&self, path: &Path) -> Option<FileRecord> {
        let path = resolve_path(path);
        if !path.is_file() {
            return None;
        }
        let key = self.to_key(&path);
        let is_legacy_output = self.legacy.contains_output(&key, &path);
        if !is_legacy_output && !self.outputs.contains_key(&key) {
            return None;
        }
        let record = self.create_record(&path).ok()?;
        (is_legacy_output || self.outputs[&key].contains(&record.fingerprint)).then_some(record)
    }

    /// Returns the path of the microphone file that `output` was made from, unless it is among the inputs of `job`
    /// by path or by content.
    pub fn find_other_source(&self, output: &FileRecord, job: &Job) -> Option<PathBuf> {
        let source = self.jobs.get(output)?.inputs.first()?;
        let has_path = |input: &PathBuf| self.to_key(input) == source.path;
        let has_content =
            |input: &PathBuf| Fingerprint::compute(input).ok() == Some(source.fingerprint);
        let is_same_source = job.inputs.iter().any(has_path) || job.inputs.iter().any(has_content);
        (!is_same_source).then(|| self.directory.join(&source.path))
    }

    /// Returns the recorded outcome if `outputs` were made from the current inputs of `job` with the current settings.
    pub fn find_outcome(&self, job: &Job, outputs: &[FileRecord]) -> Option<Outcome> {
        let record = self.jobs.get(outputs.first()?)?;
        let recorded_inputs = record.inputs.iter().map(|input| Some(input.fingerprint));
        let current_inputs = job
            .inputs
            .iter()
            .map(|path| Fingerprint::compute(path).ok());
        let is_up_to_date = record.settings == self.settings
            && record.outputs == outputs
            && outputs.len() == job.outputs.len()
            && recorded_inputs.eq(current_inputs);
        is_up_to_date.then(|| record.outcome.clone())
    }

    /// Records an output before its rename. Fails if another program has written the target since the plan was made.
    pub fn record_commit(&self, commit: PendingCommit) -> Result<()> {
        let target_path = commit.target_path;
        if target_path.exists() && self.find_output(target_path).is_none() {
            return Err(Error::file(
                target_path,
                "was written by another program during this run, and is not replaced",
            ));
        }
        let fingerprint = commit
            .content
            .rewind()
            .and_then(|()| Fingerprint::from_file(commit.content))
            .map_err(|error| Error::file(target_path, describe_io_error(&error)))?;
        self.append_entry(&Entry::Output(FileRecord {
            path: self.to_key(target_path),
            fingerprint,
        }))
    }

    /// Runs `process` on `job` and records the result.
    pub fn record_job(
        &self,
        job: &Job,
        process: impl Fn(&Job) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let create_records = |paths: &[PathBuf]| -> Result<Vec<_>> {
            paths.iter().map(|path| self.create_record(path)).collect()
        };
        // Read first, so that an input that changes during processing is not up to date.
        let inputs = create_records(&job.inputs)?;
        let outcome = process(job)?;
        let output_paths: Vec<_> = job.outputs.iter().map(|path| resolve_path(path)).collect();
        self.append_entry(&Entry::Job(JobRecord {
            settings: self.settings.clone(),
            inputs,
            outputs: create_records(&output_paths)?,
            outcome: outcome.clone(),
        }))?;
        Ok(outcome)
    }

    fn load_entries(&mut self) -> io::Result<()> {
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(self.get_path())?;
        // Any other error means that the file system has no locks.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            terminal::warn(&format!(
                "waiting for another run that is writing to {}",
                self.directory.display()
            ));
            file.lock()?;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        for line in String::from_utf8_lossy(&bytes).lines() {
            match serde_json::from_str(line) {
                Ok(Entry::Output(output)) => self
                    .outputs
                    .entry(output.path)
                    .or_default()
                    .push(output.fingerprint),
                Ok(Entry::Job(job)) => self.jobs.extend(
                    job.outputs
                        .iter()
                        .map(|output| (output.clone(), job.clone())),
                ),
                Err(_) => self.legacy.parse_line(line),
            }
        }
        self.file = Some(file);
        Ok(())
    }

    fn append_entry(&self, entry: &Entry) -> Result<()> {
        let mut file = self
            .file
            .as_ref()
            .expect("the ledger is acquired before any job runs");
        // The leading newline terminates a partial line from a killed run.
        let line = format!("\n{}\n", serde_json::json!(entry));
        file.write_all(line.as_bytes())
            .and_then(|()| file.sync_data())
            .map_err(|error| self.to_error(&error))
    }

    fn create_record(&self, path: &Path) -> Result<FileRecord> {
        Ok(FileRecord {
            path: self.to_key(path),
            fingerprint: Fingerprint::compute(path)?,
        })
    }

    fn to_key(&self, path: &Path) -> String {
        let path = resolve_path(path);
        let key = path.strip_prefix(&self.directory).unwrap_or(&path);
        key.to_string_lossy().into_owned()
    }

    fn get_path(&self) -> PathBuf {
        self.directory.join(FILE_NAME)
    }

    fn to_error(&self, error: &io::Error) -> Error {
        Error::file(self.get_path(), describe_io_error(error))
    }
}
