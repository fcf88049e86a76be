/** What the tool and its cleanup both need to find a call's job. */
import type { ExecutionEnv } from "@earendil-works/pi-durable/env";
import { JOB_ACCESS, type JobAccess } from "../job-exec.js";

/** The memo with the name of the call's job. Users' storage holds these names, so they never change. */
export const NAME_MEMO = "pi-env-web.job";

/** `undefined` for an env that is not ours. */
export function jobsOf(env: ExecutionEnv | undefined): JobAccess | undefined {
  return (env as { [JOB_ACCESS]?: JobAccess } | undefined)?.[JOB_ACCESS];
}

/** The code of a `RemoteError`. Its class is in the other bundle. */
export function codeOf(error: unknown): unknown {
  return (error as { code?: unknown } | undefined)?.code;
}
