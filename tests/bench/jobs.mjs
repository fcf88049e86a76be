// The bounds of time and memory for jobs, whose outcomes tests/jobs checks. Each has its baseline in the same run.
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { listJobs, openTerminal, startJob } from "pi-env-web";
import { openHarness } from "../jobs/harness.mjs";
import { sh, status } from "../loads/host.mjs";
import { context, holderOf, startJobChain, waitFor } from "../support/index.mjs";
import { median, timed } from "./link/client.mjs";
import { startLink } from "./link/proxy.mjs";

const TERMINAL = { cols: 120, rows: 40 };

async function medianOf(count, measure) {
  const values = [];
  while (values.length < count) values.push(await measure(values.length));
  return median(values);
}

/** Resolves at the first `onData`, and stops following. */
async function firstOutput(job) {
  const leaving = new AbortController();
  await job.follow({ onData: () => leaving.abort(), signal: leaving.signal }).catch(() => {});
}

async function roundTrips({ chain, open, atMost }) {
  const { cwd } = chain;
  for (let count = 0; count < 1000; count++)
    await startJob(chain.connection, { name: `many/${count}`, cwd, argv: ["true"] });
  // Long enough that the work at either end is a small part of it.
  const { connection, idleMs } = await open(300);
  const row = async (what, work) =>
    atMost(what, Math.round((await medianOf(3, (index) => timed(() => work(index)))) / idleMs), "round trips", 1);
  const jobs = [];
  await row("startJob", async (index) =>
    jobs.push(await startJob(connection, { name: `one/${index}`, cwd, command: "echo hi; cat" })),
  );
  await row("the first output of follow", (index) => firstOutput(jobs[index]));
  await row("listJobs of 1,000", () => listJobs(connection, { prefix: "many/" }));
}

async function durableBash({ chain, open, atMost }) {
  const env = await chain.newEnv({ connection: (await open(50)).connection });
  const callMs = async (durable) => {
    const harness = await openHarness({ env, durable, calls: Array(21).fill({ command: "true" }) });
    await harness.run();
    return median(await harness.durations().finally(harness.close));
  };
  atMost("a DurableBash call of `true` at 50 ms", (await callMs(true)) / (await callMs(false)), "× Pi's bash", 1.5);
}

async function echo({ chain, atMost }) {
  const { connection, cwd } = chain;
  let onEcho = () => {};
  const onData = () => onEcho();
  const echoMs = async (terminal) => {
    await sleep(20);
    const echoed = new Promise((resolve) => {
      onEcho = resolve;
    });
    return timed(() => terminal.write("x") && echoed);
  };
  const plain = await openTerminal(connection, { cwd, argv: ["cat"], ...TERMINAL, onData });
  const job = await startJob(connection, { name: "echo", cwd, argv: ["cat"], terminal: TERMINAL });
  const following = job.follow({ from: 0, onData });
  const plainMs = await medianOf(101, () => echoMs(plain));
  atMost("a keystroke's echo, beyond a plain terminal's", (await medianOf(101, () => echoMs(job))) - plainMs, "ms", 5);
  const afterPauseMs = await medianOf(3, () => sleep(2200).then(() => echoMs(job)));
  atMost("the same for the first key after a pause", afterPauseMs - plainMs, "ms", 5);
  await Promise.all([plain.close(), job.stop(), following]);
}

async function flood({ chain, atMost }) {
  const { connection, cwd, env } = chain;
  const command = "yes | head -c 1G";
  for (const viewer of ["no viewer", "a viewer that never reads"]) {
    let peakMib = 0;
    const ratio = await medianOf(3, async () => {
      const fileMs = await timed(() => sh(env, `${command} > file`));
      rmSync(join(cwd, "file"));
      const job = await startJob(connection, { name: "flood", cwd, command: `read; ${command}; touch done; read` });
      const leaving = new AbortController();
      if (viewer !== "no viewer")
        job.follow({ onData: () => new Promise(() => {}), signal: leaving.signal }).catch(() => {});
      const jobMs = await timed(() => job.write("\n").then(() => waitFor(() => readdirSync(cwd).includes("done"))));
      peakMib = Math.max(peakMib, status(holderOf(job), "VmHWM") / 1024);
      leaving.abort();
      rmSync(join(cwd, "done"));
      await job.stop().then(job.remove);
      return jobMs / fileMs;
    });
    atMost(`\`${command}\` with ${viewer}`, ratio, "× into a file", 2);
    atMost("the holder's peak under it", peakMib, "MiB", 16);
  }
}

async function firstScreen({ chain, open, atMost }) {
  const lines =
    "ls -l --color=always /usr/bin > listing; while cat listing; do :; done | head -c 100M; touch printed; cat";
  const definition = { name: "screen", cwd: chain.cwd, command: lines, terminal: TERMINAL };
  await startJob(chain.connection, definition);
  await waitFor(() => readdirSync(chain.cwd).includes("printed"), "100 MiB", { timeoutMs: 300_000 });
  const roundTrips = await medianOf(3, async () => {
    const { connection, idleMs } = await open(50, 10);
    const job = await startJob(connection, definition);
    return (await timed(() => firstOutput(job))) / idleMs;
  });
  atMost("the first screen after 100 MiB, at 10 Mbit/s and 50 ms", roundTrips, "idle round trips", 4);
}

async function idleHolder({ chain, atMost }) {
  const job = await startJob(chain.connection, { name: "idle", cwd: chain.cwd, command: "seq 100000; cat" });
  await firstOutput(job);
  const holder = holderOf(job);
  const switchesOf = (thread) =>
    readFileSync(`/proc/${holder}/task/${thread}/status`, "utf8").match(/ctxt_switches:\s+\d+/g);
  const wakeUps = () =>
    readdirSync(`/proc/${holder}/task`)
      .flatMap(switchesOf)
      .reduce((sum, line) => sum + Number(line.match(/\d+/)), 0);
  await sleep(1000);
  const before = wakeUps();
  await sleep(10_000);
  atMost("an idle holder's wake-ups in 10 s", wakeUps() - before, "wake-ups", 0);
  atMost("its own memory (`RssAnon`)", status(holder, "RssAnon") / 1024, "MiB", 2);
}

export default async function (report) {
  const atMost = (job, value, unit, limit) =>
    report({ job: `Jobs: ${job}`, value, unit, target: `≤ ${limit}`, met: value <= limit });

  for (const row of [roundTrips, durableBash, echo, flood, firstScreen, idleHolder]) {
    const chain = await startJobChain();
    const link = await startLink(chain.relay.port);
    /** A new connection over a link of that shape, and the time of a small call on it. */
    const open = async (roundTripMs, megabits) => {
      await link.shape(roundTripMs, megabits);
      const connection = chain.connect({ url: `ws://127.0.0.1:${link.port}` });
      const env = await chain.newEnv({ connection });
      return { connection, idleMs: await medianOf(5, () => timed(() => env.exists(".", context))) };
    };
    try {
      await row({ chain, open, atMost });
    } finally {
      await chain.stop();
      await link.stop();
    }
  }
}
