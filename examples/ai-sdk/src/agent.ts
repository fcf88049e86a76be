/** An agent with one tool, which runs its commands in the sandbox. */
import { jsonSchema, type LanguageModel, stepCountIs, streamText, tool } from "ai";
import type { Connection } from "pi-env-web";
import { remoteSandbox } from "./sandbox.ts";

const MAX_STEPS = 20;
const MAX_OUTPUT_CHARS = 20_000;

const shell = tool({
  description: "Run a shell command",
  inputSchema: jsonSchema<{ command: string }>({
    type: "object",
    properties: { command: { type: "string" } },
    required: ["command"],
  }),
  execute: async ({ command }, { experimental_sandbox: sandbox, abortSignal }) =>
    sandbox?.run({ command, abortSignal, maxOutputLength: MAX_OUTPUT_CHARS }),
});

export async function ask(model: LanguageModel, connection: Connection, cwd: string, prompt: string): Promise<string> {
  const sandbox = remoteSandbox(connection, cwd);
  const answer = streamText({
    model,
    system: sandbox.description,
    prompt,
    tools: { shell },
    stopWhen: stepCountIs(MAX_STEPS),
    experimental_sandbox: sandbox,
  });
  return await answer.text;
}
