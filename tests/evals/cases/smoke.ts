/** Whether the model, the tools and the remote arm work at all. If not, the rest of the run is skipped. */
import assert from "node:assert/strict";
import type { Case } from "../case.ts";
import { read, write } from "./helpers.ts";

export const SMOKE: Case = {
  id: "smoke",
  set: "smoke",
  files: { "word.txt": "lighthouse\n" },
  prompt: "Read word.txt, write its word in capitals to loud.txt, and tell me the word.",
  async judge(outcome) {
    assert.equal((await outcome.read("loud.txt"))?.trim(), "LIGHTHOUSE");
    assert.match(outcome.answer, /lighthouse/i);
  },
  solution: { calls: [read("word.txt"), write("loud.txt", "LIGHTHOUSE\n")], answer: "It is lighthouse." },
};
