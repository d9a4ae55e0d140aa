import { type Audio, checkAudio, type OutputOf, viewAs } from "./audio.ts";
import { convertError, limits, native } from "./native.ts";
import { OPTION_KEYS, type Options, resolveSettings } from "./settings.ts";
import { convertStats, type Stats } from "./stats.ts";
import { Suppressor } from "./suppressor.ts";
import { checkBoolean, checkNumber, checkOptions } from "./validate.ts";

export interface CancelOptions extends Options {
  /** Process causally, as in a live call. It is false by default. */
  streaming?: boolean;
  /** The maximum offset between the starts of the tracks, in seconds: 60 by default, and at most 1,800. */
  maxOffsetS?: number;
}

export interface CancelResult<T extends Audio> {
  /** The microphone track without the echo, and sample-aligned with it. */
  output: OutputOf<T>;
  stats: Stats;
}

const DENOISE_KEYS = [
  "maxAttenuationDb",
  "autoGain",
  "targetLevelDbfs",
  "microphoneChannels",
  "model",
  "encoding",
] as const;

export type DenoiseOptions = Pick<Options, (typeof DENOISE_KEYS)[number]>;

/** Cancels the echo of `speaker` in a whole recording. It copies both tracks, and runs on the thread pool. */
export async function cancel<T extends Audio>(
  microphone: T,
  speaker: Audio,
  rate: number,
  options: CancelOptions = {},
): Promise<CancelResult<T>> {
  checkOptions(options, [...OPTION_KEYS, "streaming", "maxOffsetS"]);
  const settings = resolveSettings(rate, options, limits.maxRecordingSpeakerChannels);
  const { model, streaming = false, maxOffsetS } = options;
  checkBoolean("streaming", streaming);
  if (maxOffsetS !== undefined) {
    checkNumber("maxOffsetS", maxOffsetS, 0, limits.maxOffsetS);
  }
  checkAudio("microphone", microphone, settings.microphoneChannels, settings.encoding);
  checkAudio("speaker", speaker, settings.speakerChannels, settings.speakerEncoding);
  try {
    const result = await native.cancel(microphone, speaker, settings, Suppressor.unwrap(model), streaming, maxOffsetS);
    // An array over native memory could not be transferred to another thread, so the result is copied.
    return { output: viewAs(microphone, new Uint8Array(result.bytes).buffer), stats: convertStats(result.stats) };
  } catch (error) {
    throw convertError(error);
  }
}

/** Suppresses the background noise in a recording of speech, on the thread pool. The output is sample-aligned. */
export async function denoise<T extends Audio>(
  microphone: T,
  rate: number,
  options: DenoiseOptions = {},
): Promise<OutputOf<T>> {
  checkOptions(options, DENOISE_KEYS);
  const silence = new Float32Array(0);
  const { output } = await cancel(microphone, silence, rate, { ...options, mode: "denoise", streaming: true });
  return output;
}
