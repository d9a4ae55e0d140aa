// Simulates a caller on a speakerphone for server.ts, faster than real time.
//
//     node examples/caller.ts [PORT]

import { on, once } from "node:events";
import { decode, encode } from "adaline";
import { WebSocket } from "ws";
import { readTelephoneSample } from "./samples.ts";

const FRAME_SAMPLES = 160;
const FRAME_S = 0.02;
const BARGE_IN_FRAME = 40;
/** A direct path after 120 ms at −3 dB, and four reflections. */
const ECHO_PATH = [
  { delaySamples: 960, gain: 0.7 },
  { delaySamples: 987, gain: -0.3 },
  { delaySamples: 1073, gain: 0.2 },
  { delaySamples: 1241, gain: -0.1 },
  { delaySamples: 1530, gain: 0.05 },
];

export interface Turn {
  outcome: string;
  /** From the start of the agent's turn to its end. The caller barges in at 0.8 s. */
  durationS: number;
}

/** Stays on the call for `turnCount` turns of the agent. */
export async function simulateCall(port: number, turnCount: number, bargesIn: boolean): Promise<Turn[]> {
  const utterance = readTelephoneSample("voice", 5.1, 6.6);
  const noise = readTelephoneSample("voice", 0, 4);
  /** The microphone signal from the current frame on. Echo and speech are added to it ahead of time. */
  const upcoming = new Float32Array(utterance.length);
  const mixIn = (samples: Float32Array, offset: number, gain: number) => {
    for (const [index, sample] of samples.entries()) {
      upcoming[offset + index] += gain * sample;
    }
  };
  const turns: Turn[] = [];
  let frameIndex = 0;
  let turnStartFrame = Infinity;

  const socket = new WebSocket(`ws://127.0.0.1:${port}`);
  const sendFrame = () => {
    mixIn(noise.subarray((frameIndex++ * FRAME_SAMPLES) % noise.length).subarray(0, FRAME_SAMPLES), 0, 1);
    socket.send(encode(upcoming.subarray(0, FRAME_SAMPLES), "mulaw"));
    upcoming.copyWithin(0, FRAME_SAMPLES).fill(0, -FRAME_SAMPLES);
  };
  await once(socket, "open");
  sendFrame();
  for await (const [message, isBinary] of on(socket, "message", { close: ["close"] })) {
    if (isBinary) {
      const render = decode(message, "mulaw");
      for (const { delaySamples, gain } of ECHO_PATH) {
        mixIn(render, delaySamples - FRAME_SAMPLES, gain);
      }
      if (bargesIn && frameIndex === turnStartFrame + BARGE_IN_FRAME) {
        mixIn(utterance, 0, 1);
      }
      sendFrame();
    } else if (String(message) === "started") {
      turnStartFrame = frameIndex;
    } else {
      turns.push({ outcome: String(message), durationS: (frameIndex - turnStartFrame) * FRAME_S });
      if (turns.length === turnCount) {
        break;
      }
    }
  }
  socket.close();
  return turns;
}

if (import.meta.main) {
  const port = Number(process.argv[2] ?? 8765);
  for (const bargesIn of [false, true]) {
    console.log(bargesIn ? "A caller who barges in at 0.8 s:" : "A silent caller:");
    for (const { outcome, durationS } of await simulateCall(port, 10, bargesIn)) {
      console.log(`  ${outcome} after ${durationS.toFixed(2)} s`);
    }
  }
}
