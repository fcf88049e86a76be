/** `npm run eval`. See docs/evals.md. */
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import type { Case } from "./case.ts";
import { allCases } from "./cases/index.ts";
import { formatReport } from "./format.ts";
import { chooseModel } from "./model.ts";
import { Refusal } from "./refusal.ts";
import { runEvals, writeReport } from "./runner.ts";

const USAGE = `PI_PROVIDER=provider PI_MODEL=model npm run eval -- [options] [set or case]...

  --runs N          pairs for each compared case (3)
  --turns N         tool rounds after which an agent is stopped (40)
  --seconds N       time after which an agent is stopped (600)
  --out FOLDER      where the results go (a new folder in tests/evals/results)
  --report FOLDER   run nothing, and report on what that folder holds
  --list            run nothing, and print the sets and their cases

Exits with 1 if anything is blocked, the smoke test fails or a page is a mismatch, and with 2 if it refuses to run.`;

const OPTIONS = {
  runs: { type: "string", default: "3" },
  turns: { type: "string", default: "40" },
  seconds: { type: "string", default: "600" },
  out: { type: "string" },
  report: { type: "string" },
  list: { type: "boolean" },
  help: { type: "boolean", short: "h" },
} as const;

function readArguments() {
  try {
    return parseArgs({ options: OPTIONS, allowPositionals: true });
  } catch (error) {
    throw new Refusal(`${(error as Error).message}\n\n${USAGE}`);
  }
}

function count(flag: string, text: string, most: number): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= most) return Number(text);
  throw new Refusal(`--${flag} takes a whole number from 1 to ${most}, not "${text}"`);
}

function select(names: string[]): Case[] {
  const cases = allCases();
  const isNamed = ({ id, set }: Case, name: string) => name === id || name === set;
  const unknown = names.find((name) => !cases.some((each) => isNamed(each, name)));
  if (unknown !== undefined) throw new Refusal(`no set or case is named "${unknown}"; --list prints them`);
  return cases.filter((each) => names.length === 0 || names.some((name) => isNamed(each, name)));
}

/** npm runs a script in the checkout's root, wherever the user is. */
function userPath(path: string): string {
  return resolve(process.env.INIT_CWD ?? "", path);
}

async function main(): Promise<number> {
  const { values, positionals } = readArguments();
  const cases = select(positionals);
  if (values.help || values.list) {
    console.log(values.help ? USAGE : cases.map(({ set, id }) => `${set.padEnd(8)}${id}`).join("\n"));
    return 0;
  }

  const fresh = join(import.meta.dirname, "results", new Date().toISOString().replaceAll(":", "-"));
  const report = values.report
    ? writeReport(userPath(values.report))
    : await runEvals({
        cases,
        runs: count("runs", values.runs, 1000),
        limits: { turns: count("turns", values.turns, 1000), seconds: count("seconds", values.seconds, 36_000) },
        folder: userPath(values.out ?? fresh),
        log: console.error,
        ...(await chooseModel(process.env.PI_PROVIDER, process.env.PI_MODEL, cases)),
      });
  process.stdout.write(formatReport(report));
  return report.ok ? 0 : 1;
}

try {
  process.exitCode = await main();
} catch (error) {
  if (!(error instanceof Refusal)) throw error;
  console.error(`eval: ${error.message}`);
  process.exitCode = 2;
}
