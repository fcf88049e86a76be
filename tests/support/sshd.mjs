// A real sshd on loopback that touches nothing of the user's: it has its own keys, home and temporary folder.
import { chownSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { removeDir, tempDir } from "./folders.mjs";
import { freePort, output, start, which } from "./processes.mjs";

export const IS_ROOT = process.getuid?.() === 0;
const NOBODY = 65534;

/** Writes a key pair to `path` and `path.pub`, and gives its fingerprint. */
export async function generateKey(path) {
  await output("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", path]);
  return (await output("ssh-keygen", ["-l", "-f", `${path}.pub`])).split(" ")[1];
}

/**
 * - `options`: lines of sshd_config, which win over ours.
 * - `env`: variables of every login. `PI_ENV_FEATURES` is passed on from this process.
 * - `shell`: the program that stands for the login shell; by default the account's.
 * - `unprivileged`: when the tests run as root, logins run as `nobody`, so that permissions apply.
 * - `command`: the words that start sshd, for another build of it or for a sandbox around it.
 * - `port`: for starting again where another sshd was.
 */
export async function startSshd({ options = [], env = {}, shell, unprivileged = false, command, port } = {}) {
  const dir = tempDir("sshd");
  const dropsRoot = unprivileged && IS_ROOT;
  /** Creates a folder that logins can write to. */
  const makeDir = (path) => {
    mkdirSync(path, { recursive: true });
    if (dropsRoot) chownSync(path, NOBODY, NOBODY);
    return path;
  };
  const [home, tmp] = ["home", "tmp"].map((name) => makeDir(join(dir, name)));
  const [hostKey, identityFile, sshConfig, config] = ["host_key", "id", "ssh_config", "sshd_config"].map((name) =>
    join(dir, name),
  );
  const [fingerprint] = await Promise.all([generateKey(hostKey), generateKey(identityFile)]);
  writeFileSync(sshConfig, "IdentitiesOnly yes\nIdentityAgent none\n");

  const variables = Object.entries({ HOME: home, TMPDIR: tmp, PI_ENV_FEATURES: process.env.PI_ENV_FEATURES, ...env })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => JSON.stringify(`${name}=${value}`));
  const asUser = dropsRoot ? `${which("setpriv")} --reuid=${NOBODY} --regid=${NOBODY} --clear-groups ` : "";
  const lines = [
    `HostKey ${hostKey}`,
    "ListenAddress 127.0.0.1",
    ...options,
    `AuthorizedKeysFile ${identityFile}.pub`,
    "StrictModes no",
    "PasswordAuthentication no",
    "KbdInteractiveAuthentication no",
    "PermitUserRC no",
    "PidFile none",
    "MaxStartups 200",
    // The default of OpenSSH 9.2 costs each connection a tenth of a second of processor time.
    "KexAlgorithms curve25519-sha256",
    `SetEnv ${variables.join(" ")}`,
    // sshd enters the account's real home whatever HOME says.
    `ForceCommand cd ${home}; exec ${asUser}${shell ?? userInfo().shell} -c "$SSH_ORIGINAL_COMMAND"`,
  ];
  writeFileSync(config, `${lines.join("\n")}\n`);
  // As root, sshd insists on the folder that its service would have made. Debian's build has its own name for it.
  if (IS_ROOT && process.platform === "linux") {
    for (const folder of ["/run/sshd", "/var/empty"]) mkdirSync(folder, { recursive: true });
  }

  const server = await listen(command ?? [which("sshd")], config, port);
  const user = userInfo().username;
  return {
    dir,
    home,
    tmp,
    makeDir,
    user,
    port: server.port,
    pid: server.pid,
    identityFile,
    sshConfig,
    fingerprint,
    hostPublicKey: readFileSync(`${hostKey}.pub`, "utf8").split(" ", 2).join(" "),
    /** The settings of a relay's target that reaches this sshd. */
    target: { host: "127.0.0.1", port: server.port, user, identity_file: identityFile, ssh_config: sshConfig },
    log: () => server.stderr,
    logins: () => server.stderr.match(/^Accepted \S+ for /gm)?.length ?? 0,
    async stop() {
      await server.stop();
      removeDir(dir);
    },
  };
}

/** sshd cannot pick a port, and another test may take the one we chose first. */
async function listen([program, ...args], config, wanted) {
  for (let attempt = 1; ; attempt++) {
    const port = wanted ?? (await freePort());
    const server = start(program, [...args, "-D", "-e", "-f", config, "-p", String(port)]);
    try {
      await server.waitForOutput(/Server listening on/, "stderr");
      return Object.assign(server, { port });
    } catch (error) {
      if (attempt === 5 || !server.stderr.includes("Address already in use")) throw error;
    }
  }
}
