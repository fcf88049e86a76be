// The session's rules are tested on a virtual clock in relay/session/src/tests. These meet real sockets and daemons.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { descendants, isAlive, startProxy, startSshd, waitFor } from "../support/index.mjs";
import { Link, RESULT } from "./link.mjs";
import { metric, mint, relayFor } from "./support.mjs";

const numbers = (count) => Array.from({ length: count }, (_, index) => `${index + 1}\n`).join("");
const pidOf = async (link, id) => Number((await link.sees(id, /^(\d+)\s/))[1]);
const SLEEPER = "echo $$; exec sleep 600";

test("output has no gap and no repeat across cuts", async (t) => {
  const relay = await relayFor(t);
  const link = await Link.open(relay.url, await mint(relay), { window: 300_000 });
  const id = link.exec("seq 1000000");
  for (let cuts = 1; cuts <= 10; cuts++) {
    await waitFor(() => link.received > cuts * 100_000, "more output", { intervalMs: 1 });
    link.cut();
    await link.dial();
  }
  await link.reply(id);
  assert.ok(link.output(id) === numbers(1e6));
  assert.equal(await metric(relay, "resumes_total"), 10);
});

test("large and small messages in turn arrive whole, also in fragments on a slow link", async (t) => {
  const relay = await relayFor(t);
  const proxy = await startProxy(relay.port, { bytesPerSecond: 4e6 });
  t.after(() => proxy.stop());
  const link = await Link.open(proxy.url, await mint(relay));
  const send = link.socket.send.bind(link.socket);
  link.socket.send = (message) => {
    send(message.subarray(0, 10), { fin: false });
    link.socket.ping();
    send(message.subarray(10));
  };
  const path = join(relay.dir, "file");
  const { handle } = (await link.call({ op: "write", path, keep: true })).json;
  const pieces = Array.from({ length: 90 }, (_, index) => randomBytes([70_000, 5, 300][index % 3]));
  for (const [index, piece] of pieces.entries()) {
    const id = link.start({ op: "writeChunk", handle }, piece);
    if (index % 4 === 1 || index === pieces.length - 1) await link.reply(id);
  }
  assert.ok(readFileSync(path).equals(Buffer.concat(pieces)));
});

test("a late dial is closed and evicts nothing", async (t) => {
  const relay = await relayFor(t);
  const link = await Link.open(relay.url, await mint(relay));
  await link.dial();
  const late = Object.assign(new Link(relay.url, link.token, { session: link.session }), { owner: link.owner });
  await late.knock();
  await late.socket.gone();
  assert.deepEqual(late.socket.controls, []);
  assert.ok(await link.works());
});

test("a build that runs on credit finishes while the client is away", async (t) => {
  const relay = await relayFor(t);
  const link = await Link.open(relay.url, await mint(relay));
  const done = join(relay.dir, "done");
  const id = link.exec(`seq 300000; touch ${done}`, { credit: 100 });
  await link.sees(id, /^1\n/);
  link.cut();
  await waitFor(() => existsSync(done));
  await link.dial();
  link.start({ op: "credit", target: id, offset: 1e9 });
  await link.reply(id);
  assert.ok(link.output(id) === numbers(300_000));
});

test("a reload keeps a kept terminal, with its output, and nothing else", async (t) => {
  const relay = await relayFor(t);
  const old = await Link.open(relay.url, await mint(relay));
  const shell = old.start({ op: "pty", cwd: "/", cols: 80, rows: 24, argv: ["sh"], keep: "main", credit: 4096 });
  const command = await pidOf(old, old.exec(SLEEPER));
  const { handle } = (await old.call({ op: "opendir", path: "/" })).json;
  await old.call({ op: "ptyWrite", target: shell }, "word=kept; echo $word-before\n");
  await old.sees(shell, /kept-before/);

  const page = new Link(relay.url, old.token, { session: old.session });
  assert.equal((await page.dial({ mode: "ticket" })).opened.firstRequestId, old.nextId);
  assert.equal((await old.closed()).code, "evicted");
  assert.equal((await old.dial()).closed.code, "evicted");
  await waitFor(() => !isAlive(command));
  assert.equal((await page.call({ op: "readdir", handle, max: 1 })).json.code, "EBADF");
  const [kept] = (await page.call({ op: "listTerminals" })).json.terminals;
  assert.deepEqual([kept.name, kept.target, isAlive(kept.pid)], ["main", shell, true]);
  await page.call({ op: "attachTerminal", target: shell });
  assert.match(page.output(shell), /kept-before/);
  await page.call({ op: "ptyWrite", target: shell }, "echo $word-after; exit 3\n");
  assert.equal((await page.reply(shell)).json.exitCode, 3);
  assert.match(page.output(shell), /kept-after/);
});

test("what a daemon said before it died reaches a client that comes back, and then the cause", async (t) => {
  const relay = await relayFor(t);
  const link = await Link.open(relay.url, await mint(relay));
  const id = link.exec("head -c 600000 /dev/zero");
  link.window = 0;
  link.socket.pause();
  await waitFor(async () => (await metric(relay, "buffered_bytes")) > 600_000);
  link.cut();
  process.kill(link.hello.pid, "SIGKILL");
  await waitFor(() => !isAlive(link.hello.pid));
  link.window = 1 << 20;
  await link.dial();
  assert.equal((await link.closed()).code, "daemon_exited");
  assert.ok(link.output(id).length > 500_000);
  assert.equal((await link.dial()).closed.code, "lost");
});

test("over ssh, nothing is left after the grace, a close, or the relay's death", async (t) => {
  const sshd = await startSshd();
  const relay = await relayFor(t, { sshd, settings: { grace: "1s", keep_login: 0 } });
  t.after(() => sshd.stop());
  const ENDINGS = { grace: (link) => link.cut(), close: (link) => link.close(), death: () => relay.signal("SIGKILL") };
  for (const [name, end] of Object.entries(ENDINGS)) {
    const link = await Link.open(relay.url, await relay.token(), { target: "ssh" });
    const terminal = link.start({ op: "pty", cwd: "/", cols: 9, rows: 9, argv: ["sh", "-c", SLEEPER], keep: "k" });
    const pids = [await pidOf(link, link.exec(SLEEPER)), await pidOf(link, terminal), link.hello.pid];
    pids.push(...descendants(relay.pid));
    assert.equal(pids.filter(isAlive).length, 4);
    assert.equal((await link.call({ op: "lstat", path: "/" })).type, RESULT);
    await end(link);
    // Sooner than the daemon would give up on a silent relay by itself.
    await waitFor(() => !pids.some(isAlive), `everything to end after ${name}`, { timeoutMs: 25_000 });
  }
});
