// npm test [-- lint rust AREA... --no-build]
import { availableParallelism } from "node:os";
import { listAreas, prepareAreas, toolsOf } from "./lib/areas.mjs";
import { runJob } from "./lib/jobs.mjs";
import { filesOutside } from "./lib/leftovers.mjs";
import { build } from "./lib/parts.mjs";
import { TARGET } from "./lib/paths.mjs";
import { allFinished, announce, capture, main, run, Stop } from "./lib/shell.mjs";
import { ensureTools, missingTools } from "./lib/tools.mjs";

/** @typedef {import("./lib/jobs.mjs").Job} Job */
/** @typedef {import("./lib/jobs.mjs").Outcome} Outcome */

const CARGO_TEST = ["test", "--workspace", "--locked", "--no-fail-fast"];

/** What needs no system package, and nothing that only Linux has. */
const QUICK = ["lint", "examples", "core"];
/** The crates without I/O. `rust` includes them. */
const CORE_CRATES = ["client", "flow", "link", "protocol", "screen", "session"].flatMap((name) => [
  "-p",
  `pi-env-${name}`,
]);

/** @returns {Job} */
function lintJob() {
  const tracked = capture("git", ["ls-files", "--cached", "--others", "--exclude-standard", "*tsconfig.json"]);
  const projects = tracked?.split("\n").filter((path) => !path.includes("/fixtures/"));
  if (!projects) throw new Stop("linting needs a git checkout, to tell source from what was built");
  const strictly = ["--locked", "--all-targets", "--", "-D", "warnings"];
  return {
    name: "lint",
    alone: true,
    commands: [
      ["cargo", "fmt", "--all", "--check"],
      ["cargo", "clippy", "--workspace", ...strictly],
      ["cargo", "clippy", "-p", "pi-env-wasm", "--target", "wasm32-unknown-unknown", ...strictly],
      // They are a workspace of their own, which nothing else compiles.
      ["cargo", "clippy", "--manifest-path", "fuzz/Cargo.toml", "--target-dir", TARGET, ...strictly],
      ["biome", "ci", "--error-on-warnings", "--colors=off"],
      ...projects.map((project) => ["tsc", "-p", project]),
    ],
  };
}

/**
 * @param {import("./lib/areas.mjs").Area} area
 * @returns {Job}
 */
function areaJob({ name, alone, files }) {
  return { name, alone, commands: [["node", "--test", "--test-concurrency=1", "--test-reporter=spec", ...files]] };
}

/**
 * Jobs that need the whole machine go one by one, and then the others one to a core.
 * @param {Job[]} jobs
 */
async function runAll(jobs) {
  /** @type {Outcome[]} */
  const outcomes = [];
  /** @param {Job[]} queue */
  const work = async (queue) => {
    for (let job = queue.shift(); job; job = queue.shift()) {
      announce(`Testing ${job.name}`);
      const outcome = await runJob(job, jobs.length === 1);
      outcomes.push(outcome);
      if (outcome.problems.length > 0) console.log(outcome.log);
      if (jobs.length > 1) console.log(summary(outcome));
    }
  };
  await work(jobs.filter((job) => job.alone));
  const shared = jobs.filter((job) => !job.alone);
  await Promise.all(Array.from({ length: availableParallelism() }, () => work(shared)));
  return outcomes;
}

/**
 * Installing mostly waits for the network and the disk, so the native crates compile meanwhile.
 * @param {import("./lib/areas.mjs").Area[]} areas
 * @param {string[]} moreTools
 * @param {boolean} builds
 */
async function prepare(areas, moreTools, builds) {
  const tools = [...toolsOf(areas), ...moreTools];
  if (!builds) return prepareAreas(areas, tools);
  // Before anything slow starts, so that the user hears at once of what only they can install.
  missingTools(["cc", ...tools]);
  await ensureTools(["cc"]);
  await allFinished([prepareAreas(areas, tools), build(["relay"])]);
  await build();
}

/** @param {Outcome} outcome */
function summary({ name, seconds, passed, problems }) {
  const verdict = problems.length > 0 ? "FAILED" : "ok";
  const count = passed > 0 ? `${String(passed).padStart(6)} passed` : "";
  const line = `${verdict.padEnd(7)}${name.padEnd(14)}${seconds.toFixed(1).padStart(7)} s${count}`;
  return [line, ...problems.map((problem) => `         ${problem}`)].join("\n");
}

await main(async () => {
  const began = Date.now();
  const args = process.argv.slice(2);
  const names = args.filter((arg) => arg !== "--no-build").flatMap((name) => (name === "quick" ? QUICK : [name]));
  const areas = listAreas();
  const core = names.includes("core")
    ? [{ name: "core", commands: [["cargo", "test", "--locked", ...CORE_CRATES]] }]
    : [];
  const all = [lintJob(), { name: "rust", commands: [["cargo", ...CARGO_TEST]] }, ...core, ...areas.map(areaJob)];
  const unknown = names.find((name) => !all.some((job) => job.name === name));
  if (unknown) throw new Stop(`no area is named "${unknown}"; choose among ${all.map((job) => job.name).join(", ")}`);
  /** @param {{name: string}} job */
  const isChosen = ({ name }) =>
    names.length === 0 ? !areas.some((area) => area.name === name && area.optional) : names.includes(name);

  const lintTools = isChosen({ name: "lint" }) ? ["clippy", "rustfmt", "rust:wasm32-unknown-unknown"] : [];
  const rustTools = isChosen({ name: "rust" }) ? ["sshd"] : [];
  await prepare(areas.filter(isChosen), [...lintTools, ...rustTools], !args.includes("--no-build"));
  // Compiling would starve the tests that run beside it.
  if (isChosen({ name: "rust" })) await run("cargo", [...CARGO_TEST, "--no-run"]);

  const before = new Set(filesOutside());
  const outcomes = await runAll(all.filter(isChosen));
  console.log(`\n${outcomes.map(summary).join("\n")}\n${((Date.now() - began) / 1000).toFixed(0)} s in all`);

  const failed = outcomes.filter((outcome) => outcome.problems.length > 0).map((outcome) => outcome.name);
  const passed = outcomes.reduce((sum, outcome) => sum + outcome.passed, 0);
  const failures = outcomes.reduce((sum, outcome) => sum + Math.max(outcome.failed, outcome.problems.length), 0);
  console.log(`${passed} passed, ${failures} failed`);
  if (failed.length > 0) throw new Stop(`to run what failed again: npm test -- ${failed.join(" ")}`);
  const newFiles = filesOutside().filter((file) => !before.has(file));
  if (newFiles.length > 0) throw new Stop(`files appeared while the tests ran: ${newFiles.join(", ")}`);
});
