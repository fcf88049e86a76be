// Windows' paths and files. These cases use only the client, and so run on a real host as they do under Wine.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { win32 } from "node:path";
import { context, waitFor } from "../../support/index.mjs";
import { codeOf, execute, ok, open } from "../suite.mjs";

const [READ_ONLY, HIDDEN] = [1, 2];

const names = async (env, path) => (await ok(env.listDir(path, context))).map(({ name }) => name).sort();
const attributes = async ({ env, probe }, ...args) =>
  Number((await execute(env, [probe, "attributes", ...args.map(String)])).stdout);

/** Each gets `{chain, probe, env}`, where `env` is in a fresh folder. */
export const FILE_CASES = {
  async "hello describes the host"({ chain, env }) {
    const info = await chain.connection.info();
    assert.partialDeepStrictEqual(info, { os: "windows", separator: "\\" });
    for (const path of [info.home, info.tmpdir, info.cwd]) {
      assert.match(path, /^[A-Z]:\\.*[^\\]$/i);
      assert.equal((await ok(env.fileInfo(path, context))).kind, "directory");
    }
    const file = await ok(env.createTempFile({ suffix: ".txt" }, context));
    assert.equal(win32.dirname(win32.dirname(file)), info.tmpdir);
    await ok(env.remove(win32.dirname(file), { recursive: true }, context));
  },

  async "paths resolve by Windows' rules"({ chain, env }) {
    const { home } = await chain.connection.info();
    const drive = env.cwd.slice(0, 2);
    for (const [path, expected] of [
      ["a/b\\..\\c", `${env.cwd}\\a\\c`],
      ["\\top", `${drive}\\top`],
      [`${drive}near`, `${env.cwd}\\near`],
      ["Q:far", "Q:\\far"],
      ["~\\notes", `${home}\\notes`],
      ["file:///Q:/a%20b", "Q:\\a b"],
      ["//server/share/a/../..", "\\\\server\\share\\"],
    ]) {
      assert.equal(await ok(env.absolutePath(path, context)), expected);
    }
    assert.equal(await ok(env.joinPath(["a/b", "..", "c"], context)), "a\\c");
    assert.equal((await ok(env.fileInfo("\\", context))).kind, "directory");
  },

  async "bytes, names and times come back as they were written"({ env }) {
    const [path, bytes] = ["déjà/日本 語.bin", Buffer.concat([Buffer.from("\r\n\n\x1a"), randomBytes(3 << 20)])];
    await ok(env.writeFile(path, bytes, context));
    await ok(env.appendFile(path, "end", context));
    assert.ok(Buffer.concat([bytes, Buffer.from("end")]).equals(await ok(env.readBinaryFile(path, context))));
    await ok(env.truncateFile(path, 3, context));
    await ok(env.flushFile(path, context));
    assert.equal(await ok(env.readTextFile(path.toUpperCase(), context)), "\r\n\n");
    const [info] = await ok(env.listDir("déjà", context));
    assert.partialDeepStrictEqual(info, { name: "日本 語.bin", kind: "file", size: 3 });
    assert.ok(Math.abs(info.mtimeMs - Date.now()) < 3_600_000, `${info.mtimeMs}`);
    assert.equal(await ok(env.canonicalPath(path, context)), `${env.cwd}\\déjà\\日本 語.bin`);
  },

  async "a path may pass 260 characters, end in a dot, or be a device's name"({ env }) {
    for (const path of [`${"long-folder/".repeat(30)}file`, "dot./space /name.", "aux.c"]) {
      await ok(env.writeFile(path, path, context));
      assert.equal(await ok(env.readTextFile(path, context)), path);
    }
    assert.deepEqual(await names(env, "."), ["aux.c", "dot.", "long-folder"]);
    for (const name of await names(env, ".")) await ok(env.remove(name, { recursive: true }, context));
    assert.deepEqual(await names(env, "."), []);
  },

  async "failures have Node's codes"({ env }) {
    await ok(env.writeFile("folder/file", "x", context));
    await ok(env.createDir("empty", undefined, context));
    for (const [code, call] of [
      ["not_found", () => env.readTextFile("missing/file", context)],
      ["not_found", () => env.readTextFile("folder/a*b", context)],
      ["not_found", () => env.truncateFile("missing", 0, context)],
      ["is_directory", () => env.readTextFile("folder", context)],
      ["is_directory", () => env.writeFile("folder", "x", context)],
      ["is_directory", () => env.appendFile("folder", "x", context)],
      ["is_directory", () => env.flushFile("folder", context)],
      ["not_directory", () => env.listDir("folder/file", context)],
      ["permission_denied", () => env.renameFile("folder", "empty", context)],
      ["unknown", () => env.createDir("folder/file", undefined, context)],
      ["unknown", () => env.remove("empty", undefined, context)],
      ["unknown", () => env.readTextFile("a\0b", context)],
    ]) {
      assert.equal(await codeOf(call()), code, String(call));
    }
  },

  async "a file that another program holds is busy, and is not reported as removed"({ chain, env, probe }) {
    await ok(env.writeFile("folder/held", "x", context));
    const holder = await open(chain, { argv: [probe, "hold", `${env.cwd}\\folder\\held`] });
    await holder.shows(/ready/);
    assert.match((await env.readTextFile("folder/held", context)).error.message, /^EBUSY/);
    assert.match((await env.remove("folder", { recursive: true }, context)).error.message, /^EBUSY/);
    assert.deepEqual(await names(env, "folder"), ["held"]);
    await holder.closeStdin();
    await holder.exited;
    await ok(env.remove("folder", { recursive: true }, context));
  },

  async "an open reader keeps nobody from writing, renaming or removing"({ env }) {
    await ok(env.writeFile("file", "one", context));
    const reader = await ok(env.openBinaryReader("file", undefined, context));
    await ok(env.appendFile("file", " two", context));
    await ok(env.renameFile("file", "FILE2", context));
    await ok(env.remove("file2", undefined, context));
    assert.equal(Buffer.from(await ok(reader.read(0, 100, context))).toString(), "one two");
    await reader.close(context);
    await waitFor(async () => (await names(env, ".")).length === 0);
  },

  async "a read-only file can be removed"(host) {
    await ok(host.env.writeFile("objects/ab", "x", context));
    assert.equal((await attributes(host, "objects\\ab", READ_ONLY)) & READ_ONLY, READ_ONLY);
    await ok(host.env.remove("objects", { recursive: true }, context));
    assert.deepEqual(await names(host.env, "."), []);
  },

  async "a save replaces the version that was read, and leaves no draft"({ env }) {
    const save = (text, ifUnchanged) => ok(env.saveFile("sub/file", text, { ifUnchanged }, context));
    const first = await save("one", null);
    const large = "two".repeat(1 << 20);
    const second = await save(large, first.info);
    assert.deepEqual([first.saved, second.saved, (await save("late", first.info)).saved], [true, true, false]);
    assert.ok((await ok(env.readTextFile("sub/file", context))) === large);
    assert.equal((await save("three", second.info)).saved, true);
    assert.deepEqual(await names(env, "sub"), ["file"]);
  },

  async "the hidden attribute hides a file from listFiles, and outlives a save"(host) {
    const { env } = host;
    for (const path of ["sub/secret", "sub/shown"]) await ok(env.writeFile(path, "x", context));
    assert.equal((await attributes(host, "sub\\secret", HIDDEN)) & HIDDEN, HIDDEN);
    await ok(env.saveFile("sub/secret", "y", undefined, context));
    const listed = async (hidden) =>
      (await ok(env.listFiles(".", { hidden }, context))).entries.map(({ path }) => path);
    assert.deepEqual(await listed(true), ["sub", "sub/secret", "sub/shown"]);
    assert.deepEqual(await listed(false), ["sub", "sub/shown"]);
  },

  async "a watcher polls, and keeps no folder from being renamed"({ chain }) {
    const env = await chain.newEnv({ watch: { pollIntervalMs: 50 } });
    await ok(env.writeFile("top/watched/file", "one", context));
    const seen = [];
    const watcher = await ok(env.watch([{ path: "top/watched" }], ({ paths }) => seen.push(...paths), context));
    assert.equal(watcher.mode, "polling");
    await ok(env.writeFile("top/watched/file", "two", context));
    await waitFor(() => seen.includes(`${env.cwd}\\top\\watched\\file`));
    // A scan has the folder open for a moment.
    await waitFor(async () => (await env.renameFile("top", "moved", context)).ok);
    await waitFor(() => seen.includes(`${env.cwd}\\top\\watched`));
    await watcher.stop(context);
  },
};
