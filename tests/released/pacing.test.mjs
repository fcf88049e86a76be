// The released client knows nothing of the daemon's feature `pacing`, and must never meet its frames.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as current from "pi-env-web";
import { numbers, transcript } from "../network/support.mjs";
import { context, getOrThrow, importReleasedClient, startChain, waitFor } from "../support/index.mjs";

const released = await importReleasedClient();
const LINES = 30_000;

for (const [order, first, second] of [
  ["the released client takes a session over from this one", current, released],
  ["this client takes a session over from the released one", released, current],
]) {
  test(`${order}, in the middle of a flood and two transfers`, async (t) => {
    const { url, token, target, cwd, proxy, stop } = await startChain({ proxy: { bytesPerSecond: 100_000 } });
    const connections = [];
    t.after(() => Promise.all(connections.map((connection) => connection.close())).then(stop));
    function open(client, resume) {
      const connection = client.connect({ url, token, target, resume });
      connections.push(connection);
      return { connection, env: new client.RemoteExecutionEnv({ connection, id: "host", cwd }) };
    }
    const content = randomBytes(1_000_000);
    writeFileSync(join(cwd, "large"), content);

    const before = open(first);
    const argv = ["sh", "-c", `stty raw -echo; seq ${LINES}; exec sleep 600`];
    await first.openTerminal(before.connection, { cwd, argv, cols: 80, rows: 24, keep: "flood", onData() {} });
    const calls = [before.env.readBinaryFile("large", context), before.env.writeFile("copy", content, context)];
    await waitFor(() => proxy.bytes().down > 30_000 && proxy.bytes().up > 30_000, "a busy link");

    const after = open(second, before.connection.ticket());
    const output = transcript();
    await second.attachTerminal(after.connection, "flood", { onData: output.take });
    proxy.shape();
    await Promise.all(calls);
    await output.shows(new RegExp(`\n${LINES}\n$`));
    assert.ok(output.text === numbers(LINES), "the terminal's output has a gap or a repeat");
    getOrThrow(await after.env.writeFile("copy", content, context));
    assert.ok(content.equals(getOrThrow(await after.env.readBinaryFile("copy", context))));
  });
}
