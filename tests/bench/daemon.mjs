// The daemon alone, on raw frames: its memory, and its speed as ratios to a baseline in the same run.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { MIB, startDaemon } from "../daemon/wire.mjs";
import { waitFor } from "../support/wait.mjs";

/** What Pi Durable's bash tool asks for. */
const window = { maxBytes: 50 * 1024, maxLines: 2000, minIntervalMs: 100, bytesPerSecond: 100 * 1024 };
const spill = { afterBytes: window.maxBytes, afterLines: window.maxLines };

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

async function withDaemon(work) {
  const endings = [];
  const daemon = startDaemon({ after: (end) => endings.push(end) });
  try {
    await daemon.result({ op: "hello", protocol: 1 });
    return await work(daemon);
  } finally {
    await endings[0]();
  }
}

async function floodRatio(daemon, options) {
  const ratios = [];
  for (let round = 0; round < 7; round++) {
    const baseline = await timed(() => daemon.exec("yes | head -c 256M | cat >/dev/null").result());
    const call = daemon.exec("yes | head -c 256M", options);
    ratios.push((await timed(call.result)) / baseline);
    const { spillPath } = (await call.reply).json;
    if (spillPath) fs.rmSync(spillPath);
  }
  return median(ratios);
}

/** The delay and the processor time of one change in a watched tree of 50 files to a folder. */
async function costOfChange(daemon, folders, isLinked) {
  for (let folder = 0; folder < folders; folder++) {
    fs.mkdirSync(`${daemon.dir}/${folder}`);
    for (let file = 0; file < 50; file++) fs.writeFileSync(`${daemon.dir}/${folder}/${file}`, "");
  }
  if (isLinked) fs.linkSync(`${daemon.dir}/0/7`, `${daemon.dir}/link`);
  const { events } = daemon.start({ op: "watch", targets: [{ path: daemon.dir, recursive: true }] });
  await waitFor(() => events.length > 0);
  const tasks = `/proc/${daemon.child.pid}/task`;
  const nanoseconds = (task) => Number.parseInt(fs.readFileSync(`${tasks}/${task}/schedstat`, "utf8"), 10);
  const processor = () => fs.readdirSync(tasks).reduce((sum, task) => sum + nanoseconds(task), 0);
  const [delays, costs] = [[], []];
  for (let round = 0; round < 21; round++) {
    const [seen, before] = [events.length, processor()];
    fs.appendFileSync(`${daemon.dir}/0/7`, "x");
    delays.push(await timed(() => waitFor(() => events.length > seen, "a change", { intervalMs: 1 })));
    costs.push(processor() - before);
  }
  return { delay: median(delays), cost: median(costs) };
}

export default async function (report) {
  const atMost = (job, value, unit, limit) =>
    report({ job: `Daemon: ${job}`, value: Number(value.toFixed(2)), unit, target: `≤ ${limit}`, met: value <= limit });

  await withDaemon(async (daemon) => {
    // The rest of `VmRSS` is the shared pages of libc and the binary. It varies by 1 MiB with how the kernel has cached them.
    // `platforms.mjs` bounds all of it for the static daemon, which is the one that is shipped.
    atMost("its own memory when idle", daemon.status("RssAnon") / 1024, "MiB", 1);
    report({ job: "Daemon: resident when idle", value: daemon.status("VmRSS") / 1024, unit: "MiB" });
    const call = daemon.exec("yes", { window });
    await sleep(2000);
    call.cancel();
    atMost("abort of `yes` with a window", await timed(call.error), "ms", 500);
    atMost("peak resident under `yes` with a window", daemon.status("VmHWM") / 1024, "MiB", 32);
    atMost("`yes | head -c 256M` with a window", await floodRatio(daemon, { window }), "× cat", 2);
    atMost("the same with a spill file too", await floodRatio(daemon, { window, spill }), "× cat", 2);
  });

  await withDaemon(async (daemon) => {
    const path = `${daemon.dir}/fifo`;
    execFileSync("mkfifo", [path]);
    for (let count = 0; count < 100; count++) daemon.start({ op: "open", path, mode: "read" });
    atMost("a call behind 100 blocked ones", await timed(() => daemon.result({ op: "lstat", path })), "ms", 100);
  });

  await withDaemon(async (daemon) => {
    const path = `${daemon.dir}/large`;
    fs.writeFileSync(path, Buffer.alloc(MIB));
    const handles = await Promise.all(Array.from({ length: 300 }, () => daemon.result({ op: "open", path })));
    daemon.child.stdout.pause();
    for (const { handle } of handles) daemon.start({ op: "pread", handle, offset: 0, length: MIB });
    daemon.exec("yes");
    await sleep(2000);
    atMost("peak resident with 300 reads of 1 MiB and `yes` unread", daemon.status("VmHWM") / 1024, "MiB", 32);
  });

  for (const [change, isLinked] of [
    ["one change", false],
    ["a change to a hard-linked file", true],
  ]) {
    const small = await withDaemon((daemon) => costOfChange(daemon, 1, isLinked));
    const large = await withDaemon((daemon) => costOfChange(daemon, 1000, isLinked));
    atMost(`delay of ${change} in 50,000 watched entries`, large.delay / small.delay, "× in 50", 2);
    atMost("processor time of that change", large.cost / small.cost, "× in 50", 2);
  }
}
