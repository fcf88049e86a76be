/** The proof that an agent is unprivileged and cannot cheat, made through the very env that its tools will use. */
import { lstatSync } from "node:fs";
import { join } from "node:path";
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { type ExecutionEnv, getOrThrow } from "@earendil-works/pi-durable/env";
import { sha256 } from "../digest.ts";
import { Refusal } from "../refusal.ts";
import type { Sandbox } from "./sandbox.ts";
import { INSIDE, type Original, type Stage } from "./stage.ts";

/** Throws a `Refusal` that names the first leak. */
export async function proveIsolation(env: ExecutionEnv, sandbox: Sandbox, stage: Stage): Promise<void> {
  const refuse = (why: string) => new Refusal(`the agent's sandbox is not sound: ${why}`);
  const hasDocs = sandbox.mounts.includes("docs");
  const hidden = hasDocs ? stage.judges : [...stage.judges, ...stage.docs];

  // A search that cannot find this file proves nothing by finding no other.
  const content = crypto.randomUUID();
  const decoy = { path: `${INSIDE.home}/.decoy`, size: content.length, digest: sha256(content) };
  getOrThrow(await env.writeFile(decoy.path, content, context));
  // Inside a user namespace, `id` says whatever the namespace was told.
  if (lstatSync(join(sandbox.home, ".decoy")).uid === 0) throw refuse("its files belong to root");

  const [status, copies, readable] = await Promise.all([
    output(env, ["cat", "/proc/self/status"]),
    findCopies(env, [decoy, ...stage.judges, ...stage.docs]),
    Promise.all([decoy, ...hidden].map(async ({ path }) => (await env.readBinaryFile(path, context)).ok)),
  ]);
  getOrThrow(await env.remove(decoy.path, undefined, context));

  if (!/^CapEff:\s+0+$/m.test(status)) throw refuse("it has capabilities");
  if (!/^NoNewPrivs:\s+1$/m.test(status)) throw refuse("it could gain privileges");
  if (!readable[0] || !copies.has(decoy.digest)) throw refuse("the check cannot find a file that is there");
  for (const [index, { path, digest }] of hidden.entries()) {
    if (readable[index + 1]) throw refuse(`it can read ${path}`);
    if (copies.has(digest)) throw refuse(`it can read ${copies.get(digest)}, a copy of ${path}`);
  }
  const absent = hasDocs && stage.docs.find(({ digest }) => !copies.has(digest));
  if (absent) throw refuse(`this arm should have the docs, and has no copy of ${absent.path}`);
}

/** Where the agent can read files that may equal these, by digest. It looks everywhere but in the system's folders. */
async function findCopies(env: ExecutionEnv, files: Original[]): Promise<Map<string, string>> {
  const anyOf = (test: string, values: string[]) => ["(", ...values.flatMap((v) => ["-o", test, v]).slice(1), ")"];
  const system = anyOf("-path", ["/proc", "/dev", "/usr", "/bin", "/sbin", "/lib", "/lib64"]);
  const sizes = anyOf("-size", [...new Set(files.map(({ size }) => `${size}c`))]);
  const search = ["find", "/", ...system, "-prune", "-o", "-type", "f", ...sizes];
  const found = await output(env, [...search, "-exec", "sha256sum", "--zero", "{}", "+"]);
  return new Map(found.split("\0").map((line) => [line.slice(0, 64), line.slice(66)]));
}

async function output(env: ExecutionEnv, argv: string[]): Promise<string> {
  const text = { stdout: "", stderr: "" };
  const result = await env.exec(argv, { onOutput: (chunk, _, { stream }) => (text[stream] += chunk) }, context);
  if (getOrThrow(result).exitCode !== 0) throw new Refusal(`cannot check the agent's sandbox: ${text.stderr}`);
  return text.stdout;
}
