// What the agent says of itself when a model, the link or the user does something out of the ordinary.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { becomes, read, useStage } from "../ide/ide.mjs";
import { isAlive, waitFor } from "../support/index.mjs";
import { bash, call, inOrder, openAgent } from "./support.mjs";

const stage = useStage();
const never = new Promise(() => {});

async function runningCommand(t, options) {
  const opened = await openAgent(stage, t, inOrder(bash("echo $$ > pid; sleep 600"), { text: "Next." }), options);
  await opened.ide.ask("Go");
  await opened.ide.sees("Running a command");
  const pid = await waitFor(() => existsSync(join(opened.root, "pid")) && Number(read(opened.root, "pid")));
  return { ...opened, pid };
}

for (const contextTokens of [4096, 16_384, 32_768]) {
  test(`with a context of ${contextTokens} tokens, answers have room and summaries are rare`, async (t) => {
    const paragraph = "word ".repeat(contextTokens / 16);
    const { promise: hold, resolve: goOn } = Promise.withResolvers();
    const script = ({ tools }) => (tools ? { text: `${paragraph}end` } : { text: "A summary", hold, finish: "length" });
    const { ide, model } = await openAgent(stage, t, script, { contextTokens });
    const answers = () => model.requests.filter(({ tools }) => tools);
    void ide.sees("Summarising earlier messages").then(goOn);
    for (let turn = 1; turn <= 14; turn++) {
      await ide.ask(`Question ${turn}`);
      await waitFor(() => answers().length === turn);
      await ide.button("Stop").waitFor({ state: "hidden" });
    }
    const summaries = model.requests.length - answers().length;
    assert.ok(summaries >= 1 && summaries <= 4, `${summaries} summaries`);
    assert.ok(Math.min(...answers().map((request) => request.max_tokens)) >= 256);
    assert.equal(await ide.page.getByRole("alert").count(), 0);
    await ide.page.getByTitle(new RegExp(`holds [\\d,]+ of ${contextTokens.toLocaleString("en")} tokens`)).waitFor();
  });
}

test("a file that is larger than a small context is cut to fit", async (t) => {
  const files = { "long.txt": "a line of text\n".repeat(1900) };
  const script = ({ messages }) =>
    messages.at(-1).role === "tool" ? { text: "Read it." } : call("read", { path: "long.txt" });
  const withSummary = (request) => (request.tools ? script(request) : { text: "A summary" });
  const { ide, model } = await openAgent(stage, t, withSummary, { files, contextTokens: 4096 });
  await ide.ask("Go");
  await ide.sees("Read it.");
  assert.match(JSON.stringify(model.requests.at(-1)), /characters are left out/);
});

test("an answer that is cut off, empty, silent or wrongly ended is reported and tried again", async (t) => {
  const script = inOrder(
    { text: "Half of", finish: "length" },
    {},
    { hold: never },
    { ...bash("touch ran"), finish: "stop" },
    { text: "Finished." },
  );
  const { ide, root } = await openAgent(stage, t, script, { silenceSeconds: 2 });
  await ide.ask("Go");
  await ide.sees("cut off at the model's length limit");
  await ide.press("Go on");
  await ide.sees(/returned an empty response\. Trying again in \d s/);
  await ide.sees("Waiting for the model");
  await ide.sees(/it sent nothing for 2 seconds\. Trying again/);
  await ide.sees("Finished.");
  assert.ok(existsSync(join(root, "ran")));
});

test("a provider's error is a sentence, and Try again asks once more", async (t) => {
  const script = inOrder({ status: 400, text: '{"error": {"message": "The moon is wrong"}}' }, { text: "Better." });
  const { ide } = await openAgent(stage, t, script);
  await ide.ask("Go");
  await becomes(() => ide.page.getByRole("alert").innerText(), /^400:? The moon is wrong\.\s+Try again$/);
  await ide.press("Try again");
  await ide.sees("Better.");
});

test("after a reload during an answer it shows once, marked as interrupted", async (t) => {
  const script = inOrder({ text: "The same start", hold: never }, { text: "The same start, and its end." });
  const { ide, root, log } = await openAgent(stage, t, script);
  await ide.ask("Go");
  // A second device sees only what has been stored.
  const other = await stage.open(t, root);
  await other.pane("Agent");
  await other.sees("The same start");
  await ide.reload();
  await ide.sees("and its end.");
  assert.equal((await log()).match(/The same start/g).length, 1);
  assert.match(await log(), /An answer was interrupted, and started again/);
  assert.doesNotMatch(await log(), /host stopped/);
});

test("Stop gives a queued message back", async (t) => {
  const { ide, pid } = await runningCommand(t);
  await ide.ask("One more thing");
  await ide.page.locator(".said.queued").waitFor();
  await ide.page.getByLabel("Message to the agent").fill("Half typed");
  await ide.press("Stop");
  await ide.sees("Stopped");
  assert.equal(await ide.page.getByLabel("Message to the agent").inputValue(), "One more thing\n\nHalf typed");
  await waitFor(() => !isAlive(pid));
});

for (const ending of ["comes back", "finds a new relay"]) {
  test(`Stop during an outage says that the command goes on, and stops it when the link ${ending}`, async (t) => {
    const { ide, pid, log } = await runningCommand(t);
    stage.chain.proxy.refuse();
    await ide.sees("Waiting for the connection");
    await ide.press("Stop");
    await ide.sees("Until then a command goes on");
    assert.ok(isAlive(pid));
    assert.doesNotMatch(await log(), /Stopped/);
    if (ending === "finds a new relay") await stage.chain.relay.restart();
    stage.chain.proxy.restore();
    await ide.sees("Stopped");
    await waitFor(() => !isAlive(pid));
  });
}

test("New conversation asks during a run, and does nothing during an outage", async (t) => {
  const { ide, pid, log } = await runningCommand(t);
  await ide.press("New conversation");
  await ide.press("Cancel", ide.dialog);
  stage.chain.proxy.refuse();
  await ide.sees("Waiting for the connection");
  await ide.press("New conversation");
  await ide.press("Stop and start anew");
  await ide.sees("nothing has changed");
  stage.chain.proxy.restore();
  await ide.sees("Running a command");
  await ide.ask("Queued behind it");
  await ide.page.locator(".said.queued").waitFor();
  assert.ok(isAlive(pid));
  assert.match(await log(), /sleep 600/);

  await ide.press("New conversation");
  await ide.press("Stop and start anew");
  await ide.sees("What should change?");
  await waitFor(() => !isAlive(pid));
});

test("on a phone, output with CR shows its last state, and a wide table keeps its words whole", async (t) => {
  const row = (cell) => `|${` ${cell} |`.repeat(8)}`;
  const table = [row("Heading"), row("---"), row("unbreakable")].join("\n");
  const { ide } = await openAgent(stage, t, [bash(String.raw`printf '1%%\r50%%\r100%%\r\nend\r\n'`), { text: table }], {
    size: "phone",
  });
  await ide.ask("Go");
  await ide.sees("unbreakable");
  assert.equal(await ide.page.locator(".tool pre").innerText(), "100%\nend");
  const cell = await ide.page.getByRole("cell").first().boundingBox();
  assert.ok(cell.height < 40, "the word is on one line");
  assert.equal(await ide.page.getByRole("log").evaluate((log) => log.scrollWidth - log.clientWidth), 0);
});
