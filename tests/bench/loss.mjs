// Transfers and small calls on a link that loses packets. The measuring runs in a network namespace of its own, which
// has only a loopback interface, and where nftables drops packets at random between the client and the delaying proxy.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { output, startChain, which } from "../support/index.mjs";
import * as client from "./link/client.mjs";
import { startLink } from "./link/proxy.mjs";

const [ROUND_TRIP_MS, MEGABITS, BYTES] = [50, 10, 8 << 20];

const nft = (script) => execFileSync(which("nft"), ["-f", "-"], { input: script, encoding: "utf8" });

async function measure() {
  // Packets of the usual size, or one drop would take 64 KiB.
  execFileSync(which("ip"), "link set lo up mtu 1500 gso_max_segs 1".split(" "));
  const chain = await startChain({ target: "local" });
  const link = await startLink(chain.relay.port);
  const { token, target, cwd } = chain;
  try {
    writeFileSync(join(cwd, "random"), randomBytes(BYTES));
    await client.open({ url: chain.url, token, target, cwd });
    await client.load("random");
    await link.shape(ROUND_TRIP_MS, MEGABITS);
    const rules = ["sport", "dport"].map(
      (end) => `tcp ${end} ${link.port} numgen random mod 100 0 counter name lost drop`,
    );
    nft(
      `table ip loss {\ncounter lost {}\nchain input {\ntype filter hook input priority 0\n${rules.join("\n")}\n}\n}`,
    );
    const figures = [];
    for (const direction of ["read", "write"]) {
      const idle = await client.open({ url: `ws://127.0.0.1:${link.port}`, token, target, cwd });
      const { elapsed, call } = await client.beside(direction, "random", 1);
      const lost = Number(nft("reset counter ip loss lost").match(/packets (\d+)/)[1]);
      figures.push({ direction, lost, share: BYTES / elapsed / (MEGABITS * 125), call: call / idle });
    }
    return figures;
  } finally {
    await client.close();
    await Promise.all([link.stop(), chain.stop()]);
  }
}

export default async function (report) {
  const figures = await output("unshare", ["-Urn", process.execPath, import.meta.filename, "inside"]);
  for (const { direction, lost, share, call } of JSON.parse(figures)) {
    const job = `${direction} of 8 MiB at ${MEGABITS} Mbit/s and ${ROUND_TRIP_MS} ms with 1% loss (${lost} packets)`;
    report({ job, value: share, unit: "of the link", target: "≥ 0.8", met: lost > 0 && share >= 0.8 });
    report({ job: "a small call beside it", value: call, unit: "idle round trips", target: "≤ 3", met: call <= 3 });
  }
}

if (process.argv[1] === import.meta.filename && process.argv[2] === "inside")
  console.log(JSON.stringify(await measure()));
