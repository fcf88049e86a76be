// Who gets in: making links, their end, and the requests that must not reach a host.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect as connectTcp } from "node:net";
import { buffer } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";
import { connect, exposePort } from "pi-env-web";
import { reload } from "../relay/support.mjs";
import {
  context,
  createRelay,
  descendants,
  RELAY,
  start,
  startChain,
  startProxy,
  startSshd,
  tempDir,
  waitFor,
} from "../support/index.mjs";
import { echoSockets, flood, GRANTS, startApp, startPreviews, Visitor } from "./support.mjs";

async function previewsFor(t, options) {
  const chain = await startPreviews({ target: "local", ...options });
  t.after(() => chain.stop());
  return chain;
}

/** An app whose `/events` never ends, with WebSockets. */
async function startLiveApp(t) {
  const app = await startApp(t, ({ url }, response) => {
    if (url === "/events") response.write("first");
    else if (url === "/flood") flood(response);
    else if (url !== "/silent") response.end("hello");
  });
  echoSockets(app);
  return app;
}

/** Opens one of each kind of long request, has `end` end the link, and checks that all of them are cut off. */
async function assertCutOff(app, visitor, end, problem) {
  const [socket, events, unread] = [
    await visitor.socket(),
    await visitor.stream("/events"),
    await visitor.stream("/flood"),
  ];
  const waiting = visitor.fetch("/silent");
  await waitFor(() => app.open() === 4);
  const outcomes = Promise.all([once(socket, "close"), assert.rejects(buffer(events)), waiting]);
  await end();
  assert.equal((await outcomes)[2].problem, problem);
  await waitFor(() => app.open() === 0);
  unread.destroy();
  const seen = app.requests.length;
  assert.equal((await visitor.fetch()).problem, problem);
  assert.equal((await visitor.redeem()).problem, problem);
  assert.equal(app.requests.length, seen);
}

