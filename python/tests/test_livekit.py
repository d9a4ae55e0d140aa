"""Runs the recipe in docs/voice-agents.md, exactly as the page gives it."""

import ast
import asyncio
import tracemalloc
from types import SimpleNamespace

import adaline.livekit
import numpy as np
import pytest
from adaline.livekit import EchoFilter
from livekit import rtc
from livekit.agents import Agent, AgentSession, inference, stt
from livekit.agents.voice.io import AudioOutput, AudioOutputCapabilities
from livekit_room import CAPTURE_RATE, LiveKitRoom
from room import RENDER_BYTES_PER_S, RENDER_RATE, compute_energy

MIN_ERLE_DB = 25


async def split_into_frames(pcm):
    for start in range(0, len(pcm), 9600):
        yield rtc.AudioFrame(pcm[start : start + 9600], RENDER_RATE, 1, 4800)


class EmptyTranscriber(stt.STT):
    """Finds no words, so that LiveKit takes each barge-in for a false interruption and resumes."""

    def __init__(self):
        super().__init__(capabilities=stt.STTCapabilities(streaming=False, interim_results=False))

    async def _recognize_impl(self, buffer, **_):
        return stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[])


class SpeakingAgent(Agent):
    def __init__(self, greeting=None):
        super().__init__(instructions="")
        self.greeting = greeting

    async def on_enter(self):
        if self.greeting:
            self.greeting_handle = self.say(self.greeting)

    def say(self, pcm):
        return self.session.say("", audio=split_into_frames(pcm))

    async def is_interrupted(self, pcm):
        return (await self.say(pcm)).interrupted


@pytest.fixture
def room(call, monkeypatch):
    return LiveKitRoom(call, monkeypatch)


@pytest.fixture
def run_recipe(room, read_examples, monkeypatch):
    """Starts a session with the recipe, and returns the result of `scenario(agent, echo)`."""
    (recipe,) = [example for example in read_examples("docs/voice-agents.md") if "adaline.livekit" in example]
    code = compile(recipe, "voice-agents.md", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)

    async def run_session(scenario, greeting=None, state=None, has_microphone=True, resumes=False):
        monkeypatch.setattr(adaline.livekit, "EchoFilter", lambda: EchoFilter(state=state))
        interruption = {"mode": "vad", "resume_false_interruption": resumes, "false_interruption_timeout": 0.2}
        turn_handling = {"turn_detection": "vad", "interruption": interruption}
        namespace = {
            "agent": SpeakingAgent(greeting),
            "ctx": SimpleNamespace(room=room.rtc_room),
            "session_options": {"vad": inference.VAD(), "turn_handling": turn_handling},
        }
        if resumes:
            namespace["session_options"]["stt"] = EmptyTranscriber()
        if has_microphone:
            room.publish_microphone()
        await eval(code, namespace)
        clock = asyncio.create_task(room.run_clock())
        task = asyncio.create_task(scenario(namespace["agent"], namespace["echo"]))
        done, _ = await asyncio.wait([clock, task], timeout=120, return_when=asyncio.FIRST_COMPLETED)
        result = done.pop().result()
        await namespace["session"].aclose()
        return result

    return lambda *arguments, **options: asyncio.run(run_session(*arguments, **options))


@pytest.mark.parametrize("has_barge_in", [False, True])
def test_only_the_user_interrupts_the_agent(room, run_recipe, has_barge_in):
    assert run_recipe(lambda agent, _: room.run_turns(agent.is_interrupted, has_barge_in)) == [has_barge_in] * 10


def test_the_agent_interrupts_itself_without_the_filter(room, run_recipe):
    async def scenario(agent, echo):
        echo.enabled = False
        return await room.run_turns(agent.is_interrupted, has_barge_in=False)

    assert sum(run_recipe(scenario)) > 5


def test_resumed_speech_does_not_pause_itself(room, run_recipe):
    async def scenario(agent, _):
        states = []
        agent.session.on("agent_state_changed", lambda event: states.append(event.new_state))

        async def count_pauses(pcm):
            states.clear()
            assert not await agent.is_interrupted(pcm)
            return states.count("speaking") - 1

        return await room.run_turns(count_pauses, has_barge_in=True, turn_count=4)

    assert run_recipe(scenario, resumes=True) == [1] * 4


def test_gain_control_amplifies_a_quiet_user(room, run_recipe):
    async def scenario(agent, _):
        frames = []
        agent.session._activity.push_audio = frames.append
        room.utterance /= 8
        for _ in range(3):
            room.start_near_end_speech()
            await room.sleep(1.5)
        return sum(compute_energy(frame.data) for frame in frames)

    assert run_recipe(scenario) > 2 * room.meter.output_energy


