//! Normalized LMS: `w += μ·e·x̄ / (ε + |x|²)`.

use pulp::Simd;

use super::{Regularization, Sample, UpdateInput, lms};

#[inline(always)]
pub fn update_weights<T: Sample, S: Simd>(
    simd: S,
    weights: &mut [T],
    update: UpdateInput<T>,
    step_size: T::Real,
    regularization: Regularization<T::Real>,
) {
    lms::update_weights(
        simd,
        weights,
        update,
        step_size / (update.energy + regularization.evaluate(update.level)),
    );
}
