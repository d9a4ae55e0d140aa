"""Times every feature through the library, the command line and Python, and prints a Markdown table.

    pip install . soundfile && python benches/interfaces/interfaces.py MIC SPEAKER [FEATURE ...]

The two mono recordings are cut or repeated to each size. Times are CPU milliseconds, the best of a few runs.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import adaline
import numpy as np
import soundfile

# Seconds of audio, and rows of a table.
SIZES = {"small": (3, 1_000), "typical": (60, 100_000), "ten times": (600, 1_000_000)}
COMMANDS = {
    "cancel --streaming": "cancel mic.wav speaker.wav --streaming -o out.wav",
    "cancel": "cancel mic.wav speaker.wav -o out.wav",
    "crosstalk": "crosstalk mic.wav speaker.wav -o out.wav other.wav",
    "nlms, 256 taps": "reproduce speaker.wav wet.wav --rule nlms --taps 256 --delay 0 -o out.wav",
    "block, 4096 taps": "reproduce speaker.wav wet.wav --rule block --taps 4096 --delay 0 -o out.wav",
    "predict": "predict mic.wav -o out.wav",
    "predict --residual": "predict mic.wav --residual -o out.wav",
    "predict --continue": "predict mic.wav --continue 2 -o out.wav",
    "reproduce": "reproduce speaker.wav wet.wav --save room.filter -o out.wav",
    "apply a filter": "apply room.filter speaker.wav -o out.wav",
    "beamform": "beamform array.wav --line 0.04 -o out.wav",
    "train adaline": "train rows.csv --model adaline -o adaline.model",
    "train backprop": "train rows.csv -o backprop.model",
    "train madaline": "train rows.csv --model madaline -o madaline.model",
    "apply a model": "apply backprop.model rows.csv -o out.csv",
}


def build_programs() -> dict[str, str]:
    """Builds the binary and the benchmark, and returns the path of each."""
    command = ["cargo", "build", "--release", "--bin=adaline", "--bench=interfaces", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(command, cwd=Path(__file__).parent).splitlines())
    return {message["target"]["name"]: message["executable"] for message in messages if message.get("executable")}


def make_inputs(directory: Path, microphone: str, speaker: str, seconds: int, rows: int) -> None:
    random, rate = np.random.default_rng(1), soundfile.info(microphone).samplerate
    capture, render = (np.resize(soundfile.read(path)[0], seconds * rate) for path in (microphone, speaker))
    impulse_response = 0.03 * random.standard_normal(rate // 5) * np.exp(-35 * np.arange(rate // 5) / rate)
    wet = np.fft.irfft(np.fft.rfft(render) * np.fft.rfft(impulse_response, len(render)))
    wet += 1e-4 * random.standard_normal(len(wet))
    array = np.stack([np.roll(capture, n) + np.roll(render, -n) for n in range(4)], axis=1) / 2
    for name, samples in {"mic": capture, "speaker": render, "wet": wet, "array": array}.items():
        soundfile.write(directory / f"{name}.wav", samples, rate)
    inputs = random.standard_normal((rows, 10))
    classes = inputs[:, 0] * inputs[:, 1] + inputs[:, 2] + 0.3 * random.standard_normal(rows) > 0
    np.save(directory / "rows.npy", inputs)
    np.save(directory / "classes.npy", classes)
    np.savetxt(directory / "rows.csv", np.column_stack([inputs, classes]), "%.6g", ",")


def measure_python_seconds(feature: str, directory: Path) -> float | None:
    (capture, rate), (render, _), (wet, _) = (
        soundfile.read(directory / f"{name}.wav", dtype="float32") for name in ("mic", "speaker", "wet")
    )
    rows, classes = np.load(directory / "rows.npy"), np.load(directory / "classes.npy")
    calls: dict[str, Callable[[], object]] = {
        "cancel --streaming": lambda: adaline.cancel(capture, render, rate, streaming=True),
        "cancel": lambda: adaline.cancel(capture, render, rate),
        "crosstalk": lambda: adaline.crosstalk([capture, render], rate),
        "nlms, 256 taps": lambda: adaline.AdaptiveFilter(256).process(render, wet),
        "block, 4096 taps": lambda: adaline.AdaptiveFilter(4096, "block").process(render, wet),
        "predict": lambda: adaline.Predictor().process(capture),
        "predict --residual": lambda: adaline.remove_tones(capture, rate),
        "reproduce": lambda: adaline.reproduce(render, wet, rate),
        "train adaline": lambda: adaline.AdalineClassifier().fit(rows, classes),
        "train backprop": lambda: adaline.BackpropClassifier().fit(rows, classes),
        "train madaline": lambda: adaline.MadalineClassifier().fit(rows, classes),
        "apply a filter": lambda: adaline.SavedFilter.load(directory / "room.filter").apply(render),
        "apply a model": lambda: adaline.Model.load(directory / "backprop.model").outputs(rows),
    }
    if feature not in calls:
        return None
    start = time.process_time()
    calls[feature]()
    return time.process_time() - start


def read_reported_seconds(*command: str | Path) -> float | None:
    seconds: float | None = json.loads(subprocess.check_output(command))
    return seconds


def measure_command_seconds(program: str, feature: str, directory: Path) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([program, *COMMANDS[feature].split()], cwd=directory, check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def format_best_time(run: Callable[[], float | None]) -> str:
    first = run()
    if first is None:
        return ""
    milliseconds = 1000 * min([first, *(run() or first for _ in range(2 if first < 0.5 else 0))])
    return f"{milliseconds:,.0f}" if milliseconds >= 10 else f"{milliseconds:.1f}"


def main(microphone: str, speaker: str, *features: str) -> None:
    # NumPy's idle threads would spin, and count as Python's CPU.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    programs = build_programs()
    print("| Library / command / Python | " + " | ".join(SIZES) + " |")
    print("|---" * (1 + len(SIZES)) + "|")
    with tempfile.TemporaryDirectory() as root:
        for size, amounts in SIZES.items():
            Path(root, size).mkdir()
            make_inputs(Path(root, size), microphone, speaker, *amounts)
        for feature in features or COMMANDS:
            cells = []
            for size in SIZES:
                directory = Path(root, size)
                runs: list[Callable[[], float | None]] = [
                    partial(read_reported_seconds, programs["interfaces"], feature, directory),
                    partial(measure_command_seconds, programs["adaline"], feature, directory),
                    partial(read_reported_seconds, sys.executable, __file__, "--python", feature, directory),
                ]
                cells.append(" / ".join(filter(None, map(format_best_time, runs))))
            print(f"| `{feature}` | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    elif sys.argv[1] == "--python":
        # Each run has a process of its own, as the library's and the command's have.
        print(json.dumps(measure_python_seconds(sys.argv[2], Path(sys.argv[3]))))
    else:
        main(*sys.argv[1:])
