import csv
from pathlib import Path

import adaline
import numpy as np
import pytest

FIXTURES = Path("tests/fixtures")


@pytest.mark.parametrize("kind", ["adaline", "backprop", "madaline"])
def test_a_trained_model_classifies_new_rows(kind):
    model = adaline.Model.load(FIXTURES / f"trees-v1.{kind}")
    with open("samples/tables/new-trees.csv") as table:
        trees = [tree | {f"soil={tree['soil']}": 1} for tree in csv.DictReader(table)]
    inputs = [[float(tree.get(name, 0)) for name in model.input_names] for tree in trees]
    assert model.kind == kind
    assert list(model.predict(inputs)) == ["oak", "pine", "silver birch"]
    assert model.outputs(inputs).shape == (3, len(model.classes))
    with pytest.raises(ValueError, match="the data has 2"):
        model.predict([[1, 2]])
    with pytest.raises(ValueError, match="row 0 .* NaN"):
        model.predict([[np.nan] * len(model.input_names)])


def test_a_saved_filter_convolves_after_its_delay():
    saved = adaline.SavedFilter.load(FIXTURES / "fir-v1.adaline")
    signal = np.random.default_rng(1).standard_normal(3000)
    delay = saved.delays[0]
    expected = np.roll(np.convolve(np.pad(signal, (0, abs(delay))), saved.taps[0]), delay)[:3000]
    assert saved.apply(signal) == pytest.approx(expected, abs=1e-5)
    assert expected.std() > 0.1
    with pytest.raises(ValueError, match="channel"):
        saved.apply(signal, channel=9)


def test_a_missing_file_or_one_of_another_kind_raises_with_its_path():
    with pytest.raises(OSError, match="absent.model"):
        adaline.Model.load("absent.model")
    with pytest.raises(OSError, match="fir-v1.adaline.*fir"):
        adaline.Model.load(FIXTURES / "fir-v1.adaline")
