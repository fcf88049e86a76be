// The routes and agents of examples/worker.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isAlive, start, tempDir, waitFor } from "../support/index.mjs";
import {
  ask,
  askAndHangUp,
  call,
  cwd,
  KEY,
  MODEL_KEY,
  model,
  proxy,
  scripts,
  startExample,
  untilIdle,
  untilLoggedOut,
  worker,
} from "./worker-setup.mjs";

test("a caller without the key gets nothing from any route, and the relay is not dialled", async () => {
  const dials = proxy.accepted;
  const routes = [
    ["GET", "/file?path=x"],
    ["POST", "/run", { argv: ["true"] }],
    ["POST", "/agents/a", { prompt: "Hello" }],
    ["GET", "/agents/a"],
    ["DELETE", "/agents/a"],
    ["POST", "/previews", { port: 80 }],
    ["POST", "/jobs/a", { argv: ["true"] }],
    ["GET", "/jobs/a"],
    ["GET", "/jobs/a/output"],
    ["DELETE", "/jobs/a"],
    ["GET", "/"],
  ];
  for (const authorization of [undefined, "Bearer ", KEY, `Bearer ${KEY}x`, `Bearer ${KEY.slice(1)}`]) {
    for (const [method, path, body] of routes) {
      const { status } = await ask(worker, method, path, body, authorization ? { authorization } : {});
      assert.equal(status, 401, `${method} ${path} with ${authorization}`);
    }
  }
  assert.equal(proxy.accepted, dials);
});

test("a worker without its key lets nobody in", async (t) => {
  const bare = await startExample({ API_KEY: undefined });
  t.after(() => bare.stop());
  for (const authorization of ["Bearer ", "Bearer undefined"]) {
    const { status, error } = await ask(bare, "POST", "/run", { argv: ["true"] }, { authorization });
    assert.equal(status, 503);
    assert.match(error, /API_KEY/);
  }
});

test("a missing model and a refused token are named", async (t) => {
  const broken = await startExample({ MODEL_URL: undefined, RELAY_TOKEN: "not-a-token" });
  t.after(() => broken.stop());
  const agent = await ask(broken, "POST", "/agents/a", { prompt: "Hello" });
  assert.equal(agent.status, 503);
  assert.match(agent.error, /MODEL_URL/);
  for (const request of [
    ["GET", "/file?path=x"],
    ["POST", "/run", { argv: ["true"] }],
    ["POST", "/jobs/a", { argv: ["true"] }],
    ["GET", "/jobs/a/output"],
  ]) {
    const { status, code, error } = await ask(broken, ...request);
    assert.deepEqual([status, code], [502, "unauthorized"]);
    assert.doesNotMatch(error, /not-a-token/);
  }
});

test("a file comes back byte for byte, and never as a page", async () => {
  const [name, content] = ["<img src=x> $(touch x).html", randomBytes(300_000)];
  writeFileSync(join(cwd, name), content);
  const headers = { authorization: `Bearer ${KEY}` };
  const response = await worker.fetch(`/file?path=${encodeURIComponent(name)}`, { headers });
  assert.equal(response.headers.get("content-type"), "application/octet-stream");
  assert.ok(content.equals(Buffer.from(await response.arrayBuffer())));
  await untilLoggedOut();
});

test("overlapping programs get their own arguments, output and exit code, and leave no session", async () => {
  const run = (n) => ask(worker, "POST", "/run", { argv: ["sh", "-c", `echo "$0"; echo e >&2; exit ${n}`, `$x ${n}`] });
  const results = await Promise.all([0, 1, 2, 3].map(run));
  for (const [n, result] of results.entries()) {
    assert.deepEqual(result, { status: 200, exitCode: n, stdout: `$x ${n}\n`, stderr: "e\n", truncated: false });
  }
  const { stdout, truncated } = await ask(worker, "POST", "/run", { argv: ["seq", "300000"] });
  assert.deepEqual([stdout.length, stdout.slice(-7), truncated], [2 ** 20, "300000\n", true]);
  await untilLoggedOut();
});

