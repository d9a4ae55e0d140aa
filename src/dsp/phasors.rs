//! A whitened spectrum in 8-bit integers. Every bin has at most unit magnitude, so the quantization noise is
//! 39 dB below it. It takes a quarter of the memory, and a correlation takes fewer instructions.

use bytemuck::{Zeroable, must_cast};

use crate::kernel::byte_product::{Factors, TILE_WEIGHTS, Tile, WEIGHT_OFFSET, round_to_integer};
use crate::kernel::{Complex32x16, LANES, vectorized};

/// The width of a quantized spectrum.
pub const PHASOR_VECTORS: usize = 4;
/// The quantized value of a unit magnitude.
pub const UNIT_STEPS: f32 = 36.0;
/// The sum of this many products fits in 16 bits.
pub const MAX_PRODUCT_COUNT: usize = 24;

/// The real and imaginary part of each bin are adjacent, and offset by [`WEIGHT_OFFSET`].
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Phasors(pub [Tile; PHASOR_VECTORS]);

/// The operands that give the real and the imaginary parts of a product with [`Phasors`].
#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(64))]
pub struct PhasorFactors(pub [[Factors; 2]; PHASOR_VECTORS]);

impl Default for Phasors {
    fn default() -> Self {
        Self([[WEIGHT_OFFSET as u8; TILE_WEIGHTS]; PHASOR_VECTORS])
    }
}

impl Phasors {
    /// No bin of `spectrum` may exceed unit magnitude.
    pub fn quantize(spectrum: &[Complex32x16; PHASOR_VECTORS]) -> Self {
        vectorized!(|_| {
            let mut pairs = [[0; LANES]; PHASOR_VECTORS];
            for (pairs, bins) in pairs.iter_mut().zip(spectrum) {
                for (lane, pair) in pairs.iter_mut().enumerate() {
                    let re = round_to_integer(bins.re.0[lane] * UNIT_STEPS) as i16;
                    let im = round_to_integer(bins.im.0[lane] * UNIT_STEPS) as i16;
                    *pair = pack_pair(
                        re.wrapping_add(WEIGHT_OFFSET),
                        im.wrapping_add(WEIGHT_OFFSET),
                    );
                }
            }
            Self(must_cast(pairs))
        })
    }

    pub fn dequantize(&self) -> [Complex32x16; PHASOR_VECTORS] {
        vectorized!(|_| {
            let mut spectrum = <[Complex32x16; PHASOR_VECTORS]>::zeroed();
            for (bins, tile) in spectrum.iter_mut().zip(&self.0) {
                for lane in 0..LANES {
                    let (re, im) = unpack_bin(tile, lane);
                    bins.re.0[lane] = f32::from(re) * UNIT_STEPS.recip();
                    bins.im.0[lane] = f32::from(im) * UNIT_STEPS.recip();
                }
            }
            spectrum
        })
    }

    /// Computes the `factors` of `conj(other)·self`. An `imaginary_sign` of −1 gives its conjugate.
    #[inline(always)]
    pub fn compute_factors(&self, imaginary_sign: i16, factors: &mut PhasorFactors) {
        for ([real, imaginary], tile) in factors.0.iter_mut().zip(&self.0) {
            let mut real_pairs = [0_i16; LANES];
            let mut imaginary_pairs = [0_i16; LANES];
            for lane in 0..LANES {
                let (re, im) = unpack_bin(tile, lane);
                real_pairs[lane] = pack_pair(re, im);
                imaginary_pairs[lane] = pack_pair(imaginary_sign * im, -imaginary_sign * re);
            }
            *real = must_cast(real_pairs);
            *imaginary = must_cast(imaginary_pairs);
        }
    }
}

/// Returns the real and imaginary part of one bin, in quantization steps.
#[inline(always)]
fn unpack_bin(tile: &Tile, lane: usize) -> (i16, i16) {
    let pair = u16::from_le(must_cast::<_, [u16; LANES]>(*tile)[lane]);
    (
        (pair & 0xff) as i16 - WEIGHT_OFFSET,
        (pair >> 8) as i16 - WEIGHT_OFFSET,
    )
}

/// Returns the value whose bytes are `first` and `second`. Unlike an array of bytes, it vectorizes.
#[inline(always)]
fn pack_pair(first: i16, second: i16) -> i16 {
    ((first & 0xff) | (second << 8)).to_le()
}

#[cfg(test)]
mod tests {
    use num_complex::Complex32;

    use super::*;

    #[test]
    fn round_trip_is_within_half_a_step() {
        let mut spectrum = [Complex32x16::default(); PHASOR_VECTORS];
        for bin in 1..PHASOR_VECTORS * LANES {
            Complex32x16::set(&mut spectrum, bin, Complex32::cis(bin as f32));
        }
        let restored = Phasors::quantize(&spectrum).dequantize();
        for bin in 0..PHASOR_VECTORS * LANES {
            let error = Complex32x16::get(&restored, bin) - Complex32x16::get(&spectrum, bin);
            assert!(error.norm() < 0.71 / UNIT_STEPS, "bin {bin}");
        }
        assert_eq!(
            Phasors::default().dequantize(),
            [Complex32x16::default(); 4]
        );
    }
}
