//! Conversion of errors and statistics from the crate to JavaScript.

use adaline::echo::{Failure, Stats};
use napi::{Error, Result, Status};
use serde_json::{Value, json};

pub trait OrThrow<T> {
    /// `lib` rethrows an error whose code is `InvalidArg` as a `RangeError`.
    fn or_throw(self) -> Result<T>;
}

impl<T> OrThrow<T> for adaline::Result<T> {
    fn or_throw(self) -> Result<T> {
        self.map_err(|error| match error {
            adaline::Error::Invalid(message) => Error::new(Status::InvalidArg, message),
            _ => Error::from_reason(error.to_string()),
        })
    }
}

pub fn serialize_stats(stats: &Stats, failures: &[Failure], summary: String) -> Value {
    let mut fields = json!(stats);
    fields["failures"] = json!(failures);
    fields["summary"] = summary.into();
    fields
}
