//! Replaces invalid input samples by silence.

use crate::kernel::{NEGLIGIBLE, flush_to_zero, vectorized};

/// Larger than any real sample, even at 16-bit integer scale. Larger squares could overflow.
const MAX_MAGNITUDE: f32 = 1e5;

/// Zeroes samples that are NaN, infinite or above `MAX_MAGNITUDE`, and returns their count.
/// Negligible samples are flushed to zero and not counted.
pub fn sanitize_samples(samples: &mut [f32]) -> u64 {
    vectorized!(|_| {
        // Nearly all input is valid, and reading costs much less than writing.
        let is_normal =
            |sample: f32| (NEGLIGIBLE..=MAX_MAGNITUDE).contains(&sample.abs()) | (sample == 0.0);
        if samples
            .iter()
            .fold(true, |all, &sample| all & is_normal(sample))
        {
            return 0;
        }
        let mut invalid_count = 0_u32;
        for sample in samples {
            let is_valid = sample.abs() <= MAX_MAGNITUDE;
            *sample = if is_valid {
                flush_to_zero(*sample)
            } else {
                0.0
            };
            invalid_count += u32::from(!is_valid);
        }
        invalid_count.into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeroes_and_counts_invalid_samples() {
        let mut samples = [0.5, f32::NAN, f32::NEG_INFINITY, 1e9, 1e-30, -32768.0];
        assert_eq!(sanitize_samples(&mut samples), 3);
        assert_eq!(samples, [0.5, 0.0, 0.0, 0.0, 0.0, -32768.0]);
    }
}
