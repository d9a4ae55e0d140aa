//! Standard input and output as files.

use std::fs::File;
use std::io;
use std::path::Path;

/// Whether `path` denotes standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// Duplicates standard input or output as an unbuffered file.
#[cfg(not(windows))]
pub fn duplicate_stream(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Duplicates standard input or output as an unbuffered file.
#[cfg(windows)]
pub fn duplicate_stream(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
    stream.as_handle().try_clone_to_owned().map(File::from)
}
