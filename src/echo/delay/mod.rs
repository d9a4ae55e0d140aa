//! Delay estimation. `search` finds delay candidates, and `controller` turns them into echo paths.
//!
//! Drift and jumps only move the position at which the render signal is read, so the filter weights
//! survive them.

pub mod candidate;
pub mod causality;
mod coarse_drift;
pub mod controller;
mod envelope_search;
pub mod estimate;
mod fine_search;
mod lock_state;
pub mod loopback;
mod onset;
mod path_set;
mod reliability;
mod search;
pub mod wide_search;
