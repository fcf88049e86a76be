// Programs that a test starts, with their output kept, and ended by id when the test's process ends.
import { spawn, spawnSync } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join } from "node:path";
import { waitFor } from "./wait.mjs";

const running = new Set();

// Ahead of the removal of folders, which a live program could fill again.
process.prependListener("exit", () => {
  for (const child of running) killAll([...descendants(child.pid), child.pid]);
});
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

/** The full path of the first of these programs on `PATH`. */
export function which(...names) {
  const folders = [...process.env.PATH.split(delimiter), "/usr/sbin", "/usr/local/sbin"];
  for (const path of names.flatMap((name) => folders.map((folder) => join(folder, name)))) {
    try {
      accessSync(path, constants.X_OK);
      return path;
    } catch {
      // Try the next folder.
    }
  }
  throw new Error(`${names[0]} is not on PATH; list it in the area's area.json and run the tests with npm test`);
}

/** Starts a program. `stdout` and `stderr` grow as it prints; `exited` gives `{code, signal}`. */
export function start(program, args = [], { env, input, ...options } = {}) {
  const child = spawn(program, args, { ...options, env: { ...process.env, ...env } });
  const started = {
    child,
    pid: child.pid,
    stdout: "",
    stderr: "",
    running: true,
    signal: (name) => child.kill(name),

    /** Waits until `stream` matches, and fails at once if the program ends first. */
    waitForOutput: (pattern, stream = "stdout", limits) =>
      waitFor(
        () => {
          const match = started[stream].match(pattern);
          if (match || started.running) return match;
          throw new Error(`${program} ended without printing ${pattern}:\n${started.stdout}${started.stderr}`);
        },
        () => `${program} to print ${pattern}:\n${started.stdout}${started.stderr}`,
        limits,
      ),

    /** Asks the program to end, then kills it and whatever it had started. */
    async stop(signal = "SIGTERM", patienceMs = 3000) {
      if (!running.has(child)) return started.exited;
      const family = descendants(child.pid);
      child.kill("SIGCONT");
      child.kill(signal);
      const impatience = setTimeout(() => child.kill("SIGKILL"), patienceMs);
      await new Promise((resolve) => child.once("exit", resolve));
      clearTimeout(impatience);
      killAll(family);
      await waitFor(() => !family.some(isAlive), `the children of ${program} to end`);
      return started.exited;
    },
  };
  for (const stream of ["stdout", "stderr"]) {
    child[stream]?.setEncoding("utf8").on("data", (text) => {
      started[stream] += text;
    });
  }
  if (child.pid !== undefined) running.add(child);
  child.once("exit", () => running.delete(child));
  child.once("error", (error) => {
    started.stderr += error.message;
  });
  // A program may end without reading its input.
  child.stdin?.on("error", () => {});
  if (input !== undefined) child.stdin.end(input);
  started.exited = new Promise((resolve) => {
    child.once("close", (code, signal) => {
      started.running = false;
      resolve({ code, signal });
    });
  });
  return started;
}

/** Runs a program to its end and gives `{code, signal, stdout, stderr}`, whatever the code. */
export async function run(program, args, options) {
  const started = start(program, args, { input: "", ...options });
  return { ...(await started.exited), stdout: started.stdout, stderr: started.stderr };
}

/** Runs a program that must succeed, and gives its stdout. */
export async function output(program, args = [], options) {
  const { code, signal, stdout, stderr } = await run(program, args, options);
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} ended with ${code ?? signal}:\n${stdout}${stderr}`);
  return stdout;
}

/** Whether a process runs. A zombie does not: in a container, nothing may ever collect it. */
export function isAlive(pid) {
  const state = spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout.trim();
  return state !== "" && !state.startsWith("Z");
}

/** The ids of a process's children, their children, and so on. */
export function descendants(pid) {
  const table = spawnSync("ps", ["-A", "-o", "pid=,ppid="], { encoding: "utf8" }).stdout;
  const pairs = table.split("\n").map((line) => line.trim().split(/\s+/).map(Number));
  const family = [pid];
  for (const member of family) family.push(...pairs.filter(([, parent]) => parent === member).map(([id]) => id));
  return family.slice(1);
}

/** A loopback port that was free a moment ago, for programs that cannot pick their own. */
export async function freePort() {
  const server = createServer();
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

function killAll(pids) {
  for (const pid of pids) {
    try {
      process.kill(pid, "SIGKILL");
    } catch {
      // It has ended by itself.
    }
  }
}
