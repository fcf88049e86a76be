// The ends of a session: the grace is over, a part of the chain dies, or the client closes.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { isConnectionLost, openProcess } from "pi-env-web";
import { context, descendants, getOrThrow, isAlive, ROOT, start, startChain, waitFor } from "../support/index.mjs";
import { assertLost, gate, numbers, startClient, startCommand, startTerminal } from "./support.mjs";

async function ownChain(t, options) {
  const chain = await startChain(options);
  t.after(() => chain.stop());
  return chain;
}

/** Opens one of everything that a session can hold. */
async function furnish(client) {
  const { connection, env, disk } = client;
  disk.write("file", numbers(100_000));
  const changes = [];
  getOrThrow(await env.watch([{ path: ".", recursive: true }], (change) => changes.push(change), context));
  const [reader, command, terminal, process] = await Promise.all([
    env.openBinaryReader("file", undefined, context).then(getOrThrow),
    startCommand(client, "echo ran >> runs; echo started; exec sleep 600"),
    startTerminal(client, "exec sleep 600", { keep: "kept" }),
    openProcess(connection, { cwd: env.cwd, argv: ["cat"], onStdout() {} }),
  ]);
  await command.output.shows(/started/);
  const pids = [(await connection.info()).pid, command.pid, terminal.pid, process.pid];
  return { changes, reader, command, terminal, process, pids, ticket: connection.ticket() };
}

async function assertEnded({ command, terminal, process }, code) {
  const result = await command.result;
  assertLost(result, code);
  assert.equal(result.error.code, "unknown");
  for (const program of [terminal, process]) await assert.rejects(program.exited, isConnectionLost);
}

/** The next call has a new daemon, which nothing of the old session reaches except the watcher. */
async function assertStartsAfresh({ connection, env, disk }, { changes, reader, terminal, pids, ticket }) {
  // It gets the handle that the old reader had.
  const fresh = getOrThrow(await env.openBinaryReader("file", undefined, context));
  assert.notEqual((await connection.info()).pid, pids[0]);
  assert.notEqual(connection.ticket(), ticket);
  assertLost(await reader.read(500_000, 10, context), "unknown");
  await reader.close(context);
  assert.equal(getOrThrow(await fresh.read(500_000, 10, context)).length, 10);
  await terminal.write("ignored");
  await assert.rejects(terminal.foreground());
  assert.equal(disk.text("runs"), "ran\n");

  await waitFor(() => changes.some(({ kind }) => kind === "overflow"), "an overflow");
  disk.write("later");
  await waitFor(() => changes.some(({ paths }) => paths?.includes(disk.path("later"))), "the watcher");
  assert.deepEqual(
    changes.filter(({ kind }) => kind !== "paths"),
    [{ kind: "overflow" }],
  );
}

const allGone = (pids) => waitFor(() => !pids.some(isAlive), `the end of ${pids}`);

