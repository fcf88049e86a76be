/** Jobs: commands and terminals that belong to the host, and outlive the connection that started them. */
import type { Context } from "@earendil-works/chord/context";
import { orThrow, type Receiver } from "./caller.js";
import type { Channel } from "./channel.js";
import type { Connection } from "./connection.js";
import { encode, variables } from "./content.js";
import { type CallContext, toContext } from "./context.js";
import { RemoteError } from "./errors.js";
import type { DescribedJob, FollowOptions, Job, JobEnd, JobInfo, JobOptions, JobOutput } from "./job-types.js";
import type { Arguments, Results } from "./operations.js";
import { OutputCallback } from "./output-callback.js";
import type { TerminalForeground } from "./result-types.js";
import { type Operation, traceCall } from "./telemetry.js";

/**
 * Starts a job at most once. If one has that name and the same definition, it gives that job, and with another
 * definition it rejects with `EEXIST`. `callContext` is the parent of this call's span and of those of the job's methods.
 */
export async function startJob(connection: Connection, options: JobOptions, callContext?: CallContext): Promise<Job> {
  const context = toContext(callContext);
  const { name, cwd, command, argv, inheritEnv, timeout, terminal, signal = context.abortSignal } = options;
  const args = { name, cwd, command, argv, env: variables(options.env), inheritEnv, timeout, terminal };
  const started = call(connection.channel(), "startJob", args, context, signal);
  const { json, created } = await started.result;
  return jobObject(connection.channel(), JSON.parse(json) as DescribedJob, created, started.id, context);
}

/** The job of that name, whoever started it, or `undefined`. */
export async function getJob(
  connection: Connection,
  name: string,
  callContext?: CallContext,
): Promise<Job | undefined> {
  const context = toContext(callContext);
  const found = call(connection.channel(), "getJob", { name }, context, context.abortSignal);
  try {
    return jobObject(connection.channel(), JSON.parse(await found.result) as DescribedJob, false, found.id, context);
  } catch (error) {
    if (error instanceof RemoteError && error.code === "ENOENT") return undefined;
    throw error;
  }
}

/** The account's jobs, running and ended, oldest first. */
export async function listJobs(
  connection: Connection,
  options?: { prefix?: string | undefined },
  callContext?: CallContext,
): Promise<JobInfo[]> {
  const context = toContext(callContext);
  const listed = call(connection.channel(), "listJobs", { name: options?.prefix ?? "" }, context, context.abortSignal);
  return JSON.parse(await listed.result) as JobInfo[];
}

/** `object` tells this object's input from that of others for the same job. */
function jobObject(channel: Channel, described: DescribedJob, created: boolean, object: number, context: Context): Job {
  const { name, id, pid, terminal } = described;
  const job = { name, id };
  const ignore = (): void => {};
  const quietly = (sending: { result: Promise<unknown> }): Promise<void> => sending.result.then(ignore, ignore);

  async function follow({ from, onData, signal }: FollowOptions): Promise<JobEnd> {
    const callback = new OutputCallback(channel);
    const bytes = (bytes: Uint8Array, info: JobOutput): void =>
      callback.run(following.id, () => onData(bytes.slice(), info));
    const following = call(channel, "job.follow", { ...job, isTerminal: terminal, from }, context, signal, { bytes });
    return endOf(await following.result.catch((error: unknown) => Promise.reject(callback.thrown ?? error)));
  }

  return {
    name,
    pid,
    created,
    follow,
    wait: async (signal) => endOf(await call(channel, "job.wait", job, context, signal).result),
    // Copied, because the caller need not wait before it uses its buffer again.
    write: (data) => quietly(call(channel, "job.write", { ...job, object, content: encode(data)?.slice() }, context)),
    closeStdin: () => quietly(call(channel, "job.closeStdin", { ...job, object }, context)),
    resize: (cols, rows) => quietly(call(channel, "job.resize", { ...job, object, cols, rows }, context)),
    foreground: async () => foregroundOf(await call(channel, "job.foreground", job, context).result),
    kill: (signal) => call(channel, "job.kill", { ...job, signal }, context).result.then(ignore),
    stop: async (signal) => endOf(await call(channel, "job.stop", job, context, signal).result),
    remove: () => call(channel, "job.remove", job, context).result.then(ignore),
  };
}

function endOf(json: string): JobEnd {
  const { state, exitCode } = JSON.parse(json) as JobEnd;
  return exitCode === undefined ? { state } : { state, exitCode };
}

function foregroundOf(json: string): TerminalForeground | undefined {
  const { foreground } = JSON.parse(json) as { foreground: { pid: number; name: string | null } | null };
  if (!foreground) return undefined;
  return foreground.name === null ? { pid: foreground.pid } : { pid: foreground.pid, name: foreground.name };
}

/** A traced call of the core. */
function call<N extends Operation>(
  channel: Channel,
  name: N,
  args: Omit<Arguments[N], "onJob">,
  context: Context,
  signal?: AbortSignal,
  receiver?: Receiver,
): { id: number; result: Promise<Results[N]> } {
  let id = 0;
  const settled = traceCall(name, context, (observer) => {
    const running = channel.start(name, { ...args, onJob: true } as Arguments[N], { signal, receiver, observer });
    id = running.id;
    return running.settled;
  });
  return { id, result: orThrow(settled) };
}
