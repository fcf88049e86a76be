// The suite in each runtime, through the wasm, the relay, the real ssh and a real sshd.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { bundle, runInBrowser, startWorker } from "../support/index.mjs";
import runSuite from "./suite/index.mjs";
import { startWorld } from "./world.mjs";

const SUITE = join(import.meta.dirname, "suite/index.mjs");
const DURABLE_CASES = 29;

const world = await startWorld();
after(() => world.stop());

const inBrowser = (browser) => async (job) => runInBrowser(browser, world.site, await bundle(SUITE), job);

async function inWorkerd(job) {
  const worker = await startWorker({
    source: `import runSuite from ${JSON.stringify(SUITE)};
      export default { fetch: async (request) => Response.json(await runSuite(await request.json())) };`,
  });
  try {
    const response = await worker.fetch("/", { method: "POST", body: JSON.stringify(job) });
    assert.ok(response.ok, await response.clone().text());
    return await response.json();
  } finally {
    await worker.stop();
  }
}

async function report(t, outcomes) {
  assert.ok(outcomes.length > 0);
  for (const { name, error } of outcomes) await t.test(name, () => assert.ok(error === undefined, error));
}

async function checkConformance(t, run, setup) {
  const outcomes = await run({ group: "conformance", setup });
  await report(t, outcomes);
  // The suite adds one of its own.
  assert.equal(outcomes.length, DURABLE_CASES + 1);
}

const RUNTIMES = { Node: runSuite, Chromium: inBrowser("chromium"), Firefox: inBrowser("firefox"), workerd: inWorkerd };

for (const [runtime, run] of Object.entries(RUNTIMES)) {
  test(`Durable's conformance cases in ${runtime}`, (t) => checkConformance(t, run, world.setup));
  test(`bad input in ${runtime}`, async (t) => report(t, await run({ group: "bad input", setup: world.setup })));
  test(`search in ${runtime}`, async (t) => report(t, await run({ group: "search", setup: world.setup })));
  test(`jobs in ${runtime}`, async (t) => report(t, await run({ group: "jobs", setup: world.setup })));
}

test("Durable's conformance cases in Node, on a daemon without our features", async (t) => {
  const plain = await startWorld({ env: { PI_ENV_FEATURES: "" } });
  t.after(() => plain.stop());
  await checkConformance(t, runSuite, { ...plain.setup, features: { prefetch: false, credit: false, save: false } });
});
