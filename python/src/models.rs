//! Residual echo suppressors, and trained regressors and classifiers.

use std::path::PathBuf;

use adaline::io::table::Schema;
use adaline::network::{self, select_class};
use adaline::weights::file::WeightFile;
use adaline::{Weights, echo};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;

use crate::convert::{OrRaise, create_value_error, extract_matrix, load_weight_file};

/// The weights of a residual echo suppressor, from `adaline train-suppressor`. Cancellers that use it share one copy.
#[pyclass(frozen, module = "adaline")]
pub struct Suppressor(pub echo::Model);

#[pymethods]
impl Suppressor {
    /// Reads a weight file.
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        echo::Model::load(path).map(Self).or_raise()
    }
}

/// An Adaline, backprop network or Madaline from `adaline train`.
#[pyclass(frozen, module = "adaline")]
pub struct Model {
    pub model: network::Model,
    pub schema: Schema,
}

#[pymethods]
impl Model {
    /// Reads a weight file.
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        load_weight_file(&path, Self::from_file)
    }

    /// Reads a weight file's bytes.
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        WeightFile::from_bytes(data)
            .and_then(|file| Self::from_file(&file))
            .or_raise()
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((self.to_file()?.to_bytes(),))
    }

    fn __repr__(&self) -> String {
        format!(
            "<adaline.Model: {}, {} inputs>",
            self.kind(),
            self.input_names().len()
        )
    }

    /// Writes a file that `adaline apply` and `adaline train --from` read.
    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.to_file()?.save(path).or_raise()
    }

    /// The name of each feature. A categorical column is one-hot encoded as several, such as `colour=red`.
    #[getter]
    fn input_names(&self) -> Vec<String> {
        self.schema.input_names()
    }

    /// The label of each class. It is empty for a regression model.
    #[getter]
    fn classes(&self) -> Vec<String> {
        self.schema.classes().to_vec()
    }

    /// `adaline`, `backprop` or `madaline`.
    #[getter]
    fn kind(&self) -> &'static str {
        self.model.kind()
    }

    /// Returns a row of outputs for each row of inputs.
    fn outputs<'py>(&self, inputs: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let outputs = self.compute_outputs(inputs)?;
        PyArray1::from_slice(inputs.py(), outputs.as_slice())
            .reshape([outputs.rows(), outputs.columns()])
    }

    /// Returns the predicted label or value for each row of inputs.
    fn predict<'py>(&self, inputs: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = inputs.py();
        let outputs = self.compute_outputs(inputs)?;
        let rows = (0..outputs.rows()).map(|row| outputs.row(row));
        if self.schema.classes().is_empty() {
            return Ok(PyArray1::from_iter(py, rows.map(|row| row[0])).into_any());
        }
        let labels = py
            .import("numpy")?
            .call_method1("array", (self.schema.classes(),))?;
        labels.get_item(PyArray1::from_iter(py, rows.map(select_class)))
    }
}

impl Model {
    fn from_file(file: &WeightFile) -> adaline::Result<Self> {
        Ok(Self {
            model: network::Model::from_file(file)?,
            schema: Schema::read(file)?,
        })
    }

    fn to_file(&self) -> PyResult<WeightFile<'static>> {
        let mut file = self.model.to_file().or_raise()?;
        self.schema.write(&mut file);
        Ok(file)
    }

    fn compute_outputs(&self, inputs: &Bound<PyAny>) -> PyResult<Weights<f64>> {
        let mut rows = extract_matrix("the inputs", inputs)?;
        self.schema.impute_missing(&mut rows);
        if let Some(row) = rows.find_non_finite_row() {
            return Err(create_value_error(format!(
                "row {row} has an input that is NaN or infinite"
            )));
        }
        let outputs = inputs
            .py()
            .detach(|| self.model.compute_outputs(&rows))
            .or_raise()?;
        match outputs.find_non_finite_row() {
            Some(row) => Err(create_value_error(format!(
                "row {row} has inputs that overflow the model's output"
            ))),
            None => Ok(outputs),
        }
    }
}
