// The cases in which an editor can lose text. copies.test.mjs tests the rule behind them without a browser.
import assert from "node:assert/strict";
import { rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { RELEASED, startSite } from "../support/index.mjs";
import { storedDrafts } from "./drafts.mjs";
import { becomes, Ide, read, useStage, writeFiles } from "./ide.mjs";

const stage = useStage();

async function secondTab(first, root) {
  const second = new Ide(await first.page.context().newPage());
  await second.page.goto(stage.link(root));
  await second.connected();
  return second;
}

/** The content of every stored draft, sorted. */
const drafts = (ide) => async () => (await storedDrafts(ide)).map(({ content }) => content).sort();

test("two tabs with drafts of one file keep both, whichever is touched last", async (t) => {
  const root = stage.folder({ "a.txt": "a" });
  const first = await stage.open(t, root);
  await first.openFile("a.txt");
  const second = await secondTab(first, root);
  await second.openFile("a.txt");
  await first.type(" older");
  await second.type(" newer");
  await first.type("!");
  await becomes(drafts(first), ["a newer", "a older!"]);
  await second.page.close();

  await first.reload();
  await becomes(first.text, "a older!");
  await first.save();
  await first.press("Show the next");
  await becomes(first.text, "a newer");
  await first.press("Use disk's");
  await becomes(drafts(first), []);
  await becomes(() => first.button("Close a.txt").count(), 1);
  assert.deepEqual([await first.text(), read(root, "a.txt")], ["a older!", "a older!"]);
});

test("a tab that only shows another's draft follows it, and leaves no old version behind", async (t) => {
  const root = stage.folder({ "a.txt": "a" });
  const first = await stage.open(t, root);
  await first.openFile("a.txt");
  await first.type("1");
  await becomes(drafts(first), ["a1"]);
  const second = await secondTab(first, root);
  await becomes(second.text, "a1");
  await first.type("2");
  await becomes(second.text, "a12");
  await first.save();
  await second.button("Saved").waitFor();
  await becomes(drafts(first), []);
});

test("unsaved text of a deleted file stays when another file is renamed to its name", async (t) => {
  const root = stage.folder({ "a.txt": "a", "b.txt": "b" });
  const ide = await stage.open(t, root);
  await ide.openFile("b.txt");
  await ide.type(" typed");
  await ide.openFile("a.txt");
  await ide.type(" typed");
  rmSync(join(root, "a.txt"));
  await ide.sees("deleted on disk");
  await ide.rowAction("b.txt", "Rename");
  await ide.answerName("a.txt");
  await ide.sees("open in 2 versions");
  await becomes(drafts(ide), ["a typed", "b typed"]);
  await ide.reload();
  await ide.editor().waitFor();
  const shown = await ide.text();
  await ide.press("Show the next");
  await becomes(async () => [shown, await ide.text()].sort(), ["a typed", "b typed"]);
  assert.equal(read(root, "a.txt"), "b");
});

test("an open file that is deleted on disk outlives a reload, in storage that the page has asked to keep", async (t) => {
  const root = stage.folder({ "a.txt": "\ufeffthe last\r\ncopy" });
  const ide = await stage.open(t, root);
  await ide.openFile("a.txt");
  await ide.page.evaluate(() => {
    const persist = navigator.storage.persist.bind(navigator.storage);
    navigator.storage.persist = () => {
      globalThis.askedToPersist = true;
      return persist();
    };
  });
  rmSync(join(root, "a.txt"));
  await becomes(drafts(ide), ["\ufeffthe last\r\ncopy"]);
  assert.equal(await ide.page.evaluate("globalThis.askedToPersist"), true);
  await ide.reload();
  await ide.press("Save it again");
  await ide.button("Saved").waitFor();
  assert.equal(read(root, "a.txt"), "\ufeffthe last\r\ncopy");
});

test("a change that keeps a file's size and time is not overwritten unasked, also after a reload", async (t) => {
  // The larger file is not read again when the watcher reports it, so only the save can notice.
  const padding = { "small.txt": "", "large.txt": "\n".repeat(100_000) };
  const root = stage.folder();
  const write = (name, word) => {
    writeFiles(root, { [name]: word + padding[name] });
    utimesSync(join(root, name), 1e9, 1e9);
  };
  for (const name of Object.keys(padding)) write(name, "first");
  const ide = await stage.open(t, root);
  for (const name of Object.keys(padding)) {
    await ide.openFile(name);
    await ide.type("mine ", "Home");
    write(name, "other");
    await ide.press("Save");
    await ide.sees("This file changed on disk");
    await ide.reload();
    await ide.sees("This file changed on disk");
    assert.equal(read(root, name), `other${padding[name]}`);
  }
});

test("drafts that the released IDE stored open whole, and a tab of that release keeps its own", async (t) => {
  const files = { "crlf.txt": "\ufeffone\r\n", "gone.txt": "gone", "stale.txt": "old" };
  const root = stage.folder(files);
  const released = await startSite({ root: RELEASED.ide });
  t.after(() => released.stop());
  const old = await stage.visitor(t, { permissions: ["local-network-access"] });
  // The page's files come from the release, under the origin that the present IDE has.
  await old.page.route(`${stage.chain.proxy.httpUrl}/**`, async (route) => {
    await route.fulfill({
      response: await route.fetch({ url: released.url + new URL(route.request().url()).pathname }),
    });
  });
  await old.page.goto(stage.link(root));
  for (const name of Object.keys(files)) {
    await old.openFile(name);
    await old.type("é😀\n");
  }
  await becomes(drafts(old), ["goneé😀\n", "oldé😀\n", "\ufeffone\r\né😀\r\n"]);
  rmSync(join(root, "gone.txt"));
  writeFiles(root, { "stale.txt": "changed meanwhile" });

  const ide = await secondTab(old, root);
  await ide.sees("This file changed on disk");
  assert.equal(await ide.text(), "oldé😀\n");
  await ide.type("more");
  await ide.touch(ide.page.getByRole("list", { name: "Open files" }).getByText("gone.txt"));
  await ide.press("Save it again");
  await ide.button("Saved").waitFor();
  await ide.openFile("crlf.txt");
  await ide.save();
  assert.deepEqual([read(root, "gone.txt"), read(root, "crlf.txt")], ["goneé😀\n", "\ufeffone\r\né😀\r\n"]);
  await becomes(
    async () => (await drafts(ide)()).filter((text) => text.startsWith("old")),
    ["oldé😀\n", "oldé😀\nmore"],
  );
});
