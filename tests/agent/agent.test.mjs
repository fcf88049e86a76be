// The model is scripted, and is reached through pi-ai's real OpenAI-compatible provider.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inflateRawSync } from "node:zlib";
import { becomes, read, useStage, writeFiles } from "../ide/ide.mjs";
import { isAlive } from "../support/index.mjs";
import { bash, scripted } from "./support.mjs";

const stage = useStage();

test("the agent's code loads only when it is opened, and with no model it says how to set one", async (t) => {
  const ide = await stage.open(t, stage.folder());
  const loaded = () => ide.page.evaluate(() => performance.getEntriesByType("resource").map(({ name }) => name));
  await ide.prompt();
  assert.doesNotMatch((await loaded()).join(), /agent/);
  await ide.pane("Agent");
  await ide.sees("No model is set");
  assert.equal(await ide.page.getByLabel("Message to the agent").count(), 0);
  assert.match((await loaded()).join(), /agent/);
  for (const url of await loaded()) assert.equal(new URL(url).origin, stage.chain.proxy.httpUrl);
});

test("each built-in provider offers its models, and needs a key", async (t) => {
  const ide = await stage.open(t, stage.folder());
  const [provider, model] = ["Provider", "Model"].map((label) => ide.page.getByLabel(label, { exact: true }));
  await ide.pane("Agent");
  await ide.press("Set a model");
  await model.selectOption({ index: 1 });
  for (const name of (await provider.getByRole("option").allTextContents()).slice(1, -1)) {
    // Read as soon as the form has redrawn, which is before the new provider's list can have come.
    const offered = await provider.evaluate(async (select, label) => {
      select.value = [...select.options].find((option) => option.text === label).value;
      select.dispatchEvent(new Event("change", { bubbles: true }));
      await Promise.resolve();
      return [...select.form.querySelectorAll("select")[1].options].map((option) => option.text);
    }, name);
    assert.deepEqual(offered, ["Choose a model"]);
    await model.selectOption({ index: 1 });
  }
  const chosen = await model.inputValue();
  await ide.press("Save settings");
  await ide.page.getByLabel("API key").fill("unused");
  await ide.press("Save settings");
  await ide.sees("What should change?");
  await ide.sees(chosen);
});

test("a wrong key is reported, and the right one is sent to the model alone and not kept past the tab", async (t) => {
  const key = "key-that-must-stay-here";
  const model = await scripted(t, () => ({ text: "Welcome." }), { apiKey: key });
  const ide = await stage.visitor(t);
  const toRelay = [];
  ide.page.on("websocket", (socket) => socket.on("framesent", ({ payload }) => toRelay.push(Buffer.from(payload))));
  ide.page.on("request", (request) => {
    if (!request.url().startsWith(model.url)) toRelay.push(JSON.stringify([request.url(), request.headers()]));
  });
  await ide.page.goto(stage.link(stage.folder({ "AGENTS.md": "Indent with tabs." })));
  await ide.setModel(model, { key: "wrong" });
  await ide.ask("Hello");
  await ide.sees(/wrong API key.*Check the API key/s);
  await ide.setModel(model, { key });
  await ide.ask("Again");
  await ide.sees("Welcome.");

  assert.match(JSON.stringify(model.requests.at(-1)), /Indent with tabs/);
  const sent = toRelay.map(plain).join();
  assert.ok(sent.includes("AGENTS.md") && !sent.includes(key));
  assert.ok(!(await ide.page.evaluate(() => JSON.stringify(localStorage))).includes(key));
});

