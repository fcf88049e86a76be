/** What a case is, and the sets and arms that cases run in. */
import type { JsonObject } from "@earendil-works/pi-durable";

/** What an arm's sandbox shows, read-only, besides the system's programs and Node. */
export type Mount = "product" | "docs" | "source";

interface Arm {
  /** `NodeExecutionEnv`, or this product over a link with faults. */
  env: "local" | "remote";
  mounts: Mount[];
}

export const ARMS = {
  local: { env: "local", mounts: [] },
  remote: { env: "remote", mounts: [] },
  "without-docs": { env: "local", mounts: ["product"] },
  "with-docs": { env: "local", mounts: ["product", "docs"] },
  auditor: { env: "local", mounts: ["product", "docs", "source"] },
} satisfies Record<string, Arm>;

export type ArmName = keyof typeof ARMS;

/** In the order in which they run. Two arms make a comparison, with the control first. */
export const SETS = {
  smoke: ["remote"],
  remote: ["local", "remote"],
  docs: ["without-docs", "with-docs"],
  audit: ["auditor"],
} satisfies Record<string, [ArmName] | [ArmName, ArmName]>;

export type SetName = keyof typeof SETS;

export interface ToolCall {
  name: "bash" | "edit" | "read" | "write";
  arguments: JsonObject;
}

export interface Finished {
  /** Absent if the command was killed. */
  code: number | undefined;
  stdout: string;
  stderr: string;
}

/** What the agent left. Its processes have ended, and whatever a judge runs is sandboxed as they were. */
export interface Outcome {
  answer: string;
  /** Runs a shell command in the workspace. */
  run(command: string, input?: string): Promise<Finished>;
  /** A text file, with any byte order mark; `undefined` if it cannot be read. */
  read(path: string): Promise<string | undefined>;
}

export interface Score {
  verdict: "pass" | "fail" | "match" | "mismatch" | "inconclusive";
  detail?: string;
}

export interface Case {
  id: string;
  set: SetName;
  /** The workspace, by relative path. A file that starts with `#!` is executable. */
  files: Record<string, string>;
  /** A shell command that completes the workspace, for what cannot be written down, such as keys. */
  setup?: string;
  prompt: string;
  /** Returning nothing passes and a failed `node:assert` fails. Any other exception leaves the run unscored. */
  judge(outcome: Outcome): Promise<Score | undefined> | Promise<void>;
  /** One way to pass. The scripted model plays it, which shows that the judge can be satisfied. */
  solution: { calls: ToolCall[]; answer?: string };
}
