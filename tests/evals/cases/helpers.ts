/** What cases share: tool calls for solutions, and ways for a judge to run code. */
import assert from "node:assert/strict";
import type { Outcome, ToolCall } from "../case.ts";

export const bash = (command: string): ToolCall => ({ name: "bash", arguments: { command } });
export const read = (path: string): ToolCall => ({ name: "read", arguments: { path } });
export const write = (path: string, content: string): ToolCall => ({ name: "write", arguments: { path, content } });

export function edit(path: string, oldText: string, newText: string): ToolCall {
  return { name: "edit", arguments: { path, edits: [{ oldText, newText }] } };
}

/** The value of a JavaScript expression, which may `await`, in the workspace. Failing to give one fails the case. */
export async function evaluate(outcome: Outcome, expression: string): Promise<unknown> {
  const program = `console.log("\\n" + JSON.stringify(await (${expression}) ?? null)); process.exit(0);`;
  const { code, stdout, stderr } = await outcome.run("node --input-type=module", program);
  assert.equal(code, 0, `the check failed: ${stderr.match(/^\w*Error.*/m)?.[0] ?? stderr}`);
  try {
    return JSON.parse(stdout.trimEnd().split("\n").at(-1) ?? "");
  } catch {
    assert.fail("the agent's code ended the check early");
  }
}

export async function assertUnchanged(outcome: Outcome, files: Record<string, string>, ...paths: string[]) {
  for (const path of paths) assert.ok((await outcome.read(path)) === files[path], `${path} was changed`);
}
