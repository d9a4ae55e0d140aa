// Loads the addon, whose source is in src/. It assumes validated arguments.

import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import type { Audio, Encoding } from "./audio.ts";
import type { Settings } from "./settings.ts";

export type NativeModel = object;
export type NativeStats = Record<string, unknown>;

export interface NativeCanceller {
  play(speaker: Audio): void;
  queue(speaker: Audio): void;
  clear(): void;
  process(microphone: Audio, speaker: Audio | undefined, output?: Audio): void;
  reset(): void;
  saveState(): Buffer;
  holdMicrophone(earlyMs: number): boolean;
  close(): void;
  readonly queuedS: number;
  readonly speechDetected: boolean;
  readonly voiceProbability: number;
  readonly latencySamples: number;
  readonly latencyMs: number;
  readonly stats: NativeStats;
}

interface Addon {
  Canceller: new (settings: Settings, model?: NativeModel, state?: Uint8Array) => NativeCanceller;
  processBatch(
    cancellers: NativeCanceller[],
    microphones: Audio[],
    speakers: (Audio | undefined)[],
    outputs: Audio[],
  ): void;
  cancel(
    microphone: Audio,
    speaker: Audio,
    settings: Settings,
    model: NativeModel | undefined,
    isStreaming: boolean,
    maxOffsetS?: number,
  ): Promise<{ bytes: Buffer; stats: NativeStats }>;
  convertSamples(input: Audio, output: Audio, encoding: Encoding): void;
  loadModel(path: string): NativeModel;
  getLimits(): {
    minRate: number;
    maxRate: number;
    maxMicrophoneChannels: number;
    maxSpeakerChannels: number;
    maxRecordingSpeakerChannels: number;
    maxHoldMs: number;
    maxOffsetS: number;
    minLevelDbfs: number;
    maxLevelDbfs: number;
    defaultLevelDbfs: number;
  };
}

const system = `${process.platform}-${process.arch}`;
const addonPath = join(import.meta.dirname, "..", "prebuilds", `${system}.node`);
if (!existsSync(addonPath)) {
  throw new Error(
    `this copy of adaline has no addon for ${system}; run npm pack in node/ of a checkout on this system`,
  );
}

export const native: Addon = createRequire(import.meta.url)(addonPath);
export const limits = native.getLimits();

/** Calls the addon, and rethrows its `InvalidArg` errors as `RangeError`. */
export function callNative<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    throw convertError(error);
  }
}

export function convertError(error: unknown): unknown {
  const isInvalid = Error.isError(error) && "code" in error && error.code === "InvalidArg";
  return isInvalid ? new RangeError(error.message) : error;
}
