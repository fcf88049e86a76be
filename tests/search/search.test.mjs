import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { searchFiles } from "pi-env-web";
import { writeFiles } from "../ide/ide.mjs";
import { commitAll, git } from "../ide/project.mjs";
import { context, getOrThrow, startChain, waitFor } from "../support/index.mjs";
import { useSearch } from "./search.mjs";

const world = useSearch();

async function folder(files) {
  const cwd = await world.chain.folder();
  writeFiles(cwd, files);
  return cwd;
}

const pathsOf = async (options) => (await world.find({ pattern: "needle", ...options })).found.map(({ path }) => path);

test("anchors see lines without their BOM and CR, and a match never spans lines", async () => {
  const cwd = await folder({ a: "\ufeffone\r\ntwo \r\n\r\né😀" });
  const find = async (pattern) =>
    (await world.find({ cwd, pattern, regex: true })).found.map(({ line, ranges }) => [line, ...ranges]);
  assert.deepEqual(await find("^one$"), [[1, [0, 3]]]);
  assert.deepEqual(await find("\\s+$"), [[2, [3, 4]]]);
  assert.deepEqual(await find("^$"), [[3, [0, 0]]]);
  assert.deepEqual(await find("\\Atwo|one\\z"), [
    [1, [0, 3]],
    [2, [0, 3]],
  ]);
  assert.deepEqual(await find("one\\s+two"), []);
  assert.deepEqual(await find("É"), [[4, [0, 1]]]);
  assert.deepEqual((await find("z*")).at(-1), [4, [0, 0], [1, 1], [3, 3]]);
});

test("globs narrow the search, and do not bring ignored files back", async () => {
  const names = ["#a", "a.ts", "ignored.ts", "lib/src/d.ts", "src/b.ts", "src/c.js"];
  const cwd = commitAll(
    await folder({ ".gitignore": "ignored.ts", ...Object.fromEntries(names.map((name) => [name, "needle"])) }),
  );
  assert.deepEqual(await pathsOf({ cwd, include: ["*.ts"] }), ["a.ts", "lib/src/d.ts", "src/b.ts"]);
  assert.deepEqual(await pathsOf({ cwd, include: ["src"], exclude: ["*.js"] }), ["lib/src/d.ts", "src/b.ts"]);
  assert.deepEqual(await pathsOf({ cwd, include: ["./src", "#a"] }), ["#a", "src/b.ts", "src/c.js"]);
  assert.deepEqual(await pathsOf({ cwd, exclude: ["src/", "*.{ts,js}"] }), ["#a"]);
});

test("a nested repository and a linked work tree are searched under their own rules", async () => {
  const cwd = commitAll(await folder({ "top.log": "needle", ".gitignore": "*.txt" }));
  writeFiles(cwd, { "inner/tracked.log": "needle", "inner/free.txt": "needle" });
  commitAll(join(cwd, "inner"));
  git(cwd, "worktree", "add", "-q", "linked");
  writeFiles(cwd, { "inner/.gitignore": "*.log", "inner/ignored.log": "needle", "linked/.gitignore": "*.log" });
  assert.deepEqual(await pathsOf({ cwd }), ["inner/free.txt", "inner/tracked.log", "linked/top.log", "top.log"]);
});

test("only regular files are read, also where git tracks the name, and a damaged index is passed over", async () => {
  const outside = await folder({ file: "needle" });
  const cwd = commitAll(await folder({ pipe: "", link: "", "folder/file": "", plain: "needle" }));
  for (const name of ["pipe", "link", "folder"]) rmSync(join(cwd, name), { recursive: true });
  execFileSync("mkfifo", [join(cwd, "pipe")]);
  symlinkSync(join(outside, "file"), join(cwd, "link"));
  symlinkSync(outside, join(cwd, "folder"));
  assert.deepEqual(await pathsOf({ cwd }), ["plain"]);
  writeFileSync(join(cwd, ".git/index"), Buffer.concat([Buffer.from("DIRC\0\0\0\x04"), Buffer.alloc(500, 0xff)]));
  assert.deepEqual(await pathsOf({ cwd }), ["plain"]);
});

test("a long line gives the part around its first match, wherever in the line that is", async () => {
  // The tool reads 256 KiB at a time, and its pieces of a longer line overlap by 32 KiB.
  const leads = [0, 5000, 229_370, 229_376, 262_138, 262_144, 458_236, 3_000_000];
  const lines = leads.map((bytes) => `${"😀é".repeat(bytes / 6)}${"-".repeat(bytes % 6)}needle${"-".repeat(300_000)}`);
  const cwd = await folder({ a: `${lines.join("\r\n")}\r\nneedle` });
  const { found } = await world.find({ cwd, pattern: "needle" });
  assert.deepEqual(found.pop(), { path: "a", line: leads.length + 1, text: "needle", ranges: [[0, 6]] });
  assert.equal(found.length, lines.length);
  for (const { line, text, ranges, offset } of found) {
    const column = lines[line - 1].indexOf("needle");
    assert.deepEqual(ranges, [[column - offset, column - offset + 6]]);
    assert.ok(text.length <= 4096 && lines[line - 1].startsWith(text, offset));
  }
  assert.equal((await world.find({ cwd, pattern: "^[-é]|[😀é]$", regex: true })).matches, 0);
});

