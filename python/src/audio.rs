//! Converts audio from and to NumPy arrays and PCM bytes. A result has the type and shape of its input.

use adaline::Encoding;
use adaline::echo::recording::Samples;
use numpy::prelude::*;
use numpy::{PyArray1, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView};

use crate::convert::{create_value_error, to_row_major};

#[derive(Clone, Copy)]
enum Representation {
    Bytes(Encoding),
    Int16,
    Float32,
    Float64,
}

pub struct Audio {
    /// Interleaved, with full scale at ±1.
    pub samples: Vec<f32>,
    /// The columns of a two-dimensional array.
    columns: Option<usize>,
    representation: Representation,
}

impl Audio {
    pub fn new(name: &str, audio: &Bound<PyAny>) -> PyResult<Self> {
        Self::read(name, audio, Encoding::I16)
    }

    /// Bytes are in `encoding`.
    fn read(name: &str, audio: &Bound<PyAny>, encoding: Encoding) -> PyResult<Self> {
        if let Ok(bytes) = audio.cast::<PyBytes>() {
            Self::from_bytes(name, bytes.as_bytes(), encoding)
        } else if let Ok(array) = audio.cast::<PyUntypedArray>() {
            Self::from_array(name, array)
        } else if audio.is_instance_of::<PyByteArray>() || is_pcm_view(audio)? {
            Self::read(
                name,
                &audio.py().get_type::<PyBytes>().call1((audio,))?,
                encoding,
            )
        } else {
            let cause = format!(
                "the {name} must be a NumPy array or 16-bit PCM bytes, not {}",
                describe_type(audio)?
            );
            Err(PyTypeError::new_err(cause))
        }
    }

    fn from_bytes(name: &str, bytes: &[u8], encoding: Encoding) -> PyResult<Self> {
        if !bytes.len().is_multiple_of(encoding.bytes()) {
            return Err(create_value_error(format!(
                "the {name} has {} bytes, expected a multiple of 2 for 16-bit PCM",
                bytes.len()
            )));
        }
        Ok(Self {
            samples: decode_bytes(bytes, encoding),
            columns: None,
            representation: Representation::Bytes(encoding),
        })
    }

    fn from_array(name: &str, array: &Bound<PyUntypedArray>) -> PyResult<Self> {
        let columns = match *array.shape() {
            [_] => None,
            [_, columns] if columns <= adaline::io::audio::MAX_CHANNELS => Some(columns),
            ref shape => {
                let cause = format!(
                    "the {name}'s shape is {shape:?}; it must be [frames] or [frames, channels]"
                );
                return Err(create_value_error(cause));
            }
        };
        let dtype = array.dtype();
        let (samples, representation) = match (dtype.kind(), dtype.itemsize()) {
            (b'f', 4) => (
                to_row_major::<f32>(array)?.to_vec()?,
                Representation::Float32,
            ),
            (b'f', 8) => {
                let samples = to_row_major::<f64>(array)?.try_readonly()?;
                (
                    samples
                        .as_slice()?
                        .iter()
                        .map(|&sample| sample as f32)
                        .collect(),
                    Representation::Float64,
                )
            }
            (b'i', 2) => {
                let samples = to_row_major::<i16>(array)?.try_readonly()?;
                (
                    decode_bytes(bytemuck::cast_slice(samples.as_slice()?), Encoding::I16),
                    Representation::Int16,
                )
            }
            _ => {
                let cause = format!(
                    "the {name}'s samples are {dtype}; they must be int16, float32 or float64"
                );
                return Err(PyTypeError::new_err(cause));
            }
        };
        Ok(Self {
            samples,
            columns,
            representation,
        })
    }

    /// Reads audio for a stream of `channels` channels. In bytes or a one-dimensional array they are interleaved.
    pub fn read_with_channels(
        name: &str,
        audio: &Bound<PyAny>,
        channels: usize,
        encoding: Encoding,
    ) -> PyResult<Self> {
        let audio = Self::read(name, audio, encoding)?;
        match audio.columns {
            Some(columns) if columns != channels => Err(create_value_error(format!(
                "the {name} has {columns} channels, expected {channels}"
            ))),
            _ => Ok(audio),
        }
    }

    pub fn to_samples(&self, rate: u32) -> Samples<'_> {
        Samples {
            samples: &self.samples,
            rate,
            channels: self.columns.unwrap_or(1),
        }
    }

    /// Returns one channel of `samples` in the same representation.
    pub fn with_mono_samples(self, samples: Vec<f32>) -> Self {
        Self {
            samples,
            columns: None,
            ..self
        }
    }

    pub fn into_python(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let array = match self.representation {
            Representation::Bytes(encoding) => {
                return Ok(PyBytes::new(py, &encode_samples(&self.samples, encoding)).into_any());
            }
            Representation::Int16 => PyArray1::<i16>::from_vec(
                py,
                bytemuck::pod_collect_to_vec(&encode_samples(&self.samples, Encoding::I16)),
            )
            .into_any(),
            Representation::Float32 => PyArray1::from_vec(py, self.samples).into_any(),
            Representation::Float64 => {
                PyArray1::from_iter(py, self.samples.into_iter().map(f64::from)).into_any()
            }
        };
        match self.columns {
            Some(columns) => array.call_method1("reshape", (-1, columns)),
            None => Ok(array),
        }
    }
}

/// Whether it is a view of bytes or of 16-bit integers.
fn is_pcm_view(audio: &Bound<PyAny>) -> PyResult<bool> {
    Ok(audio.is_instance_of::<PyMemoryView>()
        && matches!(
            audio.getattr("format")?.extract()?,
            "B" | "b" | "c" | "h" | "<h"
        ))
}

fn describe_type(audio: &Bound<PyAny>) -> PyResult<String> {
    Ok(match audio.is_instance_of::<PyMemoryView>() {
        true => format!("a memoryview of format {}", audio.getattr("format")?),
        false => audio.get_type().name()?.to_string(),
    })
}

fn decode_bytes(bytes: &[u8], encoding: Encoding) -> Vec<f32> {
    let mut samples = vec![0.0; bytes.len() / encoding.bytes()];
    encoding.decode(bytes, &mut samples);
    samples
}

fn encode_samples(samples: &[f32], encoding: Encoding) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoding.encode(samples, &mut bytes);
    bytes
}
