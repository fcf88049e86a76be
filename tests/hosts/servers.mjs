// The ssh programs besides the system's: OpenSSH 10, and Dropbear as a server.
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { delimiter, join } from "node:path";
import { freePort, generateKey, output, ROOT, removeDir, start, tempDir, which } from "../support/index.mjs";
import { put } from "./host.mjs";

const OPENSSH_10 = join(ROOT, ".tools/conda/openssh10/bin");

/** Options of `startSshd` for OpenSSH 10's sshd. */
export const SSHD_10 = { command: [join(OPENSSH_10, "sshd")] };

/** The `env` of a relay that runs OpenSSH 10's ssh. */
export const SSH_10 = { PATH: OPENSSH_10 + delimiter + process.env.PATH };

/** A test's title and the relay's `env`, for each ssh. */
export const CLIENTS = Object.entries({ "the system's ssh": {}, "OpenSSH 10": SSH_10 });

/** The words that run a program with other files in place of some of the system's, as `{ "/etc/x": ours }`. */
export function withFiles(files) {
  const mounts = Object.entries(files).flatMap(([path, ours]) => ["--ro-bind", ours, path]);
  return [which("bwrap"), "--die-with-parent", "--dev-bind", "/", "/", ...mounts];
}

/** As `startSshd`. Dropbear takes the home and its keys from /etc/passwd, so it gets one of its own. */
export async function startDropbear() {
  const dir = tempDir("dropbear");
  const [home, hostKey, identityFile] = ["home", "host_key", "id"].map((name) => join(dir, name));
  const { username: user, uid, gid } = userInfo();
  const shown = await output(which("dropbearkey"), ["-t", "ed25519", "-f", hostKey]);
  await generateKey(identityFile);
  mkdirSync(join(home, ".ssh"), { recursive: true, mode: 0o700 });
  copyFileSync(`${identityFile}.pub`, join(home, ".ssh/authorized_keys"));
  writeFileSync(join(dir, "passwd"), `${user}:x:${uid}:${gid}::${home}:/bin/sh\n`);
  const sshConfig = put(join(dir, "ssh_config"), "IdentitiesOnly yes\nIdentityAgent none\n");

  const port = await freePort();
  const [sandbox, ...words] = withFiles({ "/etc/passwd": join(dir, "passwd") });
  const flags = ["-F", "-E", "-s", "-e", "-r", hostKey, "-p", `127.0.0.1:${port}`, "-P", join(dir, "pid")];
  // With -e, logins get the server's variables, and so a temporary folder that goes with the test.
  const server = start(sandbox, [...words, "env", "-i", `TMPDIR=${home}`, which("dropbear"), ...flags]);
  await server.waitForOutput(/Not backgrounding/, "stderr");
  return {
    dir,
    home,
    sshConfig,
    fingerprint: shown.match(/SHA256:\S+/)[0],
    target: { host: "127.0.0.1", port, user, identity_file: identityFile, ssh_config: sshConfig },
    logins: () => server.stderr.match(/auth succeeded/g)?.length ?? 0,
    async stop() {
      await server.stop();
      removeDir(dir);
    },
  };
}
