// The user's ssh config picks the route and the credentials, and can change nothing else.
import assert from "node:assert/strict";
import { appendFileSync, copyFileSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import {
  descendants,
  freePort,
  generateKey,
  isAlive,
  output,
  run,
  start,
  startProxy,
  tempDir,
  waitFor,
  which,
} from "../support/index.mjs";
import { assertCarriesBytes, exec, put, script, setUp } from "./host.mjs";

/** Target settings that leave everything to the ssh config. */
const ALIAS = { host: "box", port: undefined, user: undefined, identity_file: undefined };
const aliasOf = (sshd) => `Host box\nHostName 127.0.0.1\nPort ${sshd.port}\nUser ${sshd.user}\n`;

/** The ssh that a serving relay runs. */
const sshOf = (relay) => descendants(relay.pid)[0];

describe("the ssh config", { concurrency: 3 }, () => {
  test("names the host, port, user and key of an alias", async (t) => {
    const sshConfig = (sshd) => `${aliasOf(sshd)}IdentityFile ${sshd.identityFile}`;
    await (await setUp(t, { target: ALIAS, sshConfig })).works();
  });

  test("is the user's own when the target names none", async (t) => {
    const host = await setUp(t, { target: { ...ALIAS, ssh_config: undefined }, trust: false });
    const { sshd, relay } = host;
    const text = `${aliasOf(sshd)}IdentityFile ${sshd.identityFile}\nInclude ${sshd.sshConfig}\n`;
    put(join(relay.home, ".ssh/config"), text);
    await relay.trust("ssh", sshd.fingerprint);
    await host.works();
  });

  test("may give a ProxyCommand, which ends with the login", async (t) => {
    const sshConfig = (sshd) => `ProxyCommand ${which("busybox")} nc 127.0.0.1 ${sshd.port}`;
    const host = await setUp(t, {
      target: { host: "behind-the-proxy.invalid" },
      sshConfig,
      settings: { keep_login: 0 },
    });
    const { env, connection } = await host.connect();
    await assertCarriesBytes(env);
    const family = descendants(host.relay.pid);
    assert.ok(family.length >= 2);
    await connection.close();
    await waitFor(() => !family.some(isAlive));
  });

  test("may give an agent, which is used and not forwarded", async (t) => {
    const socket = join(tempDir("agent"), "s");
    const agent = start("ssh-agent", ["-D", "-a", socket]);
    t.after(() => agent.stop());
    await agent.waitForOutput(/Agent pid/);
    const host = await setUp(t, { target: { identity_file: undefined } });
    put(host.sshd.sshConfig, `IdentityAgent ${socket}\nIdentityFile none\nForwardAgent yes\n`);
    await host.fails("login", "login_failed");
    await output("ssh-add", [host.sshd.identityFile], { env: { SSH_AUTH_SOCK: socket } });
    assert.equal(await exec((await host.connect()).env, 'echo "[$SSH_AUTH_SOCK]"'), "[]\n");
  });

  test("may give a certificate", async (t) => {
    const [authority, key] = ["authority", "key"].map((name) => join(tempDir("keys"), name));
    await Promise.all([authority, key].map(generateKey));
    const host = await setUp(t, {
      sshd: { options: [`TrustedUserCAKeys ${authority}.pub`] },
      target: { identity_file: key },
    });
    await host.fails("login", "login_failed");
    copyFileSync(`${key}.pub`, `${key}-signed.pub`);
    await output("ssh-keygen", ["-q", "-s", authority, "-I", "test", "-n", host.sshd.user, `${key}-signed.pub`]);
    appendFileSync(host.sshd.sshConfig, `CertificateFile ${key}-signed-cert.pub\n`);
    await host.works();
  });

  test("cannot add a command, a terminal, a variable or a forwarding, or close stdin", async (t) => {
    const [local, remote, socks] = [await freePort(), await freePort(), await freePort()];
    const sshConfig = (sshd) => `RemoteCommand tmux
      RequestTTY force
      SessionType none
      StdinNull yes
      ForkAfterAuthentication yes
      PermitLocalCommand yes
      LocalCommand touch ${sshd.dir}/local-command
      LocalForward 127.0.0.1:${local} 127.0.0.1:${sshd.port}
      RemoteForward 127.0.0.1:${remote} 127.0.0.1:${sshd.port}
      DynamicForward 127.0.0.1:${socks}
      LogLevel QUIET
      SetEnv LEAK_SET=1
      SendEnv LEAK_SENT
      Match final all
      SendEnv LEAK_*`;
    const options = ["AcceptEnv *", "LogLevel DEBUG1"];
    const host = await setUp(t, { sshd: { options }, sshConfig, env: { LEAK_SENT: "1", LEAK_LATE: "1" } });
    const { env } = await host.connect();
    await assertCarriesBytes(env);
    assert.doesNotMatch(await exec(env, "env"), /LEAK|SSH_TTY/);
    assert.ok(!existsSync(join(host.sshd.dir, "local-command")));
    assert.match(host.sshd.log(), /req exec/);
    assert.doesNotMatch(host.sshd.log(), /pty-req|tcpip-forward/);
    const listening = readFileSync(`/proc/${sshOf(host.relay)}/net/tcp`, "utf8").split("\n");
    const inodes = await output("ls", ["-l", `/proc/${sshOf(host.relay)}/fd`]);
    const states = listening
      .map((line) => line.trim().split(/\s+/))
      .filter((row) => inodes.includes(`socket:[${row[9]}]`));
    assert.deepEqual(
      states.map((row) => row[3]),
      ["01"],
      "ssh has one TCP socket, and that is established",
    );
  });

  test("cannot add a prompt for a password or a passphrase", async (t) => {
    const folder = tempDir("prompt");
    await output("ssh-keygen", ["-q", "-t", "ed25519", "-N", "a passphrase", "-f", join(folder, "key")]);
    const host = await setUp(t, {
      sshd: { options: ["PasswordAuthentication yes", `AuthorizedKeysFile ${folder}/key.pub`] },
      target: { identity_file: join(folder, "key") },
      sshConfig: "BatchMode no",
      env: { DISPLAY: "none", SSH_ASKPASS: script(`touch ${folder}/asked`), SSH_ASKPASS_REQUIRE: "force" },
    });
    assert.match(await host.fails("login", "login_failed"), /passphrase/);
    assert.ok(!existsSync(join(folder, "asked")));
  });

  test("cannot let in a host that was never trusted", async (t) => {
    const sshConfig = (sshd) => {
      const known = put(join(sshd.dir, "known"), `* ${sshd.hostPublicKey}\n`);
      return `StrictHostKeyChecking no
        NoHostAuthenticationForLocalhost yes
        UserKnownHostsFile ${known}
        GlobalKnownHostsFile ${known}
        KnownHostsCommand ${which("cat")} ${known}`;
    };
    const host = await setUp(t, { sshConfig, trust: false });
    await host.fails("host key", "host_key_unknown");
    assert.equal(host.sshd.logins(), 0);
  });

  test("with ControlMaster and a running master, it works, closes and leaves that master alone", async (t) => {
    const socket = join(tempDir("mux"), "s");
    const sshConfig = `ControlMaster auto\nControlPersist yes\nControlPath ${socket}`;
    const host = await setUp(t, { sshConfig, settings: { keep_login: 0 } });
    const { sshd, relay } = host;
    const known = put(join(sshd.dir, "known"), `* ${sshd.hostPublicKey}\n`);
    const own = ["-F", sshd.sshConfig, "-i", sshd.identityFile, "-p", `${sshd.port}`, `-oUserKnownHostsFile=${known}`];
    const master = start("ssh", [...own, "-oControlPersist=no", "-M", "-N", "127.0.0.1"]);
    t.after(() => master.stop());
    await waitFor(() => existsSync(socket));

    const { env, connection } = await host.connect();
    await assertCarriesBytes(env);
    assert.equal(sshd.logins(), 2);
    const family = [...descendants(relay.pid), (await connection.info()).pid];
    await connection.close();
    await waitFor(() => !family.some(isAlive));
    assert.equal((await run("ssh", [...own, "-O", "check", "127.0.0.1"])).code, 0);
  });

  test("keeps its own ciphers and its own IgnoreUnknown", async (t) => {
    const sshConfig = "IgnoreUnknown UseKeychain\nUseKeychain yes\nCiphers aes256-ctr";
    const host = await setUp(t, { sshd: { options: ["LogLevel DEBUG1"] }, sshConfig });
    await host.works();
    assert.deepEqual([...new Set(host.sshd.log().match(/(?<=cipher: )\S+/g))], ["aes256-ctr"]);
  });

  test("sets the time for a server that accepts and stays silent", async (t) => {
    const proxy = await startProxy(0);
    t.after(() => proxy.stop());
    proxy.silence();
    const host = await setUp(t, { target: { port: proxy.port }, sshConfig: "ConnectTimeout 1", trust: false });
    assert.match(await host.fails("route", "host_unreachable"), /timed out/);
    const [generated] = readdirSync(join(host.relay.stateDir, "ssh"));
    const resolved = await output("ssh", ["-G", "-F", join(host.relay.stateDir, "ssh", generated), "box"]);
    assert.match(resolved, /^connecttimeout 1$/m);
  });

  test("a server without the ciphers that the relay prefers still works", async (t) => {
    await (await setUp(t, { sshd: { options: ["Ciphers chacha20-poly1305@openssh.com"] } })).works();
  });

  test("paths with spaces, quotes, tokens and patterns reach ssh as they are", async (t) => {
    const folder = join(tempDir("paths"), "a b'c %h [x]* $HOME #");
    const target = (sshd) => ({
      ...ALIAS,
      identity_file: put(join(folder, "key"), readFileSync(sshd.identityFile), 0o600),
      ssh_config: put(join(folder, "config"), `${aliasOf(sshd)}IdentityAgent none\n`),
    });
    await (await setUp(t, { target, settings: { state_dir: join(folder, "state") } })).works();
  });

  test("a mistake in it is named with its line", async (t) => {
    const host = await setUp(t);
    put(host.sshd.sshConfig, "\nHostNaem box\n");
    assert.match(await host.fails("config", "invalid_target"), /line 2.*hostnaem/);
    put(host.sshd.sshConfig, "Port many\n");
    assert.match(await host.fails("config", "invalid_target"), /line 1/);
  });
});
