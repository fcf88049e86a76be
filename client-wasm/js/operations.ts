/** What each of the core's operations takes and gives. The types in `Core` are generated from `src/arguments.rs`. */
import type { FileInfo, LineScan, ShellExecResult } from "@earendil-works/pi-durable/env";
import type * as Core from "./generated/core.js";
import type {
  HostKeyScan,
  KeptTerminal,
  ListeningPort,
  PreviewLink,
  SaveResult,
  TerminalForeground,
} from "./result-types.js";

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
  /** JSON. */
  searchFiles: string;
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

  /** JSON, as for the other operations on jobs that give a string. */
  getJob: string;
  listJobs: string;
  startJob: { json: string; created: boolean };
  "job.closeStdin": undefined;
  "job.exec": string;
  "job.follow": string;
  "job.foreground": string;
  "job.kill": string;
  "job.remove": string;
  "job.resize": undefined;
  "job.stop": string;
  "job.wait": string;
  "job.write": undefined;

  exposePort: PreviewLink;
  listPorts: ListeningPort[];
  openPort: undefined;
  openStorage: undefined;

  /** JSON. */
  info: string;
  acceptHostKey: HostKeyScan;
  forgetHostKey: HostKeyScan;
  scanHostKey: HostKeyScan;
}

export type Name = keyof Results;

type None = Record<string, never>;
type OnPath<More = unknown> = Core.OnPath & { onPath: true } & More;
type OnOpened<More = unknown> = { opener: number } & More;
type OnJob<More = unknown> = Core.OnJob & { onJob: true } & More;
type With<Options> = { options: Options | undefined };

export interface Arguments {
  absolutePath: OnPath;
  appendFile: OnPath<Core.WithContent>;
  canonicalPath: OnPath;
  cleanup: Core.Cleanup;
  createDir: OnPath<With<Core.ChangeOptions>>;
  createTempDir: With<Core.TempOptions>;
  createTempFile: With<Core.TempOptions>;
  exec: Core.Exec;
  exists: OnPath;
  fileInfo: OnPath;
  flushFile: OnPath;
  joinPath: Core.JoinPath;
  listDir: OnPath;
  listFiles: OnPath<With<Core.ListOptions>>;
  openBinaryReader: OnPath<With<Core.ReaderOptions>>;
  openDirReader: OnPath;
  openTextLineReader: OnPath;
  readBinaryFile: OnPath;
  readTextFile: OnPath;
  readTextLines: OnPath<With<Core.LineOptions>>;
  remove: OnPath<With<Core.ChangeOptions>>;
  renameFile: OnPath<Core.Rename>;
  saveFile: OnPath<Core.WithContent & With<Core.SaveOptions>>;
  searchFiles: OnPath<With<Core.SearchOptions>>;
  truncateFile: OnPath<Core.Truncate>;
  watch: Core.Watch;
  writeFile: OnPath<Core.WithContent>;

  "reader.close": OnOpened;
  "reader.info": OnOpened;
  "reader.next": OnOpened<Core.NextPage>;
  "reader.read": OnOpened<Core.ReadRange>;
  "reader.readLine": OnOpened;
  "reader.scanLines": OnOpened<With<Core.ScanOptions>>;

  attachTerminal: Core.AttachTerminal;
  openProcess: Core.OpenProgram;
  openTerminal: Core.OpenProgram & With<Core.TerminalSize>;
  listTerminals: None;
  "program.closeStdin": OnOpened;
  "program.foreground": OnOpened;
  "program.resize": OnOpened<Core.TerminalSize>;
  "program.write": OnOpened<Core.WithContent>;

  openStorage: Core.OpenStorage;

  getJob: OnJob;
  listJobs: OnJob;
  startJob: OnJob<Core.StartJob>;
  "job.closeStdin": OnJob<Core.JobInput>;
  "job.exec": OnJob<Core.Exec & Core.ExecJob>;
  "job.follow": OnJob<Core.FollowJob>;
  "job.foreground": OnJob;
  "job.kill": OnJob<Core.KillJob>;
  "job.remove": OnJob;
  "job.resize": OnJob<Core.JobInput & Core.TerminalSize>;
  "job.stop": OnJob;
  "job.wait": OnJob;
  "job.write": OnJob<Core.JobInput & Core.WithContent>;

  exposePort: Core.OnPort;
  listPorts: None;
  openPort: Core.OnPort;

  info: None;
  acceptHostKey: Core.AcceptHostKey;
  forgetHostKey: None;
  scanHostKey: None;
}
