/** What a connection is given, and what it tells. */
import type { RemoteError } from "./errors.js";

export interface ConnectOptions {
  /** The relay's base URL: `wss://`, `https://`, `ws://` or `http://`, with any path prefix. */
  url: string | URL;
  /** A token, or a function that is asked for one on every dial and before the last one expires. */
  token: string | (() => string | Promise<string>);
  /** A target in the relay's config. */
  target: string;
  /** A `ticket()` of an earlier connection, whose kept terminals this one takes over. A stale one is harmless. */
  resume?: string | null | undefined;
  /** Supplies the socket for a `ws:` or `wss:` URL, as from a worker's service binding. */
  openSocket?: ((url: string) => SocketLike | Promise<SocketLike>) | undefined;
  /** Takes upload progress, warnings about the host, and the daemon's stderr. */
  onLog?: ((text: string) => void) | undefined;
}

/** The part of a WebSocket that a connection uses. */
export interface SocketLike {
  binaryType?: string;
  readonly readyState: number;
  send(message: Uint8Array<ArrayBuffer>): void;
  close(code?: number): void;
  addEventListener(type: "open" | "message" | "error" | "close", listener: (event: object) => void): void;
}

export interface ConnectionState {
  /** `idle` has no session, and the next call opens one. `closed` is for good. */
  readonly status: "idle" | "connecting" | "connected" | "reconnecting" | "closed";
  /** The failure that led here. */
  readonly reason?: RemoteError;
}

export interface ConnectionStats {
  /** Of the last ping to the relay. */
  roundTripMs?: number;
  /** On the wire, compressed. */
  bytesSent: number;
  bytesReceived: number;
  reconnects: number;
  /** Requests in flight, including those of watchers, terminals and processes. */
  pendingRequests: number;
  /** Of the wasm module, which all connections share. */
  memoryBytes: number;
}