test("a caller who hangs up has its program killed and its session closed", async () => {
  const argv = ["sh", "-c", "echo $$ > run.new; mv run.new run.pid; exec sleep 600"];
  const { hangUp } = askAndHangUp(worker, "POST", "/run", { argv });
  const pid = await waitFor(
    () => existsSync(join(cwd, "run.pid")) && Number(readFileSync(join(cwd, "run.pid"), "utf8")),
  );
  hangUp();
  // The deadline is below the program's limit of 60 s and the relay's grace period, which would also end it.
  await waitFor(() => !isAlive(pid), "the program to be killed", { timeoutMs: 50_000 });
  await untilLoggedOut();
});

test("a bad request gets its own status and code", async () => {
  writeFileSync(join(cwd, "huge"), "");
  truncateSync(join(cwd, "huge"), 17 << 20);
  for (const [expected, ...request] of [
    ["404 not_found", "GET", "/file?path=absent"],
    ["400 is_directory", "GET", "/file?path=."],
    ["413 too_large", "GET", "/file?path=huge"],
    ["400 invalid", "GET", "/file"],
    ["400 invalid", "POST", "/run"],
    ["400 invalid", "POST", "/run", { argv: "ls" }],
    ["400 invalid", "POST", "/run", { argv: [] }],
    ["400 invalid", "POST", "/run", { argv: ["ls", 1] }],
    ["400 spawn_error", "POST", "/run", { argv: ["no-such-program"] }],
    ["400 invalid", "POST", "/jobs/a", { argv: ["true"], timeout: "soon" }],
    ["400 spawn_error", "POST", "/jobs/a", { argv: ["no-such-program"] }],
    ["404 not_found", "GET", "/jobs/a"],
    ["404 not_found", "GET", "/jobs/a/output"],
    ["404 not_found", "DELETE", "/jobs/a"],
    ["400 invalid", "GET", "/jobs/a/output?from=-1"],
    ["405 no_route", "PUT", "/jobs/a"],
    ["400 invalid", "POST", "/agents/a", { prompt: "" }],
    ["400 invalid", "POST", "/agents/a", { prompt: "Hello", requestId: 1 }],
    ["405 no_route", "PUT", "/agents/a"],
    ["404 no_route", "GET", "/agents/a/b"],
    ["413 too_large", "POST", "/agents/a", { prompt: "x".repeat(300_000) }],
  ]) {
    const { status, code } = await ask(worker, ...request);
    assert.equal(`${status} ${code}`, expected, request.slice(0, 2).join(" "));
  }
  await untilLoggedOut();
});

test("an agent fixes a file on the host, once for a repeated request, and then logs out", async () => {
  writeFileSync(join(cwd, "sum.sh"), "echo $((2 - 3))\n");
  scripts.set("Fix the sum", [
    call("read", { path: "sum.sh" }),
    call("edit", { path: "sum.sh", edits: [{ oldText: "2 - 3", newText: "2 + 3" }] }),
    call("bash", { command: "sh sum.sh | tee -a sums" }),
    { text: "It is five now." },
  ]);
  const submit = () => ask(worker, "POST", "/agents/fixer", { prompt: "Fix the sum", requestId: "first" });
  const dials = proxy.accepted;
  assert.equal((await submit()).status, 202);
  await untilIdle(worker, "fixer");
  await submit();

  const { messages, failure } = await untilIdle(worker, "fixer");
  assert.equal(failure, undefined);
  assert.equal(messages.length, 8);
  assert.equal(proxy.accepted, dials + 1);
  assert.match(messages[2].text, /2 - 3/);
  assert.deepEqual(messages.slice(-2), [
    { role: "toolResult", text: "5\n" },
    { role: "assistant", text: "It is five now." },
  ]);
  assert.equal(readFileSync(join(cwd, "sums"), "utf8"), "5\n");
  assert.deepEqual((await ask(worker, "GET", "/agents/another")).messages, []);
  await untilLoggedOut();
});

