// Plans, pairing and figures, on observations made up for the purpose.
import assert from "node:assert/strict";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tempDir } from "../support/folders.mjs";
import { formatReport } from "./format.ts";
import { makePlan } from "./plan.ts";
import { makeReport } from "./report.ts";
import { appendObservation, readResults, writePlan } from "./results.ts";

const SETTINGS = { model: "some/model", scripted: false, limits: { turns: 5, seconds: 5 }, inputs: {} };
const caseOf = (id, set = "remote", more) => ({ id, set, files: {}, prompt: id, judge() {}, ...more });
const scored = (verdict, measures = {}) => ({ status: "scored", verdict, measures });

/** `verdicts` has a word of P and F for each case and arm, with a letter for each run. */
function resultsOf(verdicts) {
  const cases = Object.keys(verdicts).map((id) => caseOf(id));
  const plan = makePlan(cases, Object.values(verdicts)[0][0].length, SETTINGS);
  const observations = plan.trials.map((trial) => {
    const letter = verdicts[trial.case][trial.arm === "local" ? 0 : 1][trial.run - 1];
    return { ...trial, ...scored(letter === "P" ? "pass" : "fail") };
  });
  return { plan, digest: "digest", observations };
}

const figuresOf = (results) => makeReport(results).comparisons[0].figures;

test("the order of the arms alternates between runs, and an unpaired case runs once", () => {
  const { trials } = makePlan([caseOf("a"), caseOf("b"), caseOf("s", "smoke")], 3, SETTINGS);
  assert.equal(
    trials.map((trial) => `${trial.case}${trial.run}${trial.arm[0]}`).join(" "),
    "s1r a1l a1r b1r b1l a2r a2l b2l b2r a3l a3r b3r b3l",
  );
});

test("a case's digest follows its prompt, files, setup and judge, and its name is its own", () => {
  const changes = [{}, { prompt: "other" }, { files: { a: "" } }, { setup: "true" }, { judge: () => 1 }];
  const digests = changes.map((change) => makePlan([caseOf("a", "docs", change)], 1, SETTINGS).inputs["case:a"]);
  assert.equal(new Set(digests).size, changes.length);
  assert.throws(() => makePlan([caseOf("a"), caseOf("a", "docs")], 1, SETTINGS), /two cases are named "a"/);
});

test("rates, lift and discordant pairs do not depend on the order of observations", () => {
  const results = resultsOf({ a: ["FF", "PP"], b: ["PF", "FP"] });
  results.observations.reverse();
  const { passRate, lift, onlyPassed, flaky } = figuresOf(results);
  assert.deepEqual([passRate, lift], [{ control: 0.25, treatment: 0.75 }, 0.5]);
  assert.deepEqual([onlyPassed, flaky], [{ control: 1, treatment: 3 }, ["b"]]);
  assert.match(formatReport(makeReport(results)), /pass rate +25\.0% +75\.0% +\+50\.0/);
});

for (const [flags, verdicts] of [
  [[], { a: ["FF", "PP"], b: ["FF", "FF"] }],
  [["no-lift"], { a: ["FF", "PP"], b: ["PP", "FF"] }],
  [["negative-delta"], { a: ["PP", "FF"], b: ["FF", "FF"] }],
  [["negative-delta", "control-saturated"], { a: ["PP", "FF"] }],
  [["treatment-saturated"], { a: ["FF", "PP"] }],
  [["no-lift", "control-saturated", "treatment-saturated"], { a: ["PP", "PP"] }],
  [["flaky"], { a: ["FF", "FP"] }],
]) {
  test(`flags: ${flags.join(", ") || "none"}`, () => {
    assert.deepEqual(figuresOf(resultsOf(verdicts)).flags, flags);
    assert.equal(makeReport(resultsOf(verdicts)).ok, true);
  });
}

test("a mean takes only the pairs in which both arms have the measure, and zero is a measure", () => {
  const results = resultsOf({ a: ["PPP", "PPP"] });
  const measures = {
    local: [{ tokens: 100, toolCalls: 0, cost: 1 }, { tokens: 9000 }, { tokens: 300 }],
    remote: [{ tokens: 200, toolCalls: 4 }, { cost: 1 }, { tokens: 600 }],
  };
  for (const each of results.observations) each.measures = measures[each.arm][each.run - 1];
  assert.deepEqual(figuresOf(results).means, {
    tokens: { control: 200, treatment: 400, pairs: 2 },
    toolCalls: { control: 0, treatment: 4, pairs: 1 },
  });
  assert.match(formatReport(makeReport(results)), /cost, USD +unknown +unknown\n/);
});

const ending = (status) => (all) => Object.assign(all.at(-1), { status, verdict: undefined, detail: "why" });
for (const [reason, spoil] of [
  ["missing", (all) => all.pop()],
  ["missing", (all) => Object.assign(all.at(-1), { model: "another/model" })],
  ["doubled", (all) => all.push(all.at(-1))],
  ...["skipped", "unscored", "errored"].map((status) => [status, ending(status)]),
]) {
  test(`an arm that is ${reason} blocks its pair, and its set reports no figure`, () => {
    const results = resultsOf({ a: ["PP", "PP"] });
    spoil(results.observations);
    const report = makeReport(results);
    assert.deepEqual([report.ok, report.comparisons[0].figures], [false, undefined]);
    assert.match(formatReport(report), new RegExp(`1 blocked\n  blocked: a, run 2: local is ${reason}`));
    assert.doesNotMatch(formatReport(report), /%/);
  });
}

test("a blocked set leaves the other's figures alone", () => {
  const plan = makePlan([caseOf("a"), caseOf("b", "docs")], 1, SETTINGS);
  const observations = plan.trials.slice(1).map((trial) => ({ ...trial, ...scored("pass") }));
  const { comparisons } = makeReport({ plan, digest: "digest", observations });
  assert.deepEqual([comparisons[0].figures, comparisons[1].figures.lift], [undefined, 0]);
});

test("a page that is a mismatch fails the run, and one that is inconclusive does not", () => {
  const plan = makePlan([caseOf("page", "audit")], 1, SETTINGS);
  const isOk = (verdict) => makeReport({ plan, observations: [{ ...plan.trials[0], ...scored(verdict) }] }).ok;
  assert.deepEqual(["match", "mismatch", "inconclusive"].map(isOk), [true, false, true]);
});

test("a folder takes one run, forgives a torn last line, and refuses a changed plan or a stranger's line", () => {
  const folder = tempDir("results");
  const { plan, observations } = resultsOf({ a: ["P", "P"] });
  const digest = writePlan(folder, plan);
  assert.throws(() => writePlan(folder, plan), /already holds a run/);

  appendObservation(folder, { ...observations[0], plan: digest });
  appendFileSync(join(folder, "observations.jsonl"), '{"plan": "');
  assert.equal(makeReport(readResults(folder)).comparisons[0].blocked[0].reason, "missing");

  for (const stranger of [{ plan: "another" }, { plan: digest, run: 2 }]) {
    writeFileSync(join(folder, "observations.jsonl"), `${JSON.stringify({ ...observations[0], ...stranger })}\n`);
    assert.throws(() => readResults(folder), /line 1 .* no observation of this plan/);
  }
  const path = join(folder, "plan.json");
  writeFileSync(path, readFileSync(path, "utf8").replace('"turns": 5', '"turns": 6'));
  assert.throws(() => readResults(folder), /plan.json was changed/);
});
