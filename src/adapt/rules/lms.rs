//! Least mean squares (Widrow and Hoff, 1960): `w += μ·e·x̄`.

use pulp::Simd;

use super::{Sample, UpdateInput};
use crate::kernel::vector::inline::add_scaled;

#[inline(always)]
pub fn update_weights<T: Sample, S: Simd>(
    simd: S,
    weights: &mut [T],
    update: UpdateInput<T>,
    step_size: T::Real,
) {
    add_scaled(simd, weights, update.error.scaled(step_size), update.input);
}
