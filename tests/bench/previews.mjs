// Previews against `ssh -L` and against the bare delay of their links. `PI_ENV_ROWS=small,vite,bulk,beside` picks rows.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Agent } from "node:http";
import { join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { ensurePackages } from "../../scripts/lib/tools.mjs";
import { writeFiles } from "../ide/ide.mjs";
import { Visitor } from "../previews/support.mjs";
import { context, getOrThrow, ROOT, start, startSshd, waitFor } from "../support/index.mjs";
import { startLink } from "./link/proxy.mjs";
import { withForward, withRelay } from "./previews/stage.mjs";

const MIB = 1 << 20;
const BULK_BYTES = 256 * MIB;
const ROUND_TRIP_MS = 50;
const MODULES = 500;

/** The times of `count` runs of `job`, sorted. */
async function times(count, job) {
  const all = [];
  while (all.length < count) {
    const began = performance.now();
    await job();
    all.push(performance.now() - began);
  }
  return all.sort((one, other) => one - other);
}
const median = (sorted) => sorted[sorted.length >> 1];

async function warmRequestMs(visitor) {
  const agent = new Agent({ keepAlive: true });
  const request = async () => assert.equal((await visitor.fetch("/", { agent })).status, 200);
  await times(3, request);
  return median(await times(41, request).finally(() => agent.destroy()));
}

async function small(report, sshd, appPort) {
  // The same request straight to the app, through both delays in a row.
  const second = await startLink(appPort);
  const first = await startLink(second.port);
  await Promise.all([first.shape(30), second.shape(20)]);
  const bare = await warmRequestMs(new Visitor(`http://127.0.0.1:${first.port}`));
  await Promise.all([first.stop(), second.stop()]);
  const ours = await withRelay(sshd, { toRelay: [30], toHost: [20] }, async ({ linkTo }) =>
    warmRequestMs(await Visitor.open(await linkTo(appPort))),
  );
  const job = "A small page, warm, beyond 30 ms to the relay and 20 ms to the host";
  report({ job, value: ours - bare, unit: "ms", target: "at most 5", met: ours - bare <= 5 });
}

/** A tree of modules, twenty wide, whose root sets the title once all have run. */
function viteApp() {
  const imports = (parent) =>
    Array.from({ length: 20 }, (_, index) => parent * 20 + index + 1)
      .filter((child) => child < MODULES)
      .map((child) => `import "./m${child}.js";\n`)
      .join("");
  const filler = () => `export const text = "${randomBytes(1000).toString("hex")}";\n`;
  const source = (index) => `${imports(index)}${filler()}document.title = window.count = (window.count ?? 0) + 1;\n`;
  return {
    "index.html": '<!doctype html><title></title><script type="module" src="/m0.js"></script>',
    ...Object.fromEntries(Array.from({ length: MODULES }, (_, index) => [`m${index}.js`, source(index)])),
  };
}

async function vite(report, sshd) {
  // That area's driver can leave the browser's requests unobserved, which would otherwise take much of the time.
  await ensurePackages(join(ROOT, "tests/preview-browsers"));
  const { launch, startVite } = await import("../preview-browsers/browsers.mjs");
  const root = sshd.makeDir(join(sshd.dir, "app"));
  writeFiles(root, viteApp());
  const [server, browser] = await Promise.all([startVite(root), launch("chromium", { networkEnabled: false })]);
  /** From the start of the navigation, opening the link included, with an empty cache and no cookie. */
  async function coldLoadMs(url) {
    const profile = await browser.createBrowserContext();
    const page = await profile.newPage();
    const began = Date.now();
    await page.goto(url);
    const end = `window.count === ${MODULES} && performance.timeOrigin +
      performance.getEntriesByType("navigation")[0].domContentLoadedEventStart`;
    const endedAt = await waitFor(() => page.evaluate(end).catch(() => false), "the app", { intervalMs: 250 });
    await profile.close();
    return endedAt - began;
  }
  async function bestOfThree(url) {
    return Math.min(await coldLoadMs(url), await coldLoadMs(url), await coldLoadMs(url));
  }
  try {
    const baseline = await withForward(sshd, server.port, [ROUND_TRIP_MS], bestOfThree);
    report({ job: "A cold Vite app of 500 modules, ssh -L at 50 ms", value: baseline, unit: "ms" });
    for (const [where, options] of [
      ["to the host, as with up", { toHost: [ROUND_TRIP_MS] }],
      ["to a relay with TLS", { toRelay: [ROUND_TRIP_MS], tls: true }],
    ]) {
      const ours = await withRelay(sshd, options, async ({ linkTo }) => bestOfThree(await linkTo(server.port)));
      const job = `A cold Vite app of 500 modules, 50 ms ${where}`;
      report({ job, value: ours / baseline, unit: "of ssh -L's time", target: "at most 1", met: ours <= baseline });
    }
  } finally {
    await Promise.all([server.stop(), browser.close()]);
  }
}

const TRANSFERS = {
  async down(visitor, bytes) {
    let received = 0;
    const response = await visitor.stream(`/${bytes}`);
    await once(
      response.on("data", ({ length }) => (received += length)),
      "end",
    );
    assert.equal(received, bytes);
  },
  async up(visitor, bytes) {
    const request = visitor.request("/", { method: "POST", headers: { "content-length": bytes } });
    Readable.from(Array(bytes / MIB).fill(randomBytes(MIB))).pipe(request);
    assert.equal(await text((await once(request, "response"))[0]), String(bytes));
  },
};

const peakMib = (pid) => Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s+(\d+)/)[1]) / 1024;

