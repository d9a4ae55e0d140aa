//! Reads the ledger lines of older releases, so that their outputs can be replaced. They are never up to date.
//!
//! A line is `[KEY, OUTCOME]`. `KEY` is `NAME COMMAND OPTIONS FILES`, and `FILES` lists the size and modification time
//! of each input and then of each output.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

#[derive(Default)]
pub struct LegacyLedger {
    /// For each output's size and modification time, the names of its recordings without the extension.
    stems_by_metadata: HashMap<String, Vec<String>>,
}

impl LegacyLedger {
    /// Adds the outputs of `line`. Ignores a line in any other format.
    pub fn parse_line(&mut self, line: &str) {
        let Ok((key, outcome)) = serde_json::from_str::<(String, Value)>(line) else {
            return;
        };
        let name_end = [" cancel ", " crosstalk ", " denoise "]
            .iter()
            .filter_map(|command| key.rfind(command))
            .max();
        let (Some(name_end), Some(files_start)) = (name_end, key.rfind('[')) else {
            return;
        };
        let stem = Path::new(&key[..name_end]).with_extension("");
        let files: Vec<String> = serde_json::from_str(&key[files_start..]).unwrap_or_default();
        // Only `crosstalk` has several outputs, and it has an array element for each.
        let output_count = outcome["json"].as_array().map_or(1, Vec::len);
        for metadata in files.into_iter().rev().take(output_count) {
            let stems = self.stems_by_metadata.entry(metadata).or_default();
            stems.push(stem.to_string_lossy().into_owned());
        }
    }

    /// Whether the file at `path`, which is `relative_path` in the output directory, is an unmodified output.
    pub fn contains_output(&self, relative_path: &str, path: &Path) -> bool {
        let metadata = fs::metadata(path)
            .ok()
            .map(|metadata| (metadata.len(), metadata.modified().ok()));
        self.stems_by_metadata
            .get(&format!("{metadata:?}"))
            .is_some_and(|stems| stems.iter().any(|stem| relative_path.starts_with(stem)))
    }
}
