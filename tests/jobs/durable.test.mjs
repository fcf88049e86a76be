// DurableBash in Node, on Pi's real harness and JSONL storage. tests/examples has it in a Durable Object.
import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { NodeExecutionEnv } from "@earendil-works/pi-durable/env/node";
import { getJob, listJobs } from "pi-env-web";
import { holderOf, isAlive, start, startJobChain, tempDir, waitFor } from "../support/index.mjs";
import { openHarness } from "./harness.mjs";

const chain = await startJobChain();
after(() => chain.stop());
const noJobIsLeft = (on = chain) => waitFor(async () => (await listJobs(on.connection)).length === 0);

const SLOW = "echo $$ >> runs; echo begun; until [ -e go ]; do sleep 0.02; done; echo finished >&2; exit 3";
const SLOW_RESULT = {
  isError: true,
  text: "begun\nfinished\n<harness>\n[error] Command exited with code 3\n</harness>",
};

/** One `bash` call in a harness on stored state, which the test kills and opens again. */
async function scenario(t, { on = chain, command = SLOW, settings } = {}) {
  const [env, folder] = [await on.newEnv(), tempDir("state")];
  const options = { folder, settings, calls: [{ command }] };
  const runs = () =>
    (existsSync(join(env.cwd, "runs")) ? (readFileSync(join(env.cwd, "runs"), "utf8").match(/\d+\n/g) ?? []) : []).map(
      Number,
    );
  return {
    env,
    runs,
    go: () => writeFileSync(join(env.cwd, "go"), ""),
    /** Runs the harness in a process of its own, and kills that once the command runs and the harness has said `moment`. */
    async crash(moment = /^start is stored/m) {
      const link = { url: on.url, token: on.token, target: on.target };
      const child = start(process.execPath, [
        join(import.meta.dirname, "harness.mjs"),
        JSON.stringify({ ...options, link, cwd: env.cwd }),
      ]);
      await child.waitForOutput(/^connected/m);
      await child.waitForOutput(moment);
      await waitFor(() => runs().length > 0);
      child.signal("SIGKILL");
      await child.exited;
    },
    async open(overrides) {
      const harness = await openHarness({ ...options, env, ...overrides });
      t.after(() => harness.close());
      return harness;
    },
    job: async () => getJob(on.connection, (await listJobs(on.connection))[0].name),
  };
}

/** The path of the full output differs from run to run, so it is replaced by what the file holds. */
function comparable({ isError, text }) {
  const path = text.match(/Full output: (\S+)/)?.[1];
  const full = path && readFileSync(path).toString("latin1");
  if (path) rmSync(join(path, ".."), { recursive: true });
  return { isError, text: path ? text.replace(path, "PATH") : text, full };
}

test("without a fault, results equal those of Pi's bash tool on a local env", async () => {
  const commands = [
    "true",
    "echo out; sleep 0.2; echo err >&2; exit 3",
    'pwd; echo "$FROM_ENV"; cat; [ -S /dev/stdout ] && echo socket',
    "kill -TERM $$",
    "seq 2000",
    "seq 2001",
    "seq 300000",
    "head -c 200000 /dev/zero | tr '\\0' x",
    "yes 'é€😀' | head -n 50000; printf '\\xff\\xe2\\x82'",
    "printf '\\xef\\xbb\\xbfbom'",
    "for n in 1 2 3 4; do seq 30000; sleep 0.15; done",
    "sleep 3 & echo left one behind",
    "no-such-command",
  ];
  const calls = [
    ...commands.map((command) => ({ command })),
    { command: "seq 5000; sleep 600", timeout: 2 },
    { command: "true", timeout: -1 },
  ];
  const shellEnv = { FROM_ENV: "set", LC_ALL: "C" };
  const remote = await chain.newEnv({ shellEnv });
  const run = async (env, durable) => {
    const harness = await openHarness({ env, calls, durable });
    const results = await harness.run();
    await noJobIsLeft().finally(harness.close);
    return results.map(comparable);
  };
  const [ours, pis] = await Promise.all([
    run(remote, true),
    run(new NodeExecutionEnv({ cwd: remote.cwd, shellEnv }), false),
  ]);
  assert.equal(ours.length, calls.length);
  for (const [index, call] of calls.entries()) assert.deepEqual(ours[index], pis[index], call.command);
});

test("a missing folder or shell fails as it does with Pi's tool", async () => {
  for (const overrides of [{ cwd: "~/nowhere" }, { shellPath: "/no/shell" }]) {
    const [env, calls] = [await chain.newEnv(overrides), [{ command: "true" }]];
    const harnesses = await Promise.all([true, false].map((durable) => openHarness({ env, calls, durable })));
    const [ours, pis] = await Promise.all(harnesses.map((harness) => harness.run().finally(harness.close)));
    assert.deepEqual(ours, pis);
    assert.equal(ours[0].isError, true);
  }
});

