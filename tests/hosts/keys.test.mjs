// Scanning, accepting and forgetting host keys, from the command line and from a client.
import assert from "node:assert/strict";
import { appendFileSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { generateKey, output, RELAY, run, start, startProxy, tempDir } from "../support/index.mjs";
import { behindProxy, exec, list, put, setUp, sshdFor } from "./host.mjs";

const OTHER_FINGERPRINT = `SHA256:${"A".repeat(43)}`;

const answer = ({ relay }, input) =>
  run(RELAY, ["trust", "--config", relay.config, "ssh"], { input, env: { HOME: relay.home } });

async function ecdsaKey() {
  const path = join(tempDir("key"), "ecdsa");
  await output("ssh-keygen", ["-q", "-t", "ecdsa", "-N", "", "-f", path]);
  return { path, fingerprint: (await output("ssh-keygen", ["-lf", path])).split(" ")[1] };
}

describe("host keys", { concurrency: 3 }, () => {
  test("trust accepts only the fingerprint that it is given, and never logs in", async (t) => {
    const host = await setUp(t, { trust: false });
    const { relay, sshd } = host;
    assert.match(await host.fails("host key", "host_key_unknown"), /pi-env-relay trust/);
    for (const [fingerprint, expected] of [
      [OTHER_FINGERPRINT, sshd.fingerprint],
      ["MD5:aa:bb", "not a fingerprint"],
      [sshd.fingerprint.slice(0, -1), "not a fingerprint"],
    ]) {
      const { code, stderr } = await relay.cli("trust", "ssh", "--fingerprint", fingerprint);
      assert.ok(code !== 0 && stderr.includes(expected), stderr);
    }
    await host.fails("host key", "host_key_unknown");

    await relay.trust("ssh", sshd.fingerprint);
    assert.match(await relay.trust("ssh", `${sshd.fingerprint}=`), /Already trusted/);
    assert.notEqual((await relay.cli("trust", "ssh", "--fingerprint", OTHER_FINGERPRINT)).code, 0);
    assert.equal(host.knownHosts(), `pi-env-ssh ${sshd.hostPublicKey}\n`);
    assert.equal(statSync(join(relay.stateDir, "known_hosts")).mode & 0o777, 0o600);
    assert.doesNotMatch(sshd.log(), /Accepted|publickey/);
    assert.deepEqual(list(relay.home), []);
    await host.works();
  });

  test("without a fingerprint, trust shows it and takes only a yes or that fingerprint", async (t) => {
    const host = await setUp(t, { trust: false });
    for (const input of ["", "\n", "no\n", "yes?\n", `${OTHER_FINGERPRINT}\n`]) {
      const { code, stderr } = await answer(host, input);
      assert.ok(code !== 0 && stderr.includes(host.sshd.fingerprint) && stderr.includes("not accepted"), stderr);
      assert.doesNotMatch(stderr, /already has this key/);
    }
    for (const input of ["yes\n", `${host.sshd.fingerprint}\n`]) {
      await host.fails("host key", "host_key_unknown");
      assert.equal((await answer(host, input)).code, 0);
      assert.equal(host.knownHosts(), `pi-env-ssh ${host.sshd.hostPublicKey}\n`);
      assert.equal((await host.relay.cli("trust", "ssh", "--forget")).code, 0);
    }
  });

  test("the fingerprint may be that of any of the host's keys", async (t) => {
    const { path, fingerprint } = await ecdsaKey();
    const host = await setUp(t, { sshd: { options: [`HostKey ${path}`] }, trust: false });
    await host.relay.trust("ssh", fingerprint);
    assert.match(host.knownHosts(), /^pi-env-ssh ecdsa-sha2-nistp256 \S+\n$/);
    await host.works();
    assert.match((await answer(host, "")).stdout, /Already trusted/);
  });

  test("a host with a certificate is trusted by its key", async (t) => {
    const [{ path, fingerprint }, authority] = [await ecdsaKey(), join(tempDir("key"), "authority")];
    await generateKey(authority);
    await output("ssh-keygen", ["-q", "-s", authority, "-I", "test", "-h", "-n", "box", `${path}.pub`]);
    const host = await setUp(t, {
      sshd: { options: [`HostKey ${path}`, `HostCertificate ${path}-cert.pub`] },
      trust: false,
    });
    await host.relay.trust("ssh", fingerprint);
    await host.works();
  });

  for (const kind of ["the same", "another"]) {
    test(`a changed key of ${kind} type is never accepted without a forget`, async (t) => {
      const { acceptHostKey, scanHostKey } = await import("pi-env-web");
      const { host, proxy, replace } = await behindProxy(t);
      const key = kind === "another" && (await ecdsaKey());
      const impostor = await replace(key ? [`HostKey ${key.path}`, "HostKeyAlgorithms ecdsa-sha2-nistp256"] : []);
      const { fingerprint } = key || impostor;
      const before = host.knownHosts();

      assert.match(await host.fails("host key", "host_key_changed"), /--forget ssh/);
      assert.match((await host.relay.cli("trust", "ssh", "--fingerprint", fingerprint)).stderr, /--forget/);
      assert.notEqual((await answer(host, "yes\n")).code, 0);
      const { connection } = await host.connect({ allow: "read,trust" });
      await assert.rejects(connection.info(), { code: "host_key_changed" });
      const { lines } = await scanHostKey(connection);
      await assert.rejects(acceptHostKey(connection, lines), { code: "host_key_changed" });
      proxy.refuse();
      await assert.rejects(acceptHostKey(connection, lines), { code: /^host_(unreachable|key_changed)$/ });
      proxy.restore();
      assert.equal(host.knownHosts(), before);
      assert.equal(impostor.logins(), 0);

      assert.equal((await host.relay.cli("trust", "ssh", "--forget", "--fingerprint", fingerprint)).code, 0);
      assert.equal((await connection.info()).home, impostor.home);
    });
  }

  test("a trusted host gets no second key", async (t) => {
    const { acceptHostKey } = await import("pi-env-web");
    const [host, { path }] = [await setUp(t), await ecdsaKey()];
    const before = host.knownHosts();
    const { connection } = await host.connect({ allow: "trust" });
    await acceptHostKey(connection, [`pi-env-ssh ${readFileSync(`${path}.pub`, "utf8").split(" ", 2).join(" ")}`]);
    assert.equal(host.knownHosts(), before);
  });

  test("a client with the trust grant scans, accepts and forgets, and one without does not", async (t) => {
    const { acceptHostKey, forgetHostKey, scanHostKey } = await import("pi-env-web");
    const host = await setUp(t, { trust: false });
    const { connection, env } = await host.connect({ allow: "exec,trust" });
    await assert.rejects(connection.info(), { code: "host_key_unknown" });
    const { lines, fingerprints } = await scanHostKey(connection);
    assert.deepEqual([lines, fingerprints], [[`pi-env-ssh ${host.sshd.hostPublicKey}`], [host.sshd.fingerprint]]);

    const plain = (await host.connect()).connection;
    await assert.rejects(acceptHostKey(plain, lines));
    await assert.rejects(connection.info(), { code: "host_key_unknown" });
    assert.equal(host.sshd.logins(), 0);

    await acceptHostKey(connection, lines);
    assert.equal(await exec(env, "echo in"), "in\n");
    await assert.rejects(forgetHostKey(plain));
    await forgetHostKey(connection);
    await assert.rejects(plain.info(), { code: "host_key_unknown" });
  });

  test("only plain keys under the target's own name are accepted", async (t) => {
    const { acceptHostKey } = await import("pi-env-web");
    const host = await setUp(t, { trust: false });
    const { connection } = await host.connect({ allow: "trust" });
    const key = host.sshd.hostPublicKey;
    const good = `pi-env-ssh ${key}`;
    for (const lines of [
      [],
      [`* ${key}`],
      [`pi-env-other ${key}`],
      [`pi-env-ssh,* ${key}`],
      [`@cert-authority ${good}`],
      [`${good} comment\n* ${key}`],
      [good.replace("ssh-ed25519", "ssh-rsa")],
      ["pi-env-ssh ssh-ed25519 !!!"],
      [good, "nonsense"],
      Array(17).fill(good),
    ]) {
      await assert.rejects(acceptHostKey(connection, lines), { code: "host_key_invalid" }, JSON.stringify(lines));
    }
    await host.fails("host key", "host_key_unknown");
  });

  test("edits at the same time lose nothing, and keep lines that the relay did not write", async (t) => {
    const sshd = await sshdFor(t);
    const names = ["a", "b", "c", "d", "e", "f"];
    const host = await setUp(t, { targets: Object.fromEntries(names.map((name) => [name, sshd.target])) });
    appendFileSync(join(host.relay.stateDir, "known_hosts"), "# mine\n");
    await Promise.all([
      host.relay.cli("trust", "ssh", "--forget"),
      ...names.map((name) => host.relay.trust(name, sshd.fingerprint)),
    ]);
    const expected = ["# mine", ...names.map((name) => `pi-env-${name} ${sshd.hostPublicKey}`)];
    assert.deepEqual(host.knownHosts().trim().split("\n").sort(), expected);
  });

  test("up asks once, says when the user's own known_hosts has the key, and tells how to forget", async (t) => {
    const [sshd, home] = [await sshdFor(t), tempDir("home")];
    const proxy = await startProxy(sshd.port);
    t.after(() => proxy.stop());
    put(join(home, ".ssh/config"), `${readFileSync(sshd.sshConfig)}IdentityFile ${sshd.identityFile}\n`);
    const known = put(join(home, ".ssh/known_hosts"), `[127.0.0.1]:${proxy.port} ${sshd.hostPublicKey}\n`);
    await output("ssh-keygen", ["-q", "-H", "-f", known]);
    const up = (input, ...flags) => {
      const args = ["up", `${sshd.user}@127.0.0.1:${proxy.port}`, "--port", "0", ...flags];
      const started = start(RELAY, args, { input, env: { HOME: home, XDG_STATE_HOME: undefined } });
      t.after(() => started.stop());
      return started;
    };

    const refused = up("no\n");
    assert.notEqual((await refused.exited).code, 0);
    assert.ok(refused.stderr.includes(sshd.fingerprint), refused.stderr);
    assert.match(refused.stderr, /Your own known_hosts already has this key/);
    assert.equal(sshd.logins(), 0);

    for (const input of ["yes\n", ""]) {
      const serving = up(input);
      await serving.waitForOutput(/#token=/);
      assert.equal(serving.stderr.includes("Trust it?"), input !== "");
      await serving.stop();
    }

    proxy.targetPort = (await sshdFor(t)).port;
    const changed = up("yes\n");
    assert.notEqual((await changed.exited).code, 0);
    assert.match(changed.stderr, /--forget/);
    await up("", "--forget").waitForOutput(/Trust it\?/, "stderr");
  });
});
