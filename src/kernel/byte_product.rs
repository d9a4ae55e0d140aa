//! Multiply-add of 8-bit integers into 16-bit sums. x86-64 has one instruction for two products, which the
//! compiler does not select by itself.

use bytemuck::must_cast;
use wide::{i16x8, u8x16};

/// Weights that one multiply-add processes.
pub const TILE_WEIGHTS: usize = 32;
/// Added to each signed weight, because one operand of the instruction is unsigned.
pub const WEIGHT_OFFSET: i16 = 128;
/// The largest magnitude of two factors for which the sum of their products cannot saturate.
pub const MAX_PAIRED_FACTOR: u8 = 64;

/// Weights plus [`WEIGHT_OFFSET`].
pub type Tile = [u8; TILE_WEIGHTS];
pub type Factors = [i8; TILE_WEIGHTS];
pub type TileSums = [i16; TILE_WEIGHTS];
pub type PairSums = [i16; TILE_WEIGHTS / 2];

/// Rounds a `value` of less than 2²² in magnitude to the nearest integer. It vectorizes better than a cast.
#[inline(always)]
pub fn round_to_integer(value: f32) -> i32 {
    /// 1.5·2²³. Adding it leaves the nearest integer in the low mantissa bits.
    const OFFSET: f32 = 12_582_912.0;
    (value + OFFSET).to_bits().wrapping_sub(OFFSET.to_bits()) as i32
}

/// Returns the index in a [`Tile`] of the weight for `sum_index`. The two middle quarters are swapped, as
/// AVX2 interleaves each half of a register separately.
#[inline(always)]
pub fn get_weight_index(sum_index: usize) -> usize {
    [0, 16, 8, 24][sum_index / 8] + sum_index % 8
}

pub trait ByteProduct: Copy {
    /// `sums[i] += factors[2i]·tile[2i] + factors[2i + 1]·tile[2i + 1]`, modulo 2¹⁶.
    #[inline(always)]
    fn add_adjacent_products(self, sums: &mut PairSums, factors: &Factors, tile: &Tile) {
        for (index, sum) in sums.iter_mut().enumerate() {
            let first = i16::from(factors[2 * index]) * i16::from(tile[2 * index]);
            let second = i16::from(factors[2 * index + 1]) * i16::from(tile[2 * index + 1]);
            *sum = sum.wrapping_add(first).wrapping_add(second);
        }
    }

    /// `sums += factors[0]·tiles[0] + factors[1]·tiles[1]`, modulo 2¹⁶, in the order of [`get_weight_index`].
    #[inline(always)]
    fn add_products(self, sums: &mut TileSums, factors: [i8; 2], tiles: [&Tile; 2]) {
        let mut quarters: [i16x8; 4] = must_cast(*sums);
        for (factor, tile) in factors.into_iter().zip(tiles) {
            let factor = i16x8::splat(factor.into());
            for (half, weights) in must_cast::<_, [u8x16; 2]>(*tile).into_iter().enumerate() {
                quarters[half] += i16x8::from_u8x16_low(weights) * factor;
                quarters[half + 2] += i16x8::from_u8x16_high(weights) * factor;
            }
        }
        *sums = must_cast(quarters);
    }
}

impl ByteProduct for pulp::Scalar {}

#[cfg(target_arch = "aarch64")]
impl ByteProduct for pulp::aarch64::Neon {}

#[cfg(target_arch = "x86_64")]
impl ByteProduct for pulp::x86::V3 {
    #[inline(always)]
    fn add_adjacent_products(self, sums: &mut PairSums, factors: &Factors, tile: &Tile) {
        let products = self
            .avx2
            ._mm256_maddubs_epi16(must_cast(*tile), must_cast(*factors));
        *sums = must_cast(self.avx2._mm256_add_epi16(must_cast(*sums), products));
    }

    #[inline(always)]
    fn add_products(self, sums: &mut TileSums, factors: [i8; 2], [first, second]: [&Tile; 2]) {
        let factors = must_cast(self.avx._mm256_set1_epi16(must_cast(factors)));
        let low = self
            .avx2
            ._mm256_unpacklo_epi8(must_cast(*first), must_cast(*second));
        let high = self
            .avx2
            ._mm256_unpackhi_epi8(must_cast(*first), must_cast(*second));
        let [low_sums, high_sums] = bytemuck::must_cast_mut(sums);
        self.add_adjacent_products(low_sums, &factors, &must_cast(low));
        self.add_adjacent_products(high_sums, &factors, &must_cast(high));
    }
}

#[cfg(target_arch = "x86_64")]
impl ByteProduct for pulp::x86::V4 {
    #[inline(always)]
    fn add_adjacent_products(self, sums: &mut PairSums, factors: &Factors, tile: &Tile) {
        pulp::x86::V3::add_adjacent_products(*self, sums, factors, tile);
    }

    #[inline(always)]
    fn add_products(self, sums: &mut TileSums, factors: [i8; 2], tiles: [&Tile; 2]) {
        pulp::x86::V3::add_products(*self, sums, factors, tiles);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::vectorized;

    #[test]
    fn selected_instruction_set_matches_portable_version() {
        let mut rng = fastrand::Rng::with_seed(1);
        let max_factor = MAX_PAIRED_FACTOR as i8;
        for factors in [[max_factor; 2], [-max_factor; 2], [i8::MAX, 0], [3, -17]] {
            let first: Tile = std::array::from_fn(|_| rng.u8(..));
            let second = [u8::MAX; TILE_WEIGHTS];
            for tiles in [[&first, &second], [&second, &first], [&second, &second]] {
                let mut expected: TileSums = std::array::from_fn(|_| rng.i16(..));
                let mut actual = expected;
                pulp::Scalar.add_products(&mut expected, factors, tiles);
                let sums = &mut actual;
                vectorized!(|simd| simd.add_products(sums, factors, tiles));
                assert_eq!(actual, expected);

                let factors: Factors = std::array::from_fn(|index| factors[index % 2]);
                let mut expected: PairSums = std::array::from_fn(|_| rng.i16(..));
                let mut actual = expected;
                pulp::Scalar.add_adjacent_products(&mut expected, &factors, tiles[0]);
                let sums = &mut actual;
                vectorized!(|simd| simd.add_adjacent_products(sums, &factors, tiles[0]));
                assert_eq!(actual, expected);
            }
        }
    }
}
