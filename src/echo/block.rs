//! Block geometry. Audio is processed in blocks of about 10 ms and frames of two blocks, so a
//! frequency bin is 50 Hz wide at every sample rate.

use crate::kernel::LANES;

pub const BLOCKS_PER_SECOND: usize = 100;
/// Length of the intervals over which levels are averaged.
pub const INTERVAL_BLOCKS: u32 = 10;
/// Number of spectrum vectors up to 8 kHz, which hold nearly all speech and echo energy.
pub const SPEECH_VECTORS: usize = 161_usize.div_ceil(LANES);

/// Returns the block size in samples: 10 ms, or up to 2.5% less where the FFT is much faster.
pub fn get_block_size(sample_rate: u32) -> usize {
    let max_size = sample_rate as usize / BLOCKS_PER_SECOND;
    let has_small_factors = |size: &usize| (256 * 27 * 25_usize).is_multiple_of(*size);
    (max_size - max_size / 40..=max_size)
        .rfind(has_small_factors)
        .unwrap_or(max_size)
}

/// Returns the number of blocks that cover `duration_s`.
pub fn count_blocks(duration_s: f64, sample_rate: u32) -> i64 {
    (duration_s * f64::from(sample_rate) / get_block_size(sample_rate) as f64).ceil() as i64
}

/// Returns the 1 ms by which the render signal is read ahead of the capture signal, in samples.
///
/// It allows fractional-delay interpolation of an echo that has no delay. The STFT window is
/// shorter than a frame by the same amount, so the latency stays at two blocks.
pub fn get_lookahead(block_size: usize) -> usize {
    block_size / 10
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_size_is_within_2_5_percent_below_10_ms() {
        assert_eq!(get_block_size(16_000), 160);
        assert_eq!(get_block_size(44_100), 432);
        for sample_rate in (8_000..=96_000).step_by(100) {
            let ratio = get_block_size(sample_rate) as f64 * 100.0 / f64::from(sample_rate);
            assert!((0.975..=1.0).contains(&ratio), "{sample_rate} Hz");
        }
    }
}
