/** Content on its way into and out of the core. */
import type { FileInfo, FileKind } from "@earendil-works/pi-durable/env";
import type { Receiver } from "./caller.js";

let decoder: TextDecoder | undefined;

/** Keeps a BOM: the core drops one where Node does. */
export function decode(bytes: Uint8Array): string {
  decoder ??= new TextDecoder("utf-8", { ignoreBOM: true });
  return decoder.decode(bytes);
}

/** `undefined` for what is neither text nor bytes, which the core then refuses. */
export function encode(content: string | Uint8Array): Uint8Array | undefined {
  if (typeof content === "string") return new TextEncoder().encode(content);
  if (!ArrayBuffer.isView(content)) return undefined;
  // No view can be made of a buffer that was transferred.
  return content.byteLength === 0
    ? new Uint8Array()
    : new Uint8Array(content.buffer, content.byteOffset, content.byteLength);
}

/** Variables as Node passes them to a child. */
export function variables(env: Readonly<Record<string, string | undefined>> | undefined): [string, string][] {
  return Object.entries(env ?? {}).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
}

export class ByteCollector implements Receiver {
  #buffer = new Uint8Array();
  #length = 0;

  expect(bytes: number): void {
    if (bytes <= this.#buffer.length) return;
    const larger = new Uint8Array(bytes);
    larger.set(this.#buffer);
    this.#buffer = larger;
  }

  bytes(bytes: Uint8Array): void {
    const length = this.#length + bytes.length;
    if (length > this.#buffer.length) this.expect(Math.max(length, 2 * this.#length));
    this.#buffer.set(bytes, this.#length);
    this.#length = length;
  }

  finish(): Uint8Array {
    return this.#length === this.#buffer.length ? this.#buffer : this.#buffer.slice(0, this.#length);
  }
}

export class EntryCollector implements Receiver {
  readonly #entries: FileInfo[] = [];

  entry(name: string, kind: FileKind, size: number, mtimeMs: number): void {
    this.#entries.push({ name, path: name, kind, size, mtimeMs });
  }

  finish(prefix: string): FileInfo[] {
    for (const entry of this.#entries) entry.path = prefix + entry.name;
    return this.#entries;
  }
}
