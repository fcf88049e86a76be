// `pty` and `process`.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { waitFor } from "../support/wait.mjs";
import { MIB, startDaemon, waitForEnd } from "./wire.mjs";

const terminal = (more) => ({ op: "pty", cols: 80, rows: 24, ...more });

test("a terminal has job control, a size and a foreground", async (t) => {
  const daemon = startDaemon(t);
  const shell = await daemon.open(terminal({ argv: ["bash", "--norc", "-i"] }));
  const target = shell.id;
  const type = (text) => daemon.result({ op: "ptyWrite", target }, text);
  const front = async () => (await daemon.result({ op: "ptyForeground", target })).foreground;
  assert.deepEqual(await type("stty size\n"), {});
  await shell.waitForOutput("24 80");
  assert.deepEqual(await daemon.result({ op: "ptyResize", target, cols: 120, rows: 40 }), {});
  assert.equal(await daemon.code({ op: "ptyResize", target, cols: 0, rows: 40 }), "EINVAL");
  await type("stty size; sleep 600\n");
  await shell.waitForOutput("40 120");
  await waitFor(async () => (await front())?.name === "sleep");
  const stopped = (await front()).pid;
  await type("\x1a");
  await waitFor(async () => (await front()) === null);
  await type("sleep 601\n");
  await waitFor(async () => (await front())?.name === "sleep");
  const interrupted = (await front()).pid;
  await type("\x03");
  await waitForEnd([interrupted]);

  assert.equal(await daemon.code({ op: "processWrite", target }, "x"), "EBADF");
  shell.cancel();
  assert.equal((await shell.error()).code, "aborted");
  await waitForEnd([shell.pid, stopped]);
  assert.equal(await daemon.code({ op: "ptyWrite", target }, "x"), "EBADF");
  assert.ok(shell.events.every((event) => !("stream" in event)));
});

test("a terminal without argv runs a login shell", async (t) => {
  const daemon = startDaemon(t, { env: { SHELL: "/bin/bash" } });
  for (const [env, name] of [
    [{}, "-bash"],
    [{ SHELL: "/none" }, "-sh"],
  ]) {
    const shell = await daemon.open(terminal({ env }));
    await daemon.result({ op: "ptyWrite", target: shell.id }, 'echo "[$0]"; exit 4\n');
    assert.deepEqual(await shell.result(), { exitCode: 4 });
    assert.ok(shell.output().includes(`[${name}]`), shell.output());
  }
});

test("a large paste reaches a raw-mode program whole", async (t) => {
  const daemon = startDaemon(t);
  const pasted = randomBytes(MIB);
  const program = await daemon.open(
    terminal({ argv: ["sh", "-c", `stty raw -echo; echo ready; head -c ${MIB} >got`] }),
  );
  await program.waitForOutput("ready");
  for (let at = 0; at < MIB; at += 65_536)
    daemon.start({ op: "ptyWrite", target: program.id }, pasted.subarray(at, at + 65_536));
  assert.deepEqual(await program.result(), { exitCode: 0 });
  assert.ok(readFileSync(`${daemon.dir}/got`).equals(pasted));
});

test("all output of a terminal arrives before its result", async (t) => {
  const program = await startDaemon(t).open(terminal({ argv: ["head", "-c", "3000000", "/dev/zero"] }));
  await program.result();
  assert.equal(program.bytes().length, 3_000_000);
});

test("a process carries raw bytes both ways, and stdin closes behind earlier input", async (t) => {
  const daemon = startDaemon(t);
  const script = "cat; printf '\\377' >&2; until [ -e end ]; do sleep .01; done; exit 5";
  const program = await daemon.open({ op: "process", argv: ["sh", "-c", script] });
  const [target, bytes] = [program.id, randomBytes(3 * MIB)];
  daemon.start({ op: "processWrite", target }, bytes);
  daemon.start({ op: "processCloseStdin", target });
  daemon.start({ op: "processWrite", target }, "discarded");
  await waitFor(() => program.bytes("stderr").length > 0);
  assert.equal(await daemon.code({ op: "processWrite", target }, "late"), "EBADF");
  await daemon.result({ op: "write", path: `${daemon.dir}/end` });
  assert.deepEqual(await program.result(), { exitCode: 5 });
  assert.ok(program.bytes("stdout").equals(bytes));
  assert.deepEqual([...program.bytes("stderr")], [0xff]);
});

test("the exit of a process or a terminal kills what it left behind", async (t) => {
  const daemon = startDaemon(t);
  const argv = ["bash", "-c", "trap '' HUP; set -m; sleep 600 & echo left $!"];
  for (const request of [{ op: "process", argv }, terminal({ argv })]) {
    const program = await daemon.open(request);
    assert.deepEqual(await program.result(), { exitCode: 0 });
    await waitForEnd([program.output().match(/left (\d+)/)[1]]);
    assert.equal(await daemon.code({ ...request, cwd: "/", argv: ["/none"] }), "spawn_error");
  }
});
