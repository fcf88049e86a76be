// Running programs from the checkout's root, with our own tools on PATH.
import { spawn, spawnSync } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";
import { CARGO_HOME, ROOT, TOOLS } from "./paths.mjs";

/** The environment as the user gave it, for programs that are theirs and not the build's. */
export const USER_ENV = { ...process.env };

process.env.PATH = [
  join(TOOLS, "js/node_modules/.bin"),
  join(TOOLS, "bin"),
  join(ROOT, "node_modules/.bin"),
  process.env.PATH,
  join(CARGO_HOME, "bin"),
  "/usr/sbin",
  "/sbin",
].join(delimiter);

/** A failure whose message says all there is to say, so that it is shown without a stack. */
export class Stop extends Error {}

/**
 * Runs a script's body, and turns a `Stop` into a message and exit code 1.
 * @param {() => Promise<unknown>} body
 */
export async function main(body) {
  try {
    await body();
  } catch (error) {
    const isUsage = error instanceof TypeError && "code" in error && String(error.code).startsWith("ERR_PARSE_ARGS");
    if (!(error instanceof Stop || isUsage)) throw error;
    console.error(`\nerror: ${error.message}`);
    process.exitCode = 1;
  }
}

/**
 * Like `Promise.all`, but a failure is thrown only once all have ended, so that none writes on after its message.
 * @param {Promise<unknown>[]} tasks
 */
export async function allFinished(tasks) {
  for (const result of await Promise.allSettled(tasks)) if (result.status === "rejected") throw result.reason;
}

/**
 * Shows progress. It goes to stderr, like the output of `run`, since stdout is for results such as the link to open.
 * @param {string} text
 */
export function announce(text) {
  console.error(`==> ${text}`);
}

/**
 * The full path of a program on PATH.
 * @param {string} name
 */
export function which(name) {
  const paths = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, name));
  return paths.find((path) => {
    try {
      accessSync(path, constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
}

/**
 * Runs a program that must succeed, and shows its output.
 * @param {string} program
 * @param {string[]} args
 * @param {{cwd?: string, env?: NodeJS.ProcessEnv}} [options]
 * @returns {Promise<void>}
 */
export function run(program, args, { cwd = ROOT, env } = {}) {
  return new Promise((resolve, reject) => {
    spawn(program, args, { cwd, env: { ...process.env, ...env }, stdio: ["ignore", 2, 2] })
      .on("error", (error) => reject(new Stop(`cannot run ${program}: ${error.message}`)))
      .on("exit", (code) => (code === 0 ? resolve() : reject(new Stop(`failed: ${program} ${args.join(" ")}`))));
  });
}

/**
 * Passes the signals that would end us on to a child until it ends, and gives its exit code. npm's own signals reach
 * us only because package.json says `exec`: dash would otherwise stay between us, and die without passing them on.
 * @param {import("node:child_process").ChildProcess} child
 * @returns {Promise<number>}
 */
export async function supervise(child) {
  /** @param {NodeJS.Signals} signal */
  const forward = (signal) => child.kill(signal);
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"];
  for (const signal of signals) process.on(signal, forward);
  const code = await new Promise((resolve) => child.on("close", resolve));
  for (const signal of signals) process.off(signal, forward);
  return code ?? 1;
}

/**
 * What a program prints, or undefined if it is missing or fails.
 * @param {string} program
 * @param {string[]} args
 */
export function capture(program, args) {
  const { status, stdout } = spawnSync(program, args, { cwd: ROOT, encoding: "utf8", maxBuffer: 64 << 20 });
  return status === 0 ? stdout.trim() : undefined;
}
