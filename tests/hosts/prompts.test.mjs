// Hosts that want a password or a code typed. `up` runs in a terminal that a second, local relay provides.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { connect, openTerminal, RemoteExecutionEnv } from "pi-env-web";
import { RELAY, run, startChain, startProxy, tempDir, waitFor, which } from "../support/index.mjs";
import { exec, put, script, setUp, sshdFor } from "./host.mjs";
import { SSH_10, withFiles } from "./servers.mjs";

const SECRET = "open-sesame";
const KEY_AND_CODE = "publickey,keyboard-interactive";

/** Options of an sshd that wants these methods, and takes `SECRET` as the password or the code. */
function wanting(methods) {
  const check = script(`[ "$(${which("tr")} -d '\\000')" = ${SECRET} ]`);
  const pam = tempDir("pam");
  const permit = ["auth", "account", "session"].map((kind) => `${kind} required pam_permit.so\n`);
  put(join(pam, "sshd"), [`auth required pam_exec.so quiet expose_authtok ${check}\n`, ...permit].join(""));
  const allowed = ["UsePAM", "KbdInteractiveAuthentication", "PasswordAuthentication", "PermitRootLogin"];
  return {
    command: [...withFiles({ "/etc/pam.d": pam }), which("sshd")],
    options: [...allowed.map((option) => `${option} yes`), `AuthenticationMethods ${methods}`],
  };
}

/** The words and variables that run `up` for this sshd, through `port`. */
function upFor(sshd, port = sshd.port) {
  const home = tempDir("home");
  put(join(home, ".ssh/config"), `${readFileSync(sshd.sshConfig)}IdentityFile ${sshd.identityFile}\n`);
  const args = ["up", `${sshd.user}@127.0.0.1:${port}`, "--port", "0", "--fingerprint", sshd.fingerprint];
  return { args, env: { HOME: home, XDG_STATE_HOME: join(home, "state") } };
}

async function upInTerminal(t, methods, variables) {
  const [sshd, chain] = [await sshdFor(t, wanting(methods)), await startChain({ target: "local" })];
  const [proxy, connections] = [await startProxy(sshd.port), []];
  t.after(async () => {
    await Promise.all(connections.map((connection) => connection.close()));
    await chain.stop();
    await proxy.stop();
  });
  const { args, env } = upFor(sshd, proxy.port);
  const up = { sshd, proxy, screen: "", answered: 0 };
  up.terminal = await openTerminal(chain.connection, {
    cwd: chain.cwd,
    argv: [RELAY, ...args],
    env: { ...env, ...variables },
    cols: 200,
    rows: 24,
    onData(bytes) {
      up.screen += Buffer.from(bytes);
    },
  });
  const show = () => `up, which has printed:\n${up.screen}`;
  up.prompts = () => up.screen.match(/password: /gi)?.length ?? 0;
  up.answer = async (text) => {
    await waitFor(() => up.prompts() > up.answered, show);
    up.answered++;
    await up.terminal.write(`${text}\r`);
  };
  up.connect = async (options) => {
    const [, address, hash] = await waitFor(() => up.screen.match(/http:(\S+)\/#(token=\S+)\s/), show);
    const { token, target } = Object.fromEntries(new URLSearchParams(hash));
    connections.push(connect({ url: `ws:${address}`, token, target, ...options }));
    return new RemoteExecutionEnv({ connection: connections.at(-1), id: "up", cwd: sshd.home });
  };
  up.disconnect = () => Promise.all(connections.splice(0).map((connection) => connection.close()));
  return up;
}

describe("up", { concurrency: 2 }, () => {
  for (const [name, methods, variables] of [
    ["a code after the key", KEY_AND_CODE],
    ["a code after the key, with OpenSSH 10", KEY_AND_CODE, SSH_10],
    ["a password", "password"],
  ]) {
    test(`asks once for ${name}, and all sessions use that login`, async (t) => {
      const up = await upInTerminal(t, methods, variables);
      await up.answer(SECRET);
      for (let round = 0; round < 2; round++) {
        const envs = [await up.connect(), await up.connect()];
        assert.deepEqual(await Promise.all(envs.map((env) => exec(env, "echo in"))), ["in\n", "in\n"]);
        await up.disconnect();
      }
      assert.deepEqual([up.prompts(), up.sshd.logins(), up.screen.includes(SECRET)], [1, 1, false]);
      await up.terminal.write("\x03");
      assert.equal(await up.terminal.exited, 0);
    });
  }

  test("asks again when the login has broken, and tells the client that waits", async (t) => {
    const up = await upInTerminal(t, KEY_AND_CODE);
    await up.answer(SECRET);
    await exec(await up.connect(), "true");
    await up.disconnect();
    up.proxy.cut();
    const lines = [];
    const result = exec(await up.connect({ onLog: (line) => lines.push(line) }), "echo in");
    await waitFor(() => lines.some((line) => /type it on the terminal where `up` runs/.test(line)));
    await up.answer(SECRET);
    assert.equal(await result, "in\n");
  });

  test("says that what was typed was wrong", async (t) => {
    const up = await upInTerminal(t, "password");
    for (let attempt = 0; attempt < 3; attempt++) await up.answer("wrong");
    assert.equal(await up.terminal.exited, 1);
    assert.match(up.screen, /password or code was wrong/);
  });

  test("without a terminal, says that it needs one", async (t) => {
    const { args, env } = upFor(await sshdFor(t, wanting(KEY_AND_CODE)));
    const { code, stderr } = await run(RELAY, args, { env });
    assert.equal(code, 1);
    assert.match(stderr, /second factor.*run `up` in a terminal/);
  });
});

describe("serve", { concurrency: 2 }, () => {
  for (const [methods, words] of [
    [KEY_AND_CODE, /accepted the key, and then wants a second factor, a typed code/],
    ["publickey,password", /accepted the key, and then wants a second factor, a password/],
    ["password", /takes no key, and wants a password/],
  ]) {
    test(`names what a host with the methods ${methods} wants`, async (t) => {
      const host = await setUp(t, { sshd: wanting(methods) });
      const { code, message } = await (await host.connect()).connection.info().catch((error) => error);
      assert.equal(code, "login_failed");
      assert.match(message, words);
      assert.doesNotMatch(message, /give it a key/);
    });
  }
});
