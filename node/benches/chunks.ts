// CPU microseconds for `play` and `process` on a 20 ms chunk of the sample call, from Node.js and from Rust.
//
//     npm run build && node benches/chunks.ts [COMMAND...]
//
// COMMAND runs chunks.rs, and is `cargo bench` by default. The CPU time of Node.js includes garbage collection.

import { execFileSync } from "node:child_process";
import { type Audio, decode, EchoCanceller } from "adaline";
import { readSampleBytes } from "../examples/samples.ts";

const RATE = 16_000;
const CHUNK_BYTES = 640;
const CALL_COUNT = 10;
const ROUND_COUNT = 21;
const [program, ...programArguments] =
  process.argv.length > 2
    ? process.argv.slice(2)
    : "cargo bench --quiet --package adaline-node --bench chunks".split(" ");

function splitChunks(bytes: Buffer): Uint8Array<ArrayBuffer>[] {
  return Array.from({ length: bytes.length / CHUNK_BYTES }, (_, index) =>
    Uint8Array.from(bytes.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES)),
  );
}

function measureNode(convert: (bytes: Uint8Array<ArrayBuffer>) => Audio, isInPlace = false): number {
  const original = microphoneChunks.map(convert);
  const microphone = original.map((chunk) => convert(new Uint8Array(CHUNK_BYTES)).subarray(0, chunk.length));
  const speaker = speakerChunks.map(convert);
  let totalUs = 0;
  for (let call = 0; call < CALL_COUNT; call++) {
    using canceller = new EchoCanceller(RATE);
    for (const [index, chunk] of microphone.entries()) {
      chunk.set(original[index]);
    }
    const start = process.cpuUsage();
    for (let index = 0; index < microphone.length; index++) {
      canceller.play(speaker[index]);
      if (isInPlace) {
        canceller.processInPlace(microphone[index]);
      } else {
        canceller.process(microphone[index]);
      }
    }
    const { user, system } = process.cpuUsage(start);
    totalUs += user + system;
  }
  return totalUs / (CALL_COUNT * microphone.length);
}

const microphoneChunks = splitChunks(readSampleBytes("mic"));
const speakerChunks = splitChunks(readSampleBytes("speaker"));
const cases: Record<string, () => number> = {
  "Rust, f32, in place": () => Number(execFileSync(program, programArguments, { cwd: import.meta.dirname })),
  "Float32Array, in place": () => measureNode((bytes) => decode(bytes, "pcm16"), true),
  Float32Array: () => measureNode((bytes) => decode(bytes, "pcm16")),
  Int16Array: () => measureNode((bytes) => new Int16Array(bytes.buffer)),
  Buffer: () => measureNode((bytes) => Buffer.from(bytes.buffer)),
  "Call overhead (1-frame chunks)": () => measureNode((bytes) => decode(bytes.subarray(0, 2), "pcm16")),
};

// The cases alternate, so that each ratio compares two measurements under the same machine load.
const rounds = Array.from({ length: ROUND_COUNT }, () => Object.values(cases).map((measure) => measure()));
const computeMedian = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];
console.log("| Caller | µs per chunk | Relative to Rust |\n|---|---|---|");
for (const [index, name] of Object.keys(cases).entries()) {
  const microseconds = computeMedian(rounds.map((round) => round[index]));
  const ratio = computeMedian(rounds.map((round) => round[index] / round[0]));
  console.log(`| ${name} | ${microseconds.toFixed(1)} | ${ratio.toFixed(2)} |`);
}
