/** What the IDE adds to Pi's coding tools: a prompt, and the user's say before anything changes. */
import { defineExtension, defineSignal, hook, section, ToolTask } from "@earendil-works/pi-durable";
import { bool, obj } from "@earendil-works/pi-schema";
import { settings } from "./settings.ts";

export const Decision = defineSignal({ name: "ide.decision", version: 1, schema: obj({ allow: bool() }) });
export const DECISION_KEY = "decision";

const NOTES_LINES = 500;

export const Prompt = defineExtension({
  name: "ide.prompt",
  sections: [
    section(
      "preamble",
      () =>
        "You are a coding agent in a browser IDE. Your tools work on the user's remote machine. Read before you edit, " +
        "make the smallest change that does the job, and check it by running the project's tests. The user may be " +
        "on a phone, so answer briefly.",
      { tag: false },
    ),
    section("cwd", ({ env }) => env?.cwd),
    section("project_notes", async ({ env }, context) => {
      const notes = await env?.readTextLines("AGENTS.md", { maxLines: NOTES_LINES }, context);
      return notes?.ok ? notes.value.join("\n") : undefined;
    }),
  ],
});

/** A call waits as a parked task, so the question is still there after a reload. Installing this again wakes it. */
export const approvals = () =>
  defineExtension({
    name: "ide.approvals",
    hooks: [
      hook(ToolTask, {
        async beforeTool(call, api, context) {
          if (call.name === "read") return undefined;
          const answer = await api.readSignal(Decision, DECISION_KEY, context);
          if (answer?.kind === "value")
            return answer.value.allow ? undefined : { block: "The user declined this call." };
          return settings.value.approve ? { sleep: { signals: [Decision.key(DECISION_KEY)] } } : undefined;
        },
      }),
    ],
  });
