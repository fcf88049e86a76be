// What several of the relay's tests need: tokens minted as a backend would, HTTP, metrics and certificates.
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { SignJWT } from "jose";
import { output, startRelay, waitFor } from "../support/index.mjs";

export const ALL = ["read", "write", "exec", "trust"];
export const seconds = () => Math.floor(Date.now() / 1000);

export function claims(overrides) {
  const now = seconds();
  return { sub: "me", aud: "pi-env-relay", iat: now, exp: now + 3600, target: "local", allow: ALL, ...overrides };
}

export function secretOf(relay) {
  return new TextEncoder().encode(readFileSync(join(relay.stateDir, "signing.key"), "utf8").trim());
}

export function mint(relay, overrides, { key = secretOf(relay), alg = "HS256" } = {}) {
  return new SignJWT(claims(overrides)).setProtectedHeader({ alg }).sign(key);
}

/** A relay that stops with the test `t`, and has a metrics listener. */
export async function relayFor(t, { settings, ...options } = {}) {
  const telemetry = { metrics_listen: "127.0.0.1:0" };
  const relay = await startRelay({ ...options, settings: { ...settings, telemetry } });
  t.after(() => relay.stop());
  return relay;
}

/** The value of `pi_env_relay_<series>`. */
export async function metric(relay, series) {
  const { text } = await get(relay.process.stdout.match(/metrics on (\S+)/)[1]);
  const line = text.split("\n").find((found) => found.startsWith(`pi_env_relay_${series} `));
  return Number(line?.split(" ")[1] ?? 0);
}

/** Unlike `fetch`, it sends any `Host` and any path, and decodes nothing. */
export function get(url, options) {
  return new Promise((resolve, reject) => {
    const request = (url.startsWith("https") ? https : http).request(url, { agent: false, ...options }, (response) => {
      const { statusCode: status, headers, socket } = response;
      const certificate = socket.getPeerCertificate?.();
      buffer(response).then((body) => resolve({ status, headers, certificate, body, text: String(body) }), reject);
    });
    request.on("error", reject).end();
  });
}

/** Changes the config, sends SIGHUP, and gives what the relay logs about it. `change` is a function, or text to add. */
export async function reload(relay, change = "") {
  if (typeof change === "string") appendFileSync(relay.config, change);
  else writeFileSync(relay.config, change(readFileSync(relay.config, "utf8")));
  const before = relay.log().length;
  relay.signal("SIGHUP");
  return waitFor(() => /config (not )?reloaded.*\n/.exec(relay.log().slice(before))?.[0], "a reload");
}

/** A self-signed certificate for `relay.example` and loopback, and for `names`, as files in `folder`. */
export async function makeCertificate(folder, commonName = "relay.example", names = []) {
  const alternatives = ["relay.example", ...names].map((name) => `DNS:${name}`);
  const [certificate, key] = ["certificate.pem", "key.pem"].map((name) => join(folder, name));
  await output("openssl", [
    ..."req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(" "),
    ...["-subj", `/CN=${commonName}`, "-addext", `subjectAltName=${alternatives},IP:127.0.0.1`],
    ...["-out", certificate, "-keyout", key],
  ]);
  return { files: { certificate, key }, ca: readFileSync(certificate) };
}
