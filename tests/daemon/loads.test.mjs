// Ordinary loads under which a straightforward daemon wedges, leaks or lies.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { test } from "node:test";
import { waitFor } from "../support/wait.mjs";
import { inNamespace, MIB, startDaemon } from "./wire.mjs";

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

test("calls that are blocked hold up no other", async (t) => {
  const daemon = startDaemon(t);
  const path = `${daemon.dir}/fifo`;
  execFileSync("mkfifo", [path]);
  const stillAnswers = async () => {
    assert.equal((await daemon.result({ op: "lstat", path })).kind, "other");
    assert.deepEqual(await daemon.exec("true").result(), { exitCode: 0 });
  };
  const opens = times(300, () => daemon.result({ op: "open", path, mode: "read" }));
  await stillAnswers();
  const writer = fs.openSync(path, "w");
  const reads = (await Promise.all(opens)).map(({ handle }) => daemon.payload({ op: "pread", handle, length: MIB }));
  await stillAnswers();
  fs.closeSync(writer);
  assert.equal(Buffer.concat(await Promise.all(reads)).length, 0);
});

test("a directory page that would not fit a frame is cut short", async (t) => {
  const daemon = startDaemon(t);
  // JSON needs six bytes for each of these characters.
  for (let index = 0; index < 6000; index++) fs.writeFileSync(`${daemon.dir}/${"\x01".repeat(250)}${index}`, "");
  const { handle } = await daemon.result({ op: "opendir", path: daemon.dir });
  const pages = [];
  while (!pages.at(-1)?.done) pages.push(await daemon.result({ op: "readdir", handle, max: 2 ** 53 }));
  assert.ok(pages.length > 1);
  assert.equal(new Set(pages.flatMap(({ entries }) => entries.map(({ name }) => name))).size, 6000);
});

test("4,096 handles open under a low descriptor limit, which programs still get", async (t) => {
  const daemon = startDaemon(t, { wrap: () => ["sh", "-c", 'ulimit -Sn 256; exec "$@"', "sh"] });
  const path = `${daemon.dir}/f`;
  fs.writeFileSync(path, "kept");
  await Promise.all(times(4096, () => daemon.result({ op: "open", path })));
  for (const op of ["open", "opendir", "write"]) assert.equal(await daemon.code({ op, path, keep: true }), "EMFILE");
  const call = daemon.exec("ulimit -Sn; cat f");
  await call.result();
  assert.equal(call.output(), "256\nkept");
  await daemon.result({ op: "close", handle: 7 });
  assert.equal((await daemon.result({ op: "open", path })).handle, 4097);
});

test("a full disk is named, leaves no gap, and spares a file that is being saved", async (t) => {
  const wrap = inNamespace(
    (dir) => `mkdir ${dir}/small; mount -t tmpfs -o size=1m none ${dir}/small; export TMPDIR=${dir}/small`,
  );
  const daemon = startDaemon(t, { wrap });
  const at = (name) => `${daemon.dir}/small/${name}`;
  const read = (name) => fs.readFileSync(`/proc/${daemon.child.pid}/root${at(name)}`);
  const content = randomBytes(MIB);
  await daemon.result({ op: "write", path: at("ballast") }, Buffer.alloc(MIB / 2));
  const { handle } = await daemon.result({ op: "write", path: at("f"), keep: true });
  assert.equal(await daemon.code({ op: "writeChunk", handle }, content), "ENOSPC");
  await daemon.result({ op: "rm", path: at("ballast") });
  assert.equal(await daemon.code({ op: "writeChunk", handle }, "behind the gap"), "EBADF");
  assert.ok(read("f").equals(content.subarray(0, MIB / 2)));

  assert.equal(await daemon.code({ op: "save", path: at("f") }, content), "ENOSPC");
  const draft = await daemon.result({ op: "save", path: at("f"), keep: true });
  assert.equal(await daemon.code({ op: "writeChunk", handle: draft.handle }, content), "ENOSPC");
  assert.equal(await daemon.code({ op: "saveCommit", handle: draft.handle }), "EBADF");
  assert.ok(read("f").equals(content.subarray(0, MIB / 2)));
  assert.equal(`${await daemon.payload({ op: "listFiles", path: at("") })}`, "ff\0");

  const { code, message } = await daemon.exec("yes", { spill: { afterBytes: 10, afterLines: 10 } }).error();
  assert.equal(code, "unknown");
  assert.match(message, /no space left on device/);
});

test("a client that stops reading holds back programs and large reads, and loses nothing", async (t) => {
  const daemon = startDaemon(t);
  fs.writeFileSync(`${daemon.dir}/f`, Buffer.alloc(MIB, 1));
  const { handle } = await daemon.result({ op: "open", path: `${daemon.dir}/f` });
  daemon.child.stdout.pause();
  const flood = daemon.exec(`head -c ${20 * MIB} /dev/zero; touch flooded`);
  const reads = times(20, () => daemon.payload({ op: "pread", handle, offset: 0, length: MIB }));
  const window = { maxBytes: 1000, maxLines: 10, minIntervalMs: 0, bytesPerSecond: 1e9 };
  const windowed = daemon.exec(`head -c ${200 * MIB} /dev/zero; touch skipped`, { window });
  await waitFor(() => fs.existsSync(`${daemon.dir}/skipped`));
  assert.ok(!fs.existsSync(`${daemon.dir}/flooded`));
  daemon.child.stdout.resume();
  await Promise.all([flood.result(), windowed.result()]);
  assert.equal(flood.bytes().length, 20 * MIB);
  assert.ok((await Promise.all(reads)).every((bytes) => bytes.equals(Buffer.alloc(MIB, 1))));
});

test("descriptors, threads and children are back at their level after thousands of calls", async (t) => {
  const daemon = startDaemon(t);
  await daemon.result({ op: "hello", protocol: 1 });
  const tasks = `/proc/${daemon.child.pid}/task`;
  const level = () => {
    const threads = daemon.status("Threads");
    return `${daemon.descriptors()} descriptors, ${threads} threads, children ${fs.readFileSync(`${tasks}/${daemon.child.pid}/children`)}`;
  };
  const before = level();
  const path = `${daemon.dir}/f`;
  fs.writeFileSync(path, "x");
  const openAndClose = async (request) => daemon.result({ op: "close", handle: (await daemon.result(request)).handle });
  const cancelled = (request) => {
    const call = daemon.start(request);
    return daemon.result({ op: "lstat", path }).then(() => call.cancel() ?? call.reply);
  };
  for (let round = 0; round < 50; round++) {
    await Promise.all([
      ...times(50, () => openAndClose({ op: "open", path })),
      ...times(50, () => openAndClose({ op: "opendir", path: daemon.dir })),
      ...times(3, () => daemon.result({ op: "exec", argv: ["true"], cwd: "/" })),
      daemon.error({ op: "exec", argv: ["/none"], cwd: "/" }),
      cancelled({ op: "pty", argv: ["cat"], cwd: "/", cols: 80, rows: 24 }),
      cancelled({ op: "process", argv: ["cat"], cwd: "/" }),
      cancelled({ op: "watch", targets: [{ path: daemon.dir }] }),
    ]);
  }
  await waitFor(
    () => level() === before,
    () => `${before}, not ${level()}`,
  );
});
