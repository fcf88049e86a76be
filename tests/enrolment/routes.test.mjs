// The routes under /targets: who may call them, what they accept, and what they store.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { refusal } from "../relay/link.mjs";
import { ALL, mint, relayFor, reload, seconds } from "../relay/support.mjs";
import { createRelay, generateKey, waitFor } from "../support/index.mjs";
import { RELEASED } from "../support/released.mjs";
import { ENROLMENT, enrollingRelay, machineFor, NEVER_DIALLED, privateKeys, request } from "./support.mjs";

const ROUTES = [
  ["GET", "/targets"],
  ["GET", "/targets/box"],
  ["PUT", "/targets/other", NEVER_DIALLED],
  ["POST", "/targets/box/check"],
  ["DELETE", "/targets/box"],
];
const FINGERPRINT = `SHA256:${"A".repeat(43)}`;
const brief = ({ status, body }) => `${status} ${body.code}`;
const names = async (relay) => (await relay.admin("GET", "/targets")).body.targets.map(({ name }) => name);

test("the routes do not exist without [enrolment]", async (t) => {
  const relay = await relayFor(t);
  const admin = await mint(relay, { allow: ["admin"] });
  for (const route of ROUTES) {
    const { status, body } = await request(relay, admin, ...route);
    assert.deepEqual([status, body], [404, "not found\n"], route.join(" "));
  }
});

test("every route refuses every token without admin, and admin opens no session", async (t) => {
  const relay = await enrollingRelay(t);
  await relay.enrol("box");
  const admin = (claims, signing) => mint(relay, { allow: ["admin"], ...claims }, signing);
  const revoked = await admin({ sub: "former" });
  await relay.cli("revoke", "former");
  const cases = [
    [undefined, "401 unauthorized"],
    ["nonsense", "401 unauthorized"],
    [await admin({}, { key: new TextEncoder().encode("x".repeat(64)) }), "401 unauthorized"],
    [await admin({ aud: "other" }), "401 unauthorized"],
    [await admin({ allow: "admin" }), "401 unauthorized"],
    [await admin({ exp: seconds() - 60 }), "401 expired"],
    [await admin({ ver: 99 }), "401 version_mismatch"],
    [revoked, "401 revoked"],
    [await admin({ target: "box", allow: [...ALL, "preview", "pair", "Admin"] }), "403 forbidden"],
    [await relay.token({ target: "box", allow: ALL }), "403 forbidden"],
  ];
  for (const [token, expected] of cases) {
    for (const route of ROUTES) assert.equal(brief(await request(relay, token, ...route)), expected, route.join(" "));
  }
  assert.equal((await request(relay, undefined, "GET", "/targets")).headers.get("www-authenticate"), "Bearer");
  assert.deepEqual(await names(relay), ["box"]);

  const minted = (await relay.cli("token", "--allow", "admin")).stdout.trim();
  assert.equal((await request(relay, minted, "GET", "/targets")).status, 200);
  for (const token of [minted, await admin({ target: "local" })]) {
    assert.equal((await refusal(relay.url, token)).code, "forbidden");
  }
  const withoutTarget = await relay.cli("token", "--allow", "admin,read");
  assert.deepEqual([withoutTarget.code, withoutTarget.stdout], [2, ""]);
  assert.match(withoutTarget.stderr, /--target/);
});

test("wrong tokens count towards the limit on failed attempts, and a good one still passes", async (t) => {
  const relay = await enrollingRelay(t, { settings: { limits: { failed_attempts_per_minute: 1 } } });
  assert.equal(brief(await request(relay, "a", "GET", "/targets")), "401 unauthorized");
  assert.equal(brief(await request(relay, "b", "GET", "/targets")), "429 too_many_attempts");
  assert.deepEqual(await names(relay), []);
});

