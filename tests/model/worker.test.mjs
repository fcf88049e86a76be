// The worker example with a real model. Nothing here depends on what the model says.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, startExample } from "../examples/worker-setup.mjs";
import { waitFor } from "../support/index.mjs";
import { CONTEXT_TOKENS, startLlama } from "./llama.mjs";

test("the worker's agent talks on past its context's size, and reports a server that is gone", async (t) => {
  const llama = await startLlama();
  const worker = await startExample({
    MODEL_URL: llama.url,
    MODEL_ID: llama.model,
    MODEL_CONTEXT: String(CONTEXT_TOKENS),
  });
  t.after(() => Promise.all([llama.kill(), worker.stop()]));
  async function turn(prompt) {
    await ask(worker, "POST", "/agents/real", { prompt });
    const whenIdle = async () => {
      const status = await ask(worker, "GET", "/agents/real");
      return !status.busy && status;
    };
    return waitFor(whenIdle, "the end of the turn", { timeoutMs: 600_000, intervalMs: 200 });
  }

  let status;
  for (let number = 1; number <= 10; number++) {
    const facts = Array.from(
      { length: 32 },
      (_, shelf) => `Shelf ${number}-${shelf} holds ${number * 7 + shelf} jars.`,
    );
    status = await turn(`${facts.join(" ")} Reply with one word: are there jars?`);
    assert.deepEqual([status.failure, status.messages.at(-1).role], [undefined, "assistant"]);
  }
  assert.ok(status.messages.some(({ text }) => text.includes("<summary>")));

  await llama.kill();
  assert.equal((await turn("Hello")).failure.reason, "model_error");
  await llama.serve();
  assert.equal((await turn("Reply with one word: hello")).failure, undefined);
});
