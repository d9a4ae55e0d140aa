//! Online adaptive filters: LMS, NLMS, affine projection, RLS and a frequency-domain Kalman filter.
//!
//! An [`Adaline`] is an adaptive linear combiner, updated by a [`Rule`]. A [`Fir`] is the transversal filter that
//! feeds one from a tapped delay line. A [`BlockFir`] is a partitioned-block frequency-domain filter, for long impulse
//! responses. [`Theory`] gives the Wiener solution and the expected behaviour of LMS.

mod adaline;
mod block;
mod checks;
mod filter;
mod fir;
mod method;
mod partitioned;
mod rules;
mod settings;
mod state;
mod theory;

pub use adaline::Adaline;
pub use block::BlockFir;
pub(crate) use block::{Prior, kalman};
pub use checks::MAX_TAPS;
pub(crate) use checks::check_count;
pub use filter::{AdaptiveFilter, MAX_HISTORY_VALUES, record_weight_history};
pub use fir::Fir;
pub use method::Method;
pub(crate) use partitioned::PartitionedFir;
pub use rules::Rule;
pub use settings::{RuleName, RuleSettings};
pub(crate) use state::{StateVisitor, Stateful};
pub use theory::{Theory, stable_step_size};

pub use crate::kernel::vector::{Real, Sample};

#[cfg(doctest)]
#[doc = include_str!("../../docs/adaptive-filters.md")]
struct Manual;