for (const ends of ["after the harness is back", "while the harness is away"]) {
  test(`a killed harness gets the real result of a command that ends ${ends}`, async (t) => {
    const { crash, open, go, runs, job } = await scenario(t);
    await crash(ends.startsWith("after") ? undefined : /^connected/m);
    await chain.relay.restart("SIGKILL");
    if (ends.startsWith("while")) await job().then((found) => Promise.all([go(), found.wait()]));
    const running = (await open()).run();
    go();
    assert.deepEqual(await running, [SLOW_RESULT]);
    assert.equal(runs().length, 1);
    await noJobIsLeft();
  });
}

test("counts of dropped output and the full output are exact when more than the log was printed meanwhile", async (t) => {
  const command = "echo $$ >> runs; until [ -e go ]; do sleep 0.02; done; seq 10000000";
  const { crash, open, go, job, env } = await scenario(t, { command });
  await crash();
  await job().then((found) => Promise.all([go(), found.wait()]));
  const [ours] = await (await open()).run();
  const local = await openHarness({
    env: new NodeExecutionEnv({ cwd: env.cwd }),
    calls: [{ command }],
    durable: false,
  });
  const [pis] = await local.run().finally(local.close);
  await noJobIsLeft();
  const [one, other] = [ours, pis].map(comparable);
  assert.equal(one.text, other.text);
  assert.ok(one.full === other.full && one.full.length > 64 << 20);
});

test("closing a harness leaves its command running, and a changed folder does not start it again", async (t) => {
  const { open, go, runs } = await scenario(t);
  const first = await open();
  const closed = first.run().catch(() => {});
  await waitFor(() => runs().length === 1);
  await Promise.all([first.close(), closed]);
  const second = await open({ env: await chain.newEnv() });
  const running = second.run();
  go();
  assert.deepEqual([await running, runs().length], [[SLOW_RESULT], 1]);
  await noJobIsLeft();
});

for (const when of ["as it runs", "after a crash"]) {
  test(`an abort ${when} ends the command before it resolves`, async (t) => {
    const { crash, open, runs } = await scenario(t);
    if (when === "after a crash") await crash();
    const harness = await open();
    if (when === "as it runs") harness.run();
    await waitFor(() => runs().length === 1);
    await harness.abort();
    assert.equal(isAlive(runs()[0]), false);
    assert.match((await harness.results())[0].text, /was aborted/);
    await noJobIsLeft();
    assert.equal(runs().length, 1);
  });
}

test("an abort during an outage says that the command may run on, and ends it once the host is back", async (t) => {
  const { open, runs } = await scenario(t);
  const harness = await open();
  harness.run();
  await waitFor(() => runs().length === 1);
  await chain.relay.process.stop("SIGKILL");
  await harness.abort().finally(chain.relay.serve);
  assert.match((await harness.results())[0].text, /may still be running/);
  await waitFor(() => !isAlive(runs()[0]));
  await noJobIsLeft();
});

test("six crashes during one command: it survives them under a higher restartLimit", async (t) => {
  const { crash, open, go, runs } = await scenario(t, { settings: { restartLimit: 10 } });
  for (let count = 0; count < 6; count++) await crash();
  const running = (await open()).run();
  go();
  assert.deepEqual([await running, runs().length], [[SLOW_RESULT], 1]);
  await noJobIsLeft();
});

// At the limit Durable still runs hooks, and past it only the cleanup task is left to stop the job.
for (const restartLimit of [3, 1]) {
  test(`a call that is cut off 3 times under a restartLimit of ${restartLimit} has its command stopped`, async (t) => {
    const { crash, open, runs } = await scenario(t);
    for (let count = 0; count < 3; count++) await crash();
    const [result] = await (await open({ settings: { restartLimit } })).run();
    assert.match(result.text, /interrupted 3 times/);
    await waitFor(() => !isAlive(runs()[0]));
    await noJobIsLeft();
    assert.equal(runs().length, 1);
  });
}

for (const fate of ["lost", "missing"]) {
  test(`a replay whose job is ${fate} reports an interruption, and starts nothing`, async (t) => {
    const { crash, open, runs, job } = await scenario(t);
    await crash();
    const found = await job();
    for (const pid of [holderOf(found), found.pid]) process.kill(pid, "SIGKILL");
    await found.wait();
    if (fate === "missing") await found.remove();
    const [result] = await (await open()).run();
    assert.match(result.text, /was interrupted and may have partially run/);
    assert.deepEqual([result.isError, result.text.startsWith("begun\n"), runs().length], [true, fate === "lost", 1]);
    await noJobIsLeft();
  });
}

test("on a daemon without jobs, and on a local env, it works as Pi's tool and never runs a command twice", async (t) => {
  const on = await startJobChain({ features: "" });
  t.after(() => on.stop());
  const { crash, open, go, runs } = await scenario(t, { on });
  await crash();
  go();
  assert.match((await (await open()).run())[0].text, /was interrupted and may have partially run/);
  assert.equal(runs().length, 1);

  for (const env of [on.env, new NodeExecutionEnv({ cwd: on.cwd })]) {
    const harness = await openHarness({ env, calls: [{ command: "echo plain" }] });
    assert.deepEqual(await harness.run().finally(harness.close), [{ isError: false, text: "plain\n" }]);
  }
});
