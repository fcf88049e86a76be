// Windows' programs and terminals. These cases use only the client, and so run on a real host as they do under Wine.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { win32 } from "node:path";
import { context, waitFor, withAbortSignal } from "../../support/index.mjs";
import { codeOf, execute, ok, open } from "../suite.mjs";
import { alive, describeStart, installProbe, pidsIn } from "./probe.mjs";

const SIZE = { cols: 91, rows: 17 };

/** Starts the probe's tree as a command, and gives the ids of the three that stay, and the call. */
async function startTree(host, { signal, timeout } = {}) {
  let text = "";
  const onOutput = (more) => {
    text += more;
  };
  const call = host.env.exec(
    [host.probe, "tree"],
    { onOutput, timeout },
    withAbortSignal(signal ?? AbortSignal.any([]), context),
  );
  await waitFor(() => text.includes("ready"));
  const pids = await alive(host, pidsIn(text));
  assert.equal(pids.length, 3);
  return { pids, call };
}

const allEnd = (host, pids) => waitFor(async () => (await alive(host, pids)).length === 0, `the end of ${pids}`);

/** Each gets `{chain, probe, env}`, where `env` is in a fresh folder. */
export const PROGRAM_CASES = {
  async "arguments are quoted as libuv quotes them, and arrive whole"({ env }) {
    await installProbe(env, "probe.exe");
    const quoted = [
      ["", '""'],
      ["a\\b\\", "a\\b\\"],
      ["a b", '"a b"'],
      ["a\tb", '"a\tb"'],
      ['a"b', '"a\\"b"'],
      ['a\\\\"b', '"a\\\\\\\\\\"b"'],
      ["a b\\", '"a b\\\\"'],
      ["a\\ b", '"a\\ b"'],
      ["%PATH%&|<>^$x'é😀", "%PATH%&|<>^$x'é😀"],
    ];
    const argv = ["probe", ...quoted.map(([argument]) => argument)];
    const line = ["probe", ...quoted.map(([, spelling]) => spelling)].join(" ");
    assert.partialDeepStrictEqual(await describeStart(env, argv), { argv, line, cwd: env.cwd, stdin: "" });
    assert.equal(await codeOf(env.exec(["probe", "a\0b"], undefined, context)), "spawn_error");
  },

  async "a program is sought as libuv seeks it"({ env }) {
    const files = ["both.exe", "dual.com", "dual.exe", "bare", "odd.name", "v1.2.exe", "sub/deep.exe"];
    await installProbe(env, ...files, "bin/both.exe", "bin/far.exe", "a;b/far.exe", "a;b/quoted.exe", "bin/dir.exe");
    await ok(env.createDir("dir.exe", undefined, context));
    const options = { env: { path: `;missing;${env.cwd}\\bin;"${env.cwd}\\a;b";sub` }, inheritEnv: false };
    for (const [name, found] of [
      ["both", "both.exe"],
      ["dual", "dual.com"],
      ["dual.exe", "dual.exe"],
      ["odd.name", "odd.name"],
      ["v1.2", "v1.2.exe"],
      ["far", "bin\\far.exe"],
      ["quoted", "a;b\\quoted.exe"],
      ["deep", "sub\\deep.exe"],
      ["dir", "bin\\dir.exe"],
      ["sub/deep", "sub\\deep.exe"],
      [`${env.cwd.slice(0, 2)}both`, "both.exe"],
      [`${env.cwd.slice(2)}\\bin\\both`, "bin\\both.exe"],
    ]) {
      assert.equal(win32.normalize((await describeStart(env, [name], options)).program), `${env.cwd}\\${found}`, name);
    }
    for (const name of ["bare", ".\\far", "missing", "", "."]) {
      assert.equal(await codeOf(env.exec([name], options, context)), "spawn_error", name);
    }
  },

  async "a batch file is refused, however it is spelled"({ env }) {
    for (const name of ["run.bat", "run.cmd"]) await ok(env.writeFile(name, "@echo ran > ran", context));
    for (const name of ["run", "run.bat", "RUN.CMD", "run.bat.", "run.bat . ", ".\\run.cmd"]) {
      assert.equal(await codeOf(env.exec([name], undefined, context)), "spawn_error", name);
    }
    assert.equal(await ok(env.exists("ran", context)), false);
  },

  async "variables are merged without regard to case, and those that Windows needs are added"({ env, probe }) {
    const given = { zeta: "1", Twin: "second", TWIN: "first", _low: "é=😀", temp: "T:\\" };
    const own = (await describeStart(env, [probe], { env: given, inheritEnv: false })).env;
    const ours = own.filter((entry) => /^(zeta|twin|_low|temp)=/i.test(entry));
    assert.deepEqual(ours, ["temp=T:\\", "TWIN=first", "zeta=1", "_low=é=😀"]);
    const has = (entries, name) => entries.some((entry) => entry.toUpperCase().startsWith(`${name}=`));
    assert.deepEqual([has(own, "SYSTEMROOT"), has(own, "PATH"), has(own, "PATHEXT")], [true, true, false]);

    const inherited = (await describeStart(env, [probe], { env: { PATH: "Q:\\only" } })).env;
    assert.deepEqual(
      [has(inherited, "PATHEXT"), inherited.filter((entry) => /^path=/i.test(entry))],
      [true, ["PATH=Q:\\only"]],
    );
  },

  async "streams stay apart, and exit codes have 32 bits"({ env, probe }) {
    const ended = await execute(env, [probe, "exit", "0xC0000005"]);
    assert.deepEqual(ended, { exitCode: 0xc0000005, stdout: "outmore", stderr: "err" });
    // The number that also stands for a process that still runs.
    assert.equal((await execute(env, [probe, "exit", "259"])).exitCode, 259);
  },

  async "commands that start together each get all of their own output, and a spill file"({ env, probe }) {
    const counts = [1, 10, 100, 1000, 20_000, 0, 5, 50];
    const spill = { afterBytes: 1 << 20, afterLines: 10_000 };
    const results = await Promise.all(counts.map((count) => execute(env, [probe, "lines", `${count}`], { spill })));
    for (const [index, { stdout, spillPath }] of results.entries()) {
      assert.ok(stdout === Array.from({ length: counts[index] }, (_, line) => `line-${line}\n`).join(""));
      assert.equal(spillPath !== undefined, counts[index] > spill.afterLines);
      if (!spillPath) continue;
      assert.ok(stdout === (await ok(env.readTextFile(spillPath, context))));
      await ok(env.remove(win32.dirname(spillPath), { recursive: true }, context));
    }
  },

  async "an abort kills the whole tree, also a process whose parent has ended"(host) {
    const controller = new AbortController();
    const { pids, call } = await startTree(host, { signal: controller.signal });
    controller.abort();
    assert.equal(await codeOf(call), "aborted");
    await allEnd(host, pids);
  },

  async "cleanup kills the whole tree, and the command ends with 1"(host) {
    const { pids, call } = await startTree(host);
    await host.env.cleanup(context);
    assert.equal((await ok(call)).exitCode, 1);
    await allEnd(host, pids);
  },

  async "a timeout ends a command"({ env, probe }) {
    assert.equal(await codeOf(env.exec([probe, "sleep"], { timeout: 0.2 }, context)), "timeout");
  },

  async "a command may leave a server running, and a process may not"(host) {
    const [server] = pidsIn((await execute(host.env, [host.probe, "orphan"])).stdout);
    const process = await open(host.chain, { argv: [host.probe, "orphan"] });
    assert.equal(await process.exited, 0);
    assert.equal(pidsIn(process.text()).length, 1);
    await allEnd(host, pidsIn(process.text()));
    assert.deepEqual(await alive(host, [server]), [server]);
    await execute(host.env, [host.probe, "kill", `${server}`]);
  },

  async "a daemon that is terminated takes its programs along"(host) {
    const connection = host.chain.connect();
    const tree = await open({ ...host.chain, connection }, { argv: [host.probe, "tree"] });
    await tree.shows(/ready/);
    await execute(host.env, [host.probe, "kill", `${(await connection.info()).pid}`]);
    await assert.rejects(tree.exited, { lost: true });
    await allEnd(host, pidsIn(tree.text()));
  },

  async "a process passes bytes as they are, up to the end of its input"({ chain, probe }) {
    const [cat, bytes] = [await open(chain, { argv: [probe, "cat"] }), randomBytes((3 << 20) + 1)];
    await Promise.all([cat.write(""), cat.write(bytes), cat.closeStdin()]);
    assert.equal(await cat.exited, 0);
    assert.ok(cat.bytes().equals(bytes));
  },

  async "a process that reads nothing holds nothing up, and can be closed"(host) {
    const sleeper = await open(host.chain, { argv: [host.probe, "sleep"] });
    const written = sleeper.write(new Uint8Array(1 << 20));
    assert.deepEqual(await alive(host, [sleeper.pid]), [sleeper.pid]);
    await Promise.all([sleeper.close(), written]);
    await allEnd(host, [sleeper.pid]);
  },

  async "a terminal has its size, takes input, and shows its last words"({ chain, probe }) {
    const terminal = await open(chain, { argv: [probe, "console"], ...SIZE });
    await terminal.shows(/size=91x17\./);
    await terminal.write("q\r");
    assert.equal(await terminal.exited, 7);
    assert.match(terminal.text(), /goodbye\./);
  },

  async "a terminal names the job in front, and takes it along"(host) {
    await installProbe(host.env, "job.exe");
    const terminal = await open(host.chain, { cwd: host.env.cwd, argv: [host.probe, "console"], ...SIZE });
    await terminal.shows(/size=/);
    assert.equal(await terminal.foreground(), undefined);
    await terminal.write("j\r");
    const job = await waitFor(() => terminal.foreground());
    assert.equal(job.name, "job");
    await terminal.close();
    await allEnd(host, [terminal.pid, job.pid]);
  },

  async "Ctrl-C ends a terminal's program"({ chain, probe }) {
    const terminal = await open(chain, { argv: [probe, "console"], ...SIZE });
    await terminal.shows(/size=/);
    await terminal.write("\x03");
    await terminal.exited;
    assert.doesNotMatch(terminal.text(), /goodbye/);
  },

  async "a terminal that names no program and has no SHELL runs cmd.exe"({ chain }) {
    const terminal = await open(chain, { env: { SHELL: "" }, ...SIZE });
    // In the title that the console sets.
    await terminal.shows(/cmd\.exe/i);
    await terminal.close();
  },
};

