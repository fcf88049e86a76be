// Other ssh programs than the system's, and what they and their servers say.
import assert from "node:assert/strict";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { RemoteExecutionEnv } from "pi-env-web";
import { conformance } from "../platforms/suite.mjs";
import { descendants, startProxy, tempDir, waitFor, which } from "../support/index.mjs";
import { assertCarriesBytes, exec, put, setUp } from "./host.mjs";
import { CLIENTS, SSH_10, SSHD_10, startDropbear, withFiles } from "./servers.mjs";

const banner = (text) => `Banner ${put(join(tempDir("banner"), "text"), text)}`;

describe("conformance", { concurrency: 2 }, () => {
  for (const [name, options] of Object.entries({
    "OpenSSH 10 at both ends": { sshd: SSHD_10, env: SSH_10 },
    Dropbear: { sshd: startDropbear },
  })) {
    test(`passes with ${name}, beside a second session on the same login`, async (t) => {
      const host = await setUp(t, options);
      const [{ connection }, other] = [await host.connect(), await host.connect()];
      await assertCarriesBytes(other.env);
      const newEnv = () => new RemoteExecutionEnv({ connection, id: name, cwd: mkdtempSync(join(host.home, "case-")) });
      assert.ok((await conformance(t, { newEnv })) >= 29);
      await connection.close();
      await assertCarriesBytes(other.env);
      assert.equal(host.sshd.logins(), 1);
    });
  }
});

describe("what ssh and the server say", { concurrency: 3 }, () => {
  test("OpenSSH 10's post-quantum warning is said once, and is no part of a failure", async (t) => {
    // The test's sshd has only a classical key exchange.
    const host = await setUp(t, { env: SSH_10, target: { sessions_per_login: 1 } });
    const lines = [];
    const connect = async () => (await host.connect({ onLog: (line) => lines.push(line) })).connection;
    for (let login = 0; login < 3; login++) await (await connect()).info();
    assert.equal(lines.filter((line) => /quantum|decrypt|upgraded/.test(line)).length, 1, lines.join("\n"));

    put(`${host.sshd.identityFile}.pub`, "");
    assert.doesNotMatch(await host.fails("login", "login_failed"), /quantum|decrypt|upgraded/);
    assert.doesNotMatch((await (await connect()).info().catch((error) => error)).message, /quantum|decrypt|upgraded/);
  });

  for (const [client, env] of CLIENTS) {
    test(`a % in the path of the ssh config is a plain character, for ${client}`, async (t) => {
      const target = (sshd) => ({
        port: undefined,
        ssh_config: put(join(tempDir("config"), "100%h %% %", "config"), `Port ${sshd.port}\nIdentityAgent none\n`),
      });
      const state_dir = join(tempDir("state"), "50%d");
      await (await setUp(t, { target, env: { ...env, TMPDIR: tempDir("%h") }, settings: { state_dir } })).works();
    });

    for (const sessions_per_login of [1, 10]) {
      test(`SIGTERM to ${client} is named as the cause, with ${sessions_per_login} per login`, async (t) => {
        const host = await setUp(t, { env, target: { sessions_per_login } });
        const { connection } = await host.connect();
        await connection.info();
        process.kill(descendants(host.relay.pid)[0], "SIGTERM");
        await waitFor(() => connection.state.status === "idle");
        assert.equal(connection.state.reason.code, "host_disconnected");
        assert.match(connection.state.reason.message, /killed by signal 15 on the relay's machine/);
        assert.doesNotMatch(connection.state.reason.message, /network/);
      });
    }
  }

  test("an ssh that is killed during the login is not taken for a host that is down", async (t) => {
    const proxy = await startProxy(0);
    t.after(() => proxy.stop());
    proxy.silence();
    const host = await setUp(t, { target: { port: proxy.port }, trust: false });
    const failure = (await host.connect()).connection.info().catch((error) => error);
    await waitFor(() => proxy.accepted > 0);
    process.kill(descendants(host.relay.pid)[0], "SIGTERM");
    assert.match((await failure).message, /killed by signal 15 on the relay's machine/);
  });

  // Tailscale's server needs a tailnet. Like it, this sshd gives its reason in a banner and then hangs up.
  for (const [name, text, advice] of [
    ["refusal", "tailscale: tailnet policy does not permit you to SSH to this node\n", /tailnet's ssh rules/],
    [
      "check",
      "# Tailscale SSH requires an additional check.\n# To authenticate, visit: https://login.example/a/1\n",
      /login\.example\/a\/1.*waits for a person/,
    ],
  ]) {
    test(`Tailscale's ${name} is a failed login, with its reason`, async (t) => {
      const hangUp = [`AuthorizedKeysCommand ${which("sleep")} 60`, "AuthorizedKeysCommandUser %u", "LoginGraceTime 4"];
      const host = await setUp(t, { sshd: { options: [banner(text), "AuthorizedKeysFile none", ...hangUp] } });
      const message = await host.fails("login", "login_failed");
      assert.match(message, /Connection (closed|reset)/);
      assert.match(message, advice);
    });
  }

  for (const sessions_per_login of [1, 10]) {
    test(`an expired password takes one login and says what to do, with ${sessions_per_login} per login`, async (t) => {
      // This is what pam_unix answers for such an account.
      const rules = (account) =>
        `auth required pam_permit.so\naccount required ${account}\nsession required pam_permit.so\n`;
      const pam = tempDir("pam");
      put(join(pam, "sshd"), rules("pam_debug.so acct=new_authtok_reqd"));
      const command = [...withFiles({ "/etc/pam.d": pam }), which("sshd")];
      const sshd = { command, options: ["UsePAM yes", "LogLevel VERBOSE"] };
      const host = await setUp(t, { sshd, target: { sessions_per_login } });
      const { connection, env } = await host.connect();
      const { code, message } = await connection.info().catch((error) => error);
      assert.equal(code, "login_failed");
      assert.match(message, /password .* has expired.*log in once by hand/);
      assert.doesNotMatch(message, /start-up/);
      assert.deepEqual([host.sshd.logins(), host.sshd.log().match(/^Starting session/gm).length], [1, 1]);

      put(join(pam, "sshd"), rules("pam_permit.so"));
      assert.equal(await exec(env, "echo in"), "in\n");
    });
  }
});
