//! Audio files: the reader and the writer that all commands share.
//!
//! Samples are interleaved `f32`, with full scale at ±1. The path `-` is standard input or output.

mod bytes;
mod chunks;
mod compressed;
mod concatenation;
mod flac;
mod format;
mod in_memory;
mod messages;
mod metadata;
mod reader;
mod seekable;
mod signature;
mod source;
mod stdio;
mod tags;
mod wav;
mod writer;

pub use crate::Encoding;
pub use format::{Format, MAX_CHANNELS, MAX_RATE, pick_channels};
pub use in_memory::{AudioBuffer, encode_wav, read, write};
pub use metadata::Metadata;
pub use reader::Reader;
pub use seekable::Seekable;
pub use stdio::is_standard_stream;
pub use writer::Writer;
