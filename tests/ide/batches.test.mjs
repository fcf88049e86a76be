// The order in which an upload reads and sends its files, without a browser.
import assert from "node:assert/strict";
import { test } from "node:test";
import { sendInBatches } from "../../www/src/files/batches.ts";

const pick = (count, contentOf) =>
  Array.from({ length: count }, (_, n) => ({ path: String(n), file: new File([contentOf(n)], "name") }));
const soon = () => new Promise((resolve) => setTimeout(resolve, 20));

test("each file gets its own content, and a folder none", async () => {
  const picked = [{ path: "folder" }, ...pick(2500, (n) => "é".repeat(n % 7) + n)];
  const sent = new Map();
  await sendInBatches(picked, async ({ path }, content) => {
    await soon();
    sent.set(path, Buffer.from(content).toString());
  });
  const expected = await Promise.all(picked.map(async ({ path, file }) => [path, (await file?.text()) ?? ""]));
  assert.deepEqual(sent, new Map(expected));
});

test("at most 1,000 small files are on their way, or two large ones", async () => {
  const large = new Blob([new Uint8Array(20 << 20)]);
  for (const [picked, limit] of [
    [pick(3000, String), 1000],
    [pick(5, () => large), 2],
  ]) {
    let [inFlight, most] = [0, 0];
    const isFull = Promise.withResolvers();
    await sendInBatches(picked, async () => {
      most = Math.max(most, ++inFlight);
      if (inFlight === limit) isFull.resolve();
      await isFull.promise.then(soon);
      inFlight--;
    });
    assert.equal(most, limit);
  }
});

test("a failure ends the upload, while other files are still on their way", async () => {
  let started = 0;
  const sending = sendInBatches(pick(5000, String), ({ path }) => {
    started++;
    return path === "150" ? Promise.reject(new Error("the disk is full")) : new Promise(() => {});
  });
  await assert.rejects(sending, /the disk is full/);
  assert.ok(started <= 300, `${started} files were started`);
});
