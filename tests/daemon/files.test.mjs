// The file operations and listFiles.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { MIB, startDaemon, withoutPrivileges } from "./wire.mjs";

function setUp(t, files = {}, options = {}) {
  const daemon = startDaemon(t, options);
  const at = (name) => join(daemon.dir, name);
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(at(name)), { recursive: true });
    fs.writeFileSync(at(name), content);
  }
  return { daemon, at };
}

test("lstat, realpath, rename, truncate, fsync and mkdtemp", async (t) => {
  const { daemon, at } = setUp(t, { a: "hello" });
  execFileSync("touch", ["-d", "1969-12-31 23:59:58.25 UTC", at("a")]);
  fs.symlinkSync("a", at("link"));
  const { dev, ino } = fs.statSync(at("a"));
  const info = { name: "a", kind: "file", size: 5, mtimeSec: -2, mtimeNsec: 250_000_000, dev, ino };
  assert.deepEqual(await daemon.result({ op: "lstat", path: at("a") }), info);
  assert.equal((await daemon.result({ op: "lstat", path: at("link") })).kind, "symlink");
  assert.equal((await daemon.result({ op: "lstat", path: "/dev/null" })).kind, "other");
  assert.equal((await daemon.result({ op: "lstat", path: "/" })).name, "");
  assert.deepEqual(await daemon.error({ op: "lstat", path: at("x") }), {
    code: "ENOENT",
    message: `ENOENT: no such file or directory, lstat '${at("x")}'`,
    syscall: "lstat",
    path: at("x"),
  });
  assert.equal(await daemon.code({ op: "lstat", path: at("a\0") }), "UNKNOWN");
  assert.deepEqual(await daemon.result({ op: "realpath", path: at("link") }), { path: at("a") });

  assert.deepEqual(await daemon.result({ op: "rename", path: at("a"), to: at("b") }), {});
  assert.equal((await daemon.error({ op: "rename", path: at("b"), to: at("no/c") })).path, at("b"));
  assert.deepEqual(await daemon.result({ op: "truncate", path: at("b"), size: 7 }), {});
  assert.equal(fs.readFileSync(at("b"), "utf8"), "hello\0\0");
  assert.equal(await daemon.code({ op: "truncate", path: at("a"), size: 0 }), "ENOENT");
  assert.deepEqual(await daemon.result({ op: "fsync", path: at("b") }), {});
  assert.equal(await daemon.code({ op: "fsync", path: daemon.dir }), "EISDIR");

  const { path } = await daemon.result({ op: "mkdtemp", path: at("pre-") });
  assert.match(path, /\/pre-[A-Za-z0-9]{6}$/);
  assert.equal(fs.statSync(path).mode & 0o777, 0o700);
});

test("mkdir, write and rm fail with the code and the path that Node gives", async (t) => {
  const { daemon, at } = setUp(t);
  const operations = [
    [{ op: "mkdir", recursive: true }, (path) => fs.promises.mkdir(path, { recursive: true })],
    [{ op: "mkdir" }, (path) => fs.promises.mkdir(path)],
    [
      { op: "write" },
      (path) => fs.promises.mkdir(dirname(path), { recursive: true }).then(() => fs.promises.writeFile(path, "")),
    ],
    [{ op: "write", parents: false }, (path) => fs.promises.writeFile(path, "")],
    [{ op: "rm" }, (path) => fs.promises.rm(path)],
    [{ op: "rm", recursive: true, force: true }, (path) => fs.promises.rm(path, { recursive: true, force: true })],
  ];
  const outcome = async (act) => {
    fs.rmSync(at("t"), { recursive: true, force: true });
    fs.mkdirSync(at("t/dir/sub"), { recursive: true });
    fs.writeFileSync(at("t/file"), "");
    const links = { dangling: "none", loop: "loop", toFile: "file", toDir: "dir" };
    for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, at(`t/${name}`));
    const { code, path } = (await act()) ?? {};
    return {
      code,
      path,
      tree: execFileSync("find", [at("t")], { encoding: "utf8" })
        .split("\n")
        .sort(),
    };
  };
  for (const [request, inNode] of operations) {
    for (const first of ["new", "file", "dir", "dangling", "loop", "toFile", "toDir", `new/${"x".repeat(300)}`]) {
      for (const path of ["", "/x", "/x/y"].map((rest) => at(`t/${first}${rest}`))) {
        const ours = await outcome(async () => (await daemon.start({ ...request, path }).reply).json);
        const nodes = await outcome(() => inNode(path).catch((error) => error));
        assert.deepEqual(ours, nodes, JSON.stringify({ ...request, path }));
      }
    }
  }
});

