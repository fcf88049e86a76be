/** What each of the core's operations gives. `src/operations.rs` has their arguments. */
import type { FileInfo, LineScan, ShellExecResult } from "@earendil-works/pi-durable/env";
import type { SaveResult } from "./env.js";
import type { HostKeyScan } from "./host-keys.js";
import type { KeptTerminal, TerminalForeground } from "./programs.js";

/** Those that give `undefined` may hand their content to a `Receiver` first. */
export interface Results {
  absolutePath: string;
  appendFile: undefined;
  canonicalPath: string;
  cleanup: undefined;
  createDir: undefined;
  createTempDir: string;
  createTempFile: string;
  exec: ShellExecResult;
  exists: boolean;
  fileInfo: FileInfo;
  flushFile: undefined;
  joinPath: string;
  listDir: { prefix: string };
  /** Whether the list is cut short. */
  listFiles: boolean;
  /** The absolute path, as for the next two. */
  openBinaryReader: string;
  openDirReader: string;
  openTextLineReader: string;
  readBinaryFile: undefined;
  readTextFile: undefined;
  readTextLines: undefined;
  remove: undefined;
  renameFile: undefined;
  saveFile: SaveResult;
  truncateFile: undefined;
  watch: undefined;
  writeFile: undefined;

  "reader.close": undefined;
  "reader.info": FileInfo;
  "reader.next": { prefix: string; done: boolean };
  "reader.read": undefined;
  "reader.readLine": undefined;
  "reader.scanLines": LineScan;

  /** The exit code, as for the next two. */
  attachTerminal: number;
  openProcess: number;
  openTerminal: number;
  listTerminals: KeptTerminal[];
  "program.closeStdin": undefined;
  "program.foreground": TerminalForeground | undefined;
  "program.resize": undefined;
  "program.write": undefined;

  /** JSON. */
  info: string;
  acceptHostKey: HostKeyScan;
  forgetHostKey: HostKeyScan;
  scanHostKey: HostKeyScan;
}

export type Name = keyof Results;
