// npm run bench [-- NAME...]: runs the files beside this one, and prints a row for each figure that they report.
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

for (const name of chosen) {
  console.log(`\n${name}`);
  await (await import(`./${name}.mjs`)).default(report);
}
console.log(missed.length === 0 ? "\nEvery target is met." : `\nMissed:\n${missed.join("\n")}`);
process.exitCode = missed.length === 0 ? 0 : 1;
