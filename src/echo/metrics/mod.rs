//! Read-only statistics of a call: ERLE, failures, and faults of the input signals.

mod amplitude;
pub mod echo_metrics;
mod erle;
mod inputs;
mod residual;
