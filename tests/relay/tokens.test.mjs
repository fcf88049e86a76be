import assert from "node:assert/strict";
import { createPublicKey, generateKeyPairSync } from "node:crypto";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { jwtVerify, SignJWT, UnsecuredJWT } from "jose";
import { createRelay, descendants, isAlive, startRelay, startSshd, tempDir, waitFor } from "../support/index.mjs";
import { dial, Link, refusal } from "./link.mjs";
import { claims, mint, relayFor, reload, seconds, secretOf } from "./support.mjs";

describe("a wrong token gets no session and no host key, and causes no ssh connection", () => {
  let sshd;
  let relay;
  let revoked;
  const forSsh = (overrides, signer) => mint(relay, { target: "ssh", ...overrides }, signer);
  before(async () => {
    sshd = await startSshd({ options: ["LogLevel VERBOSE"] });
    relay = await startRelay({ sshd });
    revoked = await forSsh({ sub: "gone" });
    await relay.cli("revoke", "gone");
  });
  after(async () => {
    await relay.stop();
    await sshd.stop();
  });

  async function altered() {
    const [head, , signature] = (await forSsh({ allow: ["read"] })).split(".");
    return [head, (await forSsh()).split(".")[1], signature].join(".");
  }
  const withExtension = () =>
    new SignJWT(claims({ target: "ssh" }))
      .setProtectedHeader({ alg: "HS256", crit: ["only-from"], "only-from": "the office" })
      .sign(secretOf(relay), { crit: { "only-from": true } });
  const CASES = {
    none: [() => "", "unauthorized", /missing/],
    "not a JWT": [() => "open sesame", "unauthorized", /not a signed JWT/],
    unsigned: [() => new UnsecuredJWT(claims({ target: "ssh" })).encode(), "unauthorized", /not a signed JWT/],
    "signature cut off": [async () => (await forSsh()).replace(/[^.]+$/, ""), "unauthorized", /not signed by/],
    "claims altered": [altered, "unauthorized", /not signed by/],
    "other key": [() => forSsh({}, { key: new Uint8Array(32) }), "unauthorized", /not signed by/],
    "other algorithm": [() => forSsh({}, { alg: "HS512" }), "unauthorized", /not signed by/],
    "other audience": [() => forSsh({ aud: "mail" }), "unauthorized", /`aud` must be "pi-env-relay"/],
    "no audience": [() => forSsh({ aud: undefined }), "unauthorized", /`aud`/],
    "a number as audience": [() => forSsh({ aud: 1 }), "unauthorized", /`aud`/],
    "no expiry": [() => forSsh({ exp: undefined }), "unauthorized", /`exp`/],
    "no subject": [() => forSsh({ sub: undefined }), "unauthorized", /`sub`/],
    "a huge subject": [() => forSsh({ sub: "s".repeat(257) }), "unauthorized", /256 bytes/],
    "grants as text": [() => forSsh({ allow: "exec" }), "unauthorized", /`allow` as an array/],
    "not valid yet": [() => forSsh({ nbf: seconds() + 600 }), "unauthorized", /not valid yet/],
    "a date as `nbf`": [() => forSsh({ nbf: "2999-01-01" }), "unauthorized", /valid claim `nbf`/],
    "a critical extension": [withExtension, "unauthorized", /`crit`/],
    "times in milliseconds": [() => forSsh({ iat: Date.now(), exp: Date.now() }), "unauthorized", /counts seconds/],
    "a later version": [() => forSsh({ ver: 2 }), "version_mismatch", /upgrade the relay/],
    expired: [() => forSsh({ exp: seconds() - 5 }), "expired", /expired/],
    revoked: [() => revoked, "revoked", /revoked/],
    "revoked, with no time of issue": [() => forSsh({ sub: "gone", iat: undefined }), "revoked", /revoked/],
    "other target": [() => forSsh({ target: "local" }), "forbidden", /for target "local", not "ssh"/],
    "no grant that the relay knows": [() => forSsh({ allow: ["fly"] }), "forbidden", /allows nothing/],
  };
  const connections = () => sshd.log().match(/^Connection from/gm)?.length ?? 0;

  for (const [name, [make, code, cause]] of Object.entries(CASES)) {
    test(name, async () => {
      const [token, earlier] = [await make(), connections()];
      const refused = await refusal(relay.url, token, { target: "ssh" });
      assert.equal(refused.code, code);
      assert.match(refused.message, cause);
      const socket = await dial(relay.url);
      socket.send(JSON.stringify({ hostKey: { version: 1, token, target: "ssh", action: "forget" } }));
      assert.equal((await socket.next("closed")).closed.code, code);
      if (token) assert.ok(!`${refused.message}${relay.log()}`.includes(token));
      assert.deepEqual([connections(), descendants(relay.pid)], [earlier, []]);
    });
  }

  test("whereas a token minted by jose logs in", async () => {
    assert.equal(sshd.logins(), 0);
    const link = await Link.open(relay.url, await forSsh({ aud: ["mail", "pi-env-relay"], ver: 1 }), { target: "ssh" });
    assert.ok(await link.works());
    await waitFor(() => sshd.logins() > 0 && connections() > 1);
    await link.close();
  });

  test("and a good token for a target that the config lacks names it", async () => {
    const refused = await refusal(relay.url, await forSsh({ target: "gpu" }), { target: "gpu" });
    assert.equal(refused.code, "unknown_target");
    assert.match(refused.message, /"gpu"/);
  });
});

