// Hosts that are trusted through a `@cert-authority` line in the relay's known_hosts.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { generateKey, output, tempDir } from "../support/index.mjs";
import { put, setUp, sshdFor } from "./host.mjs";
import { CLIENTS } from "./servers.mjs";

/** A host key with a certificate for `principal`, as options of sshd, and the public keys of it and its authority. */
async function certified(principal) {
  const [authority, key] = ["authority", "key"].map((name) => join(tempDir("key"), name));
  const [, fingerprint] = await Promise.all([authority, key].map(generateKey));
  await output("ssh-keygen", ["-q", "-s", authority, "-I", "test", "-h", "-n", principal, `${key}.pub`]);
  const [authorityKey, hostKey] = [authority, key].map((path) => readFileSync(`${path}.pub`, "utf8").trim());
  return { options: [`HostKey ${key}`, `HostCertificate ${key}-cert.pub`], authorityKey, hostKey, fingerprint };
}

function know({ relay }, ...lines) {
  mkdirSync(relay.stateDir, { recursive: true, mode: 0o700 });
  put(join(relay.stateDir, "known_hosts"), `${lines.join("\n")}\n`, 0o600);
}

/** The target is an alias of the ssh config, so that the name in the relay's config is not the host's. */
const BY_ALIAS = { target: { host: "box" }, sshConfig: "Host box\nHostName 127.0.0.1", trust: false };

describe("host certificates", { concurrency: 3 }, () => {
  for (const [client, env] of CLIENTS) {
    test(`count for the host's name, under each pattern that matches the host, with ${client}`, async (t) => {
      const { options, authorityKey, hostKey } = await certified("127.0.0.1");
      const host = await setUp(t, { ...BY_ALIAS, sshd: { options }, env });
      for (const pattern of ["*", "127.0.0.*", `[127.0.0.1]:${host.sshd.port}`, "pi-env-ssh"]) {
        know(host, `@cert-authority ${pattern} ${authorityKey}`);
        await host.works();
      }
      assert.match((await host.relay.cli("trust", "ssh")).stdout, /Already trusted/);
      for (const pattern of ["*.example", "pi-env-other", "*,!*127.0.0.1*"]) {
        know(host, `@cert-authority ${pattern} ${authorityKey}`);
        assert.doesNotMatch(await host.fails("host key", "host_key_unknown"), /jump host/);
      }
      know(host, `@cert-authority * ${authorityKey}`, `@revoked * ${hostKey}`);
      assert.match(await host.fails("host key", "host_key_changed"), /revoked/);
    });
  }

  test("do not count for the relay's alias, and the host's own key can still be trusted", async (t) => {
    const { options, authorityKey, fingerprint } = await certified("pi-env-ssh");
    const host = await setUp(t, { ...BY_ALIAS, sshd: { options } });
    know(host, `@cert-authority * ${authorityKey}`);
    assert.match(await host.fails("host key", "host_key_unknown"), /not a listed principal/);
    assert.equal(host.sshd.logins(), 0);

    know(host, `@cert-authority * ${authorityKey}`, `pi-env-ssh ${(await certified("other")).hostKey}`);
    assert.doesNotMatch(await host.fails("host key", "host_key_changed"), /jump host/);
    assert.equal((await host.relay.cli("trust", "ssh", "--forget")).code, 0);
    const shown = (await host.relay.cli("trust", "ssh")).stderr.match(/SHA256:\S+/)[0];
    assert.ok([fingerprint, host.sshd.fingerprint].includes(shown));
    await host.relay.trust("ssh", shown);
    await host.works();
  });

  test("count for a jump host too", async (t) => {
    const { options, authorityKey } = await certified("127.0.0.1");
    const jump = await sshdFor(t, { options });
    const sshConfig = `Host jump\nHostName 127.0.0.1\nPort ${jump.port}\nIdentityFile ${jump.identityFile}
      Host box\nHostName 127.0.0.1\nProxyJump jump`;
    const host = await setUp(t, { ...BY_ALIAS, sshConfig });
    know(host, `@cert-authority 127.0.0.1 ${authorityKey}`);
    await host.relay.trust("ssh", host.sshd.fingerprint);
    await host.works();
  });
});
