// Two trials of a session. The tests run them in a short form, and tests/bench/network.mjs at full length.
import assert from "node:assert/strict";
import { randomBytes, randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { context, getOrThrow, isAlive, waitFor } from "../support/index.mjs";
import { assertSame, gate, numbers, startCommand, startTerminal } from "./support.mjs";

/** About what a dial sends before its session has resumed. */
const OPENING_BYTES = 900;
const LINES_AT_A_TIME = 500;

/** Cuts the link at random bytes during appends, a transfer each way, numbered output and typing. */
export async function cutDuringWork(client, { cuts, transferBytes, silences = 0 }) {
  const { proxy, connection, env, disk } = client;
  const { pid } = await connection.info();
  const [upload, download] = [randomBytes(transferBytes), randomBytes(transferBytes)];
  disk.write("download", download);
  const terminal = await startTerminal(client, "exec cat");
  const counter = await startCommand(
    client,
    `n=0; until [ -e stop ]; do seq $((n + 1)) $((n += ${LINES_AT_A_TIME})); sleep 0.1; done; echo $n > printed`,
  );

  let cutting = true;
  async function cut() {
    for (let count = 1; count <= cuts; count++) {
      proxy.shape({ delayMs: randomInt(8) });
      const bytes = 1 + randomInt(count % 8 === 0 ? OPENING_BYTES : Math.ceil((2 * transferBytes) / cuts));
      const direction = randomInt(2) ? "up" : "down";
      await proxy.cutAfter(bytes, direction);
      if (count <= silences) await proxy.silenceAfter(1 + randomInt(1 << 20), direction, { newSockets: false });
    }
    cutting = false;
    disk.write("stop");
  }
  async function repeat(step) {
    let count = 0;
    while (cutting) await step(++count);
    return count;
  }
  const [appended, typed] = await Promise.all([
    repeat(async (count) => getOrThrow(await env.appendFile("log", `${count}\n`, context))),
    repeat((count) => Promise.all([terminal.write(`${count}\n`), sleep(10)])),
    repeat(async () => {
      getOrThrow(await env.writeFile("upload", upload, context));
      assertSame(disk.bytes("upload"), upload, "the upload");
    }),
    repeat(async () => assertSame(getOrThrow(await env.readBinaryFile("download", context)), download, "the download")),
    cut(),
  ]);

  assertSame(disk.text("log"), numbers(appended), "the appended file");
  assert.equal(getOrThrow(await counter.result).exitCode, 0);
  assertSame(counter.output.text, numbers(Number(disk.text("printed"))), "the command's output");
  await terminal.write("end");
  await terminal.output.shows(/end$/);
  assertSame(terminal.output.text, `ready:${numbers(typed)}end`, "the terminal's output");
  assert.equal((await connection.info()).pid, pid);
  // A cut that falls inside a dial adds no resume.
  assert.ok(connection.stats().reconnects > cuts / 2, `${connection.stats().reconnects} resumes`);
  return { appended, typed, resumes: connection.stats().reconnects };
}

/**
 * An outage that begins inside a frame, with a transfer under way in each direction. It is silent at first, and then
 * refuses. Meanwhile a command prints `lines`, which must be more than the relay's buffer holds.
 */
export async function outlastOutage(client, { outageMs, transferBytes, lines }) {
  const { proxy, env, disk } = client;
  const [upload, download] = [randomBytes(transferBytes), randomBytes(transferBytes)];
  disk.write("download", download);
  const command = await startCommand(client, `${gate("go")}; seq ${lines}; touch printed; exit 7`);

  proxy.shape({ bytesPerSecond: transferBytes / 4 });
  let transferred = 0;
  const transfers = [env.writeFile("upload", upload, context), env.readBinaryFile("download", context)];
  for (const transfer of transfers) transfer.then(() => transferred++);
  await waitFor(() => proxy.bytes().down > transferBytes / 16, "the download to begin");
  await proxy.silenceAfter(100_003, "up");
  disk.write("go");
  await sleep(outageMs / 2);
  proxy.refuse();
  await sleep(outageMs / 2);

  assert.equal(client.connection.state.status, "reconnecting");
  assert.equal(transferred, 0);
  assert.ok(isAlive(command.pid) && !disk.has("printed"), "the command waits for room in the relay's buffer");
  proxy.shape();
  proxy.restore();
  assert.equal(getOrThrow(await command.result).exitCode, 7);
  assertSame(command.output.text, numbers(lines), "the command's output");
  const [, downloaded] = (await Promise.all(transfers)).map(getOrThrow);
  assertSame(downloaded, download, "the download");
  assertSame(disk.bytes("upload"), upload, "the upload");
}
