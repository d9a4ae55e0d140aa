//! Turns failures and panics into codes with a message.

use std::cell::Cell;
use std::ffi::c_char;
use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A result code. After any other than `ADALINE_RESULT_OK`, `adaline_error_message` names the cause.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Result {
    Ok = 0,
    /// A pointer was null.
    NullPointer = 1,
    /// An argument is invalid. No state has changed.
    Invalid = 2,
    /// The buffer is too small.
    TooSmall = 3,
    /// An internal error. Free both halves.
    Internal = 4,
}

pub(crate) type Outcome<T = ()> = std::result::Result<T, Result>;

thread_local! {
    static MESSAGE: Cell<[c_char; 256]> = const { Cell::new([0; _]) };
}

/// The cause of this thread's latest error, as one line. It is valid until the thread's next error or its end.
#[unsafe(no_mangle)]
pub extern "C" fn adaline_error_message() -> *const c_char {
    MESSAGE.with(|message| message.as_ptr().cast_const().cast())
}

/// Truncates `text` to a null-terminated string of `N` bytes. It does not allocate.
pub(crate) fn to_c_string<const N: usize>(text: impl Display) -> [c_char; N] {
    let mut bytes = [0; N];
    _ = write!(&mut bytes[..N - 1], "{text}");
    bytes.map(|byte| byte as c_char)
}

pub(crate) fn set_error(code: Result, cause: impl Display) -> Result {
    MESSAGE.set(to_c_string(cause));
    code
}

pub(crate) fn invalid(cause: impl Display) -> Result {
    set_error(Result::Invalid, cause)
}

pub(crate) fn catch_errors(work: impl FnOnce() -> Outcome) -> Result {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(outcome) => outcome.err().unwrap_or(Result::Ok),
        Err(_) => set_error(Result::Internal, "internal error in Adaline"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_a_code() {
        assert_eq!(
            super::catch_errors(|| panic!("on purpose")),
            super::Result::Internal
        );
    }
}
