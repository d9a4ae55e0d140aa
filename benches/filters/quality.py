"""Measures `adaline reproduce`, `predict --residual` and `beamform` on real speech.

Usage: quality.py ADALINE SPEECH_DIRECTORY, where the directory has twenty 16 kHz recordings of at least 14 s.
Needs `pip install pyroomacoustics soundfile`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyroomacoustics
import soundfile
from numpy.typing import NDArray
from scipy.signal import fftconvolve, lfilter

Signal = NDArray[np.float64]

RATE = 16000
LENGTH = 14 * RATE
ROOM_M = [6, 5, 2.8]
CENTRE_M = np.array([3.1, 1.9, 1.2])
ARRAYS = {
    "4, as a Kinect": [(x, 0.0) for x in (-0.113, 0.036, 0.076, 0.113)],
    "6 on a 10 cm circle": [(0.05 * np.cos(angle), 0.05 * np.sin(angle)) for angle in np.arange(6) * np.pi / 3],
    "8 on a 28 cm line": [(0.04 * (index - 3.5), 0.0) for index in range(8)],
}


def ratio_db(a: Signal, b: Signal) -> float:
    return float(10 * np.log10(np.sum(a**2) / np.sum(b**2)))


def normalize_level(signal: Signal) -> Signal:
    return np.asarray(0.05 * signal / signal.std())


def run_command(command: str, inputs: list[Signal], *options: str, subtype: str = "FLOAT") -> tuple[Signal, Any]:
    """Returns the audio output (`-o`, or `--impulse` if that is the last option) and the JSON report."""
    with tempfile.TemporaryDirectory() as directory:
        names = [f"{directory}/{index}.wav" for index in range(len(inputs))]
        for name, signal in zip(names, inputs, strict=True):
            soundfile.write(name, signal.T, RATE, subtype)
        output = [] if "--impulse" in options else ["-o"]
        arguments = [sys.argv[1], command, *names, "--json", *options, *output, f"{directory}/out.wav"]
        report = json.loads(subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout)
        return soundfile.read(f"{directory}/out.wav")[0], report


def measure_identification(utterances: list[Signal], rng: np.random.Generator) -> None:
    matches = []
    tap_matches = []
    for voice in utterances:
        voice = np.round(voice[: 7 * RATE] * 32768) / 32768
        taps = normalize_level(rng.standard_normal(200))
        target = fftconvolve(voice, taps)[: voice.size]
        estimate, report = run_command("reproduce", [voice, target], "--impulse", subtype="PCM_16")
        true_taps = np.pad(taps, (-report["impulse_start_samples"], estimate.size))[: estimate.size]
        matches.append(report["channels"][0]["match_db"])
        tap_matches.append(ratio_db(true_taps, true_taps - estimate))
    print("200 taps from 7 s, copy:", np.sort(matches).round(1), "taps:", np.sort(tap_matches).round(1))


def measure_tone_removal(utterances: list[Signal]) -> None:
    phase_per_hz = 2 * np.pi * np.arange(LENGTH) / RATE
    mains = 50.03 * phase_per_hz + 0.02 * 7 * np.sin(
        phase_per_hz / 7
    )  # frequency deviation of 0.02 Hz, with a period of 7 s
    hum = normalize_level(np.sum([np.sin(k * (mains + k)) for k in range(1, 10)], axis=0))
    for name, tones in ("hum", hum), ("whistle", normalize_level(np.sin(1234.5 * phase_per_hz))), ("none", 0 * hum):
        errors = (run_command("predict", [voice + tones], "--residual")[0] - voice for voice in utterances)
        print(name, np.sort([ratio_db(voice, error) for voice, error in zip(utterances, errors)]).round(1))


def simulate_responses(positions: list[tuple[float, float]], decay_s: float) -> Any:
    """Returns, for each microphone, the impulse responses of the talker at 70 degrees and the interferer at 130."""
    absorption, order = pyroomacoustics.inverse_sabine(decay_s, ROOM_M)
    room = pyroomacoustics.ShoeBox(ROOM_M, fs=RATE, materials=pyroomacoustics.Material(absorption), max_order=order)
    for angle, distance in (np.radians(70), 1.2), (np.radians(130), 1.5):
        room.add_source(CENTRE_M + distance * np.array([np.cos(angle), np.sin(angle), 0]))
    room.add_microphone_array((np.pad(positions, ((0, 0), (0, 1))) + CENTRE_M).T)
    room.compute_rir()
    return room.rir


def separate_outputs(talker: Signal, interference: Signal, *options: str) -> tuple[Signal, Signal]:
    """Returns the output due to each source, by the phase inversion method."""
    plus, minus = (run_command("beamform", [talker + sign * interference], *options)[0] for sign in (1, -1))
    return (plus + minus) / 2, (plus - minus) / 2


def measure_beamforming(utterances: list[Signal], rng: np.random.Generator) -> None:
    print("| Microphones | RT60 | Interferer | Extra suppression | Target loss | Loss with a 10 degree error |")
    fan = lfilter([1], [1, -0.85], rng.standard_normal(LENGTH))
    for name, positions in ARRAYS.items():
        layout = "--positions=" + " ".join(f"{x},{y}" for x, y in positions)
        for decay_s in 0.15, 0.3:
            room = simulate_responses(positions, decay_s)
            for kind in "voice", "noise":
                results_db = []
                for first, second in (0, 1), (2, 3), (4, 5):
                    talker, interference = (
                        normalize_level(np.array([fftconvolve(signal, paths[index])[:LENGTH] for paths in room]))
                        for index, signal in enumerate(
                            [utterances[first], utterances[second] if kind == "voice" else fan]
                        )
                    )
                    interference = interference + 5e-4 * rng.standard_normal(interference.shape)
                    delay_and_sum = separate_outputs(talker, interference, layout, "-d70", "--fixed", "--delay-and-sum")
                    mvdr = separate_outputs(talker, interference, layout, "-d70")
                    mismatched = separate_outputs(talker, interference, layout, "-d80", "--fixed")
                    pairs = (delay_and_sum[1], mvdr[1]), (delay_and_sum[0], mvdr[0]), (delay_and_sum[0], mismatched[0])
                    results_db.append([ratio_db(*pair) for pair in pairs])
                means = " | ".join(f"{mean:.1f}" for mean in np.mean(results_db, axis=0))
                print(f"| {name} | {decay_s} s | {kind} | {means} |", flush=True)


def main() -> None:
    signals = (soundfile.read(path)[0] for path in sorted(Path(sys.argv[2]).iterdir())[::2])
    utterances = [normalize_level(signal[:LENGTH]) for signal in signals if signal.size >= LENGTH][:10]
    rng = np.random.default_rng(1)
    measure_identification(utterances, rng)
    measure_tone_removal(utterances)
    measure_beamforming(utterances, rng)


if __name__ == "__main__":
    main()
