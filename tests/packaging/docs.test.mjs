// The manual must stay true: its samples work and its links lead somewhere.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { output, ROOT } from "../support/index.mjs";
import { readPage, sourceFiles } from "./markdown.mjs";
import { COMPILED, checkSample, PROSE, typeErrors } from "./samples.mjs";

const pages = (await sourceFiles("*.md", ":!*/fixtures/*", ":!*.snapshot.*")).map(readPage);
const samples = pages.flatMap((page) => page.samples).filter(({ language }) => !PROSE.includes(language));

function leadsSomewhere(page, link) {
  const [file, anchor] = link.split("#").map(decodeURIComponent);
  const path = file ? join(dirname(page.path), file) : page.path;
  if (!existsSync(join(ROOT, path))) return false;
  return !anchor || !path.endsWith(".md") || readPage(path).anchors.includes(anchor);
}

test("every link within the repository leads to a file and a heading", () => {
  const broken = pages.flatMap((page) =>
    page.links
      .filter((link) => !URL.canParse(link) && !leadsSomewhere(page, link))
      .map((link) => `${page.path}: ${link}`),
  );
  assert.deepEqual(broken, []);
});

test("the README links to every page of docs/", () => {
  const linked = readPage("README.md").links.map((link) => link.split("#")[0]);
  const orphans = pages.map((page) => page.path).filter((path) => path.startsWith("docs/") && !linked.includes(path));
  assert.deepEqual(orphans, []);
});

test("samples of code compile against the built package", async (t) => {
  const compiled = samples.filter(({ language }) => COMPILED.includes(language));
  assert.ok(compiled.length > 0);
  for (const [index, errors] of (await typeErrors(compiled)).entries()) {
    await t.test(compiled[index].place, () => assert.deepEqual(errors, []));
  }
});

test("samples of commands and configs are valid", async (t) => {
  for (const sample of samples.filter(({ language }) => !COMPILED.includes(language))) {
    await t.test(`${sample.place} (${sample.language})`, async () => checkSample(sample));
  }
});

test("samples that are tests pass", async () => {
  const tests = samples.filter(({ code }) => code.includes('from "node:test"'));
  assert.ok(tests.length > 0);
  for (const { code } of tests) {
    const options = { input: code, cwd: import.meta.dirname, env: { NODE_TEST_CONTEXT: undefined } };
    assert.match(await output("node", ["--input-type=module", "--test-reporter=tap"], options), /^# pass [1-9]/m);
  }
});

test("a stale sample of each kind is caught", async () => {
  const [errors] = await typeErrors([{ language: "ts", code: 'await env.readTextFiles("a", context);' }]);
  assert.match(errors.join(), /readTextFiles/);
  await assert.rejects(checkSample({ language: "sh", code: "pi-env-relay serve --conf a" }), /--conf/);
  await assert.rejects(checkSample({ language: "sh", code: "npm run nothing" }), /nothing/);
  await assert.rejects(checkSample({ language: "toml", code: 'graze = "1m"' }), /graze/);
  await assert.rejects(checkSample({ language: "nginx", code: "proxy_nothing on;" }), /no file/);
});
