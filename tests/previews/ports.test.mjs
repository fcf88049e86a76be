// `listPorts` and `openPort`, through a real sshd. The same conversation runs in Node, a page and workerd.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { exposePort, listPorts, openPort } from "pi-env-web";
import {
  bundle,
  context,
  freePort,
  getOrThrow,
  runInBrowser,
  startSite,
  startWorker,
  waitFor,
} from "../support/index.mjs";
import converse from "./conversation.mjs";
import { flood, stalled, startApp, startPreviews } from "./support.mjs";

let chain;
let site;
before(async () => {
  site = await startSite();
  chain = await startPreviews({ proxy: true, settings: { origins: [site.url] } });
});
after(() => Promise.all([chain.stop(), site.stop()]));

async function listen(t, onConnection, host = "127.0.0.1") {
  const sockets = [];
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    sockets.push(socket.on("error", () => {}));
    onConnection?.(socket);
  });
  await once(server.listen(0, host), "listening");
  t.after(() => server.close() && sockets.map((socket) => socket.destroy()));
  return { server, sockets, port: server.address().port };
}

const roundTrip = async () => getOrThrow(await chain.env.fileInfo(".", context));
const ignore = () => {};

test("listPorts has each listening socket with its address and process, until it closes", async (t) => {
  const addresses = ["127.0.0.1", "::1", "0.0.0.0"];
  const servers = await Promise.all(addresses.map((address) => listen(t, undefined, address)));
  const client = await openPort(chain.connection, { port: servers[0].port, onData: ignore });
  const own = async () => (await listPorts(chain.connection)).filter(({ pid }) => pid === process.pid);
  const listed = await own();
  for (const [index, { port }] of servers.entries()) {
    const expected = { port, address: addresses[index], pid: process.pid, name: "node" };
    assert.deepEqual(
      listed.filter((each) => each.port === port && each.address === expected.address),
      [expected],
    );
  }
  assert.deepEqual(
    listed,
    listed.toSorted((one, other) => one.port - other.port),
  );
  servers[0].server.close();
  assert.equal((await own()).length, listed.length - 1);
  await client.close();
});

test("openPort rejects when nothing listens, on a bad port, and without exec", async () => {
  const open = (port, connection = chain.connection) => openPort(connection, { port, onData: ignore });
  await assert.rejects(open(await freePort()), { code: "ECONNREFUSED", message: /nothing listens on port/ });
  for (const port of [0, 65_536, 1.5, "80", undefined]) await assert.rejects(open(port), { code: "EINVAL" });
  const limited = chain.connect({ token: await chain.relay.token({ allow: "read,write,preview" }) });
  await assert.rejects(open(chain.sshd.port, limited), { code: "EACCES" });
  await assert.rejects(listPorts(limited), { code: "EACCES" });
});

test("a server on ::1 that speaks first is heard, and its end ends the connection", async (t) => {
  const { port, sockets } = await listen(t, (socket) => socket.end("220 ready").resume(), "::1");
  const pieces = [];
  const client = await openPort(chain.connection, { port, onData: (bytes) => pieces.push(bytes) });
  await client.closed;
  assert.equal(String(Buffer.concat(pieces)), "220 ready");
  await waitFor(() => sockets[0].destroyed);
});

test("what was written before the server ended its side still reaches it", async (t) => {
  let received = 0;
  const { port, sockets } = await listen(t, (socket) =>
    socket.on("data", ({ length }) => {
      received += length;
      socket.end();
    }),
  );
  const client = await openPort(chain.connection, { port, onData: ignore });
  void client.write(new Uint8Array(8 << 20));
  await client.closed;
  await waitFor(() => sockets[0].destroyed);
  assert.equal(received, 8 << 20);
});

