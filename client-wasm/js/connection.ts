import { orThrow } from "./caller.js";
import { Channel } from "./channel.js";
import type { ConnectionState, ConnectionStats, ConnectOptions } from "./options.js";

/** The daemon's reply to `hello`. */
export interface HostInfo {
  protocol: number;
  version: string;
  pid: number;
  /** `linux`, `android`, `macos` or `windows`. */
  os: string;
  /** `x86_64` or `aarch64`. */
  arch: string;
  home: string;
  tmpdir: string;
  separator: string;
  cwd: string;
  driveCwds: Record<string, string>;
  features?: string[];
}

/** A session on one target of a relay. It outlives its sockets, and opens a new session after a lost one. */
export interface Connection extends AsyncDisposable {
  readonly state: ConnectionState;
  /** Returns a function that ends the subscription. */
  onStateChange(listener: (state: ConnectionState) => void): () => void;
  /** Opens the session if there is none. Rejects with a `RemoteError`. */
  info(signal?: AbortSignal): Promise<HostInfo>;
  stats(): ConnectionStats;
  /** For `resume`. It stays the same for a session, and is no use without a token. */
  ticket(): string | undefined;
  /** Ends the session with its commands and terminals, at once and for good. Never rejects. */
  close(): Promise<void>;
  /** @internal */
  readonly channel: () => Channel;
}

/** Returns at once, and dials on first use. */
export function connect(options: ConnectOptions): Connection {
  const channel = new Channel({ ...options });
  return {
    get state() {
      return channel.state;
    },
    onStateChange(listener) {
      channel.listeners.add(listener);
      return () => void channel.listeners.delete(listener);
    },
    info: async (signal) => JSON.parse(await orThrow(channel.start("info", {}, { signal }).settled)) as HostInfo,
    stats: () => channel.stats(),
    ticket: () => channel.ticket(),
    close: () => channel.close(),
    // Compilers that rewrite `await using` look for the registered symbol where the runtime has none.
    [(Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose")) as typeof Symbol.asyncDispose]: () => channel.close(),
    // A function, so that logging a connection does not show its token.
    channel: () => channel,
  } as Connection;
}

const NODE_NAMES = new Map([
  ["windows", "win32"],
  ["macos", "darwin"],
  ["x86_64", "x64"],
  ["aarch64", "arm64"],
  ["x86", "ia32"],
]);

/** What `process.platform` and `process.arch` would be on the host. */
export function nodePlatform({ os, arch }: Pick<HostInfo, "os" | "arch">): { platform: string; arch: string } {
  return { platform: NODE_NAMES.get(os) ?? os, arch: NODE_NAMES.get(arch) ?? arch };
}
