//! Leaky LMS: `w = (1 − leak)·w + μ·e·x̄`.

use pulp::Simd;

use super::{Real, Sample, UpdateInput};
use crate::kernel::vector::inline::decay_and_add_scaled;
use crate::{Error, Result};

/// Returns the leakage factor, `1 − leak`.
pub fn compute_leakage_factor<R: Real>(leak: f64) -> Result<R> {
    if !(0.0..1.0).contains(&leak) {
        return Err(Error::Invalid(format!(
            "the leak must be in [0, 1), not {leak}"
        )));
    }
    Ok(R::of(1.0 - leak))
}

#[inline(always)]
pub fn update_weights<T: Sample, S: Simd>(
    simd: S,
    weights: &mut [T],
    update: UpdateInput<T>,
    step_size: T::Real,
    leakage_factor: T::Real,
) {
    decay_and_add_scaled(
        simd,
        weights,
        leakage_factor,
        update.error.scaled(step_size),
        update.input,
    );
}
