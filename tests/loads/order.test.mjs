// Changes to one file land in the order of their calls, whatever was aborted and however long the host stalls.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { context, getOrThrow, start, startChain, waitFor } from "../support/index.mjs";
import { abortable, DAEMONS, KIB, MIB, sh, status, times, useChain } from "./host.mjs";

/** Longer than the client waits for an aborted change to other paths, and shorter than the relay waits for a daemon. */
const LONG_PAUSE_MS = 16_000;

async function pause(pid) {
  process.kill(pid, "SIGSTOP");
  await waitFor(() => /^State:\s+T/m.test(fs.readFileSync(`/proc/${pid}/status`, "utf8")), "the daemon to stop");
}

/** Each would spoil `d/f`. */
const ABORTED = {
  save: (env, context) => env.saveFile("d/f", "old", {}, context),
  write: (env, context) => env.writeFile("d/f", "old".repeat(2 * KIB), context),
  append: (env, context) => env.appendFile("d/f", "old", context),
  truncate: (env, context) => env.truncateFile("d/f", 1, context),
  remove: (env, context) => env.remove("d/f", {}, context),
  "remove of the folder": (env, context) => env.remove("d", { recursive: true }, context),
  "rename onto it": (env, context) => env.renameFile("other", "d/f", context),
  "rename of the folder": (env, context) => env.renameFile("d", "moved", context),
  command: (env, context) => env.exec("printf old > d/f", {}, context),
};

/** Each leaves "new" in `d/f`. */
const LATER = {
  write: (env) => env.writeFile("d/f", "new", context),
  save: (env) => env.saveFile("d/f", "new", {}, context),
  "save through a symlink": (env) => env.saveFile("link", "new", {}, context),
  command: (env) => env.exec("mkdir -p d; printf new > d/f", {}, context),
};

describe("the order of changes", { concurrency: true }, () => {
  for (const [daemon, features] of Object.entries(DAEMONS)) {
    test(`on ${daemon}, no aborted change lands on a later one after a long pause`, async (t) => {
      const chain = await startChain({ features });
      t.after(() => chain.stop());
      const cases = [];
      for (const first of Object.keys(ABORTED)) {
        for (const second of Object.keys(LATER)) {
          const env = await chain.newEnv();
          await sh(env, "mkdir d; printf start > d/f; printf other > other; ln -s d/f link");
          cases.push({ first, second, env, ...abortable() });
        }
      }
      const { pid } = await chain.connection.info();
      await pause(pid);
      const aborted = cases.map(({ first, env, context }) => ABORTED[first](env, context));
      await waitFor(() => chain.connection.stats().pendingRequests >= cases.length, "all changes to be sent");
      for (const { abort } of cases) abort();
      // Half of the later calls do not even wait for the aborted ones to return.
      const later = cases.map(async ({ second, env }, index) => {
        if ((index + Math.floor(index / 4)) % 2) await aborted[index];
        return LATER[second](env);
      });
      await sleep(LONG_PAUSE_MS);
      process.kill(pid, "SIGCONT");
      const results = await Promise.all(later);
      await waitFor(() => status(pid, "Threads") <= 4, "the daemon's workers to end");

      for (const [index, { first, second, env }] of cases.entries()) {
        const name = `an aborted ${first}, then a ${second}`;
        // A plain write through a link does not make the folders of its target.
        if (!features && second.includes("symlink") && results[index].error?.code === "not_found") continue;
        assert.ok(results[index].ok, `${name}: ${results[index].error}`);
        assert.equal(fs.readFileSync(`${env.cwd}/d/f`, "utf8"), "new", name);
      }
    });
  }

  test("a change that is stuck in a system call holds up that file under every name, and no other", async (t) => {
    const chain = await startChain();
    t.after(() => chain.stop());
    const { env, cwd } = chain;
    await sh(env, "printf start > f; ln f hard");
    // While a process holds a lease on a file, an open for writing blocks.
    const lease = `$| = 1; $SIG{IO} = sub { print "blocked\\n" }; open F, "<", "f"; fcntl F, 1024, 0 or die $!;
      print "held\\n"; sleep 1 while 1`;
    const holder = start("perl", ["-e", lease], { cwd });
    t.after(() => holder.stop());
    await holder.waitForOutput(/held/);
    const { abort, context: abortableContext } = abortable();
    const stuck = env.writeFile("f", "old and longer", abortableContext);
    await holder.waitForOutput(/blocked/);
    abort();
    assert.equal((await stuck).error.code, "aborted");

    let settled = 0;
    const later = [env.renameFile("f", "moved", context), env.saveFile("hard", "new", {}, context)];
    for (const call of later) call.then(() => settled++);
    getOrThrow(await env.writeFile("other", "goes ahead", context));
    assert.equal(await sh(env, "cat other"), "goes ahead");
    assert.equal(settled, 0);
    await holder.stop();
    (await Promise.all(later)).forEach(getOrThrow);
    assert.equal(fs.readFileSync(`${cwd}/moved`, "utf8"), "new");
  });

  test("a daemon that was paused past the end of its session changes nothing when it goes on", async (t) => {
    const chain = await startChain();
    t.after(() => chain.stop());
    const { pid } = await chain.connection.info();
    const parent = status(pid, "PPid");
    await pause(pid);
    const lost = [chain.env.saveFile("f", "old", {}, context), chain.env.exec("printf old > f", {}, context)];
    await waitFor(() => chain.connection.stats().pendingRequests === 2);
    await chain.connection.close();
    await Promise.all(lost);
    await waitFor(() => status(pid, "PPid") !== parent, "sshd to end the login");

    const env = await chain.newEnv({ connection: chain.connect(), cwd: chain.cwd });
    getOrThrow(await env.writeFile("f", "new", context));
    process.kill(pid, "SIGCONT");
    await waitFor(() => !fs.existsSync(`/proc/${pid}/fd/0`), "the old daemon to end");
    assert.equal(fs.readFileSync(`${chain.cwd}/f`, "utf8"), "new");
  });
});

