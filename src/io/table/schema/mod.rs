//! The mapping from a table's columns to a model's inputs and target, and from its outputs back to a column.

mod column;
mod definition;
mod infer;
mod predictions;

pub use definition::{Omissions, Schema};
pub use infer::{SchemaOptions, Task};
pub use predictions::Predictions;
