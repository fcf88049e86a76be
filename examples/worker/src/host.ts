/** The host's files and commands, for plain requests and for agents. */
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import type { ExecutionError, FileError, Result } from "@earendil-works/pi-durable/env";
import { connect, RemoteError, RemoteExecutionEnv } from "pi-env-web";
import { HttpError } from "./http";
import type { Settings } from "./settings";

const MAX_FILE_BYTES = 16 * 1024 * 1024;
const MAX_OUTPUT_CHARS = 1024 * 1024;
const COMMAND_SECONDS = 60;

const STATUSES: Record<string, number> = {
  invalid: 400,
  is_directory: 400,
  not_directory: 400,
  spawn_error: 400,
  permission_denied: 403,
  not_found: 404,
  timeout: 504,
  EACCES: 403,
  EBUSY: 409,
  EEXIST: 409,
  EINVAL: 400,
  ENOENT: 404,
  not_supported: 501,
};

export type Host = ReturnType<typeof openHost>;

/** Dials on first use. A connection that is not closed keeps its ssh login for the relay's whole grace period. */
export function openHost({ RELAY_URL, RELAY_TOKEN, TARGET, CWD }: Settings) {
  const connection = connect({ url: RELAY_URL, token: RELAY_TOKEN, target: TARGET });
  // Nobody is there to close an editor, so `git commit` without a message must fail and not wait.
  const shellEnv = { GIT_EDITOR: "true", GIT_TERMINAL_PROMPT: "0" };
  const env = new RemoteExecutionEnv({ connection, id: `pi-env:${TARGET}`, cwd: CWD, shellEnv });
  return { connection, env, close: () => connection.close() };
}

export async function readFile(env: RemoteExecutionEnv, path: string): Promise<Response> {
  const reader = unwrap(await env.openBinaryReader(path, undefined, context));
  try {
    const { size } = unwrap(await reader.info(context));
    if (size > MAX_FILE_BYTES) throw new HttpError(413, "too_large", `the file has over ${MAX_FILE_BYTES} bytes`);
    // Never the file's own type: an HTML file would run as a page of this origin.
    const headers = { "content-type": "application/octet-stream", "x-content-type-options": "nosniff" };
    return new Response(unwrap(await reader.read(0, size, context)), { headers });
  } finally {
    await reader.close(context);
  }
}

/** No shell sees the arguments. Of each stream, the end is kept. */
export async function runProgram(env: RemoteExecutionEnv, argv: string[]): Promise<Response> {
  const output = { stdout: "", stderr: "", truncated: false };
  const result = await env.exec(
    argv,
    {
      timeout: COMMAND_SECONDS,
      onOutput(text, _context, { stream }) {
        output.truncated ||= output[stream].length + text.length > MAX_OUTPUT_CHARS;
        output[stream] = (output[stream] + text).slice(-MAX_OUTPUT_CHARS);
      },
    },
    context,
  );
  return Response.json({ exitCode: unwrap(result).exitCode, ...output });
}

function unwrap<T>(result: Result<T, FileError | ExecutionError>): T {
  if (result.ok) return result.value;
  const { code, message, cause } = result.error;
  // Pi's codes are a closed set. Why the relay or the host could not be used is in the cause.
  if (cause instanceof RemoteError && cause.lost) throw new HttpError(502, cause.code, message);
  throw new HttpError(STATUSES[code] ?? 500, code, message);
}

/** Calls that are not the env's, such as those on jobs, reject with a `RemoteError`. */
export function toHttpError({ code, message, lost }: RemoteError): HttpError {
  return new HttpError(lost ? 502 : (STATUSES[code] ?? 500), code, message);
}