test("PUT can be repeated, changes only the fingerprint, and is in the log", async (t) => {
  const relay = await enrollingRelay(t, { settings: { log_format: "json" } });
  const { publicKey, enrolledAt, ...rest } = await relay.enrol("box", { host: " LocalHost ", user: "me\n" });
  const machine = { host: "localhost", port: 22, user: "me" };
  assert.deepEqual(rest, { name: "box", ...machine, fingerprint: null });
  assert.match(publicKey, /^ssh-ed25519 \S+ pi-env-relay:box$/);
  const stored = { ...rest, publicKey, enrolledAt };
  const put = (body) => relay.admin("PUT", "/targets/box", body);

  const text = `\ufeff${JSON.stringify(machine, null, 2).replaceAll("\n", "\r\n")}`;
  for (const body of [machine, { ...machine, port: null, fingerprint: null }, text, Buffer.from(text, "utf16le")]) {
    const again = await put(body);
    assert.deepEqual([again.status, again.body], [200, stored]);
  }
  for (const change of [{ host: "127.0.0.1" }, { port: 23 }, { user: "you" }]) {
    assert.equal(brief(await put({ ...machine, ...change })), "409 conflict");
  }
  assert.equal((await put({ ...machine, fingerprint: `${FINGERPRINT}=` })).status, 200);
  assert.deepEqual((await relay.admin("GET", "/targets/box")).body, { ...stored, fingerprint: FINGERPRINT });
  assert.equal(statSync(privateKeys(relay)[0]).mode & 0o077, 0);
  assert.equal((await relay.admin("DELETE", "/targets/box")).status, 204);
  for (const method of ["GET", "DELETE"]) {
    assert.equal(brief(await relay.admin(method, "/targets/box")), "404 unknown_target");
  }

  await waitFor(() => /target removed.*\n/.test(relay.log()));
  const lines = relay.log().trim().split("\n").map(JSON.parse);
  const audit = lines.filter((line) => line.target === "box").map((line) => [line.message, line.subject, line.host]);
  const events = ["target enrolled", "target's fingerprint changed", "target removed"];
  assert.deepEqual(
    audit,
    events.map((event) => [event, "backend", "localhost"]),
  );
});

test("a bad name, body or address gets a code and the cause, and stores nothing", async (t) => {
  const relay = await enrollingRelay(t, { settings: { enrolment: { private_networks: ["127.0.0.2"] } } });
  const good = { ...NEVER_DIALLED, host: "127.0.0.2" };
  for (const name of [
    "",
    "-x",
    ".x",
    "a%2Fb",
    "..%2F..%2Fx",
    "a%20b",
    "a%00",
    "%FF",
    "b%C3%BC",
    "a+b",
    "x".repeat(101),
  ]) {
    assert.equal(brief(await relay.admin("PUT", `/targets/${name}`, good)), "400 invalid_name", name);
  }
  const bodies = [
    ["", /EOF/],
    ["host=x", /send a JSON object/],
    [["127.0.0.2", 22, "me", null], /expected a map/],
    [{ user: "me" }, /missing field `host`/],
    [{ host: "127.0.0.2" }, /missing field `user`/],
    [{ ...good, port: "22" }, /port: invalid type/],
    [{ ...good, port: 65536 }, /port: invalid value/],
    [{ ...good, port: 0 }, /port must be from 1/],
    [{ ...good, local: true }, /unknown field `local`/],
    [{ ...good, identity_file: "key" }, /unknown field `identity_file`/],
    [{ ...good, user: "-oProxyCommand=x" }, /^user /],
    [{ ...good, user: "a b" }, /^user /],
    [{ ...good, user: "" }, /^user /],
    [{ ...good, host: "-oProxyCommand=x" }, /^host /],
    [{ ...good, host: "127.0.0.2:22" }, /fields of their own/],
    [{ ...good, host: "me@127.0.0.2" }, /fields of their own/],
    [{ ...good, fingerprint: "MD5:00" }, /is not a fingerprint/],
  ];
  for (const [body, cause] of bodies) {
    const answer = await relay.admin("PUT", "/targets/box", body);
    assert.equal(brief(answer), "400 invalid_request", JSON.stringify(body));
    assert.match(answer.body.message, cause);
  }
  // All of these are loopback, and none needs a name server.
  for (const host of ["127.0.0.1", "localhost", "::1", "[::ffff:127.0.0.1]", "127.1", "2130706433", "0x7f.0.0.1"]) {
    assert.equal(brief(await relay.admin("PUT", "/targets/box", { ...good, host })), "403 address_refused", host);
  }
  assert.equal(brief(await relay.admin("PUT", "/targets/box", " ".repeat(16 * 1024 + 1))), "413 too_large");
  assert.equal(brief(await relay.admin("PUT", "/targets/local", good)), "409 conflict");
  assert.equal(brief(await relay.admin("DELETE", "/targets/local")), "409 conflict");
  assert.equal(brief(await relay.admin("POST", "/targets/box/check")), "404 unknown_target");
  assert.equal(brief(await relay.admin("DELETE", "/targets/box")), "404 unknown_target");
  assert.equal(brief(await relay.admin("PUT", "/targets/a/b", good)), "404 invalid_request");
  assert.equal((await relay.admin("POST", "/targets/box", good)).headers.get("allow"), "GET, PUT, DELETE");
  assert.ok(!readdirSync(relay.stateDir).includes("targets"));
});