async function bulk(report, sshd, appPort) {
  for (const [where, shape, runs] of [
    ["on loopback", undefined, 5],
    ["at 50 ms", [ROUND_TRIP_MS], 1],
  ]) {
    await withForward(sshd, appPort, shape, (origin) =>
      withRelay(sshd, { toHost: shape }, async ({ relay, linkTo }) => {
        const visitors = [new Visitor(origin), await Visitor.open(await linkTo(appPort))];
        for (const transfer of Object.values(TRANSFERS)) await transfer(visitors[1], 16 * MIB);
        const peakBefore = peakMib(relay.pid);
        for (const [way, transfer] of Object.entries(TRANSFERS)) {
          // In turns, so that other work on the machine slows both alike.
          const best = [Infinity, Infinity];
          for (let run = 0; run < runs * 2; run++) {
            const [ms] = await times(1, () => transfer(visitors[run % 2], BULK_BYTES));
            best[run % 2] = Math.min(best[run % 2], ms);
          }
          const [value, rate] = [best[0] / best[1], Math.round(BULK_BYTES / best[1] / 1000)];
          const job = `256 MiB ${way}, ${where} (${rate} MB/s)`;
          report({ job, value, unit: "of ssh -L's rate", target: "at least 0.7", met: value >= 0.7 });
        }
        const value = peakMib(relay.pid) - peakBefore;
        const job = `The relay's peak memory after 256 MiB against 16 MiB, ${where}`;
        report({ job, value, unit: "MiB more", target: "at most 8", met: value <= 8 });
      }),
    );
  }
}

async function beside(report, sshd, appPort) {
  for (const [leg, name, megabits] of [
    ["toHost", "host", 20],
    ["toHost", "host", 100],
    ["toRelay", "relay", 100],
  ]) {
    const value = await withRelay(sshd, { [leg]: [ROUND_TRIP_MS, megabits] }, async ({ env, linkTo }) => {
      const download = await (await Visitor.open(await linkTo(appPort))).stream(`/${BULK_BYTES}`);
      let received = 0;
      download.on("data", ({ length }) => (received += length));
      await waitFor(() => received > MIB);
      const all = await times(40, async () => getOrThrow(await env.fileInfo(".", context)));
      assert.ok(!download.destroyed, "the download ended early");
      download.destroy();
      return all.at(-3) / ROUND_TRIP_MS;
    });
    const job = `A file call beside a download, 95th percentile, 50 ms and ${megabits} Mbit/s to the ${name}`;
    report({ job, value, unit: "round trips", target: "at most 3", met: value <= 3 });
  }
}

export default async function (report) {
  const rows = { small, vite, bulk, beside };
  const sshd = await startSshd();
  const app = start(process.execPath, [join(import.meta.dirname, "previews/app.mjs")]);
  try {
    const [, port] = await app.waitForOutput(/port (\d+)\n/);
    for (const name of process.env.PI_ENV_ROWS?.split(",") ?? Object.keys(rows))
      await rows[name](report, sshd, Number(port));
  } finally {
    await Promise.all([app.stop(), sshd.stop()]);
  }
}
