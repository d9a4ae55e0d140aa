//! Bulk conversion between encoded samples and `f32` with full scale at ±1.

use audio_codec_algorithms::{decode_alaw, decode_ulaw, encode_alaw, encode_ulaw};

use crate::kernel::vectorized;

/// The encoding of one sample in a WAV file or a byte stream. Up to 24 bits, decoding and re-encoding is lossless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// Unsigned 8-bit.
    U8,
    /// Signed 16-bit.
    I16,
    /// Signed 24-bit.
    I24,
    /// Signed 32-bit.
    I32,
    /// 32-bit float.
    F32,
    /// 64-bit float.
    F64,
    /// G.711 µ-law.
    MuLaw,
    /// G.711 A-law.
    ALaw,
}

const SCALE_16: f32 = 32_768.0;
const SCALE_24: f32 = 8_388_608.0;
const SCALE_32: f32 = 2_147_483_648.0;

impl Encoding {
    /// The size of one sample in bytes.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::MuLaw | Self::ALaw => 1,
            Self::I16 => 2,
            Self::I24 => 3,
            Self::I32 | Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// Decodes little-endian `bytes` into `samples`, up to the end of the shorter slice.
    pub fn decode(self, bytes: &[u8], samples: &mut [f32]) {
        vectorized!(|_| match self {
            Self::U8 => decode(bytes, samples, |[byte]| (f32::from(byte) - 128.0) / 128.0),
            Self::I16 => decode(bytes, samples, |bytes| f32::from(i16::from_le_bytes(bytes))
                / SCALE_16),
            Self::I24 => decode(bytes, samples, |[a, b, c]| i32::from_le_bytes([0, a, b, c])
                as f32
                / SCALE_32),
            Self::I32 => decode(bytes, samples, |bytes| i32::from_le_bytes(bytes) as f32
                / SCALE_32),
            Self::F32 => decode(bytes, samples, f32::from_le_bytes),
            Self::F64 => decode(bytes, samples, |bytes| f64::from_le_bytes(bytes) as f32),
            Self::MuLaw => decode(bytes, samples, |[code]| f32::from(decode_ulaw(code))
                / SCALE_16),
            Self::ALaw => decode(bytes, samples, |[code]| f32::from(decode_alaw(code))
                / SCALE_16),
        })
    }

    /// Appends `samples` to little-endian `bytes`. Integers are rounded and clipped, and NaN becomes 0.
    pub fn encode(self, samples: &[f32], bytes: &mut Vec<u8>) {
        let start = bytes.len();
        bytes.resize(start + samples.len() * self.bytes(), 0);
        self.encode_into(samples, &mut bytes[start..]);
    }

    /// Like [`encode`](Self::encode), but overwrites `bytes`, up to the end of the shorter slice.
    pub fn encode_into(self, samples: &[f32], bytes: &mut [u8]) {
        vectorized!(|_| match self {
            Self::U8 => encode(samples, bytes, |sample| [
                (quantize(sample, 128.0) + 128) as u8
            ]),
            Self::I16 => encode(samples, bytes, |sample| quantize_i16(sample).to_le_bytes()),
            Self::I24 => encode(samples, bytes, |sample| {
                let [a, b, c, _] = quantize_wide(sample, SCALE_24).to_le_bytes();
                [a, b, c]
            }),
            Self::I32 => encode(samples, bytes, |sample| quantize_wide(sample, SCALE_32)
                .to_le_bytes()),
            Self::F32 => encode(samples, bytes, f32::to_le_bytes),
            Self::F64 => encode(samples, bytes, |sample| f64::from(sample).to_le_bytes()),
            Self::MuLaw => encode(samples, bytes, |sample| [encode_ulaw(quantize_i16(sample))]),
            Self::ALaw => encode(samples, bytes, |sample| [encode_alaw(quantize_i16(sample))]),
        })
    }
}

#[inline(always)]
fn decode<const N: usize>(bytes: &[u8], samples: &mut [f32], convert: impl Fn([u8; N]) -> f32) {
    for (sample, &encoded) in samples.iter_mut().zip(bytes.as_chunks().0) {
        *sample = convert(encoded);
    }
}

#[inline(always)]
fn encode<const N: usize>(samples: &[f32], bytes: &mut [u8], convert: impl Fn(f32) -> [u8; N]) {
    for (encoded, &sample) in bytes.as_chunks_mut().0.iter_mut().zip(samples) {
        *encoded = convert(sample);
    }
}

#[inline(always)]
fn quantize_i16(sample: f32) -> i16 {
    quantize(sample, SCALE_16) as i16
}

/// The nearest integer to `sample × scale`, within `-scale..scale`. Adding 1.5 × 2²³ leaves it in the low
/// bits of the sum, which vectorises where a cast does not.
#[inline(always)]
fn quantize(sample: f32, scale: f32) -> i32 {
    const SHIFT: f32 = 12_582_912.0;
    let scaled = if sample.is_nan() {
        0.0
    } else {
        (sample * scale).clamp(-scale, scale - 1.0)
    };
    (scaled + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()) as i32
}

/// Like [`quantize`] for more than 22 bits, by adding 1.5 × 2⁵².
#[inline(always)]
fn quantize_wide(sample: f32, scale: f32) -> i32 {
    let scale = f64::from(scale);
    let scaled = if sample.is_nan() {
        0.0
    } else {
        (f64::from(sample) * scale).clamp(-scale, scale - 1.0)
    };
    (scaled + 6_755_399_441_055_744.0).to_bits() as i32
}
