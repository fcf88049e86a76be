/** One call as the core sees it: where its output and its result go. No method may throw. */
import type { FileKind, Result } from "@earendil-works/pi-durable/env";
import { type Failure, RemoteError } from "./errors.js";
import type { CallObserver } from "./telemetry.js";

/** `code` is the one for Pi Durable's error class. */
export type Settled<T> = { ok: true; value: T } | { ok: false; code: string; error: RemoteError };

/** Takes what a call gives before its result. Bytes are a view of wasm memory, good only until the method returns. */
export interface Receiver<About = never, News = never> {
  expect?(bytes: number): void;
  bytes?(bytes: Uint8Array, about: About): void;
  entry?(name: string, kind: FileKind, size: number, mtimeMs: number): void;
  notify?(news: News): void;
}

export class Caller<T> {
  readonly #receiver: Receiver;
  readonly #settle: (settled: Settled<T>) => void;
  observer: CallObserver | undefined;

  constructor(receiver: Receiver, observer: CallObserver | undefined, settle: (settled: Settled<T>) => void) {
    this.#receiver = receiver;
    this.observer = observer;
    this.#settle = settle;
  }

  measured(bytesSent: number, bytesReceived: number, roundTrips: number): void {
    const { observer } = this;
    this.observer = undefined;
    attempt(() => observer?.measured(bytesSent, bytesReceived, roundTrips));
  }

  succeed(value: T): void {
    this.#settle({ ok: true, value });
  }

  fail(code: string, failure: Failure): void {
    this.#settle({ ok: false, code, error: new RemoteError(failure) });
  }

  expect(bytes: number): boolean {
    return attempt(() => this.#receiver.expect?.(bytes));
  }

  bytes(bytes: Uint8Array, about: never): boolean {
    return attempt(() => this.#receiver.bytes?.(bytes, about));
  }

  entry(name: string, kind: FileKind, size: number, mtimeMs: number): void {
    this.#receiver.entry?.(name, kind, size, mtimeMs);
  }

  /** A copy of content that the call needs after its result, or `undefined` if none can be made. */
  copy(content: Uint8Array): Uint8Array | undefined {
    try {
      return new Uint8Array(content);
    } catch {
      return undefined;
    }
  }

  notify(news: never): void {
    attempt(() => this.#receiver.notify?.(news));
  }
}

function attempt(step: () => void): boolean {
  try {
    step();
    return true;
  } catch {
    return false;
  }
}

/** The value, or a rejection with the `RemoteError`. */
export async function orThrow<T>(result: Promise<Result<T, RemoteError>>): Promise<T> {
  const settled = await result;
  if (settled.ok) return settled.value;
  throw settled.error;
}
