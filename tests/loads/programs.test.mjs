// Terminals and processes, with `credit` and without, and the push-back that `credit` gives.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { describe, test } from "node:test";
import { openProcess, openTerminal } from "pi-env-web";
import { context, waitFor } from "../support/index.mjs";
import { Collector, DAEMONS, MIB, sh, standstill, times, useChain, waitForEnd } from "./host.mjs";

const [CTRL_C, CTRL_Z, ESCAPE] = ["\x03", "\x1a", "\x1b"];
const SHELL = ["bash", "--norc", "--noprofile", "-i"];
const SIZE = { cols: 160, rows: 24 };

/** Each runs a script whose input and output are raw bytes. */
const OPENERS = {
  terminal: ({ connection, env }, script, onData) =>
    openTerminal(connection, {
      cwd: env.cwd,
      argv: ["bash", "-c", `stty raw -echo -iexten; ${script}`],
      ...SIZE,
      onData,
    }),
  process: ({ connection, env }, script, onStdout) =>
    openProcess(connection, { cwd: env.cwd, argv: ["bash", "-c", script], onStdout }),
};

async function openShell({ connection, env }) {
  const screen = new Collector();
  const variables = { TERM: "xterm", PS1: "prompt> ", HISTFILE: "" };
  const terminal = await openTerminal(connection, {
    cwd: env.cwd,
    argv: SHELL,
    env: variables,
    ...SIZE,
    onData: screen.push,
  });
  await screen.sees(/prompt> /);
  /** Types, and waits for what follows. */
  const type = (keys, pattern) => {
    screen.clear();
    terminal.write(keys);
    return screen.sees(pattern);
  };
  return { terminal, screen, type };
}

