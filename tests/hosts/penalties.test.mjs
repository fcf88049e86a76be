// OpenSSH 10's sshd with its default PerSourcePenalties, which lock out an address that fails too often.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { scanHostKey } from "pi-env-web";
import { generateKey, run, startSshd, tempDir, waitFor } from "../support/index.mjs";
import { exec, put, setUp } from "./host.mjs";
import { CLIENTS, SSHD_10 } from "./servers.mjs";

const startServer = () => startSshd({ ...SSHD_10, options: ["LogLevel VERBOSE"] });
const failureOf = (connection) => connection.info().catch((error) => error);
const assertNeverLockedOut = (sshd) => assert.doesNotMatch(sshd.log(), /activating|drop connection/);

describe("sshd's penalties", { concurrency: 3 }, () => {
  for (const sessions_per_login of [1, 10]) {
    test(`a target with a wrong key backs off and locks no other out, with ${sessions_per_login} per login`, async (t) => {
      const [sshd, key] = [await startServer(), join(tempDir("key"), "key")];
      await generateKey(key);
      const targets = { wrong: { ...sshd.target, identity_file: key, sessions_per_login } };
      const host = await setUp(t, { sshd: () => sshd, targets });
      await host.relay.trust("wrong", sshd.fingerprint);
      const clients = await Promise.all([1, 2, 3, 4, 5, 6].map(() => host.connect({ target: "wrong" })));
      const failures = [];
      for (let round = 0; round < 5; round++) {
        failures.push(...(await Promise.all(clients.map(({ connection }) => failureOf(connection)))));
      }
      for (const { code, message } of failures) {
        assert.equal(code, "login_failed", message);
        assert.match(message, /Permission denied/);
      }
      assert.ok(
        failures.some(({ message }) => /backing off, and tries again in \d s.*PerSourcePenalties/.test(message)),
      );
      assert.equal(await exec((await host.connect()).env, "echo in"), "in\n");

      put(`${sshd.identityFile}.pub`, readFileSync(`${key}.pub`));
      await waitFor(async () => (await failureOf(clients[0].connection)).pid, "a login with the key that is now good");
      assertNeverLockedOut(sshd);
    });
  }

  test("a new key is tried without a wait for the old one's failures to be forgotten", async (t) => {
    const key = join(tempDir("key"), "key");
    await generateKey(key);
    const host = await setUp(t, { sshd: startServer, target: { identity_file: key } });
    const { connection, env } = await host.connect();
    await waitFor(async () => /backing off/.test((await failureOf(connection)).message));
    for (const ending of ["", ".pub"]) copyFileSync(host.sshd.identityFile + ending, key + ending);
    assert.equal(await exec(env, "echo in"), "in\n");
    assertNeverLockedOut(host.sshd);
  });

  test("many scans are spaced out, and lock nobody out", async (t) => {
    const host = await setUp(t, { sshd: startServer });
    const { connection, env } = await host.connect({ allow: "exec,trust" });
    for (const { fingerprints } of await Promise.all(Array.from({ length: 22 }, () => scanHostKey(connection)))) {
      assert.deepEqual(fingerprints, [host.sshd.fingerprint]);
    }
    assert.equal(await exec(env, "echo in"), "in\n");
    assertNeverLockedOut(host.sshd);
  });

  for (const [client, env] of CLIENTS) {
    test(`a lock-out that others caused is named and waited out, with ${client}`, async (t) => {
      const options = ["LogLevel VERBOSE", "PerSourcePenalties noauth:10s min:1s"];
      const sshd = await startSshd({ ...SSHD_10, options });
      const known = `pi-env-ssh ${sshd.hostPublicKey}\n`;
      const host = await setUp(t, { sshd: () => sshd, env, trust: false });
      const { connection } = await host.connect();
      put(join(host.relay.stateDir, "known_hosts"), known, 0o600);
      await waitFor(async () => {
        await run("ssh-keyscan", ["-t", "ed25519", "-p", String(sshd.port), "127.0.0.1"]);
        return /drop connection/.test(sshd.log());
      });

      const failures = [];
      await waitFor(async () => {
        const outcome = await failureOf(connection);
        return outcome.pid ?? void failures.push(outcome);
      });
      assert.ok(failures.length > 0);
      for (const { code, message } of failures) {
        assert.equal(code, "host_unreachable");
        assert.match(message, /Not allowed at this time.*PerSourcePenalties/);
      }
      assert.ok(failures.filter(({ message }) => !/backing off/.test(message)).length <= 6);
    });
  }
});
