import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { context, startChain, startWorker } from "../support/index.mjs";
import { JOBS, prepare } from "./jobs.mjs";
import { lockStepLink } from "./lock-step.mjs";

/** A fresh connection to the chain's folder, whose clock is the link's. */
async function countingEnv(t, chain) {
  const link = lockStepLink();
  const connection = chain.connect({ openSocket: link.openSocket });
  const env = await chain.newEnv({ connection, cwd: chain.cwd });
  // The chain's own connection shares the clock, and must not see it jump.
  const began = performance.now();
  t.mock.method(performance, "now", () => began + link.now());
  t.after(() => connection.close());
  return { env, count: link.count };
}

describe("with the daemon's features", () => {
  let chain;
  before(async () => {
    chain = await startChain({ features: "prefetch,credit,save,order,hangUp,pacing" });
    await prepare(chain.env);
  });
  after(() => chain.stop());

  test("the first result takes 2 round trips after the WebSocket handshake", async (t) => {
    const { env, count } = await countingEnv(t, chain);
    assert.deepEqual(await count(() => env.exists("small.ts", context)), {
      value: { ok: true, value: true },
      trips: 2,
    });
  });

  for (const { name, target, run, expected } of JOBS) {
    test(`${name}: at most ${target}`, async (t) => {
      const { env, count } = await countingEnv(t, chain);
      await count(() => env.exists(".", context));
      const { value, trips } = await count(() => run(env));
      t.diagnostic(`${trips} round trips`);
      assert.deepEqual(value, expected);
      assert.ok(trips >= 1 && trips <= target, `it took ${trips}`);
    });
  }

  test("workerd takes as many as Node", async (t) => {
    const worker = await startWorker(join(import.meta.dirname, "worker.mjs"), {
      compatibilityFlags: ["nodejs_compat"],
      durableObjects: { COUNTERS: "Counter" },
    });
    t.after(() => worker.stop());
    const { url, token, target, cwd } = chain;
    for (const path of ["/request", "/object"]) {
      const response = await worker.fetch(path, { method: "POST", body: JSON.stringify({ url, token, target, cwd }) });
      assert.ok(response.ok, await response.clone().text());
      const counts = await response.json();
      t.diagnostic(`${path}: ${counts.map(({ trips }) => trips)} round trips`);
      for (const [index, { name, target: most, expected }] of JOBS.entries()) {
        const { firstTrips, trips, value } = counts[index];
        assert.deepEqual({ firstTrips, value }, { firstTrips: 2, value: expected });
        assert.ok(trips >= 1 && trips <= most, `${name} took ${trips} in ${path}`);
      }
    }
  });

  test("a read straight after a long write is still answered from its prefetch", async (t) => {
    const { env, count } = await countingEnv(t, chain);
    const path = `${await chain.folder()}/long`;
    await count(() => env.writeFile(path, crypto.getRandomValues(new Uint8Array(60_000)).join(), context));
    assert.equal((await count(() => JOBS[0].run(env))).trips, 2);
  });
});

test("without them the results are the same, and the link counts more", async (t) => {
  const chain = await startChain({ target: "local", features: "" });
  try {
    await prepare(chain.env);
    const { env, count } = await countingEnv(t, chain);
    await count(() => env.exists(".", context));
    const counts = [];
    for (const { run, expected } of JOBS) {
      const { value, trips } = await count(() => run(env));
      assert.deepEqual(value, expected);
      counts.push(trips);
    }
    t.diagnostic(`${counts} round trips`);
    assert.ok(counts[0] > JOBS[0].target);
  } finally {
    t.mock.restoreAll();
    await chain.stop();
  }
});
