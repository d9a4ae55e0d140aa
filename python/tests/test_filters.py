import copy
import pickle

import adaline
import numpy as np
import pytest

TAPS = np.array([0.5, -0.3, 0.0, 0.2])
INPUT = np.random.default_rng(1).standard_normal(20_000)
DESIRED = np.convolve(INPUT, TAPS)[: len(INPUT)]


all_rules = pytest.mark.parametrize(
    ("rule", "settings"),
    [
        ("nlms", {}),
        ("lms", {"step_size": 0.01}),
        ("leaky", {"step_size": 0.01, "leak": 1e-6}),
        ("sign", {"step_size": 5e-4}),
        ("sign-sign", {"step_size": 5e-4}),
        ("proportionate", {}),
        ("affine", {"order": 2}),
        ("rls", {"forgetting": 0.999, "regularization": 0.01}),
        ("block", {}),
    ],
)


@all_rules
def test_each_rule_identifies_the_system(rule, settings):
    fir = adaline.AdaptiveFilter(4, rule, **settings)
    output = fir.process(INPUT, DESIRED)
    assert fir.taps == pytest.approx(TAPS, abs=0.01)
    assert output[-100:] == pytest.approx(DESIRED[-100:], abs=0.03)


@pytest.mark.parametrize("dtype", ["float32", np.float64, np.complex64, complex])
def test_the_dtype_sets_the_precision(dtype):
    rotation = 1j if np.dtype(dtype).kind == "c" else 1
    fir = adaline.AdaptiveFilter(4, dtype=dtype)
    assert fir.process(INPUT, rotation * DESIRED).dtype == dtype
    assert fir.taps == pytest.approx(rotation * TAPS, abs=10 * float(np.finfo(dtype).eps))


def test_an_adaline_follows_the_lms_equation():
    combiner = adaline.Adaline(2, "lms", step_size=0.25, dtype=float)
    assert list(combiner.process([[1, 0], [1, 1]], [2, 1])) == [0, 0.5]
    assert list(combiner.weights) == [0.625, 0.125]


def test_divergence_raises_and_the_stable_step_size_converges():
    with pytest.raises(adaline.DivergedError, match="is stable"):
        adaline.AdaptiveFilter(4, "lms", step_size=2).process(INPUT, DESIRED)
    fir = adaline.AdaptiveFilter(4, "lms", step_size=adaline.stable_step_size(INPUT, 4))
    fir.process(INPUT, DESIRED)
    assert fir.taps == pytest.approx(TAPS, abs=1e-5)


def test_a_tone_is_predicted_and_noise_is_not():
    tone = np.sin(0.1 * np.arange(4000))
    assert adaline.Predictor(ahead=5).process(tone)[1000:] == pytest.approx(tone[1000:], abs=0.01)
    assert np.std(INPUT - adaline.Predictor().process(INPUT)) > 0.98


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: adaline.AdaptiveFilter(0), ValueError, "number of taps"),
        (lambda: adaline.AdaptiveFilter(4, "magic"), ValueError, "rule: .*magic.*nlms"),
        (lambda: adaline.AdaptiveFilter(4, "lms"), ValueError, "needs a step size"),
        (lambda: adaline.AdaptiveFilter(4, leak=0.1), ValueError, "a leak does not apply"),
        (lambda: adaline.AdaptiveFilter(4, mu=0.1), TypeError, "mu"),
        (lambda: adaline.AdaptiveFilter(4, dtype=int), ValueError, "dtype is int"),
        (lambda: adaline.AdaptiveFilter(4, "block", dtype=float), ValueError, "float32"),
        (lambda: adaline.AdaptiveFilter(4).process([1, 2], [1]), ValueError, "equal lengths"),
        (lambda: adaline.AdaptiveFilter(4).process([[1]], [1]), ValueError, "1-dimensional"),
        (lambda: adaline.AdaptiveFilter(4).process([1j], [1]), TypeError, "complex"),
        (lambda: adaline.Adaline(2).process([[1, 2, 3]], [1]), ValueError, "3 inputs"),
        (lambda: adaline.Adaline(2).process([[1, 2]], [1, 2]), ValueError, "not 1 and 2"),
        (lambda: adaline.Predictor(0), ValueError, "ahead"),
        (lambda: adaline.Predictor(rule="block"), ValueError, "block rule"),
        (lambda: adaline.AdaptiveFilter(4, "rls", forgetting=0), ValueError, "forgetting factor"),
        (lambda: adaline.AdaptiveFilter(4, weights=[1, 2]), ValueError, "2 values, expected 4"),
        (lambda: adaline.AdaptiveFilter(2, weights=[1, np.nan]), ValueError, "weight 1 is NaN"),
        (lambda: setattr(adaline.Adaline(2), "weights", [1]), ValueError, "expected 2"),
        (lambda: adaline.Adaline(1).process_with_history([[1]], [1], 0), ValueError, "interval"),
        (lambda: adaline.Adaline(1).__setstate__((b"damaged", False)), ValueError, "invalid filter state"),
    ],
)
def test_invalid_argument_error_names_the_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


