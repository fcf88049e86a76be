// Plays a sequence on one side, and writes down what a caller can observe, less messages, times and random names.
import { statSync } from "node:fs";
import { setImmediate as nextTask } from "node:timers/promises";
import { BACKGROUND_CONTEXT, withAbortSignal } from "@earendil-works/chord/context";
import { ExecutionError, FileError } from "@earendil-works/pi-durable/env";
import { NodeExecutionEnv } from "@earendil-works/pi-durable/env/node";
import { createBashTool, createEditTool, createReadTool, createWriteTool } from "@earendil-works/pi-durable/tools";
import { contentOf } from "./material.mjs";
import { digest } from "./sandbox.mjs";
import { playStall } from "./stalls.mjs";

const TOOLS = {
  "read tool": createReadTool(),
  "write tool": createWriteTool(),
  "edit tool": createEditTool(),
  "bash tool": createBashTool(),
};
const TOOL_WINDOW = { maxBytes: 50 * 1024, maxLines: 2000, minIntervalMs: 100, bytesPerSecond: 100 * 1024 };
const WAITS_FOR_FIFO = /^(read(Text|Binary)|openText|(write|append)File|(write|edit) tool)/;
/** Later than any time that a tree is planted with. */
const RECENT_MS = 1.6e12;
const HANG_MS = 120_000;

/**
 * `makeEnv` takes the options that both classes share, and `daemon` is the process behind it, if any. Gives one record
 * for each step, and then the tree.
 */
export async function play(makeEnv, sandbox, { tree, steps }, daemon) {
  sandbox.plant(tree);
  const player = new Player(makeEnv, sandbox, daemon);
  const records = [];
  for (const step of steps) {
    const hang = setTimeout(() => {
      throw new Error(`${player.env.constructor.name} hangs at ${JSON.stringify(step)}`);
    }, HANG_MS);
    records.push(observable(await player.take(step).catch((threw) => ({ threw }))));
    clearTimeout(hang);
  }
  for (const reader of player.readers.values()) await reader.close(BACKGROUND_CONTEXT);
  return [...records, sandbox.harvest().map(withoutRandomNames).sort()];
}

class Player {
  readers = new Map();

  constructor(makeEnv, sandbox, daemon) {
    Object.assign(this, { makeEnv, sandbox, daemon, env: makeEnv({ cwd: sandbox.work }) });
  }

  async take(drawn) {
    if (drawn.call === "stall") return playStall(drawn, this.makeEnv, this.sandbox, this.daemon);
    const step = this.#expand(drawn);
    const { call, args = [] } = step;
    const abort = new AbortController();
    if (step.aborted) abort.abort();
    const context = withAbortSignal(abort.signal, BACKGROUND_CONTEXT);

    if (WAITS_FOR_FIFO.test(call) && (await this.#isFifo(step.input?.path ?? args[0]))) return "left out";
    if (step.reader !== undefined) return this.#onReader(step, context);
    if (call in TOOLS) return this.#tool(step, context);
    if (call === "exec") return this.#exec(step, context, abort);
    if (call === "watch") return this.#watch(args[0], context);
    if (call === "remove") return this.#remove(args, context);
    if (call === "cwd") return void Object.assign(this.env, { cwd: args[0] });
    const result = await this.env[call](...args, context);
    if (step.opens === undefined || !result.ok) return result;
    this.readers.set(step.opens, result.value);
    return { ok: true };
  }

  #expand(value) {
    if (typeof value === "string") return this.sandbox.expand(value);
    if (Array.isArray(value)) return value.map((item) => this.#expand(item));
    if (typeof value !== "object") return value;
    if (value.as === "text") return contentOf(value).toString();
    if (value.as === "view") return Buffer.concat([Buffer.of(1), contentOf(value), Buffer.of(2)]).subarray(1, -1);
    if (value.as === "bytes") return new Uint8Array(contentOf(value));
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, this.#expand(item)]));
  }

  async #resolve(path) {
    return (await new NodeExecutionEnv({ cwd: this.env.cwd }).absolutePath(path)).value;
  }

  async #isFifo(path) {
    try {
      return statSync(await this.#resolve(path), { throwIfNoEntry: false })?.isFIFO();
    } catch {
      return false;
    }
  }

  async #onReader({ call, args, reader, times }, context) {
    if (!this.readers.has(reader)) return "left out";
    const ask = () => this.readers.get(reader)[call](...args, context);
    const results = [await ask()];
    while (results.length < times && results.at(-1).value) results.push(await ask());
    // Pi Durable promises nothing of a folder's reader after a failure, and Node's has then used up fewer entries.
    if (call === "next" && !results[0].ok && results[0].error.code !== "invalid") {
      await this.readers.get(reader).close(BACKGROUND_CONTEXT);
    }
    return { ...results.pop(), before: results };
  }

