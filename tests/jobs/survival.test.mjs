// A job outlives every other part, and runs once whatever happens to its starters.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { connect, getJob, listJobs, startJob } from "pi-env-web";
import {
  descendants,
  follower,
  holderOf,
  isAlive,
  ROOT,
  start,
  startJobChain,
  startProxy,
  startRelay,
  startSshd,
  waitFor,
} from "../support/index.mjs";

const runsIn = (cwd, file = "runs") => (existsSync(join(cwd, file)) ? readFileSync(join(cwd, file), "utf8").length : 0);

function kill(pid) {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It has ended by itself.
  }
}

async function useChain(t, options) {
  const chain = await startJobChain(options);
  t.after(() => chain.stop());
  return chain;
}

test("a job runs once and is followed line by line while each other part is killed in turn", async (t) => {
  const chain = await useChain(t);
  const { connection, cwd, url, token, sshd } = chain;
  const definition = {
    name: "count",
    cwd,
    command: "echo >> runs; until [ -e stop ]; do echo $((++n)); sleep 0.005; done",
  };
  const script = `import { connect, startJob } from "pi-env-web";
    const job = await startJob(connect(${JSON.stringify({ url, token, target: "ssh" })}), ${JSON.stringify(definition)});
    await job.follow({ onData: (bytes) => void process.stdout.write(bytes) });`;
  const client = start(process.execPath, ["--input-type=module", "-e", script], { cwd: ROOT });
  await client.waitForOutput(/^5$/m);
  const job = await getJob(connection, "count");
  const [seen, waited] = [follower(job), job.wait()];

  const faults = {
    client: () => client.stop("SIGKILL"),
    relay: () => chain.relay.restart("SIGKILL"),
    "ssh client": () => descendants(chain.relay.pid).forEach(kill),
    "ssh login, with all below it": () => descendants(sshd.pid).forEach(kill),
    daemon: async () => kill((await connection.info()).pid),
    "daemon's tools": async () => descendants((await connection.info()).pid).forEach(kill),
  };
  for (const [part, fault] of Object.entries(faults)) {
    await fault();
    const [{ outputBytes }] = await waitFor(() => listJobs(chain.connect()).catch(() => false));
    await waitFor(() => seen.text.length > outputBytes, `output after the death of the ${part}`);
  }

  const second = await startRelay({ sshd });
  const elsewhere = connect({ url: second.url, token: await second.token(), target: "ssh" });
  t.after(() => elsewhere.close().then(second.stop));
  const same = await startJob(elsewhere, definition);
  const seenThere = follower(same);
  await (await startJob(elsewhere, { name: "stop", cwd, argv: ["touch", "stop"] })).wait();

  for (const end of [seen.ended, seenThere.ended, waited])
    assert.deepEqual(await end, { state: "exited", exitCode: 0 });
  const lines = seen.text.trimEnd().split("\n");
  assert.deepEqual(
    lines,
    lines.map((_, index) => String(index + 1)),
  );
  assert.equal(seenThere.text, seen.text);
  assert.deepEqual([same.created, runsIn(cwd)], [false, 1]);
});

test("calls that are made while the relay and sshd are down go on when they are back", async (t) => {
  const chain = await useChain(t);
  const { connection, cwd, relay } = chain;
  const cat = await startJob(connection, { name: "cat", cwd, argv: ["cat"] });
  await cat.write("before ");
  const reasons = [];
  connection.onStateChange(({ reason }) => reasons.push(reason?.code));
  await relay.process.stop("SIGKILL");
  await waitFor(() => connection.state.status === "reconnecting");

  const unconnected = chain.connect();
  const starts = [connection, unconnected].map((each) =>
    startJob(each, { name: "late", cwd, command: "echo >> runs" }),
  );
  const seen = follower(cat);
  const input = [cat.write("during"), cat.closeStdin()];
  await assert.rejects(listJobs(chain.connect()), { code: "unreachable" });

  // The relay is back first, and its login has to wait.
  process.kill(chain.sshd.pid, "SIGSTOP");
  await relay.serve();
  await waitFor(() => reasons.includes("lost"));
  process.kill(chain.sshd.pid, "SIGCONT");

  const jobs = await Promise.all(starts);
  await Promise.all([...input, seen.ended, jobs[0].wait()]);
  assert.deepEqual(jobs.map((job) => job.created).sort(), [false, true]);
  assert.deepEqual([seen.text, runsIn(cwd)], ["before during", 1]);
});

