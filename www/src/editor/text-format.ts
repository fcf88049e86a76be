/** Between a file's content and the text that the editor holds, which has no BOM and no CRLF. */
import { Text } from "@codemirror/state";

const BOM = "\ufeff";

export interface TextFormat {
  bom: boolean;
  /** In a mixed file each CR stays in the text, where it shows as a symbol. */
  ends: "LF" | "CRLF" | "Mixed";
}

export interface Decoded {
  text: string;
  format: TextFormat;
}

export const toText = (text: string) => Text.of(text.split("\n"));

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

/**
 * `other` with line ends as a buffer of `format` holds them, so that the two can be compared. A mixed text holds its CRs,
 * and a CRLF one does not.
 */
export function withLineEndsOf(format: TextFormat, other: Decoded): Decoded {
  const converted = (text: string) => ({ text, format: { bom: other.format.bom, ends: format.ends } });
  if (format.ends === "CRLF" && other.format.ends === "Mixed") return converted(other.text.replaceAll("\r\n", "\n"));
  if (format.ends === "Mixed" && other.format.ends === "CRLF") return converted(other.text.replaceAll("\n", "\r\n"));
  return other;
}

/**
 * A 64-bit hash that tells two versions of a file apart when their size and time are equal. A page on plain HTTP has
 * no `crypto.subtle`, and the hash guards against accidents only.
 */
export function fingerprint(decoded: Decoded): string {
  const content = encode(decoded);
  let [low, high] = [0x811c9dc5, content.length];
  for (let at = 0; at < content.length; at++) {
    const unit = content.charCodeAt(at);
    low = Math.imul(low ^ unit, 0x01000193);
    high = Math.imul(high ^ unit, 0x5bd1e995);
    high ^= high >>> 15;
  }
  return `${low >>> 0}-${high >>> 0}`;
}
