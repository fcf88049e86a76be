// Bad input, missing grants and features, limits, and hosts whose disks fail.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { getJob, listJobs, startJob } from "pi-env-web";
import { context, follower, jobFolder, jobStore, startJobChain, tempDir, waitFor } from "../support/index.mjs";
import { openHarness } from "./harness.mjs";

const chain = await startJobChain({ sshd: { unprivileged: true } });
const { connection, cwd, sshd } = chain;
const bystander = await startJob(connection, { name: "bystander", cwd, argv: ["cat"] });
after(async () => {
  const seen = follower(bystander);
  await Promise.all([bystander.write("unharmed"), bystander.closeStdin(), seen.ended]).finally(chain.stop);
  assert.equal(seen.text, "unharmed");
});

async function useChain(t, options) {
  const own = await startJobChain(options);
  t.after(() => own.stop());
  return own;
}

/** A login shell that runs `setup` as the root of namespaces of its own. */
function shellIn(namespaces, setup) {
  const path = join(tempDir("shell"), "shell");
  writeFileSync(
    path,
    `#!/bin/sh\nexec unshare --map-root-user ${namespaces} sh -c '${setup}; exec sh "$@"' sh "$@"\n`,
    { mode: 0o755 },
  );
  return path;
}

const BAD_STARTS = {
  "a name of 257 bytes": [{ name: `${"é".repeat(128)}x` }, "EINVAL", /1 to 256 bytes.*257/],
  "an empty name": [{ name: "" }, "EINVAL", /1 to 256 bytes/],
  "a name that is no string": [{ name: 7 }, "EINVAL", /not a string/],
  "no cwd": [{ cwd: undefined }, "EINVAL", /not a string/],
  "a missing cwd": [{ cwd: "~/nowhere" }, "spawn_error", /does not exist.*nowhere/],
  "a cwd that is a file": [{ cwd: "/etc/passwd" }, "spawn_error", /ENOTDIR/],
  "a missing program": [{ command: undefined, argv: ["no-such-program"] }, "spawn_error", /no-such-program.*ENOENT/],
  "a file that is no program": [{ command: undefined, argv: ["/etc/passwd"] }, "spawn_error", /EACCES/],
  "a NUL in the command": [{ command: "a\0b" }, "spawn_error", /NUL/],
  "a command and an argv": [{ argv: ["true"] }, "EINVAL", /not both/],
  "no command": [{ command: undefined }, "EINVAL", /needs a `command`/],
  "an empty argv": [{ command: undefined, argv: [] }, "EINVAL", /empty/],
  "a timeout of 0": [{ timeout: 0 }, "EINVAL", /timeout/],
  "a terminal with no columns": [{ terminal: { cols: 0, rows: 24 } }, "EINVAL", /cols/],
  "a terminal of 1,001 columns": [{ terminal: { cols: 1001, rows: 24 } }, "EINVAL", /1 to 1000/],
  "a command of 17 MiB": [{ command: "x".repeat(17 << 20) }, "too_large", /16 MiB/],
};

for (const [what, [options, code, message]] of Object.entries(BAD_STARTS)) {
  test(`${what} is refused with ${code}, and leaves the name free`, async () => {
    await assert.rejects(startJob(connection, { name: "bad", cwd, command: "true", ...options }), { code, message });
    assert.equal(await getJob(connection, "bad"), undefined);
  });
}

test("an offset that is none is refused", async () => {
  for (const from of [-1, 0.5, Number.NaN, "0"])
    await assert.rejects(follower(bystander, { from }).ended, { code: "EINVAL" });
});

test("jobs need the grant exec", async () => {
  const limited = chain.connect({ token: await chain.relay.token({ allow: "read,write" }) });
  const calls = [
    startJob(limited, { name: "denied", cwd, command: "true" }),
    getJob(limited, "bystander"),
    listJobs(limited),
  ];
  await Promise.all(calls.map((call) => assert.rejects(call, { code: "EACCES", message: /grant `exec`/ })));
  assert.equal(await getJob(connection, "denied"), undefined);
});

test("a daemon without host tools gives not_supported", async (t) => {
  const plain = (await useChain(t, { target: "local", features: "" })).connection;
  const calls = [startJob(plain, { name: "a", cwd, command: "true" }), getJob(plain, "a"), listJobs(plain)];
  await Promise.all(calls.map((call) => assert.rejects(call, { code: "not_supported", message: /`daemon` setting/ })));
});

test("the store is private, and holds neither the command nor the variables", async () => {
  const job = await startJob(connection, { name: "secret", cwd, command: ": hunter2", env: { KEY: "hunter2" } });
  await job.wait();
  const store = jobStore(sshd.home);
  for (const folder of [join(store, ".."), store, jobFolder(sshd.home, "secret")])
    assert.equal(statSync(folder).mode & 0o777, 0o700);
  const files = readdirSync(jobFolder(sshd.home, "secret"), { withFileTypes: true }).filter((entry) => entry.isFile());
  assert.ok(files.length > 2);
  for (const { parentPath, name } of files)
    assert.doesNotMatch(readFileSync(join(parentPath, name), "utf8"), /hunter2/);
});

