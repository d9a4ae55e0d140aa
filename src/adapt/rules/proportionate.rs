//! Improved proportionate NLMS (Benesty and Gay, 2002), with α = 0:
//! `w += μ·e·g·x̄ / (ε + Σ g·|x|²)`, where `g = |w| + mean |w|`.

use num_traits::Float;
use pulp::Simd;

use super::{Real, Regularization, Sample, UpdateInput, normalized};
use crate::kernel::vector::inline::{self, map_lanes, reduce};

#[inline(always)]
pub fn update_weights<T: Sample, S: Simd>(
    simd: S,
    weights: &mut [T],
    update: UpdateInput<T>,
    step_size: T::Real,
    regularization: Regularization<T::Real>,
) {
    let [l1_norm, weighted_energy] = reduce(
        simd,
        weights,
        update.input,
        #[inline(always)]
        |[total, energy], weights, input| {
            let magnitudes = compute_magnitudes::<T, S>(weights);
            [
                T::simd_add(simd, total, magnitudes),
                T::simd_conj_mul_add(simd, input, T::simd_mul(simd, magnitudes, input), energy),
            ]
        },
    );
    let mean_magnitude = l1_norm.real() * Real::of(1.0 / weights.len() as f64);
    let divisor = weighted_energy.real()
        + mean_magnitude * (update.energy + regularization.evaluate(update.level));
    if !divisor.is_normal() {
        return normalized::update_weights(simd, weights, update, step_size, regularization);
    }
    let gain = T::splat(simd, update.error.scaled(step_size / divisor));
    let mean_magnitude = T::splat(simd, T::from_real(mean_magnitude));
    inline::update_registers(
        simd,
        weights,
        update.input,
        #[inline(always)]
        |weights, input| {
            let weighted = T::simd_mul(
                simd,
                T::simd_add(simd, compute_magnitudes::<T, S>(weights), mean_magnitude),
                input,
            );
            T::simd_conj_mul_add(simd, weighted, gain, weights)
        },
    );
}

#[inline(always)]
fn compute_magnitudes<T: Sample, S: Simd>(weights: T::Register<S>) -> T::Register<S> {
    map_lanes::<T, S>(weights, |weight| T::from_real(weight.size()))
}
