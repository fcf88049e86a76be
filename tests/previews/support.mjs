// A chain whose relay has previews, apps for it to show, and a visitor that does what a browser does with a link.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { buffer } from "node:stream/consumers";
import { exposePort } from "pi-env-web";
import WebSocket, { WebSocketServer } from "ws";
import { freePort, startChain } from "../support/index.mjs";

export const GRANTS = "read,write,exec,preview";

/** Chromium's flag for the names of previews. As in all tests, no other name resolves. */
export const RESOLVE_PREVIEWS = "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

/** Every name stands for loopback, and none is looked up. */
export const lookup = (_name, { all }, done) =>
  all ? done(null, [{ address: "127.0.0.1", family: 4 }]) : done(null, "127.0.0.1", 4);

/** `previewUrl` may have `PORT` for the relay's port. The other options are those of `startChain`. */
export async function startPreviews({
  previewUrl = "http://*.localhost:PORT",
  settings,
  socketOptions,
  ...options
} = {}) {
  const port = await freePort();
  const own = { listen: `127.0.0.1:${port}`, preview_url: previewUrl.replace("PORT", port), ...settings };
  const chain = await startChain({ ...options, relay: { ...options.relay, settings: own } });
  chain.token = await chain.relay.token({ target: chain.target, allow: GRANTS });
  chain.connection = chain.connect(socketOptions && { openSocket: (url) => new WebSocket(url, socketOptions) });
  chain.linkTo = async (port) => (await exposePort(chain.connection, { port })).url;
  /** A visitor who has opened a new link to `port`. */
  chain.visit = async (port, linkOptions, connection = chain.connection) =>
    Visitor.open((await exposePort(connection, { port, ...linkOptions })).url);
  return chain;
}

/** An HTTP server on the host, which in these tests is this machine. It stops with the test `t`. */
export async function startApp(
  t,
  handle = (_, response) => response.end("hello"),
  { host = "127.0.0.1", port = 0 } = {},
) {
  const sockets = new Set();
  const app = { requests: [], connections: 0, open: () => sockets.size };
  app.server = http.createServer((request, response) => {
    app.requests.push(request);
    handle(request, response);
  });
  app.server.on("connection", (socket) => {
    app.connections++;
    sockets.add(socket.on("close", () => sockets.delete(socket)));
  });
  await once(app.server.listen(port, host), "listening");
  app.port = app.server.address().port;
  app.stop = () => {
    app.server.close();
    for (const socket of sockets) socket.destroy();
  };
  t.after(app.stop);
  return app;
}

/** Sends requests to one preview origin, with the cookie that its link was traded for. */
export class Visitor {
  /** `options` are added to every request, such as the `ca` of a certificate. */
  constructor(link, options) {
    const url = new URL(link);
    Object.assign(this, { link, options, origin: url.origin, openPath: url.pathname, secret: url.hash.slice(1) });
  }

  static async open(link, options) {
    const visitor = new Visitor(link, options);
    const response = await visitor.redeem();
    assert.equal(response.status, 204, response.text);
    return visitor;
  }

  /** Does what the script of the link's page does. */
  async redeem(secret = this.secret) {
    const response = await this.fetch(this.openPath, { method: "POST", body: secret });
    this.setCookies = response.headers["set-cookie"] ?? [];
    [this.cookie, this.partitionedCookie] = this.setCookies.map((line) => line.split(";")[0]);
    return response;
  }

  #options({ headers, ...rest }) {
    return { lookup, ...this.options, ...rest, headers: { ...(this.cookie && { cookie: this.cookie }), ...headers } };
  }

  /** A request whose body is still to be written. */
  request(path, options = {}) {
    const { request } = this.origin.startsWith("https") ? https : http;
    const headers = { host: new URL(this.origin).host, ...options.headers };
    return request(this.origin, { agent: false, path, ...this.#options({ ...options, headers }) });
  }

  /** The response, as a stream. */
  async stream(path, { body, ...options } = {}) {
    const [response] = await once(this.request(path, options).end(body), "response");
    return response;
  }

  /** The whole response. `problem` is the code of one of the relay's own pages. */
  async fetch(path = "/", options) {
    const response = await this.stream(path, options);
    const { statusCode: status, headers } = response;
    const body = await buffer(response);
    return { status, headers, body, text: String(body), problem: headers["pi-env-preview-error"] };
  }

  async socket(path = "/", options = {}) {
    // `ws` takes the port only from the URL.
    const url = new URL(this.origin + path);
    const headers = { host: url.host, ...options.headers };
    url.port = this.options?.port ?? url.port;
    const socket = new WebSocket(url, this.#options({ origin: this.origin, ...options, headers }));
    await once(socket, "open");
    return socket;
  }
}

/** Lets `app` take WebSockets, which echo. */
export function echoSockets(app) {
  const server = new WebSocketServer({ server: app.server });
  server.on("connection", (socket, request) => {
    app.requests.push(request);
    socket.on("message", (data, binary) => socket.send(data, { binary }));
  });
}

/** Writes to `stream` for as long as it takes data. `written()` is the total so far. */
export function flood(stream) {
  const piece = Buffer.alloc(64 << 10, "x");
  let written = 0;
  const fill = () => {
    do written += piece.length;
    while (stream.write(piece));
  };
  stream.on("drain", fill).on("error", () => {});
  fill();
  return { written: () => written };
}

/** Waits until `count()` has stayed the same across several calls of `roundTrip`, and gives it. */
export async function stalled(count, roundTrip) {
  for (let last = -1, same = 0; ; last = count()) {
    await roundTrip();
    same = count() === last ? same + 1 : 0;
    if (same === 25) return last;
    assert.ok(count() < 256 << 20, "nothing pushes back");
  }
}
