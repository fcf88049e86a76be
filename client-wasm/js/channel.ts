/** The inside of a connection: it makes the core on first use, starts calls in it, and keeps the state. */
import { Caller, type Receiver, type Settled } from "./caller.js";
import { type Failure, messageOf, RemoteError, shielded } from "./errors.js";
import type { Arguments, Name, Results } from "./operations.js";
import type { ConnectionState, ConnectionStats, ConnectOptions } from "./options.js";
import { FOREIGN_REQUEST } from "./quirks.js";
import { Runtime } from "./runtime.js";
import type { CallObserver } from "./telemetry.js";
import { loadWasm } from "./wasm.js";

const CLOSED: Failure = {
  code: "closed",
  message: "the connection is closed; call `connect` for a new one",
  lost: true,
};

export interface Extras {
  signal?: AbortSignal | undefined;
  receiver?: Receiver | undefined;
  observer?: CallObserver | undefined;
}

export interface Running<T> {
  /** Also names the reader or program that the call opens. */
  readonly id: number;
  readonly settled: Promise<Settled<T>>;
  /** From now on the call goes on whatever its signal does. */
  ignoreSignal(): void;
  /** Aborts the call, and waits for its end. */
  stop(): Promise<void>;
}

export class Channel {
  readonly options: ConnectOptions;
  readonly listeners = new Set<(state: ConnectionState) => void>();
  state: ConnectionState = { status: "idle" };
  #runtime: Runtime | undefined;
  #lastStats: ConnectionStats = { bytesSent: 0, bytesReceived: 0, reconnects: 0, pendingRequests: 0, memoryBytes: 0 };
  #closing: Promise<void> | undefined;
  #isClosed = false;
  #calls = 0;
  readonly #observed = new Set<{ observer: CallObserver | undefined }>();

  constructor(options: ConnectOptions) {
    this.options = options;
  }

  start<N extends Name>(
    name: N,
    args: Arguments[N],
    { signal, receiver = {}, observer }: Extras = {},
  ): Running<Results[N]> {
    const id = ++this.#calls;
    const abort = (): void => this.abort(id);
    const ignoreSignal = (): void => signal?.removeEventListener("abort", abort);
    const settled = new Promise<Settled<Results[N]>>((resolve) => {
      const caller = new Caller<Results[N]>(receiver, observer, (result) => {
        ignoreSignal();
        this.#observed.delete(caller);
        resolve(result);
      });
      const refuse = (error: unknown): void =>
        caller.fail(name.endsWith("exec") ? "spawn_error" : "unknown", this.#refusal(error));
      const begin = (): void => {
        const core = this.#isClosed ? undefined : this.#open().core;
        if (!core) throw new RemoteError(CLOSED);
        if (this.#runtime?.isForeign()) throw new RemoteError(FOREIGN_REQUEST);
        if (observer) this.#observe(caller);
        signal?.addEventListener("abort", abort);
        core.call(id, name, args, caller, signal?.aborted === true);
      };
      try {
        const loading = loadWasm();
        if (loading) loading.then(begin).catch(refuse);
        else begin();
      } catch (error) {
        refuse(error);
      }
    });
    const stop = async (): Promise<void> => {
      abort();
      if (!this.#runtime?.isForeign()) await settled;
    };
    return { id, settled, ignoreSignal, stop };
  }

  abort(id: number, callbackFailed = false): void {
    if (!this.#runtime?.isForeign()) this.#runtime?.core?.abort(id, callbackFailed);
  }

  hold(id: number, held: boolean): void {
    if (!this.#runtime?.isForeign()) this.#runtime?.core?.hold(id, held);
  }

  ticket(): string | undefined {
    return this.#runtime || this.#isClosed ? this.#runtime?.core?.ticket() : (this.options.resume ?? undefined);
  }

  stats(): ConnectionStats {
    return (this.#runtime?.core?.stats() as ConnectionStats | undefined) ?? { ...this.#lastStats };
  }

  close(): Promise<void> {
    // Another worker request cannot reach the socket, and would only break the calls of the one that can.
    if (this.#runtime?.isForeign()) return Promise.resolve();
    if (!this.#isClosed) {
      this.#isClosed = true;
      this.#lastStats = { ...this.stats(), pendingRequests: 0 };
      if (this.#runtime) this.#closing = this.#runtime.close();
      else this.#setState("closed", CLOSED);
    }
    return this.#closing ?? Promise.resolve();
  }

  #open(): Runtime {
    this.#runtime ??= new Runtime(this.options, {
      stateChanged: (status, reason) => this.#setState(status, reason),
      trace: () => Object.entries(this.#tell((observer) => observer.carrier()).find(Boolean) ?? {}),
    });
    return this.#runtime;
  }

  #refusal(error: unknown): Failure {
    const { code, message } =
      error instanceof RemoteError
        ? error
        : { code: "wasm_unavailable", message: `cannot load the WebAssembly module: ${messageOf(error)}` };
    const failure = { code, message, lost: true };
    if (!this.#runtime && !this.#isClosed) this.#setState("idle", failure);
    return failure;
  }

  #observe(caller: { observer: CallObserver | undefined }): void {
    this.#observed.add(caller);
    if (this.state.status.endsWith("connecting")) caller.observer?.carrier();
  }

  #tell<T>(news: (observer: CallObserver) => T): (T | undefined)[] {
    return [...this.#observed].map(({ observer }) => observer && news(observer));
  }

  #setState(status: ConnectionState["status"], reason: Failure | undefined): void {
    if (status === "connected" && this.state.status === "reconnecting") {
      shielded(() => this.#tell((observer) => observer.reconnected()));
    }
    const state = reason ? { status, reason: new RemoteError(reason) } : { status };
    this.state = state;
    for (const listener of [...this.listeners]) shielded(() => listener(state));
  }
}
