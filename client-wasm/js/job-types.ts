/** What jobs are given, and what they tell. `docs/jobs.md` describes them. */
import type { TerminalForeground } from "./result-types.js";

export interface JobOptions {
  /** Any text of 1 to 256 bytes. A name runs at most once, until its job is removed. */
  name: string;
  /** May be `~` or relative to the remote home. */
  cwd: string;
  /** Run by the shell that `exec` uses. With `terminal`, and without this and `argv`, the job is the login shell. */
  command?: string | undefined;
  argv?: readonly string[] | undefined;
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** By default the program gets the daemon's variables, with `env` laid over them. */
  inheritEnv?: boolean | undefined;
  /** In seconds. The job and all that it started are then killed. */
  timeout?: number | undefined;
  /** Gives the job a terminal. Its size is no part of the job's definition. */
  terminal?: { cols: number; rows: number } | undefined;
  /** Gives up waiting for the start. The job may have started all the same. */
  signal?: AbortSignal | undefined;
}

export interface JobEnd {
  /** `lost` says that the job's holder is gone, as after a reboot, so that nobody knows what the job did. */
  state: "exited" | "timeout" | "lost";
  /** Only for `exited`. A signal gives 128 plus its number. */
  exitCode?: number;
}

export interface JobInfo {
  name: string;
  state: "running" | JobEnd["state"];
  exitCode?: number;
  pid: number;
  /** Milliseconds since 1970, on the host's clock. */
  startedAt: number;
  endedAt?: number;
  /** All that it has printed, including what the log has dropped. */
  outputBytes: number;
  terminal: boolean;
}

export interface JobOutput {
  /** Of the first byte, counting stdout and stderr together. It jumps where output is no longer in the log. */
  offset: number;
  stream: "stdout" | "stderr";
  /** The bytes rebuild a terminal's screen as it was at `offset`. They are not output, and take up no offsets. */
  replay: boolean;
}

export interface FollowOptions {
  /** The offset to start at. Without it, a terminal job starts with its screen, and any other job at 0. */
  from?: number | undefined;
  /** A promise that it returns holds back this follower's output. The job runs on. */
  onData: (bytes: Uint8Array, info: JobOutput) => unknown;
  /** Stops following, and leaves the job alone. */
  signal?: AbortSignal | undefined;
}

/** One job. Its methods reject with a `RemoteError`, whose code is `ENOENT` once the job has been removed. */
export interface Job {
  readonly name: string;
  readonly pid: number;
  /** False if the job was there already. */
  readonly created: boolean;
  /** Passes output on, and resolves when the job has ended. It outlasts lost sessions. */
  follow(options: FollowOptions): Promise<JobEnd>;
  /** Like `follow`, with no output transferred. */
  wait(signal?: AbortSignal): Promise<JobEnd>;
  /** Input keeps its order. It resolves once the host has the data, so await it for back-pressure. Never rejects. */
  write(data: string | Uint8Array): Promise<void>;
  /** Follows all earlier input. Never rejects. */
  closeStdin(): Promise<void>;
  /** Never rejects. */
  resize(cols: number, rows: number): Promise<void>;
  /** The program in front of the terminal, or `undefined` if that is the job's own. Rejects after the end. */
  foreground(): Promise<TerminalForeground | undefined>;
  /** Sends one signal, such as `"SIGINT"`, to the job's process group. */
  kill(signal: string): Promise<void>;
  /** SIGTERM, or SIGHUP for a terminal, and SIGKILL after 5 s. Aborting `signal` only gives up the wait. */
  stop(signal?: AbortSignal): Promise<JobEnd>;
  /** Deletes an ended job's record and output, which frees its name. `EBUSY` while it runs. */
  remove(): Promise<void>;
}

/** @internal A job as the host describes it. */
export interface DescribedJob extends JobInfo {
  id: string;
  spillPath?: string;
  spillError?: string;
}