test("an agent's command outlives a broken link, and runs once", async () => {
  const command = "echo ran >> runs; until test -e go; do sleep 0.05; done; echo through";
  scripts.set("Wait", [call("bash", { command }), { text: "Done." }]);
  await ask(worker, "POST", "/agents/waiter", { prompt: "Wait" });
  await waitFor(() => existsSync(join(cwd, "runs")));
  proxy.cut();
  writeFileSync(join(cwd, "go"), "");
  assert.equal((await untilIdle(worker, "waiter")).messages[2].text, "through\n");
  assert.equal(readFileSync(join(cwd, "runs"), "utf8"), "ran\n");
});

test("stopping an agent kills its command, and it takes the next prompt", async () => {
  scripts.set("Sleep", [call("bash", { command: "echo $$ > pid.new; mv pid.new pid; exec sleep 600" })]);
  scripts.set("Wake", [call("bash", { command: "echo awake" }), { text: "Up." }]);
  await ask(worker, "POST", "/agents/sleeper", { prompt: "Sleep" });
  const pid = await waitFor(() => existsSync(join(cwd, "pid")) && Number(readFileSync(join(cwd, "pid"), "utf8")));
  const { busy, failure } = await ask(worker, "DELETE", "/agents/sleeper");
  assert.deepEqual([busy, failure.reason], [false, "aborted"]);
  await waitFor(() => !isAlive(pid));

  await ask(worker, "POST", "/agents/sleeper", { prompt: "Wake" });
  assert.equal((await untilIdle(worker, "sleeper")).messages.at(-2).text, "awake\n");
});

test("a model that fails is reported, not answered for", async () => {
  scripts.set("Fail", [{ status: 400, text: "no credit left" }]);
  await ask(worker, "POST", "/agents/failer", { prompt: "Fail" });
  const { failure } = await untilIdle(worker, "failer");
  assert.equal(failure.reason, "model_error");
  assert.match(failure.detail, /no credit left/);
});

test("a run that workerd's death cut off goes on from SQLite by its alarm, and repeats no tool call", async (t) => {
  const held = Promise.withResolvers();
  scripts.set("Count", [
    call("bash", { command: "echo one >> counted" }),
    { ...call("bash", { command: "echo two >> counted" }), hold: held.promise },
    { text: "Counted." },
  ]);
  const storage = { resourcePersistencePath: tempDir("objects") };
  const first = await startExample({}, storage);
  const asked = model.requests.length;
  try {
    await ask(first, "POST", "/agents/counter", { prompt: "Count" });
    await waitFor(() => model.requests.length === asked + 2);
  } finally {
    await first.stop();
  }
  held.resolve();

  const second = await startExample({}, storage);
  t.after(() => second.stop());
  // No request yet, since that would wake the object too.
  await waitFor(() => model.requests.length === asked + 4, "the alarm", { timeoutMs: 120_000 });
  assert.equal((await untilIdle(second, "counter")).messages.at(-1).text, "Counted.");
  assert.equal(readFileSync(join(cwd, "counted"), "utf8"), "one\ntwo\n");
});

test("the one command serves it under wrangler, from its wrangler.json", async (t) => {
  const env = {
    HOME: tempDir("home"),
    INIT_CWD: cwd,
    MODEL_URL: model.url,
    MODEL_ID: model.model,
    MODEL_API_KEY: MODEL_KEY,
  };
  const dev = start(process.execPath, [join(import.meta.dirname, "dev-worker.mjs"), "--port", "0"], { env });
  t.after(() => dev.stop("SIGINT", 60_000));
  // wrangler takes many seconds of CPU to start.
  const [, authorization, url] = await dev.waitForOutput(/'Authorization: (Bearer \w+)' (\S+)\/run /, "stdout", {
    timeoutMs: 300_000,
  });
  const headers = { authorization };

  assert.equal((await ask({ url }, "POST", "/run", { argv: ["pwd"] }, headers)).stdout, `${cwd}\n`);
  scripts.set("Look", [call("bash", { command: 'echo "key=$MODEL_API_KEY"' }), { text: "Seen." }]);
  await ask({ url }, "POST", "/agents/looker", { prompt: "Look" }, headers);
  const { messages } = await untilIdle({ url }, "looker", headers);
  assert.deepEqual(
    messages.slice(-2).map(({ text }) => text),
    ["key=\n", "Seen."],
  );
});
