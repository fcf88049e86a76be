// A `timeout` is about the command, and not about how long its output takes to reach the caller.
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { startDaemon } from "../daemon/wire.mjs";
import { getOrThrow, startChain, waitFor } from "../support/index.mjs";
import { startCommand, waitForEnd } from "./host.mjs";

const TIMEOUT_MS = 4000;
const SIZE = 100_000;
const PRINT = `head -c ${SIZE} /dev/zero`;

/** Waits until the command that wrote `pid` into `folder` has exited, and then until its timeout is over. */
async function outwait(folder) {
  const pid = await waitFor(() => fs.existsSync(`${folder}/pid`) && fs.readFileSync(`${folder}/pid`, "utf8").trim());
  await waitForEnd([pid]);
  await sleep(TIMEOUT_MS + 500);
}

describe("a command that exits in time", { concurrency: true }, () => {
  test("gives its exit code and all its output to a client that was away", async (t) => {
    const chain = await startChain({ proxy: true });
    t.after(() => chain.stop());
    const { env, cwd, proxy } = chain;
    const command = `echo ready; until [ -e go ]; do sleep .02; done; echo $$ > pid; ${PRINT}; ${PRINT} >&2; exit 3`;
    const running = startCommand(env, command, { timeout: TIMEOUT_MS / 1000 });
    await running.sees(/ready/);
    proxy.silence();
    fs.writeFileSync(`${cwd}/go`, "");
    await outwait(cwd);
    proxy.restore();
    assert.deepEqual(getOrThrow(await running.result), { exitCode: 3 });
    assert.deepEqual([running.stdout.length, running.stderr.length], [6 + SIZE, SIZE]);
  });

  /** Runs a command whose client takes no output until the timeout is over. */
  async function withLateCredit(t, command) {
    const daemon = startDaemon(t);
    const running = daemon.exec(`echo $$ > pid; ${command}`, { timeoutMs: TIMEOUT_MS, credit: 10 });
    await outwait(daemon.dir);
    await daemon.result({ op: "credit", target: running.id, offset: 2 ** 40 });
    return running;
  }

  test("does so too if it left a silent server behind", async (t) => {
    const running = await withLateCredit(t, `sleep 600 & echo $! >&2; ${PRINT}; exit 3`);
    assert.deepEqual(await running.result(), { exitCode: 3 });
    process.kill(Number(running.bytes("stderr")), "SIGKILL");
    assert.equal(running.bytes("stdout").length, SIZE);
  });

  test("does so too if the daemon was paused past the timeout", async (t) => {
    const daemon = startDaemon(t);
    const { pid } = await daemon.result({ op: "hello" });
    const running = daemon.exec(`sleep .1; kill -STOP ${pid}; echo $$ > pid; exit 3`, { timeoutMs: TIMEOUT_MS });
    await outwait(daemon.dir);
    process.kill(pid, "SIGCONT");
    assert.deepEqual(await running.result(), { exitCode: 3 });
  });

  for (const chatter of ["yes", "while echo more; do sleep .02; done"]) {
    test(`still times out, as in Node, while \`${chatter}\` prints in its background`, async (t) => {
      const running = await withLateCredit(t, `(${chatter}) &`);
      assert.equal((await running.error()).code, "timeout");
    });
  }
});
