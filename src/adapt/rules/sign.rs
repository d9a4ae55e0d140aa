//! Sign-error LMS, `w += μ·sign(e)·x̄`, and sign-sign LMS, `w += μ·sign(e)·sign(x̄)`.

use pulp::Simd;

use super::{Sample, UpdateInput, lms};
use crate::kernel::vector::inline::{map_lanes, update_registers};

#[inline(always)]
pub fn update_sign_error<T: Sample, S: Simd>(
    simd: S,
    weights: &mut [T],
    update: UpdateInput<T>,
    step_size: T::Real,
) {
    lms::update_weights(
        simd,
        weights,
        UpdateInput {
            error: update.error.sign(),
            ..update
        },
        step_size,
    );
}

#[inline(always)]
pub fn update_sign_sign<T: Sample, S: Simd>(
    simd: S,
    weights: &mut [T],
    update: UpdateInput<T>,
    step_size: T::Real,
) {
    let gain = T::splat(simd, update.error.sign().scaled(step_size));
    update_registers(
        simd,
        weights,
        update.input,
        #[inline(always)]
        |weights, input| {
            T::simd_conj_mul_add(simd, map_lanes::<T, S>(input, T::sign), gain, weights)
        },
    );
}
