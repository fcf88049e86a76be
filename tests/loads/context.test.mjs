// For callers who do not use Pi.
import assert from "node:assert/strict";
import { test } from "node:test";
import { listJobs } from "pi-env-web";
import { getOrThrow, startChain } from "../support/index.mjs";

test("the context can be left out, and { signal } aborts in its place or among the options", async (t) => {
  const { env, connection, stop } = await startChain({ target: "local" });
  t.after(stop);
  getOrThrow(await env.writeFile("a.txt", "text"));
  assert.equal(getOrThrow(await env.readTextFile("a.txt", {})), "text");
  assert.equal(getOrThrow(await env.exec("exit 3")).exitCode, 3);
  const reader = getOrThrow(await env.openBinaryReader("a.txt"));
  assert.equal(getOrThrow(await reader.info()).size, 4);
  await getOrThrow(await env.watch([{ path: "a.txt" }], () => {})).stop();

  const signal = AbortSignal.abort();
  const calls = [
    env.readTextFile("a.txt", { signal }),
    env.remove("a.txt", { signal }),
    env.exec("rm a.txt", { signal }),
    env.exec("rm a.txt", undefined, { signal }),
    reader.read(0, 4, { signal }),
  ];
  for (const { error } of await Promise.all(calls)) assert.equal(error?.code, "aborted");
  await assert.rejects(listJobs(connection, {}, { signal }), { code: "aborted" });

  const abort = new AbortController();
  const running = await env.exec("echo; sleep 600", { onOutput: () => abort.abort() }, { signal: abort.signal });
  assert.equal(running.error.code, "aborted");
  assert.equal(getOrThrow(await env.exists("a.txt")), true);
  await reader.close();
});
