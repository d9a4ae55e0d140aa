"""The speech models of a voice agent: Silero VAD and Whisper."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import soxr
from recordings import Signal

RATE = 16_000
WHISPER = "openai/whisper-small"
CACHE = Path(__file__).resolve().parents[2] / "target" / WHISPER


def resample_to_16k(signal: Signal, rate: int) -> Signal:
    return signal if rate == RATE else np.asarray(soxr.resample(signal, rate, RATE))


@cache
def load_vad() -> Any:
    import silero_vad  # Imported lazily, because loading PyTorch takes seconds.

    return silero_vad.load_silero_vad(onnx=True)


def detect_speech_onsets(signal: Signal) -> list[float]:
    """The speech onset times in seconds from Silero's streaming VAD, with its default settings."""
    import silero_vad

    vad, window = silero_vad.VADIterator(load_vad()), 512
    events = [vad(part) for part in signal[: len(signal) // window * window].astype(np.float32).reshape(-1, window)]
    return [index * window / RATE for index, event in enumerate(events) if event and "start" in event]


@cache
def load_recogniser() -> Any:
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    if not (CACHE / "model").exists():
        converter = TransformersConverter(WHISPER, copy_files=["tokenizer.json", "preprocessor_config.json"])
        converter.convert(str(CACHE / "model"), quantization="int8")
    return WhisperModel(str(CACHE / "model"), device="cpu", compute_type="int8")


def transcribe(signal: Signal) -> str:
    """Decodes greedily, so the result is deterministic. It takes a second, so it is cached."""
    samples = signal.astype(np.float32)
    cache_path = CACHE / f"{hashlib.sha256(samples.tobytes()).hexdigest()}.txt"
    if not cache_path.exists():
        # The limit stops a transcript that loops from outweighing all the others.
        limit = round(8 * len(samples) / RATE)
        segments, _ = load_recogniser().transcribe(
            samples, language="en", beam_size=1, temperature=0, without_timestamps=True, max_new_tokens=min(limit, 400)
        )
        cache_path.write_text("".join(segment.text for segment in segments), encoding="utf-8")
    return " ".join(re.findall(r"[\w']+", cache_path.read_text(encoding="utf-8").lower()))


def count_word_errors(voice: Signal, clean: Signal) -> tuple[int, int]:
    """The number of word substitutions, deletions and insertions in `clean`, and the word count of `voice`."""
    reference = transcribe(voice)
    alignment = jiwer.process_words(reference, transcribe(clean))
    return alignment.substitutions + alignment.deletions + alignment.insertions, len(reference.split())
