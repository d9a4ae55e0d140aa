//! Turns a failed allocation into an error message and exit status 1, in place of an abort. Stable Rust has no hook for
//! this, so it takes a global allocator.

#[cfg(not(target_os = "linux"))]
use std::alloc::System as Inner;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::io::{Write, stderr};

// Unlike glibc, it uses huge pages. That saves a fifth of the time of `cancel` on a short recording.
#[cfg(target_os = "linux")]
use mimalloc::MiMalloc as Inner;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

thread_local! {
    /// Prevents recursion if exiting itself fails to allocate.
    static IS_EXITING: Cell<bool> = const { Cell::new(false) };
}

fn finish_allocation(pointer: *mut u8, byte_count: usize) -> *mut u8 {
    if pointer.is_null() && !IS_EXITING.replace(true) {
        _ = writeln!(
            stderr(),
            "adaline: out of memory: cannot allocate {byte_count} bytes; use a smaller input, or raise the memory limit"
        );
        adaline::atomic_file::discard_and_exit(1);
    }
    pointer
}

// SAFETY: each method forwards its arguments to `Inner` and returns that result unchanged. None unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        finish_allocation(unsafe { Inner.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        finish_allocation(unsafe { Inner.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        finish_allocation(
            unsafe { Inner.realloc(pointer, layout, new_size) },
            new_size,
        )
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { Inner.dealloc(pointer, layout) }
    }
}
