// searchFiles against git grep, on generated trees. `PI_ENV_SEEDS=500` runs longer.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { seeded } from "../support/random.mjs";
import { byPlace, useSearch } from "./search.mjs";

const SEEDS = Number(process.env.PI_ENV_SEEDS ?? 15);
const world = useSearch();

const latin1 = (text) => Buffer.from(text, "latin1");
const FOLDERS = ["", "", "src/", "src/deep/", "build/", "src/build/", ".hidden/", "sp ace/", "日本/"];
const NAMES = [
  "a.txt",
  "b.log",
  "keep.log",
  ".dot",
  "-rf",
  "new\nline",
  'q"uo:te',
  "é😀.js",
  "back\\slash",
  "[x]*",
  latin1("caf\xe9"),
];
const WORDS = [
  "needle",
  "Needle",
  "needles",
  "a.b",
  "axb",
  "x42",
  " ",
  " ",
  "\t",
  "😀",
  "é ",
  latin1("\xff"),
  latin1("\xe2\x82 "),
];
const IGNORES = ["*.log", "!keep.log", "build/", "/src/deep", ".*", "a.txt", "sp ace"];
/** How the repository stores its index. */
const LAYOUTS = [
  { init: [], after: [] },
  { init: [], after: ["update-index", "--index-version", "4"] },
  { init: [], after: ["update-index", "--split-index"] },
  { init: ["--object-format=sha256"], after: [] },
];
/** The options of searchFiles, those of git grep, and the same as a pattern of JavaScript, for the ranges. */
const QUERIES = [
  [{ pattern: "needle" }, ["-Fi"], /needle/gi],
  [{ pattern: "a.b", caseSensitive: true }, ["-F"], /a\.b/g],
  [{ pattern: "😀Needle", caseSensitive: true }, ["-F"], /😀Needle/g],
  [{ pattern: "needle", wholeWord: true }, ["-Fiw"], /(?<![\wé])needle(?![\wé])/gi],
  [{ pattern: "x[0-9]+|Ne+dles?", regex: true, caseSensitive: true }, ["-E"], /x[0-9]+|Ne+dles?/g],
];

const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1", GIT_CONFIG_GLOBAL: "/dev/null", LC_ALL: "C" };
const git = (cwd, ...args) => execFileSync("git", args, { cwd, env, stdio: "pipe" });

function writeRandomFiles(root, random, count) {
  const paths = [];
  while (paths.length < count) {
    const folder = join(root, random.pick(FOLDERS), "/");
    mkdirSync(folder, { recursive: true });
    const end = random.pick(["\n", "\r\n"]);
    const parts = [random.pick(["", "", "", "\ufeff", "\0"])];
    // Now and then the file is larger than the tool's buffer.
    if (random.chance(0.1)) parts.push(`filler${end}`.repeat(37_000 + random.below(1000)));
    for (let words = random.below(30); words > 0; words--) parts.push(random.chance(0.25) ? end : random.pick(WORDS));
    // A word character that is not ASCII is one for searchFiles only, so none stands next to a word.
    const content = Buffer.concat(parts.map((part) => Buffer.from(part === "é " ? " é " : part)));
    paths.push(Buffer.concat([Buffer.from(folder), Buffer.from(random.pick(NAMES))]));
    writeFileSync(paths.at(-1), content);
  }
  return paths;
}

function generate(root, random, layout) {
  git(root, "init", "-q", ...layout.init);
  const tracked = writeRandomFiles(root, random, 25);
  symlinkSync("src", join(root, "link"));
  git(root, "add", "-A");
  // An entry like this has more flags than the others.
  writeFileSync(join(root, "intended.log"), "needle\n");
  git(root, "add", "--intent-to-add", "intended.log");
  if (layout.after.length > 0) git(root, ...layout.after);
  rmSync(random.pick(tracked));
  writeRandomFiles(root, random, 25);
  mkdirSync(join(root, "src"), { recursive: true });
  for (const file of [".gitignore", "src/.gitignore", ".git/info/exclude", ".ignore"]) {
    writeFileSync(join(root, file), IGNORES.filter(() => random.chance(0.3)).join("\n"));
  }
}

/** The hits in untracked files and in tracked ones, which git gives in two runs if some of those are ignored. */
function gitGrep(cwd, flags, pattern) {
  const hits = new Map();
  for (const scope of [["--untracked"], []]) {
    const { status, stdout, stderr } = spawnSync("git", ["grep", "-znI", ...scope, ...flags, "-e", pattern], {
      cwd,
      env,
    });
    assert.ok(status < 2, String(stderr));
    for (const [, path, line, whole] of String(stdout).matchAll(/([^\0]*)\0(\d+)\0([^\n]*)\n/gy)) {
      const text = whole.replace(/\r$/, "").replace(line === "1" ? /^\ufeff/ : /^$/, "");
      hits.set(`${path}\0${line}`, { path, line: Number(line), text });
    }
  }
  return [...hits.values()].sort(byPlace);
}

test("on generated trees, the hits are those of git grep in untracked and in tracked files", async () => {
  let compared = 0;
  for (let seed = 1; seed <= SEEDS; seed++) {
    const root = await world.chain.folder();
    generate(root, seeded(seed), LAYOUTS[seed % LAYOUTS.length]);
    for (const cwd of [root, join(root, "src")]) {
      for (const [options, flags, inJavaScript] of QUERIES) {
        const expected = gitGrep(cwd, flags, options.pattern).map((hit) => ({
          ...hit,
          ranges: [...hit.text.matchAll(inJavaScript)].map(({ index, 0: text }) => [index, index + text.length]),
        }));
        const actual = await world.find({ cwd, ...options });
        const about = { seed, cwd, pattern: options.pattern };
        assert.deepEqual({ about, ...actual }, { about, matches: expected.length, truncated: false, found: expected });
        compared += expected.length;
      }
    }
  }
  assert.ok(compared > 50 * SEEDS, `only ${compared} hits were compared`);
});
