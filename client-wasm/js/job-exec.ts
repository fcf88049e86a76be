/**
 * How `pi-env-web/durable` runs a command as a job through a conversation's env. The two entry points are separate
 * bundles, so they meet at a registered symbol and share only types.
 */
import type { Context } from "@earendil-works/chord/context";
import type { ExecutionError, Result, ShellExecOptions } from "@earendil-works/pi-durable/env";
import type { DescribedJob, Job } from "./job-types.js";

/** @internal */
export const JOB_ACCESS: unique symbol = Symbol.for("pi-env-web.jobs");

/** @internal */
export interface JobExec {
  name: string;
  /** Without it, a job that is missing is an error whose cause has the code `ENOENT`. */
  mayStart: boolean;
  /** The job exists, and its output follows. It can be called again after a lost session. */
  onFound(): void;
}

/** @internal What a `RemoteExecutionEnv` has under `JOB_ACCESS`. */
export interface JobAccess {
  /** Like `exec`, from the job's first byte. An abort leaves the job alone. */
  exec(
    job: JobExec,
    command: string | readonly string[],
    options: ShellExecOptions | undefined,
    context: Context,
  ): Promise<Result<DescribedJob, ExecutionError>>;
  getJob(name: string, context: Context): Promise<Job | undefined>;
}
