"""The estimators, alone and inside scikit-learn, and the functions on complete signals."""

import pickle
import subprocess
import sys

import adaline
import numpy as np
import pytest
from sklearn import datasets, linear_model, metrics, model_selection, pipeline, preprocessing
from sklearn.utils.estimator_checks import check_estimator


@pytest.mark.parametrize(
    "estimator_type", [adaline.AdalineClassifier, adaline.BackpropClassifier, adaline.MadalineClassifier]
)
def test_classifiers_work_in_pipelines_and_cross_validation(estimator_type):
    wine = datasets.load_wine()
    steps = pipeline.make_pipeline(preprocessing.StandardScaler(), estimator_type())
    assert model_selection.cross_val_score(steps, wine.data, wine.target_names[wine.target]).mean() > 0.9


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
@pytest.mark.parametrize(
    "estimator",
    [
        adaline.AdalineRegressor(),
        adaline.AdalineClassifier(),
        adaline.BackpropRegressor(epochs=100),
        adaline.BackpropClassifier(epochs=100),
        adaline.MadalineClassifier(epochs=10),
    ],
    ids=repr,
)
def test_estimators_pass_the_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert {result["check_name"] for result in results if result["status"] != "passed"} <= {"check_array_api_input"}


def test_numpy_integers_are_accepted_as_parameters():
    X = np.random.default_rng(1).uniform(-2, 2, (50, 1))
    expected = adaline.BackpropRegressor(4, epochs=5).fit(X, X[:, 0]).predict(X)
    for hidden in np.int64(4), np.array([4]):
        model = adaline.BackpropRegressor(hidden, epochs=np.int64(5)).fit(X, X[:, 0])
        assert np.array_equal(model.predict(X), expected) and "hidden=" in repr(model)


def test_an_adaline_is_linear_regression():
    X, y = datasets.load_diabetes(return_X_y=True)
    model = adaline.AdalineRegressor().fit(X, y)
    reference = linear_model.LinearRegression().fit(X, y)
    assert np.allclose(model.predict(X), reference.predict(X))
    assert model.score(X, y) == pytest.approx(reference.score(X, y))


def test_a_grid_search_sets_parameters():
    X = np.random.default_rng(1).uniform(-2, 2, (300, 1))
    search = model_selection.GridSearchCV(adaline.BackpropRegressor(), {"hidden": [(), 16]}, cv=2).fit(X, X[:, 0] ** 2)
    assert repr(search.best_estimator_) == "BackpropRegressor(hidden=16)" and search.best_score_ > 0.95


def test_probabilities_agree_with_predictions_after_pickling():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = pickle.loads(pickle.dumps(adaline.BackpropClassifier().fit(X, y)))
    probabilities = model.predict_proba(X)
    assert (
        np.allclose(probabilities.sum(axis=1), 1, atol=1e-5)
        and (probabilities.argmax(axis=1) == model.predict(X)).all()
    )
    assert metrics.roc_auc_score(y, model.decision_function(X)) > 0.99


def test_scikit_learn_is_not_needed():
    script = (
        "import adaline, sys; adaline.AdalineRegressor().fit([[1], [2]], [1, 2]); assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_model_with_column_names_and_missing_values_is_read_by_the_command(tmp_path):
    iris = datasets.load_iris(as_frame=True)
    X = iris.data.copy()
    y = iris.target_names[iris.target]
    X.iloc[::30, 1] = np.nan
    model = adaline.BackpropClassifier().fit(X, y)
    model.save(tmp_path / "iris.model")
    X[X.columns[::-1]].to_csv(tmp_path / "new.csv", index=False)
    command = ["target/debug/adaline", "apply", tmp_path / "iris.model", tmp_path / "new.csv"]
    rows = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[1:]
    assert [row.split(",")[-1] for row in rows] == list(model.predict(X))
    with pytest.raises(ValueError, match="in that order"):
        model.predict(X[X.columns[::-1]])


def test_two_inputs_are_reproduced_and_saved(tmp_path):
    inputs = np.random.default_rng(2).standard_normal((5000, 2))
    target = 7 + inputs[:, 0] + np.convolve(inputs[:, 1], [0, 0.5, 0.25])[:5000]
    output, system, match_db = adaline.reproduce(inputs, target)
    system.save(tmp_path / "two.filter")
    assert match_db > 50 and np.allclose(output, target, atol=0.05)
    assert np.allclose(adaline.SavedFilter.load(tmp_path / "two.filter").apply(inputs), output, atol=1e-4)


def test_hum_is_removed():
    signal = np.random.default_rng(3).standard_normal(40_000)
    hum = np.sin(2 * np.pi * 50.03 * np.arange(40_000) / 4000)
    assert np.std(adaline.remove_tones(signal + hum, 4000) - signal) < 0.05
