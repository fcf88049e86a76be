// One conversation in two browsers that share nothing but the host.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { becomes, Ide, read, useStage } from "../ide/ide.mjs";
import { setScene } from "../ide/stored-data.mjs";
import { startProxy, waitFor } from "../support/index.mjs";
import { bash, scripted } from "./support.mjs";

const stage = useStage();
const SLOW = "echo ran >> runs; echo begun-$((1 + 1)); until [ -e go ]; do sleep 0.05; done; echo result-$((6 * 7))";

test("a phone sees the laptop's conversation, takes it over, and gets the result of its command", async (t) => {
  const [root, model] = [stage.folder(), await scripted(t, [bash(SLOW), { text: "All done." }])];
  const laptop = await stage.open(t, root);
  await laptop.setModel(model, { approve: false });
  const phone = await stage.open(t, root, { size: "phone" });
  await phone.pane("Agent");
  await laptop.ask("Build it");
  await phone.sees("begun-2");
  await phone.sees("Another device or tab is running this conversation");

  await phone.setModel(model, { approve: false });
  await phone.press("Take over");
  await laptop.button("Take over").waitFor();
  await stage.chain.relay.restart("SIGKILL");
  writeFileSync(join(root, "go"), "");
  await Promise.all([phone.sees("All done."), laptop.sees("All done.")]);
  await phone.page.getByLabel("Message to the agent").waitFor();
  assert.match(JSON.stringify(model.requests.at(-1)), /result-42/);
  assert.deepEqual([read(root, "runs"), model.requests.length], ["ran\n", 2]);
});

test("a laptop that comes back from an outage with an approval queued runs nothing a second time", async (t) => {
  const root = stage.folder();
  const model = await scripted(t, [bash("echo ran >> runs"), { text: "First answer." }, { text: "Second answer." }]);
  const link = await startProxy(stage.chain.relay.port);
  t.after(() => link.stop());
  const laptop = await stage.visitor(t);
  await laptop.page.goto(stage.link(root).replace(stage.chain.proxy.httpUrl, link.httpUrl));
  await laptop.setModel(model);
  await laptop.ask("Run it");
  await laptop.button("Allow").waitFor();
  link.refuse();
  link.cut();
  await laptop.press("Allow");

  const phone = await stage.open(t, root, { size: "phone" });
  await phone.setModel(model);
  await phone.press("Take over");
  await phone.press("Allow");
  await phone.sees("First answer.");
  link.restore();
  await laptop.sees("First answer.");
  await laptop.sees("Your last action may not have arrived");
  await laptop.press("Dismiss");
  await laptop.press("Take over");
  await laptop.ask("And now?");
  await Promise.all([laptop.sees("Second answer."), phone.sees("Second answer.")]);
  assert.deepEqual([read(root, "runs"), model.requests.length], ["ran\n", 3]);
});

test("with a token that cannot write, the conversation stays in the browser, where one tab has it", async (t) => {
  const [root, model] = [stage.folder(), await scripted(t, [{ text: "Said in the first tab." }])];
  const token = await stage.chain.relay.token({ allow: "read" });
  const first = await stage.visitor(t);
  // As on plain HTTP.
  await first.page.context().addInitScript(() => delete Navigator.prototype.locks);
  await first.page.goto(stage.link(root, { token }));
  await first.setModel(model);
  await first.ask("Hello");
  await first.sees("Said in the first tab.");

  const second = new Ide(await first.page.context().newPage());
  await second.page.goto(stage.link(root, { token }));
  await second.sees("open in another tab");
  await first.page.close();
  await second.sees("Said in the first tab.");
});

/** A browser with what the released IDE stored: a question, an answer and a call that waits for approval. */
async function browserOfRelease(t, { placeholders }) {
  const fixture = readFileSync(join(import.meta.dirname, "../ide/fixtures/stored-data-1.json"), "utf8");
  const { sessionStorage: ofTab, ...ofOrigin } = JSON.parse(
    fixture.replace(/\{\w+\}/g, (name) => placeholders[name] ?? name),
  );
  const ide = await stage.visitor(t, { storageState: { cookies: [], origins: [ofOrigin] } });
  await ide.page.goto(`${ofOrigin.origin}/icon.svg`);
  await ide.page.evaluate((items) => void Object.assign(sessionStorage, items), ofTab);
  await ide.page.goto(ofOrigin.origin);
  return ide;
}

test("the conversations that two browsers stored with the released IDE both move to the host", async (t) => {
  const scene = await setScene(stage);
  t.after(() => scene.model.close());
  const hasConversation = (ide) =>
    ide.page.evaluate(async () => (await indexedDB.databases()).some(({ name }) => name.includes("/agent/")));
  const first = await browserOfRelease(t, scene);
  await first.press("Allow");
  await first.sees("A new answer.");
  await waitFor(() => existsSync(join(scene.root, "allowed")));
  await becomes(() => hasConversation(first), false);

  const second = await browserOfRelease(t, scene);
  await second.sees("A new answer.");
  await second.press("Take over");
  await becomes(() => hasConversation(second), false);
  await first.press("Show the conversation that a browser had stored");
  await becomes(() => first.page.getByText("An old answer.").count(), 2);
});
