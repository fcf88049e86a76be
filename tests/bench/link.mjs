// The whole chain behind a link with a delay and a rate, from Node and Chromium, and its round trips from workerd.
// PI_ENV_BENCH="node bulk listing" runs only those runtimes and rows.
import { randomBytes } from "node:crypto";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startChain, startSite } from "../support/index.mjs";
import { inChromium } from "./link/chromium.mjs";
import * as inNode from "./link/client.mjs";
import { chosen, makeFolder, ownSource, pisJavaScript } from "./link/fixtures.mjs";
import { startLink } from "./link/proxy.mjs";
import { MIB, ROWS } from "./link/rows.mjs";
import { sshCat } from "./link/ssh-cat.mjs";
import { inWorkerd } from "./link/workerd.mjs";

function writeFixtures(cwd) {
  for (const size of [1, 2, 8, 32]) writeFileSync(join(cwd, `random${size}`), randomBytes(size * MIB));
  for (let part = 0; part < 10; part++) appendFileSync(join(cwd, "random320"), readFileSync(join(cwd, "random32")));
  const text = pisJavaScript();
  writeFileSync(join(cwd, "dense"), ownSource());
  writeFileSync(join(cwd, "source"), text);
  writeFileSync(join(cwd, "source10"), Buffer.concat(Array(10).fill(text)));
  for (const count of [10_000, 100_000]) makeFolder(cwd, count);
}

export default async function (report) {
  const site = await startSite();
  const chain = await startChain({ relay: { settings: { origins: [site.url] } } });
  const [link, sshLink] = await Promise.all([startLink(chain.relay.port), startLink(chain.sshd.port)]);
  const { cwd, token, target } = chain;
  const url = `ws://127.0.0.1:${link.port}`;
  const local = { url, target: "local", token: await chain.relay.token({ target: "local" }) };
  writeFixtures(cwd);
  const content = readFileSync(join(cwd, "random32"));
  const runtimes = {
    node: () => ({ client: inNode, stop() {} }),
    chromium: () => inChromium(site),
    worker: () => inWorkerd(site, "request"),
    "durable-object": () => inWorkerd(site, "object"),
  };
  try {
    for (const [runtime, begin] of chosen(runtimes)) {
      const { client, stop } = await begin();
      let sshPort;
      const row = (sign, holds) => (job, value, unit, target) =>
        report({ job: `${runtime}: ${job}`, value, unit, target: `${sign} ${target}`, met: holds(value, target) });
      const rig = {
        client,
        link,
        local,
        atMost: row("≤", (value, target) => value <= target),
        atLeast: row("≥", (value, target) => value >= target),
        sshCat: (direction) =>
          sshCat(chain.sshd, sshPort, direction, join(cwd, direction === "read" ? "random32" : "copy0"), content),
        /** With no delay there is no proxy either. */
        async open(roundTripMs, megabits) {
          await Promise.all([link, sshLink].map((each) => each.shape(roundTripMs, megabits)));
          sshPort = roundTripMs > 0 ? sshLink.port : chain.sshd.port;
          return client.open({ url: roundTripMs > 0 ? url : chain.url, token, target, cwd });
        },
      };
      await rig.open(0);
      const rows = ["node", "chromium"].includes(runtime) ? ROWS : { roundTrips: ROWS.roundTrips };
      for (const [, measure] of chosen(rows)) await measure(rig);
      await client.close();
      await stop();
    }
  } finally {
    await Promise.all([link.stop(), sshLink.stop(), chain.stop(), site.stop()]);
  }
}
