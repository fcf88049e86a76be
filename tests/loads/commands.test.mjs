// How commands end, what they leave, and what their callbacks may do.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { isConnectionLost, openProcess, openTerminal } from "pi-env-web";
import { context, getOrThrow, isAlive, waitFor } from "../support/index.mjs";
import { Collector, DAEMONS, MIB, sh, startCommand, times, useChain, WINDOW, waitForEnd } from "./host.mjs";

/** Prints the ids of two sleeps, of which the shell waits for the second. */
const TWO_SLEEPS = "sleep 600 & sh -c 'echo $0 $$; exec sleep 600' $!";
const pidsOf = async (running) => (await running.sees(/(\d+) (\d+)\s/)).slice(1).map(Number);

for (const [daemon, features] of Object.entries(DAEMONS)) {
  describe(`commands on ${daemon}`, () => {
    const host = useChain({ features });

    test("output that a background job keeps printing is all delivered", async () => {
      // A pause of 100 ms ends the call by rule, and on a busy machine `sleep .02` can take that long. So the job
      // also ticks on stderr, from a loop that starts no program. The benchmark runs it without.
      const ticks = "(while [ ! -e done ]; do echo >&2; read -t .01 <>pause; done) &";
      await sh(host.env, "mkfifo pause");
      const job = "(for i in $(seq 20); do echo $i; sleep .02; done; touch done) & exit 0";
      assert.equal(await sh(host.env, `${ticks} ${job}`), times(20, (index) => `${index + 1}\n`).join(""));
    });

    test("a silent background job neither holds the call nor dies with it", async () => {
      const [word, pid] = (await sh(host.env, "sleep 600 & echo started $!")).split(" ");
      assert.equal(word, "started");
      assert.ok(isAlive(Number(pid)));
      process.kill(Number(pid));
    });

    test("a character that is split in time arrives whole, on each stream", async () => {
      const both = (bytes) => `printf '${bytes}'; printf '${bytes}' >&2`;
      const running = startCommand(host.env, `${both("\\342\\202")}; sleep .3; ${both("\\254")}`);
      getOrThrow(await running.result);
      assert.deepEqual([running.stdout, running.stderr], ["€", "€"]);
    });

    test("an abort kills the whole command, and says so", async () => {
      const running = startCommand(host.env, TWO_SLEEPS, { timeout: 600 });
      const pids = await pidsOf(running);
      running.abort();
      assert.equal((await running.result).error.code, "aborted");
      await waitForEnd(pids);
    });

    test("a timeout kills the whole command, and says so", async () => {
      let pids;
      // Until the limit is long enough for this machine to start both.
      for (let timeout = 0.2; !pids; timeout *= 2) {
        const running = startCommand(host.env, TWO_SLEEPS, { timeout });
        assert.equal((await running.result).error.code, "timeout");
        pids = running.stdout.match(/\d+/g);
      }
      await waitForEnd(pids);
    });

    test("cleanup kills the commands of its own env only", async () => {
      const [mine, other] = [host.env, await host.chain.newEnv()].map((env) => startCommand(env, TWO_SLEEPS));
      const [killed, spared] = [await pidsOf(mine), await pidsOf(other)];
      await host.env.cleanup(context);
      assert.deepEqual(getOrThrow(await mine.result), { exitCode: 137 });
      await waitForEnd(killed);
      assert.ok(spared.every(isAlive));
      other.abort();
      await other.result;
    });

    test("`yes` with a window is skipped through, and can be aborted", async () => {
      let skippedBytes = 0;
      const onOutput = (text, _, { skipped }) => {
        assert.ok(text.length < MIB);
        skippedBytes += skipped?.bytes ?? 0;
      };
      const running = startCommand(host.env, "yes", { window: WINDOW, onOutput });
      await waitFor(() => skippedBytes > 64 * MIB);
      running.abort();
      assert.equal((await running.result).error.code, "aborted");
    });

    test("a flood without a window arrives whole, and its spill file equals it", async () => {
      const running = startCommand(host.env, "seq 1000000", { spill: { afterBytes: 1000, afterLines: 1000 } });
      const { spillPath } = getOrThrow(await running.result);
      assert.ok(running.stdout === times(1e6, (index) => `${index + 1}\n`).join(""));
      assert.ok(readFileSync(spillPath, "utf8") === running.stdout);
    });

    test("an output callback that throws kills the command, and outranks an abort", async () => {
      const thrown = new Error("from the callback");
      const printed = [];
      const onOutput = (text) => {
        printed.push(text);
        running.abort();
        throw thrown;
      };
      const running = startCommand(host.env, "echo $$; exec yes", { onOutput });
      const { error } = await running.result;
      assert.deepEqual([error.code, error.cause, printed.length], ["callback_error", thrown, 1]);
      await waitForEnd([Number.parseInt(printed[0], 10)]);
      assert.equal(await sh(host.env, "echo usable"), "usable\n");
    });

    test("callbacks may call the env again, and one of a watcher may throw", async () => {
      const { env } = host;
      const inner = [];
      const onChange = () => {
        inner.push(env.writeFile("../answer", "from the watcher", context));
        throw new Error("from the watcher");
      };
      const watcher = getOrThrow(await env.watch([{ path: "." }], onChange, context));
      const onOutput = () =>
        inner.push(env.exec("touch inner", {}, context), env.readTextLines("../none", { maxLines: 0 }, context));
      const script = "echo go; until [ -s ../answer ]; do sleep .02; done; rm ../answer";
      assert.equal(getOrThrow(await env.exec(script, { onOutput }, context)).exitCode, 0);
      await Promise.all(inner);
      const calls = inner.length;
      await sh(env, "touch again");
      await waitFor(() => inner.length > calls, "a change after the callback threw");
      await watcher.stop(context);
      for (const result of await Promise.all(inner)) getOrThrow(result);
    });

    test("a callback may close the connection that called it", async () => {
      const connection = host.chain.connect();
      let pid;
      const onOutput = (text) => {
        pid = Number(text);
        connection.close();
      };
      const env = await host.chain.newEnv({ connection });
      const { error } = await env.exec("echo $$; exec sleep 600", { onOutput }, context);
      assert.equal(error.cause.code, "closed");
      await waitForEnd([pid]);
      assert.equal(await sh(host.env, "echo usable"), "usable\n");
    });
  });
}

