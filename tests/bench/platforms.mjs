// What a Linux host gives up for the static daemon: the upload, and memory while nothing happens.
import { readFileSync, statSync } from "node:fs";
import { connect } from "pi-env-web";
import { frame, REQUEST } from "../daemon/wire.mjs";
import { shippedDaemon } from "../platforms/daemons.mjs";
import { descendants, start, startProxy, startRelay, startSshd } from "../support/index.mjs";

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
  report({
    job: "Static daemon: what its upload adds, at 10 Mbit/s and 50 ms",
    value: await uploadSeconds(path),
    unit: "s",
  });
}

/** A first connection against a later one. Each has an ssh login of its own. */
async function uploadSeconds(daemon) {
  const sshd = await startSshd();
  const link = await startProxy(sshd.port, { delayMs: 25, bytesPerSecond: 10e6 / 8 });
  const relay = await startRelay({ sshd, targets: { ssh: { daemon, port: link.port, sessions_per_login: 1 } } });
  const token = await relay.token();
  async function timeConnection() {
    const [began, connection] = [performance.now(), connect({ url: relay.url, token, target: "ssh" })];
    await connection.info();
    const seconds = (performance.now() - began) / 1000;
    await connection.close();
    return seconds;
  }
  try {
    return (await timeConnection()) - (await timeConnection());
  } finally {
    for (const part of [relay, link, sshd]) await part.stop();
  }
}
