// A bare client written from docs/link.md, which can also say what the package never would.
import { randomBytes } from "node:crypto";
import { inflateRawSync } from "node:zlib";
import WebSocket from "ws";
import { waitFor } from "../support/wait.mjs";

export const [REQUEST, RESULT, ERROR, EVENT, CANCEL] = [1, 2, 3, 4, 5];
const [PLAIN, DEFLATED, PING, PONG] = [0, 1, 2, 3];
const FIRST_WINDOW = 256 * 1024;

export const newId = () => randomBytes(16).toString("hex");
const soon = (condition, what) => waitFor(condition, what, { intervalMs: 2 });

function frame(type, id, json, payload = "") {
  const text = Buffer.from(JSON.stringify(json));
  const head = Buffer.alloc(13);
  head.writeUInt32BE(9 + text.length + Buffer.byteLength(payload));
  head[4] = type;
  head.writeUInt32BE(id, 5);
  head.writeUInt32BE(text.length, 9);
  return Buffer.concat([head, text, Buffer.from(payload)]);
}

/** An open WebSocket to the link, whose control messages collect in `controls`. `options` are those of `ws`. */
export async function dial(url, { route = newId(), onSegment, ...options } = {}) {
  const socket = new WebSocket(`${url}/link?route=${route}`, options);
  socket.controls = [];
  socket.on("message", (data) => (data[0] === 0x7b ? socket.controls.push(JSON.parse(data)) : onSegment?.(data)));
  socket.on("close", (code) => Object.assign(socket, { closeCode: code }));
  /** The first control message with one of these names. */
  socket.next = (...names) =>
    soon(
      () => {
        const found = socket.controls.find((control) => names.some((name) => name in control));
        if (found || !socket.closeCode) return found;
        throw new Error(`the socket closed (${socket.closeCode}) after ${JSON.stringify(socket.controls)}`);
      },
      () => `${names} after ${JSON.stringify(socket.controls)}`,
    );
  socket.gone = () => soon(() => socket.closeCode, "the socket to close");
  await new Promise((resolve, reject) => socket.once("open", resolve).on("error", reject));
  return socket;
}

/** One owner of one session. With `window: 0` it takes no more than the first 256 KiB. */
export class Link {
  owner = newId();
  dials = 0;
  nextId = 1;
  received = 0;
  sent = 0;
  frames = [];
  #rest = Buffer.alloc(0);

  constructor(url, token, { target = "local", session = newId(), window = 64 << 20, socketOptions } = {}) {
    Object.assign(this, { url, token, target, session, window, socketOptions });
  }

  /** A link whose session runs. */
  static async open(...args) {
    const link = new Link(...args);
    const answer = await link.dial();
    if (!answer.opened) throw new Error(`refused: ${JSON.stringify(answer)}`);
    return link;
  }

  /** Sends an opening message, with `fields` laid over it, on a new socket. */
  async knock(fields) {
    const { token, target, session, owner, received } = this;
    const mode = this.dials === 0 ? "new" : "resume";
    const open = { version: 1, token, target, session, owner, dial: ++this.dials, mode, received, ...fields };
    const onSegment = (data) => this.socket === socket && this.#onSegment(data);
    const socket = await dial(this.url, { ...this.socketOptions, route: session, onSegment });
    this.socket = socket;
    socket.send(JSON.stringify({ open }));
  }

  /** Gives `{opened}` or `{closed}`. */
  async dial(fields) {
    await this.knock(fields);
    const answer = await this.socket.next("opened", "closed");
    if (answer.opened) {
      this.hello = answer.opened.hello;
      this.nextId = Math.max(this.nextId, answer.opened.firstRequestId);
    }
    return answer;
  }

  segment(kind, data = Buffer.alloc(0)) {
    const head = Buffer.alloc(25);
    head[0] = kind;
    head.writeBigUInt64BE(BigInt(this.sent), 1);
    head.writeBigUInt64BE(BigInt(this.received), 9);
    head.writeBigUInt64BE(BigInt(this.window ? this.received + this.window : FIRST_WINDOW), 17);
    this.socket.send(Buffer.concat([head, data]));
  }

  /** Appends to the stream, whatever the relay's window. */
  write(bytes) {
    for (let at = 0; at < bytes.length; at += FIRST_WINDOW) {
      const piece = bytes.subarray(at, at + FIRST_WINDOW);
      this.segment(PLAIN, piece);
      this.sent += piece.length;
    }
  }

  /** Sends a request and gives its id. */
  start(json, payload) {
    this.write(frame(REQUEST, this.nextId, json, payload));
    return this.nextId++;
  }

  cancel(id) {
    this.write(frame(CANCEL, id, {}));
  }

  reply(id) {
    const find = () => this.frames.find((found) => found.id === id && found.type !== EVENT);
    return soon(find, () => `reply ${id}; the relay said ${JSON.stringify(this.socket.controls)}`);
  }

  call(json, payload) {
    return this.reply(this.start(json, payload));
  }

  /** Starts a shell command, and gives its id. */
  exec(command, fields) {
    return this.start({ op: "exec", command, cwd: "/", ...fields });
  }

  output(id) {
    const events = this.frames.filter((found) => found.id === id && found.type === EVENT);
    return Buffer.concat(events.map((event) => event.payload)).toString();
  }

  sees(id, pattern) {
    return soon(
      () => this.output(id).match(pattern),
      () => `${pattern} in ${this.output(id).slice(-200)}`,
    );
  }

  async works() {
    return (await this.call({ op: "hello", protocol: 1 })).type === RESULT;
  }

  async closed() {
    return (await this.socket.next("closed")).closed;
  }

  cut() {
    this.socket.terminate();
    this.socket = undefined;
  }

  async close() {
    this.socket.send(JSON.stringify({ close: {} }));
    await this.socket.gone();
  }

  #onSegment(message) {
    const data = message[0] === DEFLATED ? inflateRawSync(message.subarray(25)) : message.subarray(25);
    const offset = Number(message.readBigUInt64BE(1));
    if (offset !== this.received) throw new Error(`a segment starts at ${offset}, not ${this.received}`);
    this.received += data.length;
    if (message[0] === PING) this.segment(PONG);
    else if (data.length >= 1024) this.segment(PLAIN);
    let rest = Buffer.concat([this.#rest, data]);
    while (rest.length >= 4 && rest.length >= 4 + rest.readUInt32BE()) {
      const [end, jsonEnd] = [4 + rest.readUInt32BE(), 13 + rest.readUInt32BE(9)];
      const json = JSON.parse(rest.subarray(13, jsonEnd));
      this.frames.push({ type: rest[4], id: rest.readUInt32BE(5), json, payload: rest.subarray(jsonEnd, end) });
      rest = rest.subarray(end);
    }
    this.#rest = rest;
  }
}

/** The `{code, message}` with which the relay refuses a new session. */
export async function refusal(url, token, options, fields) {
  const link = new Link(url, token, options);
  const answer = await link.dial(fields);
  if (answer.opened) await link.close();
  return answer.closed ?? { code: "accepted", message: "" };
}
