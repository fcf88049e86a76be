/** A call of the core as Pi Durable's `exec`: traced, and with an `ExecutionError` for a failure. */
import type { Context } from "@earendil-works/chord/context";
import {
  ExecutionError,
  type ExecutionErrorCode,
  err,
  type Result,
  type ShellExecOptions,
  type ShellOutputInfo,
  toError,
} from "@earendil-works/pi-durable/env";
import type { Channel } from "./channel.js";
import { decode } from "./content.js";
import type { Arguments, Results } from "./operations.js";
import { traceCall } from "./telemetry.js";

export function exec<N extends "exec" | "job.exec">(
  channel: Channel,
  name: N,
  args: Arguments[N],
  onOutput: ShellExecOptions["onOutput"],
  context: Context,
  notify: () => void = () => {},
): Promise<Result<Results[N], ExecutionError>> {
  return traceCall(name, context, async (observer) => {
    let thrown: Error | undefined;
    const bytes = (bytes: Uint8Array, info: ShellOutputInfo): void => {
      try {
        onOutput?.(decode(bytes), context, info);
      } catch (error) {
        channel.abort(running.id, true);
        thrown = toError(error);
      }
    };
    const running = channel.start(name, args, { signal: context.abortSignal, receiver: { bytes, notify }, observer });
    const settled = await running.settled;
    if (settled.ok) return settled;
    const cause = thrown ?? settled.error;
    const error = new ExecutionError(settled.code as ExecutionErrorCode, cause.message, cause);
    const { spillPath } = settled.error.fields;
    if (typeof spillPath === "string") error.spillPath = spillPath;
    return err(error);
  });
}