test("the list is paged, under a proxy's prefix too, and names differ by case", async (t) => {
  const relay = await enrollingRelay(t, { settings: { public_url: "https://relay.example/env" } });
  const all = ["0", "Box", "X".repeat(100), "box", "box.2", "check", "gone", "link"];
  await Promise.all(all.map((name) => relay.enrol(name)));
  await relay.admin("DELETE", "/targets/gone");
  const pages = [];
  for (let after = ""; after !== null; ) {
    const { body } = await relay.admin("GET", `/env/targets?limit=3&after=${after}`);
    pages.push(body.targets.map(({ name }) => name));
    assert.doesNotMatch(JSON.stringify(body), /PRIVATE/);
    after = body.next;
  }
  assert.deepEqual(pages, [all.slice(0, 3), all.slice(3, 6), ["link"]]);
  assert.equal((await relay.admin("GET", "/targets?limit=7")).body.next, null);
  for (const query of ["limit=0", "limit=1001", "limit=x", "page=2"]) {
    assert.equal(brief(await relay.admin("GET", `/targets?${query}`)), "400 invalid_request", query);
  }
});

test("of requests that race on two relays, one enrols the name and all agree on its key", async (t) => {
  const first = await enrollingRelay(t);
  const relays = [first, await enrollingRelay(t, { beside: first })];
  const put = (index) => relays[index % 2].admin("PUT", "/targets/box", { ...NEVER_DIALLED, user: `u${index >> 2}` });
  const answers = await Promise.all(Array.from({ length: 8 }, (_, index) => put(index)));
  assert.deepEqual(answers.map(({ status }) => status).sort(), [200, 200, 200, 201, 409, 409, 409, 409]);
  assert.equal(new Set(answers.flatMap(({ body }) => body.publicKey ?? [])).size, 1);
  assert.equal(privateKeys(first).length, 1);
});

test("a relay that is killed during its writes leaves each target old or new", async (t) => {
  const relay = await enrollingRelay(t);
  const all = Array.from({ length: 12 }, (_, index) => `box${index}`);
  const confirmed = new Map();
  const put = (name, fingerprint) => relay.admin("PUT", `/targets/${name}`, { ...NEVER_DIALLED, fingerprint });
  for (const killAfter of [1, 6, 40]) {
    let answers = 0;
    const churn = async (name) => {
      for (let turn = 0; ; turn++) {
        const { body } = await put(name, turn % 2 ? FINGERPRINT : null);
        assert.equal(body.publicKey, confirmed.get(name) ?? body.publicKey);
        confirmed.set(name, body.publicKey);
        if (++answers === killAfter) relay.signal("SIGKILL");
      }
    };
    for (const { reason } of await Promise.allSettled(all.map(churn))) assert.ok(reason instanceof TypeError, reason);
    await relay.process.exited;
    await relay.serve();
    const { targets } = (await relay.admin("GET", "/targets")).body;
    for (const [name, key] of confirmed) assert.equal(targets.find((found) => found.name === name).publicKey, key);
  }
  for (const name of all) assert.ok((await put(name)).body.publicKey);
  assert.equal(privateKeys(relay).length, all.length);
});

