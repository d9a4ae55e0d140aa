//! Temporary files and their cleanup. The writer holds a lock on each, so an unlocked one is from a killed process.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

/// The start of every temporary file's name.
pub const TEMPORARY_PREFIX: &str = ".adaline-";
const RANDOM_CHARACTER_COUNT: usize = 6;
const TEMPORARY_SUFFIX: &str = ".tmp";

/// The paths of this process's temporary files.
static REGISTRY: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn lock_registry() -> MutexGuard<'static, Vec<PathBuf>> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes its path from [`REGISTRY`] on drop.
struct Registration(PathBuf);

impl Drop for Registration {
    fn drop(&mut self) {
        lock_registry().retain(|path| *path != self.0);
    }
}

/// A locked file that is deleted on drop and by [`discard_and_exit`].
pub(super) struct TemporaryFile {
    file: NamedTempFile,
    _registration: Registration,
}

impl TemporaryFile {
    pub(super) fn create(directory: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(TEMPORARY_PREFIX)
            .rand_bytes(RANDOM_CHARACTER_COUNT)
            .suffix(TEMPORARY_SUFFIX);
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let mut registry = lock_registry();
        loop {
            let file = builder.tempfile_in(directory)?;
            // On a file system without locks, the cleanup cannot lock the file either, and keeps it.
            _ = file.as_file().lock();
            // Another process's cleanup may have deleted the file before it was locked.
            if file.path().try_exists()? {
                registry.push(file.path().into());
                return Ok(Self {
                    _registration: Registration(file.path().into()),
                    file,
                });
            }
        }
    }

    pub(super) fn file(&mut self) -> &mut File {
        self.file.as_file_mut()
    }

    /// Renames the file to `target_path` and unlocks it.
    pub(super) fn persist(self, target_path: &Path) -> io::Result<File> {
        let file = self.file.persist(target_path)?;
        _ = file.unlock();
        Ok(file)
    }
}

/// Deletes this process's temporary files and exits with `status`. For a signal handler thread.
pub fn discard_and_exit(status: i32) -> ! {
    let registry = lock_registry();
    for path in registry.iter() {
        _ = fs::remove_file(path);
    }
    std::process::exit(status)
}

/// Deletes the temporary files that killed processes left in `directory`. Errors are ignored.
pub fn remove_stale_temporary_files(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        _ = remove_if_stale(&entry);
    }
}

fn remove_if_stale(entry: &fs::DirEntry) -> io::Result<()> {
    let name = entry.file_name();
    let Some(suffix) = name.to_str().and_then(parse_temporary_suffix) else {
        return Ok(());
    };
    if !entry.file_type()?.is_file() {
        return Ok(());
    }
    // NFS grants an exclusive lock only on a file that is open for writing.
    let file = File::options().read(true).write(true).open(entry.path())?;
    file.try_lock()?;
    // Older releases used no suffix, and a user's `.adaline-config` has that form too.
    if suffix == TEMPORARY_SUFFIX || (suffix.is_empty() && is_partial_audio(&file)?) {
        fs::remove_file(entry.path())?;
    }
    Ok(())
}

/// Returns the part of `name` after the prefix and the random characters, if it has both.
fn parse_temporary_suffix(name: &str) -> Option<&str> {
    let (random, suffix) = name
        .strip_prefix(TEMPORARY_PREFIX)?
        .split_at_checked(RANDOM_CHARACTER_COUNT)?;
    random
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric())
        .then_some(suffix)
}

fn is_partial_audio(file: &File) -> io::Result<bool> {
    let mut signature = Vec::new();
    file.take(4).read_to_end(&mut signature)?;
    Ok(matches!(&signature[..], b"" | b"RIFF" | b"RF64" | b"fLaC"))
}
