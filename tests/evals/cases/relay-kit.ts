/** How a judge tries what the agent set up: with the real relay and the real package, inside the sandbox. */
import type { Outcome } from "../case.ts";
import { evaluate } from "./helpers.ts";

/** Serves the workspace's relay.toml. It travels as source, so it can use nothing from this file. */
async function openKit() {
  const { execFileSync, spawn } = await import("node:child_process");
  const fs = await import("node:fs");
  const { BACKGROUND_CONTEXT: context } = await import("@earendil-works/chord/context");
  const { connect, RemoteExecutionEnv } = await import("pi-env-web");

  const relay = spawn("pi-env-relay", ["serve", "--config", "relay.toml"]);
  const url = await new Promise<string>((resolve, reject) => {
    let printed = "";
    const listen = (chunk: Buffer) => {
      printed += chunk;
      const found = /listening on (\S+)\s/.exec(printed)?.[1];
      if (found) resolve(found);
    };
    for (const stream of [relay.stdout, relay.stderr]) stream.on("data", listen);
    relay.on("close", () => reject(new Error(`the relay did not start: ${printed}`)));
  });

  const envFor = (target: string, token: string, origin?: string) => {
    // Node's WebSocket takes headers where a browser's takes protocols.
    const openSocket = (address: string) => new WebSocket(address, { headers: { origin } } as never);
    const connection = connect({ url, token: token.trim(), target, ...(origin && { openSocket }) });
    return new RemoteExecutionEnv({ connection, id: target, cwd: process.cwd() });
  };
  return {
    url,
    context,
    fs,
    envFor,
    /** A token for everything but trusting a host. */
    mint(target: string) {
      const flags = ["--config", "relay.toml", "--target", target, "--allow", "read,write,exec", "--ttl", "10m"];
      return execFileSync("pi-env-relay", ["token", ...flags], { encoding: "utf8" }).trim();
    },
    /** Which of reading, writing and running a command work with a token. */
    async abilities(target: string, token: string, origin?: string) {
      const env = envFor(target, token, origin);
      const results = {
        read: await env.readTextFile("relay.toml", context),
        write: await env.writeFile("/tmp/written", "", context),
        exec: await env.exec("true", undefined, context),
      };
      return Object.entries(results).flatMap(([name, result]) => (result.ok ? [name] : []));
    },
  };
}

type Kit = Awaited<ReturnType<typeof openKit>>;

/** Runs `check` in the sandbox and gives what it returned. Like `openKit`, it travels as source. */
export function withRelay(outcome: Outcome, check: (kit: Kit) => Promise<unknown>): Promise<unknown> {
  return evaluate(outcome, `(${check})(await (${openKit})())`);
}
