// Who may carry a session on: a later connection with its ticket, and a token that is renewed.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { attachTerminal, listTerminals } from "pi-env-web";
import { context, getOrThrow, isAlive, startChain, waitFor } from "../support/index.mjs";
import { assertLost, gate, startClient, startCommand, startTerminal, transcript } from "./support.mjs";

const chain = await startChain();
after(() => chain.stop());

async function attach({ connection }, name) {
  const output = transcript();
  return Object.assign(await attachTerminal(connection, name, { onData: output.take }), { output });
}

const expiryOf = (token) => JSON.parse(Buffer.from(token.split(".")[1], "base64url")).exp * 1000;
/** Waits until the relay's leeway is over too. */
const outlive = (token) => sleep(expiryOf(token) + 3500 - Date.now());

describe("a ticket", { concurrency: true }, () => {
  test("brings back kept terminals with their output, and ends everything else", async (t) => {
    const old = await startClient(t, chain);
    assert.equal(old.connection.ticket(), undefined);
    const kept = await startTerminal(old, `${gate("go")}; printf away:; touch done; exec cat`, { keep: "shell" });
    const others = [await startTerminal(old, "sleep 600"), await startCommand(old, "sleep 600")];
    await old.unplug();
    old.disk.write("go");
    await old.disk.awaits("done");

    const next = await startClient(t, chain, { resume: old.connection.ticket() });
    assert.deepEqual(await listTerminals(next.connection), [{ name: "shell", pid: kept.pid }]);
    assert.equal(next.connection.ticket(), old.connection.ticket());
    const terminal = await attach(next, "shell");
    assert.equal(terminal.pid, kept.pid);
    await terminal.output.shows(/away:/);
    await terminal.write("typed");
    await terminal.output.shows(/typed/);
    assert.equal(terminal.output.text, "ready:away:typed");
    assert.match(terminal.output.replayed, /^ready:(away:)?$/);
    await waitFor(() => !others.some(({ pid }) => isAlive(pid)), "the other programs to die");

    await assert.rejects(attach(next, "other"), { code: "ENOENT" });
    await terminal.close();
    assert.deepEqual(await listTerminals(next.connection), []);
  });

  test("marks a cursor query from before as a replay, and a later one as live", async (t) => {
    const [query, answer] = ["\x1b[6n", "\x1b[1;1R"];
    const old = await startClient(t, chain);
    const ask = "printf '\\033[6n'";
    const first = await startTerminal(old, `${ask}; ${gate("go")}; ${ask}; exec cat > input`, { keep: "shell" });
    await waitFor(() => first.output.text.includes(query), "the first query");

    const next = await startClient(t, chain, { resume: old.connection.ticket() });
    const queries = [];
    const onData = (bytes, { replay }) => Buffer.from(bytes).includes(query) && queries.push({ replay });
    const terminal = await attachTerminal(next.connection, "shell", { onData });
    assert.deepEqual(queries, [{ replay: true }]);
    old.disk.write("go");
    await waitFor(() => queries.length === 2, "the second query");
    for (const { replay } of queries) if (!replay) terminal.write(answer);
    terminal.write(".");
    await waitFor(() => old.disk.has("input") && old.disk.text("input").endsWith("."), "the input");
    assert.equal(old.disk.text("input"), `${answer}.`);
  });

  test("replays only the end of a flood, which went on with nobody attached", async (t) => {
    const old = await startClient(t, chain);
    await startTerminal(old, `${gate("go")}; seq 200000; touch done; exec cat`, { keep: "build" });
    const next = await startClient(t, chain, { resume: old.connection.ticket() });
    await next.connection.info();
    old.disk.write("go");
    await old.disk.awaits("done");
    const { output } = await attach(next, "build");
    await output.shows(/200000\n$/);
    const lines = output.text.trimEnd().split("\n");
    assert.ok(lines.length > 10_000 && output.replayed.length <= 256 << 10);
    assert.ok(lines.every((line, index) => Number(line) === 200_001 - lines.length + index));
  });

  test("is no use to another subject or on another target, or without a valid token", async (t) => {
    const owner = await startClient(t, chain);
    const terminal = await startTerminal(owner, "exec cat", { keep: "shell" });
    const resume = owner.connection.ticket();
    const strangers = [
      { token: await chain.relay.token({ subject: "somebody-else" }) },
      { token: await chain.relay.token({ target: "local" }), target: "local" },
    ];
    for (const stranger of strangers) {
      const { connection } = await startClient(t, chain, { resume, ...stranger });
      assert.deepEqual(await listTerminals(connection), []);
      assert.notEqual(connection.ticket(), resume);
    }
    const { connection } = await startClient(t, chain, { resume, token: "not-a-token" });
    await assert.rejects(listTerminals(connection), { code: "unauthorized" });
    await terminal.write("still mine");
    await terminal.output.shows(/still mine/);
    assert.deepEqual(owner.states, ["connecting", "connected"]);
  });

  test("that is stale or malformed opens a new session", async (t) => {
    const old = await startClient(t, chain);
    const { pid } = await startTerminal(old, "exec cat", { keep: "shell" });
    const stale = old.connection.ticket();
    await old.connection.close();
    await waitFor(() => !isAlive(pid), "the session's end");
    for (const resume of [stale, "nonsense", ""]) {
      const { connection, states } = await startClient(t, chain, { resume });
      assert.deepEqual(await listTerminals(connection), []);
      assert.deepEqual(states, ["connecting", "connected"]);
    }
  });

  for (const away of [false, true]) {
    test(`in a duplicated tab starts no tug of war with one that is ${away ? "offline" : "online"}`, async (t) => {
      const first = await startClient(t, chain);
      // A watcher reopens by itself, so it is what would fight back.
      const changes = [];
      getOrThrow(await first.env.watch([{ path: "." }], (change) => changes.push(change), context));
      const original = await startTerminal(first, "exec cat", { keep: "shell" });
      const command = await startCommand(first, "sleep 600");
      if (away) await first.unplug();
      const second = await startClient(t, chain, { resume: first.connection.ticket() });
      const terminal = await attach(second, "shell");
      first.proxy.restore();

      assertLost(await command.result, "evicted");
      await assert.rejects(original.exited, { code: "evicted", lost: true });
      await waitFor(() => changes.some(({ kind }) => kind === "overflow"), "the watcher to reopen");
      assert.deepEqual(await listTerminals(first.connection), []);
      assert.deepEqual(first.states.slice(-3), ["idle: evicted", "connecting", "connected"]);
      await first.connection.close();
      await terminal.write("mine");
      await terminal.output.shows(/mine/);
      assert.deepEqual(second.states, ["connecting", "connected"]);
    });
  }
});

