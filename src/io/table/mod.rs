//! Reads and writes delimited text tables, as spreadsheets and other programs export them. Ambiguous input is rejected
//! with its line number and the cause.

mod aligned;
mod cells;
mod columns;
mod layout;
mod number;
mod read;
mod row_order;
#[cfg(feature = "train")]
mod schema;
mod signals;
mod summary;
mod summary_label;
mod time_column;
mod timestamp;
#[cfg(feature = "train")]
mod units;
mod write;

pub use self::columns::Table;
#[cfg(feature = "train")]
pub use self::schema::{Omissions, Predictions, Schema, SchemaOptions, Task};
pub use self::signals::{ColumnSignal, TableSignals};
pub use self::write::{TableWriter, write_columns};
