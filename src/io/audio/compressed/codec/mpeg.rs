//! Decodes MP1 and MP2 with nanomp3. Symphonia rejects some combinations of bit rate and channel mode, among them
//! FFmpeg's default for mono.

use nanomp3_core::{Decoder, FrameInfo, MAX_SAMPLES_PER_FRAME};

/// Replaces `samples` by those of one MPEG frame.
pub fn decode_frame(
    decoder: &mut Decoder,
    frame: &[u8],
    samples: &mut Vec<f32>,
) -> Result<FrameInfo, String> {
    samples.resize(MAX_SAMPLES_PER_FRAME, 0.0);
    let (_, result) = decoder.decode(frame, samples);
    samples.truncate(result.map_or(0, |info| {
        info.samples_produced * usize::from(info.channels.num())
    }));
    result.map_err(|error| error.to_string())
}
