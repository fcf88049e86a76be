// The Windows daemon under Wine, through the real relay and client.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { context, ROOT, waitFor } from "../support/index.mjs";
import { codeOf, conformance, execute, ok } from "./suite.mjs";
import { FILE_CASES, PROGRAM_CASES, runCases } from "./windows/index.mjs";
import { describeStart, installProbe } from "./windows/probe.mjs";
import { observe, PROBES } from "./windows/steps.mjs";
import { startWine } from "./windows/wine.mjs";

const wine = await startWine();
after(() => wine.stop());
const chain = await wine.chain();

test("Durable's cases that need no POSIX shell", async (t) => {
  const options = { symlinks: false, only: ({ name }) => !/exec/.test(name), env: { watch: { pollIntervalMs: 50 } } };
  assert.equal(await conformance(t, chain, options), 20);
});

test("files", (t) => runCases(t, chain, FILE_CASES));
test("programs", (t) => runCases(t, chain, PROGRAM_CASES));

test("each step gives what it gives in Node for Windows", async (t) => {
  const [ours, theirs] = [await chain.newEnv(), await chain.newEnv()];
  for (const env of [ours, theirs]) await installProbe(env, ...PROBES);
  const node = join(ROOT, ".tools/conda/node.exe/node.exe");
  const reference = await execute(theirs, [`Z:${node}`, `Z:${join(import.meta.dirname, "windows/reference.mjs")}`]);
  assert.equal(reference.exitCode, 0, reference.stderr);
  const [expected, actual] = [JSON.parse(reference.stdout), await observe(ours)];
  assert.deepEqual(Object.keys(actual), Object.keys(expected));
  for (const step in expected) await t.test(step, () => assert.deepEqual(actual[step], expected[step]));
});

test("a watcher that asks to be native says that it polls", async () => {
  const [env, changes] = [await chain.newEnv({ watch: { mode: "native", pollIntervalMs: 50 } }), []];
  const watcher = await ok(env.watch([{ path: "file" }], (change) => changes.push(change), context));
  await ok(env.writeFile("file", "x", context));
  await waitFor(() => changes.some(({ paths }) => paths?.includes(`${env.cwd}\\file`)));
  assert.equal(watcher.mode, "polling");
  await watcher.stop(context);
});

test("a path on another drive is relative to that drive's working directory", async () => {
  const { env, connection } = await wine.chain({ afterCmd: "cd /d C:\\windows" });
  assert.equal((await connection.info()).driveCwds["C:"], "C:\\windows");
  assert.equal(await ok(env.absolutePath("C:notes", context)), "C:\\windows\\notes");
});

// Each bash.exe here is the probe, which tells where it is and what it was given.
test("a string command goes to the bash that Node would choose", async (t) => {
  const tools = await chain.folder();
  const { env } = await wine.chain({ variables: { WINEPATH: `${tools}\\early;${tools}\\Git\\cmd` } });
  const removeInstalled = () => {
    for (const path of ["Program Files/Git", "Program Files (x86)/Git", "windows/system32/bash.exe"]) {
      rmSync(join(wine.driveC, path), { recursive: true, force: true });
    }
  };
  removeInstalled();
  t.after(removeInstalled);
  const command = 'echo "$HOME" é \\';
  const isChosen = async (program, through = env) =>
    assert.partialDeepStrictEqual(await describeStart(through, command), { program, argv: [program, "-c", command] });

  const missing = (await env.exec(command, undefined, context)).error;
  assert.equal(missing.code, "shell_unavailable");
  assert.match(missing.message, /Install Git for Windows.*C:\\Program Files\\Git\\bin\\bash\.exe/);

  // From the last choice to the first, each of which outranks those before.
  await isChosen(await installProbe(env, `${tools}\\early\\bash.exe`));
  const git = await installProbe(env, `${tools}\\Git\\cmd\\git.exe`, `${tools}\\Git\\bin\\bash.exe`);
  await isChosen(`${tools}\\early\\bash.exe`);
  await ok(env.writeFile(`${git}.answer`, `${tools.replaceAll("\\", "/")}/Git/usr/bin/sh.exe\n`, context));
  await isChosen(`${tools}\\Git\\bin\\bash.exe`);
  await isChosen(await installProbe(env, "C:\\Program Files (x86)\\Git\\bin\\bash.exe"));
  await isChosen(await installProbe(env, "C:\\Program Files\\Git\\bin\\bash.exe"));
  const shellPath = await installProbe(env, `${tools}\\own shell.exe`);
  await isChosen(shellPath, await chain.newEnv({ shellPath }));
  const absent = await chain.newEnv({ shellPath: `${tools}\\absent.exe` });
  assert.equal(await codeOf(absent.exec(command, undefined, context)), "shell_unavailable");

  await t.test("WSL's launcher gets the command on stdin", async () => {
    await installProbe(env, "C:\\windows\\system32\\bash.exe");
    const [launcher, stdin] = ["C:/Windows/System32/BASH.exe", command.repeat(20_000)];
    const start = await describeStart(await chain.newEnv({ shellPath: launcher }), stdin);
    assert.deepEqual(start.argv, [launcher, "-s"]);
    assert.ok(start.stdin === stdin);
  });
});
