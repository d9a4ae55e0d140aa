//! The argument checks that the filters and their update rules share.

use num_traits::Float;

use super::Sample;
use crate::error::check_positive;
use crate::{Error, Result};

/// The maximum filter length in taps: 21 s at 48 kHz.
pub const MAX_TAPS: usize = 1 << 20;

pub(crate) fn check_count(name: &str, count: usize, max_count: usize) -> Result<()> {
    if (1..=max_count).contains(&count) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{name} must be from 1 to {max_count}, not {count}"
    )))
}

pub(super) fn check_lengths(input: usize, desired: usize, output: usize) -> Result<()> {
    if input == desired && input == output {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the input, desired signal and output must have equal lengths, not {input}, {desired} and {output}"
    )))
}

pub(super) fn check_weights<T: Sample>(weights: &[T], expected_count: usize) -> Result<()> {
    if weights.len() != expected_count {
        return Err(Error::Invalid(format!(
            "the weight vector has {} values, expected {expected_count}",
            weights.len()
        )));
    }
    match weights.iter().position(|weight| !weight.size().is_finite()) {
        Some(index) => Err(Error::Invalid(format!("weight {index} is NaN or infinite"))),
        None => Ok(()),
    }
}

/// A normalized rule converges on any input if its step size is in (0, 2).
pub(super) fn check_normalized_step_size(step_size: f64) -> Result<f64> {
    if check_positive("the step size", step_size)? >= 2.0 {
        return Err(Error::Diverged {
            step_size,
            stable_step_size: 1.0,
        });
    }
    Ok(step_size)
}
