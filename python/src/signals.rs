//! Operations on complete signals: system identification and hum removal.

use std::borrow::Cow;
use std::path::PathBuf;

use adaline::predict::{self, add_offset, estimate_offset, remove_offset};
use adaline::reproduce::{Options, Response, System, learn_from_several};
use numpy::prelude::*;
use numpy::{PyArray1, PyArrayDyn};
use pyo3::prelude::*;

use crate::convert::{OrRaise, create_value_error, load_weight_file, to_row_major};

type Samples<'py> = Bound<'py, PyArray1<f32>>;

/// Signals in `f32`, each without the offset that would cost it its resolution.
struct Columns {
    samples: Vec<Vec<f32>>,
    offsets: Vec<f64>,
    /// Whether the array was `float32`, so that results are too.
    is_float32: bool,
}

impl Columns {
    /// Reads one signal, or a column for each of several.
    fn extract(name: &str, array: &Bound<PyAny>) -> PyResult<Self> {
        let is_float32 = array.cast::<PyArrayDyn<f32>>().is_ok();
        let array = to_row_major::<f64>(array)?.try_readonly()?;
        let column_count = match *array.shape() {
            [_] => 1,
            [_, count] if count > 0 => count,
            _ => {
                return Err(create_value_error(format!(
                    "{name}'s shape is {:?}, not (samples,) or (samples, inputs)",
                    array.shape()
                )));
            }
        };
        let values = array.as_slice()?;
        if let Some(index) = values.iter().position(|&value| !(value as f32).is_finite()) {
            return Err(create_value_error(format!(
                "sample {} of {name} is NaN or infinite",
                index / column_count
            )));
        }
        let mut columns = Self {
            samples: Vec::new(),
            offsets: Vec::new(),
            is_float32,
        };
        for index in 0..column_count {
            let column: Cow<[f64]> = match column_count {
                1 => values.into(),
                _ => values
                    .iter()
                    .skip(index)
                    .step_by(column_count)
                    .copied()
                    .collect(),
            };
            let offset = estimate_offset(&column);
            columns.samples.push(remove_offset(&column, offset));
            columns.offsets.push(offset);
        }
        Ok(columns)
    }

    /// Reads exactly one signal.
    fn extract_single(name: &str, array: &Bound<PyAny>) -> PyResult<Self> {
        let columns = Self::extract(name, array)?;
        match columns.samples.len() {
            1 => Ok(columns),
            count => Err(create_value_error(format!(
                "{name} must be 1-dimensional, but has {count} columns"
            ))),
        }
    }

    fn as_slices(&self) -> Vec<&[f32]> {
        self.samples.iter().map(Vec::as_slice).collect()
    }

    /// `samples` plus `offset`, as `float32` if these columns were, and otherwise as `float64`.
    fn create_result<'py>(
        &self,
        py: Python<'py>,
        samples: &[f32],
        offset: f64,
    ) -> Bound<'py, PyAny> {
        if self.is_float32 {
            let restore = |&sample: &f32| (f64::from(sample) + offset) as f32;
            PyArray1::from_iter(py, samples.iter().map(restore)).into_any()
        } else {
            PyArray1::from_vec(py, add_offset(samples, offset)).into_any()
        }
    }
}

/// A time-invariant FIR model from `reproduce`, or from the command of that name.
#[pyclass(frozen, module = "adaline")]
pub struct SavedFilter {
    channels: Vec<System>,
    /// The sample rate in Hz, or None if it is unknown.
    #[pyo3(get)]
    rate: Option<u32>,
}

impl SavedFilter {
    fn responses(&self) -> impl Iterator<Item = &Response> {
        self.channels.iter().flat_map(|system| &system.responses)
    }
}

#[pymethods]
impl SavedFilter {
    /// Reads a weight file of the kind "fir".
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        load_weight_file(&path, System::from_file).map(|(channels, rate)| Self { channels, rate })
    }

    /// Writes a file that `adaline apply` reads.
    fn save(&self, path: PathBuf) -> PyResult<()> {
        System::to_file(&self.channels, self.rate)
            .and_then(|file| file.save(path))
            .or_raise()
    }

    fn __repr__(&self) -> String {
        let taps: Vec<usize> = self
            .responses()
            .map(|response| response.taps.columns())
            .collect();
        format!(
            "<adaline.SavedFilter: {taps:?} taps, at delays {:?}>",
            self.delays()
        )
    }

    /// The impulse response of each input of each channel.
    #[getter]
    fn taps<'py>(&self, py: Python<'py>) -> Vec<Samples<'py>> {
        self.responses()
            .map(|response| PyArray1::from_slice(py, response.taps.as_slice()))
            .collect()
    }

    /// The delay of the first tap of each, in samples.
    #[getter]
    fn delays(&self) -> Vec<i64> {
        self.responses().map(|response| response.delay).collect()
    }

    /// Filters `signal` with the model of one `channel`, and returns as many samples. Several inputs are its columns.
    #[pyo3(signature = (signal, channel=0))]
    fn apply<'py>(
        &self,
        signal: &Bound<'py, PyAny>,
        channel: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = signal.py();
        let inputs = Columns::extract("the signal", signal)?;
        let max_channel = self.channels.len() - 1;
        let system = self.channels.get(channel).ok_or_else(|| {
            create_value_error(format!("the channel must be from 0 to {max_channel}"))
        })?;
        system.check_input_count(inputs.samples.len()).or_raise()?;
        let length = inputs.samples[0].len();
        let output =
            py.detach(|| system.apply_centered(&inputs.as_slices(), &inputs.offsets, length));
        Ok(inputs.create_result(py, &output, system.bias))
    }
}

/// System identification: estimates the FIR filter that maps `input` to `target`. Several inputs are the columns of
/// `input`. The length `taps` and the `delay` in samples are estimated unless given. `rate`, in Hz, sets the cutoff for
/// baseline wander. Returns the model output, the model, and the variance of the target over the MSE in dB.
#[pyfunction]
#[pyo3(signature = (input, target, rate=None, *, taps=None, delay=None))]
pub fn reproduce<'py>(
    input: &Bound<'py, PyAny>,
    target: &Bound<PyAny>,
    rate: Option<u32>,
    taps: Option<usize>,
    delay: Option<i32>,
) -> PyResult<(Bound<'py, PyAny>, SavedFilter, f64)> {
    let py = input.py();
    let inputs = Columns::extract("the input", input)?;
    let target = Columns::extract_single("the target", target)?;
    let options = Options {
        taps,
        delay: delay.map(i64::from),
        method: None,
    };
    let mut result = py
        .detach(|| learn_from_several(&inputs.as_slices(), &target.samples[0], rate, options))
        .or_raise()?;
    result
        .system
        .add_offsets(&inputs.offsets, target.offsets[0]);
    Ok((
        target.create_result(py, &result.copy, target.offsets[0]),
        SavedFilter {
            channels: vec![result.system],
            rate,
        },
        result.match_db,
    ))
}

/// Returns `signal` without mains hum and other stationary sinusoids. `rate` is its sample rate in Hz.
#[pyfunction]
pub fn remove_tones<'py>(signal: &Bound<'py, PyAny>, rate: u32) -> PyResult<Bound<'py, PyAny>> {
    let py = signal.py();
    let signal = Columns::extract_single("the signal", signal)?;
    let cleaned = py
        .detach(|| predict::remove_tones(&signal.samples[0], rate))
        .or_raise()?;
    Ok(signal.create_result(py, &cleaned, signal.offsets[0]))
}
