//! What a path refers to: a stream, an audio track, or the same file as another path.

use std::fs::{self, File};
use std::io;
use std::path::{self, Component, Path, PathBuf};

use super::TEMPORARY_PREFIX;
use crate::{Error, Result};

/// Whether `path` is a device, a pipe, or a file descriptor's path such as `/dev/stdout`.
pub fn is_stream(path: &Path) -> bool {
    let follow_link = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let mut link_chain = std::iter::successors(Some(path.into()), follow_link);
    fs::metadata(path).is_ok_and(|metadata| {
        !metadata.is_dir() && (!metadata.is_file() || link_chain.any(|link| is_descriptor(&link)))
    })
}

fn is_descriptor(path: &Path) -> bool {
    path.parent()
        .and_then(|directory| fs::canonicalize(directory).ok())
        .is_some_and(|directory| {
            directory == Path::new("/dev/fd")
                || (directory.starts_with("/proc") && directory.ends_with("fd"))
        })
}

/// Opens a stream in append mode, which preserves what a shell redirection has already written.
pub(crate) fn open_stream(path: &Path) -> io::Result<File> {
    File::options().append(true).open(path)
}

/// Whether data written to `path` goes to standard output.
pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-")
        || (is_stream(path) && path != "/dev/null" && is_same_file(path, Path::new("/dev/stdout")))
}

/// Splits a track selector such as `#2` off `path`, unless a file exists at the whole path.
pub fn split_track_selector(path: &Path) -> (&Path, Option<usize>) {
    path.to_str()
        .and_then(|name| name.rsplit_once('#'))
        .filter(|_| !path.exists())
        .and_then(|(name, track)| Some((Path::new(name), Some(track.parse().ok()?))))
        .unwrap_or((path, None))
}

/// Fails if one of `outputs` is an alias of an input or of another output. `-` is standard input or output.
pub fn check_outputs(outputs: &[&Path], inputs: &[&Path]) -> Result<()> {
    for (index, &output) in outputs.iter().enumerate() {
        let path = expand_dash(output, "/dev/stdout");
        let target = resolve_path(path);
        let is_target = |input: &&Path| {
            is_same_file(
                &target,
                expand_dash(split_track_selector(input).0, "/dev/stdin"),
            )
        };
        if target.is_file() && inputs.iter().any(is_target) {
            return Err(Error::file(
                output,
                "is also an input; give the output another name",
            ));
        }
        let is_duplicate =
            |other: &&Path| is_same_destination(expand_dash(other, "/dev/stdout"), path);
        if path != "/dev/null" && outputs[..index].iter().any(is_duplicate) {
            return Err(Error::file(output, "is named for two outputs"));
        }
    }
    Ok(())
}

fn expand_dash<'a>(path: &'a Path, stream_path: &'static str) -> &'a Path {
    if path == Path::new("-") {
        Path::new(stream_path)
    } else {
        path
    }
}

/// The `same-file` crate opens both paths for reading, which blocks on a named pipe and fails on a write-only file.
#[cfg(unix)]
fn is_same_file(first: &Path, second: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    match (fs::metadata(first), fs::metadata(second)) {
        (Ok(first), Ok(second)) => first.dev() == second.dev() && first.ino() == second.ino(),
        _ => false,
    }
}

#[cfg(not(unix))]
fn is_same_file(first: &Path, second: &Path) -> bool {
    same_file::is_same_file(first, second).unwrap_or(false)
}

/// Whether files written to `first` and `second` would replace each other. Neither needs to exist.
pub fn is_same_destination(first: &Path, second: &Path) -> bool {
    let first = resolve_path(first);
    let second = resolve_path(second);
    first == second
        || (fold_case(&first) == fold_case(&second)
            && probe_name_equivalence(&first, &second).unwrap_or(true))
}

/// Returns a key that is equal for paths that differ only in case or Unicode normalization.
pub fn fold_case(path: &Path) -> String {
    let key = path.to_string_lossy().to_uppercase();
    #[cfg(feature = "files")]
    let key = unicode_normalization::UnicodeNormalization::nfd(key.as_str()).collect();
    key
}

/// Recreates `first` in a temporary directory on its file system, and tests whether `second` then exists there.
fn probe_name_equivalence(first: &Path, second: &Path) -> Option<bool> {
    let directory = first
        .ancestors()
        .find(|ancestor| second.starts_with(ancestor) && ancestor.is_dir())?;
    let probe = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .tempdir_in(directory)
        .ok()?;
    let relocate = |path: &Path| Some(probe.path().join(path.strip_prefix(directory).ok()?));
    fs::create_dir_all(relocate(first)?).ok()?;
    Some(relocate(second)?.exists())
}

/// Returns the absolute form of `path` without symbolic links or `..`. Its components do not need to exist.
pub fn resolve_path(path: &Path) -> PathBuf {
    let path = path::absolute(path).unwrap_or_else(|_| path.into());
    if let Ok(canonical) = fs::canonicalize(&path) {
        return canonical;
    }
    let mut components = path.components();
    match components.next_back() {
        Some(Component::Normal(name)) => {
            let joined = resolve_path(components.as_path()).join(name);
            fs::canonicalize(&joined).unwrap_or(joined)
        }
        Some(Component::ParentDir) => {
            let mut parent = resolve_path(components.as_path());
            parent.pop();
            parent
        }
        _ => path,
    }
}
