// `PI_ENV_SSH_HOST=[user@]host` runs the chain against a host of the user's, reached by their own ssh config.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { run } from "./processes.mjs";

/** Stands in for an sshd. The keys to trust are those that the user's own ssh accepts on the way to that host. */
export async function ownHost(destination) {
  const ssh_config = [join(homedir(), ".ssh/config")].find((path) => existsSync(path));
  const options = ["BatchMode=yes", "StrictHostKeyChecking=yes", "ControlPath=none", "RemoteCommand=none"];
  const flags = [...(ssh_config ? ["-F", ssh_config] : []), ...options.flatMap((option) => ["-o", option])];
  const { code, stderr } = await run("ssh", ["-v", "-T", ...flags, "--", destination, "exit"]);
  if (code !== 0) {
    const reason = stderr.replace(/^debug.*\r?\n/gm, "");
    throw new Error(`PI_ENV_SSH_HOST needs \`ssh ${destination}\` to log in without a question:\n${reason}`);
  }
  const fingerprint = [...stderr.matchAll(/Server host key: \S+ (SHA256:\S+)/g)].map(([, key]) => key);
  const [, user, host] = destination.match(/^(?:(.+)@)?(.+)$/);
  return { fingerprint, target: { host, user, ssh_config }, stop() {} };
}
