import type {
  BinaryReader,
  DirReader,
  ExecutionEnv,
  ExecutionError,
  FileChange,
  FileError,
  FileInfo,
  FileKind,
  FileListEntry,
  FileListing,
  FileWatcher,
  ListFilesOptions,
  Result,
  ShellExecOptions,
  ShellExecResult,
  TextLineReader,
  WatchTarget,
} from "@earendil-works/pi-durable/env";
import type { Receiver } from "./caller.js";
import type { Channel } from "./channel.js";
import type { Connection } from "./connection.js";
import { ByteCollector, decode, EntryCollector, encode, variables } from "./content.js";
import { type CallContext, toContext } from "./context.js";
import { exec } from "./exec.js";
import { fileCall, same } from "./file-call.js";
import { JOB_ACCESS, type JobAccess } from "./job-exec.js";
import type { DescribedJob } from "./job-types.js";
import { getJob } from "./jobs.js";
import type { Arguments, Results } from "./operations.js";
import { binaryReader, dirReader, type Opened, textLineReader } from "./readers.js";
import type { SaveResult } from "./result-types.js";
import type { Operation } from "./telemetry.js";
import { watch } from "./watcher.js";

export interface RemoteExecutionEnvOptions {
  connection: Connection;
  /** The file namespace: give every env on one host the same id. */
  id: string;
  /** May be `~` or relative to the remote home. */
  cwd: string;
  shellPath?: string | undefined;
  shellEnv?: Readonly<Record<string, string | undefined>> | undefined;
  watch?: { mode?: "native" | "polling"; pollIntervalMs?: number; maxDirectories?: number } | undefined;
}

export interface SaveOptions {
  /** Save only if the file is still this one, from a reader's `info()` or the last save; with `null`, only if it is absent. */
  ifUnchanged?: FileInfo | null | undefined;
  /** Told how many bytes the host has so far. */
  onProgress?: ((sentBytes: number) => void) | undefined;
}

type FileResult<T> = Promise<Result<T, FileError>>;

let envs = 0;

/** Pi Durable's `ExecutionEnv` on a connection's host, with the results that `NodeExecutionEnv` would give there. */
export class RemoteExecutionEnv implements ExecutionEnv {
  readonly id: string;
  cwd: string;
  readonly #channel: Channel;
  readonly #options: RemoteExecutionEnvOptions;
  /** Tells this env's commands from those of others on the connection. */
  readonly #owner = ++envs;