test("close, an abort, a reset and a callback that throws each end one connection and spare the others", async (t) => {
  const { port, sockets } = await listen(t, (socket) => socket.pipe(socket));
  const controller = new AbortController();
  const echoed = [];
  const clients = [];
  for (const options of [
    { onData: ignore },
    { onData: ignore, signal: controller.signal },
    { onData: ignore },
    { onData: () => assert.fail("thrown on purpose") },
    { onData: (bytes) => echoed.push(bytes) },
  ]) {
    clients.push(await openPort(chain.connection, { port, ...options }));
    await waitFor(() => sockets.length === clients.length);
  }
  await clients[0].close();
  controller.abort();
  sockets[2].resetAndDestroy();
  await clients[3].write("x");
  for (const [index, code] of ["aborted", "aborted", "ECONNRESET", "callback_error"].entries()) {
    await assert.rejects(clients[index].closed, { code });
    await waitFor(() => sockets[index].destroyed);
  }
  await clients[4].write("spared");
  await clients[4].end();
  await clients[4].closed;
  assert.equal(String(Buffer.concat(echoed)), "spared");
});

test("a reader that waits holds the server back, and a server that does not read holds the writer back", async (t) => {
  let download;
  const { port, sockets } = await listen(t, (socket) => (download = flood(socket)));
  const gate = Promise.withResolvers();
  const client = await openPort(chain.connection, { port, onData: () => gate.promise });
  let uploaded = 0;
  let writing = true;
  const upload = (async () => {
    for (const piece = new Uint8Array(64 << 10); writing; uploaded += piece.length) await client.write(piece);
  })();
  await waitFor(() => download);
  await stalled(() => download.written() + uploaded, roundTrip);
  const stalledAt = { down: download.written(), up: uploaded };
  gate.resolve();
  sockets[0].resume();
  await waitFor(() => download.written() > stalledAt.down && uploaded > stalledAt.up);
  writing = false;
  await client.close();
  await upload;
});

const CONVERSATION = join(import.meta.dirname, "conversation.mjs");
const RUNTIMES = {
  Node: converse,
  chromium: async (argument) => runInBrowser("chromium", site, await bundle(CONVERSATION), argument),
  firefox: async (argument) => runInBrowser("firefox", site, await bundle(CONVERSATION), argument),
  async workerd(argument) {
    const worker = await startWorker({
      source: `import converse from ${JSON.stringify(CONVERSATION)};
        export default { fetch: async (request) => Response.json(await converse(await request.json())) };`,
    });
    try {
      const response = await worker.fetch("/", { method: "POST", body: JSON.stringify(argument) });
      assert.equal(response.status, 200, await response.clone().text());
      return await response.json();
    } finally {
      await worker.stop();
    }
  },
};

for (const [runtime, run] of Object.entries(RUNTIMES)) {
  test(`in ${runtime}, openPort speaks HTTP across cut links, with back-pressure and a half close`, async (t) => {
    const app = await startApp(t, (request, response) => {
      const hash = createHash("sha256");
      request.on("data", (piece) => hash.update(piece));
      request.on("end", () => (app.digest = hash.digest("hex")));
      // An HTTP/1.0 response has no framing, and the app ends it only after the client has ended its side.
      request.pipe(response, { end: false });
      Promise.all([once(request, "end"), once(request.socket, "end")]).then(() => response.end());
    });
    app.server.httpAllowHalfOpen = true;
    const cuts = chain.proxy.cutAfter(1 << 20, "up").then(() => chain.proxy.cutAfter(1 << 20, "down"));
    const { url, token, target } = chain;
    const result = await run({ url, token, target, port: app.port, bytes: 6 << 20 });
    await cuts;
    assert.equal(result.status, "HTTP/1.1 200 OK");
    assert.deepEqual([result.received, app.digest], [result.sent, result.sent]);
    assert.deepEqual([result.overlaps, result.isListed, result.hasLink, app.connections], [0, true, true, 1]);
    assert.ok(result.reconnects >= 2);
  });
}

test("a daemon without host tools gives not_supported", async (t) => {
  const old = await startPreviews({ target: "local", features: "" });
  t.after(() => old.stop());
  await assert.rejects(listPorts(old.connection), { code: "not_supported" });
  await assert.rejects(openPort(old.connection, { port: 80, onData: ignore }), { code: "not_supported" });
  await assert.rejects(exposePort(old.connection, { port: 80 }), { code: "not_supported" });
});
