// What the load tests and their benchmark share: chains, collected output, and the host's processes seen from outside.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, beforeEach } from "node:test";
import { context, getOrThrow, startChain, tempDir, waitFor, which, withAbortSignal } from "../support/index.mjs";

export const [KIB, MIB] = [1024, 1024 * 1024];
/** What Pi Durable's bash tool asks for. */
export const WINDOW = { maxBytes: 50 * KIB, maxLines: 2000, minIntervalMs: 100, bytesPerSecond: 100 * KIB };
export const DAEMONS = {
  "our daemon": "prefetch,credit,save,order,hangUp,pacing",
  "a daemon without our features": "",
};

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** One chain for a suite, with a fresh `env` for each test. `at(name)` is a path in its folder. */
export function useChain(options) {
  const host = { at: (name) => join(host.env.cwd, name) };
  before(async () => {
    host.chain = await startChain(options);
    host.connection = host.chain.connection;
  });
  beforeEach(async () => {
    host.env = await host.chain.newEnv();
  });
  after(() => host.chain.stop());
  return host;
}

/** A chain whose login first runs `script` as root of new user and mount namespaces. */
export async function chainInNamespace(t, script) {
  const login = join(tempDir("login"), "login");
  writeFileSync(login, `#!/bin/sh -e\n${script}\nexec /bin/sh "$@"\n`, { mode: 0o755 });
  const chain = await startChain({ sshd: { shell: `${which("unshare")} -Urm ${login}` } });
  t.after(() => chain.stop());
  return chain;
}

export function abortable() {
  const controller = new AbortController();
  return { abort: () => controller.abort(), context: withAbortSignal(controller.signal, context) };
}

/** Starts a command. `stdout` and `stderr` grow as it prints, and `result` is that of `exec`. */
export function startCommand(env, command, options) {
  const { abort, context } = abortable();
  const running = { abort, stdout: "", stderr: "", sees: (pattern) => sees(() => running.stdout, pattern) };
  const onOutput = (text, _, { stream, skipped }) => {
    running[stream] = (skipped ? "" : running[stream]) + text;
  };
  running.result = env.exec(command, { onOutput, ...options }, context);
  return running;
}

/** The stdout of a command that must succeed. */
export async function sh(env, command) {
  const running = startCommand(env, command);
  const { exitCode } = getOrThrow(await running.result);
  if (exitCode !== 0) throw new Error(`${command} ended with ${exitCode}: ${running.stderr}`);
  return running.stdout;
}

/** Collects what a terminal or a process prints. */
export class Collector {
  chunks = [];
  push = (bytes) => void this.chunks.push(bytes);
  bytes = () => Buffer.concat(this.chunks);
  text = () => this.bytes().toString();
  sees = (pattern) => sees(this.text, pattern);
  clear = () => this.chunks.splice(0);
}

function sees(text, pattern) {
  return waitFor(
    () => text().match(pattern),
    () => `${pattern} in ${JSON.stringify(text().slice(-500))}`,
  );
}

/** Waits until `count()` stays the same while five commands run one after the other, and gives it. */
export async function standstill(env, count) {
  for (let last, calm = 0; ; calm++) {
    await sh(env, "sleep .02");
    if (count() !== last) [last, calm] = [count(), 0];
    if (calm === 5) return last;
  }
}

/** A number from /proc/PID/status, such as `Threads`, or `VmRSS` in KiB. */
export function status(pid, field) {
  return Number(readFileSync(`/proc/${pid}/status`, "utf8").match(new RegExp(`^${field}:\\s+(\\d+)`, "m"))[1]);
}

/** What a process holds. Its children include zombies. */
export function holdings(pid) {
  const childrenOf = (thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8").match(/\d+/g) ?? [];
  try {
    const threads = readdirSync(`/proc/${pid}/task`);
    const descriptors = readdirSync(`/proc/${pid}/fd`).length;
    return { descriptors, threads: threads.length, children: threads.flatMap(childrenOf).length };
  } catch (error) {
    // A thread ended under our eyes.
    if (status(pid, "Threads") > 0 && ["ENOENT", "ESRCH"].includes(error.code)) return holdings(pid);
    throw error;
  }
}

/** Waits until a process holds no more than it did at `level`. */
export function backAt(level, pid) {
  return waitFor(
    () => Object.entries(holdings(pid)).every(([name, count]) => count <= level[name]),
    () => `${JSON.stringify(holdings(pid))} to fall to ${JSON.stringify(level)}`,
  );
}

export function waitForEnd(pids) {
  const runs = (pid) => {
    try {
      return !/^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, "utf8"));
    } catch {
      return false;
    }
  };
  return waitFor(() => !pids.some(runs), `the end of processes ${pids}`);
}
