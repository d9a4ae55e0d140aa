//! The adaptive filters. The three classes share a base class, which holds a filter of any sample type.

mod adapters;
mod base;
mod dynamic;

use adaline::adapt::{self, Fir, Method, Rule, RuleSettings, Sample};
use adaline::predict;
use numpy::prelude::*;
use numpy::{Complex32, Complex64, Element, PyArrayDescr};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use self::adapters::{CombinerAdapter, PredictorAdapter};
pub use self::base::FilterBase;
use self::dynamic::{DynamicFilter, Object, TypedFilter};
use crate::convert::{OrRaise, create_value_error, extract_array, parse_variant};

/// Calls `$create::<T>` with the sample type that `$dtype` describes.
macro_rules! dispatch_dtype {
    ($dtype:expr, $create:ident($($argument:expr),*)) => {
        match ($dtype.kind(), $dtype.itemsize()) {
            (b'f', 4) => $create::<f32>($($argument),*),
            (b'f', 8) => $create::<f64>($($argument),*),
            (b'c', 8) => $create::<Complex32>($($argument),*),
            (b'c', 16) => $create::<Complex64>($($argument),*),
            _ => Err(create_value_error(format!("dtype is {}; expected float32, float64, complex64 or complex128", $dtype))),
        }
    };
}

/// An adaptive FIR filter, y(n) = sum(w[k] * x(n - k)), that minimizes the error e(n) = d(n) - y(n).
///
/// `taps` is the filter length, from 1 to 1,048,576. `rule` is "lms", "nlms", "leaky", "sign", "sign-sign",
/// "proportionate", "affine", "rls" or "block". `weights` is the initial impulse response, zero by default. `dtype` is
/// float32 by default, or float64, complex64 or complex128.
///
/// The settings are `step_size` (mu; in (0, 2) and 0.2 by default for the normalized rules), `regularization` (above
/// 0), `forgetting` (the RLS forgetting factor, in (0, 1]), `order` (of affine projection, from 1 to 32) and `leak`
/// (in [0, 1)).
#[pyclass(frozen, extends = FilterBase, module = "adaline")]
pub struct AdaptiveFilter;

#[pymethods]
impl AdaptiveFilter {
    #[new]
    #[pyo3(signature = (taps, rule="nlms", *, dtype=None, weights=None, **settings))]
    fn new<'py>(
        py: Python<'py>,
        taps: usize,
        rule: &str,
        dtype: Option<&Object<'py>>,
        weights: Option<&Object<'py>>,
        settings: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let dtype = resolve_dtype(py, dtype)?;
        let method = parse_method(rule, settings)?;
        let filter = if dtype.is_equiv_to(&numpy::dtype::<f32>(py)) {
            let filter = match extract_weights(weights, taps)? {
                Some(weights) => method.build_from_taps(&weights),
                None => method.build(taps),
            };
            TypedFilter::wrap(filter.or_raise()?, None)
        } else {
            dispatch_dtype!(
                dtype,
                create_fir(taps, expect_sample_rule(method)?, weights)
            )?
        };
        let arguments = (taps, rule).into_pyobject(py)?;
        let base = FilterBase::new(filter, arguments, Some(dtype), weights, settings)?;
        Ok(PyClassInitializer::from(base).add_subclass(Self))
    }

    /// Returns the a priori output y(n) for the `input` x(n), and adapts to the `desired` signal d(n). Without
    /// `desired`, it filters without adapting. The state carries over between calls.
    #[pyo3(signature = (input, desired=None))]
    fn process<'py>(
        slf: &Bound<'py, Self>,
        input: &Object<'py>,
        desired: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        slf.as_super().get().process(input, desired)
    }

    /// Returns the output of `process` and the weight history, whose row k holds the taps that produced sample
    /// k * `interval`.
    #[pyo3(signature = (input, desired, interval=1))]
    fn process_with_history<'py>(
        slf: &Bound<'py, Self>,
        input: &Object<'py>,
        desired: &Object<'py>,
        interval: usize,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let base = slf.as_super().get();
        base.process_with_history(input, desired, interval)
    }

    /// Processes one sample: returns the a priori output y(n), then adapts to `desired`.
    fn adapt<'py>(
        slf: &Bound<'py, Self>,
        input: &Object<'py>,
        desired: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        slf.as_super().get().process_one(input, desired)
    }

    /// Another name for `weights`: the impulse response, in which tap k multiplies x(n - k).
    #[getter]
    fn taps<'py>(slf: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        slf.getattr("weights")
    }

    #[setter]
    fn set_taps(slf: &Bound<Self>, taps: &Object) -> PyResult<()> {
        slf.setattr("weights", taps)
    }
}

