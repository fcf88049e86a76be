/** What operations give, where that is part of the public API. It imports nothing of ours, so any file can use it. */
import type { FileInfo } from "@earendil-works/pi-durable/env";

export interface SaveResult {
  /** False if `ifUnchanged` no longer held. */
  saved: boolean;
  /** The file that is there now, if any. */
  info?: FileInfo;
  /** False if the file had to be written in place, so that a reader could see a part of it. Otherwise absent. */
  atomic?: boolean;
}

export interface HostKeyScan {
  /** For `acceptHostKey`. */
  lines: string[];
  /** To compare with the host's own, by another channel. */
  fingerprints: string[];
}

export interface ListeningPort {
  port: number;
  /** The address that it is bound to, such as `127.0.0.1`, `0.0.0.0` or `::`. */
  address: string;
  /** The process that listens, if the account may know. */
  pid?: number;
  name?: string;
}

export interface PreviewLink {
  /** It holds a secret. Append a path to land there, and not on `/`. */
  url: string;
  /** In milliseconds since 1970. */
  expiresAt: number;
}

export interface TerminalForeground {
  pid: number;
  name?: string;
}

export interface KeptTerminal {
  name: string;
  pid: number;
}
