import { Transform, type TransformCallback } from "node:stream";
import { encode, SAMPLE_BYTES } from "./audio.ts";
import { EchoCanceller } from "./canceller.ts";
import { checkType } from "./validate.ts";

/**
 * Cancels the echo in a stream of microphone bytes in the canceller's `encoding`. Chunks may end inside a frame.
 * The output is delayed by `latencySamples`, and that many extra frames are flushed at the end.
 */
export class MicrophoneTransform extends Transform {
  readonly #canceller: EchoCanceller;
  #partialFrame = Buffer.alloc(0);

  /** @param canceller It receives the far-end signal through `play` or `queue`. The stream does not close it. */
  constructor(canceller: EchoCanceller) {
    checkType(canceller instanceof EchoCanceller, "canceller", canceller, "an EchoCanceller");
    super();
    this.#canceller = canceller;
  }

  override _transform(chunk: Buffer, _encoding: BufferEncoding, callback: TransformCallback): void {
    const bytes = this.#partialFrame.length > 0 ? Buffer.concat([this.#partialFrame, chunk]) : chunk;
    const frameBytes = this.#canceller.microphoneChannels * SAMPLE_BYTES[this.#canceller.encoding];
    const wholeBytes = bytes.length - (bytes.length % frameBytes);
    this.#partialFrame = Buffer.from(bytes.subarray(wholeBytes));
    settleCallback(callback, () => this.#canceller.process(bytes.subarray(0, wholeBytes)));
  }

  override _flush(callback: TransformCallback): void {
    settleCallback(callback, () => {
      if (this.#partialFrame.length > 0) {
        throw new RangeError(`the microphone stream ends ${this.#partialFrame.length} bytes into a frame`);
      }
      const { latencySamples, microphoneChannels, encoding } = this.#canceller;
      return this.#canceller.process(encode(new Float32Array(latencySamples * microphoneChannels), encoding));
    });
  }
}

/** Passes the result or the exception of `produce` to `callback`. */
function settleCallback(callback: TransformCallback, produce: () => Buffer): void {
  let output: Buffer;
  try {
    output = produce();
  } catch (error) {
    callback(error as Error);
    return;
  }
  callback(null, output);
}