describe("nothing that runs outlives the daemon", () => {
  const host = useChain();

  for (const signal of ["SIGTERM", "SIGHUP", "SIGKILL"]) {
    test(signal, async () => {
      const { connection, env } = host;
      // With job control, the grandchild leads a process group of its own.
      const script = "set -m; (sleep 600 & echo $$ $!; wait) & wait";
      const program = { cwd: env.cwd, argv: ["bash", "-c", script] };
      const [command, screen, stdout] = [startCommand(env, script), new Collector(), new Collector()];
      const terminal = await openTerminal(connection, { ...program, cols: 80, rows: 24, onData: screen.push });
      const piped = await openProcess(connection, { ...program, onStdout: stdout.push });
      const pids = await Promise.all([command, screen, stdout].map(pidsOf));

      const daemon = (await connection.info()).pid;
      process.kill(daemon, signal);
      await waitForEnd([daemon, ...pids.flat()]);
      // A daemon that is told to end may still report that it killed them.
      const endings = [command.result.then(getOrThrow).then(({ exitCode }) => exitCode), terminal.exited, piped.exited];
      for (const { value, reason } of await Promise.allSettled(endings)) {
        assert.ok(isConnectionLost(reason) || (value === 137 && signal !== "SIGKILL"), reason ?? `exit code ${value}`);
      }
      await waitFor(() => connection.state.status === "idle");
      assert.equal(await sh(env, "echo a new session"), "a new session\n");
    });
  }
});
