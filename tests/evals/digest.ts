import { createHash } from "node:crypto";

export function sha256(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex");
}

/** One digest of a value that JSON can hold. */
export function digestOf(value: unknown): string {
  return sha256(JSON.stringify(value));
}
