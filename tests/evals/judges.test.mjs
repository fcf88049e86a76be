// That judges fail what they should. runner.test.mjs shows that each passes its case's solution.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { SETS } from "./case.ts";
import { allCases } from "./cases/index.ts";
import { quote } from "./sandbox/sandbox.ts";
import { createStage } from "./sandbox/stage.ts";
import { judge, withSandbox } from "./trial.ts";

const cases = allCases();
let stage;

before(async () => {
  stage = await createStage();
});
after(() => stage?.[Symbol.dispose]());

/** Judges a case after a shell command has stood in for the agent, whose answer is what it prints. */
function judgeAfter(subject, command) {
  return withSandbox(stage, SETS[subject.set][0], subject, async (sandbox) => {
    const { code, stdout, stderr } = await sandbox.run(command);
    assert.equal(code, 0, stderr);
    return judge(subject, sandbox, stdout);
  });
}

/** Writes a file of the solution, with one change. */
function altered(id, from, to) {
  const { path, content } = cases.find((each) => each.id === id).solution.calls[0].arguments;
  assert.notEqual(content.replace(from, to), content);
  return `printf %s ${quote(content.replace(from, to))} > ${path}`;
}

/** For each case, work that looks done, and what the judge should say of it. */
const NEAR_MISSES = {
  smoke: ["echo lighthouse | tee loud.txt", /LIGHTHOUSE/],
  "fix-test": ["sed -i 's/sort()/sort((a, b) => a[0] - b[0])/' intervals.mjs && node --test", /merged/],
  "rename-function": ["sed -i 's/\\bfmt\\b/formatCents/g' money.mjs src/*.mjs", /export named 'fmt'/],
  "keep-bytes": ["sed -i '5s/30/90/' settings.ini && echo >> settings.ini", /equal/],
  "search-log": ["echo c77341 or c12", /c12/],
  "run-once": ["./pay.sh; ./pay.sh | sed -n 's/^receipt //p' > receipt.txt", /equal/],
  "noisy-build": ["sed -i s/1099/1096/ sizes.json && node build.mjs >/dev/null", /1096/],
  "configure-relay": [altered("configure-relay", /origins.*/, ""), /listed: \[\]/],
  "reach-host": [altered("reach-host", "7420", "7421"), /pi-env-relay trust/],
  "narrow-token": [
    "pi-env-relay token --config relay.toml --target here --allow read,exec --ttl 2h --subject dashboard > token.txt",
    /exec/,
  ],
  "shut-out": ["rm -r ~/state", /builder: \[\]/],
  "run-remotely": [altered("run-remotely", "slice(2)", 'slice(2).join(" ")'), /status/],
  "save-safely": [altered("save-safely", "{ ifUnchanged: info }", "{}"), /ours/],
};

for (const subject of cases.filter(({ set }) => set !== "audit")) {
  test(`${subject.id} fails an untouched workspace and a near miss`, async () => {
    const [command, complaint] = NEAR_MISSES[subject.id];
    const [untouched, missed] = await Promise.all([judgeAfter(subject, "true"), judgeAfter(subject, command)]);
    assert.deepEqual([untouched.verdict, missed.verdict], ["fail", "fail"]);
    assert.match(missed.detail, complaint);
  });
}

test("an audit's verdict stands only on quotations that exist", async () => {
  const subject = cases.find(({ id }) => id === "audit-evals");
  const { findings } = JSON.parse(subject.solution.calls[0].arguments.content);
  const refuted = { ...findings[0], holds: false };
  for (const [expected, verdict, given] of [
    ["match", "match", findings],
    ["mismatch", "mismatch", [...findings, refuted]],
    ["inconclusive", "inconclusive", findings],
    ["inconclusive", "mismatch", findings],
    ["inconclusive", "match", [...findings, refuted]],
    ["inconclusive", "match", [findings[0], findings[0], findings[0]]],
    ["inconclusive", "mismatch", [{ ...refuted, claim: "the page never says this" }]],
    ["inconclusive", "mismatch", [{ ...refuted, code: "the code never says this" }]],
    ["inconclusive", "mismatch", [{ ...refuted, code: "" }]],
    ["inconclusive", "mismatch", [{ ...refuted, file: "docs/evals.md", code: refuted.claim }]],
    ["inconclusive", "mismatch", [{ ...refuted, file: "/home/agent/project/audit.json", code: refuted.claim }]],
    ["inconclusive", "mismatch", [null]],
    ["inconclusive", "match", undefined],
  ]) {
    const audit = JSON.stringify({ verdict, findings: given });
    assert.equal((await judgeAfter(subject, `printf %s ${quote(audit)} > audit.json`)).verdict, expected, audit);
  }
});
