/** Runs inside the sandbox, and serves a `NodeExecutionEnv` on stdio. */
import { BACKGROUND_CONTEXT, withAbortSignal } from "@earendil-works/chord/context";
import type { Result, ShellExecOptions } from "@earendil-works/pi-durable/env";
import { NodeExecutionEnv } from "@earendil-works/pi-durable/env/node";
import { type Failure, methodsOf, type Reply, type Request, receive, send } from "./local-wire.ts";

const targets = new Map<number, object>([[0, new NodeExecutionEnv({ cwd: process.cwd() })]]);
const running = new Map<number, AbortController>();

async function answer({ id, target, method, args }: Extract<Request, { method: string }>): Promise<Reply> {
  const controller = new AbortController();
  running.set(id, controller);
  if (method === "exec") {
    const onOutput: ShellExecOptions["onOutput"] = (text, _, info) =>
      send(process.stdout, { id, kind: "output", text, info });
    args[1] = { ...(args[1] as ShellExecOptions), onOutput };
  }
  const object = targets.get(target) ?? {};
  const context = withAbortSignal(controller.signal, BACKGROUND_CONTEXT);
  const result: Result<object, Failure> | undefined = await Reflect.get(object, method).call(object, ...args, context);
  running.delete(id);

  if (result?.ok === false) {
    const { code, message, path, spillPath } = result.error;
    return { id, kind: "failure", failure: { code, message, path, spillPath } };
  }
  if (!result || !method.startsWith("open")) return { id, kind: "value", value: result };
  targets.set(id, result.value);
  return { id, kind: "reader", methods: methodsOf(Object.getPrototypeOf(result.value)) };
}

async function serve(): Promise<void> {
  for await (const request of receive<Request>(process.stdin)) {
    if ("abort" in request) running.get(request.id)?.abort();
    else void answer(request).then((reply) => send(process.stdout, reply));
  }
  // The sandbox ends with this process, and takes the agent's other processes with it.
  process.exit();
}

void serve();
