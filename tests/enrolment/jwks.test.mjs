// Tokens that are signed by an identity provider's rotating keys.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { test } from "node:test";
import { base64url, exportJWK, generateKeyPair, SignJWT } from "jose";
import { refusal } from "../relay/link.mjs";
import { claims, mint, relayFor, reload } from "../relay/support.mjs";
import { createRelay, output, tempDir, waitFor } from "../support/index.mjs";
import { enrollingRelay, request } from "./support.mjs";

const ISSUER = "https://id.example/";

async function makeKey(kid, alg = "ES256", fields = { alg, use: "sig" }) {
  const { publicKey, privateKey } = await generateKeyPair(alg);
  return {
    jwk: { ...(await exportJWK(publicKey)), kid, ...fields },
    sign: (overrides, header) =>
      new SignJWT(claims({ iss: ISSUER, ...overrides })).setProtectedHeader({ alg, kid, ...header }).sign(privateKey),
  };
}

/** Publishes `provider.keys`, unless `provider.fault` is a function that answers in its place. */
async function startProvider(t, keys, tls) {
  const provider = { keys, fetches: 0 };
  const handle = (request, response) => {
    provider.fetches++;
    if (request.url !== "/keys?tenant=1") return response.writeHead(404).end();
    if (provider.fault) return provider.fault(response);
    response.end(JSON.stringify({ keys: provider.keys.map((key) => key.jwk) }));
  };
  const server = tls ? https.createServer(tls, handle) : http.createServer(handle);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}/keys?tenant=1`;
  return Object.assign(provider, { url, settings: { tokens: { jwks_url: url, issuer: ISSUER } } });
}

const outcome = async (relay, token) => (await refusal(relay.url, await token)).code;

test("each kind of key signs, for sessions and for the routes, and only for the issuer", async (t) => {
  const algorithms = ["ES256", "ES384", "EdDSA", "Ed25519", "RS256", "PS256", "RS512"];
  const keys = await Promise.all([...algorithms.map((alg) => makeKey(alg, alg)), makeKey("bare", "RS256", {})]);
  const unfit = [await makeKey("enc", "ES256", { use: "enc" }), await makeKey("ops", "ES256", { key_ops: ["sign"] })];
  const secret = new TextEncoder().encode("s".repeat(64));
  const strange = [{ kty: "oct", kid: "oct", alg: "HS256", k: base64url.encode(secret) }, { kty: "AKP" }, { kty: 7 }];
  const provider = await startProvider(t, [...strange.map((jwk) => ({ jwk })), ...unfit, ...keys]);
  const relay = await enrollingRelay(t, { settings: provider.settings });

  for (const key of keys) assert.equal(await outcome(relay, key.sign()), "accepted", key.jwk.kid);
  const [key] = keys;
  assert.equal(await outcome(relay, key.sign({}, { kid: undefined })), "accepted");
  assert.equal(await outcome(relay, mint(relay)), "accepted");
  assert.equal((await request(relay, await key.sign({ allow: ["admin"] }), "GET", "/targets")).status, 200);
  for (const iss of [undefined, "https://id.example", [ISSUER]]) {
    const { code, message } = await refusal(relay.url, await key.sign({ iss }));
    assert.equal(code, "unauthorized");
    assert.match(message, /`iss` must be "https:\/\/id.example\/"/);
  }
  assert.equal(await outcome(relay, key.sign({ aud: "other" })), "unauthorized");
  assert.equal(await outcome(relay, mint(relay, { iss: ISSUER }, { key: secret })), "unauthorized");
  assert.equal(await outcome(relay, (await makeKey("ES256")).sign()), "unauthorized");
  assert.equal(provider.fetches, 1);
  for (const other of unfit) assert.equal(await outcome(relay, other.sign()), "unauthorized");
});

test("a new key works at once, a withdrawn one stops, and unknown keys are fetched at a bounded rate", async (t) => {
  const [old, next, last, stranger] = await Promise.all(["old", "next", "last", "x"].map((kid) => makeKey(kid)));
  const provider = await startProvider(t, [old]);
  const limits = { failed_attempts_per_minute: 100_000 };
  const relay = await relayFor(t, { settings: { ...provider.settings, limits } });
  assert.equal(await outcome(relay, old.sign()), "accepted");
  assert.equal(await outcome(relay, stranger.sign({ iss: "other" })), "unauthorized");
  assert.equal(provider.fetches, 1);

  provider.keys = [next];
  const began = performance.now();
  const together = await Promise.all(Array.from({ length: 8 }, () => outcome(relay, next.sign())));
  assert.deepEqual([new Set(together), provider.fetches], [new Set(["accepted"]), 2]);
  assert.equal(await outcome(relay, old.sign()), "unauthorized");
  for (let kid = 0; kid < 50; kid++) {
    assert.equal(await outcome(relay, stranger.sign({}, { kid: String(kid) })), "unauthorized");
  }
  provider.keys = [last];
  await waitFor(async () => (await outcome(relay, last.sign())) === "accepted", "the pause", { intervalMs: 200 });
  assert.ok(provider.fetches <= 2 + (performance.now() - began) / 5000, `${provider.fetches} fetches`);

  provider.keys = [];
  await reload(relay);
  await waitFor(async () => (await outcome(relay, last.sign())) === "unauthorized");
});

test("the keys survive any outage of their server, and a restart during one", async (t) => {
  const [key, next] = await Promise.all([makeKey("key"), makeKey("next")]);
  const provider = await startProvider(t, [key]);
  const relay = await relayFor(t, { settings: provider.settings });
  assert.equal(await outcome(relay, key.sign()), "accepted");
  const faults = [
    [(response) => response.writeHead(503).end('{"keys":[]}'), /answered 503/],
    [(response) => response.writeHead(302, { location: provider.url }).end(), /answered 302/],
    [(response) => response.end("<html>"), /not a key set/],
    [(response) => response.end(JSON.stringify({ keys: Array(101).fill({}) })), /more than 100 keys/],
    [(response) => response.end(`${" ".repeat(1 << 20)}{"keys":[]}`), /limit/],
    [(response) => response.destroy(), /./],
  ];
  for (const [fault, cause] of faults) {
    provider.fault = fault;
    const before = relay.log().length;
    await reload(relay);
    assert.match((await waitFor(() => /cannot fetch.*\n/.exec(relay.log().slice(before))))[0], cause);
    assert.equal(await outcome(relay, key.sign()), "accepted");
  }
  await relay.restart();
  assert.equal(await outcome(relay, key.sign()), "accepted");

  // A fetch that hangs holds up only the token that needs it.
  const held = await new Promise((resolve) => {
    provider.fault = resolve;
    provider.waiting = outcome(relay, next.sign());
  });
  assert.equal(await outcome(relay, key.sign()), "accepted");
  assert.equal(await provider.waiting, "unauthorized");
  held.destroy();
  Object.assign(provider, { fault: undefined, keys: [next] });
  await reload(relay);
  await waitFor(async () => (await outcome(relay, next.sign())) === "accepted");
});

test("over https the certificate is checked", async (t) => {
  const [key, folder] = [await makeKey("key"), tempDir("tls")];
  const [certificate, privateKey] = [join(folder, "certificate.pem"), join(folder, "key.pem")];
  await output("openssl", [
    ..."req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=id".split(" "),
    ...["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"],
    ...["-out", certificate, "-keyout", privateKey],
  ]);
  const provider = await startProvider(t, [key], { cert: readFileSync(certificate), key: readFileSync(privateKey) });
  const relay = await relayFor(t, { settings: provider.settings });
  assert.equal(await outcome(relay, key.sign()), "unauthorized");
  await waitFor(() => /cannot fetch.*certificate/.test(relay.log()));
  await reload(relay, (text) => text.replace("[tokens]", `[tokens]\njwks_ca_file = "${certificate}"`));
  assert.equal(await outcome(relay, key.sign()), "accepted");
});

test("settings that would let others in are refused", async (t) => {
  // `check` contacts nothing.
  const cases = [
    [{ jwks_url: "http://id.example/keys", issuer: ISSUER }, /tokens\.jwks_url: .*https:\/\//],
    [{ jwks_url: "https://me:secret@id.example/keys", issuer: ISSUER }, /tokens\.jwks_url: it takes no user/],
    [{ jwks_url: "https://id.example/keys" }, /tokens\.issuer: .*needs `issuer`/],
    [{ issuer: ISSUER }, /tokens\.issuer: .*`jwks_url`/],
    [{ jwks_url: "https://id.example/keys", issuer: ISSUER, jwks_ca_file: "relay.toml" }, /has no certificate/],
  ];
  for (const [tokens, cause] of cases) {
    const relay = await createRelay({ settings: { tokens } });
    t.after(() => relay.stop());
    const { code, stderr } = await relay.cli("check");
    assert.equal(code, 78);
    assert.match(stderr, cause);
  }
});
