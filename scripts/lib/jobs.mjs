// Running one job of `npm test` in a temporary folder of its own.
import { spawn } from "node:child_process";
import {
  chmodSync,
  closeSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { killProcessesUsing, leftoversIn } from "./leftovers.mjs";
import { ROOT, TOOLS } from "./paths.mjs";

/**
 * @typedef {{name: string, commands: string[][], alone?: boolean}} Job
 * @typedef {{name: string, seconds: number, passed: number, failed: number, problems: string[], log: string}} Outcome
 */

const JOB_LIMIT_MINUTES = 30;

/** Tools that would otherwise call home, or leave a cache in the temporary folder. */
const QUIET = {
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
  DENO_NO_UPDATE_CHECK: "1",
  DO_NOT_TRACK: "1",
  NODE_DISABLE_COMPILE_CACHE: "1",
  POWERSHELL_TELEMETRY_OPTOUT: "1",
  POWERSHELL_UPDATECHECK: "Off",
  WRANGLER_HIDE_BANNER: "true",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  WRANGLER_SEND_METRICS: "false",
};

/** @type {Set<string>} */
const folders = new Set();

/** @param {string} folder */
function cleanUp(folder) {
  killProcessesUsing(folder);
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  folders.delete(folder);
}

process.on("exit", () => folders.forEach(cleanUp));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));

/**
 * Runs all of a job's commands, even after one fails. Their output goes to .tools/logs/, and with `live` to ours too.
 * @param {Job} job
 * @param {boolean} live
 * @returns {Promise<Outcome>}
 */
export async function runJob({ name, commands }, live) {
  // Short, for the sake of Unix sockets, and open, since some tests run as another user.
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "pi-t")));
  chmodSync(folder, 0o1777);
  folders.add(folder);
  mkdirSync(join(TOOLS, "logs"), { recursive: true });
  const logFile = join(TOOLS, "logs", `${name}.log`);
  const output = openSync(logFile, "w");

  const began = Date.now();
  const problems = [];
  const limit = setTimeout(() => {
    problems.push(`still running after ${JOB_LIMIT_MINUTES} minutes`);
    killProcessesUsing(folder);
  }, JOB_LIMIT_MINUTES * 60_000);
  for (const [program = "", ...args] of commands) {
    const child = spawn(program, args, {
      cwd: ROOT,
      env: { ...process.env, ...QUIET, TMPDIR: folder },
      stdio: ["ignore", "pipe", "pipe"],
    });
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk) => {
        writeSync(output, chunk);
        if (live) process.stdout.write(chunk);
      });
    }
    // A process that was left behind may hold the pipes open.
    const hangUp = () => [child.stdout.destroy(), child.stderr.destroy()];
    child.on("exit", () => setTimeout(hangUp, 2000).unref());
    const code = await new Promise((resolve) => child.on("close", resolve).on("error", resolve));
    if (code !== 0) problems.push(`failed: ${program} ${args.join(" ")}`);
  }
  clearTimeout(limit);
  closeSync(output);
  const seconds = (Date.now() - began) / 1000;

  problems.push(...(await leftoversIn(folder)).map((leftover) => `left behind: ${leftover}`));
  cleanUp(folder);
  const log = readFileSync(logFile, "utf8");
  /** @param {RegExp} pattern Finds a count as Node prints it, or as cargo does. */
  const total = (pattern) =>
    [...log.matchAll(pattern)].reduce((sum, [, node, cargo]) => sum + Number(node ?? cargo), 0);
  const passed = total(/^ℹ pass (\d+)|^test result: .* (\d+) passed/gm);
  const failed = total(/^ℹ fail (\d+)|^test result: .* (\d+) failed/gm);
  return { name, seconds, passed, failed, problems, log };
}
