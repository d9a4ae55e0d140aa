//! The sample rate, block length and call length
//! that call synthesis, feature extraction and training share.

/// The sample rate, in Hz, of every signal in a training corpus.
#[doc(alias = "sample_rate")]
pub const RATE: u32 = 16_000;
/// Block length: 10 ms.
pub const BLOCK_SAMPLES: usize = 160;
/// Length of a synthesized call: 14 s.
pub const CALL_BLOCKS: usize = 1400;
pub const CALL_SAMPLES: usize = CALL_BLOCKS * BLOCK_SAMPLES;
