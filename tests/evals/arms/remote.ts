/** The remote arm: the package, a link with faults, the relay, ssh and sshd, whose login shell is the sandbox. */
import { connect, RemoteExecutionEnv } from "pi-env-web";
import { startProxy } from "../../support/proxy.mjs";
import { startRelay } from "../../support/relay.mjs";
import { startSshd } from "../../support/sshd.mjs";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { INSIDE } from "../sandbox/stage.ts";
import type { OpenArm } from "./arm.ts";

/** 40 ms there and back, at 8 Mbit/s. */
const LINK = { delayMs: 20, bytesPerSecond: 1_000_000 };

/** Within the first message that a tool call sends or receives, whatever the tool. */
const CUT_AFTER_BYTES = 20;

export async function openRemote(sandbox: Sandbox): Promise<OpenArm> {
  const parts: (() => Promise<unknown>)[] = [];
  const close = async () => {
    for (const stop of parts.splice(0).reverse()) await stop();
  };
  try {
    // The sandbox gives up root by itself.
    const login = { shell: sandbox.shell, unprivileged: false };
    const sshd = await startSshd(login);
    parts.push(sshd.stop);
    const relay = await startRelay({ sshd });
    parts.push(relay.stop);
    const proxy = await startProxy(relay.port, LINK);
    parts.push(proxy.stop);
    const connection = connect({ url: proxy.url, token: await relay.token({ ttl: "24h" }), target: "ssh" });
    parts.push(() => connection.close());

    let toolCalls = 0;
    return {
      env: new RemoteExecutionEnv({ connection, id: sandbox.home, cwd: INSIDE.workspace }),
      // By turns a reply is lost, after its request ran, and a request is, before it could.
      beforeTool: () => void proxy.cutAfter(CUT_AFTER_BYTES, toolCalls++ % 2 === 0 ? "down" : "up"),
      reconnects: () => connection.stats().reconnects,
      [Symbol.asyncDispose]: close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}
