// Builds probe.c, puts it on a Windows host, and reads what it says.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { context, output, tempDir, which } from "../../support/index.mjs";
import { execute, ok } from "../suite.mjs";

export function compile(source, result, ...flags) {
  const args = ["-Wall", "-Werror", "-s", ...flags, "-o", result, join(import.meta.dirname, source)];
  return output(which("x86_64-w64-mingw32-gcc"), args);
}

let built;

/** Writes the probe to each of `paths`, and gives the first as an absolute path. */
export async function installProbe(env, ...paths) {
  built ??= (async () => {
    const file = join(tempDir("probe"), "probe.exe");
    await compile("probe.c", file, "-municode");
    return readFileSync(file);
  })();
  for (const path of paths) await ok(env.writeFile(path, await built, context));
  return ok(env.absolutePath(paths[0], context));
}

/** Runs a command that leads to the probe, and gives its `program`, `cwd`, `line`, `argv`, `env` and `stdin`. */
export async function describeStart(env, command, options) {
  const { exitCode, stdout, stderr } = await execute(env, command, options);
  assert.equal(exitCode, 0, stderr);
  const start = { argv: [], env: [] };
  for (const [, name, value] of stdout.split("\0").map((field) => field.match(/^(\w+) (.*)$/s))) {
    if (Array.isArray(start[name])) start[name].push(value);
    else start[name] = value;
  }
  return start;
}

/** Those of the processes that still run. */
export async function alive({ env, probe }, pids) {
  return (await execute(env, [probe, "alive", ...pids.map(String)])).stdout.match(/\d+/g)?.map(Number) ?? [];
}

export const pidsIn = (text) => [...text.matchAll(/pid (\d+)\n/g)].map(([, pid]) => Number(pid));