describe("with a wildcard", () => {
  let chain;
  before(async () => {
    chain = await startPreviews();
  });
  after(() => chain.stop());

  test("a request without a good link starts nothing on the host", async (t) => {
    const [app, other] = [await startApp(t), await startApp(t)];
    const [visitor, neighbour] = await Promise.all(
      [app, other].map(async ({ port }) => new Visitor((await exposePort(chain.connection, { port })).url)),
    );
    const local = chain.connect({
      target: "local",
      token: await chain.relay.token({ target: "local", allow: GRANTS }),
    });
    const elsewhere = new Visitor((await exposePort(local, { port: app.port })).url);
    const [version, claims, signature] = visitor.secret.split(".");
    const changed = Buffer.from(claims, "base64url")
      .toString()
      .replace(/"expMs":/, "$&9");
    const secrets = {
      "changed claims": `${version}.${Buffer.from(changed).toString("base64url")}.${signature}`,
      "changed signature": `${version}.${claims}.${signature[0] === "A" ? "B" : "A"}${signature.slice(1)}`,
      "no signature": `${version}.${claims}.`,
      "another version": `v2.${claims}.${signature}`,
      "another port's": neighbour.secret,
      "another target's": elsewhere.secret,
      "a token": chain.token,
      "too long": "x".repeat(5000),
    };
    const children = descendants(chain.relay.pid);

    assert.deepEqual([(await visitor.fetch()).status, (await visitor.fetch()).problem], [401, "no_link"]);
    await assert.rejects(visitor.socket(), /401/);
    for (const [name, secret] of Object.entries(secrets)) {
      assert.equal((await visitor.redeem(secret)).problem, "bad_link", name);
      assert.deepEqual(visitor.setCookies, []);
      const headers = { cookie: `pi-env-preview=${secret}` };
      assert.equal((await visitor.fetch("/", { headers })).problem, "bad_link", name);
    }
    assert.deepEqual(descendants(chain.relay.pid), children);
    assert.deepEqual([app.connections, other.connections], [0, 0]);
    assert.equal((await visitor.redeem()).status, 204);
    assert.equal((await visitor.fetch()).text, "hello");
  });

  test("a link says when it ends, has its secret only in the fragment, and opens no session", async () => {
    const before = Date.now();
    const { url, expiresAt } = await exposePort(chain.connection, { port: 5173 });
    assert.ok(expiresAt >= before + 3_600_000 && expiresAt <= Date.now() + 3_600_000);
    assert.match(url, /^http:\/\/5173-[0-9a-v]{16}\.localhost:\d+\/\.pi-env\/open#v1\.[\w-]+\.[\w-]+$/);
    await assert.rejects(chain.connect({ token: new Visitor(url).secret }).info(), { code: "unauthorized" });
  });

  test("only the grant preview makes a link, and it allows nothing else", async () => {
    const withGrants = async (allow) => chain.connect({ token: await chain.relay.token({ allow }) });
    const refusal = { code: "EACCES", message: /`preview`/ };
    await assert.rejects(exposePort(await withGrants("read,write,exec,trust"), { port: 80 }), refusal);
    const connection = await withGrants("preview");
    assert.ok((await exposePort(connection, { port: 80 })).url);
    const env = await chain.newEnv({ connection });
    assert.equal((await env.listDir(".", context)).error.code, "permission_denied");
  });

  test("a bad port or ttl is refused with the cause", async () => {
    const ports = [0, 65_536, 1.5, -1, Number.NaN, "80", undefined].map((port) => ({ port }));
    const ttls = [0, -1, Number.NaN, Infinity, "60", 7 * 86_400 + 1].map((ttl) => ({ port: 80, ttl }));
    for (const options of [...ports, ...ttls]) {
      const message = "ttl" in options ? /ttl/ : /port/;
      await assert.rejects(exposePort(chain.connection, options), { code: "EINVAL", message }, JSON.stringify(options));
    }
  });

  test("another origin can only navigate to a preview, and no service worker is served", async (t) => {
    const app = await startLiveApp(t);
    const visitor = await chain.visit(app.port);
    const neighbour = (await chain.visit(app.port + 1)).origin;
    const navigation = { "sec-fetch-mode": "navigate", "sec-fetch-site": "same-site" };
    const refused = [
      { headers: { origin: neighbour } },
      { headers: { origin: "null" } },
      { headers: { "sec-fetch-site": "same-site", "sec-fetch-mode": "no-cors" } },
      { headers: { "sec-fetch-site": "cross-site" } },
      { headers: { ...navigation, origin: neighbour }, method: "POST" },
      { headers: { "service-worker": "script" } },
    ];
    for (const options of refused)
      assert.equal((await visitor.fetch("/", options)).status, 403, JSON.stringify(options));
    await assert.rejects(visitor.socket("/", { origin: neighbour }), /403/);
    const foreignRedeem = { method: "POST", body: visitor.secret, headers: { origin: neighbour } };
    assert.equal((await visitor.fetch(visitor.openPath, foreignRedeem)).status, 403);
    assert.equal(app.connections, 0);

    assert.equal((await visitor.fetch("/", { headers: navigation })).text, "hello");
    const ownForm = { method: "POST", headers: { origin: "null", "sec-fetch-site": "same-origin" } };
    assert.equal((await visitor.fetch("/", ownForm)).text, "hello");
  });

  test("expiry ends open responses and sockets", async (t) => {
    const app = await startLiveApp(t);
    await assertCutOff(app, await chain.visit(app.port, { ttl: 4 }), () => {}, "expired");
  });

  test("revoke ends the subject's links at once, and no others", async (t) => {
    const [app, other] = [await startLiveApp(t), await startLiveApp(t)];
    const asLeaver = async () =>
      chain.connect({ token: await chain.relay.token({ allow: GRANTS, subject: "leaver" }) });
    const bystander = await (await chain.visit(other.port)).socket();
    const visitor = await chain.visit(app.port, {}, await asLeaver());
    await assertCutOff(app, visitor, () => chain.relay.cli("revoke", "leaver"), "revoked");
    bystander.send("still here");
    assert.equal(String((await once(bystander, "message"))[0]), "still here");
    assert.equal((await (await chain.visit(app.port, {}, await asLeaver())).fetch()).text, "hello");
  });

  test("a link works after a restart with no session open, and its secret is in no log", async (t) => {
    const app = await startApp(t);
    const visitor = await chain.visit(app.port);
    await visitor.fetch();
    await visitor.fetch("/", { headers: { origin: "null" } });
    await waitFor(() => chain.relay.log().includes(`port=${app.port}`));
    const log = chain.relay.log();
    await chain.relay.restart();
    assert.equal((await visitor.fetch()).text, "hello");
    assert.equal((await (await Visitor.open(visitor.link)).fetch()).text, "hello");
    const texts = [log, chain.relay.log(), chain.sshd.log(), ...app.requests.flatMap(({ rawHeaders }) => rawHeaders)];
    for (const part of visitor.secret.split(".").slice(1)) assert.ok(!texts.join().includes(part));
  });
});

test("a link outlasts a rotation until its key is retired", async (t) => {
  const [chain, app] = [await previewsFor(t), await startLiveApp(t)];
  const visitor = await chain.visit(app.port);
  await chain.relay.cli("rotate");
  const later = await chain.visit(app.port);
  assert.equal(later.origin, visitor.origin);
  await assertCutOff(app, visitor, () => chain.relay.cli("rotate", "--retire"), "bad_link");
  assert.equal((await later.fetch()).text, "hello");
});

test("a link ends with its target, and outlasts any other reload", async (t) => {
  const [chain, app] = [await previewsFor(t), await startLiveApp(t)];
  const visitor = await chain.visit(app.port);
  const socket = await visitor.socket();
  await reload(chain.relay, "[targets.more]\nlocal = true\n");
  socket.send("still here");
  await once(socket, "message");
  socket.terminate();
  await waitFor(() => app.open() === 0);
  const rename = () => reload(chain.relay, (text) => text.replace("[targets.local]", "[targets.renamed]"));
  await assertCutOff(app, visitor, rename, "unknown_target");
});

test("without a wildcard, the one origin shows the port whose link was opened last", async (t) => {
  const chain = await previewsFor(t, { previewUrl: "http://preview.localhost:PORT" });
  const apps = await Promise.all(["one", "two"].map((name) => startApp(t, (_, response) => response.end(name))));
  const visitor = await chain.visit(apps[0].port);
  assert.equal(visitor.origin, `http://preview.localhost:${chain.relay.port}`);
  const first = await visitor.fetch();
  assert.deepEqual([first.text, first.headers.vary], ["one", "Cookie"]);
  await visitor.redeem((await chain.visit(apps[1].port)).secret);
  assert.equal((await visitor.fetch()).text, "two");
});

test("when the host is down the page says so, and the preview comes back with the host", async (t) => {
  const sshd = await startSshd();
  const path = await startProxy(sshd.port);
  const relay = await createRelay({
    sshd,
    targets: { ssh: { port: path.port } },
    settings: { preview_url: "http://*.localhost" },
  });
  await relay.serve();
  const connection = connect({ url: relay.url, target: "ssh", token: await relay.token({ allow: GRANTS }) });
  t.after(async () => {
    await connection.close();
    await Promise.all([relay, path, sshd].map((part) => part.stop()));
  });
  const app = await startLiveApp(t);
  const visitor = await Visitor.open((await exposePort(connection, { port: app.port })).url, { port: relay.port });
  const events = await visitor.stream("/events");
  path.refuse();
  await assert.rejects(buffer(events));
  const attempts = path.accepted;
  const pages = await Promise.all(Array.from({ length: 20 }, () => visitor.fetch()));
  for (const { status, problem, text } of pages) {
    assert.deepEqual([status, problem], [502, "host_down"]);
    assert.ok(!text.includes(String(path.port)));
  }
  assert.ok(path.accepted - attempts < 10, "each request tried a login of its own");
  path.restore();
  await waitFor(async () => (await visitor.fetch()).text === "hello");
});

test("past the limit on requests a target is busy, and strangers cannot push an open response out", async (t) => {
  const chain = await previewsFor(t, { settings: { limits: { preview_requests: 2, unauthenticated_sockets: 4 } } });
  const app = await startLiveApp(t);
  const visitor = await chain.visit(app.port);
  const [socket, events] = [await visitor.socket(), await visitor.stream("/events")];
  const refused = await visitor.fetch();
  assert.deepEqual([refused.status, refused.problem], [503, "busy"]);
  assert.match(refused.text, /limits\.preview_requests/);

  const strangers = Array.from({ length: 12 }, () => connectTcp(chain.relay.port, "127.0.0.1").resume());
  await once(strangers[0], "close");
  socket.send("still here");
  await once(socket, "message");
  assert.equal(events.destroyed, false);
  for (const stranger of strangers) stranger.destroy();
  events.destroy();
  assert.equal((await visitor.fetch()).text, "hello");
});

test("previews are off without preview_url", async (t) => {
  const chain = await startChain({ target: "local" });
  t.after(() => chain.stop());
  const connection = chain.connect({ token: await chain.relay.token({ allow: GRANTS }) });
  await assert.rejects(exposePort(connection, { port: 80 }), { code: "not_supported", message: /preview_url/ });
});

test("a preview_url that is mistyped, or that includes a page of the relay, is refused", async () => {
  const cases = [
    [{ preview_url: "https://a*.example" }, /whole first part/],
    [{ preview_url: "https://*.example/apps" }, /no path/],
    [{ preview_url: "https://*.example", public_url: "https://relay.example" }, /includes https:\/\/relay\.example/],
    [{ preview_url: "https://ide.example", origins: ["https://ide.example"] }, /includes https:\/\/ide\.example/],
    [{ preview_url: "http://127.0.0.1:7420", listen: "127.0.0.1:7420" }, /includes 127\.0\.0\.1:7420/],
  ];
  for (const [settings, cause] of cases) {
    const relay = await createRelay({ settings });
    const { code, stderr } = await relay.cli("check");
    await relay.stop();
    assert.equal(code, 78);
    assert.match(stderr, /relay\.toml:\d+: preview_url: /);
    assert.match(stderr, cause);
  }
});

for (const [flags, host] of [
  [[], /^\d+-\w+\.localhost$/],
  [["--preview-url", "http://tunnel.example"], /^tunnel\.example$/],
]) {
  test(`up has previews, with ${flags[0] ?? "no setting"}`, async (t) => {
    const home = tempDir("home");
    const up = start(RELAY, ["up", "--port", "0", ...flags], { env: { HOME: home, XDG_STATE_HOME: home } });
    const [, url, port, token] = await up.waitForOutput(/(http:\/\/[\d.]+:(\d+))\/#token=([^&]+)&/);
    const connection = connect({ url, token, target: "local" });
    t.after(() => connection.close().then(() => up.stop()));
    const link = await exposePort(connection, { port: (await startApp(t)).port });
    assert.match(new URL(link.url).hostname, host);
    const visitor = await Visitor.open(link.url, flags.length > 0 ? { port } : {});
    assert.equal((await visitor.fetch()).text, "hello");
  });
}