for (const [daemon, features] of Object.entries(DAEMONS)) {
  describe(`changes on ${daemon}`, () => {
    const host = useChain({ features, proxy: true });
    const text = (name) => fs.readFileSync(host.at(name), "utf8");

    test("calls that nobody awaits change a file in their order", async () => {
      const { env } = host;
      const large = "x".repeat(2 * MIB);
      const lines = times(100, (index) => (index === 50 ? large : `${index}\n`));
      const calls = [
        env.writeFile("d/f", large, context),
        env.saveFile("d/f", large, {}, context),
        env.truncateFile("d/f", 3, context),
        ...lines.map((line) => env.appendFile("d/f", line, context)),
        env.renameFile("d", "e", context),
        env.appendFile("e/f", "end", context),
        env.writeFile("d/f", large, context),
        env.remove("d", { recursive: true }, context),
      ];
      (await Promise.all(calls)).forEach(getOrThrow);
      assert.deepEqual(fs.readdirSync(env.cwd), ["e"]);
      assert.ok(text("e/f") === `xxx${lines.join("")}end`);
    });

    test("no piece of an aborted append lands on a later write through a link", async () => {
      const { env, at } = host;
      await sh(env, "touch f; ln -s f soft; ln f hard");
      for (let round = 0; round < 10; round++) {
        fs.truncateSync(at("f"));
        const { abort, context: abortableContext } = abortable();
        const appended = env.appendFile("f", "x".repeat(3 * MIB), abortableContext);
        await waitFor(() => fs.statSync(at("f")).size > 0, "the append to begin", { intervalMs: 0 });
        abort();
        getOrThrow(await env.writeFile(round % 2 ? "soft" : "hard", "new", context));
        await appended;
        assert.equal(text("f").slice(0, 10), "new");
      }
    });

    test("an aborted write that is blocked on a FIFO stops nothing, not even its removal", async () => {
      const { env, at } = host;
      await sh(env, "mkfifo fifo; ln fifo twin");
      const { abort, context: abortableContext } = abortable();
      const blocked = env.writeFile("fifo", "never read", abortableContext);
      getOrThrow(await env.writeFile("a", "beside it", context));
      abort();
      assert.equal((await blocked).error.code, "aborted");
      getOrThrow(await env.writeFile("b", "after it", context));
      assert.equal(await sh(env, "cat a b"), "beside itafter it");
      getOrThrow(await env.remove("fifo", {}, context));
      fs.closeSync(fs.openSync(at("twin"), "r+"));
    });

    test("an append that is aborted during an outage returns at once, and lands whole ahead of the next", async () => {
      const { env, chain, connection, at } = host;
      const bytes = randomBytes(12 * MIB);
      const expected = Buffer.concat([bytes, Buffer.from("next")]);
      await connection.info();
      const { abort, context: abortableContext } = abortable();
      const cut = chain.proxy.cutAfter(MIB, "up");
      const appended = env.appendFile("f", bytes, abortableContext);
      await cut;
      chain.proxy.refuse();
      await waitFor(() => connection.state.status === "reconnecting");
      abort();
      assert.equal((await appended).error.code, "aborted");
      bytes.fill(0);
      const next = env.appendFile("f", "next", context);
      chain.proxy.restore();
      getOrThrow(await next);
      assert.ok(expected.equals(fs.readFileSync(at("f"))), `${fs.statSync(at("f")).size} bytes`);
    });
  });
}
