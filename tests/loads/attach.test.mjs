// Attaching to a kept terminal that prints all the while.
import assert from "node:assert/strict";
import { test } from "node:test";
import { attachTerminal, openTerminal } from "pi-env-web";
import { startChain, waitFor } from "../support/index.mjs";
import { Collector } from "./host.mjs";

test("after an aborted attach, the next one gives each byte once", async (t) => {
  const chain = await startChain({ proxy: { delayMs: 150 } });
  t.after(() => chain.stop());
  const argv = ["bash", "-c", "for ((line = 1; ; line++)); do echo $line; sleep .01; done"];
  await openTerminal(chain.connection, { cwd: "~", argv, cols: 80, rows: 24, keep: "counter", onData() {} });
  const connection = chain.connect({ resume: chain.connection.ticket() });
  await connection.info();

  const controller = new AbortController();
  const aborted = attachTerminal(connection, "counter", { signal: controller.signal, onData() {} });
  await waitFor(() => connection.stats().pendingRequests === 2, "the terminal to be asked for");
  controller.abort();
  await assert.rejects(aborted, { code: "aborted" });

  const screen = new Collector();
  await attachTerminal(connection, "counter", { onData: screen.push });
  const replayed = screen.text().length;
  await waitFor(() => screen.text().length > replayed + 200, "more output");
  const lines = screen.text().split("\r\n").slice(0, -1).map(Number);
  assert.deepEqual(
    lines,
    lines.map((_, index) => index + 1),
  );
});