test("a replacement is expanded for each match, with groups only for a regex", async () => {
  const cwd = await folder({ a: "a=1 b=2" });
  const expand = async (options) => (await world.find({ cwd, ...options })).found[0].replacements;
  assert.deepEqual(await expand({ pattern: "(\\w)=(\\d)", regex: true, replacement: "$2$$$1" }), ["1$a", "2$b"]);
  assert.deepEqual(await expand({ pattern: "A=", replacement: "$0" }), ["$0"]);
});

test("maxMatches cuts the search short, and says so only if there was more", async () => {
  const cwd = await folder({ a: "x\n".repeat(3), b: "x\n".repeat(2) });
  for (const [maxMatches, matches, truncated] of [
    [0, 0, true],
    [4, 4, true],
    [5, 5, false],
    [Infinity, 5, false],
  ]) {
    const { found, ...result } = await world.find({ cwd, pattern: "x", maxMatches });
    assert.deepEqual([found.length, result], [matches, { matches, truncated }]);
  }
});

test("bad input is an error that names its fault", async () => {
  const cwd = await folder({ a: "" });
  for (const [options, code, message] of [
    [{ pattern: "ab(cd", regex: true }, "EINVAL", /\n {4}ab\(cd\n {6}\^\n.*unclosed group/],
    [{ pattern: "a)(b", regex: true }, "EINVAL", /unopened group/],
    [{ pattern: "(?<=a)b", regex: true }, "EINVAL", /look-around/],
    [{ pattern: "a\\nb", regex: true }, "EINVAL", /within one line/],
    [{ pattern: "" }, "EINVAL", /not empty/],
    [{ pattern: "x".repeat(20_000) }, "EINVAL", /16 KiB/],
    [{ include: ["[a"] }, "EINVAL", /'\[a'/],
    [{ maxMatches: -1 }, "EINVAL", /maxMatches/],
    [{ cwd: join(cwd, "missing") }, "ENOENT", /missing/],
    [{ cwd: join(cwd, "a") }, "ENOTDIR", /not a directory/],
  ]) {
    await assert.rejects(world.find({ cwd, pattern: "x", ...options }), { code, message });
  }
});

test("beside a search that is held, one is aborted, one throws, and the link breaks; each line arrives once", async () => {
  const lines = 200_000;
  const cwd = await folder({ a: "needle\n".repeat(lines) });
  const search = (onMatch, signal) => searchFiles(world.reader, { cwd, pattern: "needle", onMatch, signal });
  const gate = Promise.withResolvers();
  const seen = [];
  const held = search(({ line }) => seen.push(line) === 1 && gate.promise);
  await waitFor(() => seen.length > 0, "the first match");
  const whenHeld = seen.length;

  const abort = new AbortController();
  let calls = 0;
  await assert.rejects(
    search(() => abort.abort(++calls), abort.signal),
    { code: "aborted" },
  );
  assert.equal(calls, 1);
  await assert.rejects(
    search(() => assert.fail("mine")),
    { code: "callback_error" },
  );
  assert.equal(seen.length, whenHeld);

  world.chain.proxy.cut();
  gate.resolve();
  assert.deepEqual(await held, { matches: lines, truncated: false });
  assert.ok(seen.length === lines && seen.every((line, index) => line === index + 1));
});

test("without the grant `read`, or on a daemon without host tools, a search is refused", async (t) => {
  const options = { cwd: await folder({}), pattern: "x", onMatch() {} };
  const writer = world.chain.connect({ token: await world.chain.relay.token({ allow: "write" }) });
  await assert.rejects(searchFiles(writer, options), /grant/);
  const stock = await startChain({ target: "local", features: "" });
  t.after(stock.stop);
  await assert.rejects(searchFiles(stock.connection, options), { code: "not_supported" });
});

test("listDir tells of the names that it leaves out", async () => {
  const cwd = await folder({ plain: "" });
  writeFileSync(Buffer.from(`${cwd}/caf\xe9`, "latin1"), "");
  const invalid = [];
  const entries = getOrThrow(await world.chain.env.listDir(cwd, context, (name) => invalid.push(name)));
  assert.deepEqual([entries.map(({ name }) => name), invalid], [["plain"], ["caf\ufffd"]]);
});

test("a whole word ends at invalid UTF-8, and not at a letter outside ASCII", async () => {
  const cwd = await world.chain.folder();
  writeFileSync(
    join(cwd, "a"),
    Buffer.concat([Buffer.from("café écaf caf"), Buffer.of(0xff), Buffer.from("\ncafé\n")]),
  );
  const { found } = await world.find({ cwd, pattern: "caf", wholeWord: true });
  assert.deepEqual(found, [{ path: "a", line: 1, text: "café écaf caf\ufffd", ranges: [[10, 13]] }]);
});
