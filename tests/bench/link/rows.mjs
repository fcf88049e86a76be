// The rows of the link benchmark. Each takes the rig of ../link.mjs, and has its baseline in the same run.
import { JOBS } from "../../round-trips/jobs.mjs";
import { median } from "./client.mjs";

export const MIB = 1 << 20;
const DIRECTIONS = ["read", "write"];

async function roundTrips({ client, open, atMost, local }) {
  await client.prepareJobs();
  // Long enough that the work at either end is a small part of it.
  const idle = await open(300);
  const row = (name, ms, target) => atMost(name, Math.round(ms / idle), "round trips", target);
  for (const [index, { name, target }] of JOBS.entries()) row(name, await client.job(index), target);
  row("first result, after the WebSocket handshake", await client.firstResult(local), 2);
}

async function besideBulk({ client, open, atMost, atLeast }) {
  for (const [roundTripMs, megabits, mebibytes, copies] of [
    [50, 10, 8, 1],
    [50, 10, 1, 8],
    [300, 1, 2, 1],
    [20, 100, 32, 1],
  ]) {
    await open(0);
    await client.load(`random${mebibytes}`);
    for (const direction of DIRECTIONS) {
      const idle = await open(roundTripMs, megabits);
      const { elapsed, call, echo } = await client.beside(direction, `random${mebibytes}`, copies);
      const job = `${direction} of ${copies} × ${mebibytes} MiB at ${megabits} Mbit/s and ${roundTripMs} ms`;
      atMost(`small call beside a ${job}`, call / idle, "idle round trips", 3);
      atMost(`echo beside a ${job}`, echo / idle, "idle round trips", 3);
      atLeast(job, (copies * mebibytes * MIB) / elapsed / (megabits * 125), "of the link", 0.85);
    }
  }
}

async function rateDrop({ client, open, link, atMost }) {
  await open(0);
  await client.load("random8");
  for (const direction of DIRECTIONS) {
    const idle = await open(50, 100);
    setTimeout(() => link.shape(50, 10), 500);
    const { call } = await client.beside(direction, "random8", 2, 500);
    atMost(`small call beside a ${direction} after 100 Mbit/s drops to 10`, call / idle, "idle round trips", 3);
  }
}

async function interrupt({ client, open, atMost }) {
  const idle = await open(50, 10);
  atMost("Ctrl-C during `yes` at 10 Mbit/s and 50 ms", (await client.interrupt()) / idle, "idle round trips", 5);
}

async function sourceText({ client, open, atLeast }) {
  for (const [path, name] of [
    ["source", "Pi's JavaScript"],
    ["dense", "this repository's source"],
  ]) {
    await open(50, 10);
    await client.load(path);
    for (const direction of DIRECTIONS) {
      const times = [];
      while (times.length < 5) times.push(await client.transfer(direction, path));
      atLeast(`${direction} of 1 MB of ${name} at 10 Mbit/s and 50 ms`, 800 / median(times), "× the link", 2.5);
    }
  }
}

async function bulk({ client, open, sshCat, atLeast }) {
  await open(0);
  await client.load("random32");
  for (const [roundTripMs, target] of [
    [50, 1.3],
    [0, 0.8],
  ]) {
    await open(roundTripMs);
    for (const direction of DIRECTIONS) {
      const ratios = [];
      while (ratios.length < 7) ratios.push((await sshCat(direction)) / (await client.transfer(direction, "random32")));
      atLeast(`${direction} of 32 MiB of random bytes at ${roundTripMs} ms`, median(ratios), "× `ssh cat`", target);
    }
  }
}

async function listing({ client, open, atMost }) {
  const idle = await open(50);
  atMost("listDir of 10,000 entries at 50 ms", (await client.listDir("folder10000")) / idle, "idle round trips", 4);
}

async function flood({ client, open, atMost }) {
  await open(0);
  const ratios = [];
  const command = "yes | head -c 256M";
  while (ratios.length < 5)
    ratios.push((await client.exec(command)) / (await client.exec(`${command} | cat >/dev/null`)));
  atMost("`yes | head -c 256M` with the bash tool's window", median(ratios), "× into `cat`", 2);
}

async function memory({ client, open, atMost }) {
  await open(50);
  const bytes = await client.readThrough("random320", 256 * MIB, 64 * MIB);
  atMost("wasm memory after reading 256 MiB through a reader", bytes / MIB, "MiB", 32);
}

async function growth({ client, open, atMost }) {
  await open(0);
  const row = (job, large, small) => atMost(`ten times the size: ${job}`, large / small, "× the time", 15);
  const read = async (path) => Math.min(await client.transfer("read", path), await client.transfer("read", path));
  row("read of 320 MiB", await read("random320"), await read("random32"));
  row("listDir of 100,000", await client.listDir("folder100000"), await client.listDir("folder10000"));
  row("readTextLines of 10 MB", await client.readLines("source10"), await client.readLines("source"));
}

export const ROWS = { memory, roundTrips, besideBulk, rateDrop, interrupt, sourceText, bulk, listing, flood, growth };
