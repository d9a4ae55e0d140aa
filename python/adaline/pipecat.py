"""Echo cancellation for a pipecat agent. It needs the extra `adaline[pipecat]`."""

from collections.abc import Iterator
from functools import cached_property

from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.frames.frames import FilterControlFrame, FilterEnableFrame, Frame, InterruptionFrame, OutputAudioRawFrame
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor, FrameProcessorSetup
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_transport import TransportParams

from ._adapter import Adapter
from ._playout import AudioFormat

__all__ = ["EchoFilter"]

_MAX_PACED_LEAD_S = 0.5  # an output that gets further ahead of real time is unpaced


class EchoFilter(Adapter, BaseAudioFilter):
    """Pass it to the transport as `audio_in_filter`, and put its `speaker` after `transport.output()`."""

    _DEFAULT_CAPTURE_FORMAT = AudioFormat(16_000, 1)
    _is_output_paced = True

    @cached_property
    def speaker(self) -> FrameProcessor:
        """The processor that taps the render (reference) signal. It forwards every frame."""
        return _RenderTap(self)

    async def start(self, sample_rate: int) -> None:
        self._set_capture_format(self._capture_format._replace(sample_rate=sample_rate))

    async def stop(self) -> None:
        """Keeps the canceller, so that its state can still be saved."""

    async def process_frame(self, frame: FilterControlFrame) -> None:
        if isinstance(frame, FilterEnableFrame):
            self._enabled = frame.enable

    async def filter(self, audio: bytes) -> bytes:
        if not self._is_output_paced:
            self._refill_render_queue(self._capture_format.to_seconds(len(audio)))
        output = self.canceller.process(audio)  # also while disabled, to stay aligned with the render signal
        return output if self._enabled else audio

    def _configure_formats(self, params: TransportParams, default_output_rate: int) -> None:
        output_rate = params.audio_out_sample_rate or default_output_rate
        self._set_render_format(AudioFormat(output_rate, params.audio_out_channels))
        self._set_capture_format(self._capture_format._replace(channel_count=params.audio_in_channels))

    def _write_render_frame(self, frame: OutputAudioRawFrame) -> None:
        self._set_render_format(AudioFormat(frame.sample_rate, frame.num_channels))
        self._is_output_paced &= self._playout.remaining_s <= _MAX_PACED_LEAD_S
        self._playout.write(frame.audio)
        if self._is_output_paced:
            self.canceller.play(self._playout.read(self._playout.unread_s))

    def _interrupt_playout(self) -> None:
        self._playout.clear()
        if not self._is_output_paced:  # a paced output still plays all that it has written
            self._clear_render_queue()


class _RenderTap(FrameProcessor):
    def __init__(self, echo: EchoFilter) -> None:
        super().__init__()
        self._echo = echo

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(setup)
        # pipecat gives a filter no channel count, and has no public accessor for a transport's parameters.
        for processor in _walk_processors(setup.pipeline_worker.pipeline):
            if isinstance(processor, BaseInputTransport) and processor._params.audio_in_filter is self._echo:
                self._echo._configure_formats(processor._params, setup.audio_out_sample_rate)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, OutputAudioRawFrame) and frame.transport_destination is None:
            self._echo._write_render_frame(frame)
        elif isinstance(frame, InterruptionFrame):
            self._echo._interrupt_playout()
        await self.push_frame(frame, direction)


def _walk_processors(parent: FrameProcessor) -> Iterator[FrameProcessor]:
    for processor in parent.processors:
        yield processor
        yield from _walk_processors(processor)
