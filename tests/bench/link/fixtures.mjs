// Files for the benchmarks that move data.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../support/index.mjs";

function firstMegabyte(listing) {
  const files = execFileSync("sh", ["-c", listing], { cwd: ROOT, encoding: "utf8" }).trim().split("\n").sort();
  return Buffer.concat(files.map((file) => readFileSync(join(ROOT, file)))).subarray(0, 1_000_000);
}

export const pisJavaScript = () =>
  firstMegabyte("find node_modules/@earendil-works/pi-durable node_modules/@earendil-works/pi-ai -name '*.js'");

export const ownSource = () => firstMegabyte("git ls-files '*.rs' '*.ts' '*.tsx' '*.mjs'");

/** Makes `folder<count>` in `cwd`, with that many empty files. */
export function makeFolder(cwd, count) {
  mkdirSync(join(cwd, `folder${count}`));
  execFileSync("sh", ["-c", `seq -f 'module-%g.ts' ${count} | xargs touch`], { cwd: join(cwd, `folder${count}`) });
}

/** The entries of `table` that `PI_ENV_BENCH` names, or all if it names none of them. */
export function chosen(table) {
  const named = Object.entries(table).filter(([name]) => process.env.PI_ENV_BENCH?.split(" ").includes(name));
  return named.length > 0 ? named : Object.entries(table);
}
