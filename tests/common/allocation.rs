//! A separate module, because it replaces the global allocator of any binary that includes it.

#[track_caller]
pub fn assert_no_alloc<T>(work: impl FnOnce() -> T) -> T {
    let mut result = None;
    let allocations = allocation_counter::measure(|| result = Some(work()));
    assert_eq!(
        (allocations.count_total, allocations.count_current),
        (0, 0),
        "unexpected allocation or deallocation"
    );
    result.unwrap()
}
