//! Conversion between typed arrays and `f32` samples.

use adaline::Encoding;
use adaline::echo::binding::parse_encoding;
use napi::Result;
use napi::bindgen_prelude::{TypedArray, TypedArrayType};
use napi_derive::napi;

use crate::convert::OrThrow;

/// Returns the sample format of `array`. A byte array has `byte_encoding`.
pub fn get_encoding(array: &TypedArray, byte_encoding: Encoding) -> Encoding {
    match array.typed_array_type {
        TypedArrayType::Float32 => Encoding::F32,
        TypedArrayType::Int16 => Encoding::I16,
        _ => byte_encoding,
    }
}

pub fn decode_bytes(bytes: &[u8], encoding: Encoding) -> Vec<f32> {
    let mut samples = vec![0.0; bytes.len() / encoding.bytes()];
    encoding.decode(bytes, &mut samples);
    samples
}

/// Decodes `array` into `samples`, whose allocation is reused unless an earlier chunk was far longer.
pub fn read_samples(array: &TypedArray, byte_encoding: Encoding, samples: &mut Vec<f32>) {
    const MAX_RETAINED_SAMPLES: usize = 1 << 14;
    let encoding = get_encoding(array, byte_encoding);
    samples.resize(array.arraybuffer.len() / encoding.bytes(), 0.0);
    samples.shrink_to(MAX_RETAINED_SAMPLES);
    encoding.decode(&array.arraybuffer, samples);
}

pub fn write_samples(samples: &[f32], mut output: TypedArray, byte_encoding: Encoding) {
    let encoding = get_encoding(&output, byte_encoding);
    // SAFETY: no JavaScript runs on this thread during a call, every input has been copied by now, and `lib` passes no
    // output that another thread shares.
    encoding.encode_into(samples, unsafe { output.arraybuffer.as_mut() });
}

/// Converts `input` to the sample format of `output`. Whichever is a byte array has `encoding`.
#[napi(catch_unwind)]
pub fn convert_samples(input: TypedArray, output: TypedArray, encoding: String) -> Result<()> {
    let encoding = parse_encoding("encoding", &encoding).or_throw()?;
    let samples = decode_bytes(&input.arraybuffer, get_encoding(&input, encoding));
    write_samples(&samples, output, encoding);
    Ok(())
}
