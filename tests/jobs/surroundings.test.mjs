// A job finds around it what a command or a terminal does, although a tool and a holder stand between it and the daemon.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { openProcess, startJob } from "pi-env-web";
import { sh } from "../loads/host.mjs";
import {
  PROBE,
  plainSsh,
  sshdWithTerminals,
  TERMINAL_PROBE,
  UNGUARDED_BASHRC,
  untidyLogin,
  withoutOwnModes,
} from "../loads/surroundings.mjs";
import { context, follower, startJobChain, waitFor, which } from "../support/index.mjs";

const BASH = which("bash");
const terminal = { cols: 80, rows: 24 };

async function startHost(t, sshd) {
  const chain = await startJobChain({ sshd: { shell: BASH, env: { SHELL: BASH }, ...sshd } });
  t.after(() => chain.stop());
  const start = (options) => startJob(chain.connection, { name: randomUUID(), cwd: chain.cwd, ...options });
  async function outputOf(options) {
    const seen = follower(await start(options), { from: 0 });
    assert.deepEqual(await seen.ended, { state: "exited", exitCode: 0 });
    return seen.text.replaceAll("\r\n", "\n");
  }
  return { chain, start, outputOf };
}

describe("a job's surroundings", { concurrency: true }, () => {
  test("an unguarded .bashrc runs for no job, and a login shell reads the profile once", async (t) => {
    const { chain, outputOf } = await startHost(t);
    const inHome = (name) => join(chain.sshd.home, name);
    fs.mkdirSync(inHome("other"));
    fs.writeFileSync(inHome(".bashrc"), UNGUARDED_BASHRC);
    fs.writeFileSync(inHome(".bash_profile"), 'echo "profile of $0 at level $SHLVL"; exit');
    await chain.connection.info();
    const runsAtLogin = fs.readFileSync(inHome("runs"), "utf8");

    const command = 'echo "$PWD $CHOICE"';
    for (const program of [{ command }, { argv: ["bash", "-c", command] }, { command, terminal }]) {
      assert.equal(await outputOf({ ...program, env: { CHOICE: "mine" } }), `${chain.cwd} mine\n`);
    }
    assert.match(await outputOf({ terminal }), /^profile of -bash at level 1\n(logout\n)?$/);
    assert.equal(fs.readFileSync(inHome("runs"), "utf8"), runsAtLogin);
  });

  test("signals, umask, limits, descriptors and variables are those of a command", async (t) => {
    const { chain, outputOf } = await startHost(t, { shell: untidyLogin(0o027) });
    const command = `${PROBE}; ulimit -a; env | sort`;
    const expected = await sh(chain.env, command);
    assert.match(expected, /^0027\nSigBlk:\s+0+\nSigIgn:\s+0+\n0\n1\n2\n3\n.*open files .* 777\n/s);
    assert.equal(await outputOf({ command }), expected);
  });

  test("a terminal job's modes, signals, umask, limits, descriptors and SSH_TTY are as after ssh -t", async (t) => {
    const { chain, outputOf } = await startHost(t, { command: sshdWithTerminals() });
    const theirs = await plainSsh(chain.sshd, TERMINAL_PROBE);
    assert.match(theirs, /SSH_TTY names it.*icanon/s);
    assert.equal(withoutOwnModes(await outputOf({ command: TERMINAL_PROBE, terminal })), withoutOwnModes(theirs));
  });

  test("UTF-8 works in a terminal job on a host that sets no locale", async (t) => {
    const { chain, start } = await startHost(t);
    fs.writeFileSync(join(chain.cwd, "café"), "");
    const job = await start({ command: "ls; head -n 1 | od -An -tx1", terminal });
    const seen = follower(job, { from: 0 });
    await waitFor(() => seen.text.includes("\n"), "the listing");
    await job.write("aé\x7f\r");
    await seen.ended;
    assert.match(seen.text, /^café\r\n.* 61 0a\r\n$/s);
  });

  test("a start fails with the same error as a process or a command", async (t) => {
    const { chain, start } = await startHost(t);
    fs.writeFileSync(join(chain.cwd, "plain"), "");
    const failure = (starting) => starting.then(assert.fail, ({ code, message }) => ({ code, message }));
    for (const mistake of [
      { argv: ["no-such-program"] },
      { argv: ["./plain"] },
      { cwd: "/none" },
      { cwd: "/dev/null" },
    ]) {
      const options = { cwd: chain.cwd, argv: ["true"], ...mistake };
      const expected = await failure(openProcess(chain.connection, options));
      assert.equal(expected.code, "spawn_error");
      assert.deepEqual(await failure(start(options)), expected);
      const { error } = await chain.env.exec(options.argv, { cwd: options.cwd }, context);
      assert.deepEqual({ code: error.code, message: error.message }, expected);
    }
  });
});