/** What Wine 8 cannot do. */
export const REAL_WINDOWS_CASES = {
  async "a shell in a terminal reads and writes its standard streams"({ chain }) {
    const terminal = await open(chain, { argv: ["cmd"], ...SIZE });
    await terminal.write("set /a 6*7070\r");
    await terminal.shows(/42420/);
    await terminal.write("exit 5\r");
    assert.equal(await terminal.exited, 5);
  },

  async "a terminal can be resized"({ chain, probe }) {
    const terminal = await open(chain, { argv: [probe, "console"], ...SIZE });
    await terminal.resize(120, 33);
    await waitFor(() => terminal.write("\r").then(() => terminal.text().includes("size=120x33.")), undefined, {
      intervalMs: 200,
    });
    await terminal.close();
  },

  async "a junction is a link, and removing it leaves its target"({ env }) {
    await ok(env.writeFile("target/file", "x", context));
    assert.equal((await execute(env, ["cmd", "/c", "mklink", "/J", "link", "target"])).exitCode, 0);
    assert.equal((await ok(env.fileInfo("link", context))).kind, "symlink");
    assert.equal(await ok(env.canonicalPath("link/file", context)), `${env.cwd}\\target\\file`);
    await ok(env.remove("link", { recursive: true }, context));
    assert.deepEqual(
      [await ok(env.exists("link", context)), await ok(env.exists("target/file", context))],
      [false, true],
    );
  },

  async "a save replaces a file that is open, and keeps its access list"({ env }) {
    await ok(env.writeFile("file", "old", context));
    await execute(env, ["icacls", "file", "/inheritance:r", "/grant", "*S-1-5-11:F"]);
    const [before, reader] = [
      await execute(env, ["icacls", "file"]),
      await ok(env.openBinaryReader("file", undefined, context)),
    ];
    assert.equal((await ok(env.saveFile("file", "new", undefined, context))).saved, true);
    await reader.close(context);
    assert.deepEqual(await execute(env, ["icacls", "file"]), before);
  },
};
