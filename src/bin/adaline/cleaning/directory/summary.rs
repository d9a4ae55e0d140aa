//! The final table or JSON array, with a row for each recording and each file that is in no recording.

use std::path::{Path, PathBuf};

use adaline::{Error, Result};
use serde_json::{Value, json};

use super::input_file::InputFile;
use crate::cleaning::job::Outcome;

pub struct Row {
    pub name: PathBuf,
    pub inputs: Vec<PathBuf>,
    pub result: RowResult,
}

pub enum RowResult {
    Completed { outcome: Outcome, is_cached: bool },
    Skipped { reason: String },
    Failed(Error),
}

/// In the order of the summary.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Category {
    Failed,
    NeedsReview,
    Skipped,
    Ok,
}

impl Category {
    fn as_str(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::NeedsReview => "doubtful",
            Self::Skipped => "skipped",
            Self::Ok => "ok",
        }
    }
}

impl Row {
    pub fn skipped(file: InputFile, reason: &str) -> Self {
        Self::from_file(
            file,
            RowResult::Skipped {
                reason: reason.into(),
            },
        )
    }

    pub fn failed(file: InputFile, error: Error) -> Self {
        Self::from_file(file, RowResult::Failed(error))
    }

    fn from_file(file: InputFile, result: RowResult) -> Self {
        Self {
            name: file.name,
            inputs: vec![file.path],
            result,
        }
    }

    fn get_category(&self) -> Category {
        match &self.result {
            RowResult::Failed(_) => Category::Failed,
            RowResult::Skipped { .. } => Category::Skipped,
            RowResult::Completed { outcome, .. }
                if outcome.needs_review || !outcome.warnings.is_empty() =>
            {
                Category::NeedsReview
            }
            RowResult::Completed { .. } => Category::Ok,
        }
    }

    fn format_details(&self) -> String {
        match &self.result {
            RowResult::Failed(error) => error.to_string(),
            RowResult::Skipped { reason } => reason.clone(),
            RowResult::Completed { outcome, .. } => [
                &outcome.warnings[..],
                std::slice::from_ref(&outcome.summary),
            ]
            .concat()
            .join("\n"),
        }
    }

    fn to_json(&self) -> Value {
        let mut value = match &self.result {
            RowResult::Failed(error) => json!({ "error": error.to_string() }),
            RowResult::Skipped { reason } => json!({ "reason": reason }),
            RowResult::Completed { outcome, is_cached } => json!({
                "skipped": is_cached,
                "warnings": outcome.warnings,
                "findings": outcome.json,
            }),
        };
        value["name"] = self.name.to_string_lossy().into();
        value["inputs"] = self
            .inputs
            .iter()
            .map(|path| path.to_string_lossy())
            .collect();
        value["result"] = self.get_category().as_str().into();
        value
    }
}

pub struct Summary {
    rows: Vec<Row>,
}

impl Summary {
    pub fn new(mut rows: Vec<Row>) -> Self {
        rows.sort_by_cached_key(|row| (row.get_category(), row.name.clone()));
        Self { rows }
    }

    pub fn format_json(&self) -> String {
        self.rows
            .iter()
            .map(Row::to_json)
            .collect::<Value>()
            .to_string()
    }

    pub fn format_table(&self) -> String {
        let names: Vec<_> = self
            .rows
            .iter()
            .map(|row| to_single_line(&row.name.to_string_lossy()))
            .collect();
        let name_width = names
            .iter()
            .map(|name| name.chars().count())
            .max()
            .unwrap_or(0);
        let mut table = String::new();
        for (row, name) in self.rows.iter().zip(names) {
            let category = row.get_category().as_str();
            let details = to_single_line(&row.format_details());
            table += &format!("{category:8}  {name:name_width$}  {details}\n");
        }
        let totals = [
            Category::Ok,
            Category::NeedsReview,
            Category::Failed,
            Category::Skipped,
        ]
        .map(|category| format!("{} {}", self.count_rows(category), category.as_str()));
        let cached_count = self
            .rows
            .iter()
            .filter(|row| {
                matches!(
                    row.result,
                    RowResult::Completed {
                        is_cached: true,
                        ..
                    }
                )
            })
            .count();
        format!(
            "{table}{}; {cached_count} were already done",
            totals.join(", ")
        )
    }

    /// Fails if a recording failed, or if there was none.
    pub fn check_success(&self, input_directory: &Path) -> Result<()> {
        let recording_count = self.rows.len() - self.count_rows(Category::Skipped);
        match self.count_rows(Category::Failed) {
            0 if recording_count == 0 => Err(Error::file(
                input_directory,
                "contains no audio files to process",
            )),
            0 => Ok(()),
            failed_count => Err(Error::Invalid(format!(
                "{failed_count} of {recording_count} recordings failed"
            ))),
        }
    }

    fn count_rows(&self, category: Category) -> usize {
        self.rows
            .iter()
            .filter(|row| row.get_category() == category)
            .count()
    }
}

fn to_single_line(text: &str) -> String {
    text.replace('\n', "; ").replace(char::is_control, "?")
}
