// A host that runs out of disk, handles or inotify watches, and one that must not run out at all.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { context, getOrThrow, waitFor } from "../support/index.mjs";
import { churn } from "./churn.mjs";
import { backAt, chainInNamespace, holdings, MIB, sh, times, useChain } from "./host.mjs";

test("a full disk is named, leaves no gap, and spares a file that is being saved", async (t) => {
  const chain = await chainInNamespace(t, 'mount -t tmpfs -o size=4m none "$TMPDIR"');
  const env = await chain.newEnv({ cwd: chain.sshd.tmp });
  const bytes = randomBytes(8 * MIB);
  const assertFull = ({ error }) => {
    assert.deepEqual([error?.code, error.cause.code], ["unknown", "ENOSPC"]);
    assert.match(error.message, /no space left/i);
  };
  const assertPrefix = async () => {
    const kept = getOrThrow(await env.readBinaryFile("f", context));
    assert.ok(kept.length > 0 && bytes.subarray(0, kept.length).equals(kept));
    await sh(env, ": > f");
  };

  assertFull(await env.writeFile("f", bytes, context));
  await assertPrefix();

  // Room comes and goes meanwhile, so a later piece could land where an earlier one could not.
  const ballast = sh(
    env,
    "until [ -d stop ]; do head -c 3M /dev/zero > ballast; rm ballast; done 2>/dev/null; rmdir stop",
  );
  getOrThrow(await env.writeFile("f", "", context));
  const appended = await env.appendFile("f", bytes, context);
  await sh(env, "mkdir stop");
  await ballast;
  assertFull(appended);
  await assertPrefix();

  await sh(env, "printf old > f");
  assertFull(await env.saveFile("f", bytes, {}, context));
  assert.equal(await sh(env, "ls -A; cat f"), "f\nold");

  const { error } = await env.exec("seq 1000000000", { spill: { afterBytes: 10, afterLines: 10 } }, context);
  assert.equal(error.code, "unknown");
  assert.match(error.message, /no space left/i);
  await sh(env, "set -- tmp-*/*.log; test -s $1 && seq 1000000 | cmp -n $(wc -c < $1) - $1");
});

describe("past inotify's limit a watcher says overflow, polls, and misses nothing", () => {
  async function watchWith50Left(t, folders) {
    const chain = await chainInNamespace(t, "echo 50 > /proc/sys/user/max_inotify_watches");
    const env = await chain.newEnv({ watch: { pollIntervalMs: 50 } });
    const changes = [];
    const grow = (count) => times(count, (index) => fs.mkdirSync(join(env.cwd, `d${index}`), { recursive: true }));
    grow(folders);
    const target = { path: ".", recursive: true };
    const watcher = getOrThrow(await env.watch([target], (change) => changes.push(change), context));

    async function assertPolls() {
      await waitFor(() => changes.some(({ kind }) => kind === "overflow"), "an overflow");
      assert.equal(watcher.mode, "polling");
      // The first change shows that polling has its snapshot, after which only `paths` may tell of the others.
      for (const files of [["first"], times(200, (index) => `d${index}/f`)]) {
        changes.length = 0;
        const paths = files.map((file) => join(env.cwd, file));
        for (const path of paths) fs.writeFileSync(path, "x");
        const isReported = (path) => changes.some((change) => change.paths?.includes(path));
        await waitFor(() => paths.every(isReported), `${files.length} changes`);
      }
      await watcher.stop(context);
    }
    return { watcher, grow, assertPolls };
  }

  test("200 folders from the start", async (t) => {
    await (await watchWith50Left(t, 200)).assertPolls();
  });

  test("a tree that grows to 200", async (t) => {
    const { watcher, grow, assertPolls } = await watchWith50Left(t, 5);
    assert.equal(watcher.mode, "native");
    grow(200);
    await assertPolls();
  });
});

describe("handles and what else calls hold", () => {
  const host = useChain();

  test("10,000 calls, readers and programs leave daemon, relay and wasm at their level", async () => {
    const { env, connection, chain, at } = host;
    fs.writeFileSync(at("f"), "one\ntwo\n");
    const pids = [(await connection.info()).pid, chain.relay.pid];
    // The relay keeps idle threads for a while, and a first command starts the daemon's watchdog.
    await sh(env, "true");
    const levels = pids.map(holdings);
    for (let round = 0; round < 10; round++) await churn(connection, env);
    const { memoryBytes } = connection.stats();
    for (let round = 0; round < 100; round++) await churn(connection, env);

    await waitFor(() => connection.stats().pendingRequests === 0);
    for (const [index, pid] of pids.entries()) await backAt(levels[index], pid);
    // Wasm memory only ever grows. This is what a leak of 26 bytes for each call would add.
    const growth = connection.stats().memoryBytes - memoryBytes;
    assert.ok(growth <= MIB / 4, `wasm memory grew by ${growth} bytes`);
  });

  test("past 4,096 open handles comes EMFILE, which harms nothing and passes", async () => {
    const { env, at } = host;
    fs.writeFileSync(at("f"), "kept");
    const readers = (await Promise.all(times(4096, () => env.openBinaryReader("f", {}, context)))).map(getOrThrow);
    const calls = [
      env.readTextFile("f", context),
      env.listDir(".", context),
      env.writeFile("f", randomBytes(9 * MIB), context),
    ];
    for (const { error } of await Promise.all(calls))
      assert.deepEqual([error?.code, error.cause.code], ["unknown", "EMFILE"]);
    assert.equal(await sh(env, "cat f"), "kept");
    await readers.pop().close(context);
    assert.equal(getOrThrow(await env.readTextFile("f", context)), "kept");
    await Promise.all(readers.map((reader) => reader.close(context)));
  });
});
