import { checkEncoding, type Encoding } from "./audio.ts";
import { limits } from "./native.ts";
import type { Suppressor } from "./suppressor.ts";
import { checkBoolean, checkChoice, checkInteger, checkNumber } from "./validate.ts";

const MODES = ["suppress", "linear", "denoise"] as const;

/** Echo cancellation with residual echo suppression, without it, or with noise suppression too. */
export type Mode = (typeof MODES)[number];

/** The options that streams and recordings share. */
export interface Options {
  /** The number of interleaved microphone channels, from 1 (default) to 64. */
  microphoneChannels?: number;
  /** The speaker's sample rate, from 8,000 to 96,000 Hz. By default it is the microphone's. */
  speakerRate?: number;
  /** The number of interleaved speaker channels: 1 (default) or 2, and up to 8 in a recording. */
  speakerChannels?: number;
  /** `"suppress"` by default. */
  mode?: Mode;
  /** With `"denoise"`, the most that noise is attenuated, in dB. By default there is no limit. */
  maxAttenuationDb?: number;
  /** Automatic gain control: brings near-end speech to `targetLevelDbfs`. It is off by default. */
  autoGain?: boolean;
  /** The RMS level of speech with `autoGain`, from -50 to -10 dBFS, and -20 by default. */
  targetLevelDbfs?: number;
  /** A suppressor to use instead of the built-in one. */
  model?: Suppressor;
  /** The sample format of microphone and output bytes, `"pcm16"` by default. */
  encoding?: Encoding;
  /** The sample format of speaker bytes. By default it is `encoding`. */
  speakerEncoding?: Encoding;
}

export const OPTION_KEYS = [
  "microphoneChannels",
  "speakerRate",
  "speakerChannels",
  "mode",
  "maxAttenuationDb",
  "autoGain",
  "targetLevelDbfs",
  "model",
  "encoding",
  "speakerEncoding",
] satisfies (keyof Options)[];

/** The validated options, with defaults applied. */
export type Settings = Readonly<Required<Omit<Options, "model">> & { rate: number }>;

export function resolveSettings(rate: number, options: Options, maxSpeakerChannels: number): Settings {
  const {
    microphoneChannels = 1,
    speakerRate = rate,
    speakerChannels = 1,
    mode = "suppress",
    maxAttenuationDb = Infinity,
    autoGain = false,
    targetLevelDbfs = limits.defaultLevelDbfs,
    encoding = "pcm16",
    speakerEncoding = encoding,
  } = options;
  return {
    rate: checkInteger("rate", rate, limits.minRate, limits.maxRate),
    microphoneChannels: checkInteger("microphoneChannels", microphoneChannels, 1, limits.maxMicrophoneChannels),
    speakerRate: checkInteger("speakerRate", speakerRate, limits.minRate, limits.maxRate),
    speakerChannels: checkInteger("speakerChannels", speakerChannels, 1, maxSpeakerChannels),
    mode: checkChoice("mode", mode, MODES),
    maxAttenuationDb: checkNumber("maxAttenuationDb", maxAttenuationDb, 0, Infinity),
    autoGain: checkBoolean("autoGain", autoGain),
    targetLevelDbfs: checkNumber("targetLevelDbfs", targetLevelDbfs, limits.minLevelDbfs, limits.maxLevelDbfs),
    encoding: checkEncoding("encoding", encoding),
    speakerEncoding: checkEncoding("speakerEncoding", speakerEncoding),
  };
}
