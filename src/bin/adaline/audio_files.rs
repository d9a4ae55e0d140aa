//! Walks a directory tree and classifies each entry as audio, skipped or unreadable.

use std::fs;
use std::path::{Path, PathBuf};

use adaline::atomic_file::{describe_io_error, resolve_path};
use adaline::io::audio::Reader;
use adaline::{Error, Result};
use walkdir::{DirEntry, WalkDir};

/// A file with one of these extensions counts as audio even if it cannot be opened, so that it fails and is not
/// skipped. Any other file is audio if [`Reader`] opens it.
const AUDIO_EXTENSIONS: [&str; 22] = [
    "wav", "bwf", "rf64", "w64", "flac", "ogg", "oga", "opus", "mp2", "mp3", "aac", "m4a", "mp4",
    "mov", "3gp", "aif", "aifc", "aiff", "caf", "webm", "mkv", "mka",
];
const LOOP_REASON: &str = "symbolic link to a parent directory";

pub struct Entry {
    pub path: PathBuf,
    pub kind: EntryKind,
}

pub enum EntryKind {
    Audio,
    Skipped { reason: String },
    UnreadableDirectory(Error),
}

impl EntryKind {
    pub fn skipped(reason: impl Into<String>) -> Self {
        Self::Skipped {
            reason: reason.into(),
        }
    }
}

/// Returns the audio files under `directory`, sorted by name. Fails if there is none.
pub fn find_audio_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in list_entries(directory) {
        match entry.kind {
            EntryKind::Audio => paths.push(entry.path),
            EntryKind::Skipped { .. } => {}
            EntryKind::UnreadableDirectory(error) => return Err(error),
        }
    }
    if paths.is_empty() {
        return Err(Error::file(directory, "contains no audio files"));
    }
    Ok(paths)
}

/// Returns every file under `root` and every directory that is not entered, sorted by name.
pub fn list_entries(root: &Path) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut walker = WalkDir::new(root)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    while let Some(result) = walker.next() {
        let entry = match result {
            Ok(entry) => entry,
            Err(error) => {
                entries.push(classify_error(&error, root));
                continue;
            }
        };
        let is_directory = entry.file_type().is_dir();
        let kind = match get_exclusion_reason(&entry, root) {
            Some(reason) => EntryKind::skipped(reason),
            None if is_directory => continue,
            None => classify_file(entry.path()),
        };
        if is_directory {
            walker.skip_current_dir();
        }
        entries.push(Entry {
            path: entry.into_path(),
            kind,
        });
    }
    entries
}

fn get_exclusion_reason(entry: &DirEntry, root: &Path) -> Option<&'static str> {
    if entry.depth() == 0 {
        return None;
    }
    if entry.file_name().as_encoded_bytes().starts_with(b".") {
        return Some("hidden");
    }
    if !entry.path_is_symlink() {
        return None;
    }
    // `WalkDir` detects only links to directories that it has entered, not to those above `root`.
    let target = resolve_path(entry.path());
    [root, entry.path().parent()?]
        .iter()
        .any(|directory| resolve_path(directory).starts_with(&target))
        .then_some(LOOP_REASON)
}

fn classify_error(error: &walkdir::Error, root: &Path) -> Entry {
    let path = error.path().unwrap_or(root);
    let kind = match error.io_error() {
        None => EntryKind::skipped(LOOP_REASON),
        Some(cause) if error.depth() == 0 || path.is_dir() => {
            EntryKind::UnreadableDirectory(Error::file(path, describe_io_error(cause)))
        }
        // A broken symbolic link.
        Some(_) => classify_file(path),
    };
    Entry {
        path: path.into(),
        kind,
    }
}

fn classify_file(path: &Path) -> EntryKind {
    // Opening a named pipe would block.
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return EntryKind::skipped("not a regular file");
    }
    let extension = path.extension().unwrap_or_default();
    if AUDIO_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
    {
        return EntryKind::Audio;
    }
    match Reader::open(path) {
        Ok(_) => EntryKind::Audio,
        Err(Error::File { cause, .. }) => EntryKind::skipped(cause),
        Err(error) => EntryKind::skipped(error.to_string()),
    }
}
