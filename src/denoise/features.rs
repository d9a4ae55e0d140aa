//! The network's inputs for each bin. None depends on the level of the signal.

use crate::kernel::{Complex32x16, F32x16, LANES, Load, vectorized};

/// The network covers the bins below 8 kHz.
pub const BIN_COUNT: usize = 160;
pub const BIN_VECTORS: usize = BIN_COUNT / LANES;
pub const BIN_FEATURES: usize = 6;
const FEATURE_LIMIT: f32 = 4.0;
/// Smoothing factor of the mean levels: a time constant of 0.5 s.
const MEAN_SMOOTHING: f32 = 0.02;
/// Added to each bin's power, relative to the mean power of the frame.
const POWER_FLOOR: f32 = 1e-6;

pub type Spectrum = [Complex32x16; BIN_VECTORS];
pub type PerBin = [F32x16; BIN_VECTORS];

#[derive(Default)]
pub struct FeatureExtractor {
    /// The sum of the weights in the means, which corrects for their zero initial value.
    mean_weight: f32,
    /// Running means of the base-2 logarithm of power. All lanes of the first are equal.
    mean_frame_level: F32x16,
    mean_bin_levels: PerBin,
}

impl FeatureExtractor {
    /// Computes each bin's level over the mean frame level and over its own mean, and its complex
    /// correlation with the `previous` frame and with the bin below. `frame_power` is the mean over bins.
    pub fn extract(
        &mut self,
        spectrum: &Spectrum,
        previous: &Spectrum,
        frame_power: f32,
        features: &mut [PerBin; BIN_FEATURES],
    ) {
        self.mean_weight += MEAN_SMOOTHING * (1.0 - self.mean_weight);
        let smoothing = MEAN_SMOOTHING / self.mean_weight;
        vectorized!(|simd| {
            let frame_level = simd
                .load(&self.mean_frame_level)
                .smooth(simd.splat(frame_power).fast_log2(), smoothing);
            self.mean_frame_level = frame_level.store();
            let mut below = &Complex32x16::default();
            for (index, vector) in spectrum.iter().enumerate() {
                let bins = simd.load_complex(vector);
                let power = bins.power() + POWER_FLOOR * frame_power;
                let level = power.fast_log2();
                let mean_level = simd
                    .load(&self.mean_bin_levels[index])
                    .smooth(level, smoothing);
                self.mean_bin_levels[index] = mean_level.store();
                let relative_levels = [
                    (level - frame_level) * 0.125 + 0.5,
                    (level - mean_level) * 0.25,
                ];
                for (feature, value) in features.iter_mut().zip(relative_levels) {
                    feature[index] = value.clamp(-FEATURE_LIMIT, FEATURE_LIMIT).store();
                }

                let lower_bins = Complex32x16 {
                    re: vector.re.shift_up(&below.re),
                    im: vector.im.shift_up(&below.im),
                };
                below = vector;
                for (neighbor, feature) in [(&previous[index], 2), (&lower_bins, 4)] {
                    let neighbor = simd.load_complex(neighbor);
                    let scale =
                        simd.splat(2.0) / (power * (power + neighbor.power() * 2.0) + 1e-30).sqrt();
                    features[feature][index] = (neighbor.dot(bins) * scale).store();
                    features[feature + 1][index] = (neighbor.cross(bins) * scale).store();
                }
            }
        })
    }
}