@all_rules
def test_a_pickled_filter_continues_exactly_and_resets_to_its_initial_weights(rule, settings):
    original = adaline.AdaptiveFilter(4, rule, weights=[1, 0, 0, -1], **settings)
    first_output = original.process(INPUT[:50], DESIRED[:50])
    restored = pickle.loads(pickle.dumps(original))
    expected = original.process(INPUT[50:99], DESIRED[50:99])
    assert np.array_equal(restored.process(INPUT[50:99], DESIRED[50:99]), expected)
    restored.reset()
    assert restored.weights == pytest.approx([1, 0, 0, -1], abs=1e-6)
    assert np.array_equal(restored.process(INPUT[:50], DESIRED[:50]), first_output)


@all_rules
def test_assigned_weights_do_not_adapt_while_frozen(rule, settings):
    fir = adaline.AdaptiveFilter(4, rule, **settings)
    fir.taps = TAPS
    assert fir.process(INPUT[:100]) == pytest.approx(DESIRED[:100], abs=1e-5) and not fir.frozen
    fir.frozen = True
    assert fir.process(INPUT[100:], -DESIRED[100:]) == pytest.approx(DESIRED[100:], abs=1e-5)
    assert copy.deepcopy(fir).frozen
    fir.frozen = False
    fir.process(INPUT, -DESIRED)
    assert fir.weights == pytest.approx(-TAPS, abs=0.05)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_single_samples_and_the_history_follow_the_lms_recursion(dtype):
    desired = DESIRED[:40] * (1j if dtype == np.complex128 else 1)
    regressors = np.lib.stride_tricks.sliding_window_view(np.pad(INPUT[:40], (3, 0)), 4)[:, ::-1]
    expected = np.zeros((41, 4), dtype)
    for n, regressor in enumerate(regressors):
        expected[n + 1] = expected[n] + 0.1 * (desired[n] - expected[n] @ regressor) * regressor
    for filter_type, inputs in (adaline.AdaptiveFilter, INPUT[:40]), (adaline.Adaline, regressors):
        lms = filter_type(4, "lms", step_size=0.1, dtype=dtype)
        output, history = lms.process_with_history(inputs, desired)
        assert history == pytest.approx(expected[:-1])
        lms.reset()
        assert lms.process_with_history(inputs, desired, interval=7)[1] == pytest.approx(expected[:-1:7])
        lms.reset()
        assert [lms.adapt(x, d) for x, d in zip(inputs, desired)] == pytest.approx(output)
        assert pickle.loads(pickle.dumps(lms)).weights == pytest.approx(expected[-1])


def test_a_predictor_is_resumed_after_pickling_one_sample_at_a_time():
    predictor = adaline.Predictor(2, 3, "nlms", weights=[0.5, 0, 0], step_size=0.1)
    assert list(predictor.ar_coefficients) == [0, 0.5, 0, 0]
    expected, history = predictor.process_with_history(DESIRED[:100], interval=60)
    predictor.reset()
    predictor.process(DESIRED[:60])
    restored = pickle.loads(pickle.dumps(predictor))
    assert np.array_equal(restored.weights, history[1])
    assert np.array_equal([restored.adapt(sample) for sample in DESIRED[60:100]], expected[60:])


def test_pickles_of_the_first_state_format_continue_where_they_were_saved():
    signal = np.sin(np.arange(300) ** 2 / 7)
    desired = np.roll(signal, 1)
    with open("tests/fixtures/filters-v1.pickle", "rb") as file:
        filters, predictor = pickle.load(file)
    for rule, restored in zip(["nlms", "affine", "rls", "block"], filters, strict=True):
        expected = adaline.AdaptiveFilter(3, rule, weights=[1, 0, 0]).process(signal, desired)
        assert restored.process(signal[100:], desired[100:]) == pytest.approx(expected[100:], abs=1e-4)
    expected = adaline.Predictor(2, 3).process(signal)
    assert predictor.process(signal[100:]) == pytest.approx(expected[100:], abs=1e-4)
