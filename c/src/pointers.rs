//! Checks the pointers that C passes.

use std::fmt::Display;
use std::ptr::NonNull;

use crate::error::{Outcome, Result, invalid, set_error};

pub(crate) fn require_non_null<T>(pointer: *const T, name: impl Display) -> Outcome<NonNull<T>> {
    NonNull::new(pointer.cast_mut())
        .ok_or_else(|| set_error(Result::NullPointer, format_args!("`{name}` is null")))
}

/// A negative count in C arrives as a huge one.
pub(crate) fn require_array<T>(
    pointer: *const T,
    count: usize,
    name: impl Display,
) -> Outcome<NonNull<[T]>> {
    if count > i32::MAX as usize {
        return Err(invalid(format_args!(
            "{count} is not a possible length for `{name}`"
        )));
    }
    Ok(NonNull::slice_from_raw_parts(
        require_non_null(pointer, name)?,
        count,
    ))
}

/// Frees a handle that `adaline_new` gave, unless it is null.
pub(crate) unsafe fn free_handle<T>(handle: *mut T) {
    if !handle.is_null() {
        drop(unsafe { Box::from_raw(handle) });
    }
}
