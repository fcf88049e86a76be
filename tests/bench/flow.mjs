// Slow and busy links: what a small call waits for beside each kind of stream, and how cost grows with many calls.
// PI_ENV_BENCH="streams outage" runs only those rows.
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openProcess } from "pi-env-web";
import { MIB, times } from "../loads/host.mjs";
import { STREAMS } from "../network/streams.mjs";
import { context, getOrThrow, isAlive, startChain, startProxy, waitFor } from "../support/index.mjs";
import { median, timed } from "./link/client.mjs";
import { chosen } from "./link/fixtures.mjs";

/** Round trip in ms, and Mbit/s. */
const [SLOW, MIDDLE, FAST] = [
  [300, 0.064],
  [50, 10],
  [20, 100],
];

const nameOf = ([roundTripMs, megabits]) =>
  `${megabits < 1 ? `${megabits * 1000} kbit/s` : `${megabits} Mbit/s`} and ${roundTripMs} ms`;

/** Runs `work` with a new session across this link. */
async function across(chain, [roundTripMs, megabits], work) {
  const proxy = await startProxy(chain.relay.port, { delayMs: roundTripMs / 2, bytesPerSecond: megabits * 125_000 });
  const connection = chain.connect({ url: proxy.url });
  const env = await chain.newEnv({ connection });
  const smallCall = () => timed(async () => getOrThrow(await env.fileInfo(".", context)));
  /** The delays of small calls, one after the other, for `ms`. */
  async function smallCalls(ms) {
    const delays = [];
    for (const until = performance.now() + ms; performance.now() < until; await sleep(7 * (delays.length % 5))) {
      delays.push(await smallCall());
    }
    return delays;
  }
  const transfer = (direction, bytes) => {
    if (direction === "write") return env.writeFile("up", randomBytes(bytes), context);
    writeFileSync(join(env.cwd, "down"), randomBytes(bytes));
    return env.readBinaryFile("down", context);
  };
  try {
    await smallCall();
    const idle = Math.min(await smallCall(), await smallCall());
    return await work({ proxy, connection, env, idle, smallCalls, transfer });
  } finally {
    await connection.close();
    await proxy.stop();
  }
}

async function streams({ chain, atMost }) {
  for (const [name, start] of Object.entries(STREAMS)) {
    for (const link of [SLOW, MIDDLE, FAST]) {
      await across(chain, link, async (client) => {
        const moved = await start(client);
        await sleep(8 * link[0]);
        const delays = await client.smallCalls(Math.max(1000, 8 * link[0]));
        await waitFor(moved, `some of ${name}`);
        atMost(`small call beside ${name} at ${nameOf(link)}`, median(delays) / client.idle, "idle round trips", 3);
      });
    }
  }
}

async function firstTransfer({ chain, atMost }) {
  for (const direction of ["read", "write"]) {
    await across(chain, SLOW, async ({ transfer, smallCalls }) => {
      transfer(direction, MIB);
      const longest = Math.max(...(await smallCalls(4000)));
      atMost(`longest call beside a first ${direction} at ${nameOf(SLOW)}`, longest / 1000, "s", 2);
    });
  }
}

async function bothWays({ chain, atMost, atLeast }) {
  for (const link of [[300, 1], MIDDLE, FAST]) {
    await across(chain, link, async ({ proxy, idle, transfer, smallCalls }) => {
      const [bytesPerMs, spanMs] = [link[1] * 125, Math.max(1000, 12 * link[0])];
      for (const direction of ["read", "write"]) transfer(direction, 4 * spanMs * bytesPerMs);
      await sleep(spanMs);
      const [before, began] = [proxy.bytes(), performance.now()];
      const delays = await smallCalls(spanMs);
      const shares = ["up", "down"].map((way) => (proxy.bytes()[way] - before[way]) / (performance.now() - began));
      const job = `an upload and a download at ${nameOf(link)}`;
      atLeast(`${job}, the slower one`, Math.min(...shares) / bytesPerMs, "of the link", 0.8);
      atMost(`small call beside ${job}`, median(delays) / idle, "idle round trips", 3);
    });
  }
}

async function closing({ chain, atMost }) {
  await across(chain, SLOW, async ({ connection, idle, transfer }) => {
    const { pid } = await connection.info();
    transfer("write", 4 * MIB);
    await sleep(4000);
    connection.close();
    const delay = await timed(() => waitFor(() => !isAlive(pid), "the daemon's end"));
    atMost(`close() during an upload at ${nameOf(SLOW)}, to the daemon's end`, delay / idle, "idle round trips", 3);
  });
}

async function outage({ chain, atMost }) {
  async function interrupt({ proxy, connection }) {
    const { reconnects } = connection.stats();
    proxy.refuse();
    await sleep(2000);
    proxy.restore();
    await waitFor(() => connection.stats().reconnects > reconnects, "a resume");
  }
  await across(chain, [100, 1], async (client) => {
    await STREAMS["a command's output"](client);
    await sleep(1000);
    await interrupt(client);
    const longest = Math.max(...(await client.smallCalls(3000))) / client.idle;
    atMost("longest call after an outage of 2 s in a flood at 1 Mbit/s and 100 ms", longest, "idle round trips", 3);
  });
  await across(chain, FAST, async (client) => {
    const { connection, env } = client;
    await openProcess(connection, {
      cwd: env.cwd,
      argv: ["cat", "/dev/urandom"],
      onStdout: () => new Promise(() => {}),
    });
    for (let count = 0; count < 2; count++) await sleep(1000).then(() => interrupt(client));
    await sleep(2000);
    atMost(
      "output that reaches a stuck callback's client over two outages",
      connection.stats().bytesReceived / MIB,
      "MiB",
      4,
    );
  });
}

async function manyCalls({ chain, atMost }) {
  const { env } = chain;
  for (const [name, count, call] of [
    ["commands", 1000, () => env.exec("echo hi", { onOutput() {} }, context)],
    ["calls", 50_000, () => env.fileInfo(".", context)],
  ]) {
    const atOnce = (count) => timed(async () => (await Promise.all(times(count, call))).map(getOrThrow));
    const few = median([await atOnce(count / 10), await atOnce(count / 10), await atOnce(count / 10)]);
    const many = await atOnce(count);
    atMost(`${count} ${name} at once (${Math.round(many)} ms), against a tenth of them`, many / few, "× the time", 15);
  }
}

const ROWS = { streams, firstTransfer, bothWays, closing, outage, manyCalls };

export default async function (report) {
  const row = (sign, holds) => (job, value, unit, target) =>
    report({ job, value, unit, target: `${sign} ${target}`, met: holds(value, target) });
  const [atMost, atLeast] = [row("≤", (value, most) => value <= most), row("≥", (value, least) => value >= least)];
  const chain = await startChain();
  try {
    for (const [, measure] of chosen(ROWS)) await measure({ chain, atMost, atLeast });
  } finally {
    await chain.stop();
  }
}
