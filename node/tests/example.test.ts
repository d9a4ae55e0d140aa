import assert from "node:assert/strict";
import type { AddressInfo } from "node:net";
import { after, test } from "node:test";
import { simulateCall } from "../examples/caller.ts";
import { startServer } from "../examples/server.ts";

const server = await startServer(0);
const { port } = server.address() as AddressInfo;
after(() => server.close());

test("a silent caller never interrupts the agent", async () => {
  const turns = await simulateCall(port, 10, false);
  assert.deepEqual(
    turns.map((turn) => turn.outcome),
    new Array(10).fill("finished"),
  );
});

test("a caller who barges in at 0.8 s stops the agent within 0.4 s each time", async (context) => {
  const turns = await simulateCall(port, 10, true);
  context.diagnostic(turns.map((turn) => turn.durationS.toFixed(2)).join(" "));
  assert.equal(turns.length, 10);
  assert.deepEqual(
    turns.filter(({ outcome, durationS }) => outcome !== "interrupted" || durationS <= 0.8 || durationS > 1.2),
    [],
  );
});
