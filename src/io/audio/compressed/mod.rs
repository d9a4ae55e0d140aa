//! Every format except uncompressed WAV. A `container` yields packets, a `codec` decodes them, `packets` joins the two
//! and `decoder` places the decoded packets on one timeline.

mod codec;
mod container;
mod decoder;
mod packets;

pub use container::{find_matroska_end, find_mp4_end};
pub use decoder::Decoder;
