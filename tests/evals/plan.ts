/** The plan: every trial in its order, and digests of all that a result depends on, fixed before the first prompt. */
import { type ArmName, type Case, SETS, type SetName } from "./case.ts";
import { digestOf } from "./digest.ts";
import { Refusal } from "./refusal.ts";

/** One arm of one case, once. */
export interface Trial {
  set: SetName;
  case: string;
  /** `provider/model`. */
  model: string;
  run: number;
  arm: ArmName;
}

export interface Limits {
  turns: number;
  seconds: number;
}

export interface Plan {
  version: 1;
  model: string;
  /** The model is a script, so no figure says anything about an agent. */
  scripted: boolean;
  limits: Limits;
  /** Digests of the product, the docs, the source, the judges and each case. */
  inputs: Record<string, string>;
  trials: Trial[];
}

export function makePlan(cases: Case[], runs: number, settings: Omit<Plan, "version" | "trials">): Plan {
  const inputs = { ...settings.inputs };
  for (const { id, files, setup, prompt, judge } of cases) {
    if (`case:${id}` in inputs) throw new Refusal(`two cases are named "${id}"; rename one`);
    inputs[`case:${id}`] = digestOf([files, setup, prompt, String(judge)]);
  }

  const trials: Trial[] = [];
  for (const [set, arms] of Object.entries(SETS) as [SetName, ArmName[]][]) {
    const members = cases.filter((each) => each.set === set);
    for (let run = 1; run <= (arms.length === 2 ? runs : 1); run++) {
      for (const [index, { id }] of members.entries()) {
        // The second arm finds the provider's prompt cache warm. Turning by case too evens out an odd number of runs.
        const order = (run + index) % 2 === 1 ? arms : arms.toReversed();
        trials.push(...order.map((arm) => ({ set, case: id, model: settings.model, run, arm })));
      }
    }
  }
  return { version: 1, ...settings, inputs, trials };
}

export function nameOf({ set, case: id, run, arm }: Trial): string {
  return `${set}.${id}.${run}.${arm}`;
}
