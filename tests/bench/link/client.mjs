// The measuring half of the link benchmark. It runs in Node, in a page and in a worker, and gives milliseconds.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { getOrThrow } from "@earendil-works/pi-durable/env";
import { connect, openTerminal, RemoteExecutionEnv } from "pi-env-web";
import { JOBS, prepare } from "../../round-trips/jobs.mjs";

const PROMPT = "ready> ";
let connection;
let env;
const contents = new Map();

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

async function repeated(times, work) {
  const results = [];
  while (results.length < times) results.push(await timed(work));
  return median(results);
}

const smallCall = async () => getOrThrow(await env.fileInfo(".", context));

/** A new session, whose scheduler knows nothing of the link. Gives the idle round trip. */
export async function open({ cwd, ...options }) {
  await close();
  connection = connect(options);
  env = new RemoteExecutionEnv({ connection, id: "bench", cwd });
  await smallCall();
  return repeated(5, smallCall);
}

export const close = () => connection?.close();
export const prepareJobs = () => prepare(env);
export const job = (index) => repeated(3, () => JOBS[index].run(env));

/** From the open socket to the first result, on a target that needs no login. */
export async function firstResult(options) {
  let opened;
  const openSocket = (url) => Object.assign(new WebSocket(url), { onopen: () => (opened = performance.now()) });
  const fresh = connect({ ...options, openSocket });
  getOrThrow(await new RemoteExecutionEnv({ connection: fresh, id: "bench", cwd: "/" }).exists(".", context));
  const elapsed = performance.now() - opened;
  await fresh.close();
  return elapsed;
}

/** Fetches a file, for `transfer` to write back. */
export async function load(path) {
  contents.clear();
  contents.set(path, getOrThrow(await env.readBinaryFile(path, context)));
}

export function transfer(direction, path, copies = 1) {
  const one = (_, copy) =>
    direction === "read"
      ? env.readBinaryFile(path, context)
      : env.writeFile(`copy${copy}`, contents.get(path), context);
  return timed(async () => (await Promise.all(Array.from({ length: copies }, one))).map(getOrThrow));
}

/** A shell, and a way to type and wait for what it prints. */
async function openShell() {
  let [tail, wanted, onSeen] = ["", PROMPT];
  const decoder = new TextDecoder();
  const seen = () => new Promise((resolve) => (onSeen = resolve));
  const onData = (bytes) => {
    tail = (tail + decoder.decode(bytes.subarray(-100))).slice(-100);
    if (tail.endsWith(wanted)) onSeen();
  };
  const options = { cwd: "/", argv: ["sh", "-i"], env: { PS1: PROMPT }, cols: 80, rows: 24, onData };
  const [, terminal] = await Promise.all([seen(), openTerminal(connection, options)]);
  const type = (keys, answer) => {
    [tail, wanted] = ["", answer];
    return Promise.all([seen(), terminal.write(keys)]);
  };
  return { terminal, type };
}

/** A transfer's time, and the medians of small calls and of echoes beside it that began after `fromMs`. */
export async function beside(direction, path, copies, fromMs = 0) {
  const { terminal, type } = await openShell();
  let elapsed;
  const moving = transfer(direction, path, copies).then((ms) => (elapsed = ms));
  await sleep(fromMs);
  const sample = async (work) => {
    const delays = [];
    // Or each would begin just as a piece has passed.
    for (; elapsed === undefined; await sleep(7 * (delays.length % 5))) delays.push(await timed(work));
    return median(delays);
  };
  const [call, echo] = await Promise.all([sample(smallCall), sample(() => type("x", "x")), moving]);
  await terminal.close();
  return { elapsed, call, echo };
}

export async function interrupt() {
  const { terminal, type } = await openShell();
  const delays = [];
  while (delays.length < 3) {
    await terminal.write("yes\n");
    await sleep(1000);
    delays.push(await timed(() => type("\x03", PROMPT)));
  }
  await terminal.close();
  return median(delays);
}

export const listDir = (path) => repeated(5, async () => getOrThrow(await env.listDir(path, context)));
export const readLines = (path) => repeated(3, async () => getOrThrow(await env.readTextLines(path, {}, context)));

/** With the window of Pi Durable's bash tool. */
export function exec(command) {
  const window = { maxBytes: 50 * 1024, maxLines: 2000, minIntervalMs: 100, bytesPerSecond: 100 * 1024 };
  return timed(async () => getOrThrow(await env.exec(command, { window, onOutput() {} }, context)));
}

/** Gives the wasm memory afterwards, which is its peak. */
export async function readThrough(path, size, step) {
  const reader = getOrThrow(await env.openBinaryReader(path, undefined, context));
  for (let offset = 0; offset < size; offset += step) getOrThrow(await reader.read(offset, step, context));
  await reader.close(context);
  return connection.stats().memoryBytes;
}
