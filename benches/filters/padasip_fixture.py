"""Writes tests/fixtures/padasip.json: padasip's final weights for each rule, which tests/adapt.rs compares with."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from padasip import filters

TAPS = 11
SAMPLES = 120


def create_regressors(signal: NDArray[np.float64], tap_count: int) -> NDArray[np.float64]:
    return np.lib.stride_tricks.sliding_window_view(np.pad(signal, (tap_count - 1, 0)), tap_count)[:, ::-1]


def main() -> None:
    rng = np.random.default_rng(1)
    signal = np.round(np.convolve(rng.standard_normal(SAMPLES), [1, 0.5])[:SAMPLES], 3)
    desired = np.round(np.convolve(signal, rng.standard_normal(8))[:SAMPLES] + 0.1 * rng.standard_normal(SAMPLES), 3)
    models = {
        "lms": filters.FilterLMS(TAPS, mu=0.02, w="zeros"),
        "normalized": filters.FilterNLMS(TAPS, mu=0.5, eps=0.01, w="zeros"),
        "sign-sign": filters.FilterSSLMS(TAPS, mu=0.02, w="zeros"),
        "affine": filters.FilterAP(TAPS, order=5, mu=0.5, ifc=0.01, w="zeros"),
        "rls": filters.FilterRLS(TAPS, mu=0.98, eps=0.01, w="zeros"),
    }
    fixture = {"input": signal.tolist(), "desired": desired.tolist()}
    for name, model in models.items():
        model.run(desired, create_regressors(signal, TAPS))
        fixture[name] = model.w.tolist()
    # An aperiodic input of ten times the length, for a filter that is longer than the RLS memory.
    indices = np.arange(10 * SAMPLES)
    long_input = signal[indices % SAMPLES] + signal[indices * indices // 7 % 113]
    model = filters.FilterRLS(128, mu=0.99, eps=0.01, w="zeros")
    model.run(np.tile(desired, 10), create_regressors(long_input, 128))
    fixture["rls-128"] = model.w.tolist()
    Path("tests/fixtures/padasip.json").write_text(json.dumps(fixture) + "\n")


if __name__ == "__main__":
    main()
