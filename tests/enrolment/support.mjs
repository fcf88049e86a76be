// Relays with `[enrolment]`, a caller of their routes, and machines to enrol. Every host here is on loopback.
import assert from "node:assert/strict";
import { appendFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Link, refusal } from "../relay/link.mjs";
import { mint } from "../relay/support.mjs";
import { startRelay, startSshd } from "../support/index.mjs";

export const ENROLMENT = { private_networks: ["127.0.0.1"] };
/** For targets that are never dialled. */
export const NEVER_DIALLED = { host: "127.0.0.1", port: 2222, user: "me" };

/** Sends one request, and gives `{status, headers, body}`. A `body` that is an object is sent as JSON. */
export async function request(relay, token, method, path, body) {
  const isJson = typeof body === "object" && !Buffer.isBuffer(body);
  const headers = token === undefined ? {} : { authorization: `Bearer ${token}` };
  const response = await fetch(relay.httpUrl + path, { method, headers, body: isJson ? JSON.stringify(body) : body });
  const text = await response.text();
  const answeredJson = response.headers.get("content-type") === "application/json";
  return { status: response.status, headers: response.headers, body: answeredJson ? JSON.parse(text) : text };
}

/** A relay that stops with the test `t`, if one is given. `beside` is a relay whose state folder it shares. */
export async function enrollingRelay(t, { beside, settings, ...options } = {}) {
  const shared = beside && { state_dir: beside.stateDir };
  const relay = await startRelay({ ...options, settings: { enrolment: ENROLMENT, ...shared, ...settings } });
  t?.after(() => relay.stop());
  Object.assign(relay, beside && { stateDir: beside.stateDir });
  const admin = await mint(relay, { sub: "backend", target: undefined, allow: ["admin"] });
  return Object.assign(relay, {
    admin: (method, path, body) => request(relay, admin, method, path, body),

    /** Enrols a new target, and gives what the route answered. */
    async enrol(name, machine = NEVER_DIALLED) {
      const { status, body } = await relay.admin("PUT", `/targets/${name}`, machine);
      assert.equal(status, 201, JSON.stringify(body));
      return body;
    },

    /** Enrols `sshd` with its fingerprint, and lets the new key in. */
    async enrolWorking(name, sshd, overrides) {
      const target = await relay.enrol(name, { ...sshd.machine, fingerprint: sshd.fingerprint, ...overrides });
      sshd.authorise(target.publicKey);
      return target;
    },

    open: async (target, claims) => Link.open(relay.url, await mint(relay, { target, ...claims }), { target }),

    /** The `{code, message}` of a new session, whose code is "accepted" if it opened. */
    outcome: async (target, token) => refusal(relay.url, token ?? (await mint(relay, { target })), { target }),
  });
}

/** An sshd that stops with the test `t`, if one is given. `machine` is the body that enrols it. */
export async function machineFor(t, options) {
  const sshd = await startSshd(options);
  t?.after(() => sshd.stop());
  return Object.assign(sshd, {
    machine: { host: "127.0.0.1", port: sshd.port, user: sshd.user },
    authorise: (publicKey) => appendFileSync(`${sshd.identityFile}.pub`, `${publicKey}\n`),
  });
}

/** The files of the state folder whose text includes `text`. */
export function filesWith(relay, text) {
  const entries = readdirSync(relay.stateDir, { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return paths.filter((path) => readFileSync(path, "utf8").includes(text));
}

export const privateKeys = (relay) => filesWith(relay, "PRIVATE KEY");
