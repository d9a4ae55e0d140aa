//! The `cancel`, `crosstalk` and `denoise` commands, for one recording or a directory.

pub mod cancel;
mod channels;
pub mod crosstalk;
pub mod denoise;
mod directory;
mod inputs;
mod job;
mod output;
mod short_reference;
mod streaming;
