"""Linear prediction of the AR(2) process x(n) = a1 x(n-1) + a2 x(n-2) + v(n).

The optimal predictor has the weights a1 and a2. Its error is v(n), and its prediction gain is
var(x) / var(v) = (1 - a2) / ((1 + a2) ((1 - a2)^2 - a1^2)).
"""

import adaline
import numpy as np

A1 = 1.6
A2 = -0.8


def main() -> None:
    x = np.random.default_rng(1).standard_normal(50_000)
    for n in range(2, len(x)):
        x[n] += A1 * x[n - 1] + A2 * x[n - 2]

    predictor = adaline.Predictor(ahead=1, taps=2, forgetting=1.0)
    error = x - predictor.process(x)

    gain_db = 10 * np.log10(np.var(x) / np.mean(error[100:] ** 2))
    expected_db = 10 * np.log10((1 - A2) / ((1 + A2) * ((1 - A2) ** 2 - A1**2)))
    print(f"AR coefficients: {predictor.ar_coefficients}, theory: {A1}, {A2}")
    print(f"Prediction gain: {gain_db:.2f} dB, theory: {expected_db:.2f} dB")
    assert np.allclose(predictor.ar_coefficients, [A1, A2], atol=0.02)
    assert abs(gain_db - expected_db) < 0.3


if __name__ == "__main__":
    main()
