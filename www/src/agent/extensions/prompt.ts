/** What the model is told of its situation. */
import { defineExtension, section } from "@earendil-works/pi-durable";

const NOTES_LINES = 500;

export const Prompt = defineExtension({
  name: "ide.prompt",
  sections: [
    section(
      "preamble",
      () =>
        "You are a coding agent in a browser IDE. Your tools work on the user's remote machine. Read before you edit, " +
        "make the smallest change that does the job, and check it by running the project's tests. The user may be " +
        "on a phone, so answer briefly. The user can open any http://localhost:PORT address that you write.",
      { tag: false },
    ),
    section("cwd", ({ env }) => env?.cwd),
    section("project_notes", async ({ env }, context) => {
      const notes = await env?.readTextLines("AGENTS.md", { maxLines: NOTES_LINES }, context);
      return notes?.ok ? notes.value.join("\n") : undefined;
    }),
  ],
});
