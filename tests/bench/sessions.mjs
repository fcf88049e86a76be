// What an idle session costs the relay: 1,000 local ones, and 1,000 over ssh, on loopback. It reads Linux's /proc.
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Link } from "../relay/link.mjs";
import { descendants, startRelay, startSshd } from "../support/index.mjs";

const AT_ONCE = 8;
/** Each session has moved this both ways, so that buffers which grow and never shrink would show. */
const DATA = randomBytes(256 * 1024);
const TARGET_KIB = 100;
/** With its share of the ssh processes. */
const TARGET_WITH_SSH_KIB = 512;
/** Ten times, and the noise of two measurements. */
const TARGET_GROWTH = 12;
/** One round of the relay's pings to clients, and three of its pings to daemons. */
const IDLE_MS = 15_000;

function memoryKib(pid) {
  return Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/RssAnon:\s+(\d+)/)[1]);
}

function cpuMs(pid) {
  const nanoseconds = (thread) => Number(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8").split(" ")[0]);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => {
    try {
      return sum + nanoseconds(thread) / 1e6;
    } catch {
      return sum;
    }
  }, 0);
}

/** The relay's added memory, that of its ssh processes, and its CPU time while idle, at each of these rising numbers of sessions. */
async function measure(target, counts) {
  const sshd = target === "ssh" ? await startSshd({ options: ["MaxSessions 10"] }) : undefined;
  const relay = await startRelay({ sshd });
  const links = [];
  try {
    const token = await relay.token({ target });
    async function open() {
      const link = await Link.open(relay.url, token, { target });
      await link.call({ op: "write", path: "/dev/null" }, DATA);
      await link.reply(link.exec(`head -c ${DATA.length} /dev/zero`));
      link.frames.length = 0;
      return link;
    }
    // What a first session sets up for all later ones is no cost per session.
    await (await open()).close();
    const base = memoryKib(relay.pid);
    const costs = [];
    for (const count of counts) {
      while (links.length < count) {
        links.push(...(await Promise.all(Array.from({ length: Math.min(AT_ONCE, count - links.length) }, open))));
      }
      // Threads that end take their CPU time with them, and those that checked tokens end after ten idle seconds.
      await sleep(IDLE_MS);
      const began = cpuMs(relay.pid);
      await sleep(IDLE_MS);
      const ms = cpuMs(relay.pid) - began;
      const sshKib = sshd ? descendants(relay.pid).reduce((sum, pid) => sum + memoryKib(pid), 0) : 0;
      costs.push({ kib: memoryKib(relay.pid) - base, sshKib, ms });
    }
    for (const link of links) if (!(await link.works())) throw new Error("an idle session stopped working");
    return costs;
  } finally {
    await relay.process.stop("SIGINT", 10_000);
    await relay.stop();
    await sshd?.stop();
  }
}

export default async function (report) {
  const atMost = (job, value, unit, target) =>
    report({ job, value, unit, target: `at most ${target}`, met: value <= target });
  const [few, many] = await measure("local", [100, 1000]);
  atMost("Relay memory per idle session, 1,000 local", many.kib / 1000, "KiB", TARGET_KIB);
  atMost("Relay memory, 1,000 sessions against 100", many.kib / few.kib, "times", TARGET_GROWTH);
  atMost("Relay CPU while idle, 1,000 sessions against 100", many.ms / few.ms, "times", TARGET_GROWTH);
  const [{ kib, sshKib }] = await measure("ssh", [1000]);
  atMost("Relay memory per idle session, 1,000 over ssh", kib / 1000, "KiB", TARGET_KIB);
  const withSsh = (kib + sshKib) / 1000;
  atMost("Relay and ssh memory per idle session, 1,000 with MaxSessions 10", withSsh, "KiB", TARGET_WITH_SSH_KIB);
}
