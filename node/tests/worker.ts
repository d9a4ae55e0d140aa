import { parentPort } from "node:worker_threads";
import { cancel, EchoCanceller } from "adaline";
import { microphone, RATE, speaker } from "./signals.ts";

const output = new EchoCanceller(RATE).process(microphone, speaker);
const pending = cancel(microphone, speaker, RATE);
parentPort?.postMessage(output, [output.buffer]);
await pending;
