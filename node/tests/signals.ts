import { decode } from "adaline";
import { readSampleBytes } from "../examples/samples.ts";

export const RATE = 16_000;
export const microphoneBytes = readSampleBytes("mic");
export const speakerBytes = readSampleBytes("speaker");
export const microphone = decode(microphoneBytes, "pcm16");
export const speaker = decode(speakerBytes, "pcm16");

/** Returns the input's energy over the output's from 1 to 4.8 s, where the sample call is far-end single talk. */
export function measureErleDb(input: Float32Array, output: Float32Array): number {
  const computeEnergy = (samples: Float32Array) =>
    samples.subarray(RATE, 4.8 * RATE).reduce((sum, sample) => sum + sample ** 2, 0);
  return 10 * Math.log10(computeEnergy(input) / computeEnergy(output));
}

export function toInt16(bytes: Uint8Array): Int16Array {
  return new Int16Array(new Uint8Array(bytes).buffer);
}