  /** @internal It is a field, so that it also works through a proxy or an object that inherits from this env. */
  readonly [JOB_ACCESS]: JobAccess = {
    exec: async ({ name, mayStart, onFound }, command, options, context) => {
      const args = { ...this.#execArguments(command, options), onJob: true, name, mayStart } as const;
      const result = await exec(this.#channel, "job.exec", args, options?.onOutput, context, onFound);
      return result.ok ? { ok: true, value: JSON.parse(result.value) as DescribedJob } : result;
    },
    getJob: (name, context) => getJob(this.#options.connection, name, context),
  };

  constructor(options: RemoteExecutionEnvOptions) {
    this.id = options.id;
    this.cwd = options.cwd;
    this.#channel = options.connection.channel();
    this.#options = { ...options };
  }

  absolutePath(path: string, context?: CallContext): FileResult<string> {
    return this.#onPath("absolutePath", { path }, context, same);
  }

  joinPath(parts: string[], context?: CallContext): FileResult<string> {
    return fileCall(this.#channel, "joinPath", context, { args: { parts }, finish: same });
  }

  canonicalPath(path: string, context?: CallContext): FileResult<string> {
    return this.#onPath("canonicalPath", { path }, context, same);
  }

  exists(path: string, context?: CallContext): FileResult<boolean> {
    return this.#onPath("exists", { path }, context, same);
  }

  fileInfo(path: string, context?: CallContext): FileResult<FileInfo> {
    return this.#onPath("fileInfo", { path }, context, same);
  }

  readTextFile(path: string, context?: CallContext): FileResult<string> {
    const content = new ByteCollector();
    return this.#onPath("readTextFile", { path }, context, () => decode(content.finish()), content);
  }

  readBinaryFile(path: string, context?: CallContext): FileResult<Uint8Array> {
    const content = new ByteCollector();
    return this.#onPath("readBinaryFile", { path }, context, () => content.finish(), content);
  }

  readTextLines(path: string, options?: { maxLines?: number }, context?: CallContext): FileResult<string[]> {
    const lines: string[] = [];
    return this.#onPath("readTextLines", { path, options }, context, () => lines, {
      bytes: (line) => void lines.push(decode(line)),
    });
  }

  openTextLineReader(path: string, context?: CallContext): FileResult<TextLineReader> {
    return this.#open("openTextLineReader", { path }, context, textLineReader);
  }

  openBinaryReader(path: string, options?: { noFollow?: boolean }, context?: CallContext): FileResult<BinaryReader> {
    return this.#open("openBinaryReader", { path, options }, context, binaryReader);
  }

  openDirReader(path: string, context?: CallContext): FileResult<DirReader> {
    return this.#open("openDirReader", { path }, context, dirReader);
  }

  /** `onInvalidName` is told of each entry that is left out because its name is not UTF-8. */
  listDir(path: string, context?: CallContext, onInvalidName?: (name: string) => void): FileResult<FileInfo[]> {
    const entries = Object.assign(new EntryCollector(), onInvalidName && { notify: onInvalidName });
    return this.#onPath("listDir", { path }, context, ({ prefix }) => entries.finish(prefix), entries);
  }

  listFiles(path: string, options?: ListFilesOptions, context?: CallContext): FileResult<FileListing> {
    const entries: FileListEntry[] = [];
    const bytes = (path: Uint8Array, kind: FileKind): void => void entries.push({ path: decode(path), kind });
    return this.#onPath("listFiles", { path, options }, context, (truncated) => ({ entries, truncated }), { bytes });
  }

  writeFile(path: string, content: string | Uint8Array, context?: CallContext): FileResult<void> {
    return this.#onPath("writeFile", { path, content: encode(content) }, context, same);
  }

  appendFile(path: string, content: string | Uint8Array, context?: CallContext): FileResult<void> {
    return this.#onPath("appendFile", { path, content: encode(content) }, context, same);
  }

  /** Replaces the file's content wholly or not at all, and keeps who can use it and every link to it. */
  saveFile(
    path: string,
    content: string | Uint8Array,
    options?: SaveOptions,
    context?: CallContext,
  ): FileResult<SaveResult> {
    const notify = (sentBytes: number): void => options?.onProgress?.(sentBytes);
    return this.#onPath("saveFile", { path, content: encode(content), options }, context, same, { notify });
  }

  truncateFile(path: string, size: number, context?: CallContext): FileResult<void> {
    return this.#onPath("truncateFile", { path, size }, context, same);
  }

  flushFile(path: string, context?: CallContext): FileResult<void> {
    return this.#onPath("flushFile", { path }, context, same);
  }

  renameFile(sourcePath: string, destinationPath: string, context?: CallContext): FileResult<void> {
    return this.#onPath("renameFile", { path: sourcePath, to: destinationPath }, context, same);
  }

  createDir(path: string, options?: { recursive?: boolean }, context?: CallContext): FileResult<void> {
    return this.#onPath("createDir", { path, options }, context, same);
  }

  remove(path: string, options?: { recursive?: boolean; force?: boolean }, context?: CallContext): FileResult<void> {
    return this.#onPath("remove", { path, options }, context, same);
  }

  createTempDir(prefix?: string, context?: CallContext): FileResult<string> {
    return fileCall(this.#channel, "createTempDir", context, { args: { options: { prefix } }, finish: same });
  }

  createTempFile(options?: { prefix?: string; suffix?: string }, context?: CallContext): FileResult<string> {
    return fileCall(this.#channel, "createTempFile", context, { args: { options }, finish: same });
  }

  watch(
    targets: readonly WatchTarget[],
    onChange: (change: FileChange) => void,
    context?: CallContext,
  ): FileResult<FileWatcher> {
    return watch(this.#channel, { cwd: this.cwd, targets, options: this.#options.watch }, onChange, toContext(context));
  }

  exec(
    command: string | readonly string[],
    options?: ShellExecOptions,
    context?: CallContext,
  ): Promise<Result<ShellExecResult, ExecutionError>> {
    return exec(
      this.#channel,
      "exec",
      this.#execArguments(command, options),
      options?.onOutput,
      toContext(context, options),
    );
  }

  async cleanup(context?: CallContext): Promise<void> {
    await fileCall(this.#channel, "cleanup", context, { args: { owner: this.#owner }, finish: same });
  }

  #execArguments(command: string | readonly string[], options: ShellExecOptions | undefined): Arguments["exec"] {
    const { shellPath, shellEnv } = this.#options;
    // Merged here, because an `undefined` in `env` hides a variable of `shellEnv`.
    const inherited = variables({ ...shellEnv, ...options?.env });
    const shell = { owner: this.#owner, cwd: this.cwd, shellPath, shellEnv: inherited };
    return { ...shell, command, options, env: variables(options?.env) };
  }

  #onPath<N extends Operation, T>(
    name: N,
    args: Omit<Arguments[N], "cwd" | "onPath">,
    context: CallContext | undefined,
    finish: (value: Results[N], id: number) => T,
    receiver?: Receiver,
  ): FileResult<T> {
    const whole = { ...args, cwd: this.cwd, onPath: true } as Arguments[N];
    return fileCall(this.#channel, name, context, { args: whole, receiver, finish });
  }

  #open<N extends Operation & `open${string}`, T>(
    name: N,
    args: Omit<Arguments[N], "cwd" | "onPath">,
    context: CallContext | undefined,
    reader: (opened: Opened) => T,
  ): FileResult<T> {
    return this.#onPath(name, args, context, (path, opener) => reader({ channel: this.#channel, opener, path }));
  }
}