test("an issuer's clock may be ahead by as much in `nbf` as in `iat`", async (t) => {
  const relay = await relayFor(t);
  const outcome = async (times) => (await refusal(relay.url, await mint(relay, times))).code;
  assert.equal(await outcome({ iat: seconds() + 28, nbf: seconds() + 28 }), "accepted");
  assert.equal(await outcome({ nbf: seconds() + 90 }), "unauthorized");
  assert.equal(await outcome({ iat: seconds() + 90 }), "unauthorized");
});

test("tokens minted at once before the first serve share one key and have the stated claims", async (t) => {
  const relay = await createRelay({ settings: { tokens: { audience: "ours" } } });
  t.after(() => relay.stop());
  const options = { allow: "exec,read", ttl: "15m", subject: "ünï côde" };
  for (const token of await Promise.all([1, 2, 3, 4].map(() => relay.token(options)))) {
    const { iat, exp, ...rest } = (await jwtVerify(token, secretOf(relay))).payload;
    assert.deepEqual(rest, { sub: "ünï côde", aud: "ours", target: "local", allow: ["read", "exec"] });
    assert.equal(exp - iat, 900);
  }
});

test("backends' public keys work once listed, each with its own algorithm only, and rotate on reload", async (t) => {
  const folder = tempDir("keys");
  const pairs = {
    EdDSA: generateKeyPairSync("ed25519"),
    ES256: generateKeyPairSync("ec", { namedCurve: "P-256" }),
    ES384: generateKeyPairSync("ec", { namedCurve: "P-384" }),
    RS256: generateKeyPairSync("rsa", { modulusLength: 2048 }),
  };
  const pem = (alg) => createPublicKey(pairs[alg].privateKey).export({ type: "spki", format: "pem" });
  for (const alg in pairs) writeFileSync(join(folder, alg), pem(alg));
  const relay = await relayFor(t, { settings: { tokens: { public_keys: [join(folder, "EdDSA")] } } });
  const list = (names) => (text) =>
    text.replace(/public_keys = .*/, `public_keys = ${JSON.stringify(names.map((name) => join(folder, name)))}`);
  const outcome = async (alg, key = pairs[alg].privateKey) =>
    (await refusal(relay.url, await mint(relay, {}, { alg, key }))).code;

  assert.deepEqual([await outcome("EdDSA"), await outcome("ES256")], ["accepted", "unauthorized"]);
  await reload(relay, list(Object.keys(pairs)));
  for (const alg in pairs) assert.equal(await outcome(alg), "accepted", alg);
  assert.equal(await outcome("Ed25519", pairs.EdDSA.privateKey), "accepted");
  assert.equal(await outcome("Ed25519", generateKeyPairSync("ed25519").privateKey), "unauthorized");
  assert.equal(await outcome("HS256", Buffer.from(pem("RS256"))), "unauthorized");
  assert.equal(await outcome("PS256", pairs.RS256.privateKey), "unauthorized");
  await reload(relay, list(["ES256"]));
  assert.deepEqual([await outcome("EdDSA"), await outcome("ES256")], ["unauthorized", "accepted"]);
});

