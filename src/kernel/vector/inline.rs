//! Slice kernels that are inlined into a `vectorized!` body.
//! The caller has already selected the instruction set, and passes it as `simd`.

use bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};
use pulp::Simd;

use super::sample::Sample;

/// Number of independent accumulators, which hide the latency of a multiply-add.
const UNROLL_FACTOR: usize = 4;

/// Returns the number of samples in a register.
#[inline(always)]
fn get_lane_count<T: Sample, S: Simd>() -> usize {
    size_of::<T::Register<S>>() / size_of::<T>()
}

#[inline(always)]
fn load<T: Sample, S: Simd>(values: &[T]) -> T::Register<S> {
    pod_read_unaligned(cast_slice(values))
}

/// Replaces `Iterator::zip`, whose constructor is not inlined into a large kernel and then needs a division to count
/// the chunks.
struct InlineZip<A, B>(A, B);

impl<A: Iterator, B: Iterator> Iterator for InlineZip<A, B> {
    type Item = (A::Item, B::Item);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?, self.1.next()?))
    }
}

/// Applies `operation` to each lane of `register`. The compiler vectorizes simple operations.
#[inline(always)]
pub fn map_lanes<T: Sample, S: Simd>(
    register: T::Register<S>,
    operation: impl Fn(T) -> T,
) -> T::Register<S> {
    let mut register = [register];
    for value in cast_slice_mut::<_, T>(&mut register) {
        *value = operation(*value);
    }
    register[0]
}

/// Folds the registers of `a` and `b` into `N` sums with `accumulate`. The last register is padded with zeros.
#[inline(always)]
pub fn reduce<T: Sample, S: Simd, const N: usize>(
    simd: S,
    a: &[T],
    b: &[T],
    accumulate: impl Fn([T::Register<S>; N], T::Register<S>, T::Register<S>) -> [T::Register<S>; N],
) -> [T; N] {
    let lane_count = get_lane_count::<T, S>();
    let length = a.len().min(b.len());
    let mut a = &a[..length];
    let mut b = &b[..length];
    let mut sums = [T::splat(simd, T::zero()); N];
    if length >= UNROLL_FACTOR * lane_count {
        let mut partial_sums = [sums; UNROLL_FACTOR];
        let a_chunks = a.chunks_exact(UNROLL_FACTOR * lane_count);
        let b_chunks = b.chunks_exact(UNROLL_FACTOR * lane_count);
        a = a_chunks.remainder();
        b = b_chunks.remainder();
        for (a, b) in InlineZip(a_chunks, b_chunks) {
            for (k, partial_sum) in partial_sums.iter_mut().enumerate() {
                let range = k * lane_count..(k + 1) * lane_count;
                *partial_sum = accumulate(*partial_sum, load(&a[range.clone()]), load(&b[range]));
            }
        }
        for (n, sum) in sums.iter_mut().enumerate() {
            let low = T::simd_add(simd, partial_sums[0][n], partial_sums[1][n]);
            let high = T::simd_add(simd, partial_sums[2][n], partial_sums[3][n]);
            *sum = T::simd_add(simd, low, high);
        }
    }
    let a = a.chunks_exact(lane_count);
    let b = b.chunks_exact(lane_count);
    if !a.remainder().is_empty() {
        sums = accumulate(
            sums,
            T::load_partial(simd, a.remainder()),
            T::load_partial(simd, b.remainder()),
        );
    }
    for (a, b) in InlineZip(a, b) {
        sums = accumulate(sums, load(a), load(b));
    }
    let mut results = [T::zero(); N];
    for (result, sum) in results.iter_mut().zip(sums) {
        *result = T::reduce_sum(simd, sum);
    }
    results
}

/// Replaces each register of `target` by `operation(target, source)`.
#[inline(always)]
pub fn update_registers<T: Sample, S: Simd>(
    simd: S,
    target: &mut [T],
    source: &[T],
    operation: impl Fn(T::Register<S>, T::Register<S>) -> T::Register<S>,
) {
    let lane_count = get_lane_count::<T, S>();
    let length = target.len().min(source.len());
    let (target, target_remainder) =
        target[..length].split_at_mut(length / lane_count * lane_count);
    let (source, source_remainder) = source[..length].split_at(length / lane_count * lane_count);
    for (target, source) in InlineZip(
        target.chunks_exact_mut(lane_count),
        source.chunks_exact(lane_count),
    ) {
        target.copy_from_slice(cast_slice(&[operation(load(target), load(source))]));
    }
    if !target_remainder.is_empty() {
        let updated = operation(
            T::load_partial(simd, target_remainder),
            T::load_partial(simd, source_remainder),
        );
        T::store_partial(simd, target_remainder, updated);
    }
}

