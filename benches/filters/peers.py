"""Times each rule beside liquid-dsp, padasip and pyroomacoustics, and prints a Markdown table.

Needs Debian's libliquid-dev and `pip install padasip pyroomacoustics`. Run it from the repository's root.
"""

import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import padasip
from pyroomacoustics import adaptive

INPUT = np.random.default_rng(1).standard_normal(16384).astype(np.float32)
DESIRED = np.roll(INPUT, 3) + 0.1 * np.random.default_rng(2).standard_normal(INPUT.size).astype(np.float32)

Run = Callable[[int], object]
"""Adapts over the given number of samples."""


def measure_ns_per_sample(run: Run, min_count: int) -> float:
    """Returns the CPU time per sample: the minimum of five runs, each long enough to time."""

    def measure_seconds(count: int) -> float:
        start = time.process_time()
        run(count)
        return time.process_time() - start

    count = min_count
    while measure_seconds(count) < 0.005 and count < 8192:
        count *= 2
    return min(measure_seconds(count) for _ in range(5)) * 1e9 / count


def load_liquid() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as directory:
        library = f"{directory}/liquid.so"
        source = Path(__file__).with_name("liquid.c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-lliquid"], check=True)
        return ctypes.CDLL(library)


def create_liquid_run(library: ctypes.CDLL, kind: str, run: str, taps: int) -> Run:
    create = library[f"{kind}_rrrf_create"]
    create.restype = ctypes.c_void_p
    equalizer = ctypes.c_void_p(create(None, taps))
    pointers = [ctypes.c_void_p(signal.ctypes.data) for signal in (INPUT, DESIRED)]
    # Its LMS does not adapt until the delay line is full.
    if kind == "eqlms":
        library[run](equalizer, *pointers, taps)
    return lambda count: library[run](equalizer, *pointers, count)


def create_padasip_run(model: Any) -> Run:
    rows = np.lib.stride_tricks.sliding_window_view(INPUT.astype(np.float64), model.n)

    def run(count: int) -> None:
        for n in range(count):
            model.adapt(DESIRED[n + model.n - 1], rows[n])

    return run


def create_pyroomacoustics_run(model: Any) -> Run:
    def run(count: int) -> None:
        for n in range(count):
            model.update(INPUT[n], DESIRED[n])

    return run


def time_peers(library: ctypes.CDLL, taps: int) -> dict[str, dict[str, float]]:
    """Returns, for each rule, the time of each library that implements it."""
    step_size = 0.1 / taps
    filters = padasip.filters
    block_length = min(taps, 256)
    runs = {
        ("lms", "padasip"): create_padasip_run(filters.FilterLMS(taps, mu=step_size)),
        ("lms", "pyroomacoustics"): create_pyroomacoustics_run(adaptive.BlockLMS(taps, mu=step_size)),
        ("normalized", "liquid-dsp"): create_liquid_run(library, "eqlms", "run_normalized", taps),
        ("normalized", "padasip"): create_padasip_run(filters.FilterNLMS(taps)),
        ("normalized", "pyroomacoustics"): create_pyroomacoustics_run(adaptive.NLMS(taps)),
        ("sign-sign", "padasip"): create_padasip_run(filters.FilterSSLMS(taps, mu=step_size)),
        ("affine", "padasip"): create_padasip_run(filters.FilterAP(taps, order=4, mu=0.2)),
        ("block", "pyroomacoustics"): create_pyroomacoustics_run(
            adaptive.BlockLMS(taps, mu=0.1, L=block_length, nlms=True)
        ),
    }
    if taps <= 256:
        runs["rls", "liquid-dsp"] = create_liquid_run(library, "eqrls", "run_rls", taps)
        runs["rls", "padasip"] = create_padasip_run(filters.FilterRLS(taps, mu=0.999))
        runs["rls", "pyroomacoustics"] = create_pyroomacoustics_run(adaptive.RLS(taps))
    times: dict[str, dict[str, float]] = {}
    for (rule, peer), run in runs.items():
        times.setdefault(rule, {})[peer] = measure_ns_per_sample(run, block_length if rule == "block" else 4)
    return times


def main() -> None:
    command = ["cargo", "bench", "-q", "--no-default-features", "--bench", "filters"]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    results = {(rule, int(taps), call): float(time_ns) for rule, taps, call, time_ns in map(str.split, lines)}
    library = load_liquid()
    print("| Rule | Taps | `process`, ns | `adapt`, ns | Fastest peer with the rule | Ratio | Over liquid's NLMS |")
    print("|---|---|---|---|---|---|---|")
    for taps in (16, 256, 4096):
        peers = time_peers(library, taps)
        for rule in (rule for rule, length, call in results if (length, call) == (taps, "process")):
            time_ns = results[rule, taps, "process"]
            peer_cells = " | "
            if rule in peers:
                name, best = min(peers[rule].items(), key=lambda peer: peer[1])
                peer_cells = f"{name}, {best:.0f} | {best / time_ns:.1f}"
            nlms_ratio = peers["normalized"]["liquid-dsp"] / time_ns
            adapt_ns = results.get((rule, taps, "adapt"), "")
            print(f"| {rule} | {taps} | {time_ns} | {adapt_ns} | {peer_cells} | {nlms_ratio:.1f} |")


if __name__ == "__main__":
    main()
