// What each call on a job does when nothing fails.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { getJob, listJobs, startJob } from "pi-env-web";
import { follower, holderOf, isAlive, startJobChain, waitFor } from "../support/index.mjs";

const chain = await startJobChain();
after(() => chain.stop());
const { connection, cwd } = chain;
const start = (t, options) => startJob(connection, { name: t.name, cwd, ...options });
const exited = (exitCode) => ({ state: "exited", exitCode });
const terminal = { cols: 80, rows: 24 };

test("offsets count both streams, and a follower can begin at any of them", async (t) => {
  const job = await start(t, { command: "printf abc; read; printf DE >&2; read; printf f" });
  const live = follower(job);
  for (const text of ["abc", "abcDE"]) await waitFor(() => live.text === text).then(() => job.write("\n"));
  assert.deepEqual(await live.ended, exited(0));
  const chunk = (offset, stream, length) => ({ offset, stream, length, replay: false });
  assert.deepEqual(live.chunks, [chunk(0, "stdout", 3), chunk(3, "stderr", 2), chunk(5, "stdout", 1)]);

  for (const [from, text] of [
    [0, "abcDEf"],
    [4, "Ef"],
    [6, ""],
    [99, ""],
  ]) {
    const late = follower(job, { from });
    assert.deepEqual(await late.ended, exited(0));
    assert.equal(late.text, text);
    assert.equal(late.chunks[0]?.offset, text ? from : undefined);
  }
});

test("the same definition gives the same job, and any other is refused", async (t) => {
  const definition = { command: "echo ran >> runs", env: { A: "1", B: "2" }, timeout: 600 };
  const first = await start(t, definition);
  await first.wait();
  const again = await start(t, { ...definition, env: { B: "2", A: "1", C: undefined } });
  assert.deepEqual([first.created, again.created, again.pid], [true, false, first.pid]);
  const others = [
    { command: "true" },
    { env: { A: "1", B: "3" } },
    { timeout: 5 },
    { cwd: "~" },
    { inheritEnv: false },
    { terminal },
  ];
  for (const change of others) await assert.rejects(start(t, { ...definition, ...change }), { code: "EEXIST" });
  assert.equal(readFileSync(join(cwd, "runs"), "utf8"), "ran\n");
});

test("a job gets its folder and variables", async (t) => {
  const seen = follower(await start(t, { cwd: "~", command: 'pwd; echo "$A $HOME"', env: { A: "é $x" } }));
  const alone = follower(await start(t, { name: "alone", argv: ["/usr/bin/env"], env: { A: "1" }, inheritEnv: false }));
  await Promise.all([seen.ended, alone.ended]);
  assert.equal(seen.text, `${chain.sshd.home}\né $x ${chain.sshd.home}\n`);
  assert.equal(alone.text, "A=1\n");
});

test("any text is a name, and never a path", async () => {
  const names = [
    "../../up",
    "/etc/passwd",
    ".",
    "a\0b",
    "A",
    "a",
    "é",
    "e\u0301",
    "\n'\"$(x)",
    "€".repeat(85),
    "x".repeat(256),
  ];
  for (const name of names) await (await startJob(connection, { name, cwd, argv: ["true"] })).wait();
  const listed = (await listJobs(connection)).map((job) => job.name);
  assert.deepEqual(listed.filter((name) => names.includes(name)).sort(), names.toSorted());
  assert.deepEqual(
    (await listJobs(connection, { prefix: "../" })).map((job) => job.name),
    ["../../up"],
  );
});