test("a follower outlasts a host that cannot be reached, and fails on a refusal, an abort or close", async (t) => {
  const sshd = await startSshd();
  const route = await startProxy(sshd.port);
  const relay = await startRelay({ sshd, targets: { ssh: { port: route.port } } });
  const open = async (subject) => connect({ url: relay.url, token: await relay.token({ subject }), target: "ssh" });
  const connections = await Promise.all(["stays", "revoked", "closes"].map(open));
  t.after(async () => {
    for (const connection of connections) await connection.close();
    for (const part of [relay, route, sshd]) await part.stop();
  });
  const jobs = await Promise.all(connections.map((each) => startJob(each, { name: "cat", cwd: "~", argv: ["cat"] })));
  const leaving = new AbortController();
  const seen = follower(jobs[0]);
  const codes = [jobs[0].wait(leaving.signal), jobs[1].wait(), jobs[2].wait()].map((end) =>
    end.catch(({ code }) => code),
  );

  route.refuse();
  route.cut();
  await waitFor(() => connections.every(({ state }) => state.reason?.code === "host_unreachable"));
  leaving.abort();
  assert.equal((await relay.cli("revoke", "revoked")).code, 0);
  await connections[2].close();
  assert.deepEqual(await Promise.all(codes), ["aborted", "revoked", "closed"]);

  route.restore();
  await Promise.all([jobs[0].write("still here"), jobs[0].closeStdin(), seen.ended]);
  assert.equal(seen.text, "still here");
});

test("fifty clients that start one name at once run it once", async (t) => {
  const chain = await useChain(t, { target: "local" });
  const connections = Array.from({ length: 50 }, () => chain.connect());
  await Promise.all(connections.map((connection) => connection.info()));
  for (const name of ["first", "second", "third"]) {
    const definition = { name, cwd: chain.cwd, command: `echo >> ${name}` };
    const jobs = await Promise.all(connections.map((connection) => startJob(connection, definition)));
    await Promise.all(jobs.map((job) => job.wait()));
    assert.equal(jobs.filter((job) => job.created).length, 1);
    assert.equal(new Set(jobs.map((job) => job.pid)).size, 1);
    assert.equal(runsIn(chain.cwd, name), 1);
  }
  const missing = { name: "missing", cwd: chain.cwd, argv: ["no-such-program"] };
  await Promise.all(connections.map((each) => assert.rejects(startJob(each, missing), { code: "spawn_error" })));
  assert.equal(await getJob(chain.connection, "missing"), undefined);
});

test("a job whose holder is killed is lost, keeps its output and never runs again", async (t) => {
  const { connection, cwd } = await useChain(t);
  const definition = { name: "held", cwd, command: "echo >> runs; echo begun; exec cat" };
  const [job, other] = await Promise.all(
    ["held", "other"].map((name) => startJob(connection, { ...definition, name })),
  );
  const [seen, waited] = [follower(job), job.wait()];
  await waitFor(() => seen.text === "begun\n" && runsIn(cwd) === 2);
  kill(holderOf(job));
  assert.deepEqual([await seen.ended, await waited], [{ state: "lost" }, { state: "lost" }]);
  await waitFor(() => !isAlive(job.pid));

  const again = await startJob(connection, definition);
  const replayed = follower(again);
  assert.deepEqual([await replayed.ended, await again.stop()], [{ state: "lost" }, { state: "lost" }]);
  assert.deepEqual([again.created, replayed.text, runsIn(cwd)], [false, "begun\n", 2]);
  assert.partialDeepStrictEqual(await listJobs(connection, { prefix: "held" }), [{ state: "lost", outputBytes: 6 }]);
  await again.remove();
  await other.closeStdin();
  assert.deepEqual(await other.wait(), { state: "exited", exitCode: 0 });
});
