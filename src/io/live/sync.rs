//! Locking for the threads that have no real-time deadline.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. What these mutexes guard stays usable if a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
