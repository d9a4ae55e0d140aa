"""Echo cancellation for a LiveKit agent. It needs the extra `adaline[livekit]`."""

from typing import Any

from livekit import rtc
from livekit.agents import AgentSession
from livekit.agents.voice.io import AudioOutput, AudioOutputCapabilities

from ._adapter import Adapter, logger
from ._playout import AudioFormat

__all__ = ["EchoFilter"]

_PAUSE_DISCARD_S = 0.2  # the length of the room's source queue, which is dropped on a pause


class EchoFilter(Adapter, rtc.FrameProcessor[rtc.AudioFrame]):
    """Pass it to the room's audio input as `noise_cancellation`, and call `listen_to` before `session.start`."""

    _DEFAULT_CAPTURE_FORMAT = AudioFormat(24_000, 1)

    def listen_to(self, session: AgentSession[Any]) -> None:
        """Taps the audio output of `session` for the render (reference) signal of all speech created from now on."""
        if session.current_speech is not None:
            logger.warning("the echo of the current speech is not cancelled: call listen_to before session.start")
        # The output exists only after `session.start`, and each speech keeps the output that it began with.
        session.on("speech_created", lambda _: self._install_tap(session))
        self._install_tap(session)

    def _install_tap(self, session: AgentSession[Any]) -> None:
        output = session.output.audio
        if output is not None and not _has_tap(output):
            session.output.audio = _RenderTap(self, output)

    @property
    def enabled(self) -> bool:
        return self._enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._needs_seek |= value != self._enabled  # LiveKit does not call a disabled processor
        self._enabled = value

    def _on_stream_info_updated(self, **stream_info: str) -> None:
        """Called when a microphone track is attached."""
        self._needs_seek = True

    def _process(self, frame: rtc.AudioFrame) -> rtc.AudioFrame:
        self._set_capture_format(AudioFormat(frame.sample_rate, frame.num_channels))
        self._refill_render_queue(frame.duration)
        output = self.canceller.process(frame.data)
        return rtc.AudioFrame(output, frame.sample_rate, frame.num_channels, frame.samples_per_channel)

    def _close(self) -> None:
        """Keeps the canceller, so that its state can still be saved."""


class _RenderTap(AudioOutput):
    """Mirrors the session's audio output in the filter's playout buffer."""

    def __init__(self, echo: EchoFilter, output: AudioOutput) -> None:
        capabilities = AudioOutputCapabilities(pause=True)
        super().__init__(
            label="Adaline", capabilities=capabilities, next_in_chain=output, sample_rate=output.sample_rate
        )
        assert self.next_in_chain is not None
        self._output = self.next_in_chain
        self._echo = echo
        if output.sample_rate:
            echo._set_render_format(AudioFormat(output.sample_rate, 1))

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await super().capture_frame(frame)
        await self._output.capture_frame(frame)  # blocks until the track has a subscriber
        self._echo._set_render_format(AudioFormat(frame.sample_rate, frame.num_channels))
        self._echo._playout.write(bytes(frame.data))

    def flush(self) -> None:
        super().flush()
        self._output.flush()

    def clear_buffer(self) -> None:
        self._output.clear_buffer()
        self._echo._playout.clear()
        self._echo._clear_render_queue()

    def pause(self) -> None:
        super().pause()
        self._echo._playout.pause(_PAUSE_DISCARD_S)
        self._echo._clear_render_queue()
        self._echo._needs_seek = True

    def resume(self) -> None:
        super().resume()
        self._echo._playout.resume()


def _has_tap(output: AudioOutput | None) -> bool:
    return output is not None and (isinstance(output, _RenderTap) or _has_tap(output.next_in_chain))
