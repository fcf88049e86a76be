// The runner from end to end, on pi-ai's scripted provider. No figure here says anything about a real model.
import assert from "node:assert/strict";
import { appendFileSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { openaiProvider } from "@earendil-works/pi-ai/providers/openai";
import { output, ROOT, run, start, tempDir } from "../support/index.mjs";
import { bash } from "./cases/helpers.ts";
import { allCases } from "./cases/index.ts";
import { SMOKE } from "./cases/smoke.ts";
import { SCRIPTED_NOTICE } from "./format.ts";
import { SCRIPTS, scriptedModel } from "./model.ts";
import { nameOf } from "./plan.ts";
import { readResults } from "./results.ts";
import { runEvals } from "./runner.ts";

const PROGRAM = join(import.meta.dirname, "run.ts");
const scripted = (model) => ({ env: { PI_PROVIDER: "faux", PI_MODEL: model } });
const command = (options, ...args) => run(process.execPath, [PROGRAM, ...args], options);
const readReport = (folder) => JSON.parse(readFileSync(join(folder, "report.json"), "utf8"));

/** The smoke test's task as a case of the comparison whose arms start fastest. */
const taskOf = (id, more) => ({ ...SMOKE, id, set: "docs", prompt: id, ...more });

function runWith(script, cases, { folder = tempDir("results"), runs = 1, limits } = {}) {
  const model = scriptedModel("test", script, cases);
  return runEvals({ ...model, cases, runs, folder, limits: { turns: 5, seconds: 600, ...limits }, log() {} });
}

// Trials mostly wait for their link.
describe("the command", { concurrency: 2 }, () => {
  for (const [set, extra] of [
    ["remote", "smoke"],
    ["docs", "audit-evals"],
  ]) {
    test(`passes every pair of "${set}" on the solutions, and calls that no result`, async () => {
      const folder = tempDir("results");
      const { code, stdout, stderr } = await command(scripted("solves"), "--runs", "1", "--out", folder, set, extra);
      assert.equal(code, 0, stderr + stdout);
      const { plan, observations } = readResults(folder);
      assert.deepEqual(observations.map(nameOf), plan.trials.map(nameOf));
      assert.match(await output("sha256sum", ["--check", "plan.sha256"], { cwd: folder }), /OK/);

      for (const [index, observation] of observations.entries()) {
        const name = nameOf(observation);
        assert.ok(["pass", "match"].includes(observation.verdict), `${name}: ${observation.detail}`);
        assert.ok(stderr.includes(`[${index + 1}/${observations.length}] ${name}: `));
        assert.match(readFileSync(join(folder, "transcripts", `${name}.jsonl`), "utf8"), /"toolResult"/);
        if (observation.arm === "remote") assert.ok(observation.reconnects > 0, `${name} met no fault`);
      }

      const report = readReport(folder);
      const [{ pairs, figures }] = report.comparisons;
      assert.equal(pairs, 6);
      assert.deepEqual(figures.flags, ["no-lift", "control-saturated", "treatment-saturated"]);
      assert.deepEqual(Object.keys(figures.means), ["tokens", "toolCalls", "seconds"]);
      assert.equal(report.scripted, true);
      assert.ok(stdout.includes(SCRIPTED_NOTICE));
      assert.equal(readFileSync(join(folder, "report.txt"), "utf8"), stdout);
    });
  }

  test("reports failing pairs with exit code 0, and a doubled arm with 1", async () => {
    const folder = tempDir("results");
    const failing = await command(scripted("idles"), "--runs", "1", "--out", folder, "narrow-token");
    assert.equal(failing.code, 0, failing.stderr);
    assert.deepEqual(readReport(folder).comparisons[0].figures.passRate, { control: 0, treatment: 0 });

    const path = join(folder, "observations.jsonl");
    appendFileSync(path, `${readFileSync(path, "utf8").split("\n")[0]}\n`);
    const doubled = await command({}, "--report", folder);
    assert.equal(doubled.code, 1);
    assert.match(doubled.stdout, /no pass rate: 1 blocked\n.*narrow-token, run 1: without-docs is doubled/);
  });

  test("skips the rest when the model fails the smoke test, and exits with 1", async () => {
    const { code, stdout } = await command(scripted("errs"), "--out", tempDir("results"), "smoke", "keep-bytes");
    assert.equal(code, 1);
    assert.match(stdout, /smoke, run 1: remote is errored \(model_error: "the script refuses"\)/);
    assert.match(stdout, /no pass rate: 3 blocked\n.*local is skipped/);
    assert.doesNotMatch(stdout, /%/);
  });

  test("keeps what it had observed when it is interrupted, and the rest is missing", async () => {
    const folder = tempDir("results");
    const args = [PROGRAM, "--runs", "1000", "--out", folder, "narrow-token"];
    const runner = start(process.execPath, args, scripted("idles"));
    await runner.waitForOutput(/\[1\/2000\]/, "stderr");
    await runner.stop("SIGINT", 60_000);
    assert.equal(readResults(folder).observations[0].verdict, "fail");
    const { code, stdout } = await command({}, "--report", folder);
    assert.equal(code, 1);
    assert.match(stdout, /run 1000: with-docs is missing/);
  });

  test("refuses bad input with its fix, before it writes anything", async () => {
    const folder = tempDir("results");
    const realModel = openaiProvider().getModels()[0].id;
    for (const [options, args, message] of [
      [{ env: { PI_PROVIDER: "" } }, [], /set PI_PROVIDER and PI_MODEL/],
      [scripted("constructor"), [], /one of solves, idles, errs/],
      [{ env: { PI_PROVIDER: "nobody", PI_MODEL: "m" } }, [], /no provider "nobody".*openai/],
      [{ env: { PI_PROVIDER: "openai", PI_MODEL: "m" } }, [], /openai has no model "m"/],
      [{ env: { PI_PROVIDER: "openai", PI_MODEL: realModel, OPENAI_API_KEY: "" } }, ["smoke"], /openai has no key/],
      [scripted("solves"), ["--runs", "0"], /--runs takes a whole number/],
      [scripted("solves"), ["--rnus"], /--runs N/],
      [scripted("solves"), ["absent"], /no set or case is named "absent"/],
      [{}, ["--report", folder], /has no plan.json/],
    ]) {
      const { code, stderr } = await command(options, "--out", folder, ...args);
      assert.equal(code, 2, stderr);
      assert.match(stderr, message);
    }
    assert.deepEqual(readdirSync(folder), []);
  });
});

test("the plan is whole before the first prompt, and each observation is stored before the next", async () => {
  const folder = tempDir("results");
  const seen = [];
  // Only the first trial idles, and that is the control's.
  const script = (subject, turn) => {
    const { plan, observations } = readResults(folder);
    if (turn === 0) seen.push(`${observations.length} of ${plan.trials.length}`);
    return (observations.length === 0 ? SCRIPTS.idles : SCRIPTS.solves)(subject, turn);
  };
  const report = await runWith(script, [taskOf("mixed")], { folder, runs: 2 });
  assert.deepEqual(seen, ["0 of 4", "1 of 4", "2 of 4", "3 of 4"]);
  const { passRate, flags, means } = report.comparisons[0].figures;
  assert.deepEqual([passRate, flags], [{ control: 0.5, treatment: 1 }, ["treatment-saturated", "flaky"]]);
  assert.deepEqual(means.toolCalls, { control: 1, treatment: 2, pairs: 2 });
});

test("a judge that throws and a workspace that cannot be set up block their pairs", async () => {
  const cases = [taskOf("a", { judge: async () => JSON.parse("") }), taskOf("b", { setup: "false; true" })];
  const { comparisons } = await runWith(SCRIPTS.idles, cases);
  assert.deepEqual(
    comparisons[0].blocked.map(({ reason }) => reason),
    ["unscored", "unscored", "errored", "errored"],
  );
});

test("an agent that reaches a limit is stopped, and judged on what it did", async () => {
  for (const [limit, calls, limits] of [
    ["turns", Array(9).fill(bash("true")), { turns: 2 }],
    ["seconds", [bash("sleep 600")], { seconds: 1 }],
  ]) {
    const folder = tempDir("results");
    await runWith(SCRIPTS.solves, [taskOf(limit, { set: "audit", solution: { calls } })], { folder, limits });
    const [observation] = readResults(folder).observations;
    assert.deepEqual([observation.limit, observation.verdict], [limit, "fail"]);
  }
});

test("a workspace that holds a page of the docs stops the run before any prompt", async () => {
  const folder = tempDir("results");
  const leaky = taskOf("leaky", { files: { "help.txt": readFileSync(join(ROOT, "docs/evals.md"), "utf8") } });
  let prompts = 0;
  const script = () => SCRIPTS.idles(prompts++);
  await assert.rejects(runWith(script, [leaky], { folder }), { name: "Refusal", message: /help.txt, a copy of/ });
  assert.deepEqual([prompts, existsSync(join(folder, "report.json"))], [0, false]);
});

test("every page of docs/ is audited, and docs/evals.md names every other case", () => {
  const [cases, page] = [allCases(), readFileSync(join(ROOT, "docs/evals.md"), "utf8")];
  const pages = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"));
  for (const name of pages)
    assert.ok(
      cases.some(({ id }) => `${id}.md` === `audit-${name}`),
      name,
    );
  for (const { id, set } of cases) assert.ok(set === "audit" || page.includes(`\`${id}\``), id);
});
