import re
import wave
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def enter_repository_root(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.fixture(scope="session")
def call():
    """The sample call's capture, render and near-end signals. The first 5 s are far-end single talk."""

    def read_sample(name):
        with wave.open(str(ROOT / "samples" / f"{name}.wav")) as file:
            return np.frombuffer(file.readframes(file.getnframes()), np.int16)

    return read_sample("mic"), read_sample("speaker"), read_sample("voice")


@pytest.fixture(scope="session")
def read_examples():
    """Returns the Python code blocks of a page of the docs."""
    return lambda page: re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
