// Restarting relays under load, with the package as the client.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { connect, isConnectionLost, openTerminal, RemoteExecutionEnv, startJob } from "pi-env-web";
import WebSocket from "ws";
import { context, getOrThrow, startChain, startSshd, tempDir, waitFor } from "../support/index.mjs";
import { importReleasedClient } from "../support/released.mjs";
import { startFleet } from "./balancers.mjs";
import { Link } from "./link.mjs";

/** Long enough that a test which waits it out fails instead. */
const LONG_DRAIN = "10m";

const ok = async (result) => getOrThrow(await result);
const count = (text, words) => text.split(words).length - 1;
const hasExited = (relay) =>
  waitFor(
    () => !relay.process.running,
    () => `the drain to end:\n${relay.log()}`,
  );

async function beginDrain(relay) {
  relay.signal("SIGTERM");
  await relay.process.waitForOutput(/draining/, "stderr");
}

/** A command that runs until `release()`. */
async function heldCommand(env) {
  let text = "";
  const onOutput = (piece) => {
    text += piece;
  };
  const result = env.exec("echo before; until [ -e gate ]; do sleep .05; done; echo after", { onOutput }, context);
  await waitFor(() => text);
  return async function release() {
    writeFileSync(join(env.cwd, "gate"), "");
    assert.deepEqual([(await ok(result)).exitCode, text], [0, "before\nafter\n"]);
  };
}

/** Reads, writes, commands, jobs and a watcher, all at once and without a pause. Each checks its own results. */
async function startLoad(connection) {
  const env = new RemoteExecutionEnv({ connection, id: "load", cwd: tempDir("load") });
  const { cwd } = env;
  const name = randomBytes(8).toString("hex");
  const echo = await startJob(connection, { name, cwd, argv: ["cat"] });
  const [typed, echoed, changed] = [[], [], []];
  const followed = echo.follow({ from: 0, onData: (bytes) => void echoed.push(Buffer.from(bytes)) });
  const watcher = await ok(env.watch([{ path: "watched" }], (change) => void changed.push(change), context));

  const steps = {
    async transfer() {
      const bytes = randomBytes(600_000);
      await ok(env.writeFile("large", bytes, context));
      assert.ok(bytes.equals(await ok(env.readBinaryFile("large", context))));
      const reader = await ok(env.openBinaryReader("large", undefined, context));
      assert.ok(bytes.subarray(500_000, 500_100).equals(await ok(reader.read(500_000, 100, context))));
      await reader.close(context);
    },
    async order(round) {
      await Promise.all(["a", "b", "c"].map((letter) => ok(env.appendFile("log", `${round}${letter} `, context))));
    },
    async command() {
      assert.equal((await ok(env.exec("sleep .2; echo ran >> runs", undefined, context))).exitCode, 0);
    },
    async job(round) {
      const job = await startJob(connection, { name: `${name}-${round}`, cwd, command: "sleep .2; echo ran >> jobs" });
      assert.deepEqual(await job.wait(), { state: "exited", exitCode: 0 });
      await job.remove();
    },
    async typing(round) {
      typed.push(`${round}\n`);
      await echo.write(typed.at(-1));
    },
  };
  const rounds = Object.fromEntries(Object.keys(steps).map((kind) => [kind, 0]));
  const failures = [];
  let isRunning = true;
  const loops = Object.entries(steps).map(async ([kind, step]) => {
    for (; isRunning; rounds[kind]++) await step(rounds[kind]).catch((error) => failures.push(`${kind}: ${error}`));
  });

  return {
    /** Waits until each kind of work has been done twice more. */
    async advances() {
      const before = { ...rounds };
      await waitFor(() => Object.keys(rounds).every((kind) => rounds[kind] >= before[kind] + 2));
      assert.deepEqual(failures, []);
    },
    async stop() {
      isRunning = false;
      await Promise.all(loops);
      await echo.closeStdin();
    },
    async check() {
      assert.deepEqual(failures, []);
      const read = (file) => readFileSync(join(cwd, file), "utf8");
      const appended = Array.from({ length: rounds.order }, (_, round) => `${round}a ${round}b ${round}c `);
      assert.equal(read("log"), appended.join(""));
      assert.deepEqual([count(read("runs"), "ran"), count(read("jobs"), "ran")], [rounds.command, rounds.job]);
      assert.deepEqual(await followed, { state: "exited", exitCode: 0 });
      assert.equal(Buffer.concat(echoed).toString(), typed.join(""));
      changed.length = 0;
      writeFileSync(join(cwd, "watched"), "");
      await waitFor(() => changed.length > 0, "the watcher to see a change");
      await watcher.stop(context);
    },
  };
}

