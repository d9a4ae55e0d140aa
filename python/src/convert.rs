//! Converts errors, enum names and arrays between Rust and Python.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use adaline::weights::file::WeightFile;
use adaline::{Error, Weights};
use numpy::prelude::*;
use numpy::{Element, PyArrayDyn, PyReadonlyArrayDyn, PyUntypedArray};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use serde::de::DeserializeOwned;
use serde::de::value::{self, StrDeserializer};

pyo3::create_exception!(
    adaline,
    DivergedError,
    PyValueError,
    "The filter diverged, because the step size is too large for this input."
);

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for adaline::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| match error {
            Error::File { .. } => PyOSError::new_err(error.to_string()),
            Error::Diverged { .. } => DivergedError::new_err(error.to_string()),
            _ => create_value_error(error.to_string()),
        })
    }
}

pub fn create_value_error(cause: impl Into<String>) -> PyErr {
    PyValueError::new_err(cause.into())
}

/// Parses the enum variant `name`. The error lists the valid names.
pub fn parse_variant<T: DeserializeOwned>(argument: &str, name: &str) -> PyResult<T> {
    T::deserialize(StrDeserializer::<value::Error>::new(name))
        .map_err(|error| create_value_error(format!("{argument}: {error}")))
}

pub fn load_weight_file<T>(
    path: &Path,
    read: impl FnOnce(&WeightFile) -> adaline::Result<T>,
) -> PyResult<T> {
    WeightFile::load(path)
        .and_then(|file| read(&file))
        .or_raise()
}

/// Converts an array-like object to an array of `T` with `N` dimensions, and returns it with its shape.
pub fn extract_array<'py, T: Element, const N: usize>(
    name: &str,
    values: &Bound<'py, PyAny>,
) -> PyResult<(PyReadonlyArrayDyn<'py, T>, [usize; N])> {
    let values = to_row_major::<T>(values)?;
    let shape = values.shape().try_into().map_err(|_| {
        create_value_error(format!(
            "{name} must be {N}-dimensional, but its shape is {:?}",
            values.shape()
        ))
    })?;
    Ok((values.try_readonly()?, shape))
}

pub fn extract_matrix(name: &str, values: &Bound<PyAny>) -> PyResult<Weights<f64>> {
    let (values, [rows, columns]) = extract_array::<f64, 2>(name, values)?;
    Weights::from_slice(rows, columns, values.as_slice()?).or_raise()
}

/// Converts `values` to a contiguous array of `T`. Discarding an imaginary part is an error.
pub fn to_row_major<'py, T: Element>(
    values: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArrayDyn<T>>> {
    if let Ok(array) = values.cast::<PyArrayDyn<T>>()
        && array.is_c_contiguous()
        && array.is_aligned()
    {
        return Ok(array.clone());
    }
    let py = values.py();
    let array = py
        .import("numpy")?
        .call_method1("asarray", (values,))?
        .cast_into::<PyUntypedArray>()?;
    let options = [("order", "C"), ("casting", "same_kind")].into_py_dict(py)?;
    Ok(array
        .call_method("astype", (numpy::dtype::<T>(py),), Some(&options))?
        .cast_into()?)
}

/// Locks an object's state, which serializes calls from several threads. No holder of a lock needs the GIL.
pub fn lock<T: ?Sized>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
