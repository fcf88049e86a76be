// Commands: how they start and end, and what becomes of their output.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BACKGROUND_CONTEXT } from "@earendil-works/chord/context";
import { NodeExecutionEnv } from "@earendil-works/pi-durable/env/node";
import { waitFor } from "../support/wait.mjs";
import { isRunning, MIB, startDaemon, waitForEnd } from "./wire.mjs";

test("a command's output and ending are those under Node", async (t) => {
  const daemon = startDaemon(t);
  const cwd = daemon.dir;
  fs.writeFileSync(join(cwd, "script"), 'echo "no shebang $1"', { mode: 0o755 });
  fs.writeFileSync(join(cwd, "plain"), "echo never");
  const cases = [
    ["echo out; echo err >&2; exit 3"],
    ["pwd; cat; echo $0"],
    ["kill -TERM $$"],
    ["kill -35 $$"],
    ["echo x >/dev/stderr"],
    [
      "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd | grep -xE '..?'; [ $(cut -d' ' -f6 /proc/$$/stat) = $$ ]",
    ],
    [String.raw`printf '\357\273\277a\357\273\277\377\342\202'; printf '\357\273' >&2`],
    [String.raw`printf '\342\202'; printf '\342' >&2; sleep .2; printf '\254'; printf '\202\254' >&2`],
    [["env"], { env: { B: "1", A: "x=y" }, inheritEnv: false }],
    [["script", "a b"], { env: { PATH: `/none:${cwd}` } }],
    [["script"], { env: { PATH: "" } }],
    [["./script"]],
    [["./plain"]],
    [["true"], { env: { PATH: "/none" } }],
    [[]],
    [[""]],
    ["echo \0"],
    ["true", { cwd: join(cwd, "none") }],
    ["true", { cwd: join(cwd, "plain") }],
    ["echo $0", { shellPath: "/bin/sh" }],
    ["echo $0", { shellPath: "" }],
    ["true", { shellPath: "/none", cwd: "/none" }],
  ];
  for (const [command, { shellPath, ...options } = {}] of cases) {
    const expected = { stdout: "", stderr: "" };
    const onOutput = (text, _context, { stream }) => {
      expected[stream] += text;
    };
    const result = await new NodeExecutionEnv({ cwd, shellPath }).exec(
      command,
      { ...options, onOutput },
      BACKGROUND_CONTEXT,
    );
    const call = daemon.start({
      op: "exec",
      [Array.isArray(command) ? "argv" : "command"]: command,
      cwd,
      shellPath,
      ...options,
    });
    const { json } = await call.reply;
    assert.deepEqual(
      { stdout: call.output("stdout"), stderr: call.output("stderr"), end: json.exitCode ?? json.code },
      { ...expected, end: result.ok ? result.value.exitCode : result.error.code },
      JSON.stringify(command),
    );
    for (const { kind, payload } of call.events) {
      assert.ok(kind === "output" && payload.length > 0 && Buffer.from(`${payload}`).equals(payload));
    }
  }
});

test("what a command leaves in the background lives on, and does not hold up the result", async (t) => {
  const daemon = startDaemon(t);
  const call = daemon.exec("sleep 600 & echo $!");
  assert.deepEqual(await call.result(), { exitCode: 0 });
  const pid = Number(call.output());
  t.after(() => process.kill(pid, "SIGKILL"));
  daemon.child.stdin.end();
  await daemon.exited;
  assert.ok(isRunning(pid));
});

test("a timeout, a cancel and a kill each end the whole session of a command", async (t) => {
  const daemon = startDaemon(t);
  const command = "set -m; sleep 600 & echo $! $$; sleep 600";
  const [timed, aborted, killed] = [{ timeoutMs: 3000.5 }, {}, {}].map((more) => daemon.exec(command, more));
  const pids = await Promise.all([timed, aborted, killed].map((call) => call.waitForOutput(/(\d+) (\d+)\n/)));
  aborted.cancel();
  killed.cancel({ mode: "kill" });
  assert.equal((await aborted.error()).code, "aborted");
  assert.deepEqual(await killed.result(), { exitCode: 137 });
  assert.equal((await timed.error()).code, "timeout");
  await waitForEnd(pids.flatMap((match) => match.slice(1)));
});

test("a cancel right behind its request finds it", async (t) => {
  const daemon = startDaemon(t);
  for (let round = 0; round < 20; round++) {
    const [aborted, killed] = [{}, { mode: "kill" }].map((how) => {
      const call = daemon.exec("sleep 600");
      call.cancel(how);
      return call;
    });
    assert.equal((await aborted.error()).code, "aborted");
    assert.deepEqual(await killed.result(), { exitCode: 137 });
  }
});

