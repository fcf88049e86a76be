/** Reads the files of an upload ahead of their sending, so that neither the link nor the user's disk waits for the other. */
import type { Picked } from "./picked.ts";

/** Each read costs the browser more than sending a small file does, so a batch is read in one piece. */
const BATCH = { files: 100, bytes: 4 << 20 };
/** No batch is read while this much is still on its way. It is enough to hide round trips. */
const IN_FLIGHT = { files: 1000, bytes: 32 << 20 };

type Send = (item: Picked, content: Uint8Array) => Promise<unknown>;

/** Calls `send` for every item. After a failure it reads no more, and rejects with that failure. */
export async function sendInBatches(picked: Picked[], send: Send): Promise<void> {
  const sending = new Set<Promise<void>>();
  const inFlight = { files: 0, bytes: 0 };
  const failures: unknown[] = [];
  async function waitWhile(isBusy: () => boolean): Promise<void> {
    while (failures.length === 0 && isBusy()) await Promise.race(sending);
    if (failures.length > 0) throw failures[0];
  }

  for (const batch of inBatches(picked)) {
    await waitWhile(() => inFlight.files >= IN_FLIGHT.files || inFlight.bytes >= IN_FLIGHT.bytes);
    const joined = new Uint8Array(await new Blob(batch.flatMap(({ file }) => file ?? [])).arrayBuffer());
    inFlight.files += batch.length;
    inFlight.bytes += joined.length;
    const sent = sendBatch(batch, joined, send)
      .catch((error: unknown) => void failures.push(error))
      .finally(() => {
        inFlight.files -= batch.length;
        inFlight.bytes -= joined.length;
        sending.delete(sent);
      });
    sending.add(sent);
  }
  await waitWhile(() => sending.size > 0);
}

async function sendBatch(batch: Picked[], joined: Uint8Array, send: Send): Promise<void> {
  let end = 0;
  const contentOf = (size: number) => {
    end += size;
    return joined.subarray(end - size, end);
  };
  await Promise.all(batch.map((item) => send(item, contentOf(item.file?.size ?? 0))));
}

function* inBatches(picked: Picked[]): Generator<Picked[]> {
  let [batch, size] = [[] as Picked[], 0];
  for (const item of picked) {
    if (batch.length === BATCH.files || (batch.length > 0 && size + (item.file?.size ?? 0) > BATCH.bytes)) {
      yield batch;
      [batch, size] = [[], 0];
    }
    batch.push(item);
    size += item.file?.size ?? 0;
  }
  yield batch;
}
