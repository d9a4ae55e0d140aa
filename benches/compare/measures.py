"""The metrics of one canceller's output. Each applies to the recordings that have the annotations it needs."""

from dataclasses import dataclass

import numpy as np
import speech_models
from pesq import NoUtterancesError, pesq
from recordings import Recording, Signal
from speechmos import aecmos

# More than this is inaudible, and would only reward muting.
MAX_ERLE_DB = 50.0
START_S, VAD_START_S = 2.0, 3.0


@dataclass(frozen=True)
class Metric:
    """A weighted mean, or a count if the weight is zero. Addition accumulates both fields."""

    total: float
    weight: float = 1.0

    def __add__(self, other: "Metric") -> "Metric":
        return Metric(self.total + other.total, self.weight + other.weight)

    def __str__(self) -> str:
        return f"{self.total / self.weight:.2f}" if self.weight else f"{self.total:.0f}"


Metrics = dict[str, Metric]


def compute_erle_db(recording: Recording, clean: Signal, span: slice) -> Metric:
    before, after = (float(np.sum(signal[span] ** 2)) + 1e-20 for signal in (recording.microphone, clean))
    return Metric(min(MAX_ERLE_DB, 10 * np.log10(before / after)))


def measure_aecmos(recording: Recording, clean: Signal) -> Metrics:
    """AECMOS, a model of subjective ratings, for recordings from real devices."""
    talk = recording.annotations.get("talk")
    if not talk:
        return {}
    span = slice(int((recording.get_seconds("rated_from") or 0) * recording.rate), None)
    tracks = {"lpb": recording.speaker[span].mean(axis=1), "mic": recording.microphone[span], "enh": clean[span]}
    rating = aecmos.run(tracks, recording.rate, talk)
    echo, voice = Metric(rating["echo_mos"]), Metric(rating["deg_mos"])
    if talk == "st":
        return {"far: echo": echo, "far: removed dB": compute_erle_db(recording, clean, span)}
    return {"both: echo": echo, "both: voice": voice} if talk == "dt" else {"near: voice": voice}


def measure_erle(recording: Recording, clean: Signal) -> Metrics:
    """ERLE in far-end single talk: in its first 2 s, and over its second half."""
    start, end = recording.get_seconds("echo_from"), recording.get_seconds("voice_from")
    if start is None or end is None:
        return {}
    return {
        "start dB": compute_erle_db(recording, clean, recording.to_slice(start, start + START_S)),
        "settled dB": compute_erle_db(recording, clean, recording.to_slice(end / 2, end)),
    }


def extract_double_talk(recording: Recording, clean: Signal) -> tuple[Signal, Signal] | None:
    """The reference near-end speech and the output during double talk, at 16 kHz."""
    start, end = recording.get_seconds("voice_from"), recording.get_seconds("speaker_until")
    if recording.voice is None or start is None or end is None:
        return None
    span, rate = recording.to_slice(start, end), recording.rate
    reference = speech_models.resample_to_16k(recording.voice[span], rate)
    return reference, speech_models.resample_to_16k(clean[span], rate)


def measure_pesq(recording: Recording, clean: Signal) -> Metrics:
    if (pair := extract_double_talk(recording, clean)) is None:
        return {}
    try:
        return {"PESQ": Metric(pesq(speech_models.RATE, *pair, "wb"))}
    except (NoUtterancesError, ValueError):  # it was muted
        return {"PESQ": Metric(1.0)}


def count_false_triggers(recording: Recording, clean: Signal) -> Metrics:
    """The number of VAD activations before the near-end speech starts."""
    end = recording.get_seconds("voice_from")
    if end is None:
        return {}
    output = speech_models.resample_to_16k(clean[recording.to_slice(0, end)], recording.rate)
    starts = speech_models.detect_speech_onsets(output)
    early = sum(start < VAD_START_S for start in starts)
    return {
        "VAD: first 3 s": Metric(early, 0),
        "VAD: later": Metric(len(starts) - early, 0),
        "VAD: calls": Metric(bool(starts), 0),
    }


def measure_word_errors(recording: Recording, clean: Signal) -> Metrics:
    if (pair := extract_double_talk(recording, clean)) is None:
        return {}
    errors, words = speech_models.count_word_errors(*pair)
    return {"word errors %": Metric(100 * errors, words)}


QUALITY = [measure_aecmos, measure_erle, measure_pesq]
AGENT = [count_false_triggers, measure_word_errors]
