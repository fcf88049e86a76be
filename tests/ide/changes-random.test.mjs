// Changes against git, after each of a random sequence of operations. The page is never told to look again.
// The IDE reads `git status --porcelain=v2`; the expected rows come from other commands. `PI_ENV_SEEDS=20` runs longer.
import assert from "node:assert/strict";
import { appendFileSync, chmodSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { seeded } from "../support/random.mjs";
import { becomes, useStage, writeFiles } from "./ide.mjs";
import { commitAll, git } from "./project.mjs";

const SEEDS = Number(process.env.PI_ENV_SEEDS ?? 2);
const STEPS = 40;
const PATHS = ["a.txt", "b c.txt", "src/é.js", "src/deep/crlf.txt", "src/deep/-x", "docs/*.md"];
const WORDS = { M: "modified", T: "modified", A: "added", D: "deleted", R: "renamed" };

const stage = useStage();

/** What git prints. Many random commands fail, which is fine. */
function tryGit(root, ...args) {
  try {
    return git(root, "--literal-pathspecs", "--no-optional-locks", ...args);
  } catch (error) {
    return error.stdout;
  }
}

function operations(root, random) {
  const path = random.pick(PATHS);
  const line = () => `line ${random.below(1000)}${path.includes("crlf") ? "\r" : ""}\n`;
  const run =
    (...args) =>
    () =>
      tryGit(root, ...args);
  const write = () => writeFiles(root, { [path]: Array.from({ length: random.below(5) }, line).join("") });
  const append = () => (existsSync(join(root, path)) ? appendFileSync(join(root, path), line()) : write());
  return [
    ...[write, write, append, append],
    () => rmSync(join(root, path), { force: true }),
    () => existsSync(join(root, path)) && chmodSync(join(root, path), 0o755),
    run("add", "--", path),
    run("add", "--all"),
    run("add", "--intent-to-add", "--", path),
    run("rm", "-q", "--cached", "--", path),
    run("mv", "-k", "--", path, `moved-${random.below(2)}`),
    run("reset", "-q", "--", path),
    run("commit", "-qm", "Next"),
    run("reset", "-q", "--soft", "HEAD~"),
    run("stash", "-q"),
    run("stash", "pop", "-q"),
  ];
}

/** Each row's label, and for a file the arguments of its `git diff`. */
function expectedRows(root) {
  const fields = (...args) =>
    tryGit(root, ...args, "-z")
      .split("\0")
      .slice(0, -1);
  const conflicts = [...new Set(fields("ls-files", "--unmerged").map((entry) => entry.split("\t")[1]))];
  const changed = (...side) => {
    const rows = [];
    const listed = fields("diff", ...side, "--name-status", "-M");
    while (listed.length > 0) {
      const [letter] = listed.shift();
      const paths = listed.splice(0, letter === "R" ? 2 : 1);
      if (!conflicts.includes(paths.at(-1)))
        rows.push({ label: `${paths.at(-1)} ${WORDS[letter]}`, diff: [...side, "-M", "--", ...paths] });
    }
    return rows;
  };
  const untracked = fields("ls-files", "--others", "--exclude-standard").map((path) => ({
    label: `${path} untracked`,
    diff: ["--no-index", "--", "/dev/null", path],
  }));
  return Object.entries({
    Conflicts: conflicts.map((path) => ({ label: `${path} in conflict` })),
    Staged: changed("--cached"),
    "Not staged": [...changed(), ...untracked],
  }).flatMap(([label, rows]) => (rows.length > 0 ? [{ label }, ...rows] : []));
}

for (let seed = 1; seed <= SEEDS; seed++) {
  test(`after random git operations, the rows and diffs of Changes equal git's (seed ${seed})`, async (t) => {
    const random = seeded(seed);
    const root = commitAll(stage.folder(Object.fromEntries(PATHS.slice(0, 4).map((path) => [path, `${path}\n`]))));
    const ide = await stage.open(t, root);
    const shownLines = () =>
      ide.page
        .locator(".patch > :is(.added, .removed)")
        .evaluateAll((lines) =>
          lines.map(
            ({ className, lastChild }) => (className === "added" ? "+" : "-") + lastChild.textContent.replace(/␍$/, ""),
          ),
        );
    await ide.side("Changes");
    let compared = 0;
    for (let step = 0; step < STEPS; step++) {
      random.pick(operations(root, random))();
      const rows = expectedRows(root);
      await becomes(
        ide.changes,
        rows.map(({ label }) => label),
      );

      const row = random.pick(rows.filter(({ diff }) => diff));
      if (!row) continue;
      await ide.page
        .getByRole("treeitem")
        .nth(rows.indexOf(row))
        .click({ position: { x: 40, y: 10 } });
      const lines = tryGit(root, "diff", ...row.diff)
        .split(/\r?\n/)
        .filter((line) => /^[-+](?!-- |\+\+ )/.test(line));
      await becomes(shownLines, lines);
      compared += lines.length;
    }
    assert.ok(compared > 0);
  });
}
