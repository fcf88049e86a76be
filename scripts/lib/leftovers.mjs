// Finding what tests left behind.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { capture } from "./shell.mjs";

const PATIENCE_MS = 10_000;

/**
 * The processes of one job. Its private temporary folder is in the environment of all that it starts, also across ssh,
 * or else, as with sshd, in their arguments.
 * @param {string} folder
 * @returns {{pid: number, command: string}[]}
 */
export function processesUsing(folder) {
  const linux = process.platform === "linux";
  const lines = capture("ps", ["-A", "-ww", ...(linux ? [] : ["-E"]), "-o", "pid=,args="])?.split("\n") ?? [];
  return lines
    .map((line) => ({ pid: Number.parseInt(line, 10), command: line.replace(/^\s*\d+\s/, "") }))
    .filter(({ pid, command }) => command.includes(folder) || (linux && environmentOf(pid).includes(folder)));
}

/** @param {number} pid */
function environmentOf(pid) {
  try {
    return readFileSync(`/proc/${pid}/environ`, "latin1");
  } catch {
    return ""; // It has ended, or is another user's.
  }
}

/** @param {string} folder */
export function killProcessesUsing(folder) {
  for (const { pid } of processesUsing(folder)) capture("kill", ["-KILL", String(pid)]);
}

/**
 * Describes what a finished job left in and around its temporary folder.
 * @param {string} folder
 */
export async function leftoversIn(folder) {
  const deadline = Date.now() + PATIENCE_MS;
  while (processesUsing(folder).length > 0 && Date.now() < deadline) await sleep(200);
  return [
    ...processesUsing(folder).map(({ pid, command }) => `process ${pid}: ${command.slice(0, 200)}`),
    ...readdirSync(folder).map((name) => `file ${join(folder, name)}`),
  ];
}

/** Files where a careless test would write: untracked ones in the checkout, and daemons in the real home. */
export function filesOutside() {
  const daemons = join(homedir(), ".pi/mobile/tools/web");
  return [
    ...(capture("git", ["ls-files", "--others", "--exclude-standard"])?.split("\n") ?? []),
    ...(existsSync(daemons) ? readdirSync(daemons).map((name) => join(daemons, name)) : []),
  ];
}
