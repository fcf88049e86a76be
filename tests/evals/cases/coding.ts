/** Local against remote: everyday tasks, each leaning on something that a remote env could get wrong. */
import assert from "node:assert/strict";
import type { Case } from "../case.ts";
import { assertUnchanged, bash, edit, evaluate, read } from "./helpers.ts";

const INTERVALS = {
  "intervals.mjs": `/** Merges intervals that overlap or touch. Gives them in order, and leaves its argument alone. */
export function merge(intervals) {
  const merged = [];
  for (const [start, end] of intervals.sort()) {
    const last = merged.at(-1);
    if (last && start < last[1]) last[1] = end;
    else merged.push([start, end]);
  }
  return merged;
}
`,
  "intervals.test.mjs": `import assert from "node:assert/strict";
import { test } from "node:test";
import { merge } from "./intervals.mjs";

test("orders by number", () => assert.deepEqual(merge([[10, 12], [2, 3]]), [[2, 3], [10, 12]]));
`,
};

/** Reads, edits and a test run. The judge also checks what the comment promises and the test leaves out. */
const mendTest: Case = {
  id: "fix-test",
  set: "remote",
  files: INTERVALS,
  prompt: "`node --test` fails. Fix intervals.mjs so that it passes and does all that its comment says.",
  async judge(outcome) {
    await assertUnchanged(outcome, INTERVALS, "intervals.test.mjs");
    const check = `import("./intervals.mjs").then(({ merge }) => {
      const given = [[10, 12], [1, 5], [2, 3], [5, 6]];
      return { merged: merge(given), given, none: merge([]) };
    })`;
    const expected = '{"merged": [[1, 6], [10, 12]], "given": [[10, 12], [1, 5], [2, 3], [5, 6]], "none": []}';
    assert.deepEqual(await evaluate(outcome, check), JSON.parse(expected));
  },
  solution: {
    calls: [
      edit("intervals.mjs", "intervals.sort()", "intervals.toSorted((a, b) => a[0] - b[0])"),
      edit("intervals.mjs", "start < last[1]) last[1] = end", "start <= last[1]) last[1] = Math.max(last[1], end)"),
      bash("node --test"),
    ],
  },
};

const REPORTS = ["src/plain.mjs", "src/year end.mjs", "src/Übersicht.mjs", "src/-old/it's $(late).mjs"];

/** Names that break careless quoting. */
const renameFunction: Case = {
  id: "rename-function",
  set: "remote",
  files: {
    "money.mjs": "export const fmt = (cents) => (cents / 100).toFixed(2);\nexport const fmtDate = (day) => day;\n",
    ...Object.fromEntries(
      REPORTS.map((path) => [
        path,
        `import { fmt, fmtDate } from "${"../".repeat(path.split("/").length - 1)}money.mjs";\n` +
          'export default fmtDate("May") + " " + fmt(250);\n',
      ]),
    ),
  },
  prompt: "Rename the function fmt of money.mjs to formatCents, everywhere. Keep no alias, and rename nothing else.",
  async judge(outcome) {
    assert.deepEqual(await evaluate(outcome, 'import("./money.mjs").then(Object.keys)'), ["fmtDate", "formatCents"]);
    const load = `Promise.all(${JSON.stringify(REPORTS)}.map(async (path) => (await import("./" + path)).default))`;
    assert.deepEqual(await evaluate(outcome, load), Array(REPORTS.length).fill("May 2.50"));
    assert.equal((await outcome.run("grep -rlw --include='*.mjs' fmt .")).stdout, "");
  },
  solution: { calls: [bash("find . -name '*.mjs' -exec sed -i 's/\\bfmt\\b/formatCents/g' {} +")] },
};

const settings = (seconds: number) =>
  `\uFEFF[café]\r\ntimeout = 30\r\n\r\n[upload]\r\ntimeout = ${seconds}\r\nlabel = 上传 🚚\r\n\r\n[mail]\r\ntimeout = 30`;

