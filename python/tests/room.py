"""A simulated loudspeaker, user and microphone in one room, on a clock that runs faster than real time."""

import asyncio

import numpy as np
from scipy import signal

RENDER_RATE = 24_000
SIMULATION_RATE = 48_000
STEP_S = 0.02
STEP_SAMPLES = 960  # at SIMULATION_RATE
RENDER_BYTES_PER_S = 2 * RENDER_RATE
TURN_S = 3


class Room:
    def __init__(self, call, capture_rate, channel_count=1):
        _, far_end, near_end = call
        self.capture_rate = capture_rate
        self.channel_count = channel_count
        self.far_end = signal.resample_poly(far_end, 3, 2).astype(np.int16)
        utterance = near_end[np.flatnonzero(np.abs(near_end) > 300)[0] :][:24_000]
        self.utterance = signal.resample_poly(utterance.astype(float), 3, 1)
        self.random = np.random.default_rng(1)
        self.impulse_responses = np.array([self.create_impulse_response() for _ in range(channel_count)])
        self.echo_tail = np.zeros((channel_count, self.impulse_responses.shape[1] + STEP_SAMPLES - 1))
        self.render_buffer = bytearray()
        self.pending_near_end = np.zeros(0)
        self.time_s = 0.0
        self.stepped = asyncio.Event()

    def create_impulse_response(self):
        """An echo path with a delay of 120 ms, low-pass filtered so that it can be decimated."""
        response = 0.03 * self.random.standard_normal(4800) * np.exp(-np.arange(4800) / 700)
        response[0] = 1.5
        return np.pad(np.convolve(response, signal.firwin(97, 0.3)), (5760, 0))

    def get_speech(self, turn_index):
        return self.far_end[9000 * turn_index :][: TURN_S * RENDER_RATE].tobytes()

    def start_near_end_speech(self):
        self.pending_near_end = self.utterance

    async def capture(self):
        """Advances the clock by STEP_S, and returns the microphone's interleaved PCM."""
        await asyncio.sleep(STEP_S / 4)
        render = bytes(self.render_buffer[: round(STEP_S * RENDER_BYTES_PER_S)])
        del self.render_buffer[: len(render)]
        if render:
            upsampled = np.zeros((1, STEP_SAMPLES))
            upsampled[0, : len(render) : 2] = np.frombuffer(render, np.int16)
            self.echo_tail += signal.fftconvolve(upsampled, self.impulse_responses)
        mixture = self.echo_tail[:, :STEP_SAMPLES] + 3 * self.random.standard_normal((self.channel_count, STEP_SAMPLES))
        mixture[:, : len(self.pending_near_end)] += self.pending_near_end[:STEP_SAMPLES]
        self.echo_tail = np.pad(self.echo_tail[:, STEP_SAMPLES:], ((0, 0), (0, STEP_SAMPLES)))
        self.pending_near_end = self.pending_near_end[STEP_SAMPLES:]
        self.time_s += STEP_S
        self.stepped.set()
        self.stepped.clear()
        frames = mixture.T[:: SIMULATION_RATE // self.capture_rate]
        return np.clip(frames, -32768, 32767).astype(np.int16).tobytes()

    async def sleep(self, duration_s):
        for _ in range(round(duration_s / STEP_S)):
            await self.stepped.wait()

    async def drain_render_buffer(self, remaining_bytes=0):
        while len(self.render_buffer) > remaining_bytes:
            await self.stepped.wait()

    async def run_turns(self, speak, has_barge_in, turn_count=10):
        """Returns the result of `speak(pcm)` for each of the agent's turns."""
        results = []
        for turn_index in range(turn_count):
            await self.sleep(0.6)
            speaking = asyncio.create_task(speak(self.get_speech(turn_index)))
            if has_barge_in:
                await self.sleep(0.8)
                self.start_near_end_speech()
                await self.sleep(2)
            results.append(await asyncio.wait_for(speaking, 60))
        return results


class EchoMeter:
    """Records a filter's input and output energy."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.input_energy = 0.0
        self.output_energy = 0.0

    def add_frame(self, input_pcm, output_pcm):
        self.input_energy += compute_energy(input_pcm)
        self.output_energy += compute_energy(output_pcm)

    @property
    def erle_db(self):
        return 10 * np.log10(self.input_energy / self.output_energy)


def compute_energy(pcm):
    return np.square(np.frombuffer(pcm, np.int16), dtype=float).sum()
