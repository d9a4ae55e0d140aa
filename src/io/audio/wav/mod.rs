//! WAV files of uncompressed samples, including RIFX, RF64, BW64 and Wave64.

mod encode;
mod format_chunk;
mod header;
mod reader;

pub use encode::encode_header;
pub use header::read_header;
pub use reader::WavReader;
