//! One file under an input directory.

use std::path::PathBuf;

pub struct InputFile {
    pub path: PathBuf,
    /// The path relative to the input directory.
    pub name: PathBuf,
}
