"""Puts the canceller in front of a speech recogniser, which then transcribes only the near-end speech.

    pip install pocketsphinx
    python python/examples/transcribe.py samples/mic.wav samples/speaker.wav

The files are 16-bit mono, and the microphone's is at 16 kHz.
"""

import sys
import wave

import adaline
from pocketsphinx import Decoder

with wave.open(sys.argv[1]) as microphone, wave.open(sys.argv[2]) as speaker:
    canceller = adaline.EchoCanceller(16_000, speaker_rate=speaker.getframerate())
    recogniser = Decoder()
    recogniser.start_utt()
    while chunk := microphone.readframes(16_000 // 50):
        canceller.play(speaker.readframes(speaker.getframerate() // 50))
        recogniser.process_raw(canceller.process(chunk))
    recogniser.end_utt()

print(" ".join(word.word.partition("(")[0] for word in recogniser.seg() if word.word[0].isalpha()))
