import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { cancel, decode, denoise, EchoCanceller, encode, MicrophoneTransform, processBatch, Suppressor } from "adaline";
import { RATE } from "./signals.ts";

/** Bypasses the type checker, as a JavaScript caller does. */
const untyped = (value: unknown) => value as never;
const create = (options: unknown) => () => new EchoCanceller(RATE, untyped(options));
const canceller = new EchoCanceller(RATE);
const chunk = new Float32Array(160);

const typeErrors: [string, () => unknown][] = [
  ["rate is '16000'", () => new EchoCanceller(untyped("16000"))],
  ["rate is undefined", () => denoise(chunk, untyped(undefined))],
  ["options is null", create(null)],
  ["options.speaker_rate is 24000", create({ speaker_rate: 24_000 })],
  ["options.mode is 'linear'", () => denoise(chunk, RATE, untyped({ mode: "linear" }))],
  ["speakerRate is 24000n", create({ speakerRate: 24_000n })],
  ["mode is 1", create({ mode: 1 })],
  ["model is 'laptop.weights'", create({ model: "laptop.weights" })],
  ["state is 'saved'", create({ state: "saved" })],
  ["microphone is [ 0, 1 ]", () => canceller.process(untyped([0, 1]))],
  ["microphone is Float64Array(1)", () => cancel(untyped(new Float64Array(1)), chunk, RATE)],
  ["speaker is null", () => canceller.process(chunk, untyped(null))],
  ["speaker is ArrayBuffer", () => canceller.play(untyped(new ArrayBuffer(2)))],
  ["speaker is undefined", () => canceller.queue(untyped(undefined))],
  ["streaming is 1", () => cancel(chunk, chunk, RATE, untyped({ streaming: 1 }))],
  ["cancellers[1] is {}", () => processBatch([canceller, untyped({})], [chunk, chunk])],
  ["microphones is Float32Array(160)", () => processBatch([canceller], untyped(chunk))],
  ["microphones[0] is undefined", () => processBatch([canceller], new Array(1))],
  ["canceller is 16000", () => new MicrophoneTransform(untyped(RATE))],
  ["samples is <Buffer 00>", () => encode(untyped(Buffer.alloc(1)), "mulaw")],
  ["path is 3", () => Suppressor.load(untyped(3))],
];

const rangeErrors: [string, () => unknown][] = [
  ["rate is 7999", () => new EchoCanceller(7_999)],
  ["rate is NaN", () => new EchoCanceller(Number.NaN)],
  ["rate is 16000.5", () => new EchoCanceller(16_000.5)],
  ["speakerRate is 4294983296", create({ speakerRate: 2 ** 32 + RATE })],
  ["microphoneChannels is 0", create({ microphoneChannels: 0 })],
  ["speakerChannels is 3", create({ speakerChannels: 3 })],
  ["speakerChannels is 9", () => cancel(chunk, chunk, RATE, { speakerChannels: 9 })],
  ["mode is 'loud'", create({ mode: "loud" })],
  ["speakerEncoding is 'opus'", create({ speakerEncoding: "opus" })],
  ["encoding is 'ulaw'", () => decode(Buffer.alloc(1), untyped("ulaw"))],
  ["invalid saved state", create({ state: Buffer.alloc(100) })],
  ["invalid saved state", create({ state: new EchoCanceller(8_000).saveState() })],
  ["microphone.length is 3", () => canceller.process(Buffer.alloc(3))],
  ["speaker.length is 3", () => new EchoCanceller(RATE, { speakerChannels: 2 }).play(new Int16Array(3))],
  ["speaker has 80 frames", () => canceller.process(chunk, chunk.subarray(80))],
  ["601.0 s of audio", () => canceller.queue(new Int16Array(601 * RATE))],
  ["earlyMs is 251", () => canceller.holdMicrophone(251)],
  ["maxOffsetS is -1", () => cancel(chunk, chunk, RATE, { maxOffsetS: -1 })],
  ["speakers.length is 0", () => processBatch([canceller], [chunk], [])],
  ["cancellers[1] is also cancellers[0]", () => processBatch([canceller, canceller], [chunk, chunk])],
  [
    "ends 1 bytes into a frame",
    () => buffer(Readable.from([Buffer.alloc(3)]).pipe(new MicrophoneTransform(canceller))),
  ],
];

for (const [errorType, cases] of [
  [TypeError, typeErrors],
  [RangeError, rangeErrors],
] as const) {
  for (const [text, call] of cases) {
    test(`${errorType.name}: ${text}`, () =>
      assert.rejects(async () => call(), { name: errorType.name, message: new RegExp(RegExp.escape(text)) }));
  }
}

test("an invalid stream in a batch advances no canceller", () => {
  const first = new EchoCanceller(RATE);
  const invalid = new Float32Array(160).fill(Number.NaN);
  assert.throws(
    () => processBatch([first, canceller], [invalid, chunk], [chunk, chunk.subarray(1)]),
    /^RangeError: stream 1:/,
  );
  assert.equal(first.stats.invalidSamples, 0);
  assert.deepEqual(first.process(invalid), chunk);
  assert.equal(first.stats.invalidSamples, 160);
});

test("a closed canceller throws, also through a transform", async () => {
  const closed = new EchoCanceller(RATE);
  closed.close();
  closed.close();
  assert.throws(() => closed.process(chunk), /the canceller is closed/);
  await assert.rejects(buffer(new MicrophoneTransform(closed).end(Buffer.alloc(2))), /the canceller is closed/);
});

test("a detached array is empty", async () => {
  const detached = new Int16Array(160);
  detached.buffer.transfer();
  assert.equal(canceller.process(detached).length, 0);
  assert.equal((await cancel(detached, detached, RATE)).output.length, 0);
});

test("a missing weight file is named", () => {
  assert.throws(() => Suppressor.load("missing.weights"), /missing\.weights/);
});