  /** Which changes are reported, and when, is up to each side. */
  async #watch(targets, context) {
    const result = await this.env.watch(targets, () => {}, context);
    await result.value?.stop(BACKGROUND_CONTEXT);
    return result.ok ? { ok: true, mode: result.value.mode } : result;
  }

  /** Node removes siblings side by side. It reports whichever failure comes first, and goes on behind the caller. */
  async #remove([path, options], context) {
    const result = await this.env.remove(path, options, context);
    if (result.ok) return result;
    while (process.getActiveResourcesInfo().includes("FSReqCallback")) await nextTask();
    const below = `${(await this.#resolve(path)).toWellFormed()}/`;
    if (result.error.path?.startsWith(below)) result.error.path = `${below}…`;
    return result;
  }

  async #exec({ command, options, shellPath, shellEnv, listener }, context, abort) {
    const env = this.makeEnv({ cwd: this.env.cwd, shellPath, shellEnv });
    const output = new Output(options?.window);
    const onOutput = (text, _, { stream, skipped }) => {
      output.push(text, skipped, stream);
      if (listener === "throw") throw new Error("from the listener");
      if (listener === "abort") abort.abort();
      if (listener === "cleanup") env.cleanup(BACKGROUND_CONTEXT);
    };
    const result = await env.exec(command, listener === "none" ? options : { ...options, onOutput }, context);
    return { ...result, output: output.seen() };
  }

  async #tool({ call, input }, context) {
    const [output, diagnostics] = [new Output(TOOL_WINDOW), []];
    const api = {
      env: this.env,
      outputWindow: TOOL_WINDOW,
      output: (text, skipped) => output.push(text, skipped, "both"),
      retainedOutput: () => ({ text: output.seen(), truncated: false }),
      diagnostic: (diagnostic) => diagnostics.push(diagnostic),
    };
    return { ok: true, value: await TOOLS[call].execute(input, api, context), diagnostics };
  }
}

/** The text of each stream, however it was cut. With a window: its totals, and the tail that must not be skipped. */
class Output {
  texts = {};
  bytes = 0;
  newlines = 0;

  constructor(window) {
    this.window = window;
  }

  push(text, skipped, stream) {
    this.texts[stream] = (skipped ? "" : (this.texts[stream] ?? "")) + text;
    this.bytes += Buffer.byteLength(text) + (skipped?.bytes ?? 0);
    this.newlines += text.split("\n").length - 1 + (skipped?.newlines ?? 0);
  }

  seen() {
    const { texts, bytes, newlines, window } = this;
    if (!window) return { texts, bytes, newlines };
    const tail = (text) => {
      const lines = text.split("\n").slice(-window.maxLines - 1);
      return Buffer.from(lines.join("\n")).subarray(-window.maxBytes - 1);
    };
    return { tails: Object.entries(texts).map(([stream, text]) => [stream, tail(text)]), bytes, newlines };
  }
}

function observable(value, key) {
  if (key === "mtimeMs" && value > RECENT_MS) return "recent";
  if (typeof value === "string") {
    const text = withoutRandomNames(value);
    return text.length > 600 ? `${text.slice(0, 100)}… ${digest(Buffer.from(text, "utf16le"))}` : text;
  }
  if (value instanceof Uint8Array) return digest(value);
  if (value instanceof FileError) return observable({ FileError: value.code, path: value.path });
  if (value instanceof ExecutionError) return observable({ ExecutionError: value.code, spillPath: value.spillPath });
  if (value instanceof Error) return observable({ [value.name]: value.message });
  if (Array.isArray(value)) return value.map((item) => observable(item));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, observable(item, name)]));
}

/** `mkdtemp` ends a name in six random characters, and a temporary file has a UUID. */
function withoutRandomNames(text) {
  if (!text.includes("6/7/")) return text;
  return text
    .replace(/[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}/, "UUID")
    .replace(/ \([\da-f]{6}\)/g, "")
    .replace(/(6\/7\/.*?)[A-Za-z\d]{6}(?=\/|$| \d)/s, "$1XXXXXX");
}
