/**
 * Stopping and removing a call's job once Durable has settled the call.
 *
 * The tool itself can do neither: its abort signal also fires when the harness merely closes, and it returns before its
 * result is stored. Hooks are not enough either, since Durable skips them for a call that was cut off too often. So each
 * call has a background task that waits for the call's end, however that comes about.
 */
import { type Context, withAbortSignal } from "@earendil-works/chord/context";
import {
  defineTask,
  hook,
  type TaskId,
  type TaskRuntime,
  type ToolExecutionApi,
  ToolTask,
} from "@earendil-works/pi-durable";
import type { ExecutionEnv } from "@earendil-works/pi-durable/env";
import { codeOf, jobsOf, NAME_MEMO } from "./access.js";

/** How long one attempt to reach the host may take. An abort waits this long for the command to end. */
const ATTEMPT_MS = 10_000;
const FIRST_BACKOFF_MS = 2_000;
const LONGEST_BACKOFF_MS = 3_600_000;
/** About a day's worth. The host removes an ended job by itself after 7 days. */
const MAX_FAILURES = 36;

interface Input {
  name: string;
  call: TaskId;
}
type Checkpoint = { phase: "wait" } | { phase: "remove"; failures: number };
type Runtime = TaskRuntime<Input, Checkpoint, null, object>;

export const JobCleanup = defineTask<Input, Checkpoint, null>({
  name: "pi-env-web.job-cleanup",
  version: 1,
  initial: () => ({ phase: "wait" }),
  phases: {
    wait: (task, runtime, context) =>
      runtime.commit(
        () => ({
          status: "waiting",
          on: [task.input.call],
          policy: "allSettled",
          checkpoint: { phase: "remove", failures: 0 },
        }),
        context,
      ),

    async remove(task, runtime, context) {
      const { failures } = task.state.checkpoint;
      const isDone = await removeJob(task.input, failures, runtime, context).catch((error: unknown) => {
        if (runtime.signal.aborted) throw error;
        if (failures >= MAX_FAILURES) runtime.report(error);
        return failures >= MAX_FAILURES;
      });
      if (isDone) {
        await runtime.commit(() => ({ status: "terminal", outcome: { status: "completed", result: null } }), context);
      } else {
        const backoffMs = Math.min(FIRST_BACKOFF_MS * 2 ** failures, LONGEST_BACKOFF_MS);
        await runtime.sleepUntil(runtime.now() + backoffMs, { phase: "remove", failures: failures + 1 }, context);
      }
    },
  },

  /** Background tasks are aborted along with all else of a conversation, so the job must end too. */
  async abort(task, runtime, context) {
    await removeJob(task.input, 0, runtime, context).catch(() => {});
    await runtime.commit(() => ({ status: "terminal", outcome: { status: "aborted" } }), context);
  },
});

export async function scheduleCleanup(api: ToolExecutionApi, name: string, context: Context): Promise<void> {
  const options = { ownership: { kind: "conversation" }, background: true, key: "job-cleanup" } as const;
  await api.createTask(JobCleanup, { name, call: api.taskId }, options, context);
}

/** False if it has to look again. */
async function removeJob(
  { name, call }: Input,
  failures: number,
  runtime: Runtime,
  context: Context,
): Promise<boolean> {
  const job = await stopJob(await runtime.env(context), name, context);
  await job?.remove().catch((error: unknown) => (codeOf(error) === "ENOENT" ? undefined : Promise.reject(error)));
  if (job || failures > 0) return true;
  // When a call is aborted just as it starts, its job can appear a moment after the first look.
  const state = (await runtime.getTask(call, context))?.state;
  return !(state?.status === "terminal" && state.outcome.status === "aborted");
}

/** Gives the job once it has ended, or `undefined` if there is none. */
async function stopJob(env: ExecutionEnv | undefined, name: string, context: Context) {
  const timeLimit = new AbortController();
  // Unlike that of `AbortSignal.timeout`, this timer can be cleared, so it keeps no Durable Object awake.
  const timer = setTimeout(() => timeLimit.abort(), ATTEMPT_MS);
  const limited = withAbortSignal(timeLimit.signal, context);
  try {
    const job = await jobsOf(env)?.getJob(name, limited);
    await job?.stop(limited.abortSignal);
    return job;
  } catch (error) {
    if (codeOf(error) === "not_supported" || codeOf(error) === "ENOENT") return undefined;
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** Stops the job before an abort's result is stored, so that the command has ended when `abort()` resolves. */
export const stopOnAbort = hook(ToolTask, {
  async afterTool(call, result, api, context) {
    const isCutShort = result.diagnostics?.some(({ code }) => code === "aborted" || code === "restart_limit");
    const name = call.name === "bash" && isCutShort ? await api.memo<string>(NAME_MEMO, context) : undefined;
    // Durable passes a hook the task's whole runtime, though its type does not promise that.
    const { env } = api as Partial<Pick<Runtime, "env">>;
    if (name === undefined || !env) return undefined;
    try {
      await stopJob(await env(context), name, context);
      return undefined;
    } catch {
      const message = "The command may still be running. It is stopped as soon as its host can be reached.";
      const warning = { severity: "warn", code: "still_running", message } as const;
      return { ...result, diagnostics: [...(result.diagnostics ?? []), warning] };
    }
  },
});
