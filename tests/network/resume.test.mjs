// Within the grace, an outage is only a delay.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { openProcess } from "pi-env-web";
import { context, getOrThrow, isAlive, startChain, waitFor, withAbortSignal } from "../support/index.mjs";
import { cutDuringWork } from "./ordeals.mjs";
import { assertSame, gate, numbers, startClient, startCommand, startTerminal, transcript } from "./support.mjs";

const chain = await startChain();
after(() => chain.stop());

describe("across an outage", { concurrency: true }, () => {
  test("a command goes on, and its output has no gap and no repeat", async (t) => {
    const client = await startClient(t, chain);
    // More than a command's first credit, which the relay must therefore renew.
    const script = `seq 5; ${gate("go")}; seq 6 600000; touch done; exit 3`;
    const { output, result } = await startCommand(client, script);
    await output.shows(/5\n/);
    await client.unplug();
    client.disk.write("go");
    await client.disk.awaits("done");
    await client.replug();
    assert.equal(getOrThrow(await result).exitCode, 3);
    assertSame(output.text, numbers(600_000), "the output");
  });

  test("a mutation runs once, whether the cut takes its request or its reply", async (t) => {
    const { env, proxy, disk, connection } = await startClient(t, chain);
    await connection.info();
    for (const direction of ["up", "down"]) {
      for (const bytes of [1, 20, 38]) {
        const name = `${direction}-${bytes}`;
        const cut = proxy.cutAfter(bytes, direction);
        getOrThrow(await env.appendFile(name, "once", context));
        await cut;
        // A second run of this would fail.
        proxy.cutAfter(20, direction);
        getOrThrow(await env.renameFile(name, `${name}.moved`, context));
        assert.equal(disk.text(`${name}.moved`), "once");
      }
    }
    assert.ok(connection.stats().reconnects >= 6);
  });

  test("readers keep their place, even in a file that has been removed", async (t) => {
    const { env, disk, unplug, replug } = await startClient(t, chain);
    const content = numbers(200_000);
    for (const name of ["file", "other"]) disk.write(name, content);
    const bytes = getOrThrow(await env.openBinaryReader("file", undefined, context));
    const lines = getOrThrow(await env.openTextLineReader("file", context));
    assert.equal(getOrThrow(await lines.readLine(context)).text, "1");
    getOrThrow(await env.remove("file", undefined, context));
    disk.write("last");
    const folder = getOrThrow(await env.openDirReader(".", context));
    const { entries } = getOrThrow(await folder.next(1, context));
    await unplug();
    await replug();

    assertSame(getOrThrow(await bytes.read(1_000_000, 100, context)), content.slice(1_000_000, 1_000_100), "the read");
    for (let line = 2; line <= 60_000; line++) assert.equal(getOrThrow(await lines.readLine(context)).text, `${line}`);
    entries.push(...getOrThrow(await folder.next(10, context)).entries);
    assert.deepEqual(entries.map(({ name }) => name).sort(), ["last", "other"]);
  });

  test("a watcher names what changed meanwhile, with no overflow", async (t) => {
    const { env, disk, unplug, replug } = await startClient(t, chain);
    const changes = [];
    getOrThrow(await env.watch([{ path: ".", recursive: true }], (change) => changes.push(change), context));
    const named = (name) => waitFor(() => changes.some(({ paths }) => paths?.includes(disk.path(name))), name);
    await unplug();
    disk.write("during");
    await replug();
    await named("during");
    disk.write("after");
    await named("after");
    assert.ok(changes.every(({ kind }) => kind === "paths"));
  });

  test("a terminal gets what was typed and resized meanwhile", async (t) => {
    const client = await startClient(t, chain);
    const terminal = await startTerminal(client, `${gate("go")}; printf away:; touch done; head -c 6; stty size`);
    await terminal.write("ab");
    await client.unplug();
    client.disk.write("go");
    terminal.resize(100, 40);
    for (const keys of ["cd", "ef"]) terminal.write(keys);
    await client.disk.awaits("done");
    await client.replug();
    assert.equal(await terminal.exited, 0);
    assert.equal(terminal.output.text, "ready:away:abcdef40 100\n");
    assert.equal(terminal.output.replayed, "");
  });

  test("a process gets its input and its end of input", async (t) => {
    const { connection, env, unplug, replug } = await startClient(t, chain);
    const [stdout, stderr] = [transcript(), transcript()];
    const argv = ["sh", "-c", "cat; echo bye >&2; exit 5"];
    const cat = await openProcess(connection, { cwd: env.cwd, argv, onStdout: stdout.take, onStderr: stderr.take });
    const input = numbers(300_000);
    cat.write(input.slice(0, 1_000_000));
    await unplug();
    cat.write(input.slice(1_000_000));
    cat.closeStdin();
    await replug();
    assert.equal(await cat.exited, 5);
    assertSame(stdout.text, input, "the output");
    assert.equal(stderr.text, "bye\n");
  });

  test("a command's timeout runs on", async (t) => {
    const { env, disk, unplug, replug } = await startClient(t, chain);
    const result = env.exec("echo $$ > new; mv new pid; exec sleep 600", { timeout: 4 }, context);
    await disk.awaits("pid");
    await unplug();
    await waitFor(() => !isAlive(Number(disk.text("pid"))), "the command to die", { intervalMs: 200 });
    await replug();
    assert.equal((await result).error.code, "timeout");
  });

  test("a new call waits for the link", async (t) => {
    const { connection, env, disk, proxy, unplug, replug } = await startClient(t, chain);
    await connection.info();
    await unplug();
    let result;
    const written = env.writeFile("file", "late", context).then((settled) => (result = settled));
    const dials = proxy.accepted;
    await waitFor(() => proxy.accepted >= dials + 2, "two more dials");
    assert.equal(result, undefined);
    await replug();
    getOrThrow(await written);
    assert.equal(disk.text("file"), "late");
  });

  test("an abort settles without the link, and kills the command on resume", async (t) => {
    const client = await startClient(t, chain);
    const controller = new AbortController();
    const { pid, result } = await startCommand(client, "sleep 600", withAbortSignal(controller.signal, context));
    const terminal = await startTerminal(client, "sleep 600");
    await client.unplug();
    controller.abort();
    assert.equal((await result).error.code, "aborted");
    await terminal.close();
    await assert.rejects(terminal.exited, { code: "aborted" });
    assert.ok([pid, terminal.pid].every(isAlive));
    await client.replug();
    await waitFor(() => ![pid, terminal.pid].some(isAlive), "both programs to die");
  });

  test("a call that is made and aborted meanwhile never runs", async (t) => {
    const { connection, env, disk, unplug, replug } = await startClient(t, chain);
    await connection.info();
    await unplug();
    const controller = new AbortController();
    const abortable = withAbortSignal(controller.signal, context);
    const calls = [env.writeFile("written", "x", abortable), env.exec("touch ran", undefined, abortable)];
    controller.abort();
    for (const result of await Promise.all(calls)) assert.equal(result.error.code, "aborted");
    await replug();
    getOrThrow(await env.exec("true", undefined, context));
    assert.ok(!disk.has("written") && !disk.has("ran"));
  });

  test("cleanup keeps a command that waits for the link from starting, and spares another env's", async (t) => {
    const { connection, env, disk, unplug, replug } = await startClient(t, chain);
    const other = await chain.newEnv({ connection, cwd: env.cwd });
    await connection.info();
    await unplug();
    const [killed, spared] = [env.exec("touch killed", undefined, context), other.exec("true", undefined, context)];
    await env.cleanup(context);
    assert.equal(getOrThrow(await killed).exitCode, 137);
    await replug();
    assert.equal(getOrThrow(await spared).exitCode, 0);
    assert.ok(!disk.has("killed"));
  });

  test("a reader that was opened before it does not show what the file held then", async (t) => {
    const { env, disk, proxy, unplug, replug } = await startClient(t, chain);
    getOrThrow(await env.writeFile("file", "old", context));
    const answerBegan = proxy.silenceAfter(100, "down");
    const opening = env.openBinaryReader("file", undefined, context);
    await answerBegan;
    await unplug();
    disk.write("file", "new");
    const read = opening.then((reader) => getOrThrow(reader).read(0, 3, context));
    await replug();
    assertSame(getOrThrow(await read), "new", "the read");
  });

  test("an aborted write that was on its way cannot land on a later one", async (t) => {
    const { connection, env, disk, proxy, unplug, replug } = await startClient(t, chain);
    await connection.info();
    proxy.silence();
    const controller = new AbortController();
    const stale = env.writeFile("file", "stale".repeat(1000), withAbortSignal(controller.signal, context));
    await unplug();
    controller.abort();
    assert.equal((await stale).error.code, "aborted");
    const fresh = env.writeFile("file", "fresh", context);
    await replug();
    getOrThrow(await fresh);
    await waitFor(() => connection.stats().pendingRequests === 0);
    assert.equal(disk.text("file"), "fresh");
  });

  test("the state tells each step once, with its reason", async (t) => {
    const { connection, states, proxy, unplug, replug } = await startClient(t, chain);
    assert.deepEqual(connection.state, { status: "idle" });
    connection.onStateChange(() => assert.fail("a listener that throws disturbs nobody"));
    const early = [];
    const unsubscribe = connection.onStateChange(({ status }) => early.push(status));
    await connection.info();
    unsubscribe();
    const ticket = connection.ticket();
    await unplug();
    assert.match(connection.state.reason.message, /cannot reach the relay/);
    await waitFor(() => proxy.accepted >= 4, "failed dials");
    await replug();
    assert.equal(connection.ticket(), ticket);
    assert.equal(connection.stats().reconnects, 1);
    await connection.close();
    assert.deepEqual(states, ["connecting", "connected", "reconnecting: unreachable", "connected", "closed: closed"]);
    assert.deepEqual(early, ["connecting", "connected"]);
  });
});

test("a cut anywhere in the first opening starts one daemon and runs the call once", async (t) => {
  const openings = [10, 300, 600].flatMap((bytes) => [
    [bytes, "up"],
    [bytes / 2, "down"],
  ]);
  const sessions = () => chain.relay.log().split("session started").length;
  const earlier = sessions();
  const open = async ([bytes, direction]) => {
    const { env, proxy, disk } = await startClient(t, chain);
    proxy.cutAfter(bytes, direction);
    getOrThrow(await env.appendFile("file", "once", context));
    assert.equal(disk.text("file"), "once");
    assert.equal(proxy.accepted, 2);
  };
  await Promise.all(openings.map(open));
  assert.equal(sessions() - earlier, openings.length);
});

test("100 cuts during mixed work lose and repeat nothing", async (t) => {
  await cutDuringWork(await startClient(t, chain), { cuts: 100, transferBytes: 8 << 20 });
});

test("nor do cuts with a daemon that lacks our features", async (t) => {
  const plain = await startChain({ target: "local", features: "" });
  t.after(() => plain.stop());
  await cutDuringWork(await startClient(t, plain), { cuts: 40, transferBytes: 4 << 20 });
});
