/** Pi Durable's three readers. Each is only the id of the call that opened it. */
import type { Context } from "@earendil-works/chord/context";
import type { BinaryReader, DirReader, TextLine, TextLineReader } from "@earendil-works/pi-durable/env";
import type { Channel } from "./channel.js";
import { ByteCollector, decode, EntryCollector } from "./content.js";
import { type FileCall, fileCall, same } from "./file-call.js";
import type { Arguments } from "./operations.js";
import type { Operation } from "./telemetry.js";

export interface Opened {
  channel: Channel;
  opener: number;
  path: string;
}

function ask<N extends Operation, T>(
  { channel, opener, path }: Opened,
  name: N,
  context: Context,
  call: Omit<FileCall<N, T>, "args"> & { args: Omit<Arguments[N], "opener"> },
) {
  return fileCall(channel, name, context, { ...call, args: { ...call.args, opener } as Arguments[N], path });
}

async function close({ channel, opener }: Opened): Promise<void> {
  await channel.start("reader.close", { opener }).settled;
}

export function binaryReader(opened: Opened): BinaryReader {
  return {
    info: (context) => ask(opened, "reader.info", context, { args: {}, finish: same }),
    read(offset, length, context) {
      const receiver = new ByteCollector();
      return ask(opened, "reader.read", context, {
        args: { offset, length },
        receiver,
        finish: () => receiver.finish(),
      });
    },
    scanLines: (options, context) => ask(opened, "reader.scanLines", context, { args: { options }, finish: same }),
    close: () => close(opened),
  };
}

export function textLineReader(opened: Opened): TextLineReader {
  return {
    readLine(context) {
      let line: TextLine | undefined;
      const bytes = (bytes: Uint8Array, terminated: boolean): void => {
        line = { text: decode(bytes), terminated };
      };
      return ask(opened, "reader.readLine", context, { args: {}, receiver: { bytes }, finish: () => line });
    },
    close: () => close(opened),
  };
}

export function dirReader(opened: Opened): DirReader {
  return {
    next(maxEntries, context) {
      const receiver = new EntryCollector();
      return ask(opened, "reader.next", context, {
        args: { maxEntries },
        receiver,
        finish: ({ prefix, done }) => ({ entries: receiver.finish(prefix), done }),
      });
    },
    close: () => close(opened),
  };
}
