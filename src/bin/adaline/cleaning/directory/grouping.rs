//! Groups input files into recordings, and derives each recording's output paths.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use adaline::io::audio::Reader;
use adaline::{Error, Result};

use super::batch::{Batch, Layout};
use super::input_file::InputFile;
use super::ledger::Ledger;
use super::roles::{RecordingKey, Role, parse_name};
use super::scan::scan_inputs;
use super::summary::Row;
use crate::cleaning::job::Job;

pub struct Recording {
    pub name: PathBuf,
    pub job: Job,
}

/// Every entry of the input directories is in one recording or one row.
pub struct Grouping<'a> {
    output_directory: &'a Path,
    pub recordings: Vec<Recording>,
    pub rows: Vec<Row>,
}

/// The files that share a [`RecordingKey`].
#[derive(Default)]
struct Candidates {
    capture: Vec<InputFile>,
    render: Vec<InputFile>,
}

type CandidateMap = BTreeMap<RecordingKey, Candidates>;

pub fn group_inputs<'a>(batch: &Batch<'a>, ledger: &Ledger) -> Result<Grouping<'a>> {
    let output_directory = batch.output_directory;
    let mut grouping = Grouping {
        output_directory,
        recordings: Vec::new(),
        rows: Vec::new(),
    };
    let files = scan_inputs(
        batch.input_directory,
        output_directory,
        ledger,
        &mut grouping.rows,
    )?;
    match batch.layout {
        Layout::SingleFiles => {
            for file in files {
                grouping.add_recording(file, None);
            }
        }
        Layout::NamedPairs => grouping.add_named_pairs(files),
        Layout::ParallelDirectories { render_directory } => {
            let render = scan_inputs(
                render_directory,
                output_directory,
                ledger,
                &mut grouping.rows,
            )?;
            grouping.add_parallel_files(Candidates {
                capture: files,
                render,
            });
        }
        Layout::Episodes => grouping.add_episodes(files),
    }
    Ok(grouping)
}

impl Grouping<'_> {
    fn add_named_pairs(&mut self, files: Vec<InputFile>) {
        let mut groups = CandidateMap::new();
        let mut directories_with_roles = HashSet::new();
        let mut files_without_role = Vec::new();
        for file in files {
            let parsed = parse_name(&file.name);
            let Some(role) = parsed.role else {
                files_without_role.push(file);
                continue;
            };
            directories_with_roles.insert(file.name.with_file_name(""));
            let candidates = groups.entry(parsed.key).or_default();
            match role {
                Role::Capture => candidates.capture.push(file),
                Role::Render => candidates.render.push(file),
            }
        }
        for candidates in groups.into_values() {
            self.add_pair(candidates);
        }
        for file in files_without_role {
            let reason = "its name contains neither \"mic\" nor \"speaker\" as a word";
            // In a directory without any role word, the file is a misnamed recording rather than an extra.
            self.rows.push(
                if directories_with_roles.contains(&file.name.with_file_name("")) {
                    Row::skipped(file, reason)
                } else {
                    Row::failed(file, Error::Invalid(reason.into()))
                },
            );
        }
    }

    /// Pairs files of the same name, then the remaining files by their names without the role word.
    fn add_parallel_files(&mut self, files: Candidates) {
        let mut unmatched = Candidates::default();
        for candidates in group_by_key(files, RecordingKey::from_name).into_values() {
            if candidates.capture.is_empty() || candidates.render.is_empty() {
                unmatched.capture.extend(candidates.capture);
                unmatched.render.extend(candidates.render);
            } else {
                self.add_pair(candidates);
            }
        }
        for candidates in group_by_key(unmatched, |name| parse_name(name).key).into_values() {
            self.add_pair(candidates);
        }
    }

    /// Adds a recording if `candidates` are exactly one pair, and otherwise a failure for each file.
    fn add_pair(
        &mut self,
        Candidates {
            mut capture,
            mut render,
        }: Candidates,
    ) {
        let cause = match (capture.len(), render.len()) {
            (1, 1) => return self.add_recording(capture.remove(0), render.pop()),
            (_, 0) => "it has no speaker track".into(),
            (0, _) => "it has no microphone track".into(),
            (capture_count, render_count) => format!(
                "ambiguous name: {capture_count} microphone and {render_count} speaker files match, expected 1 of each"
            ),
        };
        for file in capture.into_iter().chain(render) {
            self.rows
                .push(Row::failed(file, Error::Invalid(cause.clone())));
        }
    }

    fn add_recording(&mut self, capture: InputFile, render: Option<InputFile>) {
        let job = Job {
            outputs: vec![self.derive_output_path(&capture.name, "")],
            inputs: [capture.path]
                .into_iter()
                .chain(render.map(|file| file.path))
                .collect(),
        };
        self.recordings.push(Recording {
            name: capture.name,
            job,
        });
    }

    fn add_episodes(&mut self, files: Vec<InputFile>) {
        let mut episodes = BTreeMap::<PathBuf, Vec<InputFile>>::new();
        for file in files {
            let subdirectory = file.name.parent().filter(|parent| !parent.is_empty());
            let name = subdirectory.unwrap_or(&file.name).into();
            episodes.entry(name).or_default().push(file);
        }
        for (name, mut files) in episodes {
            match self.derive_episode_outputs(&files) {
                Ok(outputs) => {
                    let inputs = files.into_iter().map(|file| file.path).collect();
                    self.recordings.push(Recording {
                        name,
                        job: Job { inputs, outputs },
                    });
                }
                Err(error) => self.rows.push(Row::failed(files.remove(0), error)),
            }
        }
    }

    /// Returns one path per file, or one per channel of a single file.
    fn derive_episode_outputs(&self, files: &[InputFile]) -> Result<Vec<PathBuf>> {
        Ok(match files {
            [file] => (1..=Reader::open(&file.path)?.format().channels)
                .map(|channel| self.derive_output_path(&file.name, &format!("-{channel}")))
                .collect(),
            _ => files
                .iter()
                .map(|file| self.derive_output_path(&file.name, ""))
                .collect(),
        })
    }

    /// The extension is `flac` for a FLAC input, and otherwise `wav`.
    fn derive_output_path(&self, name: &Path, stem_suffix: &str) -> PathBuf {
        let is_flac = name
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("flac"));
        let mut file_name = name.file_stem().unwrap_or_default().to_owned();
        file_name.push(stem_suffix);
        file_name.push(if is_flac { ".flac" } else { ".wav" });
        self.output_directory.join(name).with_file_name(file_name)
    }
}

fn group_by_key(files: Candidates, get_key: fn(&Path) -> RecordingKey) -> CandidateMap {
    let mut groups = CandidateMap::new();
    for file in files.capture {
        groups
            .entry(get_key(&file.name))
            .or_default()
            .capture
            .push(file);
    }
    for file in files.render {
        groups
            .entry(get_key(&file.name))
            .or_default()
            .render
            .push(file);
    }
    groups
}