for (const [daemon, features] of Object.entries(DAEMONS)) {
  describe(`programs on ${daemon}`, () => {
    const host = useChain({ features });

    test("a full-screen editor follows resize, Ctrl-C and Ctrl-Z, and foreground() names it", async () => {
      const { terminal, screen, type } = await openShell(host);
      assert.equal(await terminal.foreground(), undefined);
      await type("vim -u NONE -i NONE -N -n notes\r", /\[New/);
      const editor = await terminal.foreground();
      assert.match(editor.name, /^vim/);
      assert.notEqual(editor.pid, terminal.pid);

      await type(`ifirst €${ESCAPE}:set laststatus=2 statusline=%{&columns}x%{&lines}\r`, /160x24/);
      screen.clear();
      await terminal.resize(132, 50);
      await screen.sees(/132x50/);

      const loop = "call writefile([], 'looping') | while 1 | endwhile";
      terminal.write(`:try | ${loop} | catch /Interrupt/ | echo 'interrupts:' 0+1 | endtry\r`);
      await waitFor(() => fs.existsSync(host.at("looping")));
      await type(CTRL_C, /interrupts: 1/);
      assert.deepEqual(await terminal.foreground(), editor);

      await type(CTRL_Z, /Stopped.*prompt> /s);
      assert.equal(await terminal.foreground(), undefined);
      await type("fg\r", /first/);
      assert.deepEqual(await terminal.foreground(), editor);
      await type(`osecond${ESCAPE}:wq\r`, /prompt> /);
      assert.equal(fs.readFileSync(host.at("notes"), "utf8"), "first €\nsecond\n");

      terminal.write("exit 7\r");
      assert.equal(await terminal.exited, 7);
      await assert.rejects(terminal.foreground(), { code: "EBADF" });
    });

    test("Ctrl-C ends a flood, and closing kills every job of the terminal", async () => {
      const { terminal, type } = await openShell(host);
      await type("yes\r", /(y\r\n){1000}/);
      await type(CTRL_C, /prompt> /);
      const [, job] = await type("nohup sleep 600 & echo job $!.\r", /job (\d+)\./);
      await terminal.close();
      await assert.rejects(terminal.exited, { code: "aborted" });
      await waitForEnd([terminal.pid, job]);
      await terminal.write("after the end, a write does nothing");
    });

    test("1 MiB pasted into a slow raw-mode program arrives in order, while other calls work", async () => {
      const [screen, pasted] = [new Collector(), randomBytes(MIB)];
      const slowly = "for i in $(seq 16); do head -c 65536; sleep .02; done > got";
      const script = `echo ready; until [ -e go ]; do sleep .02; done; ${slowly}`;
      const terminal = await OPENERS.terminal(host, script, screen.push);
      await screen.sees(/ready/);
      terminal.write(pasted);
      await sh(host.env, "touch go");
      assert.equal(await terminal.exited, 0);
      assert.ok(pasted.equals(fs.readFileSync(host.at("got"))));
    });

    test("a process keeps raw bytes, their order and its streams apart", async () => {
      const [stdout, stderr] = [new Collector(), new Collector()];
      const argv = ["sh", "-c", "cat; printf '\\377\\0' >&2; exit 3"];
      const child = await openProcess(host.connection, {
        cwd: "~",
        argv,
        onStdout: stdout.push,
        onStderr: stderr.push,
      });
      const pieces = times(300, (index) => randomBytes(index % 100 === 50 ? 2 * MIB : index));
      for (const piece of pieces) child.write(piece);
      child.closeStdin();
      assert.equal(await child.exited, 3);
      assert.ok(stdout.bytes().equals(Buffer.concat(pieces)));
      assert.deepEqual(stderr.bytes(), Buffer.of(255, 0));
    });

    test("a program that cannot start rejects with the cause", async () => {
      const options = { cwd: "~", argv: ["true"], ...SIZE, onData() {}, onStdout() {} };
      for (const open of [openTerminal, openProcess]) {
        await assert.rejects(open(host.connection, { ...options, argv: ["/none"] }), { code: "spawn_error" });
        await assert.rejects(open(host.connection, { ...options, cwd: "/none" }), { code: "spawn_error" });
        await assert.rejects(open(host.connection, { ...options, argv: [] }), { code: "EINVAL" });
        await assert.rejects(open(host.connection, { ...options, signal: AbortSignal.abort() }), { code: "aborted" });
      }
      await assert.rejects(openTerminal(host.connection, { ...options, cols: 4097 }), { code: "EINVAL" });
    });

    for (const [kind, open] of Object.entries(OPENERS)) {
      test(`the end of a ${kind} takes its background jobs along`, async () => {
        const output = new Collector();
        const program = await open(host, "trap '' HUP; sleep 600 & echo $!", output.push);
        assert.equal(await program.exited, 0);
        await waitForEnd([Number((await output.sees(/\d+/))[0])]);
      });

      test(`a ${kind}'s callback that throws or rejects closes it`, async () => {
        const cause = new Error("from the callback");
        const throws = () => assert.fail(cause);
        for (const callback of [throws, () => Promise.reject(cause)]) {
          const program = await open(host, "exec yes", callback);
          await assert.rejects(program.exited, { code: "callback_error", cause });
          await waitForEnd([program.pid]);
        }
      });

      test(`a ${kind}'s slow callback is never overlapped, and gets everything before the exit`, async () => {
        const [output, bytes] = [new Collector(), randomBytes(MIB / 2)];
        fs.writeFileSync(host.at("f"), bytes);
        let busy = false;
        const program = await open(host, "cat f", async (chunk) => {
          assert.ok(!busy);
          busy = true;
          await host.env.exists("f", context);
          output.push(chunk);
          busy = false;
        });
        assert.equal(await program.exited, 0);
        assert.ok(output.bytes().equals(bytes));
      });
    }
  });
}

describe("with credit, push-back reaches the source", () => {
  const host = useChain({ features: "credit" });

  for (const [kind, open] of Object.entries(OPENERS)) {
    test(`500 MiB for a ${kind} that reads nothing make the writer wait`, async () => {
      const [output, piece] = [new Collector(), randomBytes(MIB)];
      const script = `echo ready; until [ -e go ]; do sleep .1; done; head -c ${6 * MIB} > got; echo read; sleep 600`;
      const program = await open(host, script, output.push);
      await output.sees(/ready/);
      let written = 0;
      const writer = (async () => {
        for (; written < 500; written++) await program.write(piece);
      })();
      assert.ok((await standstill(host.env, () => written)) <= 3, `${written} MiB were taken`);

      await sh(host.env, "touch go");
      await output.sees(/read\n/);
      assert.ok(fs.readFileSync(host.at("got")).equals(Buffer.concat(times(6, () => piece))));
      assert.ok((await standstill(host.env, () => written)) <= 9, `${written} MiB were taken`);
      await program.close();
      await writer;
    });

    test(`a held callback stops a ${kind}'s flood and no other call, and close() does not wait for it`, async () => {
      let [received, gate] = [0, Promise.withResolvers()];
      const program = await open(host, "exec cat /dev/zero", (bytes) => {
        received += bytes.length;
        return gate?.promise;
      });
      await waitFor(() => received > 0);
      const printed = () => Number(fs.readFileSync(`/proc/${program.pid}/io`, "utf8").match(/wchar: (\d+)/)[1]);
      assert.ok((await standstill(host.env, printed)) - received <= 5 * MIB);

      gate.resolve();
      gate = undefined;
      await waitFor(() => received > 8 * MIB);
      gate = Promise.withResolvers();
      assert.ok((await standstill(host.env, printed)) - received <= 5 * MIB);
      await program.close();
      await waitForEnd([program.pid]);
    });
  }
});