/// `Σ a·b`
#[inline(always)]
pub fn dot<T: Sample, S: Simd>(simd: S, a: &[T], b: &[T]) -> T {
    reduce(
        simd,
        a,
        b,
        #[inline(always)]
        |[sum], a, b| [T::simd_mul_add(simd, a, b, sum)],
    )[0]
}

/// `Σ conj(a)·b`
#[inline(always)]
pub fn correlate<T: Sample, S: Simd>(simd: S, a: &[T], b: &[T]) -> T {
    reduce(
        simd,
        a,
        b,
        #[inline(always)]
        |[sum], a, b| [T::simd_conj_mul_add(simd, a, b, sum)],
    )[0]
}

/// The result of [`dot_and_energy`].
pub struct DotAndEnergy<T: Sample> {
    /// `Σ a·b`
    pub dot: T,
    /// `Σ |b|²`
    pub energy: T::Real,
}

/// Computes `Σ a·b` and `Σ |b|²` in one pass.
#[inline(always)]
pub fn dot_and_energy<T: Sample, S: Simd>(simd: S, a: &[T], b: &[T]) -> DotAndEnergy<T> {
    let [dot, energy] = reduce(
        simd,
        a,
        b,
        #[inline(always)]
        |[dot, energy], a, b| {
            [
                T::simd_mul_add(simd, a, b, dot),
                T::simd_conj_mul_add(simd, b, b, energy),
            ]
        },
    );
    DotAndEnergy {
        dot,
        energy: energy.real(),
    }
}

/// `sum += gain·conj(values)`
#[inline(always)]
pub fn add_scaled<T: Sample, S: Simd>(simd: S, sum: &mut [T], gain: T, values: &[T]) {
    let gain = T::splat(simd, gain);
    update_registers(
        simd,
        sum,
        values,
        #[inline(always)]
        |sum, values| T::simd_conj_mul_add(simd, values, gain, sum),
    );
}

/// `sum = decay·sum + gain·conj(values)`
#[inline(always)]
pub fn decay_and_add_scaled<T: Sample, S: Simd>(
    simd: S,
    sum: &mut [T],
    decay: T::Real,
    gain: T,
    values: &[T],
) {
    let decay = T::splat(simd, T::from_real(decay));
    let gain = T::splat(simd, gain);
    update_registers(
        simd,
        sum,
        values,
        #[inline(always)]
        |sum, values| T::simd_conj_mul_add(simd, values, gain, T::simd_mul(simd, decay, sum)),
    );
}

/// `sum += Σₖ gains[k]·conj(row k)`, where `rows` is a row-major matrix with `sum.len()` columns.
#[inline(always)]
pub fn add_rows<T: Sample, S: Simd>(simd: S, sum: &mut [T], gains: &[T], rows: &[T]) {
    let lane_count = get_lane_count::<T, S>();
    let length = sum.len();
    let (groups, remaining_gains) = gains.as_chunks::<UNROLL_FACTOR>();
    for (group, gains) in groups.iter().enumerate() {
        let rows = &rows[group * UNROLL_FACTOR * length..][..UNROLL_FACTOR * length];
        let remainder_start = length / lane_count * lane_count;
        for (column, sum) in sum[..remainder_start]
            .chunks_exact_mut(lane_count)
            .enumerate()
        {
            let mut partial_sum = T::splat(simd, T::zero());
            for (k, &gain) in gains.iter().enumerate() {
                let row = load(&rows[k * length + column * lane_count..][..lane_count]);
                partial_sum = T::simd_conj_mul_add(simd, row, T::splat(simd, gain), partial_sum);
            }
            sum.copy_from_slice(cast_slice(&[T::simd_add(simd, load(sum), partial_sum)]));
        }
        if remainder_start < length {
            let mut partial_sum = T::load_partial(simd, &sum[remainder_start..]);
            for (k, &gain) in gains.iter().enumerate() {
                let row =
                    T::load_partial(simd, &rows[k * length + remainder_start..(k + 1) * length]);
                partial_sum = T::simd_conj_mul_add(simd, row, T::splat(simd, gain), partial_sum);
            }
            T::store_partial(simd, &mut sum[remainder_start..], partial_sum);
        }
    }
    for (k, &gain) in remaining_gains.iter().enumerate() {
        add_scaled(
            simd,
            sum,
            gain,
            &rows[(groups.len() * UNROLL_FACTOR + k) * length..],
        );
    }
}
