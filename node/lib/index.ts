/**
 * Acoustic echo cancellation. `speaker` is the render (far-end) signal, and `microphone` is the capture (near-end) signal.
 * @module
 */

export { type Audio, decode, type Encoding, encode, type OutputOf } from "./audio.ts";
export { EchoCanceller, type EchoCancellerOptions, processBatch } from "./canceller.ts";
export { type CancelOptions, type CancelResult, cancel, type DenoiseOptions, denoise } from "./recording.ts";
export type { Mode, Options } from "./settings.ts";
export type { Cause, Failure, Stats, Status } from "./stats.ts";
export { Suppressor } from "./suppressor.ts";
export { MicrophoneTransform } from "./transform.ts";
