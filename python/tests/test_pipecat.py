import asyncio
from types import SimpleNamespace

import pytest
from adaline.pipecat import EchoFilter
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import (
    InputAudioRawFrame,
    InterruptionFrame,
    TTSAudioRawFrame,
    TTSStartedFrame,
    TTSStoppedFrame,
)
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_processor import UserTurnProcessor
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner
from room import RENDER_RATE, EchoMeter, Room

CAPTURE_RATE = 16_000


class FakeInputTransport(BaseInputTransport):
    def __init__(self, params, room):
        super().__init__(params)
        self.room = room
        self.meter = EchoMeter()

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)
        self.capture_task = asyncio.create_task(self.run_capture())

    async def run_capture(self):
        while True:
            frame = InputAudioRawFrame(await self.room.capture(), CAPTURE_RATE, self.room.channel_count)
            frame.metadata["unfiltered"] = frame.audio
            await self.push_audio_frame(frame)

    async def push_frame(self, frame, *direction):
        if isinstance(frame, InputAudioRawFrame):
            self.meter.add_frame(frame.metadata["unfiltered"], frame.audio)
        await super().push_frame(frame, *direction)


class FakeOutputTransport(BaseOutputTransport):
    def __init__(self, params, room, is_paced):
        super().__init__(params)
        self.room = room
        self.is_paced = is_paced
        self.interruption_count = 0
        self.idle = asyncio.Event()

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, InterruptionFrame):
            self.interruption_count += 1
            self.idle.set()
            if not self.is_paced:
                self.room.render_buffer.clear()

    async def write_audio_frame(self, frame):
        self.room.render_buffer += frame.audio
        if self.is_paced:
            await self.room.drain_render_buffer(len(frame.audio))
        return True

    async def push_frame(self, frame, *direction):
        await super().push_frame(frame, *direction)
        if isinstance(frame, TTSStoppedFrame):
            self.idle.set()


@pytest.fixture
def run_call(call, monkeypatch):
    """Returns whether each turn was interrupted, and the ERLE of the whole call."""

    async def run_pipeline(echo, has_barge_in=False, channel_count=1, is_paced=True, turn_count=10, turn_repeats=1):
        room = Room(call, CAPTURE_RATE, channel_count)
        monkeypatch.setattr("adaline._playout.monotonic", lambda: room.time_s)
        params = TransportParams(
            audio_in_enabled=True, audio_in_channels=channel_count, audio_in_filter=echo, audio_out_enabled=True
        )
        source = FakeInputTransport(params, room)
        sink = FakeOutputTransport(params, room, is_paced)
        # With no speech recogniser, a timeout ends the user's turn.
        strategies = UserTurnStrategies(stop=[SpeechTimeoutUserTurnStopStrategy()])
        turns = UserTurnProcessor(user_turn_strategies=strategies, user_turn_stop_timeout=0.01)
        stages = [source, VADProcessor(vad_analyzer=SileroVADAnalyzer()), turns, sink]
        rates = PipelineParams(audio_in_sample_rate=CAPTURE_RATE, audio_out_sample_rate=RENDER_RATE)
        worker = PipelineWorker(Pipeline(stages + ([echo.speaker] if echo else [])), params=rates, enable_rtvi=False)
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(worker)
        running = asyncio.create_task(runner.run())

        async def speak(pcm):
            previous_count = sink.interruption_count
            sink.idle.clear()
            speech = TTSAudioRawFrame(pcm * turn_repeats, RENDER_RATE, 1)
            await worker.queue_frames([TTSStartedFrame(), speech, TTSStoppedFrame()])
            await sink.idle.wait()
            await room.drain_render_buffer()
            is_interrupted = sink.interruption_count > previous_count
            await room.sleep(0.5)
            return is_interrupted

        interrupted = await room.run_turns(speak, has_barge_in, turn_count)
        source.capture_task.cancel()
        await worker.cancel()
        await running
        return SimpleNamespace(interrupted=interrupted, erle_db=source.meter.erle_db)

    return lambda *arguments, **options: asyncio.run(run_pipeline(*arguments, **options))


@pytest.mark.parametrize("has_barge_in", [False, True])
def test_only_the_user_interrupts_the_agent(run_call, has_barge_in):
    assert run_call(EchoFilter(), has_barge_in).interrupted == [has_barge_in] * 10


def test_the_agent_interrupts_itself_without_the_filter(run_call):
    assert sum(run_call(None).interrupted) > 5


def test_two_input_channels_are_cancelled(run_call):
    result = run_call(EchoFilter(), channel_count=2, turn_count=2)
    assert result.interrupted == [False] * 2
    assert result.erle_db > 25


def test_unpaced_output_is_cancelled(run_call):
    result = run_call(EchoFilter(), is_paced=False, turn_count=2, turn_repeats=3)
    assert result.interrupted == [False] * 2
    assert result.erle_db > 25


def test_an_interruption_drops_the_rest_of_unpaced_output(run_call):
    echo = EchoFilter()
    assert run_call(echo, has_barge_in=True, is_paced=False, turn_count=2, turn_repeats=3).interrupted == [True] * 2
    assert echo.canceller.queued_s < 0.1
