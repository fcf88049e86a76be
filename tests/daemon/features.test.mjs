// Our additions to the protocol: prefetch, credit and save.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { waitFor } from "../support/wait.mjs";
import { MIB, startDaemon, withoutPrivileges } from "./wire.mjs";

const versionOf = ({ size, mtimeSec, mtimeNsec }) => ({
  size,
  mtimeMicros: Math.trunc((mtimeSec * 1000 + mtimeNsec / 1e6) * 1000),
});

test("PI_ENV_FEATURES limits what is offered and served", async (t) => {
  const features = async (daemon) => (await daemon.result({ op: "hello", protocol: 1 })).features.slice(2);
  const all = ["prefetch", "credit", "save", "order", "pacing", "tools", "hangUp", "confine"];
  assert.deepEqual(await features(startDaemon(t)), all);
  assert.deepEqual(await features(startDaemon(t, { env: { PI_ENV_FEATURES: "save,other" } })), ["save"]);
  const plain = startDaemon(t, { env: { PI_ENV_FEATURES: "" } });
  assert.deepEqual(await features(plain), []);
  assert.deepEqual(await plain.result({ op: "opendir", path: "/", prefetch: 9 }), { handle: 1 });
  assert.equal(await plain.code({ op: "save", path: `${plain.dir}/f` }), "EINVAL");
  assert.equal(await plain.code({ op: "credit", target: 1, offset: 1 }), "EINVAL");
  assert.deepEqual(await plain.exec("echo free", { credit: 0 }).result(), { exitCode: 0 });
});

test("prefetch sends the parts of a file that come next", async (t) => {
  const daemon = startDaemon(t);
  const path = `${daemon.dir}/f`;
  const content = Buffer.from(Array.from({ length: 10_000 }, (_, line) => `${line}\n`.padStart(10)).join(""));
  fs.writeFileSync(path, content);
  const sent = async (request) => {
    const { json, payload } = await daemon.start(request).reply;
    const ranges = json.prefetched.ranges.map(({ offset, length }) => [offset, offset + length]);
    assert.ok(payload.equals(Buffer.concat(ranges.map((range) => content.subarray(...range)))));
    assert.equal(json.prefetched.info.size, 100_000);
    return ranges.join(" ");
  };
  assert.equal(await sent({ op: "open", path, prefetch: 100_000 }), "0,100000");
  assert.equal(await sent({ op: "open", path, prefetch: 99_999 }), "0,8192");
  assert.equal(await sent({ op: "open", path, prefetch: 20_000, mode: "read" }), "0,20000");
  assert.equal(`${await daemon.payload({ op: "pread", handle: 3, length: 10 })}`, "        0\n");
  const scan = { op: "scanLines", handle: 1, prefetch: 20_000 };
  assert.equal(await sent({ ...scan, startLine: 100 }), "0,21000");
  assert.equal(await sent({ ...scan, startLine: 5000, endLine: 5100 }), "0,8192 50000,50999");
  assert.equal(await sent({ ...scan, startLine: 99_999 }), "0,8192");

  const { page } = await daemon.result({ op: "opendir", path: daemon.dir, prefetch: 5 });
  assert.deepEqual([page.entries[0].name, page.done], ["f", true]);
  for (const special of ["/proc/self/status", "/sys/class/net/lo/mtu", "/dev/zero"]) {
    const { json, payload } = await daemon.start({ op: "open", path: special, mode: "read", prefetch: MIB }).reply;
    assert.deepEqual([Object.keys(json), payload.length], [["handle", "stat"], 0], special);
  }
});

test("a packed page has ordinary entries as records, and the others as JSON", async (t) => {
  const daemon = startDaemon(t);
  await daemon.exec("printf abc > é; touch -d @258.000000001 é; mkfifo pipe").result();
  const { json, payload } = await daemon.start({ op: "opendir", path: daemon.dir, prefetch: 9, packed: true }).reply;
  assert.equal(payload.toString("hex"), "66 0000000000000003 0000000000000102 00000001 c3a9 00".replaceAll(" ", ""));
  assert.deepEqual([json.page.entries.map(({ name }) => name), json.page.done], [["pipe"], true]);
});

for (const op of ["exec", "pty", "process"]) {
  test(`the output of ${op} flows up to the credit, and its end needs no more`, async (t) => {
    const daemon = startDaemon(t);
    const argv = ["head", "-c", "3000", "/dev/zero"];
    const call = daemon.start({ op, argv, cwd: "/", cols: 80, rows: 24, credit: 1000 });
    for (const [granted, next] of [
      [1000, 1001],
      [1001, 3000],
    ]) {
      await waitFor(() => call.bytes().length >= granted);
      // Longer than the quiet time after which the output of a program that has exited is given up.
      await sleep(250);
      assert.equal(call.bytes().length, granted);
      daemon.start({ op: "credit", target: call.id, offset: next });
      daemon.start({ op: "credit", target: call.id, offset: 5 });
    }
    assert.deepEqual(await call.result(), { exitCode: 0 });
    assert.equal(call.bytes().length, 3000);
    assert.deepEqual(await daemon.result({ op: "credit", target: call.id, offset: 9999 }), {});

    const starved = daemon.start({ op, argv: ["yes"], cwd: "/", cols: 80, rows: 24, credit: 10 });
    await waitFor(() => starved.bytes().length === 10);
    starved.cancel({ mode: "kill" });
    assert.deepEqual(await starved.result(), { exitCode: 137 });
  });
}

