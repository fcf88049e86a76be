// openHostStorage in Node, under Pi's real JSONL storage and harness. tests/ide has it in two browsers.
import assert from "node:assert/strict";
import { appendFileSync, cpSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { openNodeJsonlStorage } from "@earendil-works/pi-durable/storage/jsonl/node";
import { createStorageConformance } from "@earendil-works/pi-durable/testing";
import { assert as chai } from "chai";
import { openHostStorage } from "pi-env-web/durable";
import { context, isAlive, startJobChain, startProxy, tempDir, waitFor } from "../support/index.mjs";
import { openHarness } from "./harness.mjs";

const chain = await startJobChain();
after(() => chain.stop());
let names = 0;
const newName = () => `a name/${++names}`;

async function open(name, options, connection = chain.connect()) {
  const host = await openHostStorage(connection, { name, claim: "ifFree", ...options });
  return { host, connection, storage: await host.open(context) };
}

function folderOf(name) {
  const all = join(chain.sshd.home, ".pi/mobile/tools/web/storage/v1");
  return join(
    all,
    readdirSync(all).find((hash) => readFileSync(join(all, hash, "name"), "utf8") === name),
  );
}

const addConversation = (storage, id) => storage.commit([[{ type: "conversation", value: { id } }]], () => {}, context);
const idsIn = async (storage) =>
  (await storage.scanConversations({}, 100, undefined, context)).items.map(({ id }) => id);

test("Pi's conformance cases for a storage", async (t) => {
  const assertions = {
    ok: chai.ok,
    strictEqual: chai.strictEqual,
    deepEqual: chai.deepEqual,
    partialDeepEqual: assert.partialDeepStrictEqual,
    greaterThan: chai.isAbove,
    rejects: (operation, text) => assert.rejects(operation, ({ message }) => message.includes(text)),
  };
  async function withStorage(use) {
    const { storage, connection } = await open(newName());
    await use(storage).finally(connection.close);
  }
  for (const { name, run } of createStorageConformance({ assertions, withStorage })) await t.test(name, run);
});

test("a viewer follows a run, and the files are Pi's own format in a private folder", async () => {
  const name = newName();
  const owner = await open(name);
  const viewer = await openHostStorage(chain.connect(), { name, claim: "ifFree" });
  assert.deepEqual([owner.host.generation, viewer.generation, viewer.hasOwner], [1, undefined, true]);

  const env = await chain.newEnv({ connection: owner.connection });
  const harness = await openHarness({ env, storage: owner.storage, calls: [{ command: "seq 3000; echo é😀" }] });
  await harness.run();
  const entriesOf = async (storage) =>
    (await storage.scanEntries({ conversationId: 1 }, 100, undefined, context)).items;
  const written = await entriesOf(owner.storage);
  await harness.close().then(owner.connection.close);

  await waitFor(() => !viewer.hasOwner);
  const seen = await viewer.open(context);
  assert.deepEqual(await entriesOf(seen), written);
  await assert.rejects(addConversation(seen, 900), /read-only/);
  const copy = tempDir("copy");
  cpSync(join(folderOf(name), "files"), copy, { recursive: true });
  assert.deepEqual(await entriesOf(await openNodeJsonlStorage(copy, context)), written);
  assert.equal(statSync(folderOf(name)).mode & 0o777, 0o700);
});

test("a take-over ends the former owner's session, so that nothing it has queued arrives", async (t) => {
  const [name, proxy] = [newName(), await startProxy(chain.relay.port)];
  t.after(() => proxy.stop());
  const first = await open(name, {}, chain.connect({ url: proxy.url }));
  const [env, { pid: daemon }] = [await chain.newEnv({ connection: first.connection }), await first.connection.info()];
  await addConversation(first.storage, 1);

  proxy.refuse();
  proxy.cut();
  const queuedCommit = assert.rejects(addConversation(first.storage, 2));
  const queuedWrite = env.writeFile("late", "", context);
  const second = await open(name, { claim: "always" });
  assert.deepEqual([second.host.generation, isAlive(daemon)], [2, false]);
  await addConversation(second.storage, 3);

  proxy.restore();
  await queuedCommit;
  assert.equal((await queuedWrite).ok, false);
  await first.host.ended;
  assert.equal((await env.writeFile("later", "", context)).ok, false);
  assert.deepEqual(readdirSync(env.cwd), []);
  const back = await open(name, { claim: "never", generation: first.host.generation });
  assert.deepEqual([back.host.generation, await idsIn(back.storage)], [undefined, [1, 3]]);
});

test("a commit of an older generation is refused, even before its tool has seen the newer claim", async () => {
  const name = newName();
  const { storage } = await open(name);
  writeFileSync(join(folderOf(name), "generation"), "7");
  await assert.rejects(addConversation(storage, 1));
  assert.equal(existsSync(join(folderOf(name), "files/main.jsonl")), false);
});

test("of ten clients that claim at once, one stays the owner", async () => {
  for (const claim of ["ifFree", "always"]) {
    const name = newName();
    const claims = await Promise.allSettled(Array.from({ length: 10 }, () => open(name, { claim })));
    const opened = claims.flatMap(({ value }) => value ?? []);
    const commits = await Promise.allSettled(opened.map(({ storage }, index) => addConversation(storage, index + 1)));
    assert.equal(commits.filter(({ status }) => status === "fulfilled").length, 1, claim);
    await Promise.all(opened.map(({ connection }) => connection.close()));
  }
});

test("an owner gets the storage back after a restart of the relay, past a line that was torn", async () => {
  const name = newName();
  const first = await open(name);
  await addConversation(first.storage, 1);
  await chain.relay.restart("SIGKILL");
  await first.host.ended;
  appendFileSync(join(folderOf(name), "files/main.jsonl"), Buffer.from('{"format":1,"é').subarray(0, -1));

  const second = await open(name, { claim: "never", generation: first.host.generation });
  await addConversation(second.storage, 2);
  assert.deepEqual(await idsIn((await open(name)).storage), [1, 2]);
});

test("a bad name, a missing grant, a daemon without tools and a damaged folder each have their error", async (t) => {
  for (const name of ["", "x".repeat(8193)]) await assert.rejects(open(name), { code: "EINVAL", message: /1 to 8192/ });
  const token = await chain.relay.token({ allow: "read,write" });
  await assert.rejects(open("a", {}, chain.connect({ token })), { code: "EACCES", message: /grant `exec`/ });
  const plain = await startJobChain({ features: "", target: "local" });
  t.after(() => plain.stop());
  await assert.rejects(open("a", {}, plain.connection), { code: "not_supported" });

  const name = newName();
  await open(name, { claim: "never" });
  writeFileSync(join(folderOf(name), "generation"), "?");
  await assert.rejects(open(name), { message: /`generation` is damaged/ });
});
