"""Tracks an audio output's playout position on the monotonic clock, which also runs while nothing is captured."""

from time import monotonic
from typing import NamedTuple

_SAMPLE_BYTES = 2
_HISTORY_S = 4.0  # how long audio is kept after its playout time


class AudioFormat(NamedTuple):
    """The format of interleaved 16-bit PCM."""

    sample_rate: int
    channel_count: int

    def to_bytes(self, duration_s: float) -> int:
        """Returns the size of `duration_s` in whole frames, or 0 if it is negative."""
        return max(0, round(duration_s * self.sample_rate)) * self.channel_count * _SAMPLE_BYTES

    def to_seconds(self, byte_count: int) -> float:
        return byte_count / self.to_bytes(1)


class PlayoutBuffer:
    """A FIFO of the render audio written to an output. Audio expires `_HISTORY_S` after playout, read or not."""

    def __init__(self, audio_format: AudioFormat) -> None:
        self.format = audio_format
        self._audio = bytearray()
        self._unread_bytes = 0  # at the end of `_audio`
        self._end_time_s = monotonic()  # the playout time of the last sample
        self._pause_time_s: float | None = None

    @property
    def is_paused(self) -> bool:
        return self._pause_time_s is not None

    @property
    def remaining_s(self) -> float:
        """The time until playout ends. It is negative afterwards."""
        return self._end_time_s - self._get_time_s()

    @property
    def unread_s(self) -> float:
        return self.format.to_seconds(self._unread_bytes)

    def write(self, audio: bytes) -> None:
        self._drop_expired_audio()
        self._audio += audio
        self._unread_bytes += len(audio)
        self._end_time_s = max(self._end_time_s, self._get_time_s()) + self.format.to_seconds(len(audio))

    def read(self, max_duration_s: float) -> bytearray:
        start = len(self._audio) - self._unread_bytes
        audio = self._audio[start : start + self.format.to_bytes(max_duration_s)]
        self._unread_bytes -= len(audio)
        return audio

    def seek_to_playout(self, rewind_s: float) -> None:
        """Moves the read position to `rewind_s` before the playout position."""
        self._unread_bytes = min(len(self._audio), self.format.to_bytes(self.remaining_s + rewind_s))

    def clear(self) -> None:
        self._audio.clear()
        self._unread_bytes = 0
        self._end_time_s = self._get_time_s()

    def pause(self, discarded_s: float) -> None:
        """Stops the playout clock, and skips the `discarded_s` of audio that the output drops."""
        if self._pause_time_s is None:
            self._pause_time_s = monotonic()
            self._end_time_s -= discarded_s

    def resume(self) -> None:
        if self._pause_time_s is not None:
            self._end_time_s += monotonic() - self._pause_time_s
            self._pause_time_s = None

    def _get_time_s(self) -> float:
        return monotonic() if self._pause_time_s is None else self._pause_time_s

    def _drop_expired_audio(self) -> None:
        kept_bytes = self.format.to_bytes(self.remaining_s + _HISTORY_S)
        del self._audio[: max(0, len(self._audio) - kept_bytes)]
        self._unread_bytes = min(self._unread_bytes, len(self._audio))
