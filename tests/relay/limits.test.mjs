import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { test } from "node:test";
import { deflateRawSync } from "node:zlib";
import { isAlive, startProxy, startSshd, waitFor } from "../support/index.mjs";
import { dial, Link, refusal } from "./link.mjs";
import { get, metric, mint, relayFor } from "./support.mjs";

const MIB = 1 << 20;
const limited = (t, limits, options) => relayFor(t, { ...options, settings: { limits } });

function assertNames(refused, code, limit) {
  assert.equal(refused.code, code);
  assert.ok(refused.message.includes(`\`limits.${limit}\``), refused.message);
}

test("a socket that says nothing is dropped, before the upgrade and after it", async (t) => {
  const relay = await limited(t, { opening_time: "2s" });
  const plain = connect(relay.port, "127.0.0.1").resume();
  plain.write("GET / HTTP/1.1\r\n");
  const dropped = once(plain, "close");
  assertNames((await (await dial(relay.url)).next("closed")).closed, "busy", "opening_time");
  await dropped;
});

test("an opening message that is too large, malformed or of another version says so", async (t) => {
  const relay = await limited(t, { opening_size: "2 KiB" });
  const token = await mint(relay);
  assertNames(await refusal(relay.url, "t".repeat(3000)), "too_large", "opening_size");
  const huge = await dial(relay.url);
  huge.send("x".repeat(20_000));
  assert.ok([1009, 1006].includes(await huge.gone()));

  assert.match((await refusal(relay.url, token, {}, { version: 2, mode: 7 })).message, /upgrade the relay/);
  assert.match((await refusal(relay.url, token, {}, { version: 0 })).message, /upgrade the client/);
  for (const fields of [{ session: "short" }, { owner: "\n".repeat(32) }, { dial: token }, { received: 5 }]) {
    const refused = await refusal(relay.url, token, {}, fields);
    assert.deepEqual([refused.code, refused.message.includes(token)], ["protocol_error", false]);
  }
  for (const message of ["", "{}", "[]", "[".repeat(2000), '{"close":{}}', Buffer.alloc(25)]) {
    const socket = await dial(relay.url);
    socket.send(message);
    assert.equal((await socket.next("closed")).closed.code, "protocol_error");
  }
});

test("a request with a huge head is refused", async (t) => {
  const relay = await relayFor(t);
  const withHeader = (bytes) => get(`${relay.httpUrl}/healthz`, { headers: { cookie: "c".repeat(bytes) } });
  assert.equal((await withHeader(30_000)).status, 200);
  // The close can overtake the answer, since the relay does not read the rest.
  assert.ok(
    [431, "ECONNRESET", "EPIPE"].includes(
      await withHeader(200_000).then(
        ({ status }) => status,
        ({ code }) => code,
      ),
    ),
  );
});

test("sockets without a token make way for newer ones, and sessions are not among them", async (t) => {
  const relay = await limited(t, { unauthenticated_sockets: 3 });
  const token = await mint(relay);
  const session = await Link.open(relay.url, token);
  const idlers = [await dial(relay.url), await dial(relay.url), await dial(relay.url)];
  assert.ok(await (await Link.open(relay.url, token)).works());
  assertNames((await idlers[0].next("closed")).closed, "busy", "unauthenticated_sockets");
  assert.ok(await session.works());
  assert.deepEqual(idlers[2].controls, []);
});

test("an address that keeps failing learns no more and is not logged, but a good token still passes", async (t) => {
  const relay = await limited(t, { failed_attempts_per_minute: 2 });
  for (const _ of [1, 2]) assert.equal((await refusal(relay.url, "guess")).code, "unauthorized");
  assertNames(await refusal(relay.url, "guess"), "too_many_attempts", "failed_attempts_per_minute");
  assert.equal((await refusal(relay.url, await mint(relay, { exp: 1 }))).code, "expired");
  assert.equal((await refusal(relay.url, await mint(relay))).code, "accepted");
  await relay.process.waitForOutput(/session ended/, "stderr");
  assert.equal(relay.log().match(/refused/g).length, 2);
});

test("sessions are limited by subject and in all, resumes are not, and a closed one makes room", async (t) => {
  const relay = await limited(t, { sessions: 3, sessions_per_subject: 2 });
  const [mine, yours] = await Promise.all(["me", "you"].map((sub) => mint(relay, { sub })));
  const [first, second] = await Promise.all([1, 2].map(() => Link.open(relay.url, mine)));
  assertNames(await refusal(relay.url, mine), "busy", "sessions_per_subject");
  await Link.open(relay.url, yours);
  assertNames(await refusal(relay.url, yours), "busy", "sessions");
  assert.ok((await first.dial()).opened);
  await second.close();
  await waitFor(async () => (await refusal(relay.url, yours)).code === "accepted");
});

