"""Times `adaline train` and `apply` beside scikit-learn, and checks least squares against numpy.

    cargo build --release && python benches/trainers.py [digits] [numpy] [growth]

Needs numpy and scikit-learn. Times are CPU seconds on one thread. Adaline's cover the whole process, reading
the table and saving the model; scikit-learn's cover `fit` alone.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

ADALINE = os.environ.get("ADALINE", str(Path(__file__).parent.parent / "target/release/adaline"))
Array = NDArray[np.float64]


def run_adaline(*arguments: str | Path) -> tuple[str, float]:
    """The command's output, and its CPU time."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.run([ADALINE, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout
    return output, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def save_table(path: Path, inputs: Array, target: Array, digits: int = 17) -> Path:
    header = ",".join([f"x{column}" for column in range(inputs.shape[1])] + ["y"])
    np.savetxt(path, np.column_stack([inputs, target]), f"%.{digits}g", ",", header=header, comments="")
    return path


def compare_digits(directory: Path) -> None:
    """Ten stratified splits, with a quarter of the rows held out. Both sides use their defaults."""
    results: dict[str, list[tuple[float, float]]] = {}
    images, labels = load_digits(return_X_y=True)
    for seed in range(10):
        train_x, test_x, train_y, test_y = train_test_split(images, labels, stratify=labels, random_state=seed)
        table, test = (
            save_table(directory / "train.csv", train_x, train_y),
            save_table(directory / "test.csv", test_x, test_y),
        )
        for model in ["backprop", "madaline", "adaline"]:
            seconds = min(run_adaline("train", table, "--model", model, "-o", directory / "model")[1] for _ in range(3))
            predicted = [
                int(line.split(",")[-1]) for line in run_adaline("apply", directory / "model", test)[0].splitlines()[1:]
            ]
            results.setdefault(model, []).append((float(np.mean(predicted == test_y)), seconds))
        standard = StandardScaler().fit(train_x).transform
        for name, prepare in [
            ("MLPClassifier", np.asarray),
            ("MLPClassifier, standardised", standard),
            ("MLPClassifier, standardised float32", lambda rows: standard(rows).astype(np.float32)),  # noqa: B023
        ]:
            times = []
            for _ in range(3):
                peer, rows, start = MLPClassifier(random_state=seed), prepare(train_x), time.process_time()
                peer.fit(rows, train_y)
                times.append(time.process_time() - start)
            results.setdefault(name, []).append((peer.score(prepare(test_x), test_y), min(times)))
    for name, runs in results.items():
        accuracy, seconds = np.mean(runs, axis=0)
        print(f"digits  {name:36} {accuracy:.2%} correct  {seconds:.3f} s")


def compare_lstsq(directory: Path) -> None:
    """Random rank-deficient problems, some with more columns than rows."""
    rng, max_error = np.random.default_rng(1), 0.0
    for _ in range(100):
        rows, columns = rng.integers(5, 60), rng.integers(3, 20)
        rank = rng.integers(1, columns)
        inputs = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns)) + rng.normal(size=columns)
        target = rng.normal(size=rows)
        table = save_table(directory / "deficient.csv", inputs, target)
        report = run_adaline("train", table, "--model", "adaline", "-o", directory / "model")[0]
        assert "linearly dependent" in report
        actual = np.array([float(line.split()[-1]) for line in report.splitlines() if line.startswith("  ")])
        expected = np.linalg.lstsq(np.column_stack([inputs, np.ones(rows)]), target, rcond=None)[0]
        max_error = max(max_error, float(np.linalg.norm(actual - expected) / np.linalg.norm(expected)))
    print(f"numpy   largest relative difference in the weights: {max_error:.1e}")


def measure_growth(directory: Path) -> None:
    """Ten inputs of different scales, and two classes with a curved, noisy boundary."""
    rng = np.random.default_rng(2)
    inputs = rng.normal(size=(1_000_000, 10))
    classes = np.heaviside(inputs[:, 0] * inputs[:, 1] + inputs[:, 2] + 0.3 * rng.normal(size=len(inputs)), 0)
    inputs *= 10.0 ** np.arange(-4, 6)
    tables = [save_table(directory / f"{rows}.csv", inputs[:rows], classes[:rows], 6) for rows in (100_000, 1_000_000)]
    for model in ["adaline", "backprop", "madaline"]:
        for step in ["train", "apply"]:
            seconds = []
            for table in tables:
                saved = table.with_suffix(".model")
                train: list[str | Path] = ["train", table, "--model", model, "-o", saved]
                command = train if step == "train" else ["apply", saved, table]
                seconds.append(min(run_adaline(*command)[1] for _ in range(3)))
            print(f"growth  {step} {model:9} {seconds[0]:.3f} s  {seconds[1]:.3f} s  x{seconds[1] / seconds[0]:.1f}")


def main() -> None:
    warnings.simplefilter("ignore")
    parts = {"digits": compare_digits, "numpy": compare_lstsq, "growth": measure_growth}
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name](Path(directory))


if __name__ == "__main__":
    main()
