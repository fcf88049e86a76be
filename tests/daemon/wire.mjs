// A daemon on raw frames. It shares no code with the product, so a wire name cannot drift in both halves at once.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { removeDir, tempDir } from "../support/folders.mjs";
import { DAEMON } from "../support/paths.mjs";
import { waitFor } from "../support/wait.mjs";

export const TOKEN = "0123456789abcdef0123456789abcdef";
export const [REQUEST, RESULT, ERROR, EVENT, CANCEL, PING] = [1, 2, 3, 4, 5, 6];
export const MIB = 1024 * 1024;

/** `json` is an object, or the text to send as it is. */
export function frame(type, id, json, payload = "") {
  const text = Buffer.from(typeof json === "string" ? json : JSON.stringify(json));
  const head = Buffer.alloc(13);
  head.writeUInt32BE(9 + text.length + Buffer.byteLength(payload), 0);
  head.writeUInt8(type, 4);
  head.writeUInt32BE(id, 5);
  head.writeUInt32BE(text.length, 9);
  return Buffer.concat([head, text, Buffer.from(payload)]);
}

/**
 * Starts a daemon with a folder of its own, `dir`, and ends it after the test `t`.
 * `wrap` goes before the command and must exec it; `pings: false` keeps the client silent.
 */
export function startDaemon(t, { env = {}, wrap = () => [], pings = true } = {}) {
  const dir = tempDir("daemon");
  const [program, ...args] = [...wrap(dir), DAEMON, "serve", "--token", TOKEN];
  const child = spawn(program, args, {
    cwd: dir,
    env: { ...process.env, HOME: dir, TMPDIR: dir, XDG_CONFIG_HOME: undefined, PI_ENV_FEATURES: undefined, ...env },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const daemon = new Daemon(child, dir);
  const timer = pings ? setInterval(() => daemon.send(frame(PING, 0, {})), 5000) : undefined;
  t.after(async () => {
    clearInterval(timer);
    child.kill("SIGTERM");
    child.stdout.resume();
    await daemon.exited;
    removeDir(dir);
  });
  return daemon;
}

class Daemon {
  /** The head of every frame received, in order. */
  log = [];
  syncLine;
  #calls = new Map();
  #lastId = 0;
  #chunks = [];
  #held = 0;
  #needed = `PI-ENV ${TOKEN}\n`.length;

  constructor(child, dir) {
    this.child = child;
    this.dir = dir;
    this.exited = once(child, "close").then(([code, signal]) => code ?? signal);
    this.exited.then((status) => {
      for (const call of this.#calls.values()) call.end({ type: ERROR, json: { code: `daemon ended: ${status}` } });
    });
    child.stdin.on("error", () => {});
    child.stdout.on("data", (chunk) => this.#receive(chunk));
  }

  send(bytes) {
    this.child.stdin.write(bytes);
  }

  /** Sends a request. Gives its `id`, its `events` so far, `output()` and the promise `reply`. */
  start(json, payload) {
    const call = { id: ++this.#lastId, events: [] };
    call.reply = new Promise((resolve) => {
      call.end = resolve;
    });
    call.bytes = (stream) =>
      Buffer.concat(call.events.filter((event) => !stream || event.stream === stream).map((event) => event.payload));
    call.output = (stream) => call.bytes(stream).toString();
    call.waitForOutput = (pattern) =>
      waitFor(
        () => call.output().match(pattern),
        () => `${pattern} in ${JSON.stringify(call.output().slice(-500))}`,
      );
    call.cancel = (how = {}) => this.send(frame(CANCEL, call.id, how));
    call.result = async () => expect(await call.reply, RESULT).json;
    call.error = async () => expect(await call.reply, ERROR).json;
    this.#calls.set(call.id, call);
    this.send(frame(REQUEST, call.id, json, payload));
    return call;
  }

  result(json, payload) {
    return this.start(json, payload).result();
  }

  error(json, payload) {
    return this.start(json, payload).error();
  }

  async code(json, payload) {
    return (await this.error(json, payload)).code;
  }

  async payload(json) {
    return expect(await this.start(json).reply, RESULT).payload;
  }

  /** Starts an `exec` in `dir`. */
  exec(command, more = {}) {
    return this.start({ op: "exec", command, cwd: this.dir, ...more });
  }

  /** Starts a `pty` or a `process` in `dir`, and waits for `started`. */
  async open(json) {
    const call = this.start({ cwd: this.dir, ...json });
    await waitFor(() => call.events.length > 0, "the program's start");
    assert.equal(call.events[0].kind, "started");
    call.pid = call.events[0].pid;
    return call;
  }

  /** A number from /proc/PID/status, such as `Threads` or `VmHWM` (in KiB). */
  status(name) {
    return Number(readFileSync(`/proc/${this.child.pid}/status`, "utf8").match(`${name}:\\s*(\\d+)`)[1]);
  }

  descriptors() {
    return readdirSync(`/proc/${this.child.pid}/fd`).length;
  }

  #receive(chunk) {
    this.#chunks.push(chunk);
    this.#held += chunk.length;
    if (this.#held < this.#needed) return;
    let bytes = Buffer.concat(this.#chunks);
    if (this.syncLine === undefined) {
      this.syncLine = bytes.toString("latin1", 0, this.#needed);
      bytes = bytes.subarray(this.#needed);
    }
    for (;;) {
      this.#needed = bytes.length < 4 ? 4 : 4 + bytes.readUInt32BE(0);
      assert.ok(this.#needed <= 4 + 16 * MIB, "a frame within the limit");
      if (bytes.length < this.#needed) break;
      this.#handle(bytes.subarray(0, this.#needed));
      bytes = bytes.subarray(this.#needed);
    }
    this.#chunks = [bytes];
    this.#held = bytes.length;
  }

  #handle(bytes) {
    const [type, id, jsonEnd] = [bytes[4], bytes.readUInt32BE(5), 13 + bytes.readUInt32BE(9)];
    const [json, payload] = [JSON.parse(bytes.toString("utf8", 13, jsonEnd)), bytes.subarray(jsonEnd)];
    this.log.push({ type, id, hex: bytes.toString("hex", 0, 32) });
    const call = this.#calls.get(id);
    if (type === EVENT) call.events.push({ ...json, payload });
    if (type !== RESULT && type !== ERROR) return;
    this.#calls.delete(id);
    call?.end({ type, json, payload });
  }
}

function expect(reply, type) {
  assert.equal(reply.type, type, JSON.stringify(reply.json).slice(0, 500));
  return reply;
}

/** Whether a process runs. A zombie does not: nobody may be there to reap an orphan. */
export function isRunning(pid) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export function waitForEnd(pids) {
  return waitFor(() => !pids.some(isRunning), `the end of processes ${pids}`);
}

/** A `wrap` that runs shell text before the daemon, as root of new user and mount namespaces. */
export function inNamespace(script) {
  return (dir) => ["unshare", "-Urm", "sh", "-ec", `${script(dir)}; exec "$@"`, "sh"];
}

/** A `wrap` for a daemon to which permissions apply, whoever runs the tests. */
export function withoutPrivileges() {
  return ["unshare", "-U", "--map-user=1000", "--map-group=1000"];
}
