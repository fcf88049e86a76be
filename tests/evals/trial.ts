/** One trial: a fresh sandbox, the proof that it is sound, the agent, and then the judge. */
import { AssertionError } from "node:assert";
import { runAgent, type Task, type Work } from "./agent.ts";
import type { OpenArm } from "./arms/arm.ts";
import { openLocal } from "./arms/local.ts";
import { openRemote } from "./arms/remote.ts";
import { ARMS, type ArmName, type Case, type Mount } from "./case.ts";
import { Refusal } from "./refusal.ts";
import type { Ending, Observed } from "./results.ts";
import { proveIsolation } from "./sandbox/proof.ts";
import { createSandbox, quote, type Sandbox } from "./sandbox/sandbox.ts";
import { INSIDE, type Stage } from "./sandbox/stage.ts";

const PREAMBLE =
  `You are a coding agent. Your project is in ${INSIDE.workspace}, where your commands start. ` +
  "There is no network but loopback, and nobody to ask: finish the task with your tools, then answer briefly.";

/** All that differs between the instructions of two arms. */
const NOTES: Record<Mount, string> = {
  product:
    "pi-env-web is installed: pi-env-relay is on PATH, and Node can import the package pi-env-web and its peers.",
  docs: `The manual of pi-env-web is in ${INSIDE.docs}.`,
  source: `The source of pi-env-web is in ${INSIDE.source}.`,
};

type Settings = Omit<Task, "instructions" | "prompt">;

/** Proves an arm sound on an empty workspace, so that a leak stops the run before it has cost anything. */
export async function checkArm(stage: Stage, name: ArmName): Promise<void> {
  try {
    await withSandbox(stage, name, { files: {} }, (sandbox) => withProvenArm(stage, name, sandbox, async () => {}));
  } catch (error) {
    throw error instanceof Refusal ? error : new Refusal(`cannot start the arm "${name}": ${error}`);
  }
}

/** Throws only a `Refusal`. Any other failure is what was observed. */
export async function runTrial(
  stage: Stage,
  name: ArmName,
  subject: Case,
  settings: Settings,
): Promise<Observed & Pick<Work, "transcript">> {
  const instructions = [PREAMBLE, ...ARMS[name].mounts.map((mount) => NOTES[mount])].join("\n");
  try {
    return await withSandbox(stage, name, subject, async (sandbox) => {
      const { answer, error, ...work } = await withProvenArm(stage, name, sandbox, async (arm) => ({
        ...(await runAgent(arm, { ...settings, instructions, prompt: subject.prompt })),
        reconnects: arm.reconnects?.(),
      }));
      const ending: Ending = error ? { status: "errored", detail: error } : await judge(subject, sandbox, answer);
      return { ...ending, ...work };
    });
  } catch (error) {
    if (error instanceof Refusal) throw error;
    return { status: "errored", detail: String(error), measures: {}, transcript: [] };
  }
}

export async function withSandbox<T>(
  stage: Stage,
  name: ArmName,
  { files, setup = "true" }: Pick<Case, "files" | "setup">,
  use: (sandbox: Sandbox) => Promise<T>,
): Promise<T> {
  const sandbox = createSandbox(stage, ARMS[name].mounts, files);
  try {
    const { code, stderr } = await sandbox.run(`set -e\n${setup}`);
    if (code !== 0) throw new Error(`its sandbox could not be set up: ${stderr}`);
    return await use(sandbox);
  } finally {
    await sandbox[Symbol.asyncDispose]();
  }
}

async function withProvenArm<T>(stage: Stage, name: ArmName, sandbox: Sandbox, use: (arm: OpenArm) => Promise<T>) {
  const arm = await (ARMS[name].env === "local" ? openLocal : openRemote)(sandbox);
  try {
    await proveIsolation(arm.env, sandbox, stage);
    return await use(arm);
  } finally {
    await arm[Symbol.asyncDispose]();
  }
}

export async function judge(subject: Case, { run }: Sandbox, answer: string): Promise<Ending> {
  // Not from outside: the agent's file may be a link to one of the runner's.
  const read = async (path: string) => {
    const { code, stdout } = await run(`test -f ${quote(path)} && cat -- ${quote(path)}`);
    return code === 0 ? stdout : undefined;
  };
  try {
    return { status: "scored", ...((await subject.judge({ answer, run, read })) ?? { verdict: "pass" }) };
  } catch (error) {
    if (!(error instanceof AssertionError)) return { status: "unscored", detail: `the judge threw ${error}` };
    return { status: "scored", verdict: "fail", detail: error.message.slice(0, 2000) };
  }
}
