"""Microseconds for 10 ms of a call from Python, beside livekit's AudioProcessingModule (WebRTC's AEC3).

    pip install . livekit soundfile && python benches/interfaces/chunks.py MIC SPEAKER

The two mono recordings share a rate. Chunks are cut and wrapped beforehand, so only the calls are timed.
"""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import adaline
import numpy as np
import soundfile
from livekit import rtc

Step = Callable[[Any, Any], object]
# A server's calls alternate on one core, so their state does not stay in its cache.
CONCURRENT_CALLS, CONCURRENT_DURATION_S = 200, 14


def create_livekit(rate: int) -> Step:
    module = rtc.AudioProcessingModule(echo_cancellation=True)

    def step(capture: rtc.AudioFrame, render: rtc.AudioFrame) -> None:
        module.process_reverse_stream(render)
        module.process_stream(capture)

    return step


def create_adaline(rate: int) -> Step:
    return adaline.EchoCanceller(rate).process


def measure_microseconds(steps: Sequence[Step], wrap: Callable[[Any], object], chunks: Sequence[Any]) -> float:
    seconds = 0.0
    for start in range(0, len(chunks), 100):
        # livekit processes in place, so each call gets its own copy.
        work = [(step, wrap(near), wrap(far)) for near, far in chunks[start : start + 100] for step in steps]
        before = time.process_time()
        for step, capture, render in work:
            step(capture, render)
        seconds += time.process_time() - before
    return 1e6 * seconds / len(chunks) / len(steps)


def measure_calls_microseconds(
    create: Callable[[], Step], wrap: Callable[[Any], object], call_count: int, chunks: Sequence[Any]
) -> float:
    return measure_microseconds([create() for _ in range(call_count)], wrap, chunks)


def measure_batch_microseconds(rate: int, call_count: int, chunks: Sequence[Any]) -> float:
    cancellers = [adaline.EchoCanceller(rate) for _ in range(call_count)]

    def step(captures: list[bytes], renders: list[bytes]) -> None:
        adaline.process_batch(cancellers, captures, renders)

    return measure_microseconds([step], lambda chunk: [bytes(chunk)] * call_count, chunks) / call_count


def print_row(name: str, measure: Callable[[int, Sequence[Any]], float], chunks: Sequence[Any]) -> None:
    """`measure` takes a number of calls and their chunks."""
    single_us = min(measure(1, chunks) for _ in range(3))
    concurrent_us = measure(CONCURRENT_CALLS, chunks[: 100 * CONCURRENT_DURATION_S])
    print(f"| {name} | {single_us:.1f} | {concurrent_us:.1f} | {10_000 / concurrent_us:.0f} |")


def main(microphone: str, speaker: str) -> None:
    (capture, rate), (render, _) = (soundfile.read(path, dtype="int16") for path in (microphone, speaker))
    size = rate // 100
    chunks = list(zip(*(track[: len(track) // size * size].reshape(-1, size) for track in (capture, render))))
    systems: dict[str, tuple[Callable[[int], Step], Callable[[Any], object]]] = {
        "livekit": (create_livekit, lambda chunk: rtc.AudioFrame(bytearray(chunk), rate, 1, size)),
        "adaline, bytes": (create_adaline, bytes),
        "adaline, int16": (create_adaline, np.copy),
        "adaline, float32": (create_adaline, lambda chunk: chunk / np.float32(32768)),
    }
    print("| System | One call | 200 calls | Calls to a core |\n|---|---|---|---|")
    for name, (create, wrap) in systems.items():
        print_row(name, partial(measure_calls_microseconds, partial(create, rate), wrap), chunks)
    print_row("adaline.process_batch, bytes", partial(measure_batch_microseconds, rate), chunks)


if __name__ == "__main__":
    sys.exit(__doc__) if len(sys.argv) != 3 else main(*sys.argv[1:])
