//! Atomic output files: each is written under a temporary name and renamed when complete, and never replaces an input.

mod paths;
mod temporary;

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub(crate) use paths::open_stream;
pub use paths::{
    check_outputs, fold_case, is_same_destination, is_standard_output, is_stream, resolve_path,
    split_track_selector,
};
use temporary::TemporaryFile;
pub use temporary::{TEMPORARY_PREFIX, discard_and_exit, remove_stale_temporary_files};

use crate::{Error, Result};

/// A complete temporary file that is about to be renamed.
pub struct PendingCommit<'a> {
    /// The open temporary file.
    pub content: &'a mut File,
    /// The resolved path that it will have.
    pub target_path: &'a Path,
}

type CommitHook = Box<dyn Fn(PendingCommit) -> Result<()> + Send + Sync>;

static COMMIT_HOOK: OnceLock<CommitHook> = OnceLock::new();

/// Calls `hook` before every rename in this process, for a write-ahead log. An error from `hook` aborts that commit.
///
/// # Panics
/// If a hook is already set.
pub fn set_commit_hook(hook: impl Fn(PendingCommit) -> Result<()> + Send + Sync + 'static) {
    assert!(
        COMMIT_HOOK.set(Box::new(hook)).is_ok(),
        "the commit hook is already set"
    );
}

/// A file that is written in its destination's directory and renamed by [`commit`](Self::commit). Dropping it leaves
/// the destination unchanged. A device or a pipe receives a copy of the content, and is never replaced.
pub struct AtomicFile {
    /// The destination as the caller named it.
    path: PathBuf,
    /// The resolved destination, or `None` for a stream.
    target_path: Option<PathBuf>,
    temporary: TemporaryFile,
}

impl AtomicFile {
    /// Creates the temporary file for `path`. If `path` is a symbolic link, the link's target will be replaced.
    pub fn create(path: &Path) -> Result<Self> {
        let target_path = (!is_stream(path)).then(|| resolve_path(path));
        let existing = target_path
            .as_ref()
            .and_then(|target| fs::metadata(target).ok());
        match &existing {
            Some(metadata) if !metadata.is_file() => {
                return Err(Error::file(path, "is not a regular file"));
            }
            Some(metadata) if metadata.permissions().readonly() => {
                return Err(Error::file(path, "is read-only"));
            }
            _ => {}
        }
        let directory = target_path
            .as_deref()
            .and_then(Path::parent)
            .map_or_else(std::env::temp_dir, PathBuf::from);
        let mut temporary =
            TemporaryFile::create(&directory).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => Error::file(path, "its directory does not exist"),
                kind => Error::file(path, kind),
            })?;
        if let Some(metadata) = existing {
            // This fails only on a file system that has no permissions to preserve.
            _ = temporary.file().set_permissions(metadata.permissions());
        }
        Ok(Self {
            path: path.into(),
            target_path,
            temporary,
        })
    }

    /// The file to write to.
    pub fn file(&mut self) -> &mut File {
        self.temporary.file()
    }

    /// Moves the content to the destination.
    pub fn commit(self) -> Result<()> {
        self.into_file().map(drop)
    }

    /// Moves the content to the destination, and returns the open destination.
    pub(crate) fn into_file(mut self) -> Result<File> {
        let to_error = |error| Error::file(&self.path, describe_io_error(&error));
        let Some(target_path) = &self.target_path else {
            return copy_to_stream(self.temporary.file(), &self.path).map_err(to_error);
        };
        self.temporary.file().sync_all().map_err(to_error)?;
        if let Some(hook) = COMMIT_HOOK.get() {
            hook(PendingCommit {
                content: self.temporary.file(),
                target_path,
            })?;
        }
        self.temporary.persist(target_path).map_err(to_error)
    }
}

/// Calls `write` on an [`AtomicFile`] for `path` and commits it, or for `-` on standard output. A reader that closes
/// standard output early, as `head` does, is not a failure.
pub fn write_output(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    if path == Path::new("-") {
        let mut stdout = io::stdout().lock();
        return match write(&mut stdout).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::file("standard output", describe_io_error(&error)))
            }
            _ => Ok(()),
        };
    }
    let mut file = AtomicFile::create(path)?;
    write(file.file()).map_err(|error| Error::file(path, describe_io_error(&error)))?;
    file.commit()
}

fn copy_to_stream(file: &mut File, stream_path: &Path) -> io::Result<File> {
    let mut stream = open_stream(stream_path)?;
    file.rewind()?;
    io::copy(file, &mut stream)?;
    Ok(stream)
}

/// Describes an I/O error, without the error number for the common kinds.
pub fn describe_io_error(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "no such file".into(),
        io::ErrorKind::StorageFull => "the disk is full".into(),
        io::ErrorKind::BrokenPipe => "the pipe was closed".into(),
        io::ErrorKind::IsADirectory
        | io::ErrorKind::PermissionDenied
        | io::ErrorKind::FileTooLarge => error.kind().to_string(),
        _ => error.to_string(),
    }
}