/// An adaptive linear combiner, y = sum(w * x), for input vectors of `inputs` values. The other arguments are those
/// of `AdaptiveFilter`, except that there is no "block" rule.
#[pyclass(frozen, extends = FilterBase, module = "adaline")]
pub struct Adaline;

#[pymethods]
impl Adaline {
    #[new]
    #[pyo3(signature = (inputs, rule="nlms", *, dtype=None, weights=None, **settings))]
    fn new<'py>(
        py: Python<'py>,
        inputs: usize,
        rule: &str,
        dtype: Option<&Object<'py>>,
        weights: Option<&Object<'py>>,
        settings: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let dtype = resolve_dtype(py, dtype)?;
        let sample_rule = expect_sample_rule(parse_method(rule, settings)?)?;
        let filter = dispatch_dtype!(dtype, create_combiner(inputs, sample_rule, weights))?;
        let arguments = (inputs, rule).into_pyobject(py)?;
        let base = FilterBase::new(filter, arguments, Some(dtype), weights, settings)?;
        Ok(PyClassInitializer::from(base).add_subclass(Self))
    }

    /// Returns the a priori output for each row of `inputs`, and adapts to that row's `desired` value before the next.
    /// Without `desired`, it does not adapt.
    #[pyo3(signature = (inputs, desired=None))]
    fn process<'py>(
        slf: &Bound<'py, Self>,
        inputs: &Object<'py>,
        desired: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        slf.as_super().get().process(inputs, desired)
    }

    /// Returns the output of `process` and the weight history, whose row k holds the weights that produced output
    /// k * `interval`.
    #[pyo3(signature = (inputs, desired, interval=1))]
    fn process_with_history<'py>(
        slf: &Bound<'py, Self>,
        inputs: &Object<'py>,
        desired: &Object<'py>,
        interval: usize,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let base = slf.as_super().get();
        base.process_with_history(inputs, desired, interval)
    }

    /// Processes one `input` vector: returns the a priori output, then adapts to `desired`.
    fn adapt<'py>(
        slf: &Bound<'py, Self>,
        input: &Object<'py>,
        desired: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        slf.as_super().get().process_one(input, desired)
    }
}

/// An adaptive linear predictor of order `taps`, for a horizon of `ahead` samples, in float32. In the prediction of
/// x(n), weight k multiplies x(n - ahead - k). The running mean is subtracted.
///
/// `rule`, `weights` and the settings are those of `AdaptiveFilter`, except that there is no "block" rule. The
/// forgetting factor of RLS defaults to 1 - 1/(16 * taps * min(ahead, 64)).
#[pyclass(frozen, extends = FilterBase, module = "adaline")]
pub struct Predictor {
    ahead: usize,
}

#[pymethods]
impl Predictor {
    #[new]
    #[pyo3(signature = (ahead=1, taps=predict::Predictor::DEFAULT_TAPS, rule="rls", *, weights=None, **settings))]
    fn new<'py>(
        py: Python<'py>,
        ahead: usize,
        taps: usize,
        rule: &str,
        weights: Option<&Object<'py>>,
        settings: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let name = parse_variant("rule", rule)?;
        let sample_rule =
            predict::Predictor::select_rule(ahead, taps, name, parse_settings(settings)?)
                .or_raise()?;
        let predictor = match extract_weights(weights, taps)? {
            Some(weights) => predict::Predictor::from_taps(ahead, &weights, sample_rule),
            None => predict::Predictor::with_rule(ahead, taps, sample_rule),
        };
        let filter = TypedFilter::wrap(Box::new(PredictorAdapter(predictor.or_raise()?)), None);
        let arguments = (ahead, taps, rule).into_pyobject(py)?;
        let base = FilterBase::new(filter, arguments, None, weights, settings)?;
        Ok(PyClassInitializer::from(base).add_subclass(Self { ahead }))
    }

    /// Returns the prediction of each sample of `signal`, from the samples at least `ahead` before it.
    fn process<'py>(slf: &Bound<'py, Self>, signal: &Object<'py>) -> PyResult<Object<'py>> {
        slf.as_super().get().process(signal, Some(signal))
    }

    /// Returns the output of `process` and the weight history, whose row k holds the weights before sample
    /// k * `interval`.
    #[pyo3(signature = (signal, interval=1))]
    fn process_with_history<'py>(
        slf: &Bound<'py, Self>,
        signal: &Object<'py>,
        interval: usize,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let base = slf.as_super().get();
        base.process_with_history(signal, signal, interval)
    }

    /// Processes one sample, and returns the prediction that had been made for it.
    fn adapt<'py>(slf: &Bound<'py, Self>, sample: &Object<'py>) -> PyResult<Object<'py>> {
        slf.as_super().get().process_one(sample, sample)
    }

    /// The current estimate of a1, a2, ... in x(n) = a1 x(n-1) + a2 x(n-2) + ... + v(n). The first `ahead` - 1 are
    /// zero. With `forgetting=1` it is the least-squares estimate over the whole signal.
    #[getter]
    fn ar_coefficients<'py>(slf: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let padding = (slf.get().ahead - 1, 0);
        let numpy = slf.py().import("numpy")?;
        numpy.call_method1("pad", (slf.getattr("weights")?, padding))
    }
}

