// Installs the archive from `npm pack` outside the checkout, and tests it as a user's project would use it.

import assert from "node:assert/strict";
import { execFileSync, execSync } from "node:child_process";
import { copyFileSync, mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { decode } from "adaline";
import { measureErleDb, microphone, microphoneBytes, speakerBytes } from "./signals.ts";

const packageDirectory = join(import.meta.dirname, "..");
const project = mkdtempDisposableSync(join(tmpdir(), "adaline-"));
after(() => project.remove());
const resolvePath = (name: string) => join(project.path, name);
const run = (program: string, ...args: string[]) =>
  execFileSync(program, args, { cwd: project.path, maxBuffer: 1 << 24 });

writeFileSync(resolvePath("package.json"), '{ "type": "module" }');
writeFileSync(resolvePath("mic.raw"), microphoneBytes);
writeFileSync(resolvePath("speaker.raw"), speakerBytes);
copyFileSync(join(packageDirectory, "../src/echo/suppress/built-in.weights"), resolvePath("laptop.weights"));
// The other tests have the addon loaded, so it is packed as built.
const archiveName = execSync(`npm pack --silent --ignore-scripts "${packageDirectory}"`, { cwd: project.path });
execSync(`npm install --silent --offline --no-audit ./${String(archiveName).trim()}`, { cwd: project.path });

const NODE_PROGRAM = `
  import { readFileSync } from "node:fs";
  import { cancel, decode, EchoCanceller } from "adaline";
  const [microphone, speaker] = ["mic.raw", "speaker.raw"].map((name) => decode(readFileSync(name), "pcm16"));
  const streamed = new EchoCanceller(16_000).process(microphone, speaker);
  const { output } = await cancel(microphone, speaker, 16_000);
  const pcm = new EchoCanceller(16_000, { mode: "denoise" }).process(readFileSync("mic.raw"), speaker);
  process.stdout.write(Buffer.concat([streamed, output, pcm].map((array) => Buffer.from(array.buffer))));`;

const PYTHON_PROGRAM = `
import sys, adaline, numpy as np
microphone, speaker = (np.fromfile(name, np.int16) / np.float32(32768) for name in ["mic.raw", "speaker.raw"])
streamed = adaline.EchoCanceller(16_000).process(microphone, speaker)
output, _ = adaline.cancel(microphone, speaker, 16_000)
pcm = adaline.EchoCanceller(16_000, mode="denoise").process(open("mic.raw", "rb").read(), speaker)
sys.stdout.buffer.write(streamed.tobytes() + output.tobytes() + pcm)`;

const nodeOutput = run(process.execPath, "--input-type=module", "--eval", NODE_PROGRAM);

test("the installed package removes 40 dB from the sample call", (context) => {
  const { buffer } = new Uint8Array(nodeOutput);
  for (const [index, name] of ["stream", "recording"].entries()) {
    const erleDb = measureErleDb(
      microphone,
      new Float32Array(buffer, index * microphone.byteLength, microphone.length),
    );
    context.diagnostic(`${name}: ${erleDb.toFixed(1)} dB`);
    assert.ok(erleDb > 40);
  }
});

const python = process.env.ADALINE_TEST_PYTHON;
test("its output equals Python's bit for bit", { skip: !python && "ADALINE_TEST_PYTHON is not set" }, () => {
  assert.ok(nodeOutput.equals(run(python as string, "-c", PYTHON_PROGRAM)));
});

test("the installed README has no link to a file outside the archive", () => {
  const readme = readFileSync(resolvePath("node_modules/adaline/README.md"), "utf8");
  assert.doesNotMatch(readme, /\]\((?!#|https?:)/);
  assert.match(readme, /\(`node\/examples\/server\.ts`\)/);
});

test("the manual's examples pass tsc against the installed types, and run", () => {
  const page = readFileSync(join(packageDirectory, "../docs/node.md"), "utf8");
  const examples = Array.from(page.matchAll(/```ts\n(.*?)```/gs), (match) => match[1]);
  assert.ok(examples.length >= 4);
  const names = examples.map((_, index) => `example-${index}.ts`);
  for (const [index, name] of names.entries()) {
    writeFileSync(resolvePath(name), examples[index]);
    run(process.execPath, name);
  }
  const modules = join(packageDirectory, "node_modules");
  const options = [
    "--noEmit",
    "--strict",
    "--module",
    "nodenext",
    "--types",
    "node",
    "--typeRoots",
    join(modules, "@types"),
  ];
  run(process.execPath, join(modules, "typescript/bin/tsc"), ...options, ...names);

  const transformed = decode(readFileSync(resolvePath("clean.raw")), "pcm16");
  assert.ok(measureErleDb(microphone, transformed) > 40);
});