describe("a session is lost", { concurrency: true }, () => {
  test("at the end of the grace, with its ssh, daemon and programs", async (t) => {
    const chain = await ownChain(t, { relay: { settings: { grace: "2s", keep_login: 0 } } });
    const client = await startClient(t, chain);
    const held = await furnish(client);
    const ssh = descendants(chain.relay.pid);
    assert.ok(ssh.length > 0);
    let waiting;
    const unsubscribe = client.connection.onStateChange(() => {
      unsubscribe();
      waiting = client.env.writeFile("never", "", context);
    });
    client.proxy.refuse();
    await assertEnded(held, "unknown");
    assertLost(await waiting, "unknown");
    assert.deepEqual(client.states.slice(2, 4), ["reconnecting: unreachable", "idle: lost"]);
    await allGone([...ssh, ...held.pids]);
    client.proxy.restore();
    await assertStartsAfresh(client, held);
    assert.ok(!client.disk.has("never"));
  });

  test('with its link, if the grace is "0s"', async (t) => {
    const chain = await ownChain(t, { target: "local", relay: { settings: { grace: "0s" } } });
    const client = await startClient(t, chain);
    const held = await furnish(client);
    client.proxy.cut();
    await assertEnded(held, "unknown");
    await allGone(held.pids);
    await assertStartsAfresh(client, held);
  });

  test("when ssh dies", async (t) => {
    const chain = await ownChain(t);
    const client = await startClient(t, chain);
    const held = await furnish(client);
    process.kill(descendants(chain.relay.pid)[0], "SIGKILL");
    await assertEnded(held, "host_disconnected");
    await allGone(held.pids);
    await assertStartsAfresh(client, held);
  });

  test("when the daemon dies", async (t) => {
    const client = await startClient(t, await ownChain(t));
    const held = await furnish(client);
    // A daemon that is killed outright cannot take its commands along.
    t.after(() => isAlive(held.command.pid) && process.kill(held.command.pid));
    process.kill(held.pids[0], "SIGKILL");
    await assertEnded(held, "daemon_exited");
    assert.equal(client.states[2], "idle: daemon_exited");
    await assertStartsAfresh(client, held);
  });

  test("when the relay dies, as the client learns from the next one", async (t) => {
    const chain = await ownChain(t);
    const client = await startClient(t, chain);
    const held = await furnish(client);
    const ssh = descendants(chain.relay.pid);
    chain.relay.signal("SIGKILL");
    await client.reaches("reconnecting");
    await allGone([...ssh, ...held.pids]);
    await chain.relay.serve();
    await assertEnded(held, "unknown");
    await assertStartsAfresh(client, held);
  });

  test("during an outage, and the results from before that still arrive", async (t) => {
    const client = await startClient(t, await ownChain(t));
    const held = await furnish(client);
    const finished = await startCommand(client, `${gate("go")}; echo last words; exit 4`);
    await client.unplug();
    client.disk.write("go");
    await waitFor(() => descendants(held.pids[0]).every((pid) => pid !== finished.pid), "the command's end");
    // Its result follows its end, and nothing shows when.
    await new Promise((resolve) => setTimeout(resolve, 2000));
    process.kill(held.pids[0], "SIGTERM");
    await allGone(held.pids);
    client.proxy.restore();
    assert.equal(getOrThrow(await finished.result).exitCode, 4);
    assert.equal(finished.output.text, "last words\n");
    assert.ok(isConnectionLost((await held.command.result).error));
  });
});

describe("close()", { concurrency: true }, async () => {
  const chain = await startChain();
  after(() => chain.stop());

  test("ends the session without waiting for the grace, for good", async (t) => {
    const client = await startClient(t, chain);
    const held = await furnish(client);
    await client.connection.close();
    await assertEnded(held, "closed");
    await allGone(held.pids);
    assertLost(await client.env.exists(".", context), "closed");
    assert.equal(held.changes.at(-1).kind, "failed");
    assert.equal(client.connection.ticket(), undefined);
    assert.equal(client.proxy.accepted, 1);
  });

  const LINKS = {
    "a sound link": () => {},
    "a link that has gone silent": (proxy) => proxy.silence(),
    "a relay that refuses": (proxy, node) => {
      proxy.refuse();
      return node.waitForOutput(/reconnecting/);
    },
    "a dial that gets no answer": (proxy) => {
      proxy.silence();
      proxy.cut();
      return waitFor(() => proxy.open() === 1, "the next dial");
    },
  };
  for (const [name, disturb] of Object.entries(LINKS)) {
    test(`lets Node exit, with ${name}`, async (t) => {
      const { proxy } = await startClient(t, chain);
      const script = `
        import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
        import { connect, RemoteExecutionEnv } from "pi-env-web";
        const connection = connect(JSON.parse(process.env.OPTIONS));
        connection.onStateChange(({ status }) => console.log(status));
        const env = new RemoteExecutionEnv({ connection, id: "host", cwd: "~" });
        await env.watch([{ path: "." }], () => {}, context);
        process.on("SIGUSR2", () => connection.close());
        const result = await env.exec("echo; sleep 600", { onOutput: () => console.log("running") }, context);
        console.log(result.error.cause.code);`;
      const OPTIONS = JSON.stringify({ url: proxy.url, token: chain.token, target: chain.target });
      const node = start(process.execPath, ["--input-type=module", "-e", script], { cwd: ROOT, env: { OPTIONS } });
      t.after(() => node.stop());
      await node.waitForOutput(/running/);
      await disturb(proxy, node);
      assert.ok(node.running, "an open connection keeps Node running");
      node.signal("SIGUSR2");
      await waitFor(() => !node.running, "Node to exit");
      assert.deepEqual(await node.exited, { code: 0, signal: null });
      assert.match(node.stdout, /closed\nclosed\n$/);
    });
  }
});
