//! Erases the sample type of a filter, and converts its arguments from and to NumPy arrays.

use std::sync::Mutex;

use adaline::adapt::{AdaptiveFilter, Sample, record_weight_history};
use numpy::prelude::*;
use numpy::{Element, PyArray1, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::convert::{OrRaise, create_value_error, extract_array, lock};

pub type Object<'py> = Bound<'py, PyAny>;

/// The methods that take no Python object wait for the filter's lock, so their caller releases the GIL.
pub trait DynamicFilter: Send + Sync {
    /// Without `desired`, the filter does not adapt.
    fn process<'py>(
        &self,
        input: &Object<'py>,
        desired: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>>;
    fn process_with_history<'py>(
        &self,
        input: &Object<'py>,
        desired: &Object<'py>,
        interval: usize,
    ) -> PyResult<(Object<'py>, Object<'py>)>;
    fn copy_weights<'py>(&self, py: Python<'py>) -> Object<'py>;
    fn set_weights(&self, weights: &Object) -> PyResult<()>;
    fn is_frozen(&self) -> bool;
    fn set_frozen(&self, is_frozen: bool);
    fn reset(&self);
    fn save_state(&self) -> Vec<u8>;
    fn restore_state(&self, state: &[u8]) -> adaline::Result<()>;
}

pub struct TypedFilter<T: Sample> {
    filter: Mutex<Box<dyn AdaptiveFilter<T>>>,
    /// The length of each input vector, or `None` if the input is a signal.
    row_length: Option<usize>,
}

impl<T: Sample + Element> TypedFilter<T> {
    pub fn wrap(
        filter: Box<dyn AdaptiveFilter<T>>,
        row_length: Option<usize>,
    ) -> Box<dyn DynamicFilter> {
        Box::new(Self {
            filter: filter.into(),
            row_length,
        })
    }

    /// Returns the input in row-major order, and the number of outputs.
    fn extract_input<'py>(
        &self,
        input: &Object<'py>,
    ) -> PyResult<(PyReadonlyArrayDyn<'py, T>, usize)> {
        let Some(row_length) = self.row_length else {
            let (signal, [length]) = extract_array("the input", input)?;
            return Ok((signal, length));
        };
        let (rows, [row_count, column_count]) = extract_array("the inputs", input)?;
        if column_count != row_length {
            return Err(create_value_error(format!(
                "each row has {column_count} inputs, expected {row_length}"
            )));
        }
        Ok((rows, row_count))
    }
}

fn extract_desired<'py, T: Element>(
    desired: &Object<'py>,
    input_length: usize,
) -> PyResult<PyReadonlyArrayDyn<'py, T>> {
    let (desired, [length]) = extract_array("the desired signal", desired)?;
    if length != input_length {
        return Err(create_value_error(format!(
            "the input and the desired signal must have equal lengths, not {input_length} and {length}"
        )));
    }
    Ok(desired)
}

impl<T: Sample + Element> DynamicFilter for TypedFilter<T> {
    fn process<'py>(
        &self,
        input: &Object<'py>,
        desired: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let py = input.py();
        let (input, length) = self.extract_input(input)?;
        let input = input.as_slice()?;
        let mut output = vec![T::zero(); length];
        let result = if let Some(desired) = desired {
            let desired = extract_desired(desired, length)?;
            let desired = desired.as_slice()?;
            py.detach(|| lock(&self.filter).process(input, desired, &mut output))
        } else {
            py.detach(|| {
                let mut filter = lock(&self.filter);
                let was_frozen = filter.is_frozen();
                filter.set_frozen(true);
                let result = filter.process(input, &vec![T::zero(); length], &mut output);
                filter.set_frozen(was_frozen);
                result
            })
        };
        result.or_raise()?;
        Ok(PyArray1::from_vec(py, output).into_any())
    }

    fn process_with_history<'py>(
        &self,
        input: &Object<'py>,
        desired: &Object<'py>,
        interval: usize,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let py = input.py();
        let (input, length) = self.extract_input(input)?;
        let input = input.as_slice()?;
        let desired = extract_desired(desired, length)?;
        let desired = desired.as_slice()?;
        let stride = self.row_length.unwrap_or(1);
        let mut output = vec![T::zero(); length];
        let history = py.detach(|| {
            let mut filter = lock(&self.filter);
            record_weight_history(length, interval, filter.taps().columns(), |range| {
                let weights = filter.taps();
                let input = &input[range.start * stride..range.end * stride];
                filter.process(input, &desired[range.clone()], &mut output[range])?;
                Ok(weights)
            })
        });
        let history = history.or_raise()?;
        let shape = [history.rows(), history.columns()];
        let history = PyArray1::from_slice(py, history.as_slice()).reshape(shape)?;
        Ok((
            PyArray1::from_vec(py, output).into_any(),
            history.into_any(),
        ))
    }

    fn copy_weights<'py>(&self, py: Python<'py>) -> Object<'py> {
        let weights = py.detach(|| lock(&self.filter).taps());
        PyArray1::from_slice(py, weights.as_slice()).into_any()
    }

    fn set_weights(&self, weights: &Object) -> PyResult<()> {
        let py = weights.py();
        let (weights, [_]) = extract_array("weights", weights)?;
        let weights = weights.as_slice()?;
        py.detach(|| lock(&self.filter).set_taps(weights))
            .or_raise()
    }

    fn is_frozen(&self) -> bool {
        lock(&self.filter).is_frozen()
    }

    fn set_frozen(&self, is_frozen: bool) {
        lock(&self.filter).set_frozen(is_frozen);
    }

    fn reset(&self) {
        lock(&self.filter).reset();
    }

    fn save_state(&self) -> Vec<u8> {
        lock(&self.filter).save_state()
    }

    fn restore_state(&self, state: &[u8]) -> adaline::Result<()> {
        lock(&self.filter).restore_state(state)
    }
}
