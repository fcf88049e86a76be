import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bundle, output, runInBrowser, startChain, startSite } from "../support/index.mjs";

const CALLS = [
  ["bash", { command: "sh test.sh" }],
  ["read", { path: "sum.sh" }],
  ["edit", { path: "sum.sh", edits: [{ oldText: "$1 - $2", newText: "$1 + $2" }] }],
  ["write", { path: "docs/CHANGES.md", content: "Σ adds again.\n" }],
  ["bash", { command: "sh test.sh && git add -A && git commit -qm 'Fix the sum'" }],
];

test("Durable's read, write, edit and bash tools fix a git repository from a browser", async (t) => {
  const site = await startSite();
  t.after(() => site.stop());
  const chain = await startChain({ relay: { settings: { origins: [site.url] } } });
  t.after(() => chain.stop());
  const { url, token, target, cwd } = chain;
  const git = (...args) => output("git", args, { cwd, env: { HOME: chain.sshd.home } });
  writeFileSync(join(cwd, "sum.sh"), "echo $(($1 - $2))\n");
  writeFileSync(join(cwd, "test.sh"), 'got=$(sh sum.sh 2 3); echo "got $got"; [ "$got" = 5 ]\n');
  await git("init", "-q");
  await git("config", "user.name", "Test");
  await git("config", "user.email", "test@example.invalid");
  await git("add", "-A");
  await git("commit", "-qm", "Start");

  const page = await bundle(join(import.meta.dirname, "agent.mjs"));
  const { status, results } = await runInBrowser("chromium", site, page, { url, token, target, cwd, calls: CALLS });

  assert.equal(status, "done");
  const failures = results.map((result) => result.isError);
  assert.deepEqual(failures, [true, false, false, false, false], JSON.stringify(results));
  assert.match(results[0].text, /got -1/);
  assert.match(results[1].text, /\$1 - \$2/);
  assert.match(results[4].text, /got 5/);
  assert.equal(readFileSync(join(cwd, "docs/CHANGES.md"), "utf8"), "Σ adds again.\n");
  assert.equal(await git("show", "--format=%s", "--name-only"), "Fix the sum\n\ndocs/CHANGES.md\nsum.sh\n");
  assert.equal(await git("status", "--porcelain"), "");
});