test("a listing describes running and ended jobs", async (t) => {
  const before = Date.now();
  const ended = await start(t, { name: "listed/1", command: "printf 12345; exit 9" });
  await ended.wait();
  const running = await start(t, { name: "listed/2", terminal, command: "printf ab; cat" });
  const list = await waitFor(async () => {
    const jobs = await listJobs(connection, { prefix: "listed/" });
    return jobs[1].outputBytes === 2 && jobs;
  });
  const [{ startedAt, endedAt }] = list;
  assert.ok(before <= startedAt && startedAt <= endedAt && endedAt <= list[1].startedAt);
  assert.deepEqual(list, [
    { name: "listed/1", ...exited(9), pid: ended.pid, startedAt, endedAt, outputBytes: 5, terminal: false },
    {
      name: "listed/2",
      state: "running",
      pid: running.pid,
      startedAt: list[1].startedAt,
      outputBytes: 2,
      terminal: true,
    },
  ]);
});

test("input arrives whole and in order, and waits for a program that does not read", async (t) => {
  const job = await start(t, { command: "until [ -e read-now ]; do sleep 0.05; done; sha256sum" });
  const pieces = [...Array.from({ length: 2000 }, (_, index) => Buffer.from(`${index},`)), randomBytes(12 << 20)];
  let isWritten = false;
  const writes = pieces.map((piece) => job.write(piece));
  writes.at(-1).then(() => {
    isWritten = true;
  });
  job.closeStdin();
  await Promise.all(writes.slice(0, -1));
  // Other work goes on beside the blocked write.
  assert.deepEqual(await (await start(t, { name: "beside", argv: ["true"] })).wait(), exited(0));
  assert.equal(isWritten, false);
  writeFileSync(join(cwd, "read-now"), "");
  const seen = follower(job);
  await seen.ended;
  assert.equal(seen.text, `${createHash("sha256").update(Buffer.concat(pieces)).digest("hex")}  -\n`);
  await job.write("to a job that has ended");
  await waitFor(() => connection.stats().pendingRequests === 0);
});

test("a write that is blocked ends when its job does", async (t) => {
  const job = await start(t, { argv: ["sleep", "600"] });
  const blocked = job.write(new Uint8Array(64 << 20));
  assert.deepEqual(await job.stop(), exited(143));
  await blocked;
});

test("kill sends one signal to the whole group", async (t) => {
  const job = await start(t, {
    command:
      "trap 'echo outer' USR1; (trap 'echo inner; exit' USR1; echo ready; while :; do sleep 0.05; done); echo done",
  });
  const seen = follower(job);
  await waitFor(() => seen.text === "ready\n");
  await assert.rejects(job.kill("USR1"), { code: "EINVAL", message: /SIGINT/ });
  await job.kill("SIGUSR1");
  assert.deepEqual(await seen.ended, exited(0));
  assert.deepEqual(seen.text.match(/inner|outer|done/g), ["inner", "outer", "done"]);
  await job.kill("SIGKILL");
});

test("stop asks first, and kills what does not listen, also if its caller has left", async (t) => {
  const stubborn = "(trap '' TERM; echo $BASHPID; exec sleep 600) & trap 'echo bye; exit 7' TERM; wait";
  const jobs = await Promise.all([
    start(t, { name: "polite", command: stubborn }),
    start(t, { name: "deaf", command: "trap '' TERM; echo $$; exec sleep 600" }),
    start(t, { name: "paused", command: "echo $$; kill -STOP $$" }),
    start(t, { name: "hung up", terminal, command: "trap 'exit 8' HUP; echo $$; sleep 600 & wait" }),
  ]);
  const seen = jobs.map((job) => follower(job, { from: 0 }));
  await waitFor(() => seen.every(({ text }) => text.includes("\n")));
  const other = chain.connect();
  const leaving = (await getJob(other, "polite")).stop().catch(() => {});
  await waitFor(() => seen[0].text.includes("bye"));
  await Promise.all([other.close(), leaving]);

  const ends = await Promise.all([jobs[0].wait(), ...jobs.slice(1).map((job) => job.stop())]);
  assert.deepEqual(ends, [exited(7), exited(137), exited(143), exited(8)]);
  await waitFor(() => !seen.some(({ text }) => isAlive(Number.parseInt(text, 10))));
  assert.deepEqual(await jobs[1].stop(), exited(137));
});