describe("a token", { concurrency: true }, () => {
  test("function is asked again before the expiry, on the same socket", async (t) => {
    const tokens = [];
    const token = async () => tokens[tokens.push(await chain.relay.token({ ttl: tokens.length ? "1h" : "6s" })) - 1];
    const client = await startClient(t, chain, { token });
    const { result } = await startCommand(client, gate("go"));
    await outlive(tokens[0]);
    client.disk.write("go");
    assert.equal(getOrThrow(await result).exitCode, 0);
    assert.equal(tokens.length, 2);
    assert.deepEqual(client.states, ["connecting", "connected"]);
  });

  test("function is asked on each dial, and may fail during an outage", async (t) => {
    let asked = 0;
    const token = () => ([2, 3].includes(++asked) ? Promise.reject(new Error("offline too")) : chain.token);
    const client = await startClient(t, chain, { token });
    const { result } = await startCommand(client, gate("go"));
    client.proxy.cut();
    client.disk.write("go");
    assert.equal(getOrThrow(await result).exitCode, 0);
    assert.equal(asked, 4);
  });

  test("function that gives an expired one is asked once more", async (t) => {
    const expired = await chain.relay.token({ ttl: "1s" });
    const answers = [chain.token, expired, chain.token];
    const client = await startClient(t, chain, { token: () => answers.shift() });
    const { result } = await startCommand(client, gate("go"));
    await outlive(expired);
    client.proxy.cut();
    client.disk.write("go");
    assert.equal(getOrThrow(await result).exitCode, 0);
    assert.deepEqual(answers, []);
  });

  test("function that gives nonsense fails the calls, but costs no kept terminal", async (t) => {
    const answers = [chain.token, "<html>Log in to this network</html>", chain.token];
    const client = await startClient(t, chain, { token: () => answers.shift() });
    const terminal = await startTerminal(client, "exec cat", { keep: "shell" });
    client.proxy.cut();
    await assert.rejects(terminal.exited, { code: "unauthorized", lost: true });
    assert.equal((await attach(client, "shell")).pid, terminal.pid);
  });

  test("string fails calls when it expires, and a fresh one resumes the session", async (t) => {
    // Another token opens the session, so that a slow login cannot use up the short one.
    const opener = await startClient(t, chain);
    const { pid } = await startTerminal(opener, "exec cat", { keep: "shell" });
    const token = await chain.relay.token({ ttl: "6s" });
    const client = await startClient(t, chain, { token, resume: opener.connection.ticket() });
    const { result } = await startCommand(client, "sleep 600");
    assertLost(await result, "expired");
    assertLost(await client.env.exists(".", context), "expired");
    assert.equal(client.states.at(-1), "idle: expired");

    const next = await startClient(t, chain, { resume: client.connection.ticket() });
    assert.equal((await attach(next, "shell")).pid, pid);
  });
});
