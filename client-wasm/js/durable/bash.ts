/**
 * The tool. It is Pi's own `bash` on an env whose `exec` runs a job, so its arguments, limits and results are Pi's.
 *
 * A call keeps two memos. The first is the job's name, stored before anything starts, so that a replay can only meet
 * the same job. The second says that the command has started. From then on a replay never starts anything.
 */
import type { Context } from "@earendil-works/chord/context";
import type { ToolExecutionApi } from "@earendil-works/pi-durable";
import {
  type ExecutionEnv,
  ExecutionError,
  err,
  ok,
  type Result,
  type ShellExecOptions,
  type ShellExecResult,
} from "@earendil-works/pi-durable/env";
import { createBashTool } from "@earendil-works/pi-durable/tools";
import type { DescribedJob } from "../job-types.js";
import { codeOf, jobsOf, NAME_MEMO } from "./access.js";
import { scheduleCleanup } from "./cleanup.js";

const STARTED_MEMO = "pi-env-web.started";
type StartedAs = "job" | "exec";

/**
 * The host has no jobs, or cannot store one. The command then runs as a plain `exec`, since an agent must be able to
 * free space on a full disk.
 */
const NO_JOB_CODES: unknown[] = ["not_supported", "ENOSPC", "EROFS", "EACCES", "EMFILE", "UNKNOWN"];

type ExecResult = Result<ShellExecResult, ExecutionError>;

/** The command may have run, and its result cannot be had. */
class Interrupted extends Error {}

export function durableBashTool(): ReturnType<typeof createBashTool> {
  const bash = createBashTool();
  return {
    ...bash,
    replay: "safe",
    async execute(args, api, context) {
      const { env } = api;
      if (!env) return bash.execute(args, api, context);
      const exec: ExecutionEnv["exec"] = (command, options) => execOnce(env, command, options, api, context);
      try {
        // Pi's tool uses no more of its env than this.
        return await bash.execute(args, { ...api, env: { cwd: env.cwd, exec } as ExecutionEnv }, context);
      } catch (error) {
        if (!(error instanceof Interrupted)) throw error;
        const message = `Tool bash was interrupted and may have partially run: ${error.message}`;
        return { isError: true, diagnostics: [{ severity: "error", code: "interrupted", message }] };
      }
    },
  };
}

async function execOnce(
  env: ExecutionEnv,
  command: string | readonly string[],
  options: ShellExecOptions | undefined,
  api: ToolExecutionApi,
  context: Context,
): Promise<ExecResult> {
  const startedAs = await api.memo<StartedAs>(STARTED_MEMO, context);
  const jobs = jobsOf(env);
  if (startedAs === "exec") throw new Interrupted("the command did not run as a job, so it ended with the harness");

  // Task ids repeat between harnesses that share a host, so the name is random.
  const newName = randomName();
  const name = await api.memo(NAME_MEMO, newName, context);
  const execPlainly = async (): Promise<ExecResult> => {
    if (name !== newName) throw new Interrupted("this environment has no jobs");
    await api.memo<StartedAs>(STARTED_MEMO, "exec", context);
    return env.exec(command, options, context);
  };
  if (!jobs) return execPlainly();
  await scheduleCleanup(api, name, context);

  let noted: Promise<unknown> | undefined;
  const onFound = (): void => {
    // The memo fails only when the harness is ending. The next replay then finds the job by its name.
    noted ??= api.memo<StartedAs>(STARTED_MEMO, "job", context).catch(() => {});
  };
  const result = await jobs.exec({ name, mayStart: startedAs === undefined, onFound }, command, options, context);
  await noted;
  if (result.ok) return resultOf(result.value);

  const code = codeOf(result.error.cause);
  // The env's folder or variables have changed since an attempt that started the job and could not note it.
  if (code === "EEXIST") return followOnly();
  if (code === "ENOENT") throw new Interrupted("its job is no longer on the host");
  if (!noted && startedAs === undefined && NO_JOB_CODES.includes(code)) return execPlainly();
  return result;

  async function followOnly(): Promise<ExecResult> {
    await api.memo<StartedAs>(STARTED_MEMO, "job", context);
    return execOnce(env, command, options, api, context);
  }
}

/** What `exec` would have given. */
function resultOf({ state, exitCode = 0, spillPath, spillError }: DescribedJob): ExecResult {
  const spilled = spillPath === undefined ? {} : { spillPath };
  if (state === "lost") throw new Interrupted("its job was lost, as happens when the host restarts");
  if (state === "timeout") return err(Object.assign(new ExecutionError("timeout", "timeout"), spilled));
  if (spillError) return err(new ExecutionError("unknown", `Failed to preserve complete shell output: ${spillError}`));
  return ok({ exitCode, ...spilled });
}

/** `crypto.randomUUID` is missing from pages that are served over plain HTTP. */
function randomName(): string {
  const words = crypto.getRandomValues(new Uint32Array(4));
  return `bash-${Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("")}`;
}
