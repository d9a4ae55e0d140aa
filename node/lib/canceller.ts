import { isSharedArrayBuffer, isUint8Array } from "node:util/types";
import { type Audio, allocateOutput, checkAudio, type Encoding, type OutputOf } from "./audio.ts";
import { callNative, limits, type NativeCanceller, native } from "./native.ts";
import { OPTION_KEYS, type Options, resolveSettings, type Settings } from "./settings.ts";
import { convertStats, type Stats } from "./stats.ts";
import { Suppressor } from "./suppressor.ts";
import { checkNumber, checkOptions, checkType } from "./validate.ts";

export interface EchoCancellerOptions extends Options {
  /** The result of `saveState` in an earlier call, for a warm start. */
  state?: Uint8Array;
}

/** An acoustic echo canceller for a stream. Chunks may have any number of frames. */
export class EchoCanceller implements Disposable {
  readonly #native: NativeCanceller;
  readonly #settings: Settings;

  /** @param rate The sample rate of the microphone and of the output, from 8,000 to 96,000 Hz. */
  constructor(rate: number, options: EchoCancellerOptions = {}) {
    checkOptions(options, [...OPTION_KEYS, "state"]);
    const { model, state } = options;
    checkType(state === undefined || isUint8Array(state), "state", state, "a Buffer");
    this.#settings = resolveSettings(rate, options, limits.maxSpeakerChannels);
    this.#native = callNative(() => new native.Canceller(this.#settings, Suppressor.unwrap(model), state));
  }

  /** Passes the far-end signal as it is played. A chunk of over one second is queued. */
  play(speaker: Audio): void {
    this.#checkSpeaker("speaker", speaker);
    callNative(() => this.#native.play(speaker));
  }

  /** Appends far-end audio that will be played after all pending audio, up to 600 s in total. */
  queue(speaker: Audio): void {
    this.#checkSpeaker("speaker", speaker);
    callNative(() => this.#native.queue(speaker));
  }

  /** Discards all far-end audio that has not been played, as on barge-in. */
  clear(): void {
    this.#native.clear();
  }

  /**
   * Returns `microphone` without the echo, as a new array that is delayed by `latencySamples`.
   * @param speaker The far-end signal of the same interval, instead of a call to `play`.
   */
  process<T extends Audio>(microphone: T, speaker?: Audio): OutputOf<T> {
    this.#checkChunk(microphone, speaker);
    const output = allocateOutput(microphone);
    callNative(() => this.#native.process(microphone, speaker, output));
    return output;
  }

  /** Like `process`, but overwrites `microphone` with the result, which avoids an allocation. */
  processInPlace(microphone: Audio, speaker?: Audio): void {
    this.#checkChunk(microphone, speaker);
    checkType(
      microphone.buffer instanceof ArrayBuffer || !isSharedArrayBuffer(microphone.buffer),
      "microphone",
      microphone,
      "an array that is not shared between threads",
    );
    callNative(() => this.#native.process(microphone, speaker));
  }

  /** Returns to the state of a new call: discards the filters and all pending audio. */
  reset(): void {
    this.#native.reset();
  }

  /** Serializes the estimated echo paths, for the `state` option of a later call. */
  saveState(): Buffer {
    return this.#native.saveState();
  }

  /** Delays the microphone enough to cancel an echo that leads by `stats.earlyMs`, from 0 (no delay) to 250 ms. */
  holdMicrophone(earlyMs: number): void {
    this.#native.holdMicrophone(checkNumber("earlyMs", earlyMs, 0, limits.maxHoldMs));
  }

  /** Frees the native memory without waiting for garbage collection. Any later use throws an `Error`. */
  close(): void {
    this.#native.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** Whether the near-end user is speaking: a debounced flag for barge-in. */
  get speechDetected(): boolean {
    return this.#native.speechDetected;
  }

  /** The probability of near-end speech in the latest 10 ms block, from 0 to 1. */
  get voiceProbability(): number {
    return this.#native.voiceProbability;
  }

  /** The estimated duration of the far-end audio that has not been played yet, in seconds. */
  get queuedS(): number {
    return this.#native.queuedS;
  }

  /** The delay from input to output in frames: at most 20 ms, plus any hold. */
  get latencySamples(): number {
    return this.#native.latencySamples;
  }

  /** The delay from input to output in milliseconds. */
  get latencyMs(): number {
    return this.#native.latencyMs;
  }

  /** A snapshot of the call's status, delay, drift and ERLE. */
  get stats(): Stats {
    return convertStats(this.#native.stats);
  }

  /** The number of interleaved microphone channels. */
  get microphoneChannels(): number {
    return this.#settings.microphoneChannels;
  }

  /** The sample format of microphone and output bytes. */
  get encoding(): Encoding {
    return this.#settings.encoding;
  }

  /** @internal Validates one stream of a batch, and returns its native canceller. */
  prepareBatch(index: number, microphone: Audio, speaker: Audio | undefined): NativeCanceller {
    this.#checkMicrophone(`microphones[${index}]`, microphone);
    if (speaker !== undefined) {
      this.#checkSpeaker(`speakers[${index}]`, speaker);
    }
    return this.#native;
  }

  #checkChunk(microphone: Audio, speaker: Audio | undefined): void {
    this.#checkMicrophone("microphone", microphone);
    if (speaker !== undefined) {
      this.#checkSpeaker("speaker", speaker);
    }
  }

  #checkMicrophone(name: string, microphone: Audio): void {
    checkAudio(name, microphone, this.#settings.microphoneChannels, this.#settings.encoding);
  }

  #checkSpeaker(name: string, speaker: Audio): void {
    checkAudio(name, speaker, this.#settings.speakerChannels, this.#settings.speakerEncoding);
  }
}

/**
 * Returns `cancellers[i].process(microphones[i], speakers[i])` for each index, from one native call.
 * If any argument is invalid, no canceller advances.
 */
export function processBatch<T extends Audio>(
  cancellers: readonly EchoCanceller[],
  microphones: readonly T[],
  speakers?: readonly (Audio | undefined)[],
): OutputOf<T>[] {
  checkType(Array.isArray(cancellers), "cancellers", cancellers, "an array");
  const captures = copyBatchArray("microphones", microphones, cancellers.length);
  const renders = copyBatchArray("speakers", speakers ?? new Array(cancellers.length), cancellers.length);
  const natives = new Set<NativeCanceller>();
  for (const [index, canceller] of cancellers.entries()) {
    checkType(canceller instanceof EchoCanceller, `cancellers[${index}]`, canceller, "an EchoCanceller");
    natives.add(canceller.prepareBatch(index, captures[index], renders[index]));
    if (natives.size <= index) {
      throw new RangeError(`cancellers[${index}] is also cancellers[${cancellers.indexOf(canceller)}]`);
    }
  }
  const outputs = captures.map(allocateOutput);
  callNative(() => native.processBatch([...natives], captures, renders, outputs));
  return outputs;
}

/** Returns a plain array, so that no accessor runs while the addon holds pointers to the samples. */
function copyBatchArray<T>(name: string, items: readonly T[], expectedLength: number): T[] {
  checkType(Array.isArray(items), name, items, "an array");
  if (items.length !== expectedLength) {
    throw new RangeError(`${name}.length is ${items.length}, expected cancellers.length, ${expectedLength}`);
  }
  return [...items];
}
