// Skipping a step whose inputs have not changed since it last succeeded.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { ROOT, TOOLS } from "./paths.mjs";
import { announce } from "./shell.mjs";

/**
 * Paths are files or folders, relative to the checkout.
 * @param {string} title
 * @param {{inputs: string[], outputs: string[]}} paths
 * @param {() => Promise<void>} action
 */
export async function whenChanged(title, { inputs, outputs }, action) {
  const stamp = join(TOOLS, "stamps", title.replace(/\W+/g, "-").toLowerCase());
  const hash = createHash("sha256");
  for (const file of inputs.flatMap((input) => filesUnder(resolve(ROOT, input)))) {
    hash.update(`${file}\0`).update(readFileSync(file));
  }
  const digest = hash.digest("hex");
  const built = outputs.every((output) => existsSync(resolve(ROOT, output)));
  if (built && existsSync(stamp) && readFileSync(stamp, "utf8") === digest) return;

  announce(title);
  rmSync(stamp, { force: true });
  await action();
  mkdirSync(dirname(stamp), { recursive: true });
  writeFileSync(stamp, digest);
}

/**
 * @param {string} path
 * @returns {string[]}
 */
function filesUnder(path) {
  if (!statSync(path).isDirectory()) return [path];
  const names = readdirSync(path).filter((name) => name !== "node_modules" && name !== "dist");
  return names.sort().flatMap((name) => filesUnder(join(path, name)));
}
