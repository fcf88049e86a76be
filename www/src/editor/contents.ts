/** Reads a file as what the editor shows: text, an image, or the reason for neither. */
import type { Context } from "@earendil-works/chord/context";
import type { ExecutionEnv, FileInfo } from "@earendil-works/pi-durable/env";
import { bytes } from "../ui/format.ts";
import { readPieces } from "../workspace/reading.ts";
import { type Decoded, decode } from "./text-format.ts";

const LARGEST_BYTES = 32 << 20;
const IMAGE = /\.(png|jpe?g|gif|webp|avif|bmp|ico)$/i;

export type Contents = { info: FileInfo } & (
  | ({ kind: "text" } & Decoded)
  | { kind: "image"; blob: Blob }
  | { kind: "refused"; reason: string }
);

/** Stops reading as soon as it is clear that the file cannot be shown. */
export async function readContents(
  env: ExecutionEnv,
  path: string,
  context: Context,
  onProgress?: (done: number, total: number) => void,
): Promise<Contents> {
  const image = IMAGE.test(path);
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  const pieces: Uint8Array<ArrayBuffer>[] = [];
  let [content, done, total] = ["", 0, 0];
  let reason: string | undefined;

  const fits = (size: number) => {
    if (size > LARGEST_BYTES) reason = `This file is too large to open: the limit is ${bytes(LARGEST_BYTES)}`;
    return reason === undefined;
  };
  const append = (piece?: Uint8Array) => {
    try {
      content += decoder.decode(piece, { stream: piece !== undefined });
    } catch {
      reason = "This file is not UTF-8 text";
    }
  };
  const info = await readPieces(env, path, context, {
    accept({ size }) {
      total = size;
      return fits(size);
    },
    take(piece) {
      const utf16 = done === 0 && ["255,254", "254,255"].includes(piece.subarray(0, 2).join());
      if (image) pieces.push(piece);
      else if (piece.includes(0) && !utf16) reason = "This file is binary";
      else append(piece);
      done += piece.length;
      onProgress?.(done, total);
      return fits(done);
    },
  });
  if (!reason) append();
  if (reason) return { kind: "refused", info, reason };
  // Typed as no document, so that the blob's URL cannot be opened as a page. An <img> goes by the bytes.
  if (image) return { kind: "image", info, blob: new Blob(pieces, { type: "application/octet-stream" }) };
  return { kind: "text", info, ...decode(content) };
}
