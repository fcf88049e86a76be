// The IDE with a real model. Nothing here depends on what the model says.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { useStage } from "../ide/ide.mjs";
import { waitFor } from "../support/index.mjs";
import { CONTEXT_TOKENS, startLlama } from "./llama.mjs";

const TURN_LIMIT = { timeoutMs: 600_000, intervalMs: 100 };
const stage = useStage();
let llama;
before(async () => {
  llama = await startLlama();
});
after(() => llama.kill());

/** Lets the form find the model and its context size. `requests` are those of the conversation, summaries included. */
async function openAgent(t) {
  const ide = await stage.open(t, stage.folder());
  await ide.pane("Agent");
  await ide.press("Model settings");
  await ide.page.getByLabel("Provider").selectOption("OpenAI-compatible server");
  await ide.page.getByLabel("Base URL").fill(llama.url);
  await ide.press("Test");
  await ide.sees("The model answers.");
  assert.equal(await ide.page.getByLabel("Context window").inputValue(), String(CONTEXT_TOKENS));
  await ide.press("Save settings");
  const requests = [];
  ide.page.on("request", (request) => {
    if (request.method() === "POST" && request.url().startsWith(llama.url)) requests.push(request.postDataJSON());
  });

  async function turn(text) {
    const before = requests.length;
    await ide.ask(text);
    await waitFor(() => requests.length > before, "a request", TURN_LIMIT);
    const isOver = async () => {
      if (await ide.button("Deny").isVisible()) await ide.press("Deny");
      return !(await ide.button("Stop").isVisible());
    };
    await waitFor(isOver, "the end of the turn", TURN_LIMIT);
    assert.deepEqual(await ide.page.getByRole("alert").allInnerTexts(), []);
  }
  return { ide, requests, turn };
}

/** By the server's own template and tokenizer. */
async function promptTokens(request) {
  const post = async (path, body) =>
    (await fetch(new URL(path, llama.url), { method: "POST", body: JSON.stringify(body) })).json();
  const { prompt } = await post("/apply-template", { messages: request.messages, tools: request.tools });
  return (await post("/tokenize", { content: prompt })).tokens.length;
}

test("thirty turns go on past a summary, each with room for an answer", async (t) => {
  const { ide, requests, turn } = await openAgent(t);
  for (let number = 1; number <= 30; number++) {
    const facts = Array.from({ length: 8 }, (_, shelf) => `Shelf ${number}-${shelf} holds ${number * 7 + shelf} jars.`);
    await turn(`${facts.join(" ")} Reply with one word: are there jars?`);
  }
  const answers = requests.filter(({ tools }) => tools);
  const summaries = requests.length - answers.length;
  t.diagnostic(`${answers.length} answers and ${summaries} summaries`);
  assert.ok(summaries >= 1 && summaries <= 15 && requests.at(-1).tools, `${summaries} summaries`);
  for (const request of answers) {
    assert.ok(request.max_tokens >= 256);
    assert.ok((await promptTokens(request)) + 256 <= CONTEXT_TOKENS);
  }
  await ide.page.getByTitle(/The context holds [\d,]+ of 4,096 tokens/).waitFor();
});

test("Stop and a killed server in the middle of an answer are both reported, and the next turn works", async (t) => {
  const { ide, turn } = await openAgent(t);
  // The server then cannot end an answer by itself, however little the model has to say.
  async function beginEndlessAnswer() {
    const endless = (route) => route.continue({ postData: { ...route.request().postDataJSON(), ignore_eos: true } });
    await ide.page.route(`${llama.url}/chat/completions`, endless, { times: 1 });
    await ide.ask("Tell a long story.");
    await ide.sees("Answering");
  }
  await beginEndlessAnswer();
  await ide.press("Stop");
  await ide.sees("The answer was interrupted");
  await ide.sees("Stopped");
  await turn("Reply with one word: hello");

  await beginEndlessAnswer();
  await llama.kill();
  await ide.sees(/cannot be reached, or broke off.*Trying again in/);
  await ide.page.getByRole("alert").getByText("cannot be reached, or broke off").waitFor();
  await llama.serve();
  await turn("Reply with one word: hello");
});
