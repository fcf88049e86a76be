// Jump hosts get the same pins as the target, and each has a key to trust.
import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { descendants, isAlive, RELAY, run, startProxy, tempDir, waitFor } from "../support/index.mjs";
import { assertCarriesBytes, put, setUp, sshdFor } from "./host.mjs";

/** An untrusted target behind `jumps`, whose config would let any of them in unchecked. */
function behind(t, jumps, options) {
  const block = ({ port, user, identityFile }, index) =>
    `Host jump${index}\nHostName 127.0.0.1\nPort ${port}\nUser ${user}\nIdentityFile ${identityFile}\n`;
  const sshConfig = `StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nRemoteCommand tmux\nRequestTTY force
    ${jumps.map(block).join("")}
    Host 127.0.0.1\nProxyJump ${jumps.map((_, index) => `jump${index}`).join(",")}`;
  return setUp(t, { sshConfig, trust: false, ...options });
}

const flags = (...servers) => servers.flatMap(({ fingerprint }) => ["--fingerprint", fingerprint]);

async function trustAll(host, ...jumps) {
  const { code, stderr } = await host.relay.cli("trust", "ssh", ...flags(...jumps, host.sshd));
  assert.equal(code, 0, stderr);
}

describe("jump hosts", { concurrency: 3 }, () => {
  test("each key is trusted in turn, and a session then takes one login on each host", async (t) => {
    const jump = await sshdFor(t);
    const host = await behind(t, [jump], { settings: { keep_login: 0 } });
    const { relay, sshd } = host;
    assert.ok((await host.fails("host key", "host_key_unknown")).includes(`jump host [127.0.0.1]:${jump.port}`));
    assert.match((await relay.cli("trust", "ssh", ...flags(sshd))).stderr, /jump host needs a --fingerprint/);
    assert.equal(jump.logins(), 0);

    assert.ok(
      (await relay.trust("ssh", jump.fingerprint)).includes(`Not trusted yet: target "ssh" shows ${sshd.fingerprint}`),
    );
    assert.doesNotMatch(await host.fails("host key", "host_key_unknown"), /jump host/);
    await relay.trust("ssh", sshd.fingerprint);

    const before = jump.logins();
    const { env, connection } = await host.connect();
    await assertCarriesBytes(env);
    assert.deepEqual([jump.logins() - before, sshd.logins()], [1, 1]);
    const family = descendants(relay.pid);
    await connection.close();
    await waitFor(() => !family.some(isAlive));
  });

  test("two of them are asked about one by one, also with a state_dir that a shell would misread", async (t) => {
    const jumps = [await sshdFor(t), await sshdFor(t)];
    const host = await behind(t, jumps, { settings: { state_dir: join(tempDir("state"), "a b;%h") } });
    const { code, stderr } = await run(RELAY, ["trust", "--config", host.relay.config, "ssh"], {
      input: "yes\nyes\nyes\n",
      env: { HOME: host.relay.home },
    });
    assert.equal(code, 0, stderr);
    assert.deepEqual(
      stderr.match(/SHA256:\S+/g),
      [...jumps, host.sshd].map(({ fingerprint }) => fingerprint),
    );
    await host.works();
  });

  test("a client scans and accepts them in turn", async (t) => {
    const { acceptHostKey, scanHostKey } = await import("pi-env-web");
    const jump = await sshdFor(t);
    const host = await behind(t, [jump]);
    const { connection } = await host.connect({ allow: "read,trust" });
    for (const { fingerprint } of [jump, host.sshd]) {
      await assert.rejects(connection.info(), { code: "host_key_unknown" });
      const { lines, fingerprints } = await scanHostKey(connection);
      assert.deepEqual(fingerprints, [fingerprint]);
      await acceptHostKey(connection, lines);
    }
    assert.equal((await connection.info()).home, host.home);
  });

  test("a changed one is named, and a forget keeps the target's key", async (t) => {
    const jump = await sshdFor(t);
    const proxy = await startProxy(jump.port);
    t.after(() => proxy.stop());
    const host = await behind(t, [{ ...jump, port: proxy.port }]);
    await trustAll(host, jump);
    const successor = await sshdFor(t, { options: [`AuthorizedKeysFile ${jump.identityFile}.pub`] });
    proxy.targetPort = successor.port;
    assert.match(await host.fails("host key", "host_key_changed"), /jump host \[127/);
    assert.equal((await host.relay.cli("trust", "ssh", "--forget", ...flags(successor))).code, 0);
    await host.works();
  });

  test("one that refuses the login or the forwarding is named as the cause", async (t) => {
    const jump = await sshdFor(t, { options: ["AllowTcpForwarding no"] });
    const host = await behind(t, [jump]);
    assert.notEqual((await host.relay.cli("trust", "ssh", ...flags(jump, host.sshd))).code, 0);
    assert.match(await host.fails("route", "host_unreachable"), /must allow TCP forwarding/);
    put(`${jump.identityFile}.pub`, "");
    assert.match(await host.fails("route", "login_failed"), /jump host.*Permission denied/);
  });

  test("a loop of them is refused before ssh starts itself without end", async (t) => {
    const host = await setUp(t);
    put(host.sshd.sshConfig, "Host a\nProxyJump b\nHost *\nProxyJump a\n");
    assert.match((await host.relay.cli("trust", "ssh")).stderr, /loops/);
    assert.match(await host.fails("config", "invalid_target"), /loops/);
  });
});
