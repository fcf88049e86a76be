// The bounds of time and memory for the loads whose outcomes tests/loads checks, through the whole chain.
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openProcess, openTerminal } from "pi-env-web";
import { churn } from "../loads/churn.mjs";
import { abortable, Collector, holdings, MIB, sh, startCommand, status, times, WINDOW } from "../loads/host.mjs";
import { context, getOrThrow, startChain, waitFor } from "../support/index.mjs";

/** Long enough for an unbounded queue to take hundreds of MiB. */
const FLOOD_MS = 2000;

async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

async function withChain(work) {
  const chain = await startChain();
  try {
    await sh(chain.env, "true");
    await work(chain, (await chain.connection.info()).pid);
  } finally {
    await chain.stop();
  }
}

/** MiB that each hop has needed at most so far. */
function peaks(chain, daemon) {
  const resident = (pid) => status(pid, "VmHWM") / 1024;
  return {
    daemon: resident(daemon),
    relay: resident(chain.relay.pid),
    wasm: chain.connection.stats().memoryBytes / MIB,
  };
}

export default async function (report) {
  const atMost = (job, value, unit, limit) =>
    report({ job: `Loads: ${job}`, value: Number(value.toFixed(1)), unit, target: `≤ ${limit}`, met: value <= limit });

  await withChain(async ({ env }, daemon) => {
    const running = startCommand(env, "yes", { window: WINDOW });
    await sleep(FLOOD_MS);
    running.abort();
    atMost("abort of `yes` with a window", await timed(() => running.result), "ms", 500);
    atMost("the daemon's peak under it", status(daemon, "VmHWM") / 1024, "MiB", 32);

    let pid;
    const background = async () => {
      pid = Number(await sh(env, "sleep 600 & echo $!"));
    };
    atMost("`sleep 600 & echo started`", await timed(background), "ms", 1000);
    process.kill(pid);

    const late = await sh(env, "(for i in $(seq 20); do echo $i; sleep .02; done) & exit 0");
    atMost("lines lost of a background job that prints every 20 ms", 21 - late.split("\n").length, "lines", 0);
  });

  await withChain(async ({ env }, daemon) => {
    await sh(env, "mkfifo fifo");
    const { abort, context: blocked } = abortable();
    const reads = times(100, () => env.readTextFile("fifo", blocked));
    await waitFor(() => holdings(daemon).threads > 100);
    atMost("a call beside 100 blocked reads", await timed(() => env.listDir(".", context).then(getOrThrow)), "ms", 100);
    atMost("abort of those reads", await timed(() => abort() ?? Promise.all(reads)), "ms", 100);
  });

  const openers = {
    terminal: (connection, script, onData) =>
      openTerminal(connection, {
        cwd: "~",
        argv: ["sh", "-c", `stty raw -echo; ${script}`],
        cols: 80,
        rows: 24,
        onData,
      }),
    process: (connection, script, onStdout) =>
      openProcess(connection, { cwd: "~", argv: ["sh", "-c", script], onStdout }),
  };
  const floods = {
    async "500 MiB for a deaf"(open) {
      const [output, piece] = [new Collector(), randomBytes(MIB)];
      const program = await open("echo ready; sleep 600", output.push);
      await output.sees(/ready/);
      (async () => {
        for (let written = 0; written < 500; written++) await program.write(piece);
      })();
      return program;
    },
    "a held callback on a flooding": (open) => open("cat /dev/urandom", () => new Promise(() => {})),
  };
  for (const [kind, open] of Object.entries(openers)) {
    for (const [flood, start] of Object.entries(floods)) {
      await withChain(async (chain, daemon) => {
        const before = peaks(chain, daemon);
        const program = await start((...args) => open(chain.connection, ...args));
        await sleep(FLOOD_MS);
        const growth = Object.entries(peaks(chain, daemon)).map(([hop, peak]) => peak - before[hop]);
        atMost(`${flood} ${kind}, most growth of daemon, relay or wasm`, Math.max(...growth), "MiB", 8);
        await program.close();
      });
    }
  }

  await withChain(async (chain, daemon) => {
    writeFileSync(join(chain.cwd, "f"), "one\ntwo\n");
    for (let round = 0; round < 20; round++) await churn(chain.connection, chain.env);
    const before = peaks(chain, daemon);
    for (let round = 0; round < 100; round++) await churn(chain.connection, chain.env);
    for (const [hop, peak] of Object.entries(peaks(chain, daemon))) {
      atMost(`10,000 calls, growth of ${hop}`, peak - before[hop], "MiB", hop === "wasm" ? 0.25 : 4);
    }
  });
}
