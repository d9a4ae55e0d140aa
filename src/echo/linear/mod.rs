//! The linear stage: models the echo paths with adaptive FIR filters and subtracts their output.
//!
//! `subtractor` is the entry point. A long main filter learns the room, and a short shadow filter
//! on its error tracks movement. Both are partitioned-block frequency-domain Kalman filters.

pub mod checkpoint;
pub mod combiner;
pub mod convergence;
mod direct_path;
pub mod filter;
mod filter_pair;
mod gain_corrector;
pub mod nonlinearity;
mod nonlinearity_estimator;
pub mod output;
pub mod posterior;
mod pre_emphasis;
pub mod render_history;
pub mod snapshot;
pub mod subtractor;
mod verifier;
