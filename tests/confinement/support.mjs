// A chain whose session is confined to a folder, beside a folder of the same account that it must not reach.
import { chownSync, constants, copyFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before } from "node:test";
import { startCommand } from "../loads/host.mjs";
import { getOrThrow, startJobChain } from "../support/index.mjs";

export const SECRET = "the secret text";

/** Landlock closes Unix sockets from ABI 9. Before that, a seccomp filter does. */
export const HOSTS = {
  "this kernel's Landlock": {},
  "Landlock ABI 3 and an unprivileged account": { env: { PI_ENV_LANDLOCK_ABI: "3" }, unprivileged: true },
};

/**
 * `sshd` has the options of `startSshd`. The chain's `connection`, `env` and `token` are confined to `root`. `free` is
 * an env that is not confined, and `outside` a folder with the file `secret`.
 */
export async function startConfined(sshd, startChain = startJobChain) {
  const chain = await startChain({ sshd });
  const [root, outside] = ["work/alice", "work/bob"].map((name) => chain.sshd.makeDir(join(chain.sshd.dir, name)));
  const { uid, gid } = statSync(outside);
  for (const folder of [outside, chain.sshd.home]) {
    writeFileSync(join(folder, "secret"), SECRET);
    chownSync(join(folder, "secret"), uid, gid);
  }
  const free = await chain.newEnv({ connection: chain.connection, cwd: outside });
  chain.token = await chain.relay.token({ root });
  chain.connection = chain.connect();
  return Object.assign(chain, { root, outside, free, env: await chain.newEnv({ cwd: root }) });
}

/** One such chain for a suite, with a copy of Node in its root, since the tests' own may lie in a home folder. */
export function useConfined(sshd) {
  const host = {};
  before(async () => {
    Object.assign(host, await startConfined(sshd));
    copyFileSync(process.execPath, join(host.root, "node"), constants.COPYFILE_FICLONE);
  });
  after(() => host.stop());
  return host;
}

/** The exit code of a command, and all that it printed. */
export async function attempt(env, command) {
  const running = startCommand(env, command);
  const { exitCode } = getOrThrow(await running.result);
  return { exitCode, text: running.stdout + running.stderr };
}
