// In workerd, sockets and timers belong to the request that made them.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { output, startChain, startProxy, startWorker, waitFor } from "../support/index.mjs";
import { assertSame, diskAt, gate } from "./support.mjs";

const OVERLAPPING = 100;
const HANG_MS = 120_000;

const chain = await startChain();
after(() => chain.stop());

// Binary messages became Blobs on 2026-03-17. The first date also lacks promises that cross requests.
for (const compatibilityDate of ["2024-09-01", "2026-12-01"]) {
  describe(`with the compatibility date ${compatibilityDate}`, { concurrency: true }, async () => {
    const worker = await startWorker(join(import.meta.dirname, "worker.mjs"), {
      compatibilityDate,
      durableObjects: { WORKSPACES: "Workspace" },
      serviceBindings: { RELAY: { external: { address: `127.0.0.1:${chain.relay.port}`, http: {} } } },
    });
    after(() => worker.stop());

    /** Gives a fresh folder, and a function that sends the worker a job in it. */
    async function workplace(overrides) {
      const cwd = await chain.folder();
      const options = { url: chain.url, token: chain.token, target: chain.target, ...overrides };
      async function ask(path, job) {
        const body = JSON.stringify({ options, cwd, ...job });
        const response = await worker.fetch(path, { method: "POST", body, signal: AbortSignal.timeout(HANG_MS) });
        assert.ok(response.ok, await response.clone().text());
        return response.json();
      }
      return { ask, disk: diskAt(cwd) };
    }

    function assertRefused({ code, message }) {
      assert.equal(code, "needs_durable_object");
      assert.match(message, /Durable Object/);
    }

    for (const [path, way] of [
      ["/copy", "its own socket"],
      ["/copy-by-binding", "a service binding"],
    ]) {
      test(`a request moves the same bytes both ways over ${way}`, async (t) => {
        // It shows that a binding's socket does not go to the address in `url`.
        const proxy = await startProxy(chain.relay.port);
        t.after(() => proxy.stop());
        const { ask, disk } = await workplace({ url: proxy.url });
        const content = randomBytes((1 << 20) + 1);
        disk.write("original", content);
        assert.equal(await ask(path), content.length);
        assertSame(disk.bytes("copy"), content, "the copy");
        assert.equal(proxy.accepted, path === "/copy" ? 1 : 0);
      });
    }

    test("a second request on a shared connection is told to use a Durable Object", async () => {
      const { ask } = await workplace();
      assert.deepEqual(await ask("/shared", { command: "echo first" }), { output: "first\n" });
      assertRefused(await ask("/shared", { command: "echo second" }));
      assertRefused(await ask("/shared-and-closed", { command: "echo third" }));
    });

    test("so is one that overlaps the first, which goes on undisturbed", async () => {
      const { ask, disk } = await workplace();
      const first = ask("/shared-and-closed", { command: `touch started; ${gate("go")}; echo first` });
      await disk.awaits("started");
      assertRefused(await ask("/shared-and-closed", { command: "touch second" }));
      disk.write("go");
      assert.deepEqual(await first, { output: "first\n" });
      assert.ok(!disk.has("second"));
    });

    test("so is one that uses the first one's terminal, and closing that does not hang", async () => {
      const { ask } = await workplace();
      assert.equal(await ask("/start-shared"), "started");
      assertRefused(await ask("/stop-shared"));
    });

    test("so is a call at the worker's top level", async () => {
      assert.equal(await (await workplace()).ask("/top-level"), "needs_durable_object");
    });

    test("a Durable Object serves many requests on one connection, and resumes it between them", async (t) => {
      const proxy = await startProxy(chain.relay.port);
      t.after(() => proxy.stop());
      const { ask, disk } = await workplace({ url: proxy.url });
      const exec = (command) => ask("/object", { action: "exec", command });
      const daemon = await exec("echo $PPID");
      const slow = exec(`${gate("go")}; echo $PPID`);
      for (const answer of await Promise.all([1, 2, 3].map(() => exec("echo $PPID")))) assert.deepEqual(answer, daemon);
      disk.write("go");
      assert.deepEqual(await slow, daemon);
      assert.equal(proxy.accepted, 1);

      proxy.refuse();
      await waitFor(() => proxy.accepted >= 3, "dials with no request in progress");
      proxy.restore();
      assert.deepEqual(await exec("echo $PPID"), daemon);
    });

    test("a restarted Durable Object gets its terminal back", async () => {
      const { ask } = await workplace();
      const pid = await ask("/object", { action: "keep" });
      assert.equal(await ask("/object", { action: "restart" }), "reset");
      assert.equal(await ask("/object", { action: "status" }), "idle");
      const attached = await ask("/object", { action: "attach" });
      assert.equal(attached.pid, pid);
      assert.match(attached.replayed, /^before/);
    });

    test(`${OVERLAPPING} overlapping requests, with a connection each, get their own answers`, async () => {
      // The isolate is on trial, and as many logins would only slow the test.
      const { ask, disk } = await workplace({ target: "local", token: await chain.relay.token({ target: "local" }) });
      // Each command waits for the end of this pipe, which comes only when all of them run.
      await output("mkfifo", [disk.path("barrier")]);
      const holder = openSync(disk.path("barrier"), "r+");
      const ids = Array.from({ length: OVERLAPPING }, (_, id) => id);
      const answers = ids.map((id) => ask("/own", { command: `{ : > ${id}; read; } < barrier; echo ${id}` }));
      await waitFor(() => ids.every((id) => disk.has(`${id}`)), "all commands to run", { timeoutMs: HANG_MS });
      closeSync(holder);
      assert.deepEqual(
        await Promise.all(answers),
        ids.map((id) => ({ output: `${id}\n` })),
      );
    });
  });
}
