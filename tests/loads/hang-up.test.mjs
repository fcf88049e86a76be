// The end of a terminal, however it comes: a hang-up first as at an ssh logout, and a kill only later.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { openTerminal } from "pi-env-web";
import { descendants, isAlive, start, startChain, waitFor } from "../support/index.mjs";
import { Collector, sh, waitForEnd } from "./host.mjs";
import { sshArguments, sshdWithTerminals } from "./surroundings.mjs";

const SHELL = ["bash", "--norc", "--noprofile", "-i"];
const JOBS = "nohup sleep 600 >/dev/null 2>&1 & a=$!; sleep 600 & b=$!; disown; sleep 600 & echo jobs $a $b $!.\r";

/** Each ends a terminal. */
const ENDINGS = {
  "close()": ({ terminal }) => terminal.close(),
  "closing the connection": ({ connection }) => connection.close(),
  "killing the daemon": ({ daemon }) => process.kill(daemon, "SIGKILL"),
};
const EXIT = { exit: ({ terminal }) => terminal.write("exit\r") };

let chain;
before(async () => {
  chain = await startChain({ sshd: { command: sshdWithTerminals() } });
});
after(() => chain.stop());

async function open(options) {
  const connection = chain.connect();
  const env = await chain.newEnv({ connection });
  const screen = new Collector();
  const variables = { PS1: "prompt> ", HISTFILE: join(env.cwd, "history") };
  const settings = { cwd: env.cwd, argv: SHELL, env: variables, cols: 200, rows: 24, onData: screen.push };
  const terminal = await openTerminal(connection, { ...settings, ...options });
  const at = (name) => join(env.cwd, name);
  return { connection, env, screen, terminal, at, daemon: (await connection.info()).pid };
}

/** Gives the ids of a job under `nohup`, a disowned one and a plain one, once all have become `sleep`. */
async function jobsIn(t, readScreen) {
  const pids = (await waitFor(() => readScreen().match(/jobs (\d+) (\d+) (\d+)\./))).slice(1).map(Number);
  t.after(() => pids.filter(isAlive).map((pid) => process.kill(pid, "SIGKILL")));
  await waitFor(() => pids.every((pid) => fs.readFileSync(`/proc/${pid}/comm`, "utf8") === "sleep\n"));
  return pids;
}

/** Waits until the daemon and its watchdog are gone, so that nothing can still kill. Both have `token` as an argument. */
async function closeForGood(connection, token) {
  await connection.close();
  const isOurs = (pid) => {
    try {
      return fs.readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(token);
    } catch {
      return false;
    }
  };
  await waitFor(() => !fs.readdirSync("/proc").some(isOurs), "the daemon and its watchdog to end");
}

describe("with leaveBackground, the same jobs outlive a terminal as outlive ssh -t", { concurrency: 2 }, () => {
  async function survivorsOfSsh(t, exits) {
    const ssh = start("ssh", [...sshArguments(chain.sshd), `HISTFILE= exec ${SHELL.join(" ")}`]);
    t.after(() => ssh.stop());
    ssh.child.stdin.write(`echo shell $$.; ${JOBS}`);
    const pids = await jobsIn(t, () => ssh.stdout);
    if (exits) ssh.child.stdin.write("exit\r");
    else ssh.signal("SIGTERM");
    await waitForEnd([ssh.stdout.match(/shell (\d+)\./)[1], ...(exits ? [] : [pids[2]])]);
    return pids.map(isAlive);
  }

  for (const [name, end] of Object.entries({ ...EXIT, ...ENDINGS })) {
    test(name, async (t) => {
      const expected = await survivorsOfSsh(t, name === "exit");
      assert.deepEqual(expected, [true, true, name === "exit"]);
      const session = await open({ leaveBackground: true });
      const token = fs.readFileSync(`/proc/${session.daemon}/cmdline`, "utf8").split("\0").at(-2);
      session.terminal.write(JOBS);
      const pids = await jobsIn(t, session.screen.text);
      await end(session);
      await session.terminal.exited.catch(() => {});
      await waitForEnd([session.terminal.pid, ...pids.filter((_, index) => !expected[index])]);
      await closeForGood(session.connection, token);
      assert.deepEqual(pids.map(isAlive), expected);
    });
  }

  test("a background job that keeps printing does not keep the terminal open", async () => {
    for (const chatter of ["yes", "while echo more; do sleep .02; done"]) {
      const argv = ["bash", "-c", `trap '' HUP; (${chatter}) & echo $! > pid; sleep .2; exit 5`];
      const { terminal, at } = await open({ argv, leaveBackground: true, onData() {} });
      assert.equal(await terminal.exited, 5);
      // Its next write fails.
      await waitForEnd([fs.readFileSync(at("pid"), "utf8").trim()]);
    }
  });

  test("a program that ignores the hang-up is still killed", async () => {
    const argv = ["bash", "-c", "trap '' HUP; echo ready; exec sleep 600"];
    const { terminal, screen } = await open({ argv, leaveBackground: true });
    await screen.sees(/ready/);
    await terminal.close();
    await waitForEnd([terminal.pid]);
  });
});

describe("by default a hang-up comes first, and then all is killed", { concurrency: true }, () => {
  for (const [name, end] of Object.entries(ENDINGS)) {
    test(`${name} lets the shell save its history and git remove its lock`, async (t) => {
      const session = await open();
      const { env, terminal, screen, at } = session;
      await sh(env, "git init -q; git config user.name A; git config user.email a@example.com; echo 1 > f; git add f");
      terminal.write(JOBS);
      const pids = await jobsIn(t, screen.text);
      terminal.write("GIT_EDITOR='touch editing; sleep 600; true' git commit -a\r");
      await waitFor(() => fs.existsSync(at("editing")) && fs.existsSync(at(".git/index.lock")));
      const family = [terminal.pid, ...descendants(terminal.pid)];
      await end(session);
      await waitForEnd([...family, ...pids]);
      assert.ok(!fs.existsSync(at(".git/index.lock")), "the lock is left");
      assert.match(fs.readFileSync(at("history"), "utf8"), /git commit -a/);
    });
  }

  test("an exit hangs up what is left in the background, which then has time to clean up", async () => {
    const job = "trap 'sleep .3; touch cleaned; exit' HUP; touch ready; while :; do sleep .05; done";
    const argv = ["bash", "-c", `set -m; (${job}) & echo $! > pid; until [ -e ready ]; do sleep .02; done`];
    const { terminal, at } = await open({ argv });
    assert.equal(await terminal.exited, 0);
    await waitForEnd([fs.readFileSync(at("pid"), "utf8").trim()]);
    assert.ok(fs.existsSync(at("cleaned")));
  });
});
