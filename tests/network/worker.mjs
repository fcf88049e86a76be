// The worker of workerd.test.mjs. Each path is one way to hold a connection.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { getOrThrow } from "@earendil-works/pi-durable/env";
import { attachTerminal, connect, openTerminal, RemoteExecutionEnv } from "pi-env-web";

const noSocket = () => Promise.reject(new Error("nothing may be dialled"));
const topLevel = await connect({ url: "ws://relay.invalid", token: "", target: "", openSocket: noSocket })
  .info()
  .catch(({ code }) => code);

function open({ options, cwd }, overrides) {
  const connection = connect({ ...options, ...overrides });
  return { connection, env: new RemoteExecutionEnv({ connection, id: "host", cwd }) };
}

async function exec({ env }, command) {
  let output = "";
  const result = await env.exec(command, { onOutput: (text) => (output += text) }, context);
  return result.ok ? { output } : { code: result.error.cause.code, message: result.error.message };
}

async function once(host, work) {
  try {
    return await work(host);
  } finally {
    await host.connection.close();
  }
}

async function copy({ env }) {
  const bytes = getOrThrow(await env.readBinaryFile("original", context));
  return getOrThrow(await env.writeFile("copy", bytes, context)) ?? bytes.length;
}

const shared = new Map();

function share(job) {
  if (!shared.has(job.cwd)) shared.set(job.cwd, open(job));
  return shared.get(job.cwd);
}

const ROUTES = {
  "/top-level": () => topLevel,
  "/own": (job) => once(open(job), (host) => exec(host, job.command)),
  "/copy": (job) => once(open(job), copy),
  "/copy-by-binding": (job, { RELAY }) => {
    const openSocket = async (url) => {
      const response = await RELAY.fetch(url.replace(/^ws/, "http"), { headers: { upgrade: "websocket" } });
      return response.webSocket;
    };
    return once(open(job, { openSocket }), copy);
  },
  "/shared": (job) => exec(share(job), job.command),
  async "/start-shared"(job) {
    const host = share(job);
    const size = { cols: 80, rows: 24 };
    host.terminal = await openTerminal(host.connection, { cwd: job.cwd, argv: ["cat"], ...size, onData() {} });
    host.watcher = getOrThrow(await host.env.watch([{ path: "." }], () => {}, context));
    return "started";
  },
  async "/stop-shared"(job) {
    const { terminal, watcher } = share(job);
    await Promise.all([terminal.write("x"), terminal.close(), watcher.stop(context)]);
    return terminal.foreground().catch(({ code, message }) => ({ code, message }));
  },
  "/shared-and-closed": (job) => once(share(job), (host) => exec(host, job.command)),
};

export default {
  async fetch(request, bindings) {
    const { pathname } = new URL(request.url);
    const job = await request.json();
    if (pathname !== "/object") return Response.json(await ROUTES[pathname](job, bindings));
    const object = bindings.WORKSPACES.get(bindings.WORKSPACES.idFromName(job.cwd));
    return object.fetch(request.url, { method: "POST", body: JSON.stringify(job) }).catch(() => Response.json("reset"));
  },
};

export class Workspace {
  constructor(state) {
    this.state = state;
  }

  async fetch(request) {
    const job = await request.json();
    const resume = await this.state.storage.get("ticket");
    this.host ??= open(job, { resume });
    return Response.json(await this[job.action](job));
  }

  exec({ command }) {
    return exec(this.host, command);
  }

  status() {
    return this.host.connection.state.status;
  }

  async keep({ cwd }) {
    const { connection } = this.host;
    const argv = ["sh", "-c", "echo before; exec cat"];
    const { promise: printed, resolve: onData } = Promise.withResolvers();
    const { pid } = await openTerminal(connection, { cwd, argv, cols: 80, rows: 24, keep: "shell", onData });
    await printed;
    await this.state.storage.put("ticket", connection.ticket());
    return pid;
  }

  restart() {
    this.state.abort();
  }

  async attach() {
    let replayed = "";
    const onData = (bytes, { replay }) => (replayed += replay ? new TextDecoder().decode(bytes) : "");
    const { pid } = await attachTerminal(this.host.connection, "shell", { onData });
    return { pid, replayed };
  }
}
