/**
 * The local arm: Pi's own `NodeExecutionEnv`, in a process inside the sandbox.
 *
 * The agent itself stays outside with the model's key, as in the remote arm, and its calls cross a pipe.
 */
import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import type { Context } from "@earendil-works/chord/context";
import {
  type ExecutionEnv,
  ExecutionError,
  type ExecutionErrorCode,
  err,
  FileError,
  type FileErrorCode,
  ok,
  type ShellExecOptions,
} from "@earendil-works/pi-durable/env";
import { NodeExecutionEnv } from "@earendil-works/pi-durable/env/node";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { INSIDE } from "../sandbox/stage.ts";
import type { OpenArm } from "./arm.ts";
import { type Failure, methodsOf, type Reply, receive, send } from "./local-wire.ts";

export async function openLocal(sandbox: Sandbox): Promise<OpenArm> {
  const child = spawn(sandbox.shell, ["-c", `exec node ${INSIDE.runtime}/local-server.cjs`]);
  const listeners = new Map<number, (reply: Reply) => void>();
  let calls = 0;
  let ending: Failure | undefined;
  child.stdin.on("error", () => {});

  const ended = (async () => {
    const complaint = text(child.stderr);
    const replies = async () => {
      for await (const reply of receive<Reply>(child.stdout)) listeners.get(reply.id)?.(reply);
    };
    await replies().catch(() => child.kill("SIGKILL"));
    ending = { code: "unknown", message: `the sandbox has ended: ${await complaint}` };
    for (const [id, listener] of listeners) listener({ id, kind: "failure", failure: ending });
  })();

  function call(target: number, method: string, args: unknown[], context: Context): Promise<unknown> {
    if (ending) return Promise.resolve(err(toError(method, ending)));
    const id = ++calls;
    const { onOutput, ...options } = ((method === "exec" && args[1]) || {}) as ShellExecOptions;
    const abort = () => send(child.stdin, { id, abort: true });
    send(child.stdin, { id, target, method, args: method === "exec" ? [args[0], options] : args });
    if (context.abortSignal?.aborted) abort();
    context.abortSignal?.addEventListener("abort", abort);

    return new Promise((resolve) => {
      listeners.set(id, (reply) => {
        if (reply.kind === "output") return onOutput?.(reply.text, context, reply.info);
        listeners.delete(id);
        context.abortSignal?.removeEventListener("abort", abort);
        if (reply.kind === "failure") resolve(err(toError(method, reply.failure)));
        else resolve(reply.kind === "reader" ? ok(standIn(id, reply.methods)) : reply.value);
      });
    });
  }

  /** Every method of an env and of a reader takes its context last. */
  function standIn(target: number, methods: string[]): object {
    const forward =
      (method: string) =>
      (...args: unknown[]) =>
        call(target, method, args.slice(0, -1), args.at(-1) as Context);
    return Object.fromEntries(methods.map((method) => [method, forward(method)]));
  }

  // No coding tool watches, and a watcher's callback cannot cross the pipe.
  const methods = methodsOf(NodeExecutionEnv.prototype).filter((method) => method !== "watch");
  return {
    env: { ...standIn(0, methods), id: sandbox.home, cwd: INSIDE.workspace } as ExecutionEnv,
    async [Symbol.asyncDispose]() {
      child.kill("SIGKILL");
      await ended;
    },
  };
}

function toError(method: string, { code, message, path, spillPath }: Failure): Error {
  if (method !== "exec") return new FileError(code as FileErrorCode, message, path);
  return Object.assign(new ExecutionError(code as ExecutionErrorCode, message), { spillPath });
}
