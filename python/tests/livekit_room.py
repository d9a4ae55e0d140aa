"""Connects LiveKit's own RoomIO to a simulated room, by replacing the parts of `livekit.rtc` that need a server."""

import asyncio
from types import SimpleNamespace
from unittest.mock import MagicMock

from livekit import rtc
from room import RENDER_BYTES_PER_S, EchoMeter, Room

CAPTURE_RATE = 24_000


class FakeAudioSource:
    def __init__(self, room, queue_size_ms):
        self.room = room
        self.capacity_bytes = RENDER_BYTES_PER_S * queue_size_ms // 1000

    @property
    def queued_duration(self):
        return len(self.room.render_buffer) / RENDER_BYTES_PER_S

    async def capture_frame(self, frame):
        self.room.render_buffer += frame.data
        await self.room.drain_render_buffer(self.capacity_bytes)

    def clear_queue(self):
        self.room.render_buffer.clear()

    async def wait_for_playout(self):
        await self.room.drain_render_buffer()

    async def aclose(self):
        self.clear_queue()


class FakeAudioStream:
    """Calls its processor as `rtc.AudioStream` does, but lets exceptions through."""

    def __init__(self, meter, *, sample_rate, num_channels, frame_size_ms, noise_cancellation, **_):
        assert (sample_rate, num_channels) == (CAPTURE_RATE, 1)
        self.meter = meter
        self.processor = noise_cancellation
        self.frame_samples = sample_rate * frame_size_ms // 1000
        self.pending = bytearray()
        self.events = asyncio.Queue()
        if self.processor:
            self.processor._on_stream_info_updated(room_name="room", participant_identity="user", publication_sid="mic")

    def push(self, pcm):
        self.pending += pcm
        if len(self.pending) < 2 * self.frame_samples:
            return
        frame = rtc.AudioFrame(self.pending[: 2 * self.frame_samples], CAPTURE_RATE, 1, self.frame_samples)
        del self.pending[: 2 * self.frame_samples]
        output = self.processor._process(frame) if self.processor and self.processor.enabled else frame
        self.meter.add_frame(frame.data, output.data)
        self.events.put_nowait(rtc.AudioFrameEvent(output))

    async def __aiter__(self):
        while event := await self.events.get():
            yield event

    async def aclose(self):
        self.events.put_nowait(None)


class LiveKitRoom(Room):
    def __init__(self, call, monkeypatch):
        super().__init__(call, CAPTURE_RATE)
        self.meter = EchoMeter()
        self.stream = None
        self.user = MagicMock(
            identity="user", kind=rtc.ParticipantKind.PARTICIPANT_KIND_STANDARD, attributes={}, track_publications={}
        )
        self.user._info.client_protocol = 1000
        self.emitter = rtc.EventEmitter()
        self.rtc_room = MagicMock(on=self.emitter.on, off=self.emitter.off, remote_participants={"user": self.user})
        self.rtc_room.local_participant = MagicMock(rtc.LocalParticipant, identity="agent", track_publications={})
        self.rtc_room.local_participant.publish_track.return_value = MagicMock(rtc.LocalTrackPublication, sid="speech")
        monkeypatch.setattr(rtc, "AudioSource", lambda *_, queue_size_ms: FakeAudioSource(self, queue_size_ms))
        monkeypatch.setattr(rtc.LocalAudioTrack, "create_audio_track", MagicMock())
        monkeypatch.setattr(rtc.AudioStream, "from_track", self.open_stream)
        monkeypatch.setattr("adaline._playout.monotonic", lambda: self.time_s)

    def open_stream(self, **options):
        self.stream = FakeAudioStream(self.meter, **options)
        return self.stream

    def publish_microphone(self):
        track = MagicMock(sid="mic")
        publication = SimpleNamespace(
            sid="mic", track=track, source=rtc.TrackSource.SOURCE_MICROPHONE, audio_features=[]
        )
        self.user.track_publications["mic"] = publication
        self.emitter.emit("track_subscribed", track, publication, self.user)

    def unpublish_microphone(self):
        self.stream = None
        self.emitter.emit("track_unpublished", self.user.track_publications.pop("mic"), self.user)

    async def run_clock(self):
        while True:
            pcm = await self.capture()
            if self.stream:
                self.stream.push(pcm)
