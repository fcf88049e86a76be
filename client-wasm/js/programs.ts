/** Terminals and processes. Each is one long call, which tells the pid and the output, and settles on the exit. */
import { orThrow } from "./caller.js";
import type { Connection } from "./connection.js";
import { encode, variables } from "./content.js";
import type { Arguments } from "./operations.js";
import { OutputCallback } from "./output-callback.js";
import type { KeptTerminal, TerminalForeground } from "./result-types.js";

interface ProgramOptions {
  /** May be `~` or relative to the remote home. */
  cwd: string;
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** By default the program gets the daemon's variables, with `env` laid over them. */
  inheritEnv?: boolean | undefined;
  /** Aborting it closes the program, also after it has started. */
  signal?: AbortSignal | undefined;
}

export interface TerminalOptions extends ProgramOptions {
  /** By default the user's login shell. */
  argv?: readonly string[] | undefined;
  cols: number;
  rows: number;
  /** A promise that it returns holds back further output. `replay` marks what was shown before a reload. */
  onData: (bytes: Uint8Array, info: { replay: boolean }) => unknown;
  /** Keeps the terminal under this name, for `attachTerminal` after a reload. */
  keep?: string | undefined;
  /** What was started with `nohup` or was disowned lives on after the terminal, as after an ssh logout. */
  leaveBackground?: boolean | undefined;
}

export interface ProcessOptions extends ProgramOptions {
  argv: readonly string[];
  /** A promise that it returns holds back further output, as does one from `onStderr`. */
  onStdout: (bytes: Uint8Array) => unknown;
  onStderr?: ((bytes: Uint8Array) => unknown) | undefined;
}

interface RemoteProgram {
  readonly pid: number;
  /** The exit code. Rejects with a `RemoteError`: `aborted` after `close()`, `callback_error`, or a lost session's. */
  readonly exited: Promise<number>;
  /** Input keeps its order. Await it for back-pressure, or do not: it never rejects. */
  write(data: string | Uint8Array): Promise<void>;
  /** Ends the program and all that it started. A terminal is hung up first, and killed later. Never rejects. */
  close(): Promise<void>;
}

export interface RemoteTerminal extends RemoteProgram {
  /** Never rejects. */
  resize(cols: number, rows: number): Promise<void>;
  /** The job in front, or `undefined` if that is the terminal's own program. Rejects after the end. */
  foreground(): Promise<TerminalForeground | undefined>;
}

export interface RemoteProcess extends RemoteProgram {
  /** Follows all earlier input. Never rejects. */
  closeStdin(): Promise<void>;
}

/** Resolves when the program runs, or rejects with a `RemoteError`. */
export function openTerminal(connection: Connection, options: TerminalOptions): Promise<RemoteTerminal> {
  return terminal(connection, "openTerminal", { options, env: variables(options.env) }, options);
}

/** The session's terminals that were opened with `keep`. */
export function listTerminals(connection: Connection): Promise<KeptTerminal[]> {
  return orThrow(connection.channel().start("listTerminals", {}).settled);
}

/** Takes a kept terminal over. Its recent output reaches `onData` before this resolves. */
export function attachTerminal(
  connection: Connection,
  name: string,
  options: Pick<TerminalOptions, "onData" | "signal">,
): Promise<RemoteTerminal> {
  return terminal(connection, "attachTerminal", { name }, options);
}

/** Resolves when the program runs, or rejects with a `RemoteError`. */
export async function openProcess(connection: Connection, options: ProcessOptions): Promise<RemoteProcess> {
  const args = { options, env: variables(options.env) };
  const { program, opener } = await launch(connection, "openProcess", args, options.signal, (bytes, { stream }) =>
    stream === "stderr" ? options.onStderr?.(bytes) : options.onStdout(bytes),
  );
  return { ...program, closeStdin: inputOf(connection, opener).closeStdin };
}

async function terminal<N extends "openTerminal" | "attachTerminal">(
  connection: Connection,
  name: N,
  args: Arguments[N],
  options: Pick<TerminalOptions, "onData" | "signal">,
): Promise<RemoteTerminal> {
  const { program, opener } = await launch(connection, name, args, options.signal, (bytes, { replay = false }) =>
    options.onData(bytes, { replay }),
  );
  return {
    ...program,
    resize: (cols, rows) => quietly(connection, "program.resize", { opener, cols, rows }),
    foreground: () => orThrow(connection.channel().start("program.foreground", { opener }).settled),
  };
}

interface Output {
  stream: "stdout" | "stderr";
  replay?: boolean;
}

function launch<N extends "openTerminal" | "attachTerminal" | "openProcess">(
  connection: Connection,
  name: N,
  args: Arguments[N],
  signal: AbortSignal | undefined,
  onOutput: (bytes: Uint8Array, about: Output) => unknown,
): Promise<{ program: RemoteProgram; opener: number }> {
  const channel = connection.channel();
  return new Promise((resolve, reject) => {
    const callback = new OutputCallback(channel);
    const bytes = (bytes: Uint8Array, about: Output): void =>
      callback.run(opener, () => onOutput(bytes.slice(), about));
    const notify = (pid: number): void => {
      const { write } = inputOf(connection, opener);
      resolve({ program: { pid, exited, write, close: stop }, opener });
    };
    const { id: opener, settled, stop } = channel.start(name, args, { signal, receiver: { bytes, notify } });
    const exited = orThrow(settled).catch((error: unknown) => Promise.reject(callback.thrown ?? error));
    // Also marks the rejection as handled, for callers who never look at `exited`.
    exited.catch(reject);
  });
}

/** @internal The input of the program, or the port, that the call `opener` has opened. */
export function inputOf(connection: Connection, opener: number): Pick<RemoteProcess, "write" | "closeStdin"> {
  return {
    // Copied, because the caller need not wait before it uses its buffer again.
    write: (data) => quietly(connection, "program.write", { opener, content: encode(data)?.slice() }),
    closeStdin: () => quietly(connection, "program.closeStdin", { opener }),
  };
}

async function quietly<N extends `program.${"write" | "resize" | "closeStdin"}`>(
  connection: Connection,
  name: N,
  args: Arguments[N],
): Promise<void> {
  await connection.channel().start(name, args).settled;
}
