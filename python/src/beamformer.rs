//! The microphone array beamformer.

use std::sync::Mutex;

use adaline::Encoding;
use adaline::beamform::{self, Aim, Array};
use pyo3::prelude::*;

use crate::audio::Audio;
use crate::convert::{OrRaise, create_value_error, extract_matrix, lock, to_row_major};

/// A streaming MVDR beamformer that tracks one talker and nulls other sources.
///
/// `positions` is in metres, for 2 to 32 microphones: an x coordinate for each, or a row of (x, y) or (x, y, z).
/// `rate` is the sample rate in Hz, from 4,000 to 192,000. `direction` is the talker's azimuth to within 15 degrees,
/// anticlockwise from the x axis; by default the dominant talker is located. `fixed` holds the beam at `direction`.
/// `delay_and_sum` disables the adaptive nulls.
#[pyclass(frozen, module = "adaline")]
pub struct Beamformer {
    beamformer: Mutex<Box<beamform::Beamformer>>,
    microphone_count: usize,
    /// The delay of the output in samples, which is about 64 ms.
    #[pyo3(get)]
    latency_samples: usize,
}

#[pymethods]
impl Beamformer {
    #[new]
    #[pyo3(signature = (positions, rate, *, direction=None, fixed=false, delay_and_sum=false))]
    fn new(
        positions: &Bound<PyAny>,
        rate: u32,
        direction: Option<f64>,
        fixed: bool,
        delay_and_sum: bool,
    ) -> PyResult<Self> {
        let aim = match direction {
            Some(degrees) if fixed => Aim::Fixed(degrees),
            Some(degrees) => Aim::Follow(degrees),
            None if fixed => return Err(create_value_error("fixed=True needs a direction")),
            None => Aim::Find,
        };
        let positions = extract_positions(positions)?;
        let array = Array::new(&positions).or_raise()?;
        let mut beamformer = beamform::Beamformer::new(array, rate, aim).or_raise()?;
        if delay_and_sum {
            beamformer = beamformer.delay_and_sum();
        }
        Ok(Self {
            latency_samples: beamformer.latency(),
            microphone_count: positions.len(),
            beamformer: Mutex::new(beamformer.into()),
        })
    }

    /// Returns one output sample for each frame of `microphones`, which has the shape (frames, microphones) or is
    /// interleaved. The output has the same sample type. A chunk may have any length.
    fn process<'py>(&self, microphones: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = microphones.py();
        let input =
            Audio::read_with_channels("input", microphones, self.microphone_count, Encoding::I16)?;
        let mut output = vec![0.0; input.samples.len() / self.microphone_count];
        py.detach(|| lock(&self.beamformer).process(&input.samples, &mut output))
            .or_raise()?;
        input.with_mono_samples(output).into_python(py)
    }

    /// The current steering azimuth in degrees, or None until a talker is detected.
    #[getter]
    fn direction(&self, py: Python) -> Option<f64> {
        py.detach(|| lock(&self.beamformer).direction())
    }

    /// Returns the current beam pattern: the gain in dB for a plane wave from the azimuth `degrees` at `frequency_hz`.
    fn gain_db(&self, py: Python, degrees: f64, frequency_hz: f64) -> f64 {
        py.detach(|| lock(&self.beamformer).gain_db(degrees, frequency_hz))
    }
}

fn extract_positions(positions: &Bound<PyAny>) -> PyResult<Vec<[f64; 3]>> {
    let mut positions = to_row_major::<f64>(positions)?.into_any();
    if positions.getattr("ndim")?.eq(1)? {
        positions = positions.call_method1("reshape", (-1, 1))?;
    }
    let matrix = extract_matrix("positions", &positions)?;
    if matrix.columns() > 3 {
        return Err(create_value_error(format!(
            "positions has {} columns, expected one row of 1 to 3 coordinates per microphone",
            matrix.columns()
        )));
    }
    let mut coordinates = vec![[0.0; 3]; matrix.rows()];
    for (row, position) in coordinates.iter_mut().enumerate() {
        position[..matrix.columns()].copy_from_slice(matrix.row(row));
    }
    Ok(coordinates)
}
