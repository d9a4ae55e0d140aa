"""System identification by LMS: the ensemble-averaged learning curve, beside the curve that theory predicts.

For white Gaussian input of unit variance, the squared weight error K obeys
K(n + 1) = (1 - 2 mu + (L + 2) mu^2) K(n) + L mu^2 Jmin, and the MSE is J(n) = Jmin + K(n).
"""

import adaline
import numpy as np

SYSTEM = np.array([0.8, -0.5, 0.3, 0.2, -0.1, 0.05, 0.02, -0.01])
STEP_SIZE = 0.01
NOISE_VARIANCE = 1e-3
SAMPLE_COUNT = 1000
RUN_COUNT = 200


def main() -> None:
    rng = np.random.default_rng(1)
    tap_count = len(SYSTEM)
    lms = adaline.AdaptiveFilter(tap_count, "lms", step_size=STEP_SIZE, dtype=np.float64)
    measured = np.zeros(SAMPLE_COUNT)
    for _ in range(RUN_COUNT):
        x = rng.standard_normal(tap_count - 1 + SAMPLE_COUNT)
        d = np.convolve(x, SYSTEM, "valid") + np.sqrt(NOISE_VARIANCE) * rng.standard_normal(SAMPLE_COUNT)
        lms.reset()
        lms.process(x[: tap_count - 1])  # Fills the delay line without adapting.
        measured += (d - lms.process(x[tap_count - 1 :], d)) ** 2 / RUN_COUNT

    decay = 1 - 2 * STEP_SIZE + (tap_count + 2) * STEP_SIZE**2
    excess_mse = tap_count * STEP_SIZE**2 * NOISE_VARIANCE / (1 - decay)
    expected = NOISE_VARIANCE + excess_mse + (SYSTEM @ SYSTEM - excess_mse) * decay ** np.arange(SAMPLE_COUNT)

    print("samples  MSE, dB  theory")
    for start in range(0, SAMPLE_COUNT, 100):
        measured_db = 10 * np.log10(measured[start : start + 100].mean())
        expected_db = 10 * np.log10(expected[start : start + 100].mean())
        print(f"{start:7}{measured_db:9.1f}{expected_db:8.1f}")
        assert abs(measured_db - expected_db) < 1
    assert np.allclose(lms.weights, SYSTEM, atol=0.01)


if __name__ == "__main__":
    main()