test("an RSA key may be in PKCS #1, with text before it and another block after it", async (t) => {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const other = generateKeyPairSync("ed25519").publicKey.export({ type: "spki", format: "pem" });
  const path = join(tempDir("keys"), "backend.pub");
  writeFileSync(path, `The backend's key\n${publicKey.export({ type: "pkcs1", format: "pem" })}${other}`);
  const relay = await relayFor(t, { settings: { tokens: { public_keys: [path] } } });
  const token = await mint(relay, {}, { alg: "RS256", key: privateKey });
  assert.equal((await refusal(relay.url, token)).code, "accepted");
});

test("the relay's own key rotates with overlap, under a running relay", async (t) => {
  const relay = await relayFor(t);
  const old = await relay.token();
  const link = await Link.open(relay.url, old);
  assert.equal((await relay.cli("rotate")).code, 0);
  const fresh = await relay.token();
  const outcomes = () => Promise.all([old, fresh].map(async (token) => (await refusal(relay.url, token)).code));
  assert.deepEqual(await outcomes(), ["accepted", "accepted"]);
  assert.equal((await relay.cli("rotate", "--retire")).code, 0);
  assert.deepEqual(await outcomes(), ["unauthorized", "accepted"]);
  assert.ok((await link.dial({ token: fresh })).opened);
});

test("nobody gets in while the key or a revocation cannot be read", async (t) => {
  const relay = await relayFor(t);
  const token = await relay.token();
  writeFileSync(join(relay.stateDir, "revoked"), "a file where a folder belongs");
  assert.equal((await refusal(relay.url, token)).code, "state_unusable");

  const other = await relayFor(t);
  mkdirSync(join(other.stateDir, "revoked"));
  writeFileSync(join(other.stateDir, "signing.key"), "x\n");
  assert.equal((await refusal(other.url, await mint(other))).code, "state_unusable");

  rmSync(relay.stateDir, { recursive: true });
  assert.equal((await refusal(relay.url, token)).code, "state_unusable");
  assert.ok(!existsSync(relay.stateDir), "a new folder would have no revocations");
});

test("revoke ends a subject's sessions, attached or not, and nobody else's, and survives a restart", async (t) => {
  const relay = await relayFor(t);
  const [token, others] = await Promise.all(["../a b", "other"].map((subject) => relay.token({ subject })));
  const [attached, detached, spared] = await Promise.all(
    [token, token, others].map((one) => Link.open(relay.url, one)),
  );
  detached.cut();
  assert.equal((await relay.cli("revoke", "../a b")).code, 0);
  assert.equal((await refusal(relay.url, await relay.token({ subject: "../a b" }))).code, "accepted");
  assert.equal((await attached.closed()).code, "revoked");
  await waitFor(() => ![attached, detached].some((link) => isAlive(link.hello.pid)));
  assert.ok(await spared.works());
  await relay.restart();
  assert.equal((await refusal(relay.url, token)).code, "revoked");
});

test("a link whose token runs out is warned and detached, and a renewed one stays", async (t) => {
  const relay = await relayFor(t);
  const short = await mint(relay, { exp: seconds() + 4 });
  const [renewing, lapsing] = await Promise.all([1, 2].map(() => Link.open(relay.url, short)));
  await renewing.socket.next("expiring");
  renewing.socket.send(JSON.stringify({ renew: { token: await mint(relay) } }));
  assert.equal((await lapsing.closed()).code, "expired");
  assert.ok(await renewing.works());
  assert.equal((await lapsing.dial()).closed.code, "expired");
  assert.ok((await lapsing.dial({ token: await mint(relay) })).opened);
  assert.ok(await lapsing.works());
});

test("a session is out of reach for another subject or target, by ticket, resume or renewal", async (t) => {
  const relay = await relayFor(t, { targets: { second: { local: true } } });
  const link = await Link.open(relay.url, await mint(relay));
  for (const [overrides, target] of [
    [{ sub: "you" }, "local"],
    [{ target: "second" }, "second"],
  ]) {
    const token = await mint(relay, overrides);
    for (const fields of [{ mode: "ticket" }, { mode: "resume", owner: link.owner, dial: 9 }]) {
      assert.equal((await refusal(relay.url, token, { session: link.session, target }, fields)).code, "lost");
    }
    assert.ok(await link.works());
    link.socket.send(JSON.stringify({ renew: { token } }));
    assert.equal((await link.closed()).code, "forbidden");
    assert.ok((await link.dial()).opened);
  }
});
