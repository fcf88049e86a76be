/** From a file's bytes to what the editor shows, and back to the same bytes. */
import type { Context } from "@earendil-works/chord/context";
import type { ExecutionEnv, FileInfo } from "@earendil-works/pi-durable/env";
import { bytes } from "../ui/format.ts";
import { readPieces } from "../workspace/reading.ts";

const LARGEST_BYTES = 32 << 20;
const BOM = "\ufeff";
const IMAGE = /\.(png|jpe?g|gif|webp|avif|bmp|ico)$/i;

export interface TextFormat {
  bom: boolean;
  /** In a mixed file each CR stays in the text, where it shows as a symbol. */
  ends: "LF" | "CRLF" | "Mixed";
}

export interface Decoded {
  text: string;
  format: TextFormat;
}

export type Contents = { info: FileInfo } & (
  | ({ kind: "text" } & Decoded)
  | { kind: "image"; blob: Blob }
  | { kind: "refused"; reason: string }
);

export function decode(content: string): Decoded {
  const bom = content.startsWith(BOM);
  const text = bom ? content.slice(1) : content;
  if (!text.includes("\r\n")) return { text, format: { bom, ends: "LF" } };
  if (/(^|[^\r])\n/.test(text)) return { text, format: { bom, ends: "Mixed" } };
  return { text: text.replaceAll("\r\n", "\n"), format: { bom, ends: "CRLF" } };
}

export function encode({ text, format }: Decoded): string {
  return (format.bom ? BOM : "") + (format.ends === "CRLF" ? text.replaceAll("\n", "\r\n") : text);
}

/** `other` as it can be set beside a buffer of `format`. A mixed text holds its CRs, and a CRLF one does not. */
export function inTermsOf(format: TextFormat, other: Decoded): Decoded {
  const converted = (text: string) => ({ text, format: { bom: other.format.bom, ends: format.ends } });
  if (format.ends === "CRLF" && other.format.ends === "Mixed") return converted(other.text.replaceAll("\r\n", "\n"));
  if (format.ends === "Mixed" && other.format.ends === "CRLF") return converted(other.text.replaceAll("\n", "\r\n"));
  return other;
}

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