test("a damaged record lets nobody in and affects no other target, and a repeated DELETE cleans up", async (t) => {
  const relay = await enrollingRelay(t);
  await relay.enrol("box");
  const [key] = privateKeys(relay);
  const [text, record] = [readFileSync(key), join(relay.stateDir, "targets/box/record.json")];
  await relay.enrol("other");
  const whole = readFileSync(record, "utf8");
  for (const damaged of ["", whole.replace('"version":1', '"version":2')]) {
    writeFileSync(record, damaged);
    assert.equal((await relay.outcome("box")).code, "state_unusable");
    assert.equal(brief(await relay.admin("PUT", "/targets/box", NEVER_DIALLED)), "500 state_unusable");
    assert.equal((await relay.admin("GET", "/targets/other")).status, 200);
  }
  await waitFor(() => /record\.json.*version 2; upgrade/.test(relay.log()));
  writeFileSync(record, whole);

  // This is what a crash between the two steps of a deletion leaves.
  await relay.admin("DELETE", "/targets/box");
  mkdirSync(dirname(key));
  writeFileSync(key, text);
  assert.equal(brief(await relay.admin("DELETE", "/targets/box")), "404 unknown_target");
  assert.ok(!privateKeys(relay).includes(key));
});

test("a target in the first stored layout works, and the last release can share its state folder", async (t) => {
  const [relay, sshd] = await Promise.all([enrollingRelay(t), machineFor(t)]);
  const folder = join(relay.stateDir, "targets/+Box/0123456789abcdef0123456789abcdef");
  mkdirSync(folder, { recursive: true });
  await generateKey(join(folder, "id_ed25519"));
  const publicKey = readFileSync(join(folder, "id_ed25519.pub"), "utf8").trim();
  sshd.authorise(publicKey);
  writeFileSync(join(folder, "known_hosts"), `pi-env-+42ox ${sshd.hostPublicKey}\n`);
  const target = { ...sshd.machine, fingerprint: null, publicKey, enrolledAt: 1798515900000 };
  const record = { version: 1, tokensFrom: 1000, target: { id: folder.slice(-32), ...target } };
  writeFileSync(join(folder, "../record.json"), JSON.stringify(record));
  assert.deepEqual((await relay.admin("GET", "/targets")).body.targets, [{ name: "Box", ...target }]);
  assert.equal((await relay.outcome("Box")).code, "accepted");
  assert.equal((await relay.outcome("Box", await mint(relay, { target: "Box", iat: 999 }))).code, "revoked");

  const old = await createRelay({ binary: RELEASED.relay, settings: { state_dir: relay.stateDir } });
  t.after(() => old.stop());
  await old.serve();
  assert.equal((await refusal(old.url, await mint(relay))).code, "accepted");
  assert.equal((await refusal(old.url, await mint(relay, { allow: ["admin"] }))).code, "forbidden");
});

test("a config that would mix up targets or apps is refused", async (t) => {
  const relay = await enrollingRelay(t);
  await relay.enrol("box");
  assert.match(await reload(relay, "[targets.box]\nlocal = true\n"), /not reloaded.*targets\.box.*is enrolled/);

  // A relay whose config came first cannot refuse it, and must serve neither of the two.
  const other = await enrollingRelay(t, { beside: relay, targets: { taken: { local: true } } });
  await relay.enrol("taken");
  assert.equal((await other.outcome("taken")).code, "invalid_target");

  const cases = [
    [{ enrolment: ENROLMENT, preview_url: "https://preview.example" }, /preview_url: .*\[enrolment\].*\*/],
    [{ enrolment: { private_networks: ["10.0.0.1/8"] } }, /enrolment\.private_networks: .*ambiguous/],
    [{ enrollment: {} }, /did you mean `enrolment`/],
  ];
  for (const [settings, cause] of cases) {
    const wrong = await createRelay({ settings });
    t.after(() => wrong.stop());
    const { code, stderr } = await wrong.cli("check");
    assert.equal(code, 78);
    assert.match(stderr, cause);
  }
});