for (const balancer of ["nginx", "haproxy"]) {
  describe(`two relays behind ${balancer}`, () => {
    async function setUp(t) {
      const sshd = await startSshd();
      const fleet = await startFleet(balancer, { sshd, prefix: "", drain: LONG_DRAIN });
      const [token, connections, loads] = [await fleet.relays[0].token(), [], []];
      t.after(async () => {
        await Promise.allSettled(loads.map((load) => load.stop()));
        await Promise.all(connections.map((connection) => connection.close()));
        await fleet.stop();
        await sshd.stop();
      });
      const started = (relay) => count(relay.log(), "session started");
      function dial() {
        const openSocket = (url) => new WebSocket(url, fleet.socketOptions);
        connections.push(connect({ url: fleet.url, token, target: "ssh", openSocket }));
        return connections.at(-1);
      }
      /** Connects until a session is on this relay, which also shows that the balancer uses it. */
      const dialTo = (relay) =>
        waitFor(async () => {
          const [before, connection] = [started(relay), dial()];
          await connection.info();
          return started(relay) > before ? connection : void (await connection.close());
        });
      return { fleet, token, loads, dial, dialTo, started };
    }

    test("a rolling restart, under load and with links that break, fails no call", async (t) => {
      const { fleet, loads, dialTo } = await setUp(t);
      for (const relay of fleet.relays) loads.push(await startLoad(await dialTo(relay)));
      const allAdvance = () => Promise.all(loads.map((load) => load.advances()));
      for (const relay of [...fleet.relays, fleet.relays[0]]) {
        await allAdvance();
        // The links come back only in the drain. A later cut could swallow a client's `close`, and the relay would then
        // rightly keep that session until the drain's end.
        fleet.proxy.refuse();
        fleet.proxy.cut();
        await beginDrain(relay);
        fleet.proxy.restore();
        await hasExited(relay);
        await allAdvance();
        await relay.serve();
        await (await dialTo(relay)).close();
        fleet.proxy.cut();
      }
      await allAdvance();
      for (const load of loads.splice(0)) await load.stop().then(load.check);
    });

    test("new sessions avoid a relay that drains, and sessions on both resume, also once it is back", async (t) => {
      const { fleet, token, dialTo, started } = await setUp(t);
      const [draining, other] = fleet.relays;
      const connection = await dialTo(draining);
      const env = new RemoteExecutionEnv({ connection, id: "held", cwd: tempDir("work") });
      const release = await heldCommand(env);
      await beginDrain(draining);

      // These dial once, and never change their routing key.
      const [before, options] = [started(other), { target: "ssh", socketOptions: fleet.socketOptions }];
      const links = await Promise.all(Array.from({ length: 10 }, () => Link.open(fleet.url, token, options)));
      await waitFor(() => started(other) === before + links.length);
      if (balancer === "haproxy") await waitFor(() => /is DOWN/.test(fleet.log()));
      for (let cuts = 1; cuts <= 2; cuts++) {
        fleet.proxy.cut();
        await waitFor(() => connection.stats().reconnects >= cuts || connection.state.status === "idle");
        await ok(env.writeFile("beside", "the command", context));
      }
      await release();
      await hasExited(draining);

      await draining.serve();
      await dialTo(draining);
      for (const link of links) {
        assert.ok((await link.dial()).opened);
        await link.close();
      }
    });
  });
}

