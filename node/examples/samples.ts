// Reads the sample call in samples/, whose WAV files are 16-bit mono at 16 kHz.

import { readFileSync } from "node:fs";
import { decode } from "adaline";

const WAV_HEADER_BYTES = 44;

export function readSampleBytes(name: "mic" | "speaker" | "voice"): Buffer {
  return readFileSync(new URL(`../../samples/${name}.wav`, import.meta.url)).subarray(WAV_HEADER_BYTES);
}

/** Returns the interval from `startS` to `endS` at 8 kHz, decimated through a triangular low-pass filter. */
export function readTelephoneSample(name: "speaker" | "voice", startS: number, endS: number): Float32Array {
  const samples = decode(readSampleBytes(name), "pcm16").subarray(Math.round(16_000 * startS));
  return Float32Array.from(
    { length: Math.round(8_000 * (endS - startS)) },
    (_, index) => (samples[2 * index] + 2 * samples[2 * index + 1] + samples[2 * index + 2]) / 4,
  );
}
