// `PI_ENV_SSH_HOST=[user@]host` runs the chain against a host of the user's, reached by their own ssh config.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { output } from "./processes.mjs";

/** Stands in for an sshd. The key to trust is the one that the user's own ssh accepts for that host. */
export async function ownHost(destination) {
  const log = await output("sh", [
    "-c",
    'ssh -v -o BatchMode=yes -o StrictHostKeyChecking=yes -o ControlPath=none -- "$0" exit 2>&1',
    destination,
  ]);
  // Jump hosts come first in the log.
  const fingerprint = [...log.matchAll(/Server host key: \S+ (SHA256:\S+)/g)].at(-1)[1];
  const [, user, host] = destination.match(/^(?:(.+)@)?(.+)$/);
  const config = join(homedir(), ".ssh/config");
  return { fingerprint, target: { host, user, ssh_config: existsSync(config) ? config : undefined }, stop() {} };
}
