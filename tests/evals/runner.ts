/** A whole run: the proofs, the plan, every trial in its order, and the report. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Case } from "./case.ts";
import { formatProgress, formatReport, SCRIPTED_NOTICE } from "./format.ts";
import type { ChosenModel } from "./model.ts";
import { type Limits, makePlan } from "./plan.ts";
import { makeReport, type Report } from "./report.ts";
import { appendObservation, type Observed, readResults, writePlan, writeTranscript } from "./results.ts";
import { createStage } from "./sandbox/stage.ts";
import { checkArm, runTrial } from "./trial.ts";

export interface RunOptions extends ChosenModel {
  cases: Case[];
  /** How many pairs each compared case gets. */
  runs: number;
  limits: Limits;
  /** Where the results go. */
  folder: string;
  log(line: string): void;
}

export async function runEvals(options: RunOptions): Promise<Report> {
  const { cases, runs, limits, folder, models, model, scripted, log } = options;
  const stage = await createStage();
  try {
    const settings = { model: `${model.provider}/${model.id}`, scripted, limits, inputs: stage.digests };
    const plan = makePlan(cases, runs, settings);
    for (const arm of new Set(plan.trials.map((trial) => trial.arm))) await checkArm(stage, arm);
    const digest = writePlan(folder, plan);
    if (scripted) log(SCRIPTED_NOTICE);
    log(`${plan.trials.length} trials of ${plan.model}, into ${folder}`);

    let smokeFailed = false;
    for (const [index, trial] of plan.trials.entries()) {
      let observed: Observed = { status: "skipped", detail: "the smoke test did not pass", measures: {} };
      const subject = cases.find(({ id }) => id === trial.case);
      if (subject && !smokeFailed) {
        const { transcript, ...rest } = await runTrial(stage, trial.arm, subject, { models, model, limits });
        writeTranscript(folder, trial, transcript);
        observed = rest;
      }
      smokeFailed ||= trial.set === "smoke" && !(observed.status === "scored" && observed.verdict === "pass");
      const observation = { plan: digest, ...trial, ...observed };
      appendObservation(folder, observation);
      log(formatProgress(observation, index + 1, plan.trials.length));
    }
  } finally {
    stage[Symbol.dispose]();
  }
  return writeReport(folder);
}

/** Reports from what is on disk, so that a run that was cut short can be reported too. */
export function writeReport(folder: string): Report {
  const report = makeReport(readResults(folder));
  writeFileSync(join(folder, "report.json"), `${JSON.stringify(report, undefined, 2)}\n`);
  writeFileSync(join(folder, "report.txt"), formatReport(report));
  return report;
}
