// A voice agent on a telephone media stream. It stops speaking when the caller barges in, and ignores its own echo.
//
//     node examples/server.ts [PORT]    # then, in another terminal: node examples/caller.ts [PORT]
//
// Binary messages are 8 kHz µ-law. The agent answers each of the caller's frames with a frame of equal length.
// Text messages report the agent's turns: "started", then "finished" or "interrupted".

import { once } from "node:events";
import { EchoCanceller, encode } from "adaline";
import { type WebSocket, WebSocketServer } from "ws";
import { readTelephoneSample } from "./samples.ts";

const RATE = 8_000;
const MULAW_SILENCE = 0xff;
/** The caller's silence before the agent's next turn. */
const PAUSE_SAMPLES = 0.6 * RATE;

/** Stands in for a speech synthesizer: 3 s of the sample call's far end. */
function synthesizeTurn(turnIndex: number): Buffer {
  const startS = 0.2 + 0.4 * (turnIndex % 10);
  return encode(readTelephoneSample("speaker", startS, startS + 3), "mulaw");
}

function handleCall(socket: WebSocket): void {
  const canceller = new EchoCanceller(RATE, { encoding: "mulaw" });
  let unsentSpeech: Buffer | undefined;
  let turnCount = 0;
  let silentSamples = 0;

  socket.on("message", (capture: Buffer, isBinary) => {
    if (!isBinary) {
      return;
    }
    const render = Buffer.alloc(capture.length, MULAW_SILENCE);
    unsentSpeech = unsentSpeech?.subarray(unsentSpeech.copy(render));
    canceller.process(capture, render); // A real agent passes the result to its speech recognizer.

    silentSamples = unsentSpeech || canceller.speechDetected ? 0 : silentSamples + capture.length;
    if (unsentSpeech && (canceller.speechDetected || unsentSpeech.length === 0)) {
      socket.send(canceller.speechDetected ? "interrupted" : "finished");
      unsentSpeech = undefined;
    } else if (silentSamples >= PAUSE_SAMPLES) {
      socket.send("started");
      unsentSpeech = synthesizeTurn(turnCount++);
    }
    socket.send(render);
  });
  socket.on("error", (error) => console.error(error.message));
  socket.on("close", () => canceller.close());
}

/** Listens on loopback. Port 0 selects a free port. */
export async function startServer(port: number): Promise<WebSocketServer> {
  const server = new WebSocketServer({ host: "127.0.0.1", port, maxPayload: RATE });
  server.on("connection", handleCall);
  await once(server, "listening");
  return server;
}

if (import.meta.main) {
  const port = Number(process.argv[2] ?? 8765);
  await startServer(port);
  console.log(`listening on ws://127.0.0.1:${port}`);
}
