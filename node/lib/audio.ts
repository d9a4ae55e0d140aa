import { isFloat32Array, isInt16Array, isUint8Array } from "node:util/types";
import { native } from "./native.ts";
import { checkChoice, checkType } from "./validate.ts";

/** Interleaved samples: floats with full scale at ±1, 16-bit integers, or bytes in an {@link Encoding}. */
export type Audio = Float32Array | Int16Array | Uint8Array;

/** The type of the new array that is returned for an input of type `T`. Bytes are returned as a `Buffer`. */
export type OutputOf<T extends Audio> = T extends Float32Array
  ? Float32Array<ArrayBuffer>
  : T extends Int16Array
    ? Int16Array<ArrayBuffer>
    : Buffer<ArrayBuffer>;

/** The sample format of bytes: 16-bit little-endian PCM, or G.711. */
export type Encoding = keyof typeof SAMPLE_BYTES;

export const SAMPLE_BYTES = { pcm16: 2, mulaw: 1, alaw: 1 } as const;
const ENCODINGS = Object.keys(SAMPLE_BYTES) as Encoding[];

export function checkEncoding(name: string, encoding: Encoding): Encoding {
  return checkChoice(name, encoding, ENCODINGS);
}

/** Checks that `audio` has a supported type, and whole frames. */
export function checkAudio(name: string, audio: Audio, channelCount: number, encoding: Encoding): void {
  const isBytes = isUint8Array(audio);
  checkType(
    isBytes || isFloat32Array(audio) || isInt16Array(audio),
    name,
    audio,
    "a Float32Array, Int16Array or Buffer",
  );
  const frameLength = isBytes ? channelCount * SAMPLE_BYTES[encoding] : channelCount;
  if (audio.length % frameLength !== 0) {
    throw new RangeError(`${name}.length is ${audio.length}, expected a multiple of the frame size, ${frameLength}`);
  }
}

export function allocateOutput<T extends Audio>(input: T): OutputOf<T> {
  return viewAs(input, new ArrayBuffer(input.byteLength));
}

/** Returns a view of `buffer` with the element type of `input`. */
export function viewAs<T extends Audio>(input: T, buffer: ArrayBuffer): OutputOf<T> {
  if (isUint8Array(input)) {
    return Buffer.from(buffer) as OutputOf<T>;
  }
  return (isFloat32Array(input) ? new Float32Array(buffer) : new Int16Array(buffer)) as OutputOf<T>;
}

/** Converts 16-bit PCM or G.711 bytes to floats with full scale at ±1. */
export function decode(bytes: Uint8Array, encoding: Encoding): Float32Array<ArrayBuffer> {
  checkType(isUint8Array(bytes), "bytes", bytes, "a Buffer");
  checkAudio("bytes", bytes, 1, checkEncoding("encoding", encoding));
  const samples = new Float32Array(bytes.length / SAMPLE_BYTES[encoding]);
  native.convertSamples(bytes, samples, encoding);
  return samples;
}

/** Converts samples to 16-bit PCM or G.711 bytes, with rounding and clipping. */
export function encode(samples: Float32Array | Int16Array, encoding: Encoding): Buffer<ArrayBuffer> {
  checkType(isFloat32Array(samples) || isInt16Array(samples), "samples", samples, "a Float32Array or Int16Array");
  const bytes = Buffer.alloc(samples.length * SAMPLE_BYTES[checkEncoding("encoding", encoding)]);
  native.convertSamples(samples, bytes, encoding);
  return bytes;
}
