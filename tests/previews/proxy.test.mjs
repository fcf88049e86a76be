// What the proxy carries and changes, through a real sshd.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { metric } from "../relay/support.mjs";
import { freePort, waitFor } from "../support/index.mjs";
import { echoSockets, flood, stalled, startApp, startPreviews } from "./support.mjs";

let chain;
before(async () => {
  chain = await startPreviews({ settings: { telemetry: { metrics_listen: "127.0.0.1:0" } } });
});
after(() => chain.stop());

async function visitApp(t, handle, options) {
  const app = await startApp(t, handle, options);
  return { app, visitor: await chain.visit(app.port) };
}

/** For servers that Node's own cannot imitate. */
async function visitRawServer(t, onConnection) {
  const server = createServer((socket) => onConnection(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return chain.visit(server.address().port);
}

test("the app sees a browser on its own machine, and never the secret", async (t) => {
  const { app, visitor } = await visitApp(t);
  const headers = {
    cookie: `a=1; ${visitor.cookie}; b=é; ${visitor.partitionedCookie}`,
    origin: visitor.origin,
    referer: `${visitor.origin}/from?x`,
    authorization: "Bearer the-apps-own",
    "x-forwarded-host": "preview.example",
    "x-forwarded-proto": "https",
    connection: "close, x-hop",
    "x-hop": "1",
  };
  const response = await visitor.fetch("//a/%2e%2e/b%20c?q=%26", { method: "PUT", headers });
  assert.equal(response.text, "hello");
  const local = `localhost:${app.port}`;
  assert.equal(app.requests[0].url, "//a/%2e%2e/b%20c?q=%26");
  assert.deepEqual(
    { ...app.requests[0].headers },
    {
      host: local,
      cookie: "a=1; b=é",
      origin: `http://${local}`,
      referer: `http://${local}/from?x`,
      authorization: "Bearer the-apps-own",
      "content-length": "0",
    },
  );
});

test("the relay's own routes are the app's under a preview's name", async (t) => {
  const { visitor } = await visitApp(t, (request, response) => response.end(`app ${request.url}`));
  for (const path of ["/healthz", "/link", "/index.html"])
    assert.equal((await visitor.fetch(path)).text, `app ${path}`);
});

test("a redirect to localhost stays in the preview, and others are left alone", async (t) => {
  const { app, visitor } = await visitApp(t, (request, response) =>
    response.writeHead(302, { location: request.headers["x-to"] }).end(),
  );
  const redirect = async (to) => (await visitor.fetch("/", { headers: { "x-to": to } })).headers.location;
  for (const name of ["localhost", "127.0.0.1", "[::1]"]) {
    assert.equal(await redirect(`http://${name}:${app.port}/in?a=1#b`), `${visitor.origin}/in?a=1#b`);
  }
  for (const to of ["/relative", "https://login.example/?next=x"]) assert.equal(await redirect(to), to);
});

test("the app's cookies are kept to its origin, suit a frame, and cannot replace the relay's", async (t) => {
  const { visitor } = await visitApp(t, (_, response) => {
    response.setHeader("set-cookie", [
      "id=1; Domain=localhost; Path=/; SameSite=Strict; HttpOnly",
      "plain=a=b",
      `${visitor.cookie.split("=")[0]}=gone`,
    ]);
    response.setHeader("x-frame-options", "DENY");
    response.setHeader("content-security-policy", "frame-ancestors 'none'; img-src 'self'");
    response.end();
  });
  const inTab = (await visitor.fetch()).headers;
  assert.deepEqual(inTab["set-cookie"], ["id=1; Path=/; SameSite=Strict; HttpOnly", "plain=a=b"]);
  assert.equal(inTab["x-frame-options"], "DENY");
  const inFrame = (await visitor.fetch("/", { headers: { cookie: visitor.partitionedCookie } })).headers;
  const attributes = "Secure; SameSite=None; Partitioned";
  assert.deepEqual(inFrame["set-cookie"], [`id=1; Path=/; HttpOnly; ${attributes}`, `plain=a=b; ${attributes}`]);
  assert.deepEqual([inFrame["x-frame-options"], inFrame["content-security-policy"]], [undefined, "img-src 'self'"]);
});

test("headers that reach beyond the preview are dropped", async (t) => {
  const dropped = {
    "access-control-allow-origin": "*",
    "clear-site-data": '"cookies"',
    "strict-transport-security": "max-age=999",
    "x-accel-redirect": "/internal",
  };
  const { visitor } = await visitApp(t, (_, response) => response.writeHead(200, { ...dropped, etag: '"1"' }).end());
  const { headers } = await visitor.fetch();
  assert.deepEqual(
    Object.keys(dropped).filter((name) => name in headers),
    [],
  );
  assert.deepEqual([headers.etag, headers["cdn-cache-control"]], ['"1"', "no-store"]);
});

test("uploads and downloads arrive whole, with or without a length, several at once", async (t) => {
  const { visitor } = await visitApp(t, async (request, response) => response.end(await buffer(request)));
  const sizes = [1, 65_536, 3_000_001, 12 << 20];
  const ways = [{}, { "transfer-encoding": "chunked" }, { expect: "100-continue" }];
  const echo = async (size, headers) => {
    const body = randomBytes(size);
    assert.ok((await visitor.fetch("/", { method: "POST", body, headers })).body.equals(body), `${size} bytes`);
  };
  await Promise.all(sizes.flatMap((size) => ways.map((headers) => echo(size, headers))));
});

test("ranges, HEAD and 304 pass through", async (t) => {
  const { visitor } = await visitApp(t, ({ headers }, response) => {
    if (headers["if-none-match"]) return response.writeHead(304).end();
    if (headers.range === "bytes=2-4") return response.writeHead(206, { "content-range": "bytes 2-4/10" }).end("234");
    response.writeHead(200, { "content-length": 10 }).end("0123456789");
  });
  const part = await visitor.fetch("/", { headers: { range: "bytes=2-4" } });
  assert.deepEqual([part.status, part.headers["content-range"], part.text], [206, "bytes 2-4/10", "234"]);
  const head = await visitor.fetch("/", { method: "HEAD" });
  assert.deepEqual([head.headers["content-length"], head.text], ["10", ""]);
  assert.equal((await visitor.fetch("/", { headers: { "if-none-match": '"1"' } })).status, 304);
});

test("server-sent events arrive one by one, and leaving closes the app's connection", async (t) => {
  let events;
  const { app, visitor } = await visitApp(t, (_, response) => {
    events = response.writeHead(200, { "content-type": "text/event-stream" });
    events.flushHeaders();
  });
  const response = await visitor.stream("/events");
  for (const event of ["data: 1\n\n", "data: 2\n\n"]) {
    events.write(event);
    assert.equal(String(await once(response, "data")), event);
  }
  response.destroy();
  await waitFor(() => app.open() === 0);
});

test("a WebSocket carries both ways, with its subprotocol, and closes at both ends", async (t) => {
  const { app, visitor } = await visitApp(t);
  echoSockets(app);
  const socket = await visitor.socket("/hmr?token=1");
  assert.deepEqual(
    [app.requests[0].url, app.requests[0].headers.origin],
    ["/hmr?token=1", `http://localhost:${app.port}`],
  );
  for (const message of [Buffer.from("a"), randomBytes(5 << 20)]) {
    socket.send(message);
    assert.ok((await once(socket, "message"))[0].equals(message));
  }
  socket.terminate();
  await waitFor(() => app.open() === 0);
  const second = await visitor.socket();
  app.stop();
  await once(second, "close");
});

test("a server that listens only on ::1 is reached", async (t) => {
  const { visitor } = await visitApp(t, undefined, { host: "::1" });
  assert.equal((await visitor.fetch()).text, "hello");
});

test("connections to the app are reused, and all ports share one login", async (t) => {
  const [one, other] = [await visitApp(t), await visitApp(t)];
  await one.visitor.fetch();
  const logins = chain.sshd.logins();
  for (let count = 0; count < 20; count++) await Promise.all([one.visitor.fetch(), other.visitor.fetch()]);
  // A request can come in the moment before the last one's connection is given back.
  assert.ok(one.app.connections <= 3, `${one.app.connections} connections`);
  assert.equal(chain.sshd.logins(), logins);
});

test("when the app closes a reused connection, a GET is sent again and a POST is not", async (t) => {
  const used = new WeakSet();
  const { app, visitor } = await visitApp(t, ({ socket }, response) => {
    if (used.has(socket)) return socket.destroy();
    used.add(socket);
    response.end("hello");
  });
  for (let count = 0; count < 5; count++) assert.equal((await visitor.fetch()).text, "hello");
  assert.ok(app.requests.length > 5, "no connection was reused");
  const before = app.requests.length;
  await visitor.fetch("/", { method: "POST", body: "once" });
  assert.equal(app.requests.length, before + 1);
});

test("a body that ends with its connection arrives whole, and one that is cut short fails", async (t) => {
  const body = randomBytes(1 << 20);
  const old = await visitRawServer(t, (socket) =>
    socket.once("data", () => socket.end(Buffer.concat([Buffer.from("HTTP/1.0 200 OK\r\n\r\n"), body]))),
  );
  assert.ok((await old.fetch()).body.equals(body));
  let unfinished;
  const { visitor } = await visitApp(t, (_, response) => {
    unfinished = response;
    response.write("start");
  });
  const response = await visitor.stream("/");
  unfinished.destroy();
  await assert.rejects(buffer(response), { code: "ECONNRESET" });
});

test("an app can refuse an upload before it has read it", async (t) => {
  const { visitor } = await visitApp(t, (_, response) => response.writeHead(413).end("too large"));
  const request = visitor.request("/", { method: "POST" }).on("error", () => {});
  request.write("the start");
  const [response] = await once(request, "response");
  assert.deepEqual([response.statusCode, String(await buffer(response))], [413, "too large"]);
  request.destroy();
});

test("a browser that does not read holds back only its own response", async (t) => {
  let download;
  const { app, visitor } = await visitApp(t, ({ url }, response) => {
    if (url === "/large") download = flood(response);
    else response.end("hello");
  });
  const response = await visitor.stream("/large");
  const stalledAt = await stalled(download.written, async () => assert.equal((await visitor.fetch()).text, "hello"));
  assert.ok((await metric(chain.relay, "buffered_bytes")) <= 5 << 20);
  response.resume();
  await waitFor(() => download.written() > stalledAt);
  response.destroy();
  app.stop();
  await waitFor(async () => (await metric(chain.relay, "buffered_bytes")) < 64 << 10);
});

test("an app that does not read holds back only its own upload", async (t) => {
  const { app, visitor } = await visitApp(t, ({ method }, response) => method === "GET" && response.end("hello"));
  const request = visitor.request("/", { method: "POST" });
  const upload = flood(request);
  const stalledAt = await stalled(upload.written, async () => assert.equal((await visitor.fetch()).text, "hello"));
  app.requests.find(({ method }) => method === "POST").resume();
  await waitFor(() => upload.written() > stalledAt);
  request.destroy();
});

test("when nothing listens the page says so, and loads again until the app is there", async (t) => {
  const port = await freePort();
  const visitor = await chain.visit(port);
  const page = await visitor.fetch("/", { headers: { "sec-fetch-mode": "navigate" } });
  assert.deepEqual([page.status, page.problem, page.headers.refresh], [502, "not_listening", "2"]);
  assert.match(page.text, new RegExp(`Nothing listens on port ${port}`));
  assert.equal((await visitor.fetch("/", { method: "POST", body: "x" })).problem, "not_listening");
  await startApp(t, undefined, { port });
  assert.equal((await visitor.fetch()).text, "hello");
});

test("a server that does not speak HTTP, or sends too large a head, gets a page with the cause", async (t) => {
  const heads = ["SSH-2.0-OpenSSH\r\n", "", `HTTP/1.1 200 OK\r\nX: ${"x".repeat(300_000)}\r\n\r\n`];
  for (const head of heads) {
    const visitor = await visitRawServer(t, (socket) => socket.once("data", () => socket.end(head)));
    const { status, problem } = await visitor.fetch();
    assert.deepEqual([status, problem], [502, "bad_response"]);
  }
});

test("a request with too large a head does not reach the app", async (t) => {
  const { app, visitor } = await visitApp(t);
  const many = Object.fromEntries(Array.from({ length: 120 }, (_, index) => [`x-${index}`, "1"]));
  assert.equal((await visitor.fetch("/", { headers: many })).status, 431);
  const outcome = await visitor.fetch("/", { headers: { x: "x".repeat(200_000) } }).catch((error) => error);
  assert.ok(outcome.status === 431 || ["ECONNRESET", "EPIPE"].includes(outcome.code));
  assert.equal(app.connections, 0);
});
