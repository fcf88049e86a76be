// What a program finds around it: for a command as with `NodeExecutionEnv`, and for a terminal as after `ssh -t`.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { NodeExecutionEnv } from "@earendil-works/pi-durable/env/node";
import { openProcess, openTerminal } from "pi-env-web";
import { startDaemon } from "../daemon/wire.mjs";
import { getOrThrow, startChain, tempDir, which } from "../support/index.mjs";
import { Collector, sh, startCommand } from "./host.mjs";
import {
  PROBE,
  plainSsh,
  runInTerminal,
  sshdWithTerminals,
  TERMINAL_PROBE,
  UNGUARDED_BASHRC,
  untidyLogin,
  withoutOwnModes,
} from "./surroundings.mjs";

const BASH = which("bash");

async function startHost(t, env, sshd) {
  const chain = await startChain({ sshd: { shell: BASH, env: { SHELL: BASH, ...env }, ...sshd } });
  t.after(() => chain.stop());
  return chain;
}

describe("a command's surroundings", { concurrency: true }, () => {
  test("an unguarded .bashrc runs at the login, and for no command", async (t) => {
    const chain = await startHost(t);
    const { env, connection, sshd } = chain;
    fs.mkdirSync(join(sshd.home, "other"));
    fs.writeFileSync(join(sshd.home, ".bashrc"), UNGUARDED_BASHRC);
    await connection.info();
    const runsAtLogin = fs.readFileSync(join(sshd.home, "runs"), "utf8");

    const script = 'touch made; echo "$PWD $CHOICE"';
    const [expected, variables] = [`${env.cwd} mine\n`, { CHOICE: "mine" }];
    for (const command of [script, ["bash", "-c", script], ["sh", "-c", `bash -c '${script}'; true`]]) {
      const running = startCommand(env, command, { env: variables });
      getOrThrow(await running.result);
      assert.equal(running.stdout, expected);
    }
    const [stdout, options] = [new Collector(), { cwd: env.cwd, argv: ["bash", "-c", script], env: variables }];
    await (await openProcess(connection, { ...options, onStdout: stdout.push })).exited;
    assert.deepEqual([stdout.text(), await runInTerminal(connection, options)], [expected, expected]);
    assert.deepEqual([fs.readdirSync(env.cwd), fs.readdirSync(join(sshd.home, "other"))], [["made"], []]);
    assert.equal(fs.readFileSync(join(sshd.home, "runs"), "utf8"), runsAtLogin);
  });

  test("the same holds when another client starts the daemon through ssh", async (t) => {
    const home = tempDir("home");
    fs.writeFileSync(join(home, ".bashrc"), "echo greeting");
    const daemon = startDaemon(t, { env: { HOME: home, SSH_CLIENT: "127.0.0.1 1 22", SHLVL: "0" } });
    const command = daemon.exec("echo output");
    await command.result();
    assert.equal(command.output(), "output\n");
  });

  test("signals, umask, descriptors and BASH_ENV are as in NodeExecutionEnv", async (t) => {
    const { env } = await startHost(t, {}, { shell: untidyLogin(process.umask()) });
    fs.writeFileSync(join(env.cwd, "prelude"), "echo from BASH_ENV");
    const outputs = [];
    for (const side of [new NodeExecutionEnv({ cwd: env.cwd }), env]) {
      const running = startCommand(side, PROBE, { env: { BASH_ENV: "./prelude" } });
      getOrThrow(await running.result);
      outputs.push(running.stdout);
    }
    assert.match(outputs[0], /^from BASH_ENV\n.*SigIgn/s);
    // Node passes on what the test runner has inherited. Descriptor 3 is the listing's own.
    assert.equal(outputs[1], outputs[0].replace(/^([4-9]|[1-9]\d+)\n/gm, ""));
  });
});

describe("a terminal's surroundings", { concurrency: true }, () => {
  test("modes, signals, umask, limits, descriptors and SSH_TTY are as after ssh -t", async (t) => {
    const { connection, sshd } = await startHost(t, {}, { command: sshdWithTerminals() });
    const theirs = await plainSsh(sshd, TERMINAL_PROBE);
    const ours = await runInTerminal(connection, { cwd: "~", argv: ["bash", "-c", TERMINAL_PROBE] });
    assert.match(theirs, /SSH_TTY names it.*icanon/s);
    assert.equal(withoutOwnModes(ours), withoutOwnModes(theirs));
  });

  test("a login shell reads the profile once, and is the first shell of its session", async (t) => {
    const { connection, sshd } = await startHost(t);
    fs.writeFileSync(join(sshd.home, ".bash_profile"), 'echo "profile of $0 at level $SHLVL"; exit');
    assert.match(await runInTerminal(connection, { cwd: "~" }), /^profile of -bash at level 1\n(logout\n)?$/);
  });

  /** Lists `café`, then types "aé", Backspace and Enter. Gives the listing, and the line's bytes in hex. */
  async function listAndType({ connection, env }) {
    fs.writeFileSync(join(env.cwd, "café"), "");
    const screen = new Collector();
    const argv = ["sh", "-c", "ls; head -n 1 | od -An -tx1"];
    const terminal = await openTerminal(connection, { cwd: env.cwd, argv, cols: 80, rows: 24, onData: screen.push });
    const [, listing] = await screen.sees(/^(.*)\r\n/);
    await terminal.write("aé\x7f\r");
    await terminal.exited;
    return [listing, screen.text().trimEnd().split("\n").at(-1).trim()];
  }

  test("UTF-8 works on a host that sets no locale, where commands still get none", async (t) => {
    const chain = await startHost(t);
    assert.deepEqual(await listAndType(chain), ["café", "61 0a"]);
    assert.equal(await sh(chain.env, 'echo "[$LANG$LC_ALL$LC_CTYPE]"'), "[]\n");
  });

  test("UTF-8 works on a host that sets a UTF-8 locale", async (t) => {
    assert.deepEqual(await listAndType(await startHost(t, { LC_CTYPE: "C.utf8" })), ["café", "61 0a"]);
  });

  test("a host that chose another character set keeps it", async (t) => {
    const [listing, line] = await listAndType(await startHost(t, { LANG: "C" }));
    assert.match(listing, /\\303\\251/);
    assert.equal(line, "61 c3 0a");
  });
});