test("credit counts the decoded output of exec, so bytes that are no text gain none", async (t) => {
  const daemon = startDaemon(t);
  const call = daemon.exec("yes | tr 'y\\n' '\\377\\377'", { credit: 1000 });
  await waitFor(() => call.bytes().length >= 1000);
  const sent = call.bytes().length;
  await daemon.result({ op: "credit", target: call.id, offset: sent + 1 });
  await waitFor(() => call.bytes().length > sent);
  assert.equal(call.bytes().length, sent + 3);
  call.cancel();
});

test("saveCommit closes a kept write behind its chunks", async (t) => {
  const daemon = startDaemon(t);
  const [path, content] = [`${daemon.dir}/f`, randomBytes(3 * MIB)];
  const { handle } = await daemon.result({ op: "write", path, keep: true }, content.subarray(0, MIB));
  for (const at of [1, 2]) daemon.start({ op: "writeChunk", handle }, content.subarray(at * MIB, (at + 1) * MIB));
  assert.deepEqual(await daemon.result({ op: "saveCommit", handle }), { saved: true });
  assert.ok(fs.readFileSync(path).equals(content));
  assert.equal(await daemon.code({ op: "writeChunk", handle }), "EBADF");
});

test("with credit, input is answered once it is written or the program has ended", async (t) => {
  const daemon = startDaemon(t);
  const script = `until [ -e go ]; do sleep .01; done; head -c ${2 * MIB} >/dev/null; sleep 600`;
  const program = await daemon.open({ op: "process", argv: ["sh", "-c", script], credit: 0 });
  const [first, second] = [1, 2].map(() =>
    daemon.start({ op: "processWrite", target: program.id }, Buffer.alloc(2 * MIB)),
  );
  const answered = (call) => daemon.log.some(({ id }) => id === call.id);
  await daemon.exec("true").result();
  assert.ok(!answered(first));
  fs.writeFileSync(`${daemon.dir}/go`, "");
  await first.result();
  await daemon.exec("true").result();
  assert.ok(!answered(second));
  program.cancel();
  assert.deepEqual(await second.result(), {});
});

test("save replaces the file behind a link, with its mode, if the condition holds", async (t) => {
  const daemon = startDaemon(t);
  const [path, real] = [`${daemon.dir}/link`, `${daemon.dir}/new/real`];
  fs.symlinkSync("new/real", path);
  assert.deepEqual(await daemon.result({ op: "save", path, ifVersion: { size: 0, mtimeMicros: 0 } }), { saved: false });
  const first = await daemon.result({ op: "save", path, ifAbsent: true }, "one");
  assert.deepEqual([first.saved, first.info.size], [true, 3]);
  assert.deepEqual(await daemon.result({ op: "save", path, ifAbsent: true }, "x"), { saved: false, info: first.info });
  fs.chmodSync(real, 0o4751);

  const ifVersion = versionOf(first.info);
  const rivals = await Promise.all(
    [0, 1, 2, 3, 4, 5].map((n) => daemon.result({ op: "save", path, ifVersion }, `no${n}`)),
  );
  assert.equal(rivals.filter(({ saved }) => saved).length, 1);
  assert.equal(fs.readFileSync(real, "utf8"), `no${rivals.findIndex(({ saved }) => saved)}`);
  assert.equal(fs.statSync(real).mode & 0o7777, 0o4751);
  assert.ok(fs.lstatSync(path).isSymbolicLink());
  assert.deepEqual(fs.readdirSync(`${daemon.dir}/new`), ["real"]);
  assert.equal(await daemon.code({ op: "save", path: daemon.dir }), "EISDIR");
  assert.equal(await daemon.code({ op: "save", path, ifVersion: 5 }), "EINVAL");
});

test("save refuses a file that may not be written", async (t) => {
  const daemon = startDaemon(t, { wrap: withoutPrivileges });
  fs.writeFileSync(`${daemon.dir}/f`, "old", { mode: 0o444 });
  assert.equal(await daemon.code({ op: "save", path: `${daemon.dir}/f` }, "new"), "EACCES");
});

test("a save in chunks shows nothing until its commit, and checks the condition again", async (t) => {
  const daemon = startDaemon(t);
  const [path, content] = [`${daemon.dir}/f`, randomBytes(4 * MIB)];
  const save = async (meanwhile) => {
    const ifVersion = versionOf(await daemon.result({ op: "lstat", path }));
    const { handle } = await daemon.result({ op: "save", path, ifVersion, keep: true }, content.subarray(0, MIB));
    meanwhile();
    for (const at of [1, 2, 3]) daemon.start({ op: "writeChunk", handle }, content.subarray(at * MIB, (at + 1) * MIB));
    const { saved } = await daemon.result({ op: "saveCommit", handle });
    assert.equal(await daemon.code({ op: "saveCommit", handle }), "EBADF");
    assert.deepEqual(fs.readdirSync(daemon.dir), ["f"]);
    return saved;
  };
  fs.writeFileSync(path, "old");
  assert.equal(await save(() => fs.writeFileSync(path, "theirs")), false);
  assert.equal(await save(() => assert.equal(fs.readFileSync(path, "utf8"), "theirs")), true);
  assert.ok(fs.readFileSync(path).equals(content));
});

for (const ending of ["close", "SIGTERM", "SIGKILL"]) {
  test(`${ending} in the middle of a save leaves the old file and nothing else`, async (t) => {
    const daemon = startDaemon(t);
    fs.writeFileSync(`${daemon.dir}/f`, "old");
    const { handle } = await daemon.result({ op: "save", path: `${daemon.dir}/f`, keep: true }, "half");
    assert.equal(fs.readdirSync(daemon.dir).length, 2);
    if (ending === "close") await daemon.result({ op: "close", handle });
    else daemon.child.kill(ending);
    await waitFor(() => fs.readdirSync(daemon.dir).length === 1);
    assert.equal(fs.readFileSync(`${daemon.dir}/f`, "utf8"), "old");
  });
}
