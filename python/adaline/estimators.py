"""Regressors and classifiers with scikit-learn's estimator interface. They do not depend on scikit-learn."""

from __future__ import annotations

import importlib
import inspect
import numbers
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._adaline import Model, _train
from ._validation import (
    convert_to_real,
    encode_labels,
    get_column_names,
    get_sklearn_exception,
    validate_features,
    validate_target,
)

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["AdalineClassifier", "AdalineRegressor", "BackpropClassifier", "BackpropRegressor", "MadalineClassifier"]


class _Estimator:
    _kind: ClassVar[str]
    _estimator_type: ClassVar[str]
    model_: Model
    classes_: NDArray[Any]

    def __init__(self) -> None:
        pass

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Returns the constructor's parameters."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Sets constructor parameters by name."""
        for name, value in params.items():
            if name not in self.get_params():
                raise ValueError(f"{type(self).__name__} has no parameter {name!r}")
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        params = self.get_params().items()
        changed = (f"{name}={value!r}" for name, value in params if repr(value) != repr(defaults[name].default))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        utils = importlib.import_module("sklearn.utils")  # Only scikit-learn calls this method.
        is_classifier = self._estimator_type == "classifier"
        return utils.Tags(
            estimator_type=self._estimator_type,
            target_tags=utils.TargetTags(required=True),
            classifier_tags=utils.ClassifierTags() if is_classifier else None,
            regressor_tags=None if is_classifier else utils.RegressorTags(),
            input_tags=utils.InputTags(allow_nan=True, sparse=True),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a weight file that `adaline apply` and `Model.load` read."""
        self._get_model().save(path)

    def _fit_model(self, X: ArrayLike, targets: ArrayLike, classes: list[str]) -> Self:
        names = get_column_names(X)
        settings = dict.fromkeys(["hidden", "epochs", "step_size", "weight_decay"]) | {"seed": 0} | self.get_params()
        if isinstance(settings["hidden"], numbers.Integral):
            settings["hidden"] = [settings["hidden"]]
        self.model_ = _train(self._kind, validate_features(X), targets, names, classes, settings)
        self.n_features_in_ = len(self.model_.input_names)
        self._column_names = names
        return self

    def _get_model(self) -> Model:
        if not hasattr(self, "model_"):
            error_type = get_sklearn_exception("NotFittedError", ValueError)
            raise error_type(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self.model_

    def _compute_outputs(self, X: ArrayLike) -> NDArray[np.float64]:
        model = self._get_model()
        if self._column_names and get_column_names(X) not in (None, self._column_names):
            raise ValueError(f"X must have the columns {self._column_names}, in that order")
        features = validate_features(X)
        if features.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {features.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return model.outputs(features)


class _Regressor(_Estimator):
    _estimator_type = "regressor"

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fits to `X` of shape (n_samples, n_features). A NaN in `X` is imputed with its column's mean."""
        return self._fit_model(X, convert_to_real(validate_target(y)), [])

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """Returns the predicted value for each row of `X`."""
        return self._compute_outputs(X)[:, 0]

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Returns the coefficient of determination, R² = 1 - MSE / var(y), which is at most 1."""
        target = convert_to_real(validate_target(y))
        mse = np.mean((target - self.predict(X)) ** 2)
        variance = np.var(target)
        return float(1 - mse / variance if variance else mse == 0)


class _Classifier(_Estimator):
    _estimator_type = "classifier"

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fits to `X` of shape (n_samples, n_features). A NaN in `X` is imputed with its column's mean."""
        classes, indices = encode_labels(validate_target(y))
        self._fit_model(X, indices, [str(label) for label in classes])
        self.classes_ = classes
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """Returns a score for each class, or with two classes one score that is positive for the second."""
        outputs = self._compute_outputs(X)
        if outputs.shape[1] > 2:
            return outputs
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs[:, 1] - outputs[:, 0]

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Returns the predicted label for each row of `X`."""
        scores = self.decision_function(X)
        return np.asarray(self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)])

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Returns the accuracy, from 0 to 1."""
        return float(np.mean(self.predict(X) == validate_target(y)))


class _Backprop(_Estimator):
    _kind = "backprop"

    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        *,
        epochs: int | None = None,
        step_size: float | None = None,
        weight_decay: float | None = None,
        seed: int = 0,
    ) -> None:
        self.hidden = hidden
        self.epochs = epochs
        self.step_size = step_size
        self.weight_decay = weight_decay
        self.seed = seed


class AdalineRegressor(_Regressor):
    """Linear regression with an intercept, by ordinary least squares."""

    _kind = "adaline"


class AdalineClassifier(_Classifier):
    """A one-versus-rest linear classifier, fitted by least squares to targets of ±1."""

    _kind = "adaline"


class BackpropRegressor(_Backprop, _Regressor):
    """A multilayer perceptron with tanh units and a linear output, trained by backpropagation.

    `hidden` is the number of units in each hidden layer, `epochs` the maximum number of passes over the data,
    `step_size` the learning rate and `weight_decay` the L2 penalty. `None` selects a value from the data.
    """


class BackpropClassifier(_Backprop, _Classifier):
    """A multilayer perceptron with tanh units and a softmax output. The parameters are `BackpropRegressor`'s."""

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Returns the probability of each class, in the order of `classes_`."""
        return self._compute_outputs(X)


class MadalineClassifier(_Classifier):
    """A multilayer network of threshold units, trained by Madaline Rule II.

    `hidden` is the number of units in each hidden layer, and `epochs` the maximum number of passes over the data.
    """

    _kind = "madaline"

    def __init__(self, hidden: int | Sequence[int] | None = None, *, epochs: int | None = None, seed: int = 0) -> None:
        self.hidden = hidden
        self.epochs = epochs
        self.seed = seed