for (const file of ["job.json", "started.json", "end.json"]) {
  test(`a damaged ${file} is an error that names the folder, and the job does not run again`, async () => {
    const definition = { name: file, cwd, command: `echo >> ${file}` };
    const job = await startJob(connection, definition);
    await job.wait();
    const folder = jobFolder(sshd.home, file);
    const whole = readFileSync(join(folder, file));
    writeFileSync(join(folder, file), whole.subarray(0, 5));
    const damaged = { code: "job_damaged", message: new RegExp(`${file}.*delete the folder '${join(folder, "..")}'`) };
    for (const call of [() => getJob(connection, file), () => startJob(connection, definition), job.wait])
      await assert.rejects(call, damaged);
    assert.ok((await listJobs(connection)).some(({ name }) => name === "bystander"));
    assert.equal(readFileSync(join(cwd, file), "utf8"), "\n");
    writeFileSync(join(folder, file), whole);
  });
}

test("an ended job goes after 7 days, and a running one stays", async () => {
  const age = async (name, days) => {
    await (await startJob(connection, { name, cwd, argv: ["true"] })).wait();
    const then = new Date(Date.now() - days * 86_400_000);
    for (const folder of [jobFolder(sshd.home, name), jobFolder(sshd.home, "bystander")]) {
      for (const file of readdirSync(folder)) if (file.endsWith(".json")) utimesSync(join(folder, file), then, then);
    }
    return join(jobFolder(sshd.home, name), "..");
  };
  await age("aged/6", 6.9);
  await age("aged/8", 8);
  assert.deepEqual(
    (await listJobs(connection, { prefix: "aged/" })).map(({ name }) => name),
    ["aged/6"],
  );

  // Starting a job tidies up too, at most once an hour, so that nobody has to list.
  const folder = await age("aged/9", 9);
  utimesSync(join(jobStore(sshd.home), "swept"), 0, 0);
  await startJob(connection, { name: "tidy", cwd, argv: ["true"] });
  await waitFor(() => !statSync(folder, { throwIfNoEntry: false }));
});

test("a read-only store refuses new jobs and still shows the others", async () => {
  const staging = join(jobStore(sshd.home), "staging");
  chmodSync(staging, 0o500);
  const refused = startJob(connection, { name: "read-only", cwd, command: "true" });
  await assert
    .rejects(refused, { code: "EACCES", message: /cannot keep jobs in .*install_dir/ })
    .finally(() => chmodSync(staging, 0o700));
  assert.equal((await getJob(connection, "bystander")).pid, bystander.pid);
});

test("on a full disk DurableBash still runs the command that frees it, once", async (t) => {
  const jobs = "$HOME/.pi/mobile/tools/web/jobs";
  const shell = shellIn("--mount", `mkdir -p ${jobs} && mount -t tmpfs -o size=1m,mode=700 none ${jobs}`);
  const { env } = await useChain(t, { sshd: { shell } });
  await env.exec(`cat /dev/zero > ${jobs}/filler`, undefined, context);
  const calls = [{ command: `echo ran >> runs; rm ${jobs}/filler; cat runs` }, { command: "ps -o comm= -p $PPID" }];
  const harness = await openHarness({ env, calls });
  assert.deepEqual(await harness.run().finally(harness.close), [
    { isError: false, text: "ran\n" },
    { isError: false, text: "pi-job\n" },
  ]);
});

test("on a full disk a job runs on with a gap and keeps its result, and a new one is refused", async (t) => {
  const jobs = "$HOME/.pi/mobile/tools/web/jobs";
  const shell = shellIn("--mount", `mkdir -p ${jobs} && mount -t tmpfs -o size=1m,mode=700 none ${jobs}`);
  const { connection, cwd, env } = await useChain(t, { sshd: { shell } });
  const fill = () => env.exec(`cat /dev/zero > ${jobs}/filler`, undefined, context);
  const job = await startJob(connection, {
    name: "a",
    cwd,
    command: "read; seq 100000; touch printed; read; echo after; read; seq 100000; exit 6",
  });
  await fill();
  await assert.rejects(startJob(connection, { name: "b", cwd, command: "true" }), {
    code: "ENOSPC",
    message: /free some space/,
  });
  await job.write("\n");
  await waitFor(() => statSync(join(cwd, "printed"), { throwIfNoEntry: false }));
  await env.exec(`rm ${jobs}/filler`, undefined, context);
  const seen = follower(job);
  await job.write("\n");
  await waitFor(() => seen.text.endsWith("after\n"));
  await fill();
  await job.write("\n");
  assert.deepEqual(await seen.ended, { state: "exited", exitCode: 6 });

  const numbers = Array.from({ length: 100_000 }, (_, index) => `${index + 1}\n`).join("");
  const whole = `${numbers}after\n${numbers}`;
  assert.equal(seen.text, seen.chunks.map(({ offset, length }) => whole.slice(offset, offset + length)).join(""));
  assert.ok(seen.text.length < numbers.length);
  assert.equal(seen.chunks.at(-1).offset + seen.chunks.at(-1).length, whole.length);
  assert.partialDeepStrictEqual(await listJobs(connection), [{ name: "a", exitCode: 6, outputBytes: whole.length }]);
  await job.remove();
});

