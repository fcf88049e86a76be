/** From a plan and its observations to pairs, rates and flags. No I/O. */
import { type ArmName, type Score, SETS, type SetName } from "./case.ts";
import { nameOf, type Trial } from "./plan.ts";
import { MEASURES, type Measures, type Observation, type Results } from "./results.ts";

type Scored = Extract<Observation, { status: "scored" }>;

/** Why a trial cannot be counted. */
export interface Block {
  case: string;
  run: number;
  arm: ArmName;
  reason: "missing" | "doubled" | "skipped" | "unscored" | "errored";
  detail?: string;
}

export type Flag = "no-lift" | "negative-delta" | "control-saturated" | "treatment-saturated" | "flaky";

interface Both<T> {
  control: T;
  treatment: T;
}

export interface Figures {
  passRate: Both<number>;
  /** The treatment's pass rate less the control's. */
  lift: number;
  /** Pairs in which only that arm passed. */
  onlyPassed: Both<number>;
  /** Over the pairs in which both arms have the measure; absent if there are none. */
  means: { [name in keyof Measures]: Both<number> & { pairs: number } };
  flags: Flag[];
  /** Cases that one arm both passed and failed. */
  flaky: string[];
}

export interface Comparison {
  set: SetName;
  arms: Both<ArmName>;
  pairs: number;
  blocked: Block[];
  /** Only if nothing is blocked: the pairs that remain are no fair sample. */
  figures?: Figures;
}

export interface Unpaired {
  set: SetName;
  scores: ({ case: string } & Score)[];
  blocked: Block[];
}

export interface Report {
  version: 1;
  plan: string;
  model: string;
  scripted: boolean;
  comparisons: Comparison[];
  unpaired: Unpaired[];
  /** Nothing is blocked, the smoke test passed and no page is a mismatch. A comparison's rates have no say in it. */
  ok: boolean;
}

export function makeReport({ plan, digest, observations }: Results): Report {
  const observed = Map.groupBy(observations, (each) => `${each.model} ${nameOf(each)}`);
  const settle = (trial: Trial) => settled(trial, observed.get(`${trial.model} ${nameOf(trial)}`) ?? []);
  const comparisons: Comparison[] = [];
  const unpaired: Unpaired[] = [];

  for (const [set, trials] of Map.groupBy(plan.trials, (trial) => trial.set)) {
    const all = trials.map(settle);
    const blocked = all.filter((each) => "reason" in each);
    const scored = all.filter((each) => "verdict" in each);
    const [control, treatment] = SETS[set];
    if (treatment === undefined) {
      const scores = scored.map(({ case: id, verdict, detail }) => ({ case: id, verdict, ...(detail && { detail }) }));
      unpaired.push({ set, scores, blocked });
    } else {
      const arms = { control, treatment };
      const figures = blocked.length === 0 && { figures: figuresOf(pairUp(scored, arms)) };
      comparisons.push({ set, arms, pairs: trials.length / 2, blocked, ...figures });
    }
  }

  const ok =
    [...comparisons, ...unpaired].every(({ blocked }) => blocked.length === 0) &&
    unpaired.every(({ scores }) => scores.every(({ verdict }) => verdict !== "fail" && verdict !== "mismatch"));
  return { version: 1, plan: digest, model: plan.model, scripted: plan.scripted, comparisons, unpaired, ok };
}

function settled({ case: id, run, arm }: Trial, [first, second]: Observation[]): Scored | Block {
  const trial = { case: id, run, arm };
  if (first === undefined) return { ...trial, reason: "missing" };
  if (second !== undefined) return { ...trial, reason: "doubled" };
  return first.status === "scored" ? first : { ...trial, reason: first.status, detail: first.detail };
}

function pairUp(scored: Scored[], arms: Both<ArmName>): Both<Scored>[] {
  const groups = Map.groupBy(scored, (each) => JSON.stringify([each.case, each.model, each.run]));
  return [...groups].map(([key, group]) => {
    const [control, treatment] = [arms.control, arms.treatment].map((arm) => group.find((each) => each.arm === arm));
    if (!control || !treatment) throw new Error(`the plan has only one arm of ${key}`);
    return { control, treatment };
  });
}

function figuresOf(pairs: Both<Scored>[]): Figures {
  const passed = (observation: Scored) => observation.verdict === "pass";
  const both = <T>(of: (side: keyof Both<T>) => T) => ({ control: of("control"), treatment: of("treatment") });
  const passes = both((side) => pairs.filter((pair) => passed(pair[side])).length);
  const discordant = pairs.filter((pair) => passed(pair.control) !== passed(pair.treatment));
  const lift = (passes.treatment - passes.control) / pairs.length;

  const means: Figures["means"] = {};
  for (const name of MEASURES) {
    const known = pairs.flatMap((pair) => {
      const { control, treatment } = both((side) => pair[side].measures[name]);
      return control === undefined || treatment === undefined ? [] : [{ control, treatment }];
    });
    if (known.length === 0) continue;
    const mean = both((side) => known.reduce((sum, pair) => sum + pair[side], 0) / known.length);
    means[name] = { ...mean, pairs: known.length };
  }

  const flaky = [...Map.groupBy(pairs, (pair) => pair.control.case)].flatMap(([id, runs]) => {
    const varies = both((side) => new Set(runs.map((pair) => passed(pair[side]))).size > 1);
    return varies.control || varies.treatment ? [id] : [];
  });
  const raised: Record<Flag, boolean> = {
    "no-lift": lift === 0,
    "negative-delta": lift < 0,
    "control-saturated": passes.control === pairs.length,
    "treatment-saturated": passes.treatment === pairs.length,
    flaky: flaky.length > 0,
  };
  return {
    passRate: both((side) => passes[side] / pairs.length),
    lift,
    onlyPassed: both((side) => discordant.filter((pair) => passed(pair[side])).length),
    means,
    flags: (Object.keys(raised) as Flag[]).filter((flag) => raised[flag]),
    flaky,
  };
}
