"""Adaptive noise cancellation: the primary input is binary data plus filtered noise, and the reference is that noise.

The error is the estimate of the signal. The signal is also the minimum error, so the residual noise is the excess MSE,
and the output SNR is the inverse of the misadjustment: about 2 / (mu L) for LMS with L taps and a reference of
unit variance.
"""

import adaline
import numpy as np

NOISE_PATH = [1.5, -1.0, 0.6, 0.3, -0.2]
TAP_COUNT = 16
STEP_SIZE = 0.001
SAMPLE_COUNT = 100_000


def main() -> None:
    rng = np.random.default_rng(1)
    signal = rng.choice([-1.0, 1.0], SAMPLE_COUNT)
    reference = rng.standard_normal(SAMPLE_COUNT)
    noise = np.convolve(reference, NOISE_PATH)[:SAMPLE_COUNT]
    primary = signal + noise

    lms = adaline.AdaptiveFilter(TAP_COUNT, "lms", step_size=STEP_SIZE)
    estimate = primary - lms.process(reference, primary)

    residual = (estimate - signal)[20_000:]
    input_snr_db = 10 * np.log10(np.var(signal) / np.var(noise))
    output_snr_db = 10 * np.log10(np.var(signal) / np.mean(residual**2))
    expected_db = 10 * np.log10(2 / (STEP_SIZE * TAP_COUNT))
    print(
        f"SNR: {input_snr_db:.1f} dB at the input, {output_snr_db:.1f} dB at the output, theory: {expected_db:.1f} dB"
    )
    assert abs(output_snr_db - expected_db) < 0.5


if __name__ == "__main__":
    main()
