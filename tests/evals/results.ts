/** The folder that a run leaves: its plan, the plan's digest, observations, transcripts and the report. */
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Score } from "./case.ts";
import { sha256 } from "./digest.ts";
import { nameOf, type Plan, type Trial } from "./plan.ts";
import { Refusal } from "./refusal.ts";

export const MEASURES = ["tokens", "toolCalls", "seconds", "cost"] as const;

/** A measure that is not known is absent, never zero. `cost` is in US dollars. */
export type Measures = { [name in (typeof MEASURES)[number]]?: number };

export type Ending = ({ status: "scored" } & Score) | { status: "skipped" | "unscored" | "errored"; detail: string };

export type Observed = Ending & {
  measures: Measures;
  /** The agent was stopped, and judged on what it had done by then. */
  limit?: "turns" | "seconds";
  /** How often the remote arm's session resumed. */
  reconnects?: number;
};

/** `plan` is the plan's digest. */
export type Observation = Trial & Observed & { plan: string };

export interface Results {
  plan: Plan;
  digest: string;
  observations: Observation[];
}

/** Gives the plan's digest, which `sha256sum --check plan.sha256` verifies. */
export function writePlan(folder: string, plan: Plan): string {
  if (existsSync(join(folder, "plan.json"))) throw new Refusal(`${folder} already holds a run; name another folder`);
  mkdirSync(join(folder, "transcripts"), { recursive: true });
  const text = `${JSON.stringify(plan, undefined, 2)}\n`;
  writeFileSync(join(folder, "plan.json"), text);
  writeFileSync(join(folder, "plan.sha256"), `${sha256(text)}  plan.json\n`);
  writeFileSync(join(folder, "observations.jsonl"), "");
  return sha256(text);
}

export function appendObservation(folder: string, observation: Observation): void {
  appendFileSync(join(folder, "observations.jsonl"), `${JSON.stringify(observation)}\n`, { flush: true });
}

export function writeTranscript(folder: string, trial: Trial, entries: readonly unknown[]): void {
  const lines = entries.map((entry) => `${JSON.stringify(entry)}\n`);
  writeFileSync(join(folder, "transcripts", `${nameOf(trial)}.jsonl`), lines.join(""));
}

export function readResults(folder: string): Results {
  const read = (name: string) => {
    if (!existsSync(join(folder, name))) throw new Refusal(`${folder} has no ${name}; name the folder of a run`);
    return readFileSync(join(folder, name), "utf8");
  };
  const text = read("plan.json");
  const digest = sha256(text);
  if (!read("plan.sha256").startsWith(digest)) throw new Refusal("plan.json was changed after the run began");
  const plan: Plan = JSON.parse(text);
  if (plan.version !== 1) throw new Refusal(`this runner cannot read a plan of version ${plan.version}`);

  const planned = new Set(plan.trials.map(nameOf));
  // What follows the last newline is nothing, or a line that a crash tore. Its trial then counts as missing.
  const lines = read("observations.jsonl").split("\n").slice(0, -1);
  const observations = lines.map((line, index) => {
    const observation = parseObservation(line);
    if (observation?.plan === digest && planned.has(nameOf(observation))) return observation;
    throw new Refusal(`line ${index + 1} of observations.jsonl is no observation of this plan`);
  });
  return { plan, digest, observations };
}

function parseObservation(line: string): Observation | undefined {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}
