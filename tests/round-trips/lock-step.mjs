// A virtual link to a real relay. It moves only in whole round trips, so they can be counted without a clock.
import { setImmediate as nextTask } from "node:timers/promises";
import { segmentReader } from "../support/segments.mjs";

const ROUND_TRIP_MS = 50;
const [REQUEST, RESULT, ERROR, MARK, RECEIPT] = [1, 2, 3, 65, 66];
/** A daemon that falls silent in the middle of a reply, after a mark, has filled its window and waits for the receipt. */
const FULL_WINDOW_SILENCE_MS = 1000;

/** Finds the type and id of each frame in one direction's messages. */
function frameReader() {
  let rest = Buffer.alloc(0);
  const dataOf = segmentReader();
  return (message) => {
    rest = Buffer.concat([rest, dataOf(message)]);
    const frames = [];
    for (; rest.length >= 4 && rest.length >= 4 + rest.readUInt32BE(); rest = rest.subarray(4 + rest.readUInt32BE())) {
      frames.push({ type: rest[4], id: rest.readUInt32BE(5) });
    }
    return frames;
  };
}

/** Give `openSocket` to `connect`, and make `performance.now` return `now()`. */
export function lockStepLink() {
  const [readUp, readDown] = [frameReader(), frameReader()];
  const [outbox, inbox, awaited] = [[], [], new Set()];
  const events = new EventTarget();
  let [socket, now, onAnswered] = [undefined, 0, () => {}];

  let [owesReceipt, silence] = [false, undefined];

  function receive({ data }) {
    const message = Buffer.from(data);
    inbox.push(data);
    if (message.subarray(0, 9).toString() === '{"opened"') awaited.delete("opened");
    for (const { type, id } of readDown(message)) {
      if ([RESULT, ERROR, RECEIPT].includes(type)) awaited.delete(id);
      owesReceipt ||= type === MARK;
    }
    clearTimeout(silence);
    if (awaited.size === 0) onAnswered();
    else if (owesReceipt) silence = setTimeout(onAnswered, FULL_WINDOW_SILENCE_MS);
  }

  /** Sends all that waits, and holds the answers until all are there that can come without a receipt. */
  async function roundTrip() {
    owesReceipt = false;
    for (const message of outbox.splice(0)) {
      if (message.subarray(0, 7).toString() === '{"open"') awaited.add("opened");
      for (const { type, id } of readUp(message)) if (type === REQUEST || type === MARK) awaited.add(id);
      socket.send(message);
    }
    if (awaited.size > 0) await new Promise((resolve) => (onAnswered = resolve));
    now += ROUND_TRIP_MS;
    for (const data of inbox.splice(0)) {
      events.dispatchEvent(new MessageEvent("message", { data }));
      await nextTask();
    }
  }

  return {
    now: () => now,

    async openSocket(url) {
      socket = Object.assign(new WebSocket(url), { binaryType: "arraybuffer", onmessage: receive });
      await new Promise((resolve, reject) => Object.assign(socket, { onopen: resolve, onerror: reject }));
      socket.onclose = () => events.dispatchEvent(new Event("close"));
      return {
        readyState: WebSocket.OPEN,
        addEventListener: (type, listener) => events.addEventListener(type, listener),
        send: (message) => outbox.push(Buffer.from(message)),
        close() {
          for (const message of outbox.splice(0)) socket.send(message);
          socket.close();
        },
      };
    },

    /** Gives the value of `work`, and the round trips until it had one. */
    async count(work) {
      let [settled, trips] = [false, 0];
      const result = work().finally(() => (settled = true));
      result.catch(() => {});
      while (!settled) {
        await nextTask();
        if (settled || outbox.length === 0) continue;
        trips++;
        await roundTrip();
      }
      return { value: await result, trips };
    },
  };
}
