// Flow control through the whole chain. Waiting is counted in the bytes that a call is behind, which takes no clock.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, describe, test } from "node:test";
import { openProcess } from "pi-env-web";
import { standstill, WINDOW } from "../loads/host.mjs";
import { context, getOrThrow, startChain, waitFor } from "../support/index.mjs";
import { STREAMS } from "./streams.mjs";
import { assertSame, startClient } from "./support.mjs";

const SLOW = { delayMs: 50, bytesPerSecond: 32_000 };
/** Three seconds of that link. Without flow control, a call is behind more than 256 KiB. */
const MOST_BYTES_AHEAD = 96_000;

const chain = await startChain();
after(() => chain.stop());

const carried = ({ proxy }) => proxy.bytes().up + proxy.bytes().down;

async function assertCallsPass(client) {
  const began = carried(client);
  await waitFor(() => carried(client) > began + 50_000, "a busy link");
  const ahead = [];
  while (ahead.length < 3) {
    const before = carried(client);
    getOrThrow(await client.env.fileInfo(".", context));
    ahead.push(carried(client) - before);
  }
  assert.ok(Math.min(...ahead) <= MOST_BYTES_AHEAD, `the calls were behind ${ahead} bytes`);
}

for (const [name, start] of Object.entries(STREAMS)) {
  test(`small calls pass ${name} on a slow link`, async (t) => {
    const client = await startClient(t, chain, { proxy: SLOW });
    const moved = await start(client);
    await assertCallsPass(client);
    await waitFor(moved, `some of ${name}`);
  });
}

test("small calls pass the output that piled up during an outage", async (t) => {
  const client = await startClient(t, chain, { proxy: SLOW });
  const result = client.env.exec("base64 /dev/urandom | head -c 4M; touch done; sleep 600", { onOutput() {} }, context);
  await waitFor(() => carried(client) > 20_000, "output");
  await client.unplug();
  await client.disk.awaits("done");
  await client.replug();
  await assertCallsPass(client);
  await client.connection.close();
  await result;
});

test("an outage brings no more output to a callback that is stuck", async (t) => {
  const client = await startClient(t, chain);
  const { connection, env } = client;
  await openProcess(connection, { cwd: env.cwd, argv: ["cat", "/dev/urandom"], onStdout: () => new Promise(() => {}) });
  // The relay lets this command run on during the outage, which shows that it has shared out its buffer.
  const witness = env.exec(
    "until [ -e go ]; do sleep .1; done; head -c 5M /dev/zero; touch done",
    { onOutput() {} },
    context,
  );
  await standstill(env, () => Math.floor(connection.stats().bytesReceived / 100_000));
  getOrThrow(await env.exec("sleep .5", {}, context));
  await client.unplug();
  client.disk.write("go");
  await client.disk.awaits("done");
  await client.replug();
  getOrThrow(await witness);
  const received = await standstill(env, () => Math.floor(connection.stats().bytesReceived / 100_000));
  assert.ok(received <= 45, `the client has received ${received / 10} MB`);
});

describe("what is sent in parts arrives whole across a cut", { concurrency: true }, () => {
  const shape = { proxy: { delayMs: 10, bytesPerSecond: 200_000 } };

  test("a window's delivery", async (t) => {
    const { env, disk, proxy } = await startClient(t, chain, shape);
    const text = randomBytes(30_000).toString("base64");
    disk.write("text", text);
    let output = "";
    const cut = proxy.cutAfter(20_000);
    getOrThrow(await env.exec("cat text", { window: WINDOW, onOutput: (more) => (output += more) }, context));
    await cut;
    assertSame(output, text, "the output");
  });

  test("a watcher's event", async (t) => {
    const { env, disk, proxy } = await startClient(t, chain, shape);
    const seen = new Set();
    getOrThrow(await env.watch([{ path: "." }], ({ paths }) => paths.map((path) => seen.add(path)), context));
    const names = Array.from({ length: 500 }, () => randomBytes(100).toString("hex"));
    const cut = proxy.cutAfter(20_000);
    for (const name of names) disk.write(name);
    await cut;
    await waitFor(() => names.every((name) => seen.has(disk.path(name))), "every change");
  });

  test("an append", async (t) => {
    const { env, disk, proxy } = await startClient(t, chain, shape);
    const content = randomBytes(200_000);
    const cut = proxy.cutAfter(50_000, "up");
    const appended = env.appendFile("log", content, context);
    await cut;
    assert.ok(!disk.has("log"), "a part of the append has landed by itself");
    getOrThrow(await appended);
    assertSame(disk.bytes("log"), content, "the file");
  });
});
