// The data in the messages of a link, for tests that listen in.
import { inflateRawSync } from "node:zlib";

const HEADER_BYTES = 25;
const HISTORY_BYTES = 32 * 1024;
const [DEFLATED, DEFLATED_WITH_HISTORY] = [1, 4];

/** Gives a function that must get each message of one direction in order. A control message has no data. */
export function segmentReader() {
  let history = Buffer.alloc(0);
  return (bytes) => {
    const message = Buffer.from(bytes);
    if (message[0] === "{".charCodeAt(0)) return Buffer.alloc(0);
    let data = message.subarray(HEADER_BYTES);
    if (message[0] === DEFLATED) data = inflateRawSync(data);
    if (message[0] === DEFLATED_WITH_HISTORY) data = inflateRawSync(data, { dictionary: history });
    history = Buffer.concat([history, data]).subarray(-HISTORY_BYTES);
    return data;
  };
}
