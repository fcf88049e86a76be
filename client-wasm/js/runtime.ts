/** What the core borrows for one connection: a clock, randomness, deflate, a socket and a timer. No method may throw. */
import { deflate, inflate } from "./deflate.js";
import { type Failure, messageOf, shielded } from "./errors.js";
import { Core } from "./generated/core.js";
import type { ConnectionState, ConnectOptions, SocketLike } from "./options.js";
import { markRequest, unrefInNode } from "./quirks.js";
import { linkUrl } from "./url.js";

const OPEN = 1;
const NORMAL_CLOSURE = 1000;
/** How long `close` waits for its last message to leave. */
const FAREWELL_MS = 1000;
/** How many `await`s in a row prefetched data lasts for. Pi Durable's `read` tool needs well under a tenth of that. */
const PREFETCH_MICROTASKS = 1000;

interface Dial {
  socket?: SocketLike;
  closed?: Promise<void>;
  release?: () => void;
}

export interface Owner {
  stateChanged(status: ConnectionState["status"], reason: Failure | undefined): void;
  /** Trace context for the dial that begins. */
  trace(): [string, string][];
}

export class Runtime {
  readonly #options: ConnectOptions;
  readonly #owner: Owner;
  readonly #url: URL;
  /** Gone after `close`. */
  core: Core | undefined;
  /** Whether this is another worker request than the one whose socket and timers the core uses. */
  readonly isForeign = markRequest();
  #dial: Dial | undefined;
  #timer: { at: number; id: ReturnType<typeof setTimeout> } | undefined;
  readonly deflate = deflate;
  readonly inflate = inflate;
  readonly #wake = (): void => this.core?.wokeUp();

  /** Throws if the URL is of no use, or at the top level of a worker. */
  constructor(options: ConnectOptions, owner: Owner) {
    this.#options = options;
    this.#owner = owner;
    this.#url = linkUrl(options.url);
    const ticket = typeof options.resume === "string" ? options.resume : undefined;
    this.core = new Core(this, String(options.target), ticket, typeof options.token === "function");
    this.#listen("addEventListener");
  }

  async close(): Promise<void> {
    const { core } = this;
    const closed = this.#dial?.closed;
    this.core = undefined;
    this.#listen("removeEventListener");
    core?.close();
    // A callback may have called this, with the core still on the stack.
    await undefined;
    core?.free();
    if (!closed) return;
    let timer: ReturnType<typeof setTimeout> | undefined;
    await Promise.race([closed, new Promise((resolve) => (timer = setTimeout(resolve, FAREWELL_MS)))]);
    clearTimeout(timer);
  }

  #listen(method: "addEventListener" | "removeEventListener"): void {
    if (globalThis.navigator?.onLine !== undefined) globalThis[method]?.("online", this.#wake);
    globalThis.document?.[method]("visibilitychange", this.#wake);
  }

  now(): number {
    return performance.now();
  }

  fillRandom(bytes: Uint8Array): void {
    bytes.set(crypto.getRandomValues(new Uint8Array(bytes.length)));
  }

  parseUrl(url: string): URL | undefined {
    // Not `URL.canParse`: once optimised, that of Node 22 refuses some URLs with Latin-1 characters.
    try {
      return new URL(url);
    } catch {
      return undefined;
    }
  }

  async askToken(id: number): Promise<void> {
    const source = this.#options.token;
    let answer: { token: string; trace: [string, string][] } | Failure;
    try {
      const token = typeof source === "function" ? await source() : source;
      if (typeof token !== "string") throw new Error("it is not a string; `pi-env-relay token` prints one");
      answer = { token: token.trim(), trace: this.#owner.trace() };
    } catch (error) {
      answer = { code: "token_failed", message: `cannot get a token: ${messageOf(error)}` };
    }
    this.core?.tokenArrived(id, answer);
  }

  async dial(id: number, route: string): Promise<void> {
    const dial: Dial = {};
    this.#dial = dial;
    const url = new URL(this.#url);
    url.searchParams.set("route", route);
    try {
      dial.release = unrefInNode(route);
      const socket = this.#options.openSocket ? await this.#options.openSocket(url.href) : new WebSocket(url.href);
      dial.socket = socket;
      dial.closed = this.#attach(id, socket);
      if (this.#dial !== dial) socket.close();
      else if (socket.readyState === OPEN) this.core?.socketOpened(id);
    } catch (error) {
      this.#ended(id, error);
    }
  }

  #attach(id: number, socket: SocketLike): Promise<void> {
    socket.binaryType = "arraybuffer";
    socket.addEventListener("open", () => this.core?.socketOpened(id));
    socket.addEventListener("message", (event) => {
      const { data } = event as MessageEvent<ArrayBuffer | string>;
      this.core?.messageArrived(id, typeof data === "string" ? new TextEncoder().encode(data) : new Uint8Array(data));
    });
    // workerd holds back a socket that came from `fetch` until it is accepted, and refuses that for any other.
    if (this.#options.openSocket) shielded(() => (socket as { accept?(): void }).accept?.());
    return new Promise((resolve) => {
      for (const type of ["error", "close"] as const) {
        socket.addEventListener(type, (event) => {
          resolve();
          this.#ended(id, event);
        });
      }
    });
  }

  #ended(id: number, cause: unknown): void {
    const { protocol, host, pathname } = this.#url;
    const detail = messageOf(cause) && ` (${messageOf(cause)})`;
    const message =
      `cannot reach the relay at ${protocol}//${host}${pathname.slice(0, -"/link".length)}${detail}; ` +
      "check that it runs, that `url` is right, and that any proxy before it passes WebSockets";
    this.core?.socketEnded(id, { code: "unreachable", message });
  }

  send(message: Uint8Array): void {
    try {
      this.#dial?.socket?.send(message.slice());
    } catch {
      // The socket has closed. Its event, or else its silence, brings the next dial.
    }
  }

  hangUp(): void {
    const dial = this.#dial;
    this.#dial = undefined;
    shielded(() => dial?.release?.());
    shielded(() => dial?.socket?.close(NORMAL_CLOSURE));
  }

  log(text: string): void {
    shielded(() => this.#options.onLog?.(text));
  }

  stateChanged(status: ConnectionState["status"], reason: Failure | undefined): void {
    this.#owner.stateChanged(status, reason);
  }

  /**
   * Ends the life of prefetched data before the runtime's next task, which could bring news of a write. No hook for the
   * end of a task works everywhere: other tasks can run ahead of a timer, and workerd delivers a `MessageChannel`'s
   * message as a microtask, which is too early. A chain of microtasks always ends within its task.
   */
  async awaitTaskEnd(): Promise<void> {
    for (let turn = 0; turn < PREFETCH_MICROTASKS; turn++) await undefined;
    this.core?.taskEnds();
  }

  /** The deadline moves on with every message, and an early timer is harmless, so a running one is mostly left. */
  wakeAt(at: number | undefined): void {
    if (at !== undefined && this.#timer && this.#timer.at <= at) return;
    clearTimeout(this.#timer?.id);
    this.#timer = undefined;
    if (at === undefined) return;
    const fire = (): void => {
      this.#timer = undefined;
      this.core?.timerFired();
    };
    this.#timer = { at, id: setTimeout(fire, Math.max(1, Math.ceil(at - this.now()))) };
  }
}