test("hosts that share a home share names, and a running job is an error that names its host", async (t) => {
  const here = await startJobChain();
  const there = await useChain(t, {
    sshd: { shell: shellIn("--uts", "hostname node-7"), env: { HOME: here.sshd.home } },
  });
  // It stops last, or the other would install its daemon again in the home that was just removed.
  t.after(() => here.stop());
  const definition = { name: "shared", cwd: here.cwd, command: "echo >> runs; cat" };
  const job = await startJob(there.connection, definition);
  const elsewhere = { code: "job_elsewhere", message: /the host 'node-7'/ };
  await assert.rejects(getJob(here.connection, "shared"), elsewhere);
  await assert.rejects(startJob(here.connection, definition), elsewhere);
  assert.partialDeepStrictEqual(await listJobs(here.connection), [{ name: "shared", state: "running" }]);

  await Promise.all([job.write("from there"), job.closeStdin(), job.wait()]);
  const seen = follower(await startJob(here.connection, definition));
  await seen.ended;
  assert.deepEqual([seen.text, readFileSync(join(here.cwd, "runs"), "utf8")], ["from there", "\n"]);
});

test("jobs work under an install folder whose path is too long for a socket", async (t) => {
  const install_dir = join(tempDir("install"), "deep/".repeat(40));
  const { connection, cwd } = await useChain(t, { relay: { targets: { ssh: { install_dir } } } });
  const job = await startJob(connection, { name: "deep", cwd, argv: ["cat"] });
  assert.equal(readdirSync(join(install_dir, "jobs/v1")).filter((name) => name.length === 32).length, 1);
  assert.deepEqual(await job.stop(), { state: "exited", exitCode: 143 });
});

/** Writes an ended job in version 1 of the store's format, which every later release must read. */
function storeJob(home, name, more = {}) {
  const id = "0123456789abcdef0123456789abcdef";
  const folder = join(jobStore(home), createHash("sha256").update(name).digest("hex").slice(0, 32), id);
  const hashed = [id, "/", "echo hi", null, { A: "1" }, true, null, false, null];
  const definition = createHash("sha256").update(JSON.stringify(hashed)).digest("hex");
  const files = {
    "job.json": JSON.stringify({ name, host: hostname(), definition, startedAt: 1000, terminal: false }),
    "end.json": '{"state":"exited","exitCode":2,"endedAt":2000,"printed":{"offset":6,"newlines":2}}',
    ...more,
  };
  mkdirSync(folder, { recursive: true });
  for (const [file, content] of Object.entries(files)) writeFileSync(join(folder, file), content);
}

test("version 1 of the store is read", async (t) => {
  const { connection, relay } = await useChain(t, { target: "local" });
  const segment = `${"0".repeat(20)}-0`;
  const log = { [`log-${segment}`]: "hi\nno\n", [`streams-${segment}`]: Uint8Array.of(3, 0, 0, 0) };
  storeJob(relay.home, "old", { "started.json": '{"pid":42}', ...log });
  const job = await startJob(connection, { name: "old", cwd: "/", command: "echo hi", env: { A: "1" } });
  const seen = follower(job);
  assert.deepEqual([job.created, job.pid, await seen.ended], [false, 42, { state: "exited", exitCode: 2 }]);
  assert.deepEqual([seen.text, seen.chunks.map(({ stream }) => stream)], ["hi\nno\n", ["stdout", "stderr"]]);
});

test("an account has at most 10,000 jobs, and all of them are listed", async (t) => {
  const { connection, cwd, relay } = await useChain(t, { target: "local" });
  for (let count = 0; count < 10_000; count++) storeJob(relay.home, String(count).padStart(256, "x"));
  await assert.rejects(startJob(connection, { name: "more", cwd, command: "true" }), {
    code: "EMFILE",
    message: /10000 jobs/,
  });
  const jobs = await listJobs(connection);
  assert.equal(jobs.length, 10_000);
  await (await getJob(connection, jobs[0].name)).remove();
  await (await startJob(connection, { name: "more", cwd, command: "true" })).wait();
});
