//! Dot products and scaled additions (level 1 BLAS) on real or complex slices of either precision.
//! These functions dispatch on every call. Those in [`inline`] take the instruction set as an argument,
//! so that a filter dispatches once per block.

pub mod inline;
mod sample;

pub use self::sample::{Real, Sample};
use super::dispatch::vectorized;

/// `Σ a·b`, over the length of the shorter slice.
pub fn dot<T: Sample>(a: &[T], b: &[T]) -> T {
    vectorized!(|simd| inline::dot(simd, a, b))
}

/// `sum += gain·conj(values)`, over the length of the shorter slice.
pub fn add_scaled<T: Sample>(sum: &mut [T], gain: T, values: &[T]) {
    vectorized!(|simd| inline::add_scaled(simd, sum, gain, values))
}

#[cfg(test)]
mod tests {
    use num_complex::{Complex32, Complex64};

    use super::*;

    fn assert_kernels_match_scalar_reference<T: Sample>(tolerance: f64) {
        let mut rng = fastrand::Rng::with_seed(4);
        let mut generate_values = |length: usize| {
            let mut values = vec![T::zero(); length];
            bytemuck::cast_slice_mut(&mut values).fill_with(|| T::Real::of(rng.f64() - 0.5));
            values
        };
        let assert_close = |actual: T, expected: T| {
            let error = (actual - expected).power().wide().sqrt();
            assert!(error < tolerance, "got {actual:?}, expected {expected:?}");
        };
        for length in (1..150).chain([1000]) {
            let a = &generate_values(length)[..];
            let b = &generate_values(length)[..];
            let gains = &generate_values(6)[..];
            let rows = &generate_values(6 * length)[..];
            let sum_terms = |term: fn(T, T) -> T| {
                a.iter()
                    .zip(b)
                    .fold(T::zero(), |sum, (&a, &b)| sum + term(a, b))
            };

            assert_close(dot(a, b), sum_terms(|a, b| a * b));
            let correlation = vectorized!(|simd| inline::correlate(simd, a, b));
            assert_close(correlation, sum_terms(|a, b| a.conjugate() * b));
            let sums = vectorized!(|simd| inline::dot_and_energy(simd, a, b));
            assert_close(sums.dot, sum_terms(|a, b| a * b));
            assert_close(
                T::from_real(sums.energy),
                sum_terms(|_, b| b.conjugate() * b),
            );

            let mut sum = a.to_vec();
            add_scaled(&mut sum, gains[0], b);
            for n in 0..length {
                assert_close(sum[n], a[n] + gains[0] * b[n].conjugate());
            }

            let decay = T::Real::of(0.75);
            let mut sum = a.to_vec();
            let output = &mut sum[..];
            vectorized!(|simd| inline::decay_and_add_scaled(simd, output, decay, gains[0], b));
            for n in 0..length {
                assert_close(sum[n], a[n].scaled(decay) + gains[0] * b[n].conjugate());
            }

            let mut sum = a.to_vec();
            let output = &mut sum[..];
            vectorized!(|simd| inline::add_rows(simd, output, gains, rows));
            for n in 0..length {
                let expected = (0..6).fold(a[n], |sum, k| {
                    sum + gains[k] * rows[k * length + n].conjugate()
                });
                assert_close(sum[n], expected);
            }
        }
    }

    #[test]
    fn kernels_match_scalar_reference_for_each_type_and_length() {
        assert_kernels_match_scalar_reference::<f32>(3e-4);
        assert_kernels_match_scalar_reference::<Complex32>(3e-4);
        assert_kernels_match_scalar_reference::<f64>(1e-12);
        assert_kernels_match_scalar_reference::<Complex64>(1e-12);
    }
}
