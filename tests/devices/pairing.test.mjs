import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { exposePort, RemoteExecutionEnv } from "pi-env-web";
import { enrollingRelay, filesWith } from "../enrolment/support.mjs";
import { startApp, Visitor } from "../previews/support.mjs";
import { refusal } from "../relay/link.mjs";
import { get, mint } from "../relay/support.mjs";
import { context, createRelay, freePort, getOrThrow, startRelay, tempDir, waitFor } from "../support/index.mjs";
import { claimsOf, Device, fieldsOf, laptop, post, scanText } from "./support.mjs";

const PUBLIC_URL = "https://relay.example";
const DAY_SECONDS = 24 * 3600;

async function relayFor(t, settings) {
  const relay = await startRelay({ settings: { public_url: PUBLIC_URL, ...settings } });
  t.after(() => relay.stop());
  return relay;
}

async function newLink(relay, ...args) {
  const { code, stdout, stderr } = await relay.cli("pair", "--target", "local", ...args);
  assert.equal(code, 0, stderr);
  return stdout.split("\n")[0];
}

const pair = async (relay, ...args) => Device.pair(await newLink(relay, ...args), relay.httpUrl);

function records(relay, pattern) {
  const folder = join(relay.stateDir, "devices");
  return readdirSync(folder, { recursive: true }).flatMap((path) => (pattern.test(path) ? [join(folder, path)] : []));
}

async function exitCodeOf(connection, command) {
  const env = new RemoteExecutionEnv({ connection, id: "test", cwd: "~" });
  return getOrThrow(await env.exec(command, {}, context)).exitCode;
}

