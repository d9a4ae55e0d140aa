//! A weight as the bytes of a file.

use half::f16;
use half::slice::HalfFloatSliceExt;
use num_traits::{AsPrimitive, Zero};
use serde::{Deserialize, Serialize};

/// How an array is stored. Any array can be read back as `f32` or as `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Two bytes a weight: three digits, up to 65,504.
    F16,
    /// Four bytes a weight.
    F32,
    /// Eight bytes a weight.
    F64,
}

impl Precision {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::F16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// Appends `value`, and says whether it is still finite at this precision.
    pub(super) fn encode(self, value: f64, bytes: &mut Vec<u8>) -> bool {
        match self {
            Self::F16 => {
                bytes.extend(f16::from_f64(value).to_le_bytes());
                f16::from_f64(value).is_finite()
            }
            Self::F32 => {
                bytes.extend((value as f32).to_le_bytes());
                (value as f32).is_finite()
            }
            Self::F64 => {
                bytes.extend(value.to_le_bytes());
                value.is_finite()
            }
        }
    }

    pub(super) fn decode<T: Stored>(self, bytes: &[u8], values: &mut [T]) {
        /// Halves are widened this many at a time, which lets the processor's own conversion do it.
        const RUN: usize = 256;
        match self {
            Self::F16 => {
                let (mut halves, mut singles) = ([f16::ZERO; RUN], [0.0; RUN]);
                for (values, bytes) in values.chunks_mut(RUN).zip(bytes.chunks(2 * RUN)) {
                    convert(bytes.as_chunks().0, &mut halves, f16::from_le_bytes);
                    halves.convert_to_f32_slice(&mut singles);
                    convert(&singles, values, |single| T::narrow(single.into()));
                }
            }
            Self::F32 => convert(bytes.as_chunks().0, values, |raw| {
                T::narrow(f32::from_le_bytes(raw).into())
            }),
            Self::F64 => convert(bytes.as_chunks().0, values, |raw| {
                T::narrow(f64::from_le_bytes(raw))
            }),
        }
    }
}

fn convert<A: Copy, B>(from: &[A], to: &mut [B], each: impl Fn(A) -> B) {
    to.iter_mut()
        .zip(from)
        .for_each(|(to, &from)| *to = each(from));
}

/// A type of weight that a file can hold: `f32` or `f64`.
pub trait Stored: AsPrimitive<f64> + Zero {
    /// The precision that loses nothing.
    const PRECISION: Precision;
    /// The nearest value of this type.
    fn narrow(value: f64) -> Self;
}

impl Stored for f32 {
    const PRECISION: Precision = Precision::F32;
    fn narrow(value: f64) -> Self {
        value as f32
    }
}

impl Stored for f64 {
    const PRECISION: Precision = Precision::F64;
    fn narrow(value: f64) -> Self {
        value
    }
}