/// Returns a step size at which LMS with `taps` taps cannot diverge on the real `input`: 1 / max(sum(x**2)) over all
/// its input vectors.
#[pyfunction]
pub fn stable_step_size(input: &Object, taps: usize) -> PyResult<f64> {
    let (samples, [_]) = extract_array::<f64, 1>("the input", input)?;
    let samples = samples.as_slice()?;
    Ok(input.py().detach(|| adapt::stable_step_size(samples, taps)))
}

fn create_fir<T: Sample + Element>(
    tap_count: usize,
    rule: Rule,
    weights: Option<&Object>,
) -> PyResult<Box<dyn DynamicFilter>> {
    let filter = match extract_weights::<T>(weights, tap_count)? {
        Some(weights) => Fir::from_taps(&weights, rule),
        None => Fir::new(tap_count, rule),
    };
    Ok(TypedFilter::<T>::wrap(Box::new(filter.or_raise()?), None))
}

fn create_combiner<T: Sample + Element>(
    input_count: usize,
    rule: Rule,
    weights: Option<&Object>,
) -> PyResult<Box<dyn DynamicFilter>> {
    let combiner = match extract_weights::<T>(weights, input_count)? {
        Some(weights) => adapt::Adaline::from_weights(&weights, rule),
        None => adapt::Adaline::new(input_count, rule),
    };
    let adapter = CombinerAdapter(combiner.or_raise()?);
    Ok(TypedFilter::<T>::wrap(Box::new(adapter), Some(input_count)))
}

fn extract_weights<T: Sample + Element>(
    weights: Option<&Object>,
    expected_count: usize,
) -> PyResult<Option<Vec<T>>> {
    let Some(weights) = weights else {
        return Ok(None);
    };
    match extract_array::<T, 1>("weights", weights)? {
        (weights, [count]) if count == expected_count => Ok(Some(weights.as_slice()?.to_vec())),
        (_, [count]) => Err(create_value_error(format!(
            "weights has {count} values, expected {expected_count}"
        ))),
    }
}

fn resolve_dtype<'py>(
    py: Python<'py>,
    dtype: Option<&Object<'py>>,
) -> PyResult<Bound<'py, PyArrayDescr>> {
    match dtype {
        Some(dtype) => PyArrayDescr::new(py, dtype),
        None => Ok(numpy::dtype::<f32>(py)),
    }
}

fn parse_settings(keywords: Option<&Bound<PyDict>>) -> PyResult<RuleSettings> {
    let mut settings = RuleSettings::default();
    for (keyword, value) in keywords.into_iter().flatten() {
        match keyword.extract()? {
            "step_size" => settings.step_size = value.extract()?,
            "regularization" => settings.regularization = value.extract()?,
            "forgetting" => settings.forgetting = value.extract()?,
            "order" => settings.order = value.extract()?,
            "leak" => settings.leak = value.extract()?,
            other => {
                return Err(PyTypeError::new_err(format!(
                    "unknown setting {other:?}; expected step_size, regularization, forgetting, order or leak"
                )));
            }
        }
    }
    Ok(settings)
}

fn parse_method(rule: &str, keywords: Option<&Bound<PyDict>>) -> PyResult<Method> {
    let name = parse_variant("rule", rule)?;
    parse_settings(keywords)?.to_method(name).or_raise()
}

fn expect_sample_rule(method: Method) -> PyResult<Rule> {
    match method {
        Method::Sample(rule) => Ok(rule),
        Method::Block { .. } => Err(create_value_error(
            "the block rule needs an AdaptiveFilter with a dtype of float32",
        )),
    }
}
