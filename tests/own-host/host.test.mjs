// The suite for any host: `PI_ENV_SSH_HOST=[user@]host npm test -- own-host`.
// Without that variable, the host is an alias for an sshd on loopback, in the ssh config of a temporary home.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { conformance, execute, posixCases } from "../platforms/suite.mjs";
import { FILE_CASES, PROGRAM_CASES, REAL_WINDOWS_CASES, runCases } from "../platforms/windows/index.mjs";
import { startChain, startSshd, tempDir } from "../support/index.mjs";

async function nameLoopback() {
  const [sshd, home] = [await startSshd(), tempDir("home")];
  const knownHosts = join(home, "known_hosts");
  writeFileSync(knownHosts, `[127.0.0.1]:${sshd.port} ${sshd.hostPublicKey}\n`);
  const settings = [`Port ${sshd.port}`, `IdentityFile ${sshd.identityFile}`, `UserKnownHostsFile ${knownHosts}`];
  mkdirSync(join(home, ".ssh"));
  const config = ["Host mine", "HostName 127.0.0.1", "IdentityAgent none", ...settings];
  writeFileSync(join(home, ".ssh/config"), `${config.join("\n")}\n`);
  Object.assign(process.env, { HOME: home, PI_ENV_SSH_HOST: `${sshd.user}@mine` });
  return sshd;
}

const sshd = process.env.PI_ENV_SSH_HOST ? undefined : await nameLoopback();
const chain = await startChain({ anyHost: true }).catch(async (error) => {
  await sshd?.stop();
  throw error;
});
after(async () => {
  await chain.stop();
  await sshd?.stop();
});
const { os, arch, home } = await chain.connection.info();

if (sshd) test("the host is the one that PI_ENV_SSH_HOST names", () => assert.equal(home, sshd.home));

if (os === "windows") {
  test(`Durable's conformance cases on windows ${arch}`, async (t) => {
    // Git Bash's launcher, which puts its tools on PATH. Its `ln -s` makes copies.
    const bash = (await execute(chain.env, 'cygpath -w /; printf "bin/bash.exe"')).stdout.replace(/\\?\n/, "\\");
    await conformance(t, chain, { shell: [bash, "-c"], symlinks: false, env: { watch: { pollIntervalMs: 100 } } });
  });
  test("Windows' own cases", (t) => runCases(t, chain, { ...FILE_CASES, ...PROGRAM_CASES, ...REAL_WINDOWS_CASES }));
} else {
  test(`Durable's conformance cases on ${os} ${arch}`, async (t) => void (await conformance(t, chain)));
  test("POSIX's own cases", (t) => posixCases(t, chain));
}
