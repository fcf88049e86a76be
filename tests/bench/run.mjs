// npm run bench [-- NAME...]: runs the files beside this one, and prints a row for each figure that they report.
import { fork } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";

const all = readdirSync(import.meta.dirname)
  .filter((file) => file.endsWith(".mjs") && file !== "run.mjs")
  .map((file) => file.slice(0, -".mjs".length));
const chosen = process.argv.length > 2 ? process.argv.slice(2) : all;
const unknown = chosen.find((name) => !all.includes(name));
if (unknown) {
  console.error(`no benchmark is named "${unknown}"; choose among ${all.join(", ")}`);
  process.exit(2);
}

const missed = [];

function report({ job, value, unit, target = "", met }) {
  const figure = `${typeof value === "number" ? Number(value.toPrecision(3)) : value} ${unit}`;
  const verdict = { true: "met", false: "MISSED", undefined: "" }[met];
  console.log(`${verdict.padEnd(7)}${job.padEnd(84)} ${figure.padEnd(26)} ${target}`.trimEnd());
  if (met === false) missed.push(job);
}

/** Wasm memory never shrinks, so in a shared process one file's peak would count against the next. */
async function runInOwnProcess(name) {
  console.log(`\n${name}`);
  const child = fork(import.meta.filename, [name]).on("message", report);
  const [code] = await once(child, "close");
  if (code !== 0) missed.push(`${name} did not finish`);
}

if (process.send) {
  await (await import(`./${chosen[0]}.mjs`)).default((row) => process.send(row));
} else {
  for (const name of chosen) await runInOwnProcess(name);
  console.log(missed.length === 0 ? "\nEvery target is met." : `\nMissed:\n${missed.join("\n")}`);
  process.exitCode = missed.length === 0 ? 0 : 1;
}
