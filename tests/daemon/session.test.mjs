// Start-up, frames, bad requests and the ways in which a daemon ends.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { describe, test } from "node:test";
import { DAEMON } from "../support/paths.mjs";
import { waitFor } from "../support/wait.mjs";
import { CANCEL, frame, MIB, PING, REQUEST, startDaemon, TOKEN, waitForEnd } from "./wire.mjs";

const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");

/** Starts a command with a grandchild and a job in a group of its own, and gives the ids of all. */
async function startFamily(daemon) {
  const call = daemon.exec("(sleep 600 & echo $!; wait) & set -m; sleep 600 & echo $! $$; wait");
  return waitFor(() => {
    const pids = call.output().match(/\d+(?=\s)/g);
    return pids?.length === 3 && pids;
  });
}

describe("a session", { concurrency: true }, () => {
  test("the command line gives the version or the usage", () => {
    assert.match(spawnSync(DAEMON, ["--version"], { encoding: "utf8" }).stdout, /^pi-env \d+\.\d+\.\d+\n$/);
    for (const args of [[], ["serve"], ["serve", "--token"], ["--token", "ab"]]) {
      const { status, stdout, stderr } = spawnSync(DAEMON, args, { encoding: "utf8" });
      assert.deepEqual([status, stdout, stderr], [2, "", "usage: pi-env serve --token <hex>\n"]);
    }
  });

  test("what is queued is written when stdin ends", () => {
    const input = Buffer.concat([hex("00000024 01 00000007 0000001b"), Buffer.from('{"op":"hello","protocol":1}')]);
    const { status, stdout } = spawnSync(DAEMON, ["serve", "--other", "--token", "xyz", "more"], { input });
    assert.equal(status, 0);
    assert.equal(stdout.toString("utf8", 0, 11), "PI-ENV xyz\n");
    assert.equal(stdout.readUInt32BE(11), stdout.length - 15);
    assert.equal(stdout.toString("hex", 15, 20), "0200000007");
    assert.equal(JSON.parse(stdout.toString("utf8", 24)).protocol, 1);
  });

  test("hello describes the host", async (t) => {
    const daemon = startDaemon(t, { env: { HOME: "/home/x", TMPDIR: "", TMP: "/scratch/" } });
    const { version, features, ...hello } = await daemon.result({ op: "hello", protocol: 1 });
    assert.equal(daemon.syncLine, `PI-ENV ${TOKEN}\n`);
    assert.deepEqual(hello, {
      protocol: 1,
      pid: daemon.child.pid,
      os: "linux",
      arch: { x64: "x86_64", arm64: "aarch64" }[process.arch],
      home: "/home/x",
      tmpdir: "/scratch",
      separator: "/",
      cwd: daemon.dir,
      driveCwds: {},
    });
    assert.equal(typeof version, "string");
    assert.deepEqual(features.slice(0, 2), ["listFiles", "process"]);
  });

  test("a bad request is EINVAL, and the session goes on", async (t) => {
    const daemon = startDaemon(t);
    const program = { cwd: "/", argv: ["true"] };
    const bad = [
      "",
      "{",
      "[]",
      '["lstat","/"]',
      "null",
      `{"op":"lstat","path":${"[".repeat(100_000)}`,
      { op: "nothing" },
      { op: 1, path: "/" },
      { op: "listTerminals" },
      { op: "lstat" },
      { op: "lstat", path: 5 },
      ...[-1, 1.5, 2 ** 63, 1e30, "5", null].map((size) => ({ op: "truncate", path: "/nothing", size })),
      { op: "pread", handle: -1, length: 1 },
      { op: "readdir", handle: 1 },
      { op: "listFiles", path: "/", maxEntries: "many" },
      { op: "listFiles", path: "/", exclude: [1] },
      { op: "watch", targets: [{}] },
      { op: "exec", command: "true" },
      { op: "exec", cwd: "/" },
      { op: "exec", ...program, timeoutMs: -1 },
      ...[0, 4097, -1, "80"].map((cols) => ({ op: "pty", ...program, cols, rows: 24 })),
      { op: "pty", cwd: "/", cols: 80, rows: 24, argv: [] },
      { op: "process", cwd: "/" },
      { op: "process", cwd: "/", argv: ["echo", 1] },
    ];
    for (const request of bad) assert.equal(await daemon.code(request), "EINVAL", JSON.stringify(request).slice(0, 99));
    const mistypedOptions = { op: "exec", ...program, env: 3, inheritEnv: "x", timeoutMs: "x", window: {}, extra: 1 };
    assert.deepEqual(await daemon.result(mistypedOptions), { exitCode: 0 });
  });

  test("unknown frames and ids are ignored, and a frame may arrive byte by byte", async (t) => {
    const daemon = startDaemon(t);
    daemon.send(Buffer.concat([frame(99, 1, "?"), frame(CANCEL, 77, ""), frame(2, 5, {}), frame(PING, 0, "")]));
    for (const byte of frame(REQUEST, 0xffff_ffff, { op: "lstat", path: "/" })) daemon.send(Buffer.of(byte));
    await waitFor(() => daemon.log.some(({ type }) => type !== PING));
    const answers = daemon.log.filter(({ type }) => type !== PING);
    assert.deepEqual(
      answers.map(({ type, id }) => [type, id]),
      [[2, 0xffff_ffff]],
    );
  });

  test("a path or a command that fills a frame fails alone", async (t) => {
    const daemon = startDaemon(t);
    const huge = "x".repeat(16 * MIB - 80);
    assert.equal(await daemon.code({ op: "lstat", path: `/${huge}` }), "ENAMETOOLONG");
    assert.equal(await daemon.code({ op: "exec", cwd: "/", command: huge }), "spawn_error");
    assert.equal(await daemon.code({ op: "exec", cwd: "/", argv: [huge] }), "spawn_error");
    const search = { op: "exec", cwd: "/", argv: ["x".repeat(250)], env: { PATH: ":".repeat(15 * MIB) } };
    assert.equal(await daemon.code(search), "spawn_error");
    const watch = daemon.start({ op: "watch", targets: [{ path: "/x".repeat(MIB) }] });
    await waitFor(() => watch.events[0]?.kind === "ready");
    assert.equal((await daemon.result({ op: "lstat", path: "/" })).kind, "directory");
  });

  test("a small reply overtakes bulk output that is waiting", async (t) => {
    const daemon = startDaemon(t);
    daemon.child.stdout.pause();
    const flood = daemon.exec(`head -c ${3 * MIB} /dev/zero; touch flooded`);
    await waitFor(() => readdirSync(daemon.dir).includes("flooded"));
    const small = daemon.start({ op: "hello", protocol: 1 });
    daemon.start({ op: "mkdir", path: `${daemon.dir}/asked` });
    await waitFor(() => readdirSync(daemon.dir).includes("asked"));
    daemon.child.stdout.resume();
    await flood.result();
    assert.equal(flood.bytes().length, 3 * MIB);
    const order = daemon.log.map(({ id }) => id);
    assert.ok(order.includes(small.id) && order.indexOf(small.id) < order.lastIndexOf(flood.id) - 10);
  });

  const endings = {
    "the end of stdin": [0, (daemon) => daemon.child.stdin.end()],
    "a length below 9": [1, (daemon) => daemon.send(hex("00000008 06 00000000 000000"))],
    "a length above 16 MiB": [1, (daemon) => daemon.send(hex("01000001"))],
    "JSON that overruns its frame": [1, (daemon) => daemon.send(hex("0000000b 06 00000000 00000003 7b7d"))],
    "the end of stdin inside a frame": [1, (daemon) => daemon.child.stdin.end(hex("0000000b 06 0000"))],
    SIGHUP: [129, (daemon) => daemon.child.kill("SIGHUP")],
    SIGINT: [130, (daemon) => daemon.child.kill("SIGINT")],
    SIGTERM: [143, (daemon) => daemon.child.kill("SIGTERM")],
    SIGKILL: ["SIGKILL", (daemon) => daemon.child.kill("SIGKILL")],
  };
  for (const [cause, [status, end]] of Object.entries(endings)) {
    test(`${cause} ends the daemon with ${status}, and all that its programs started`, async (t) => {
      const daemon = startDaemon(t);
      const terminal = await daemon.open({
        op: "pty",
        cols: 80,
        rows: 24,
        argv: ["sh", "-c", "trap '' HUP; sleep 600"],
      });
      const pids = await startFamily(daemon);
      end(daemon);
      assert.equal(await daemon.exited, status);
      await waitForEnd([terminal.pid, ...pids]);
    });
  }

  test("it pings, and gives up on a silent client but not on one that sends part of a frame", async (t) => {
    const slow = startDaemon(t, { pings: false });
    await slow.result({ op: "hello", protocol: 1 });
    const request = frame(REQUEST, 500, { op: "hello", protocol: 1 }, Buffer.alloc(1000));
    let sent = 0;
    const trickle = setInterval(() => slow.send(request.subarray(sent, ++sent)), 1000);
    t.after(() => clearInterval(trickle));

    const silent = startDaemon(t, { pings: false });
    const pids = await startFamily(silent);
    assert.equal(await silent.exited, 0);
    await waitForEnd(pids);
    const pings = silent.log.filter(({ type }) => type === PING);
    assert.ok(pings.length >= 5);
    assert.deepEqual(hex(pings[0].hex), hex("0000000b 06 00000000 00000002 7b7d"));

    clearInterval(trickle);
    slow.send(request.subarray(sent));
    await waitFor(() => slow.log.some(({ id }) => id === 500));
  });
});
