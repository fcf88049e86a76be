// The baseline for bulk transfers: the system's ssh with its default settings, timed from after the login.
import { spawn } from "node:child_process";
import { once } from "node:events";

/** What logs in to `sshd` through `port`. */
export function sshArguments(sshd, port) {
  const options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"].map((o) => `-o${o}`);
  return ["-F", sshd.sshConfig, "-i", sshd.identityFile, "-p", String(port), ...options, "127.0.0.1"];
}

/** The milliseconds that moving `content` to or from `path` takes. */
export async function sshCat(sshd, port, direction, path, content) {
  const work = direction === "read" ? `read go; cat ${path}` : `cat >${path}`;
  const login = sshArguments(sshd, port);
  const ssh = spawn("ssh", [...login, `printf r; ${work}; printf d`], { stdio: ["pipe", "pipe", "inherit"] });
  await once(ssh.stdout, "data");
  const began = performance.now();
  ssh.stdin.end(direction === "read" ? "\n" : content);
  let missing = direction === "read" ? content.length + 1 : 1;
  await new Promise((resolve, reject) => {
    ssh.stdout.on("data", (chunk) => {
      missing -= chunk.length;
      if (missing === 0) resolve();
    });
    ssh.on("close", () => reject(new Error("ssh ended early")));
  });
  const elapsed = performance.now() - began;
  await once(ssh, "close");
  return elapsed;
}
