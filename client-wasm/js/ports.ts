/** The host's ports: listing them, raw connections to them, and preview links. */
import { orThrow } from "./caller.js";
import type { Connection } from "./connection.js";
import { OutputCallback } from "./output-callback.js";
import { inputOf } from "./programs.js";
import type { ListeningPort, PreviewLink } from "./result-types.js";

export interface OpenPortOptions {
  port: number;
  /** A promise that it returns holds back further data. */
  onData: (bytes: Uint8Array) => unknown;
  /** Aborting it closes the connection, also after it has opened. */
  signal?: AbortSignal | undefined;
}

export interface RemotePort {
  /**
   * Resolves once the server has ended its side and its data is delivered. Rejects with a `RemoteError`: `aborted`
   * after `close()`, `ECONNRESET`, `callback_error`, or a lost session's.
   */
  readonly closed: Promise<void>;
  /** Data keeps its order. Await it for back-pressure, or do not: it never rejects. */
  write(data: string | Uint8Array): Promise<void>;
  /** Ends this side behind all earlier writes, and goes on receiving. Never rejects. */
  end(): Promise<void>;
  /** Closes both ways at once, and drops what is still on its way. Never rejects. */
  close(): Promise<void>;
}

export interface ExposePortOptions {
  port: number;
  /** How long the link works, in seconds. By default 3600. */
  ttl?: number | undefined;
}

/** The TCP ports that listen on the host, sorted by number. */
export function listPorts(connection: Connection): Promise<ListeningPort[]> {
  return orThrow(connection.channel().start("listPorts", {}).settled);
}

/** A link that shows the web app on `port` in a browser. It needs the grant `preview`. */
export async function exposePort(connection: Connection, options: ExposePortOptions): Promise<PreviewLink> {
  return orThrow(connection.channel().start("exposePort", { port: options.port, ttl: options.ttl }).settled);
}

/** Connects to `port` on the host's loopback. Rejects with `ECONNREFUSED` if nothing listens. */
export function openPort(connection: Connection, options: OpenPortOptions): Promise<RemotePort> {
  return new Promise((resolve, reject) => {
    const channel = connection.channel();
    const callback = new OutputCallback(channel);
    const bytes = (bytes: Uint8Array): void => callback.run(opener, () => options.onData(bytes.slice()));
    let serverEnded: () => void;
    const notify = (news: number | "ended"): void => {
      if (news === "ended") {
        serverEnded();
      } else {
        const { write, closeStdin } = inputOf(connection, opener);
        resolve({ closed, write, end: closeStdin, close: stop });
      }
    };
    const { port, signal } = options;
    const { id: opener, settled, stop } = channel.start("openPort", { port }, { signal, receiver: { bytes, notify } });
    // The call itself settles later, when the last writes have reached the server.
    const closed = new Promise<void>((resolve, reject) => {
      serverEnded = resolve;
      orThrow(settled).catch((error: unknown) => reject(callback.thrown ?? error));
    });
    // Also marks the rejection as handled, for callers who never look at `closed`.
    closed.catch(reject);
  });
}
