//! The error for data whose shape does not match a model.

use crate::{Error, Result};

/// Fails unless the data's `actual` count of `name` equals the model's `expected` count.
pub fn check_dimension(name: &str, actual: usize, expected: usize) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the model has {expected} {name}, but the data has {actual}"
    )))
}
