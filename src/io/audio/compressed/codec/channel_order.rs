//! Maps the channel orders of codecs to that of WAV.

/// For each WAV channel, the index of its channel in Vorbis (Vorbis I, 4.3.9) and in Opus mapping family 1.
/// Layouts of more than 8 channels have no defined order.
pub fn get_vorbis_channel_indices(channel_count: usize) -> Vec<usize> {
    match channel_count {
        3 => vec![0, 2, 1],
        5 => vec![0, 2, 1, 3, 4],
        6 => vec![0, 2, 1, 5, 3, 4],
        7 => vec![0, 2, 1, 6, 5, 3, 4],
        8 => vec![0, 2, 1, 7, 5, 6, 3, 4],
        _ => (0..channel_count).collect(),
    }
}

/// Symphonia treats the surround pair of 6.1 and 7.1 ALAC as side channels. This moves the pair to the back positions,
/// where 5.1 has it and where FFmpeg puts it.
pub fn reorder_alac_channels(samples: &mut [f32], channel_count: usize) {
    if channel_count >= 7 {
        for frame in samples.chunks_exact_mut(channel_count) {
            frame[4..].rotate_right(2);
        }
    }
}