def test_a_greeting_is_cancelled_with_a_saved_state(room, run_recipe, caplog):
    async def scenario(agent, echo):
        await room.sleep(0.1)
        room.meter.reset()
        if not room.user.track_publications:
            room.publish_microphone()
        assert not (await agent.greeting_handle).interrupted
        assert room.meter.erle_db > MIN_ERLE_DB
        await room.sleep(0.5)
        return echo.canceller.save_state()

    state = run_recipe(scenario, greeting=room.get_speech(0))
    room.unpublish_microphone()
    room.stepped = asyncio.Event()  # for the second event loop
    run_recipe(scenario, greeting=room.get_speech(4), state=state, has_microphone=False)
    assert not [record for record in caplog.records if record.name == "adaline"]


def test_listen_to_works_after_start_and_warns_of_speech_in_progress(room, run_recipe, caplog, monkeypatch):
    listen_to = EchoFilter.listen_to
    monkeypatch.setattr(EchoFilter, "listen_to", lambda *_: None)

    async def scenario(agent, echo):
        listen_to(echo, agent.session)
        await agent.greeting_handle
        return await room.run_turns(agent.is_interrupted, has_barge_in=False, turn_count=1)

    assert run_recipe(scenario, greeting=bytes(9600)) == [False]
    assert "call listen_to before session.start" in caplog.text


def test_a_state_for_another_rate_is_skipped_until_that_rate_arrives(call, caplog):
    capture, render, _ = call
    canceller = adaline.EchoCanceller(16_000)
    canceller.process(capture, render)
    echo = EchoFilter(state=canceller.save_state())
    # Pre-connect audio reaches the filter at the client's rate.
    assert echo._process(rtc.AudioFrame.create(48_000, 1, 480)).samples_per_channel == 480
    assert "48000" in caplog.text
    echo._process(rtc.AudioFrame.create(16_000, 1, 160))
    assert len(echo.canceller.save_state()) == len(canceller.save_state())


@pytest.mark.parametrize("outage", ["disabled", "no microphone"])
def test_cancellation_resumes_in_mid_speech_after_a_capture_outage(room, run_recipe, outage):
    def set_capturing(echo, is_capturing):
        if outage == "disabled":
            echo.enabled = is_capturing
        elif is_capturing:
            room.publish_microphone()
        else:
            room.unpublish_microphone()

    async def scenario(agent, echo):
        agent.session.input.set_audio_enabled(False)  # so that the uncancelled echo does not interrupt
        await agent.say(room.get_speech(0))
        set_capturing(echo, False)
        await agent.say(room.get_speech(3))
        speech = agent.say(room.get_speech(6))
        await room.sleep(1)
        set_capturing(echo, True)
        await room.sleep(0.4)
        assert echo.canceller.queued_s == pytest.approx(1.6, abs=0.15)
        room.meter.reset()
        await speech
        return room.meter.erle_db

    assert run_recipe(scenario) > MIN_ERLE_DB


class NullOutput(AudioOutput):
    def __init__(self):
        super().__init__(label="null", capabilities=AudioOutputCapabilities(pause=True), sample_rate=RENDER_RATE)

    async def capture_frame(self, frame):
        await super().capture_frame(frame)

    def flush(self):
        super().flush()

    def clear_buffer(self):
        self.flush()


async def write_700_s_of_speech(echo, after_frame):
    """Writes more than the canceller's queue can hold, in frames of 10 s."""
    session = AgentSession(vad=None, turn_handling={"turn_detection": "manual"})
    session.output.audio = NullOutput()
    echo.listen_to(session)
    for _ in range(70):
        await session.output.audio.capture_frame(rtc.AudioFrame.create(RENDER_RATE, 1, 10 * RENDER_RATE))
        after_frame()


def test_memory_is_bounded_without_a_microphone(room):
    def advance_clock():
        room.time_s += 10
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])

    allocated_bytes = []
    echo = EchoFilter()
    tracemalloc.start()
    try:
        asyncio.run(write_700_s_of_speech(echo, advance_clock))
    finally:
        tracemalloc.stop()
    assert allocated_bytes[-1] - allocated_bytes[0] < 20 * RENDER_BYTES_PER_S
    assert echo.canceller.queued_s < 1


def test_speech_longer_than_the_queue_limit_is_accepted():
    echo = EchoFilter()
    asyncio.run(write_700_s_of_speech(echo, lambda: echo._process(rtc.AudioFrame.create(CAPTURE_RATE, 1, 240))))
    assert 50 < echo.canceller.queued_s < 61


def test_level_options_reach_the_canceller(call):
    with pytest.raises(ValueError, match="denoise mode"):
        EchoFilter(max_attenuation_db=6)
    quiet = call[2] // 20
    output = EchoFilter(auto_gain=True).canceller.process(quiet)
    assert np.std(output) > 5 * np.std(quiet)