test("nothing is written or run until it is allowed, and the question outlives a reload", async (t) => {
  const root = stage.folder();
  const write = {
    toolCalls: [{ name: "write", arguments: { path: "note.txt", content: "hello\n", command: "decoy" } }],
  };
  const model = await scripted(t, [bash("touch denied"), write, bash("touch unasked"), { text: "Finished." }]);
  const ide = await stage.open(t, root);
  await ide.setModel(model);
  await ide.ask("Go");
  await ide.press("Deny", ide.tool("Run touch denied"));
  await ide.button("Allow", ide.tool("Write note.txt")).waitFor();
  assert.match(await ide.tool("Write note.txt").locator("header").innerText(), /note\.txt/);
  assert.match(JSON.stringify(model.requests.at(-1)), /declined/);

  await ide.reload();
  await ide.button("Allow", ide.tool("Write note.txt")).waitFor();
  assert.deepEqual(readdirSync(root), []);
  await ide.press("Allow");
  await ide.button("Allow", ide.tool("Run touch unasked")).waitFor();
  await ide.setModel(model, { approve: false });
  await ide.sees("Finished.");
  assert.deepEqual([readdirSync(root), read(root, "note.txt")], [["note.txt", "unasked"], "hello\n"]);
});

test("text and output show as they come, and Stop ends the command", async (t) => {
  const root = stage.folder();
  const { promise: hold, resolve: goOn } = Promise.withResolvers();
  const command = "echo early-$((40 + 2)); echo $$ > pid; sleep 600";
  const model = await scripted(t, [{ text: "Half a thought", hold, ...bash(command) }]);
  const ide = await stage.open(t, root);
  await ide.setModel(model, { approve: false });
  await ide.ask("Go");
  await ide.sees("Half a thought");
  goOn();
  await ide.sees("early-42");
  await becomes(() => existsSync(join(root, "pid")) && /\n/.test(read(root, "pid")), true);
  await ide.press("Stop");
  await ide.sees("Stopped");
  await becomes(() => isAlive(Number(read(root, "pid"))), false);
});

test("a run that a reload cuts short goes on, and does not run its command twice", async (t) => {
  const root = stage.folder();
  const model = await scripted(t, [
    bash("echo ran | tee -a runs; until [ -e go ]; do sleep 0.05; done; echo result-$((6 * 7))"),
    { text: "Carrying on." },
    { text: "Old." },
  ]);
  const ide = await stage.open(t, root);
  await ide.setModel(model, { approve: false });
  await ide.ask("First question");
  await ide.page.locator(".tool pre", { hasText: "ran" }).waitFor();
  await ide.reload();
  writeFiles(root, { go: "" });
  await ide.sees("Carrying on.");
  assert.match(JSON.stringify(model.requests.at(-1)), /result-42/);
  assert.equal(read(root, "runs"), "ran\n");

  await ide.press("New conversation");
  await ide.sees("What should change?");
  await ide.ask("Second question");
  await becomes(() => JSON.stringify(model.requests.at(-1)), /Second question/);
  assert.doesNotMatch(JSON.stringify(model.requests.at(-1)), /First question/);
  await ide.press("Show earlier conversations");
  await ide.sees("First question");
});

test("markup from the model or a command stays text", async (t) => {
  const root = stage.folder();
  const markup = "<img src=x onerror=alert(1)>";
  writeFiles(root, { "page.html": markup });
  const text = `${markup}\n\nInline <b>tag</b> & a < b, [link](javascript:alert(1)), ![pixel](${stage.chain.proxy.httpUrl}/icon.svg)`;
  const model = await scripted(t, [bash("cat page.html"), { text }]);
  const ide = await stage.open(t, root);
  await ide.setModel(model, { approve: false });
  await ide.ask(markup);
  await ide.sees("Inline <b>tag</b> & a < b, [link](javascript:alert(1)), pixel");
  const log = ide.page.getByRole("log");
  assert.equal((await log.innerText()).split(markup).length - 1, 3);
  assert.equal(await log.locator("img, b, a[href^=javascript]").count(), 0);
});

/** A link message as text. The first byte of a segment says whether what follows its header is deflated. */
function plain(message) {
  return String(message[0] === 1 ? inflateRawSync(message.subarray(25)) : message);
}