test("rm removes what it may, and names what it may not", async (t) => {
  const { daemon, at } = setUp(t, { "d/a/kept": "", "d/z": "" }, { wrap: withoutPrivileges });
  fs.chmodSync(at("d/a"), 0o555);
  const { code, path } = await daemon.error({ op: "rm", path: at("d"), recursive: true });
  fs.chmodSync(at("d/a"), 0o755);
  assert.deepEqual([code, path, fs.readdirSync(at("d"))], ["EACCES", at("d/a/kept"), ["a"]]);
});

test("chunks sent at once are written in order, and reads give them back", async (t) => {
  const { daemon, at } = setUp(t);
  const chunks = Array.from({ length: 200 }, (_, index) => randomBytes(index % 2 ? 200_000 : 3));
  const { handle: writer } = await daemon.result({ op: "write", path: at("new/f"), keep: true }, "start");
  assert.equal(writer, 1);
  await Promise.all(chunks.map((chunk) => daemon.result({ op: "writeChunk", handle: writer }, chunk)));
  assert.deepEqual(await daemon.result({ op: "close", handle: writer }), {});
  assert.deepEqual(await daemon.result({ op: "write", path: at("new/f"), append: true }, "end"), {});
  const whole = Buffer.concat([Buffer.from("start"), ...chunks, Buffer.from("end")]);

  const { handle, info } = await daemon.result({ op: "open", path: at("new/f") });
  assert.deepEqual([handle, info.size], [2, whole.length]);
  const capped = await daemon.payload({ op: "pread", handle, offset: 0, length: 2 ** 53 });
  assert.ok(capped.equals(whole.subarray(0, 16 * MIB - 65_536)));
  assert.equal(`${await daemon.payload({ op: "pread", handle, offset: whole.length - 3, length: 99 })}`, "end");
  assert.equal(`${await daemon.payload({ op: "pread", handle, offset: whole.length, length: 99 })}`, "");
  assert.equal(`${await daemon.payload({ op: "pread", handle, length: 2 })}`, "st");
  assert.equal(`${await daemon.payload({ op: "pread", handle, length: 3 })}`, "art");
  fs.renameSync(at("new/f"), at("g"));
  assert.deepEqual(await daemon.result({ op: "fstat", handle }), info);

  assert.equal(await daemon.code({ op: "readdir", handle, max: 1 }), "EBADF");
  assert.equal(await daemon.code({ op: "fstat", handle: writer }), "EBADF");
  assert.deepEqual(await daemon.result({ op: "close", handle: 999 }), {});
});

test("open takes regular files only, unless its mode is read", async (t) => {
  const { daemon, at } = setUp(t, { f: "x" });
  fs.symlinkSync("f", at("link"));
  execFileSync("mkfifo", [at("fifo")]);
  assert.equal(await daemon.code({ op: "open", path: daemon.dir }), "EISDIR");
  assert.equal(await daemon.code({ op: "open", path: at("fifo") }), "NOT_REGULAR");
  assert.equal(await daemon.code({ op: "open", path: at("link"), noFollow: true }), "SYMLINK");
  assert.equal((await daemon.result({ op: "open", path: at("link"), noFollow: true, mode: "read" })).stat.size, 1);
  const { handle, stat } = await daemon.result({ op: "open", path: daemon.dir, mode: "read" });
  assert.equal(stat.kind, "directory");
  assert.equal(await daemon.code({ op: "pread", handle, length: 1 }), "EISDIR");
});

