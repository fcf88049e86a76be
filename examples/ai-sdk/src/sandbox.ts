/** The Vercel AI SDK's sandbox, on a folder of any ssh host. */
import type { Experimental_SandboxSession as Sandbox } from "ai";
import { type Connection, RemoteExecutionEnv } from "pi-env-web";
import { filesOf } from "./files.ts";
import { processesOf } from "./processes.ts";

/** Relative paths start at `cwd`, which may itself start with `~`. Close the connection when you are done. */
export function remoteSandbox(connection: Connection, cwd: string): Sandbox {
  const env = new RemoteExecutionEnv({ connection, id: "ai-sdk", cwd });
  return {
    description: `A remote machine with a POSIX shell. Commands and relative paths start in ${cwd}.`,
    ...filesOf(env),
    ...processesOf(connection, env),
  };
}