test("a link pairs one of many who try at once, who may ask again, and the others are told that it is used", async (t) => {
  const relay = await relayFor(t);
  const link = await newLink(relay, "--cwd", "my app");
  assert.match(link, /^https:\/\/relay\.example\/#pair=\w{64}&target=local&cwd=my%20app$/);
  const devices = Array.from({ length: 10 }, () => new Device(link, relay.httpUrl));
  const answers = await Promise.all(devices.map((device) => device.redeem()));
  assert.deepEqual(answers.map(({ status }) => status).sort(), [200, ...Array(9).fill(410)]);
  const [winner, loser] = [200, 410].map((status) => devices[answers.findIndex((one) => one.status === status)]);
  assert.deepEqual(await winner.redeem(), { status: 200, name: "phone" });
  assert.match((await loser.redeem()).message, /has been used already/);
  assert.equal((await loser.askForToken()).code, "not_paired");
  assert.equal(await exitCodeOf(winner.connect(t), "exit 7"), 7);

  for (const secret of [winner.code, winner.credential]) {
    assert.deepEqual(filesWith(relay, secret), []);
    assert.ok(!relay.log().includes(secret));
  }
  assert.match(relay.log(), /device paired.*phone/);
});

test("a link ends after ten minutes and says so, and an altered one is unknown", async (t) => {
  const relay = await relayFor(t);
  const link = await newLink(relay);
  const [path] = records(relay, /links\/\w+\.json$/);
  const record = JSON.parse(readFileSync(path, "utf8"));
  assert.ok([600, 601].includes(record.expiresAt - record.access.issuedAt));
  writeFileSync(path, JSON.stringify({ ...record, expiresAt: record.expiresAt - 601 }));
  const { status, code, message } = await new Device(link, relay.httpUrl).redeem();
  assert.deepEqual([status, code], [410, "link_expired"]);
  assert.match(message, /expired.*ten minutes/);
  for (const altered of [link.replace("pair=", "pair=0"), link.replace("target=local", "target=../x")]) {
    assert.equal((await new Device(altered, relay.httpUrl).redeem()).code, "link_unknown");
  }
});

test("a device goes on past its first token and a restart, on any relay, for 30 days after its last use", async (t) => {
  const relay = await relayFor(t, { limits: { device_token_ttl: "2s" } });
  const device = await pair(relay);
  const first = await device.token();
  const connection = device.connect(t);
  const env = new RemoteExecutionEnv({ connection, id: "test", cwd: relay.home });
  const running = env.exec("until [ -e go ]; do sleep 0.05; done; exit 5", {}, context);
  await waitFor(async () => (await refusal(relay.url, first)).code === "expired", "the first token's end");
  writeFileSync(join(relay.home, "go"), "");
  assert.equal(getOrThrow(await running).exitCode, 5);

  await relay.restart();
  assert.equal(await exitCodeOf(device.connect(t), "true"), 0);
  const second = await relayFor(t, { state_dir: relay.stateDir });
  device.base = second.httpUrl;
  const [path] = records(relay, /^\w+\/\w+\.json$/);
  const idleFor = (days) => utimesSync(path, new Date(), Date.now() / 1000 - days * DAY_SECONDS);
  idleFor(29.9);
  await device.token();
  assert.ok(Date.now() - statSync(path).mtimeMs < DAY_SECONDS * 1000, "the use is noted");
  idleFor(30.1);
  assert.match((await device.askForToken()).message, /no longer paired.*30 days/);
});

test("removing a device ends its session, its token, its previews and its unused links, and no other's", async (t) => {
  const port = await freePort();
  const settings = { public_url: PUBLIC_URL, preview_url: `http://*.localhost:${port}` };
  const relay = Object.assign(await createRelay({ settings }), { port });
  await relay.serve();
  t.after(() => relay.stop());
  const [lost, kept] = [await pair(relay, "--allow", "read,exec,preview,pair"), await pair(relay)];
  assert.equal(kept.name, "phone 2");
  const [connection, other] = [lost.connect(t), kept.connect(t)];
  await other.info();
  const visitor = await Visitor.open((await exposePort(connection, { port: (await startApp(t)).port })).url);
  assert.equal((await visitor.fetch("/")).status, 200);
  const token = await lost.token();
  const { code } = await post(relay.httpUrl, "new", { token, target: "local" });
  assert.match((await relay.cli("devices")).stdout, /^phone +\w{8} +local +operator +read,exec,preview,pair +- +20/m);

  assert.match((await relay.cli("devices", "--remove", "tablet")).stderr, /no device is named "tablet"/);
  assert.equal((await relay.cli("devices", "--remove", "phone")).code, 0);
  await waitFor(() => connection.state.reason?.code === "revoked");
  assert.match((await refusal(relay.url, token)).message, /device was removed/);
  assert.equal((await lost.askForToken()).code, "not_paired");
  assert.equal((await lost.redeem()).code, "link_used");
  assert.notEqual((await visitor.fetch("/")).status, 200);
  const heir = new Device(`${PUBLIC_URL}/#pair=${code}&target=local`, relay.httpUrl);
  assert.match((await heir.redeem()).message, /access has ended/);
  assert.deepEqual([other.state.status, other.stats().reconnects], ["connected", 0]);
  assert.doesNotMatch((await relay.cli("devices")).stdout, /^phone {2,}/m);
});

test("`revoke` ends a subject's devices and links, and a device that is paired afterwards works", async (t) => {
  const relay = await relayFor(t);
  const [device, link] = [await pair(relay, "--subject", "ann"), await newLink(relay, "--subject", "ann")];
  const connection = device.connect(t);
  await connection.info();
  await relay.cli("revoke", "ann");
  await waitFor(() => connection.state.reason?.code === "revoked");
  assert.equal((await device.askForToken()).code, "not_paired");
  assert.equal((await new Device(link, relay.httpUrl).redeem()).status, 410);
  assert.match((await relay.cli("devices")).stdout, /no device is paired/);
  assert.equal(await exitCodeOf((await pair(relay, "--subject", "ann")).connect(t), "true"), 0);
});

test("only a token with `pair` makes a link, whose device has that token's subject and root and no more grants", async (t) => {
  const relay = await relayFor(t);
  const ask = async (claims, fields) =>
    post(relay.httpUrl, "new", { token: await mint(relay, claims), target: "local", ...fields });
  assert.match((await ask({})).message, /needs the grant `pair`/);
  assert.equal((await ask({ allow: ["pair"], target: "other" })).status, 403);
  assert.equal((await post(relay.httpUrl, "new", { token: "wrong", target: "local" })).status, 401);

  const maker = { sub: "ann", allow: ["read", "write", "pair", "admin"], ver: 2, root: "/srv/ann" };
  const { code, publicUrl } = await ask(maker, { allow: ["read", "exec", "admin"] });
  const device = await Device.pair(`${publicUrl}/#pair=${code}&target=local`, relay.httpUrl);
  const { sub, allow, ver, root, exp, iat } = claimsOf(await device.token());
  assert.deepEqual({ sub, allow, ver, root }, { sub: "ann", allow: ["read"], ver: 2, root: "/srv/ann" });
  assert.equal(exp - iat, 600);
  assert.match((await relay.cli("pair", "--target", "local", "--allow", "admin")).stderr, /cannot have the grant/);
});

test("bad requests are refused with the cause and use no link, and unused links are limited", async (t) => {
  const relay = await relayFor(t, { origins: ["https://ide.example"] });
  const device = new Device(await newLink(relay), relay.httpUrl);
  const good = { target: "local", code: device.code, credential: device.credential, name: "phone" };
  const outcome = (change, headers) => post(relay.httpUrl, "redeem", { ...good, ...change }, headers);
  assert.match((await outcome({ credential: "short" })).message, /64 random characters/);
  assert.match((await outcome({ name: "\x1b[2J" })).message, /no control characters/);
  assert.match((await outcome({ code: 5 })).message, /this route's fields/);
  assert.equal((await outcome({ name: "x".repeat(20_000) })).status, 413);
  assert.equal((await outcome({}, { origin: "https://stranger.example" })).code, "origin_refused");
  assert.equal((await get(`${relay.httpUrl}/pairing/token`)).status, 405);
  assert.equal((await outcome({}, { origin: "https://ide.example" })).status, 200);

  const request = { token: await mint(relay, { allow: ["pair"] }), target: "local" };
  for (let made = 0; made < 20; made++) assert.equal((await post(relay.httpUrl, "new", request)).status, 200);
  assert.match((await post(relay.httpUrl, "new", request)).message, /20 unused pairing links/);
});

test("the devices of an enrolled target go with it", async (t) => {
  const relay = await enrollingRelay(t, { settings: { public_url: PUBLIC_URL } });
  await relay.enrol("box");
  const device = await Device.pair((await relay.cli("pair", "--target", "box")).stdout.trim(), relay.httpUrl);
  await device.token();
  assert.equal((await relay.admin("DELETE", "/targets/box")).status, 204);
  await relay.enrol("box");
  assert.equal((await device.askForToken()).code, "not_paired");
  assert.deepEqual(records(relay, /./), []);
});

test("`up --public-url` answers under that name, and its QR code pairs a device for later runs too", async (t) => {
  const [computer, folder] = [await laptop(t), tempDir("project")];
  const behindTunnel = async () =>
    (await get(`${computer.base}/healthz`, { headers: { host: "relay.example" } })).status;
  await computer.up(folder);
  assert.equal(await behindTunnel(), 403);
  const { link, pairingLink, qrCode } = await computer.up(folder, "--public-url", PUBLIC_URL);
  assert.equal(await behindTunnel(), 200);
  assert.ok(pairingLink.startsWith(`${PUBLIC_URL}/#pair=`));
  assert.equal(fieldsOf(pairingLink).cwd, folder);
  assert.equal(scanText(qrCode), pairingLink);
  assert.ok(!claimsOf(fieldsOf(link).token).allow.includes("admin"));

  const device = await Device.pair(pairingLink, computer.base);
  await computer.up(folder);
  const connection = device.connect(t);
  assert.equal(await exitCodeOf(connection, "true"), 0);
  assert.match((await computer.cli("devices")).stdout, /^phone .* up /m);
  await computer.cli("devices", "--remove", "phone");
  await waitFor(() => connection.state.reason?.code === "revoked");
});

test("a device of `up` gets no more than it was paired for, and no more than `up` serves now", async (t) => {
  const [computer, one, other] = [await laptop(t), tempDir("one"), tempDir("other")];
  const pairWith = async (...args) =>
    Device.pair((await computer.up(one, "--public-url", PUBLIC_URL, ...args)).pairingLink, computer.base);
  const [confined, free] = [await pairWith("--root", one), await pairWith()];
  assert.equal(claimsOf(await confined.token()).root, one);
  assert.equal(claimsOf(await free.token()).root, undefined);
  await computer.up(other, "--root", other);
  assert.match((await confined.askForToken()).message, /paired for another folder/);
  assert.equal(claimsOf(await free.token()).root, other);
});