test("a bad message ends its own session and no other", async (t) => {
  const relay = await relayFor(t);
  const token = await mint(relay);
  const bystander = await Link.open(relay.url, token);
  const FAULTS = {
    "too large as sent": (link) => link.segment(0, Buffer.alloc(256 * 1024 + 1)),
    "too large once inflated": (link) => link.segment(1, deflateRawSync(Buffer.alloc(64 * MIB))),
    "no segment": (link) => link.socket.send(Buffer.from([9, 9, 9])),
    "a gap": (link) => Object.assign(link, { sent: 100 }).segment(0, Buffer.from("x")),
    "a frame above 16 MiB": (link) => link.write(Buffer.from("01000001", "hex")),
  };
  for (const [name, commit] of Object.entries(FAULTS)) {
    const link = await Link.open(relay.url, token);
    commit(link);
    await link.socket.gone();
    await waitFor(() => !isAlive(link.hello.pid), name);
    assert.ok(await bystander.works(), name);
  }
  assert.equal(await metric(relay, 'sessions_ended_total{code="protocol_error"}'), 5);
});

test("a client that stops reading fills its own buffer and slows nobody else", async (t) => {
  const relay = await limited(t, { buffer_per_session: "1 MiB" });
  const token = await mint(relay);
  const [stalled, other] = await Promise.all([1, 2].map(() => Link.open(relay.url, token)));
  stalled.socket.pause();
  const flood = stalled.exec("seq 2000000");
  await waitFor(async () => (await metric(relay, "buffered_bytes")) >= MIB);
  await other.reply(other.exec("seq 500000"));
  assert.ok((await metric(relay, "buffered_bytes")) < 2 * MIB);
  stalled.socket.resume();
  await stalled.reply(flood);
  assert.ok(stalled.output(flood) === Array.from({ length: 2e6 }, (_, index) => `${index + 1}\n`).join(""));
});

test("when all buffers are full, new sessions wait and running ones go on", async (t) => {
  const relay = await limited(t, { buffer_total: "1 MiB" });
  const token = await mint(relay);
  const [hoarder, other] = await Promise.all([0, MIB].map((window) => Link.open(relay.url, token, { window })));
  hoarder.exec("head -c 8000000 /dev/zero");
  await waitFor(async () => (await metric(relay, "buffered_bytes")) >= MIB);
  assertNames(await refusal(relay.url, token), "busy", "buffer_total");
  await other.reply(other.exec("seq 500000"));
  assert.ok((await metric(relay, "buffered_bytes")) < 2 * MIB);
  await hoarder.close();
  await waitFor(async () => (await refusal(relay.url, token)).code === "accepted");
});

test("logins wait their turn, so an sshd that takes few at once drops none", async (t) => {
  const sshd = await startSshd({ options: ["MaxStartups 3"] });
  const relay = await limited(t, { logins_per_target: 2 }, { sshd, targets: { ssh: { sessions_per_login: 1 } } });
  t.after(() => sshd.stop());
  const token = await relay.token();
  const links = await Promise.all(Array.from({ length: 10 }, () => Link.open(relay.url, token, { target: "ssh" })));
  assert.equal(new Set(links.map((link) => link.hello.pid)).size, 10);
});

test("the queue of logins is bounded in length and in time, and a close leaves it", async (t) => {
  const sshd = await startSshd();
  const proxy = await startProxy(sshd.port);
  const limits = { logins_per_target: 1, login_queue: 1, login_wait: "3s" };
  const relay = await limited(t, limits, { sshd, targets: { ssh: { port: proxy.port } } });
  t.after(() => Promise.all([proxy.stop(), sshd.stop()]));
  const [token, earlier] = [await relay.token(), proxy.accepted];
  proxy.silence();
  const stuck = new Link(relay.url, token, { target: "ssh" });
  await stuck.knock();
  await waitFor(() => proxy.accepted > earlier);
  const refusals = await Promise.all([1, 2].map(() => refusal(relay.url, token, { target: "ssh" })));
  assert.deepEqual(refusals.map(({ message }) => message.match(/limits\.(\w+)/)[1]).sort(), [
    "login_queue",
    "login_wait",
  ]);
  assert.equal((await get(`${relay.httpUrl}/healthz`)).status, 200);
  await stuck.close();
  proxy.restore();
  assert.equal((await refusal(relay.url, token, { target: "ssh" })).code, "accepted");
});
