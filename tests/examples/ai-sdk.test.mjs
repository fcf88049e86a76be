// examples/ai-sdk with the real AI SDK, against a real relay and daemon. The model is scripted.
import assert from "node:assert/strict";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { ask } from "../../examples/ai-sdk/src/agent.ts";
import { remoteSandbox } from "../../examples/ai-sdk/src/sandbox.ts";
import { isAlive, output, startChain, waitFor } from "../support/index.mjs";
import { startScriptedModel } from "../support/scripted-model.mjs";

let chain;
let sandbox;
before(async () => {
  chain = await startChain({ target: "local", proxy: true });
  sandbox = remoteSandbox(chain.connection, chain.cwd);
});
after(() => chain.stop());

test("an agent of the AI SDK runs its command on the host, and gets the output", async (t) => {
  const shell = { toolCalls: [{ name: "shell", arguments: { command: "echo $((6 * 7)) | tee answer" } }] };
  const server = await startScriptedModel([shell, ({ messages }) => ({ text: messages.at(-1).content })]);
  t.after(() => server.close());
  const model = createOpenAICompatible({ name: "scripted", baseURL: server.url })(server.model);
  const answer = JSON.parse(await ask(model, chain.connection, chain.cwd, "Go"));
  assert.deepEqual([answer.stdout, readFileSync(join(chain.cwd, "answer"), "utf8")], ["42\n", "42\n"]);
});

test("files are written, read, described, listed and deleted as the interface says", async () => {
  await sandbox.writeTextFile({ path: "new/a.txt", content: "one\ntwo\nthree\n" });
  await sandbox.writeFile({ path: "new/b.bin", content: new Blob([Uint8Array.of(0, 255)]).stream() });
  symlinkSync("a.txt", join(chain.cwd, "new/link"));
  await output("mkfifo", [join(chain.cwd, "pipe")]);
  assert.equal(await sandbox.readTextFile({ path: "new/a.txt", startLine: 2, endLine: 99 }), "two\nthree\n");
  assert.equal(await text(await sandbox.readFile({ path: "new/link" })), "one\ntwo\nthree\n");
  assert.deepEqual([...(await sandbox.readBinaryFile({ path: "new/b.bin" }))], [0, 255]);
  assert.deepEqual(await sandbox.stat({ path: "new/link" }), { type: "file", size: 14 });
  assert.equal((await sandbox.stat({ path: "pipe" })).type, "other");
  const listed = (await sandbox.listDirectory({ path: "new" })).map(({ name, type }) => `${name} ${type}`);
  assert.deepEqual(listed.sort(), ["a.txt file", "b.bin file", "link symlink"]);
  assert.deepEqual(
    [await sandbox.deleteFile({ path: "new/link" }), await sandbox.deleteFile({ path: "new/link" })],
    [true, false],
  );
  for (const method of ["readFile", "readBinaryFile", "readTextFile", "stat", "listDirectory"]) {
    assert.equal(await sandbox[method]({ path: "missing" }), null, method);
  }
  await assert.rejects(sandbox.deleteFile({ path: "new" }));
  await assert.rejects(sandbox.writeTextFile({ path: "new", content: "" }));
  await assert.rejects(sandbox.listDirectory({ path: "new/a.txt" }));
});

test("a process takes input over a broken link while another is aborted, and output can be limited", async () => {
  const abort = new AbortController();
  const cat = await sandbox.spawn({ command: "cat", stdin: true });
  const sleep = await sandbox.spawn({ command: "sleep 600", abortSignal: abort.signal });
  const writer = cat.stdin.getWriter();
  await writer.write(Buffer.from("before "));
  chain.proxy.cut();
  abort.abort(new Error("enough"));
  await writer.write(Buffer.from("after"));
  await writer.close();
  assert.deepEqual([await text(cat.stdout), await cat.wait()], ["before after", { exitCode: 0 }]);
  await assert.rejects(sleep.wait(), /enough/);
  await waitFor(() => !isAlive(sleep.pid));

  const command = 'printf "$WORD"; seq 100000 >&2; exit 3';
  const result = await sandbox.run({ command, env: { WORD: "hi" }, maxOutputLength: 4 });
  assert.deepEqual(result, { exitCode: 3, stdout: "hi", stderr: "1\n2\n", stdoutLength: 2, stderrLength: 588_895 });
});
