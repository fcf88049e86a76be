/** Reads a file in pieces, for callers that show progress or may stop early. */
import { type Context, withoutAbortSignal } from "@earendil-works/chord/context";
import type { ExecutionEnv, FileInfo } from "@earendil-works/pi-durable/env";
import { unwrap } from "./errors.ts";

/** Small enough for progress to move on a slow link, with enough asked ahead to fill a fast one. */
const PIECE_BYTES = 256 << 10;
const MOST_AHEAD = 16;

/** Either gives false to end the reading. */
interface Consumer {
  accept(info: FileInfo): boolean;
  take(piece: Uint8Array<ArrayBuffer>): boolean;
}

/** Gives the version of the file from before it was read, so a change meanwhile shows as a newer version. */
export async function readPieces(env: ExecutionEnv, path: string, context: Context, consumer: Consumer) {
  const reader = await unwrap(env.openBinaryReader(path, undefined, context));
  try {
    const info = await unwrap(reader.info(context));
    if (!consumer.accept(info)) return info;
    let offset = 0;
    const ask = () => {
      offset += PIECE_BYTES;
      return reader.read(offset - PIECE_BYTES, PIECE_BYTES, context);
    };
    const ahead = [ask()];
    for (let next = ahead.shift(); next; next = ahead.shift()) {
      const piece = (await unwrap(next)) as Uint8Array<ArrayBuffer>;
      if (!consumer.take(piece) || piece.length < PIECE_BYTES) break;
      // Files under /proc claim to be empty, so only a short piece marks the end.
      while (ahead.length === 0 || (ahead.length < MOST_AHEAD && offset <= info.size)) ahead.push(ask());
    }
    return info;
  } finally {
    void reader.close(withoutAbortSignal(context));
  }
}

/** A whole file, which the browser may keep on disk. `onSize` is told first, and refuses the file by throwing. */
export async function readBlob(
  env: ExecutionEnv,
  path: string,
  context: Context,
  onPiece: (bytes: number) => void,
  onSize?: (bytes: number) => void,
): Promise<Blob> {
  const parts: Blob[] = [];
  await readPieces(env, path, context, {
    accept({ size }) {
      onSize?.(size);
      return true;
    },
    take(piece) {
      parts.push(new Blob([piece]));
      onPiece(piece.length);
      return true;
    },
  });
  return new Blob(parts);
}
