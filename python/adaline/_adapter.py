"""The base class of the filters for agent frameworks."""

import logging
from functools import partial
from typing import ClassVar, Literal

from ._adaline import EchoCanceller, Suppressor
from ._playout import AudioFormat, PlayoutBuffer

_MAX_QUEUED_S = 60.0  # of render audio in the canceller; the rest stays in the playout buffer
_MAX_LAG_S = 2.0  # a canceller further behind the playout position has missed capture audio

logger = logging.getLogger("adaline")


class Adapter:
    """Owns a canceller for the current stream formats, and keeps its render queue in step with playout."""

    _DEFAULT_CAPTURE_FORMAT: ClassVar[AudioFormat]

    def __init__(
        self,
        *,
        mode: Literal["linear", "suppress", "denoise"] = "suppress",
        model: Suppressor | None = None,
        state: bytes | None = None,
        max_attenuation_db: float | None = None,
        auto_gain: bool = False,
        target_level_dbfs: float = -20.0,
    ) -> None:
        super().__init__()
        self._configure_canceller = partial(
            EchoCanceller,
            mode=mode,
            model=model,
            max_attenuation_db=max_attenuation_db,
            auto_gain=auto_gain,
            target_level_dbfs=target_level_dbfs,
        )
        # An invalid option raises here, and not in the framework's audio task.
        self._configure_canceller(self._DEFAULT_CAPTURE_FORMAT.sample_rate)
        self._state = state
        self._capture_format = self._DEFAULT_CAPTURE_FORMAT
        self._playout = PlayoutBuffer(AudioFormat(24_000, 1))
        self._canceller: EchoCanceller | None = None
        self._needs_seek = False
        self._enabled = True

    @property
    def canceller(self) -> EchoCanceller:
        """The current canceller, for its `stats` and `save_state()`."""
        if self._canceller is None:
            self._canceller = self._create_canceller()
        return self._canceller

    @property
    def speech_detected(self) -> bool:
        """Whether the user is speaking: the canceller's debounced flag for barge-in."""
        return self.canceller.speech_detected

    def _create_canceller(self) -> EchoCanceller:
        create = partial(
            self._configure_canceller,
            self._capture_format.sample_rate,
            microphone_channels=self._capture_format.channel_count,
            speaker_rate=self._playout.format.sample_rate,
            speaker_channels=self._playout.format.channel_count,
        )
        try:
            return create(state=self._state)
        except ValueError as error:
            # An exception in a framework's audio task would end cancellation, or the call.
            canceller = create()  # raises again unless `state` was the cause
            logger.warning("starting the echo canceller without its saved state: %s", error)
            return canceller

    def _set_capture_format(self, audio_format: AudioFormat) -> None:
        if audio_format != self._capture_format:
            self._capture_format = audio_format
            self._canceller = None
            self._needs_seek = True

    def _set_render_format(self, audio_format: AudioFormat) -> None:
        if audio_format != self._playout.format:
            self._playout.clear()
            self._playout.format = audio_format
            self._canceller = None

    def _clear_render_queue(self) -> None:
        if self._canceller is not None:
            self._canceller.clear()

    def _refill_render_queue(self, frame_duration_s: float) -> None:
        """Moves audio from the playout buffer to the canceller, before a capture frame is processed."""
        if self._playout.is_paused:
            return
        lag_s = self.canceller.queued_s + self._playout.unread_s - max(0.0, self._playout.remaining_s)
        if self._needs_seek or lag_s > _MAX_LAG_S:
            self._needs_seek = False
            self._clear_render_queue()
            self._playout.seek_to_playout(rewind_s=frame_duration_s)
        if audio := self._playout.read(_MAX_QUEUED_S - self.canceller.queued_s):
            self.canceller.queue(audio)