test("scanLines gives its seven numbers, and can be cancelled", async (t) => {
  const { daemon, at } = setUp(t, { f: "ab\r\ncd\n\nef" });
  const { handle } = await daemon.result({ op: "open", path: at("f") });
  assert.deepEqual(await daemon.result({ op: "scanLines", handle, startLine: 1, endLine: 3 }), {
    newlines: 3,
    start: 4,
    end: 7,
    firstLineEnd: 6,
    lastLineStart: 7,
    selectedBytes: 3,
    firstLineBytes: 2,
  });
  assert.equal(await daemon.code({ op: "scanLines", handle, startLine: 1, endLine: 1 }), "EINVAL");
  fs.truncateSync(at("f"), 2 ** 40);
  const scan = daemon.start({ op: "scanLines", handle, startLine: 0 });
  scan.cancel();
  assert.equal((await scan.error()).code, "aborted");
});

test("readdir pages that are asked for at once hold every entry once, in order", async (t) => {
  const { daemon, at } = setUp(t, Object.fromEntries(Array.from({ length: 999 }, (_, name) => [`d/${name}`, ""])));
  fs.writeFileSync(Buffer.concat([Buffer.from(at("d/x")), Buffer.of(0xff)]), "");
  assert.equal(await daemon.code({ op: "opendir", path: at("d/0") }), "ENOTDIR");
  const { handle } = await daemon.result({ op: "opendir", path: at("d") });
  const asked = [0, ...Array(11).fill(111)].map((max) => daemon.result({ op: "readdir", handle, max }));
  await daemon.result({ op: "close", handle });
  const pages = await Promise.all(asked);
  const shapes = pages.map(({ entries, done }) => [entries.length, done]);
  assert.deepEqual(shapes, [[1, false], ...Array(9).fill([111, false]), [0, true], [0, true]]);

  const entries = pages.flatMap((page) => page.entries);
  const inOrder = [];
  for await (const { name } of fs.opendirSync(at("d"))) inOrder.push(name);
  assert.deepEqual(
    entries.map(({ name }) => name),
    inOrder,
  );
  const [odd, ...others] = entries.filter((entry) => entry.info?.kind !== "file");
  assert.deepEqual([odd.name, odd.raw, odd.error.code, others], ["x\ufffd", [0x78, 0xff], "ENOENT", []]);
});

test("listFiles walks in order, under git's rules and the request's limits", async (t) => {
  const names = [
    "r/b",
    "r/a/z",
    "r/a/x.log",
    "r/a/local",
    "r/a-b",
    "r/.env",
    "r/skip/x",
    "r/info",
    "r/global",
    "r/top",
  ];
  const { daemon, at } = setUp(t, {
    ...Object.fromEntries(names.map((name) => [name, ""])),
    "r/.gitignore": "*.log\n!.env\n",
    "r/a/.gitignore": "local\n",
    ".config/git/ignore": "global\n/top\n",
  });
  fs.symlinkSync("a", at("r/link"));
  execFileSync("mkfifo", [at("r/fifo")]);
  const list = async (more) => {
    const { json, payload } = await daemon.start({ op: "listFiles", path: at("r"), hidden: false, ...more }).reply;
    const records = `${payload}`.split("\0").slice(0, -1);
    assert.equal(json.count, records.length);
    return records.join(" ") + (json.truncated ? " …" : "");
  };
  const all = "da fa/local fa/x.log fa/z fa-b fb fglobal finfo llink dskip fskip/x ftop";
  assert.equal(await list(), all, "no rule applies outside a work tree");
  execFileSync("git", ["init", "-q", "--template=", at("r")]);
  fs.mkdirSync(at("r/.git/info"));
  fs.writeFileSync(at("r/.git/info/exclude"), "info\n");
  assert.equal(await list({ exclude: ["skip"] }), "da fa/z fa-b fb llink");
  assert.equal(await list({ gitignore: false }), all);
  assert.equal(await list({ path: at("r/a"), hidden: true }), "f.gitignore fz");
  assert.equal(await list({ path: at("r/link") }), "fz");
  assert.equal(await list({ hidden: undefined, maxEntries: 3 }), "f.env f.gitignore da …");
  assert.equal(await list({ maxEntries: 7 }), "da fa/z fa-b fb llink dskip fskip/x");
  assert.equal(await list({ maxBytes: 8 }), "da fa/z …");
  assert.equal(await list({ maxBytes: 7 }), "da …");
  assert.equal(await list({ timeoutMs: 0 }), " …");
  assert.equal(await daemon.code({ op: "listFiles", path: at("none") }), "ENOENT");
  assert.equal(await daemon.code({ op: "listFiles", path: at("r/b") }), "ENOTDIR");
});
