/** Keeps the agent's commands from waiting for a person who is not there, and their progress bars out of the output. */
import { defineExtension, type ToolExecutionApi, wrapTool } from "@earendil-works/pi-durable";
import { createBashTool } from "@earendil-works/pi-durable/tools";
import { num, obj, opt, str } from "@earendil-works/pi-schema";
import { lastStates } from "../plain-output.ts";

const DEFAULT_TIMEOUT_SECONDS = 600;
const MOST_HELD_CHARS = 64 << 10;

/** With an editor that changes nothing, git takes the message that it proposes, and refuses an empty one. */
export const UNATTENDED_ENV = { GIT_EDITOR: "true", EDITOR: "false", VISUAL: "false", GIT_TERMINAL_PROMPT: "0" };

const parameters = obj(
  {
    command: str({ description: "Bash command to execute" }),
    timeout: opt(num({ description: `Timeout in seconds, by default ${DEFAULT_TIMEOUT_SECONDS}` })),
  },
  { open: true },
);

export const Commands = defineExtension({
  name: "ide.commands",
  wraps: [
    wrapTool(createBashTool(), (bash) => ({
      ...bash,
      parameters,
      async execute(args, api, context) {
        const { output, flush } = wholeLines(api);
        const timeout = args.timeout ?? DEFAULT_TIMEOUT_SECONDS;
        return bash.execute({ ...args, timeout }, { ...api, output }, context).finally(flush);
      },
    })),
  ],
});

/** Pi drops each CR, which joins all states of a progress bar. This holds a line until it ends, and passes its last state. */
function wholeLines(api: ToolExecutionApi) {
  let held = "";
  const flush = () => {
    if (held) api.output(lastStates(held));
    held = "";
  };
  const output: ToolExecutionApi["output"] = (chunk, skipped) => {
    if (skipped || typeof chunk !== "string") {
      flush();
      return api.output(chunk, skipped);
    }
    const text = held + chunk;
    const end = text.length > MOST_HELD_CHARS ? text.length : text.lastIndexOf("\n") + 1;
    held = text.slice(end);
    if (end > 0) api.output(lastStates(text.slice(0, end)));
  };
  return { output, flush };
}
