import assert from "node:assert/strict";
import { once } from "node:events";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { Worker } from "node:worker_threads";
import { cancel, decode, denoise, EchoCanceller, encode, MicrophoneTransform, processBatch, Suppressor } from "adaline";
import { measureErleDb, microphone, microphoneBytes, RATE, speaker, speakerBytes, toInt16 } from "./signals.ts";

const expected = new EchoCanceller(RATE).process(microphone, speaker);
const expectedBytes = encode(expected, "pcm16");

test("play and process cancel the sample call in chunks of any length", () => {
  using canceller = new EchoCanceller(RATE);
  const output = new Float32Array(microphone.length);
  for (let start = 0; start < microphone.length; start += 333) {
    canceller.play(speaker.subarray(start, start + 333));
    output.set(canceller.process(microphone.subarray(start, start + 333)), start);
  }
  assert.ok(measureErleDb(microphone, output) > 40);
  const { status, echoFound, delayMs, earlyMs } = canceller.stats;
  assert.deepEqual({ status, echoFound, earlyMs }, { status: "cancelling", echoFound: true, earlyMs: null });
  assert.ok(Math.abs((delayMs ?? 0) - 120) < 5);
  assert.equal(canceller.latencyMs, 20);
});

test("each audio type returns the same samples in its own type, and the input is unchanged", () => {
  const input = toInt16(microphoneBytes);
  assert.deepEqual(new EchoCanceller(RATE).process(input, speaker), toInt16(expectedBytes));
  assert.deepEqual(input, toInt16(microphoneBytes));
  const unaligned = Buffer.concat([Buffer.of(0), microphoneBytes]).subarray(1);
  assert.deepEqual(new EchoCanceller(RATE).process(unaligned, toInt16(speakerBytes)), expectedBytes);
  assert.deepEqual(new EchoCanceller(RATE).process(new Float32Array(0)), new Float32Array(0));
});

test("processInPlace overwrites only its view with the output of process", () => {
  using canceller = new EchoCanceller(RATE);
  const samples = microphone.slice();
  for (let start = 0; start < samples.length; start += 320) {
    canceller.processInPlace(samples.subarray(start, start + 320), speaker.subarray(start, start + 320));
  }
  assert.deepEqual(samples, expected);
  const bytes = Buffer.from(microphoneBytes);
  new EchoCanceller(RATE).processInPlace(bytes, speakerBytes);
  assert.deepEqual(bytes, expectedBytes);
  const shared = new Float32Array(new SharedArrayBuffer(4));
  assert.throws(() => canceller.processInPlace(shared), { name: "TypeError", message: /^microphone is .*shared/ });
});

for (const encoding of ["mulaw", "alaw"] as const) {
  test(`${encoding} bytes are decoded and encoded`, () => {
    const capture = encode(microphone, encoding);
    const output = new EchoCanceller(RATE, { encoding, speakerEncoding: "pcm16" }).process(capture, speakerBytes);
    assert.deepEqual(output, encode(new EchoCanceller(RATE).process(decode(capture, encoding), speaker), encoding));
  });
}

test("G.711 codes have their standard values", () => {
  assert.deepEqual(decode(Buffer.of(0xff, 0x80), "mulaw"), Float32Array.of(0, 32_124 / 32_768));
  assert.deepEqual(encode(Int16Array.of(8, 32_256), "alaw"), Buffer.of(0xd5, 0xaa));
});

test("queued speech is cancelled until the user barges in, and clear discards the rest", () => {
  const canceller = new EchoCanceller(RATE);
  canceller.queue(speaker);
  assert.ok(Math.abs(canceller.queuedS - 11) < 0.1);
  let position = 0;
  for (; !canceller.speechDetected && position < microphone.length; position += 320) {
    canceller.process(microphone.subarray(position, position + 320));
  }
  assert.ok(position > 5 * RATE && position < 5.6 * RATE, `speech was detected at ${position / RATE} s`);
  canceller.clear();
  assert.equal(canceller.queuedS, 0);
});

test("reset returns to the state of a new call", () => {
  const canceller = new EchoCanceller(RATE);
  canceller.process(microphone, speaker);
  canceller.reset();
  assert.equal(canceller.stats.echoFound, false);
  assert.ok(measureErleDb(microphone, canceller.process(microphone, speaker)) > 40);
});

