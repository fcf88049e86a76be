/** What the runner and the local arm's server say to each other over stdio, one message to a line. */
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { deserialize, serialize } from "node:v8";
import type { ShellOutputInfo } from "@earendil-works/pi-durable/env";

/** Target 0 is the env, and any other is the reader that the call with that id opened. */
export type Request = { id: number; target: number; method: string; args: unknown[] } | { id: number; abort: true };

export interface Failure {
  code: string;
  message: string;
  path?: string;
  spillPath?: string;
}

export type Reply = { id: number } & (
  | { kind: "output"; text: string; info: ShellOutputInfo }
  | { kind: "value"; value: unknown }
  | { kind: "reader"; methods: string[] }
  | { kind: "failure"; failure: Failure }
);

export function send(stream: Writable, message: Request | Reply): void {
  stream.write(`${serialize(message).toString("base64")}\n`);
}

export async function* receive<T extends Request | Reply>(stream: Readable): AsyncGenerator<T> {
  for await (const line of createInterface({ input: stream })) yield deserialize(Buffer.from(line, "base64"));
}

export function methodsOf(prototype: object): string[] {
  return Object.getOwnPropertyNames(prototype).filter((name) => name !== "constructor");
}
