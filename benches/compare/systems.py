"""The cancellers. Each takes 16-bit tracks and returns the output, time-aligned with the capture signal."""

import ctypes
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from ctypes.util import find_library

import adaline
import numpy as np
import soundfile
from livekit import rtc
from numpy.typing import NDArray

Pcm = NDArray[np.int16]
System = Callable[[Pcm, Pcm, int], Pcm]

# Speex does not search for the delay, so its filter spans both that and the room.
SPEEX_FILTER_S = 0.4
SPEEX_ECHO_SET_SAMPLING_RATE, SPEEX_PREPROCESS_SET_NOISE_SUPPRESS, SPEEX_PREPROCESS_SET_ECHO_STATE = 24, 18, 24


def process_in_chunks(
    step: Callable[[bytes, bytes], bytes], microphone: Pcm, speaker: Pcm, rate: int, latency_samples: int
) -> Pcm:
    """Feeds `step` 10 ms of each track at a time, and compensates for its latency."""
    chunk, length = rate // 100, len(microphone)
    padding = latency_samples + -(length + latency_samples) % chunk
    capture = np.pad(microphone, (0, padding)).reshape(-1, chunk)
    render = np.pad(speaker, ((0, padding), (0, 0))).reshape(len(capture), -1)
    clean = b"".join(step(near.tobytes(), far.tobytes()) for near, far in zip(capture, render))
    return np.frombuffer(clean, np.int16)[latency_samples : latency_samples + length]


def run_adaline(microphone: Pcm, speaker: Pcm, rate: int) -> Pcm:
    canceller = adaline.EchoCanceller(rate, speaker_channels=speaker.shape[1])
    return process_in_chunks(canceller.process, microphone, speaker, rate, canceller.latency_samples)


def run_aec3(microphone: Pcm, speaker: Pcm, rate: int) -> Pcm:
    """WebRTC's AEC3, as livekit builds it."""
    module = rtc.AudioProcessingModule(echo_cancellation=True)

    def step(near: bytes, far: bytes) -> bytes:
        module.process_reverse_stream(rtc.AudioFrame(far, rate, speaker.shape[1], rate // 100))
        frame = rtc.AudioFrame(near, rate, 1, rate // 100)
        module.process_stream(frame)
        return bytes(frame.data)

    return process_in_chunks(step, microphone, speaker, rate, rate * 8 // 1000)


def run_speex(microphone: Pcm, speaker: Pcm, rate: int) -> Pcm:
    """SpeexDSP with its residual suppressor, and no noise removal."""
    library, chunk = ctypes.CDLL(find_library("speexdsp")), rate // 100
    library.speex_echo_state_init_mc.restype = library.speex_preprocess_state_init.restype = ctypes.c_void_p
    echo = ctypes.c_void_p(library.speex_echo_state_init_mc(chunk, int(SPEEX_FILTER_S * rate), 1, speaker.shape[1]))
    residual = ctypes.c_void_p(library.speex_preprocess_state_init(chunk, rate))
    library.speex_echo_ctl(echo, SPEEX_ECHO_SET_SAMPLING_RATE, ctypes.byref(ctypes.c_int(rate)))
    library.speex_preprocess_ctl(residual, SPEEX_PREPROCESS_SET_NOISE_SUPPRESS, ctypes.byref(ctypes.c_int(0)))
    library.speex_preprocess_ctl(residual, SPEEX_PREPROCESS_SET_ECHO_STATE, echo)
    output = ctypes.create_string_buffer(2 * chunk)

    def step(near: bytes, far: bytes) -> bytes:
        library.speex_echo_cancellation(echo, near, far, output)
        library.speex_preprocess_run(residual, output)
        return output.raw

    clean = process_in_chunks(step, microphone, speaker, rate, chunk)
    library.speex_preprocess_state_destroy(residual)
    library.speex_echo_state_destroy(echo)
    return clean


def wrap_command(line: str) -> System:
    """A program that is given WAV files in place of {mic}, {ref} and {out}."""

    def run(microphone: Pcm, speaker: Pcm, rate: int) -> Pcm:
        with tempfile.TemporaryDirectory() as directory:
            files = {track: f"{directory}/{track}.wav" for track in ("mic", "ref", "out")}
            soundfile.write(files["mic"], microphone, rate)
            soundfile.write(files["ref"], speaker, rate)
            words = [word.format_map(files) for word in shlex.split(line)]
            done = subprocess.run(words, capture_output=True, text=True, check=False)
            if done.returncode:
                raise SystemExit(f"{line}: {done.stderr.strip()}")
            clean: Pcm = soundfile.read(files["out"], dtype="int16")[0]
        if clean.shape != microphone.shape:
            raise SystemExit(f"{line}: the output must be as long as the microphone")
        return clean

    return run


BUILT_IN: dict[str, System] = {
    "untouched": lambda microphone, speaker, rate: microphone,
    "aec3": run_aec3,
    "speex": run_speex,
    "adaline": run_adaline,
    "adaline-linear": lambda *tracks: adaline.cancel(*tracks, streaming=True, mode="linear")[0],
    "adaline-denoise": lambda *tracks: adaline.cancel(*tracks, streaming=True, mode="denoise")[0],
    "adaline-whole": lambda *tracks: adaline.cancel(*tracks)[0],
}
