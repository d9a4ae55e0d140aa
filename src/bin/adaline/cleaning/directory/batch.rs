//! The arguments of directory mode.

use std::path::Path;

/// The arguments of a run in directory mode.
pub struct Batch<'a> {
    pub input_directory: &'a Path,
    pub output_directory: &'a Path,
    pub layout: Layout<'a>,
    /// The command and every option that affects the outputs, except for the model.
    pub settings: String,
    pub model_path: Option<&'a Path>,
    pub as_json: bool,
}

/// Which files form a recording.
pub enum Layout<'a> {
    /// Each file.
    SingleFiles,
    /// Two files whose names differ only in their role word.
    NamedPairs,
    /// A file in the input directory and the file of the same name in `render_directory`.
    ParallelDirectories { render_directory: &'a Path },
    /// The files of one subdirectory, or one multichannel file.
    Episodes,
}
