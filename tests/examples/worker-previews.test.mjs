// The route of examples/worker that gives a preview link.
import assert from "node:assert/strict";
import { test } from "node:test";
import { GRANTS, startApp, Visitor } from "../previews/support.mjs";
import { startRelay } from "../support/index.mjs";
import { ask, startExample, worker } from "./worker-setup.mjs";

test("the link shows the app after the worker has stopped, and a bad request is told why", async (t) => {
  const relay = await startRelay({ settings: { preview_url: "http://*.localhost" } });
  const example = await startExample({ RELAY_URL: relay.url, RELAY_TOKEN: await relay.token({ allow: GRANTS }) });
  t.after(() => relay.stop());
  const app = await startApp(t);
  let link;
  try {
    for (const body of [{}, { port: "80" }, { port: 0 }, { port: 80, ttl: "1h" }, { port: 80, ttl: -1 }]) {
      const { status, error } = await ask(example, "POST", "/previews", body);
      assert.equal(status, 400, JSON.stringify(body));
      assert.match(error, /port|ttl/);
    }
    link = await ask(example, "POST", "/previews", { port: app.port, ttl: 600 });
  } finally {
    await example.stop();
  }
  assert.ok(link.expiresAt <= Date.now() + 600_000);
  assert.equal((await (await Visitor.open(link.url, { port: relay.port })).fetch()).text, "hello");
});

test("a token without the grant gives no link", async () => {
  const { status, error } = await ask(worker, "POST", "/previews", { port: 80 });
  assert.equal(status, 403);
  assert.match(error, /`preview`/);
});