describe("one relay that drains", { concurrency: true }, () => {
  async function chainFor(t, drain, options) {
    const chain = await startChain({ target: "local", relay: { settings: { drain } }, ...options });
    t.after(() => chain.stop());
    await chain.connection.info();
    return chain;
  }

  test("lets transfers of many requests finish on a slow link, through an outage", async (t) => {
    const { env, relay, proxy, cwd } = await chainFor(t, LONG_DRAIN, { proxy: true });
    const bytes = randomBytes(1 << 20);
    writeFileSync(join(cwd, "down"), bytes);
    proxy.shape({ delayMs: 600, bytesPerSecond: 500_000 });
    const transfers = [env.readBinaryFile("down", context), env.writeFile("up", bytes, context)];
    await waitFor(() => proxy.bytes().down > 20_000);
    await beginDrain(relay);
    await proxy.cutAfter(200_000, "down");
    assert.ok(bytes.equals(await ok(transfers[0])));
    await ok(transfers[1]);
    assert.ok(bytes.equals(readFileSync(join(cwd, "up"))));
    await hasExited(relay);
  });

  test("keeps a reader that is open, and a call made meanwhile waits for the relay's return", async (t) => {
    const { env, relay, connection, cwd } = await chainFor(t, LONG_DRAIN);
    const states = [];
    connection.onStateChange(({ status, reason }) => void states.push([status, reason]));
    writeFileSync(join(cwd, "file"), Buffer.alloc(3 << 20, "x"));
    const reader = await ok(env.openBinaryReader("file", undefined, context));
    await beginDrain(relay);
    await ok(env.exec("sleep 3", undefined, context));
    assert.equal((await ok(reader.read(2 << 20, 1, context))).length, 1);
    await reader.close(context);
    await hasExited(relay);

    const written = env.writeFile("later", "", context);
    await relay.serve();
    await ok(written);
    assert.deepEqual(
      states,
      ["idle", "connecting", "connected"].map((status) => [status, undefined]),
    );
  });

  test("lets the released client finish a transfer and a command, and then ends its session", async (t) => {
    const { relay, proxy, cwd } = await chainFor(t, LONG_DRAIN, { proxy: true });
    const released = await importReleasedClient();
    const connection = released.connect({ url: proxy.url, token: await relay.token(), target: "local" });
    t.after(() => connection.close());
    const env = new released.RemoteExecutionEnv({ connection, id: "released", cwd });
    const release = await heldCommand(env);
    const bytes = randomBytes(1 << 20);
    writeFileSync(join(cwd, "down"), bytes);
    proxy.shape({ delayMs: 600, bytesPerSecond: 500_000 });
    const transfer = env.readBinaryFile("down", context);
    await waitFor(() => proxy.bytes().down > 20_000);
    await beginDrain(relay);
    await release();
    await proxy.cutAfter(100_000, "down");
    assert.ok(bytes.equals(await ok(transfer)));
    proxy.shape();
    await hasExited(relay);

    await waitFor(() => connection.state.status === "idle");
    await relay.serve();
    assert.equal(await ok(env.exists("down", context)), true);
  });

  test("does not wait for a job, which its follower and its waiter then see to its end", async (t) => {
    const { relay, connection, cwd } = await chainFor(t, LONG_DRAIN);
    const command = "echo before; until [ -e gate ]; do sleep .05; done; echo after";
    const job = await startJob(connection, { name: "held", cwd, command });
    let text = "";
    const onData = (bytes) => {
      text += Buffer.from(bytes);
    };
    const ends = Promise.all([job.follow({ from: 0, onData }), job.wait()]);
    try {
      await waitFor(() => text);
      await beginDrain(relay);
      await hasExited(relay);
      await relay.serve();
    } finally {
      writeFileSync(join(cwd, "gate"), "");
    }
    assert.deepEqual(await ends, Array(2).fill({ state: "exited", exitCode: 0 }));
    assert.equal(text, "before\nafter\n");
  });

  test("ends a terminal when its time is up, and fails none of the calls beside it", async (t) => {
    const { env, relay, connection, cwd } = await chainFor(t, "9s");
    const terminal = await openTerminal(connection, { cwd, argv: ["cat"], cols: 80, rows: 24, onData() {} });
    const ending = terminal.exited.catch((error) => error);
    await beginDrain(relay);
    let isBack = false;
    const restarted = hasExited(relay).then(async () => {
      await relay.serve();
      isBack = true;
    });
    let calls = 0;
    for (; !isBack; calls++) await ok(env.appendFile("log", "x", context));
    await restarted;
    assert.equal(readFileSync(join(cwd, "log"), "utf8").length, calls);
    assert.ok(isConnectionLost(await ending));
  });
});
