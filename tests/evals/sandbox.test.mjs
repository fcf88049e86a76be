// What an agent's tools can reach in each kind of arm, and that the proof notices when they reach more.
import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { context, getOrThrow, ROOT, waitFor, withAbortSignal } from "../support/index.mjs";
import { openLocal } from "./arms/local.ts";
import { openRemote } from "./arms/remote.ts";
import { proveIsolation } from "./sandbox/proof.ts";
import { createSandbox } from "./sandbox/sandbox.ts";
import { createStage } from "./sandbox/stage.ts";

process.env.PRETEND_API_KEY = "key-of-the-runner";
let stage;

before(async () => {
  stage = await createStage();
});
after(() => stage?.[Symbol.dispose]());

async function open(t, openArm, mounts = [], files = {}) {
  const sandbox = createSandbox(stage, mounts, files);
  const arm = await openArm(sandbox);
  t.after(async () => {
    await arm[Symbol.asyncDispose]();
    await sandbox[Symbol.asyncDispose]();
  });
  const shell = async (command) => {
    let output = "";
    getOrThrow(await arm.env.exec(command, { onOutput: (text) => (output += text) }, context));
    return output;
  };
  return { sandbox, arm, env: arm.env, shell };
}

for (const [name, openArm] of Object.entries({ local: openLocal, remote: openRemote })) {
  test(`${name}: tools have a fresh home, no privilege, no network, no key and no checkout`, async (t) => {
    const { sandbox, env, shell } = await open(t, openArm, [], { "a b/c": "fixture" });
    await proveIsolation(env, sandbox, stage);
    assert.equal(await shell("id -un; pwd; ls ~; cat a*/c"), "agent\n/home/agent/project\nproject\nfixture");
    await shell("touch made");
    assert.notEqual(statSync(join(sandbox.home, "project/made")).uid, 0);
    assert.equal(await shell("grep -o '^ *[a-z0-9]*:' /proc/net/dev | tr -d ' '"), "lo:\n");
    const variables = await shell("env; cat /proc/[0-9]*/environ");
    assert.match(variables, /USER=agent/);
    assert.doesNotMatch(variables, /key-of-the-runner/);
    assert.equal((await env.readTextFile(join(ROOT, "package.json"), context)).error.code, "not_found");
    assert.equal((await env.writeFile("/opt/runtime/file", "", context)).ok, false);
  });

  test(`${name}: what an agent leaves running ends with its arm`, async (t) => {
    const { sandbox, arm, shell } = await open(t, openArm);
    await shell("setsid flock lock sh -c 'touch held; sleep 600' >/dev/null 2>&1 & until test -e held; do :; done");
    const isFree = async () => (await sandbox.run("flock -n lock true")).code === 0;
    assert.equal(await isFree(), false);
    await arm[Symbol.asyncDispose]();
    await waitFor(isFree);
  });

  test(`${name}: the proof refuses a copy of a judge`, async (t) => {
    const { sandbox, env } = await open(t, openArm, [], { "notes.txt": readFileSync(stage.judges[0].path, "utf8") });
    await assert.rejects(proveIsolation(env, sandbox, stage), /can read \/home\/agent\/project\/notes.txt, a copy of/);
  });
}

test("the proof refuses docs in a control arm, no docs in a treatment, and a judge's own path", async (t) => {
  const { sandbox, env } = await open(t, openLocal, ["product", "docs", "source"]);
  await proveIsolation(env, sandbox, stage);
  await assert.rejects(proveIsolation(env, { ...sandbox, mounts: ["product"] }, stage), /a copy of .*docs/);
  const judges = [{ path: "/usr/bin/env", size: 1, digest: "none" }];
  await assert.rejects(proveIsolation(env, sandbox, { ...stage, judges }), /it can read \/usr\/bin\/env$/);

  const control = await open(t, openLocal, ["product"]);
  await proveIsolation(control.env, control.sandbox, stage);
  const treatment = { ...control.sandbox, mounts: ["docs"] };
  await assert.rejects(proveIsolation(control.env, treatment, stage), /should have the docs/);
});

test("the proof is not satisfied by an env that can read nothing", async (t) => {
  const { sandbox, env } = await open(t, openLocal);
  const blind = { ...env, readBinaryFile: async () => ({ ok: false }) };
  await assert.rejects(proveIsolation(blind, sandbox, stage), /cannot find a file that is there/);
});

test("the local arm's pipe carries readers, errors and aborts, and its end fails calls", async (t) => {
  const { arm, env } = await open(t, openLocal, [], { file: "one\ntwo\n" });
  const reader = getOrThrow(await env.openBinaryReader("file", undefined, context));
  assert.equal(new TextDecoder().decode(getOrThrow(await reader.read(4, 3, context))), "two");
  await reader.close(context);
  const { error } = await env.fileInfo("absent", context);
  assert.deepEqual([error.name, error.code, error.path], ["FileError", "not_found", "/home/agent/project/absent"]);

  const controller = new AbortController();
  const options = { onOutput: () => controller.abort() };
  const aborted = await env.exec("echo; sleep 600", options, withAbortSignal(controller.signal, context));
  assert.deepEqual([aborted.error.name, aborted.error.code], ["ExecutionError", "aborted"]);

  const pending = env.exec("sleep 600", undefined, context);
  await arm[Symbol.asyncDispose]();
  for (const result of [await pending, await env.exists(".", context)]) assert.match(result.error.message, /has ended/);
});
