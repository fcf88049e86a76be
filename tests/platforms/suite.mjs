// What must hold on every host. It uses only the client, so the host may be any machine.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createEnvConformance } from "@earendil-works/pi-durable/testing";
import { openProcess, openTerminal } from "pi-env-web";
import { context, getOrThrow, waitFor } from "../support/index.mjs";

const assertions = { ...assert, partialDeepEqual: assert.partialDeepStrictEqual };
const CASE_LIMIT = { timeout: 120_000 };

export const ok = async (result) => getOrThrow(await result);

/** The code of a call that must fail. */
export async function codeOf(pending) {
  const result = await pending;
  assert.equal(result.ok, false, "the call fails");
  return result.error.code;
}

/** Runs a command that must start, and gives `{exitCode, stdout, stderr}`. */
export async function execute(env, command, options) {
  const texts = { stdout: "", stderr: "" };
  const onOutput = (text, _context, { stream }) => {
    texts[stream] += text;
  };
  return { ...(await ok(env.exec(command, { ...options, onOutput }, context))), ...texts };
}

/** Opens a terminal, or without `cols` a process, whose output gathers in `chunks`. */
export async function open(chain, options) {
  const chunks = [];
  const keep = (bytes) => void chunks.push(bytes);
  const opener = options.cols ? openTerminal : openProcess;
  const program = await opener(chain.connection, { cwd: chain.cwd, onData: keep, onStdout: keep, ...options });
  const bytes = () => Buffer.concat(chunks);
  const text = () => bytes().toString();
  const shows = (pattern) =>
    waitFor(
      () => text().match(pattern),
      () => `${pattern} in ${JSON.stringify(text())}`,
    );
  return { ...program, bytes, text, shows };
}

/** Pi Durable's cases. `options` are theirs, but for `only`, which picks among them, and `env`, for each env. */
export async function conformance(t, chain, { only = () => true, env: settings, ...options } = {}) {
  const withEnv = async (use) => {
    const env = await chain.newEnv(settings);
    await use(env).finally(() => env.cleanup(context));
  };
  const cases = createEnvConformance({ assertions, withEnv, listFiles: true, ...options }).filter(only);
  for (const { name, run } of cases) await t.test(name, CASE_LIMIT, run);
  return cases.length;
}

/** What Pi Durable's cases leave out, and each POSIX system does in its own way. */
export async function posixCases(t, chain) {
  const { env } = chain;
  const hasEnded = async (pid) => /^Z|^$/.test((await execute(env, `ps -o stat= -p ${pid}`)).stdout.trim());

  await t.test("a terminal has a size, a job in front and Ctrl-C", CASE_LIMIT, async () => {
    const terminal = await open(chain, { argv: ["sh", "-i"], cols: 91, rows: 17 });
    await terminal.write("stty size\n");
    await terminal.shows(/17 91/);
    await terminal.resize(120, 33);
    await terminal.write("stty size; sleep 600\n");
    await terminal.shows(/33 120/);
    await waitFor(async () => (await terminal.foreground())?.name === "sleep");
    await terminal.write("\x03");
    await waitFor(async () => (await terminal.foreground()) === undefined);
    await terminal.write("exit 5\n");
    assert.equal(await terminal.exited, 5);
  });

  await t.test("closing a terminal ends its jobs in the background", CASE_LIMIT, async () => {
    const terminal = await open(chain, { argv: ["sh", "-i"], cols: 80, rows: 24 });
    await terminal.write("nohup sleep 600 >/dev/null 2>&1 & echo job=$!.\n");
    const [, pid] = await terminal.shows(/job=(\d+)\./);
    assert.equal(await hasEnded(pid), false);
    await terminal.close();
    await waitFor(() => hasEnded(pid));
  });

  await t.test("a process passes bytes as they are", CASE_LIMIT, async () => {
    const [cat, bytes] = [await open(chain, { argv: ["cat"] }), randomBytes(3 << 20)];
    await Promise.all([cat.write(bytes), cat.closeStdin()]);
    assert.equal(await cat.exited, 0);
    assert.ok(cat.bytes().equals(bytes));
  });

  await t.test("a signal's death is 128 and its number, and a stop is no death", CASE_LIMIT, async () => {
    assert.equal((await execute(env, "kill -TERM $$")).exitCode, 143);
    const untilStopped = "until ps -o stat= -p $$ | grep -q T; do sleep 0.1; done";
    assert.equal((await execute(env, `(${untilStopped}; kill -CONT $$) & kill -STOP $$; exit 4`)).exitCode, 4);
  });

  await t.test("a script without #! runs, and a save keeps its mode", CASE_LIMIT, async () => {
    await execute(env, "echo 'echo old' > script && chmod +x script");
    assert.equal((await ok(env.saveFile("script", "echo new\n", undefined, context))).saved, true);
    assert.equal((await execute(env, ["./script"])).stdout, "new\n");
  });

  await t.test("a watcher of 600 folders is native and misses none", CASE_LIMIT, async () => {
    await execute(env, "mkdir tree && cd tree && mkdir $(seq 600)");
    const seen = new Set();
    const note = (change) => change.paths?.forEach((path) => void seen.add(path));
    const watcher = await ok(env.watch([{ path: "tree", recursive: true }], note, context));
    await execute(env, "for folder in tree/*; do : > $folder/file; done");
    await waitFor(() => [...seen].filter((path) => path.endsWith("/file")).length === 600);
    assert.equal(watcher.mode, "native");
    await watcher.stop(context);
  });
}
