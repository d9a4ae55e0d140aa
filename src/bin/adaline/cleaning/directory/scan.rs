//! Lists the input files of a directory, and accounts for every other entry with a summary row.

use std::path::Path;

use adaline::atomic_file::{TEMPORARY_PREFIX, resolve_path};
use adaline::{Error, Result};

use super::input_file::InputFile;
use super::ledger::Ledger;
use super::summary::Row;
use crate::audio_files::{Entry, EntryKind, list_entries};

/// Returns the audio files under `input_directory` that are not earlier outputs, and appends the rest to `rows`.
pub fn scan_inputs(
    input_directory: &Path,
    output_directory: &Path,
    ledger: &Ledger,
    rows: &mut Vec<Row>,
) -> Result<Vec<InputFile>> {
    let output_root = resolve_path(output_directory);
    if output_root.is_dir()
        && same_file::is_same_file(input_directory, &output_root).unwrap_or(false)
    {
        return Err(Error::file(
            output_directory,
            "is also the input directory; choose another output directory",
        ));
    }
    let is_output_above_input = resolve_path(input_directory).starts_with(&output_root);
    let mut files = Vec::new();
    for Entry { path, kind } in list_entries(input_directory) {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_in_output_directory = !is_output_above_input
            && path
                .parent()
                .is_some_and(|parent| resolve_path(parent).starts_with(&output_root));
        // A symbolic link to an earlier output is the user's, and so is an input.
        let is_earlier_output = !path.is_symlink() && ledger.find_output(&path).is_some();
        if file_name.starts_with(TEMPORARY_PREFIX) || (is_in_output_directory && is_earlier_output)
        {
            continue;
        }
        let file = InputFile {
            name: path.strip_prefix(input_directory).unwrap_or(&path).into(),
            path,
        };
        rows.push(match kind {
            _ if is_in_output_directory => Row::skipped(file, "inside the output directory"),
            _ if is_earlier_output => Row::skipped(file, "output of an earlier run"),
            EntryKind::Skipped { reason } => Row::skipped(file, &reason),
            EntryKind::UnreadableDirectory(error) => Row::failed(file, error),
            EntryKind::Audio => {
                files.push(file);
                continue;
            }
        });
    }
    Ok(files)
}
