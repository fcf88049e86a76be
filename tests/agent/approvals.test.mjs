import assert from "node:assert/strict";
import { existsSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { becomes, Ide, read, useStage } from "../ide/ide.mjs";
import { bash, call, inOrder, openAgent } from "./support.mjs";

const stage = useStage();
const write = (path, content = "new\n") => call("write", { path, content });

const linesOf = (tool) =>
  tool
    .locator(".patch > div:not(.hunk)")
    .evaluateAll((rows) => rows.map((row) => `${row.className} ${row.lastChild.textContent}`));

function isOnScreen(locator) {
  return locator.evaluate((element) => {
    const { left, top, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(left + width / 2, top + height / 2));
  });
}

test("a write over a file and an edit are shown as diffs with context before they are allowed", async (t) => {
  const files = { "a.txt": "one\ntwo\nthree\n" };
  const edit = call("edit", { path: "a.txt", edits: [{ oldText: "2", newText: "II" }] });
  const { ide } = await openAgent(stage, t, [write("a.txt", "one\n2\nthree\n"), edit], { files, approve: true });
  await ide.ask("Go");
  await ide.sees("Waiting for your approval");
  await becomes(() => linesOf(ide.tool("Write a.txt")), ["same one", "removed two", "added 2", "same three"]);
  await ide.press("Allow");
  await becomes(() => linesOf(ide.tool("Edit a.txt")), ["same one", "removed 2", "added II", "same three"]);
});

test("on a phone each of many calls has Allow in view, and a double tap allows one", async (t) => {
  const toolCalls = Array.from({ length: 20 }, (_, index) => bash(`touch ${index}`).toolCalls[0]);
  const { ide, root } = await openAgent(stage, t, [{ toolCalls }], { approve: true, size: "phone" });
  await ide.ask("Go");
  await ide.sees("19 more calls after this one");
  await becomes(() => isOnScreen(ide.button("Allow")), true);
  // The second tap comes at the worst moment, which is just as the next call's button appears.
  await ide.page.evaluate(() => {
    const observer = new MutationObserver(() => {
      const next = document.querySelector("article[aria-label='Run touch 1'] .primary");
      if (next) observer.disconnect();
      next?.click();
    });
    observer.observe(document.body, { childList: true, subtree: true });
  });
  await ide.press("Allow");
  await ide.press("Deny", ide.tool("Run touch 1"));
  await ide.sees("17 more calls after this one");
  await becomes(() => isOnScreen(ide.button("Allow")), true);
  assert.deepEqual(readdirSync(root), ["0"]);
});

test("a call that is taller than a phone's screen is shown whole and from its start", async (t) => {
  const content = Array.from({ length: 200 }, (_, index) => `line ${index}\n`).join("");
  const { ide } = await openAgent(stage, t, [write("long.txt", content)], { approve: true, size: "phone" });
  await ide.ask("Go");
  await ide.button("Allow").waitFor();
  const tool = ide.tool("Write long.txt");
  await becomes(() => isOnScreen(tool.locator("header")), true);
  assert.equal(await isOnScreen(ide.button("Allow")), false);
  assert.equal(await tool.locator(".tool-body").evaluate((body) => body.scrollHeight - body.clientHeight), 0);
});

test("edits can be allowed for one conversation, while commands and files that run code are still asked about", async (t) => {
  const asked = [bash("touch command"), write("../outside"), write("link"), write(".git/hooks/pre-commit")];
  const script = inOrder(
    write("first"),
    write("new/second"),
    ...asked,
    write("third"),
    { text: "Done." },
    write("later"),
  );
  const { ide, root } = await openAgent(stage, t, script, { approve: true });
  symlinkSync("../outside", join(root, "link"));
  await ide.ask("Go");
  await ide.press("Allow all edits");
  for (const name of ["Run touch command", "Write ../outside", "Write link", "Write .git/hooks/pre-commit"]) {
    await ide.press("Deny", ide.tool(name));
    if (name === "Write link") await ide.reload();
  }
  await ide.sees("Done.");
  assert.deepEqual(readdirSync(root), ["first", "link", "new", "third"]);
  assert.deepEqual([read(root, "new/second"), existsSync(join(root, "../outside"))], ["new\n", false]);

  await ide.sees("Edits in this folder are allowed");
  await ide.press("New conversation");
  await ide.sees("What should change?");
  await ide.ask("Again");
  await ide.button("Allow", ide.tool("Write later")).waitFor();
});

test("approval that is turned on in one tab holds in the tab that runs the agent", async (t) => {
  const { ide, root, model } = await openAgent(stage, t, [bash("touch ran")]);
  await ide.page.getByLabel("Message to the agent").waitFor();
  const other = new Ide(await ide.page.context().newPage());
  await other.page.goto(stage.link(root));
  await other.setModel(model, { approve: true });
  await ide.sees("It asks you before each command");
  await ide.ask("Go");
  await ide.button("Allow").waitFor();
  assert.deepEqual(readdirSync(root), []);
});
