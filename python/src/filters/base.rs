//! The Python base class of the adaptive filters: weights, freezing, reset and pickling.

use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use super::dynamic::{DynamicFilter, Object};
use crate::convert::OrRaise;

/// The base class of `AdaptiveFilter`, `Adaline` and `Predictor`.
#[pyclass(frozen, subclass, name = "_Filter", module = "adaline")]
pub struct FilterBase {
    filter: Box<dyn DynamicFilter>,
    /// The constructor's arguments, for pickling.
    arguments: Py<PyTuple>,
    keywords: Py<PyDict>,
}

#[pymethods]
impl FilterBase {
    /// A copy of the weight vector. To change the weights, assign a whole vector of the same length.
    #[getter]
    fn weights<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.filter.copy_weights(py)
    }

    #[setter]
    fn set_weights(&self, weights: &Object) -> PyResult<()> {
        self.filter.set_weights(weights)
    }

    /// While this is true, the weights do not adapt.
    #[getter]
    fn frozen(&self, py: Python) -> bool {
        py.detach(|| self.filter.is_frozen())
    }

    #[setter]
    fn set_frozen(&self, py: Python, frozen: bool) {
        py.detach(|| self.filter.set_frozen(frozen));
    }

    /// Restores the initial weights, and clears the delay line and the state of the rule. `frozen` is unchanged.
    fn reset(&self, py: Python) {
        py.detach(|| self.filter.reset());
    }

    fn __getnewargs_ex__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyTuple>, Bound<'py, PyDict>)> {
        let arguments = self.arguments.bind(py).clone();
        Ok((arguments, self.keywords.bind(py).copy()?))
    }

    fn __getstate__(&self, py: Python) -> (Vec<u8>, bool) {
        py.detach(|| (self.filter.save_state(), self.filter.is_frozen()))
    }

    fn __setstate__(&self, py: Python, state: (Vec<u8>, bool)) -> PyResult<()> {
        let (bytes, is_frozen) = state;
        py.detach(|| self.filter.restore_state(&bytes)).or_raise()?;
        self.set_frozen(py, is_frozen);
        Ok(())
    }
}

impl FilterBase {
    pub(super) fn new<'py>(
        filter: Box<dyn DynamicFilter>,
        arguments: Bound<'py, PyTuple>,
        dtype: Option<Bound<'py, PyArrayDescr>>,
        weights: Option<&Object<'py>>,
        settings: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        let py = arguments.py();
        let keywords = settings.map_or_else(|| Ok(PyDict::new(py)), |settings| settings.copy())?;
        if let Some(dtype) = dtype {
            keywords.set_item("dtype", dtype)?;
        }
        if let Some(weights) = weights {
            let copy = py.import("numpy")?.call_method1("array", (weights,))?;
            keywords.set_item("weights", copy)?;
        }
        Ok(Self {
            filter,
            arguments: arguments.unbind(),
            keywords: keywords.unbind(),
        })
    }

    pub(super) fn process<'py>(
        &self,
        input: &Object<'py>,
        desired: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        self.filter.process(input, desired)
    }

    pub(super) fn process_with_history<'py>(
        &self,
        input: &Object<'py>,
        desired: &Object<'py>,
        interval: usize,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        self.filter.process_with_history(input, desired, interval)
    }

    pub(super) fn process_one<'py>(
        &self,
        input: &Object<'py>,
        desired: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let inputs = PyList::new(input.py(), [input])?;
        let desired = PyList::new(input.py(), [desired])?;
        let outputs = self.process(inputs.as_any(), Some(desired.as_any()))?;
        outputs.get_item(0)
    }
}
