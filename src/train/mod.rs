//! Offline trainers: [`LeastSquares`] for Adalines, [`Backprop`] for multilayer perceptrons, and [`RuleTwo`] for
//! Madalines. Each takes [`Examples`], and is deterministic for a given seed.

mod adaline;
mod adam;
mod backprop;
mod conjugate;
mod examples;
mod monitor;
mod rule_two;
mod slabs;
mod trainer;

pub use adaline::{LeastSquares, Method};
pub(crate) use adam::Adam;
pub use backprop::{Backprop, Optimizer};
pub use conjugate::Formula;
pub use examples::{Examples, Score};
pub use monitor::{Progress, Report, Stop, StopReason};
pub use rule_two::RuleTwo;
pub use slabs::train_slabs;
pub use trainer::Trainer;

pub(crate) use crate::network::dense::Dense;

#[cfg(doctest)]
#[doc = include_str!("../../docs/trainers.md")]
struct Manual;
