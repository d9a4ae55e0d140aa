import type { NativeStats } from "./native.ts";

/** Whether the echo is being cancelled, and if not, why. */
export type Status =
  | "listening"
  | "cancelling"
  | "speaker_silent"
  | "microphone_silent"
  | "no_echo"
  | "same_tracks"
  | "swapped"
  | "echo_remains"
  | "early_echo"
  | "echo_ended";

/** The likely cause of a {@link Failure}. */
export type Cause = "searching" | "delay_jumped" | "early_echo" | "another_loudspeaker" | "clipping" | "path_changed";

/** An interval of the microphone signal with an ERLE below 6 dB. Times are in seconds. */
export interface Failure {
  startS: number;
  endS: number;
  cause: Cause;
}

/** The statistics of a call or a recording. */
export interface Stats {
  status: Status;
  /** The result as text, for users. */
  summary: string;
  echoFound: boolean;
  /** The echo delay, once it is found. It is negative if the echo precedes the speaker signal. */
  delayMs: number | null;
  /** The clock drift. It is positive if the delay increases. */
  driftPpm: number | null;
  /** The lead of a non-causal echo: the argument for `holdMicrophone`. */
  earlyMs: number | null;
  /** Echo return loss enhancement (ERLE) over the whole call, from 0 to 60 dB. */
  removedDb: number;
  /** The ERLE over about the last second of echo. */
  recentRemovedDb: number;
  /** The total duration of all failures, in seconds. */
  failedS: number;
  /** A stream keeps only the latest. */
  failures: Failure[];
  /** The current probability of near-end speech. It is 0 for a recording. */
  voiceProbability: number;
  /** The current state of the barge-in detector. It is false for a recording. */
  speechDetected: boolean;
  /** Whether the microphone saturates often enough to limit the ERLE. */
  microphoneClips: boolean;
  /** The number of NaN, infinite or out-of-range samples, which were replaced by zero. */
  invalidSamples: number;
}

/** Renames the crate's fields to camel case. */
export function convertStats(stats: NativeStats): Stats {
  const convertFields = (fields: object): object =>
    Object.fromEntries(
      Object.entries(fields).map(([key, value]) => [
        key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()),
        Array.isArray(value) ? value.map(convertFields) : value,
      ]),
    );
  return convertFields(stats) as Stats;
}
