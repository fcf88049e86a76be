// Clients and relays are upgraded at different times, so each must work with the other of the last release.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import * as current from "pi-env-web";
import runSuite from "../runtimes/suite/index.mjs";
import { startWorld } from "../runtimes/world.mjs";
import { context, getOrThrow, importReleasedClient, RELEASED, startChain } from "../support/index.mjs";

const released = await importReleasedClient();

function assertAllPass(outcomes) {
  assert.ok(outcomes.length > 0);
  assert.deepEqual(
    outcomes.filter(({ error }) => error !== undefined),
    [],
  );
}

test("the released client passes its own suite against this relay", async (t) => {
  const world = await startWorld();
  t.after(() => world.stop());
  const { default: runReleasedSuite } = await import(
    pathToFileURL(join(RELEASED.root, "tests/runtimes/suite/index.mjs"))
  );
  for (const group of ["conformance", "bad input"])
    assertAllPass(await runReleasedSuite({ group, setup: world.setup }));
});

test("this client passes the conformance cases against the released relay, which has no jobs", async (t) => {
  const { url, token, target, cwd, connection, stop } = await startChain({ relay: { binary: RELEASED.relay } });
  t.after(stop);
  assertAllPass(await runSuite({ group: "conformance", setup: { url, token, target, folder: cwd } }));
  await assert.rejects(current.startJob(connection, { name: "new", cwd, command: "true" }), { code: "not_supported" });
});

for (const [pair, client, relay] of [
  ["the released client and this relay", released, {}],
  ["this client and the released relay", current, { binary: RELEASED.relay }],
]) {
  test(`${pair} lose nothing when the link is cut`, async (t) => {
    const { url, token, target, cwd, proxy, stop } = await startChain({ relay, proxy: true });
    const connection = client.connect({ url, token, target });
    t.after(() => connection.close().then(stop));
    const env = new client.RemoteExecutionEnv({ connection, id: "host", cwd });

    const content = randomBytes(3 << 20);
    let [output, cuts] = ["", 0];
    const onOutput = (text) => {
      output += text;
      if (output.length < (cuts + 1) * 400_000) return;
      cuts++;
      proxy.cut();
    };
    const results = await Promise.all([
      env.exec("seq 300000", { onOutput }, context),
      env.writeFile("large", content, context),
    ]);
    assert.equal(results.map(getOrThrow)[0].exitCode, 0);
    assert.ok(output === Array.from({ length: 300_000 }, (_, index) => `${index + 1}\n`).join(""));
    assert.ok(content.equals(readFileSync(join(cwd, "large"))));
    assert.ok(content.equals(getOrThrow(await env.readBinaryFile("large", context))));
    assert.ok(connection.stats().reconnects > 0);
  });
}

test("every name that the released package exports is still exported", () => {
  assert.deepEqual(
    Object.keys(released).filter((name) => !(name in current)),
    [],
  );
});