test("a saved state shortens convergence", () => {
  const measureResidual = (canceller: EchoCanceller) =>
    canceller
      .process(microphone, speaker)
      .subarray(0, RATE)
      .reduce((sum, sample) => sum + sample ** 2, 0);
  const cold = new EchoCanceller(RATE, { mode: "linear" });
  const coldEnergy = measureResidual(cold);
  const warmEnergy = measureResidual(new EchoCanceller(RATE, { mode: "linear", state: cold.saveState() }));
  assert.ok(warmEnergy < coldEnergy / 2, `the residual energy is ${warmEnergy} warm and ${coldEnergy} cold`);
});

test("holdMicrophone adds latency", () => {
  const canceller = new EchoCanceller(RATE);
  canceller.holdMicrophone(100);
  assert.ok(canceller.latencyMs > 120);
});

test("a suppressor is loaded from a weight file", () => {
  const model = Suppressor.load(new URL("../../src/echo/suppress/built-in.weights", import.meta.url));
  assert.deepEqual(new EchoCanceller(RATE, { model }).process(microphone, speaker), expected);
});

test("processBatch equals process on each stream", () => {
  const cancellers = [new EchoCanceller(RATE), new EchoCanceller(RATE), new EchoCanceller(RATE)];
  const outputs = processBatch(cancellers, [microphone, microphoneBytes, microphone], [speaker, speaker, undefined]);
  assert.deepEqual(outputs, [expected, expectedBytes, new EchoCanceller(RATE).process(microphone)]);
  assert.deepEqual(processBatch([], []), []);
});

test("the transform accepts chunks that split a sample, and flushes the latency", async () => {
  const input = microphoneBytes.subarray(0, 2 * RATE);
  const chunks = Array.from({ length: Math.ceil(input.length / 333) }, (_, index) =>
    input.subarray(333 * index, 333 * (index + 1)),
  );
  const output = await buffer(Readable.from(chunks).pipe(new MicrophoneTransform(new EchoCanceller(RATE))));
  assert.deepEqual(output, Buffer.concat([Buffer.alloc(640), input]));
});

test("cancel computes off the main thread, on a copy of its input", async () => {
  const input = microphone.slice();
  const processStart = process.cpuUsage();
  const threadStart = process.threadCpuUsage();
  const pending = cancel(input, speakerBytes, RATE);
  input.fill(0);
  const { output, stats } = await pending;
  assert.ok(process.threadCpuUsage(threadStart).user < process.cpuUsage(processStart).user / 2);
  assert.equal(output.length, microphone.length);
  assert.ok(measureErleDb(microphone, output) > 40);
  assert.equal(stats.status, "cancelling");
  assert.ok(output.some((sample) => sample !== 0));
});

test("streaming cancel equals the stream without its latency", async () => {
  const { output } = await cancel(microphoneBytes, speakerBytes, RATE, { streaming: true });
  assert.deepEqual(output.subarray(0, -640), expectedBytes.subarray(640));
});

test("denoise attenuates noise", async () => {
  const noise = decode(microphoneBytes, "pcm16").map((_, index) => 0.02 * ((Math.sin(index) * 43_758.5453) % 1));
  assert.ok(measureErleDb(noise, await denoise(noise, RATE)) > 10);
});

test("maxAttenuationDb limits noise suppression, and autoGain reaches targetLevelDbfs", async () => {
  const noise = microphone.map((_, index) => 0.02 * ((Math.sin(index) * 43_758.5453) % 1));
  assert.ok(Math.abs(measureErleDb(noise, await denoise(noise, RATE, { maxAttenuationDb: 6 })) - 5.5) < 0.6);
  const speech = decode(speakerBytes, "pcm16");
  const quiet = new EchoCanceller(RATE, { autoGain: true, targetLevelDbfs: -30 }).process(speech);
  const loud = new EchoCanceller(RATE, { autoGain: true }).process(speech);
  assert.ok(Math.abs(measureErleDb(loud, quiet) - 10) < 1);
});

test("worker threads give the same output, and can be terminated while a task runs", async () => {
  const workers = [0, 1].map(() => new Worker(new URL("worker.ts", import.meta.url)));
  const messages = await Promise.all(workers.map((worker) => once(worker, "message")));
  await Promise.all(workers.map((worker) => worker.terminate()));
  assert.deepEqual(messages, [[expected], [expected]]);
});
