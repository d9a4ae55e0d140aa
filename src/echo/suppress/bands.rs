//! Groups the 160 bins below 8 kHz into 64 bands: single bins up to 1.6 kHz, where speech harmonics
//! are resolved, pairs up to 3.2 kHz, and groups of six above.

use bytemuck::must_cast;
use pulp::Simd;

use crate::kernel::{F32x16, LANES, Load};

pub const BIN_VECTORS: usize = 10;
pub const BAND_VECTORS: usize = 4;
/// The bin layers also process one vector of bins from above 8 kHz.
pub const MASK_VECTORS: usize = BIN_VECTORS + 1;

pub type PerBin = [F32x16; BIN_VECTORS];
pub type PerBand = [F32x16; BAND_VECTORS];

/// Returns the sum of each band's bins.
#[inline(always)]
pub fn pool_bins(simd: impl Simd, bins: &PerBin) -> PerBand {
    let mut pairs = [F32x16::default(); 4];
    for (sums, [first, second]) in pairs.iter_mut().zip(bins[2..].as_chunks().0) {
        *sums = simd.load(first).add_adjacent(simd.load(second)).store();
    }
    let [pairs, upper_pairs @ ..] = pairs;
    let upper_pairs: [[f32; 3]; LANES] = must_cast(upper_pairs);
    let mut thirds = [F32x16::default(); 3];
    for (lane, triple) in upper_pairs.iter().enumerate() {
        for (third, value) in thirds.iter_mut().zip(triple) {
            third.0[lane] = *value;
        }
    }
    let sixes = simd.load(&thirds[0]) + simd.load(&thirds[1]) + simd.load(&thirds[2]);
    [bins[0], bins[1], pairs, sixes.store()]
}

/// Repeats each band's value in all of its bins.
#[inline(always)]
pub fn expand_bands([first, second, pairs, sixes]: &PerBand) -> PerBin {
    macro_rules! expand {
        ($($bands:ident, $width:literal: $($vector:literal)*;)*) => {
            [*first, *second, $($(repeat_lanes::<$width, $vector>($bands)),*),*]
        };
    }
    expand!(pairs, 2: 0 1; sixes, 6: 0 1 2 3 4 5;)
}

/// Returns vector `INDEX` of the bins of `bands` that are `WIDTH` bins wide. It compiles to one shuffle.
#[inline(always)]
fn repeat_lanes<const WIDTH: usize, const INDEX: usize>(bands: &F32x16) -> F32x16 {
    let mut bins = F32x16::default();
    for lane in 0..LANES {
        bins.0[lane] = bands.0[(INDEX * LANES + lane) / WIDTH];
    }
    bins
}

/// Represents the spectrum above 8 kHz by one vector of evenly spaced bins.
#[derive(Clone, Copy)]
pub struct HighBand {
    bin_count: usize,
}

impl HighBand {
    /// Returns `None` if there is less than one vector above 8 kHz.
    pub fn new(block_size: usize) -> Option<Self> {
        block_size
            .checked_sub(BIN_VECTORS * LANES)
            .filter(|&count| count >= LANES)
            .map(|bin_count| Self { bin_count })
    }

    /// Samples the spectrum whose vectors `get_vector` returns.
    #[inline(always)]
    pub fn gather<'a>(self, get_vector: impl Fn(usize) -> &'a F32x16) -> F32x16 {
        F32x16(std::array::from_fn(|lane| {
            let bin = BIN_VECTORS * LANES + (2 * lane + 1) * self.bin_count / (2 * LANES);
            get_vector(bin / LANES).0[bin % LANES]
        }))
    }

    /// Returns the mean of the three `samples` that are nearest to vector `index` of the spectrum.
    #[inline(always)]
    pub fn interpolate(self, samples: &F32x16, index: usize) -> f32 {
        let lane = ((index - BIN_VECTORS) * LANES + LANES / 2) * LANES / self.bin_count;
        samples.0[lane.clamp(1, LANES - 2) - 1..][..3]
            .iter()
            .sum::<f32>()
            / 3.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pooling_expanded_bands_multiplies_by_the_band_width() {
        let bands: PerBand = std::array::from_fn(|vector| {
            F32x16(std::array::from_fn(|lane| (vector * LANES + lane) as f32))
        });
        for ((pooled, band), width) in pool_bins(pulp::Scalar, &expand_bands(&bands))
            .iter()
            .zip(bands)
            .zip([1.0, 1.0, 2.0, 6.0])
        {
            assert_eq!(pooled.0, band.0.map(|value| value * width));
        }
    }
}
