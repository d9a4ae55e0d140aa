"""Input validation for the estimators. The messages contain the phrases that scikit-learn's checks require."""

import sys
import warnings
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Exception = TypeVar("_Exception", bound=Exception)


def get_sklearn_exception(name: str, base: type[_Exception]) -> type[_Exception]:
    """Returns scikit-learn's subclass of `base` if scikit-learn is loaded. Otherwise no caller can be catching it."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, base)


def get_column_names(X: ArrayLike) -> list[str] | None:
    return [str(name) for name in X.columns] if hasattr(X, "columns") else None


def convert_to_real(values: ArrayLike) -> NDArray[Any]:
    array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    return array.astype(np.float64) if array.dtype == object else array


def validate_features(X: ArrayLike) -> NDArray[Any]:
    """Returns `X` as a dense real matrix with at least one column."""
    features = convert_to_real(X)
    if features.ndim != 2:
        raise ValueError(f"X has shape {features.shape}. Reshape your data to (n_samples, n_features).")
    if features.shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={features.shape}) while a minimum of 1 is required.")
    return features


def validate_target(y: ArrayLike | None) -> NDArray[Any]:
    """Returns `y` as a vector."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    target = np.asarray(y)
    if target.ndim == 0 or target.size != len(target):
        raise ValueError(f"y has shape {target.shape}, expected (n_samples,)")
    if target.ndim > 1:
        category = get_sklearn_exception("DataConversionWarning", UserWarning)
        warnings.warn("A column-vector y was passed when a 1d array was expected", category, stacklevel=3)
    return target.ravel()


def encode_labels(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Returns the sorted classes, and the index of each label among them."""
    if any(label is None or isinstance(label, float) and np.isnan(label) for label in labels.tolist()):
        raise ValueError("y has a missing value (None or NaN)")
    classes, indices = np.unique(labels, return_inverse=True)
    if classes.dtype.kind == "f" and not all(label.is_integer() for label in classes.tolist()):
        raise ValueError("Unknown label type: y is continuous; use a regressor, or convert the labels to strings")
    if len(classes) == 1:
        raise ValueError("y has only 1 class, expected at least 2")
    return classes, indices