test("a cancel ends a command although a process that escaped keeps writing", async (t) => {
  const daemon = startDaemon(t);
  const call = daemon.exec("setsid sh -c 'while echo $$; do sleep .01; done' & sleep 600");
  const [pid] = await call.waitForOutput(/\d+(?=\n)/);
  call.cancel();
  assert.equal((await call.error()).code, "aborted");
  await waitForEnd([pid]);
});

test("output is spilled only above a threshold, and then from its first byte", async (t) => {
  const daemon = startDaemon(t);
  const spilled = async (command, afterBytes, afterLines) => {
    const { spillPath } = await daemon.exec(command, { spill: { afterBytes, afterLines } }).result();
    return spillPath && fs.readFileSync(spillPath, "latin1");
  };
  assert.equal(await spilled("printf 'a\\nb\\n'", 4, 2), undefined);
  assert.equal(await spilled(`head -c ${3 * MIB} /dev/zero`, 3 * MIB, 2), undefined);
  assert.deepEqual(fs.readdirSync(daemon.dir), []);
  assert.equal(await spilled("printf 'a\\nb\\n'", 3, 2), "a\nb\n");
  assert.equal(await spilled("printf 'a\\n'; sleep .1; printf 'b\\n\\377'", 99, 2), "a\nb\n\xff");
  assert.equal((await spilled(`head -c ${3 * MIB} /dev/zero`, 3 * MIB - 1, 2)).length, 3 * MIB);

  const call = daemon.exec("echo long enough; sleep 600", { spill: { afterBytes: 1, afterLines: 1 } });
  await call.waitForOutput("enough");
  call.cancel();
  const { code, spillPath } = await call.error();
  const uuid = "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}";
  assert.match(spillPath, new RegExp(`^${daemon.dir}/tmp-[A-Za-z0-9]{6}/pi-output-${uuid}\\.log$`));
  assert.deepEqual([code, fs.readFileSync(spillPath, "utf8")], ["aborted", "long enough\n"]);
});

test("a window skips what the caller would drop, and accounts for it", async (t) => {
  const daemon = startDaemon(t);
  const window = { maxBytes: 1000, maxLines: 10, minIntervalMs: 20, bytesPerSecond: 1e6 };
  const call = daemon.exec("seq 500000", { window, spill: { afterBytes: 1000, afterLines: 10 } });
  const whole = fs.readFileSync((await call.result()).spillPath, "utf8");
  assert.equal(whole, `${Array.from({ length: 500_000 }, (_, index) => index + 1).join("\n")}\n`);
  let at = 0;
  for (const { skipped, payload } of call.events) {
    if (skipped) {
      const gone = whole.slice(at, at + skipped.bytes);
      const newlines = gone.split("\n").length - 1;
      assert.deepEqual(skipped, { bytes: gone.length, newlines, endsWithNewline: gone.endsWith("\n") });
      assert.ok(`${payload}`.split("\n").length > 11);
      at += skipped.bytes;
    }
    assert.equal(`${payload}`, whole.slice(at, at + payload.length));
    at += payload.length;
  }
  assert.equal(at, whole.length);
  assert.ok(call.bytes().length < whole.length / 10);
});

test("a window's pause holds output back until the end, and never the program", async (t) => {
  const daemon = startDaemon(t);
  const window = { maxBytes: 1000, maxLines: 10, minIntervalMs: 1e12, bytesPerSecond: 1 };
  const step = (name) => `until [ -e ${name} ]; do sleep .01; done`;
  const call = daemon.exec(`echo a; ${step("go")}; echo b; sleep .05; echo c; touch done; ${step("end")}`, { window });
  await call.waitForOutput("a");
  fs.writeFileSync(join(daemon.dir, "go"), "");
  await waitFor(() => fs.existsSync(join(daemon.dir, "done")));
  await daemon.result({ op: "write", path: join(daemon.dir, "end") });
  await call.result();
  assert.deepEqual(
    call.events.map(({ payload }) => `${payload}`),
    ["a\n", "b\nc\n"],
  );
});

test("a window wider than a frame delivers everything", async (t) => {
  const window = { maxBytes: 2 ** 50, maxLines: 2 ** 50, minIntervalMs: 1e9, bytesPerSecond: 1 };
  const call = startDaemon(t).exec(`head -c ${40 * MIB} /dev/zero`, { window });
  await call.result();
  assert.equal(call.bytes().length, 40 * MIB);
});
