// Work of examples/worker that outlives workerd: its job routes, and the commands of its agents.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { connect, listJobs } from "../../dist/index.js";
import { isAlive, tempDir, waitFor } from "../support/index.mjs";
import {
  ask,
  askAndHangUp,
  call,
  cwd,
  KEY,
  model,
  proxy,
  relay,
  scripts,
  startExample,
  untilIdle,
  untilLoggedOut,
  worker,
} from "./worker-setup.mjs";

const headers = { authorization: `Bearer ${KEY}` };

/** A command that notes each of its runs, prints a line, and prints another once the test lets it go on. */
function slowCommand(name) {
  const [runs, go] = [join(cwd, `${name}.runs`), join(cwd, `${name}.go`)];
  return {
    text: `echo $$ >> ${runs}; echo begun; until [ -e ${go} ]; do sleep 0.05; done; echo finished >&2; exit 3`,
    pids: () => (existsSync(runs) ? (readFileSync(runs, "utf8").match(/\d+\n/g) ?? []).map(Number) : []),
    go: () => writeFileSync(go, ""),
  };
}

/** Instances of the example that share their objects' storage. `evict` kills workerd and starts another. */
async function evictable(t) {
  const storage = { resourcePersistencePath: tempDir("objects") };
  const server = { current: await startExample({}, storage) };
  t.after(() => server.current.stop());
  server.evict = async () => {
    await server.current.stop();
    server.current = await startExample({}, storage);
  };
  return server;
}

async function untilAgentsLeaveNoJob() {
  const connection = connect({ url: relay.url, token: await relay.token(), target: "local" });
  await waitFor(async () => (await listJobs(connection, { prefix: "bash-" })).length === 0).finally(connection.close);
}

test("a job runs once, is followed live, and leaves no session when its follower hangs up", async () => {
  const command = slowCommand("followed");
  const definition = { argv: ["sh", "-c", command.text] };
  const starts = await Promise.all([1, 2, 3].map(() => ask(worker, "POST", "/jobs/followed", definition)));
  assert.deepEqual(starts.map(({ status }) => status).sort(), [200, 200, 201]);
  const other = await ask(worker, "POST", "/jobs/followed", { argv: ["true"] });
  assert.deepEqual([other.status, other.code], [409, "EEXIST"]);

  const first = askAndHangUp(worker, "GET", "/jobs/followed/output");
  assert.equal(String(await once(await first.response, "data")), "begun\n");
  first.hangUp();
  await untilLoggedOut();
  assert.equal((await ask(worker, "GET", "/jobs/followed")).state, "running");

  const rest = worker.fetch("/jobs/followed/output?from=6", { headers });
  command.go();
  assert.deepEqual([(await rest).headers.get("job-offset"), await (await rest).text()], ["6", "finished\n"]);
  const { state, exitCode, outputBytes } = await ask(worker, "GET", "/jobs/followed");
  assert.deepEqual([state, exitCode, outputBytes, command.pids().length], ["exited", 3, 15, 1]);
  await untilLoggedOut();
});

test("a job and its follower outlast the relay, and the job outlasts workerd", async (t) => {
  const [server, command] = [await evictable(t), slowCommand("lasting")];
  await ask(server.current, "POST", "/jobs/lasting", { argv: ["sh", "-c", command.text] });
  await server.evict();
  const output = await server.current.fetch("/jobs/lasting/output", { headers });
  await relay.restart("SIGKILL");
  command.go();
  assert.deepEqual([await output.text(), command.pids().length], ["begun\nfinished\n", 1]);
});

test("a job's input is empty, and an output says where the log begins", async () => {
  await ask(worker, "POST", "/jobs/large", { argv: ["sh", "-c", "cat; head -c 80M /dev/zero"] });
  await waitFor(async () => (await ask(worker, "GET", "/jobs/large")).state === "exited");
  const caller = new AbortController();
  const output = await worker.fetch("/jobs/large/output", { headers, signal: caller.signal });
  caller.abort();
  const offset = Number(output.headers.get("job-offset"));
  assert.ok(offset > 0 && offset <= 16 << 20, `${offset}`);
});

test("stopping a job keeps its output, and removing it frees its name", async () => {
  const command = slowCommand("stopped");
  await ask(worker, "POST", "/jobs/stopped", { argv: ["sh", "-c", command.text] });
  const output = await worker.fetch("/jobs/stopped/output", { headers });
  assert.deepEqual(await ask(worker, "DELETE", "/jobs/stopped"), { status: 200, state: "exited", exitCode: 143 });
  assert.match(await output.text(), /^begun\n/);
  assert.equal(isAlive(command.pids()[0]), false);

  await ask(worker, "DELETE", "/jobs/stopped?remove");
  assert.equal((await ask(worker, "GET", "/jobs/stopped")).status, 404);
  assert.equal((await ask(worker, "POST", "/jobs/stopped", { argv: ["true"] })).status, 201);
});

test("an agent's command runs once through six evictions, and the model gets its real result", async (t) => {
  const [server, command] = [await evictable(t), slowCommand("evicted")];
  scripts.set("Build", [call("bash", { command: command.text }), { text: "It failed." }]);
  await ask(server.current, "POST", "/agents/builder", { prompt: "Build" });
  await waitFor(() => command.pids().length === 1);
  for (let count = 0; count < 6; count++) {
    const dials = proxy.accepted;
    await server.evict();
    assert.equal((await ask(server.current, "GET", "/agents/builder")).busy, true);
    // Only a replay of the call dials the relay, so this eviction has been counted against the call.
    await waitFor(() => proxy.accepted > dials);
  }
  command.go();

  const { failure } = await untilIdle(server.current, "builder");
  const result = model.requests.at(-1).messages.at(-1).content;
  assert.equal(result, "begun\nfinished\n\n<harness>\n[error] Command exited with code 3\n</harness>");
  assert.deepEqual([failure, command.pids().length], [undefined, 1]);
  await untilAgentsLeaveNoJob();
});

test("DELETE ends a command that an evicted instance started, and leaves another agent's alone", async (t) => {
  const server = await evictable(t);
  const [stopped, spared] = [slowCommand("aborted"), slowCommand("spared")];
  for (const [name, command] of Object.entries({ stopped, spared })) {
    scripts.set(name, [call("bash", { command: command.text }), { text: "Done." }]);
    await ask(server.current, "POST", `/agents/${name}`, { prompt: name });
    await waitFor(() => command.pids().length === 1);
  }
  await server.evict();

  const { busy, failure } = await ask(server.current, "DELETE", "/agents/stopped");
  assert.deepEqual([busy, failure.reason], [false, "aborted"]);
  assert.deepEqual([isAlive(stopped.pids()[0]), isAlive(spared.pids()[0])], [false, true]);
  spared.go();
  assert.match((await untilIdle(server.current, "spared")).messages[2].text, /^begun\nfinished\n/);
  assert.deepEqual([stopped.pids().length, spared.pids().length], [1, 1]);
  await untilAgentsLeaveNoJob();
});
