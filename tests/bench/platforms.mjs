// What a Linux host gives up for the static daemon: the upload, and memory while nothing happens.
import { readFileSync, statSync } from "node:fs";
import { frame, REQUEST } from "../daemon/wire.mjs";
import { shippedDaemon } from "../platforms/daemons.mjs";
import { descendants, start } from "../support/processes.mjs";

const residentKiB = (pid) => Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmRSS:\s*(\d+)/)[1]);

export default async function (report) {
  const atMost = (job, value, unit, limit) =>
    report({ job, value: Number(value.toFixed(2)), unit, target: `≤ ${limit}`, met: value <= limit });
  const path = await shippedDaemon(`linux-${process.arch}`);
  atMost("Static daemon: size", statSync(path).size / 1e6, "MB", 3.5);

  const daemon = start(path, ["serve", "--token", "0"]);
  daemon.child.stdin.write(frame(REQUEST, 1, { op: "hello", protocol: 1 }));
  await daemon.waitForOutput(/"features"/);
  const kibibytes = [daemon.pid, ...descendants(daemon.pid)].reduce((sum, pid) => sum + residentKiB(pid), 0);
  atMost("Static daemon: resident when idle, with its watchdog", kibibytes / 1024, "MiB", 4);
  await daemon.stop();
}
