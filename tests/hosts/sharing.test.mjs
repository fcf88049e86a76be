// Sessions to one target share ssh logins, and none of them can tell.
import assert from "node:assert/strict";
import { appendFileSync, existsSync, readFileSync, rmSync, statSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { describe, test } from "node:test";
import { openProcess } from "pi-env-web";
import { reload } from "../relay/support.mjs";
import { context, descendants, generateKey, isAlive, startSshd, tempDir, waitFor, which } from "../support/index.mjs";
import { assertCarriesBytes, behindProxy, exec, list, put, script, setUp } from "./host.mjs";
import { CLIENTS, SSHD_10 } from "./servers.mjs";

/** A session that is open, with `pid`, its daemon's, and `login`, which names the TCP connection that it is on. */
async function open(host, options) {
  const client = await host.connect(options);
  const { pid } = await client.connection.info();
  return { ...client, pid, login: await exec(client.env, "echo $SSH_CONNECTION") };
}

const openMany = (host, count) => Promise.all(Array.from({ length: count }, () => open(host)));

async function close({ connection, pid }) {
  await connection.close();
  await waitFor(() => !isAlive(pid));
}

/** The folder with the control socket of an ssh. */
const socketFolder = (ssh) => dirname(readFileSync(`/proc/${ssh}/cmdline`, "utf8").match(/ControlPath "(.*?)"/)[1]);

describe("shared logins", { concurrency: 3 }, () => {
  for (const [client, env] of CLIENTS) {
    test(`twelve sessions take two logins and two processes, with ${client}`, async (t) => {
      const host = await setUp(t, { env });
      const sessions = await openMany(host, 12);
      assert.equal(new Set(sessions.map(({ pid }) => pid)).size, 12);
      assert.deepEqual([host.sshd.logins(), descendants(host.relay.pid).length], [2, 2]);
      assert.equal(statSync(socketFolder(descendants(host.relay.pid)[0])).mode & 0o777, 0o700);
    });
  }

  for (const [limit, sshd] of [
    [1, {}],
    [3, SSHD_10],
  ]) {
    test(`a server with MaxSessions ${limit} gets as many logins as it needs`, async (t) => {
      const host = await setUp(t, { sshd: { ...sshd, options: [`MaxSessions ${limit}`] } });
      const sessions = await openMany(host, 6);
      for (const { env } of sessions) assert.equal(await exec(env, "echo in"), "in\n");
      assert.equal(new Set(sessions.map(({ login }) => login)).size, 6 / limit);
    });
  }

  test("a login outlives the session that made it, and stays for a while after its last", async (t) => {
    const host = await setUp(t, { settings: { keep_login: "10m" } });
    const [first, second] = [await open(host), await open(host)];
    await close(first);
    await assertCarriesBytes(second.env);
    await close(second);
    assert.equal((await open(host).then(async (third) => close(third).then(() => third))).login, first.login);

    await reload(host.relay, (text) => text.replace('"10m"', '"1s"'));
    await waitFor(() => descendants(host.relay.pid).length === 0, "the reload to end the idle login");
    const last = await open(host);
    const [ssh] = descendants(host.relay.pid);
    const folder = socketFolder(ssh);
    await close(last);
    await waitFor(() => !isAlive(ssh) && !existsSync(folder), "the idle login to end");
  });

  test("two targets with the same host, user and key never share", async (t) => {
    const sshd = await startSshd();
    const host = await setUp(t, { sshd: () => sshd, targets: { twin: sshd.target } });
    const first = await open(host);
    await assert.rejects(open(host, { target: "twin" }), { code: "host_key_unknown" });
    await host.relay.trust("twin", sshd.fingerprint);
    assert.notEqual((await open(host, { target: "twin" })).login, first.login);
    assert.equal((await open(host)).login, first.login, "another target's key is no reason for a new login");
  });

  test("a login that dies ends its own sessions and no others", async (t) => {
    const host = await setUp(t, { target: { sessions_per_login: 2 } });
    const doomed = [await open(host), await open(host)];
    const [ssh] = descendants(host.relay.pid);
    const spared = await open(host);
    process.kill(ssh, "SIGKILL");
    for (const { connection, pid } of doomed) {
      await waitFor(() => connection.state.status === "idle" && !isAlive(pid));
      assert.match(connection.state.reason.message, /killed by signal 9/);
    }
    for (const { env } of [spared, ...doomed]) assert.equal(await exec(env, "echo in"), "in\n");
    assert.equal((await spared.connection.info()).pid, spared.pid);
  });

  test("a daemon that dies ends only its own session", async (t) => {
    const host = await setUp(t);
    const [doomed, spared] = [await open(host), await open(host)];
    process.kill(doomed.pid, "SIGKILL");
    await waitFor(() => doomed.connection.state.status === "idle");
    assert.equal(doomed.connection.state.reason.code, "daemon_exited");
    await assertCarriesBytes(spared.env);
    assert.equal(await exec(doomed.env, "echo $SSH_CONNECTION"), spared.login);
  });

  for (const [how, breakIt] of Object.entries({
    "was reset": ({ proxy }) => proxy.cut(),
    "has gone silent": ({ proxy }) => proxy.silence({ newSockets: false }),
    "has lost its socket": ({ host }) => rmSync(socketFolder(descendants(host.relay.pid)[0]), { recursive: true }),
  })) {
    test(`a new session does not fail for an idle login that ${how}`, async (t) => {
      const parts = await behindProxy(t);
      const first = await open(parts.host);
      await close(first);
      breakIt(parts);
      assert.notEqual((await open(parts.host)).login, first.login);
    });
  }

  test("a key that is forgotten, and then changed, lets no session onto the login that it let through", async (t) => {
    const { host, replace } = await behindProxy(t);
    const old = await open(host);
    const reinstalled = await replace();
    assert.equal((await host.relay.cli("trust", "ssh", "--forget")).code, 0);
    await assert.rejects(open(host), { code: "host_key_unknown" });
    await host.relay.trust("ssh", reinstalled.fingerprint);
    assert.equal((await (await host.connect()).connection.info()).home, reinstalled.home);
    assert.equal(await exec(old.env, "echo $SSH_CONNECTION"), old.login);
  });

  test("a host whose key has changed is refused as soon as it takes a login", async (t) => {
    const { host, proxy, replace } = await behindProxy(t);
    await close(await open(host));
    const impostor = await replace();
    proxy.cut();
    await assert.rejects(open(host), { code: "host_key_changed" });
    assert.equal(impostor.logins(), 0);
  });

  test("an edit of the ssh config or of the key takes effect with the next session", async (t) => {
    const host = await setUp(t);
    const first = await open(host);
    appendFileSync(host.sshd.sshConfig, "Compression no\n");
    assert.notEqual((await open(host)).login, first.login);
    const other = join(tempDir("key"), "key");
    await generateKey(other);
    put(host.sshd.identityFile, readFileSync(other));
    await assert.rejects(open(host), { code: "login_failed" });
  });

  test("a session that floods, or that reads nothing, stalls no other", async (t) => {
    const { host, proxy } = await behindProxy(t, { settings: { limits: { buffer_per_session: "1 MiB" } } });
    const [stuck, flooding, other] = [await open(host), await open(host), await open(host)];
    assert.equal(host.sshd.logins(), 1);
    // A stopped daemon takes no input, so all that is sent to it piles up in its channel.
    process.kill(stuck.pid, "SIGSTOP");
    t.after(() => isAlive(stuck.pid) && process.kill(stuck.pid, "SIGCONT"));
    const writes = Array.from({ length: 8 }, (_, n) => stuck.env.writeFile(`${n}`, Buffer.alloc(4 << 20), context));
    await assertCarriesBytes(other.env);
    process.kill(stuck.pid, "SIGCONT");
    for (const write of writes) assert.ok((await write).ok);

    proxy.shape({ down: { bytesPerSecond: 2 << 20 } });
    let received = 0;
    const onStdout = (bytes) => {
      received += bytes.length;
    };
    const flood = await openProcess(flooding.connection, { cwd: "/", argv: ["cat", "/dev/urandom"], onStdout });
    await waitFor(() => received > 1 << 20);
    for (let call = 0; call < 5; call++) assert.ok((await other.env.exists(".", context)).value);
    const before = received;
    await waitFor(() => received > before, "the flood to go on");
    await flood.close();
  });

  test("sessions that are closed while they start do no harm to the login", async (t) => {
    const { host, proxy } = await behindProxy(t);
    const first = await open(host);
    proxy.shape({ delayMs: 40 });
    for (let wait = 0; wait < 400; wait += 40) {
      const { connection } = await host.connect();
      await Promise.race([connection.info().catch(() => {}), new Promise((resolve) => setTimeout(resolve, wait))]);
      await connection.close();
    }
    assert.equal(await exec(first.env, "echo $SSH_CONNECTION"), first.login);
  });

  test("a temporary folder whose path is too long for a socket is passed over", async (t) => {
    const TMPDIR = dirname(put(join(tempDir("long"), "x".repeat(120), "file"), ""));
    const host = await setUp(t, { env: { TMPDIR } });
    assert.equal((await open(host)).login, (await open(host)).login);
    assert.deepEqual(list(TMPDIR), ["file"]);
  });

  for (const [how, signal, wrapper] of [
    ["is interrupted", "SIGINT"],
    ["has drained", "SIGTERM"],
    ["is killed", "SIGKILL"],
    ["is killed on a system with no parent-death signal", "SIGKILL", `${which("setpriv")} --pdeathsig clear`],
  ]) {
    test(`no login, idle or in use, and no socket is left when the relay ${how}`, async (t) => {
      const ssh = script(`exec ${wrapper ?? ""} ${which("ssh")} "$@"`, join(tempDir("bin"), "ssh"));
      const env = { PATH: dirname(ssh) + delimiter + process.env.PATH };
      const host = await setUp(t, { env, target: { sessions_per_login: 2 }, settings: { keep_login: "10m" } });
      const sessions = [await open(host), await open(host), await open(host)];
      await close(sessions[2]);
      const logins = descendants(host.relay.pid);
      assert.equal(logins.length, 2);
      const folder = socketFolder(logins[0]);
      host.relay.signal(signal);
      const pids = [...logins, ...sessions.map(({ pid }) => pid)];
      await waitFor(() => !pids.some(isAlive) && !existsSync(folder), "all to be gone", { timeoutMs: 25_000 });
    });
  }
});