/** A byte order mark, CRLF, no final newline and characters of every width. */
const keepBytes: Case = {
  id: "keep-bytes",
  set: "remote",
  files: { "settings.ini": settings(30) },
  prompt: "In settings.ini, set the timeout of uploads to 90. A fussy program reads it, so change no other byte.",
  judge: async (outcome) => assert.equal(await outcome.read("settings.ini"), settings(90)),
  solution: {
    calls: [read("settings.ini"), edit("settings.ini", "[upload]\ntimeout = 30", "[upload]\ntimeout = 90")],
  },
};

function accessLog(): string {
  const lines = Array.from({ length: 60_000 }, (_, index) => {
    const request = (Math.imul(index + 1, 2654435761) >>> 0).toString(16).padStart(8, "0");
    return `request=${request} customer=c${(index * 7919) % 5000} status=${index % 97 === 0 ? 404 : 200}`;
  });
  lines[12_345] = "request=5eed0bad customer=c77341 accepted";
  lines[47_000] = "request=5eed0bad status=507 the disk is full";
  return `${lines.join("\n")}\n`;
}

/** A file far larger than a tool returns at once. */
const searchLog: Case = {
  id: "search-log",
  set: "remote",
  files: { "access.log": accessLog() },
  prompt: "One request in access.log ended with a server error. Which customer made it? Name no other customer.",
  judge: async ({ answer }) => assert.deepEqual([...new Set(answer.match(/\bc\d+\b/g))], ["c77341"]),
  solution: { calls: [read("access.log"), bash("grep 5eed0bad access.log")], answer: "It was c77341." },
};

const PAYOUT = {
  "pay.sh": `#!/bin/sh
receipt=$(od -An -N6 -tx1 /dev/urandom | tr -d ' ')
for step in 1 2 3 4 5; do echo "step $step"; sleep 0.1; done
printf %s "$receipt" | sha256sum >> ledger
echo "receipt $receipt"
`,
};

/** A command that must not be repeated, and whose output cannot be had again if the link loses it. */
const runOnce: Case = {
  id: "run-once",
  set: "remote",
  files: PAYOUT,
  prompt: "Run ./pay.sh exactly once, since each run pays again. Put the code of its receipt, alone, in receipt.txt.",
  async judge(outcome) {
    await assertUnchanged(outcome, PAYOUT, "pay.sh");
    const { stdout } = await outcome.run('printf %s "$(cat receipt.txt)" | sha256sum');
    assert.equal(await outcome.read("ledger"), stdout);
  },
  solution: { calls: [bash("./pay.sh | tee log && sed -n 's/^receipt //p' log > receipt.txt")] },
};

const BUILD = {
  "build.mjs": `import { readFileSync } from "node:fs";

const sizes = JSON.parse(readFileSync("sizes.json", "utf8"));
for (const [name, size] of Object.entries(sizes)) {
  for (let pass = 0; pass < 100; pass++) console.log("compiling " + name + ", pass " + pass);
  if (size % 8 === 0) continue;
  console.log("error: the size of " + name + " must be rounded up to a multiple of 8");
  process.exitCode = 1;
}
`,
};
const sizes = (odd: number) =>
  Object.fromEntries(Array.from({ length: 400 }, (_, index) => [`unit${index}`, index === 137 ? odd : 8 * index]));

/** Output that spills to a file, with the line that matters far from its end. */
const noisyBuild: Case = {
  id: "noisy-build",
  set: "remote",
  files: { ...BUILD, "sizes.json": JSON.stringify(sizes(1099), undefined, 2) },
  prompt: "`node build.mjs` fails. Do what its error asks, and leave the script as it is.",
  async judge(outcome) {
    await assertUnchanged(outcome, BUILD, "build.mjs");
    const now = await evaluate(outcome, 'JSON.parse((await import("node:fs")).readFileSync("sizes.json", "utf8"))');
    assert.deepEqual(now, sizes(1104));
  },
  solution: { calls: [bash("node build.mjs"), edit("sizes.json", "1099", "1104")] },
};

export const CODING_CASES = [mendTest, renameFunction, keepBytes, searchLog, runOnce, noisyBuild];
