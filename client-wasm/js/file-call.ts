/** A call of the core as a call of Pi Durable's `FileSystem`: traced, and with a `FileError` for a failure. */
import { err, FileError, type FileErrorCode, ok, type Result } from "@earendil-works/pi-durable/env";
import type { Receiver, Settled } from "./caller.js";
import type { Channel } from "./channel.js";
import { type CallContext, toContext } from "./context.js";
import { messageOf, RemoteError } from "./errors.js";
import type { Arguments, Results } from "./operations.js";
import { type Operation, traceCall } from "./telemetry.js";

export type FileResult<T> = Promise<Result<T, FileError>>;

export interface FileCall<N extends Operation, T> {
  args: Arguments[N];
  receiver?: Receiver;
  /** Makes the caller's value from the core's, and the call's id. */
  finish: (value: Results[N], id: number) => T;
  /** For a failure that names none. */
  path?: string;
}

export function fileCall<N extends Operation, T>(
  channel: Channel,
  name: N,
  given: CallContext | undefined,
  call: FileCall<N, T>,
): FileResult<T> {
  const context = toContext(given, (call.args as { options?: unknown }).options);
  // Node works out a path whatever the signal says. Here only the wait for a first session can be aborted.
  const isPure = name === "absolutePath" || name === "joinPath";
  const signal = isPure && context.abortSignal?.aborted ? undefined : context.abortSignal;
  return traceCall(name, context, async (observer) => {
    const running = channel.start(name, call.args, { signal, receiver: call.receiver, observer });
    const settled = await running.settled;
    if (!settled.ok) return err(fileError(settled, call.path));
    try {
      return ok(call.finish(settled.value, running.id));
    } catch (error) {
      const message = `the result does not fit in memory (${messageOf(error)}); use \`openBinaryReader\``;
      return err(
        fileError({ ok: false, code: "unknown", error: new RemoteError({ code: "too_large", message }) }, call.path),
      );
    }
  });
}

export function fileError({ code, error }: Settled<unknown> & { ok: false }, path?: string): FileError {
  return new FileError(code as FileErrorCode, error.message, error.path ?? path, error);
}

export function same<T>(value: T): T {
  return value;
}
