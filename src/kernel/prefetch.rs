//! Software prefetch, for access patterns that the hardware prefetcher cannot predict.
//! It is a no-op on targets other than x86-64.

const CACHE_LINE_BYTES: usize = 64;

/// Prefetches every cache line of `value`.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        let address = std::ptr::from_ref(value).cast::<i8>();
        for offset in (0..size_of::<T>()).step_by(CACHE_LINE_BYTES) {
            sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.wrapping_add(offset));
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (value, CACHE_LINE_BYTES);
}
