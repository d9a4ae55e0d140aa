//! The error type. Every message is one line that names the cause.

use std::fmt::Display;
use std::path::PathBuf;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to construct, train, read or write. Echo cancellation itself cannot fail.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An invalid parameter or input.
    #[error("{0}")]
    Invalid(String),
    /// A file that cannot be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file, as the caller specified it.
        path: PathBuf,
        /// A one-line description of the failure.
        cause: String,
    },
    /// Adaptation diverged: the weights grew without bound.
    #[error("the step size {step_size} diverges on this input; {stable_step_size:.3e} is stable")]
    Diverged {
        /// The step size μ that was used.
        step_size: f64,
        /// A step size that converges on the same input.
        stable_step_size: f64,
    },
    /// An audio device or sound server that is unavailable or failed.
    #[error("{0}")]
    Device(String),
}

impl Error {
    /// An error about the file at `path`.
    pub fn file(path: impl Into<PathBuf>, cause: impl Display) -> Self {
        Self::File {
            path: path.into(),
            cause: cause.to_string(),
        }
    }
}

/// Returns `value` if it is positive and finite. `name` is the parameter's name in the error.
pub(crate) fn check_positive(name: &str, value: f64) -> Result<f64> {
    if value > 0.0 && value.is_finite() {
        return Ok(value);
    }
    Err(Error::Invalid(format!(
        "{name} must be a number above 0, not {value}"
    )))
}

/// Like [`check_positive`], for a parameter that may be unset.
#[cfg(feature = "train")]
pub(crate) fn check_optional_positive(name: &str, value: Option<f64>) -> Result<()> {
    value.map_or(Ok(()), |value| check_positive(name, value).map(drop))
}
