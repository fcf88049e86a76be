// Search and Changes in a large repository. Each has its baseline in the same run.
import { execFile } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { searchFiles } from "pi-env-web";
import { startStage, writeFiles } from "../ide/ide.mjs";
import { commitAll, git } from "../ide/project.mjs";
import { status } from "../loads/host.mjs";
import { context } from "../support/index.mjs";
import { whenShown } from "./ide/shown.mjs";
import { median, timed } from "./link/client.mjs";

const FILES = 50_000;
const ROUND_TRIP_MS = 100;

const run = (cwd, program, ...args) => promisify(execFile)(program, args, { cwd, maxBuffer: 2 ** 28 });

/** The median time of each job. They take turns, so that other load on the machine weighs on all alike. */
async function medians(...jobs) {
  const times = jobs.map(() => []);
  for (let turn = 0; turn < 7; turn++) for (const [index, job] of jobs.entries()) times[index].push(await timed(job));
  return times.map(median);
}

/** Files of about 2 KB, 100 to a folder. One in 100 has the word "needle". */
async function largeRepository(stage) {
  const root = stage.folder({ ".gitignore": "*.log\n" });
  const code = "export const value = compute(first, second) + 42;\n".repeat(40);
  for (let n = 0; n < FILES; n++)
    writeFiles(root, { [`src/${n % 20}/${n % 500}/${n}.js`]: code + (n % 101 ? "" : `needle_${n}\n`) });
  // Git reads a file again for as long as it is no older than the index.
  await sleep(1100);
  commitAll(root);
  git(root, "status");
  return root;
}

async function searches({ stage, root: cwd, atMost }) {
  const { connection, env } = stage.chain;
  for (const [kind, pattern] of [
    ["literal", "needle"],
    ["regex", "\\w+dle_\\d+"],
  ]) {
    const firsts = [];
    const search = async () => {
      const began = performance.now();
      let first;
      await searchFiles(connection, {
        cwd,
        pattern,
        regex: kind === "regex",
        onMatch: () => (first ??= performance.now()),
      });
      firsts.push(first - began);
    };
    const rg = () => run(cwd, "rg", "--no-config", "-ni", "--hidden", "-g", "!.git", pattern, ".");
    const [searchMs, rgMs, idleMs] = await medians(search, rg, () => env.exists(".", context));
    atMost(
      `Search: a ${kind} in 50,000 files, less a round trip`,
      (searchMs - idleMs) / rgMs,
      `× rg's ${Math.round(rgMs)} ms`,
      1.3,
    );
    atMost(
      "Search: its first hit, less a round trip",
      (median(firsts) - idleMs) / (searchMs - idleMs),
      "× the whole",
      0.5,
    );
  }
}

/** The peak memory of the daemon's children, among them the tool, while `work` runs. */
async function peakMiB(connection, work) {
  const { pid } = await connection.info();
  let peakKiB = 0;
  const sample = () => {
    try {
      const children = readdirSync(`/proc/${pid}/task`).flatMap(
        (id) => readFileSync(`/proc/${pid}/task/${id}/children`, "utf8").match(/\d+/g) ?? [],
      );
      peakKiB = Math.max(peakKiB, ...children.map((child) => status(child, "VmHWM")));
    } catch {
      // A thread or the tool has just ended.
    }
  };
  const timer = setInterval(sample, 5);
  await work().finally(() => clearInterval(timer));
  return peakKiB / 1024;
}

async function floods({ stage, atMost }) {
  const { connection, env, proxy } = stage.chain;
  const cases = { "a million hits": "needle\n".repeat(1e6), "a line of 100 MB": `needle\n${"x".repeat(1e8)}needle` };
  for (const [what, content] of Object.entries(cases)) {
    const options = { cwd: stage.folder({ content }), pattern: "needle", onMatch() {} };
    proxy.shape();
    const wasmBefore = connection.stats().memoryBytes;
    atMost(
      `Search: the tool's peak memory, for ${what}`,
      await peakMiB(connection, () => searchFiles(connection, options)),
      "MiB",
      16,
    );
    atMost("Search: growth of the wasm", (connection.stats().memoryBytes - wasmBefore) / 2 ** 20, "MiB", 16);

    proxy.shape({ delayMs: ROUND_TRIP_MS / 2 });
    const [idleMs] = await medians(() => env.exists(".", context));
    const abort = new AbortController();
    const first = Promise.withResolvers();
    const aborted = searchFiles(connection, { ...options, onMatch: first.resolve, signal: abort.signal }).catch(
      () => {},
    );
    await first.promise;
    atMost(
      "Search: from an abort to its end",
      (await timed(() => abort.abort() ?? aborted)) / idleMs,
      "round trips",
      1,
    );
  }
}

async function changes({ stage, root, t, atMost }) {
  const ide = await stage.open(t, root);
  await ide.side("Changes");
  await ide.sees("Nothing has changed");
  stage.chain.proxy.shape({ delayMs: ROUND_TRIP_MS / 2 });
  const [statusMs, idleMs] = await medians(
    () => run(root, "git", "--no-optional-locks", "status", "--porcelain", "--untracked-files=all"),
    () => stage.chain.env.exists(".", context),
  );
  const delays = [];
  for (let n = 0; n < 7; n++) {
    await sleep(1000);
    const shownAt = await whenShown(ide.page, `${n}.js`);
    const editedAt = Date.now();
    writeFileSync(join(root, `src/${n}/${n}/${n}.js`), "edited");
    delays.push((await shownAt()) - editedAt);
  }
  atMost(
    `IDE: Changes after an edit in 50,000 files, less \`git status\` (${Math.round(statusMs)} ms)`,
    (median(delays) - statusMs) / idleMs,
    "round trips",
    2,
  );
  await ide.page.close();
}

export default async function (report) {
  const atMost = (job, value, unit, limit) => report({ job, value, unit, target: `≤ ${limit}`, met: value <= limit });
  const stage = await startStage();
  const cleanups = [];
  const t = { after: (cleanup) => cleanups.push(cleanup) };
  try {
    const root = await largeRepository(stage);
    for (const rows of [searches, floods, changes]) {
      stage.chain.proxy.shape();
      await rows({ stage, root, t, atMost });
    }
  } finally {
    await Promise.allSettled(cleanups.map((cleanup) => cleanup()));
    await stage.stop();
  }
}