test("a timeout kills all that the job started", async (t) => {
  const job = await start(t, { command: "set -m; sleep 600 & echo $! > timed-out; wait", timeout: 2 });
  assert.deepEqual(await job.wait(), { state: "timeout" });
  await waitFor(() => !isAlive(Number(readFileSync(join(cwd, "timed-out"), "utf8"))));
});

for (const [kind, options] of Object.entries({ pipes: {}, "a terminal": { terminal } })) {
  test(`what a job with ${kind} leaves in the background lives on`, async (t) => {
    const beat = join(await chain.folder(), "beat");
    const loop = `trap '' HUP; (while [ ! -e ${beat}.stop ]; do echo noise; echo >> ${beat}; sleep 0.02; done) & read`;
    const job = await start(t, { ...options, command: loop });
    const holder = holderOf(job);
    await job.write("\n");
    assert.deepEqual(await job.wait(), exited(0));
    await job.remove();
    const beats = readFileSync(beat).length;
    await waitFor(() => readFileSync(beat).length > beats + 5);
    writeFileSync(`${beat}.stop`, "");
    await waitFor(() => !isAlive(holder));
  });
}

test("remove frees the name, and the old object never reaches the new job", async (t) => {
  const old = await start(t, { argv: ["cat"] });
  await assert.rejects(old.remove(), { code: "EBUSY" });
  await old.stop();
  await old.remove();
  const job = await start(t, { command: "cat > reused" });
  assert.equal(job.created, true);
  const uses = [
    () => old.stop(),
    () => old.remove(),
    () => old.wait(),
    () => old.kill("SIGKILL"),
    () => follower(old).ended,
  ];
  for (const use of uses) await assert.rejects(use, { code: "ENOENT" });
  await Promise.all([old.write("old"), old.closeStdin()]);
  await Promise.all([job.write("new"), job.closeStdin()]);
  assert.deepEqual(await job.wait(), exited(0));
  assert.equal(readFileSync(join(cwd, "reused"), "utf8"), "new");
});

test("a terminal job without a command is the login shell, and tells what is in front", async (t) => {
  const job = await start(t, { terminal, env: { SHELL: "/bin/bash" } });
  const seen = follower(job);
  await job.write('echo "[$0]"; sleep 600\r');
  await waitFor(() => seen.text.includes("[-bash]"));
  await waitFor(async () => (await job.foreground())?.name === "sleep");
  await job.write("\x03");
  await waitFor(async () => (await job.foreground()) === undefined);
  await job.closeStdin();
  await job.write("exit 4\r");
  assert.deepEqual(await seen.ended, exited(4));
  await assert.rejects(job.foreground(), { code: "EBADF" });
});

test("a job never waits for a follower, who sees a gap once the log's 64 MiB have passed it", async (t) => {
  const [size, kept] = [100 << 20, 64 << 20];
  const job = await start(t, { command: `read; head -c ${size} /dev/zero; touch printed` });
  const { promise: release, resolve } = Promise.withResolvers();
  const chunks = [];
  const ended = job.follow({ onData: ({ length }, { offset }) => chunks.push({ offset, length }) === 1 && release });
  await job.write("\n");
  await waitFor(() => existsSync(join(cwd, "printed")) && chunks.length > 0);
  await job.wait();
  resolve();
  await ended;
  const ends = chunks.map(({ offset, length }) => offset + length);
  const jumps = chunks.filter(({ offset }, index) => offset !== (ends[index - 1] ?? 0));
  assert.equal(ends.at(-1), size);
  assert.ok(jumps.length > 0 && jumps.every(({ offset }) => size - offset >= kept), JSON.stringify(jumps));
  assert.ok(size - jumps.at(-1).offset < kept * 1.1);
  await job.remove();
});
