"""An asyncio agent that stops speaking on barge-in. Recordings replace the devices.

python barge_in.py samples/mic.wav samples/speaker.wav
"""

import asyncio
import sys
import wave
from collections.abc import AsyncIterator

import adaline

CHUNK_S = 0.02


async def read_chunks(recording: wave.Wave_read) -> AsyncIterator[bytes]:
    while chunk := recording.readframes(round(CHUNK_S * recording.getframerate())):
        yield chunk
        await asyncio.sleep(0)


async def speak(canceller: adaline.EchoCanceller, speech: bytes) -> None:
    canceller.queue(speech)  # and hand it to the player
    try:
        while canceller.queued_s > 0:
            await asyncio.sleep(0)
    finally:
        canceller.clear()  # and stop the player


async def main() -> None:
    with wave.open(sys.argv[1]) as capture, wave.open(sys.argv[2]) as render:
        canceller = adaline.EchoCanceller(capture.getframerate(), speaker_rate=render.getframerate())
        speaking = asyncio.create_task(speak(canceller, render.readframes(render.getnframes())))
        await asyncio.sleep(0)
        async for chunk in read_chunks(capture):
            canceller.process(chunk)  # give the result to the recogniser
            if canceller.speech_detected:
                speaking.cancel()
                print(f"interrupted at {capture.tell() / capture.getframerate():.1f} s")
                break


asyncio.run(main())
