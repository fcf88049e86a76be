/** Keeps the agent's commands from waiting for a person who is not there. */
import { defineExtension, wrapTool } from "@earendil-works/pi-durable";
import { createBashTool } from "@earendil-works/pi-durable/tools";
import { num, obj, opt, str } from "@earendil-works/pi-schema";

const DEFAULT_TIMEOUT_SECONDS = 600;

/** With an editor that changes nothing, git takes the message that it proposes, and refuses an empty one. */
export const UNATTENDED_ENV = { GIT_EDITOR: "true", EDITOR: "false", VISUAL: "false", GIT_TERMINAL_PROMPT: "0" };

const parameters = obj(
  {
    command: str({ description: "Bash command to execute" }),
    timeout: opt(num({ description: `Timeout in seconds, by default ${DEFAULT_TIMEOUT_SECONDS}` })),
  },
  { open: true },
);

export const CommandTimeout = defineExtension({
  name: "ide.command-timeout",
  wraps: [
    wrapTool(createBashTool(), (bash) => ({
      ...bash,
      parameters,
      execute: (args, api, context) =>
        bash.execute({ ...args, timeout: args.timeout ?? DEFAULT_TIMEOUT_SECONDS }, api, context),
    })),
  ],
});
