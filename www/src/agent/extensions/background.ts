/**
 * Tools for programs that keep running, such as a dev server. Each is one of the IDE's terminals, so the user sees it
 * on every device and can end it. The model is told `localhost` addresses, which the page turns into previews: a
 * preview link is a credential, and does not belong with a model's provider.
 */
import { defineTool } from "@earendil-works/pi-durable";
import { int, obj, str } from "@earendil-works/pi-schema";
import { type Connection, getJob, type Job, listJobs, listPorts, startJob } from "pi-env-web";
import { isByAgent, isOfFolder, NAME_PREFIX, newName, numberOf } from "../../terminal/names.ts";
import type { Access } from "../access.ts";
import { plainOutput } from "../plain-output.ts";

/** How long a program gets to listen on a port, or to fail, before the model goes on. */
const START_MS = 15_000;
const POLL_MS = 250;
const TAIL_BYTES = 4000;

const byNumber = obj({ terminal: int() });

export const backgroundTools = ({ connection }: Access, root: string) => {
  const terminals = async () =>
    (await listJobs(connection, { prefix: NAME_PREFIX })).filter(({ name }) => isOfFolder(name, root));
  // The user's own terminals may show anything, so the model gets only those that it has started.
  const findOwn = async (number: number) => {
    const found = (await terminals()).findLast(({ name }) => isByAgent(name) && numberOf(name) === number);
    const job = found && (await getJob(connection, found.name));
    if (!job) throw new Error(`You have no terminal ${number}.`);
    return job;
  };

  return [
    defineTool({
      name: "background",
      description: "Start a command that keeps running, such as a dev server, in a new terminal.",
      parameters: obj({ command: str() }),
      async execute({ command }, api, context) {
        const [before, others] = await Promise.all([portsOf(connection), terminals()]);
        const number = 1 + Math.max(0, ...others.map(({ name }) => numberOf(name) ?? 0));
        const name = newName(number, root, true);
        const terminal = { cols: 100, rows: 30 };
        const job = await startJob(connection, { name, cwd: root, command, terminal, env: { TERM: "xterm-256color" } });
        const ports = await newPorts(connection, job, before, context.abortSignal);
        const addresses = ports.map((port) => `\nIt listens on http://localhost:${port}, which the user can open.`);
        api.output(`${await describe(connection, job, number)}${addresses.join("")}`);
        return { details: { ports } };
      },
    }),
    defineTool({
      name: "terminal_output",
      description: "Read the latest output of such a terminal.",
      parameters: byNumber,
      replay: "safe",
      async execute({ terminal }, api) {
        api.output(await describe(connection, await findOwn(terminal), terminal));
        return {};
      },
    }),
    defineTool({
      name: "terminal_close",
      description: "End such a terminal.",
      parameters: byNumber,
      async execute({ terminal }, api) {
        const job = await findOwn(terminal);
        await job.stop();
        await job.remove();
        api.output(`Terminal ${terminal} is closed.`);
        return {};
      },
    }),
  ];
};

async function portsOf(connection: Connection): Promise<number[]> {
  // Not every host can list them, and the program is of use without.
  return [...new Set((await listPorts(connection).catch(() => [])).map(({ port }) => port))];
}

async function newPorts(connection: Connection, job: Job, before: number[], abort?: AbortSignal): Promise<number[]> {
  const signal = AbortSignal.any([AbortSignal.timeout(START_MS), ...(abort ? [abort] : [])]);
  const over = job.wait(signal).then(Boolean, () => true);
  for (;;) {
    const isOver = await Promise.race([over, new Promise((resolve) => setTimeout(resolve, POLL_MS))]);
    const ports = (await portsOf(connection)).filter((port) => !before.includes(port));
    if (isOver || ports.length > 0) return ports;
  }
}

/** Whether it runs, and the end of its output. */
async function describe(connection: Connection, job: Job, number: number): Promise<string> {
  const [info] = await listJobs(connection, { prefix: job.name });
  if (!info) return `Terminal ${number} was closed.`;
  const [decoder, enough] = [new TextDecoder(), new AbortController()];
  let text = "";
  const onData = (bytes: Uint8Array, { offset }: { offset: number }) => {
    text += decoder.decode(bytes, { stream: true });
    if (offset + bytes.length >= info.outputBytes) enough.abort();
  };
  if (info.outputBytes > 0) {
    await job
      .follow({ from: Math.max(0, info.outputBytes - TAIL_BYTES), onData, signal: enough.signal })
      .catch((error) => {
        if (!enough.signal.aborted) throw error;
      });
  }
  const state = info.state === "running" ? "is running" : `has ended, with exit code ${info.exitCode ?? "unknown"}`;
  return `Terminal ${number} ${state}. Its latest output:\n${plainOutput(text) || "(none)"}`;
}
