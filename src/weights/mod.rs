//! The one weight type. An Adaline or FIR filter is a row; a layer, or a filter's partitions, are rows.

pub mod file;
mod matrix;
mod precision;

pub use matrix::Weights;
