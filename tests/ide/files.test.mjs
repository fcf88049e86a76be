import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { existsSync, linkSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tempDir } from "../support/index.mjs";
import { becomes, read, useStage, writeFiles } from "./ide.mjs";
import { commitAll, git } from "./project.mjs";

const stage = useStage();

/** Drops files of this machine as the system would, folders included. */
async function drop(ide, locator, files) {
  const { x, y } = await locator.boundingBox();
  const browser = await ide.page.context().newCDPSession(ide.page);
  const data = { items: [], files, dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"]) {
    await browser.send("Input.dispatchDragEvent", { type, x: x + 40, y: y + 10, data });
  }
}

test("the tree lists a folder when it is opened, and follows changes in it", async (t) => {
  const root = stage.folder({ "b10.txt": "", "b9.txt": "", "src/deep/x.txt": "", "src/a.txt": "" });
  symlinkSync("src/deep", join(root, "link"));
  const ide = await stage.open(t, root);
  await becomes(ide.rows, ["src", "b9.txt", "b10.txt", "link"]);
  await ide.row("src").click();
  await ide.row("link").click();
  await becomes(ide.rows, ["src", "deep", "a.txt", "b9.txt", "b10.txt", "link", "x.txt"]);

  writeFiles(root, { "src/new.txt": "", "src/deep/y.txt": "" });
  rmSync(join(root, "b9.txt"));
  await becomes(ide.rows, ["src", "deep", "a.txt", "new.txt", "b10.txt", "link", "x.txt", "y.txt"]);
  await ide.row("link").click();
  renameSync(join(root, "src"), join(root, "lib"));
  writeFiles(root, { "src/other.txt": "" });
  await becomes(ide.rows, ["lib", "src", "other.txt", "b10.txt", "link"]);

  renameSync(root, `${root}-away`);
  await ide.sees("Cannot list this folder");
  renameSync(`${root}-away`, root);
  // The page may notice first.
  await ide.button("Try again").evaluateAll((buttons) => buttons[0]?.click());
  await ide.row("other.txt").waitFor();
});

test("of 50,000 entries only those in view are drawn, and one more does not list them all again", async (t) => {
  const root = stage.folder({ "many/file-0": "", "many/file-1": "" });
  for (let n = 2; n < 50_000; n++) linkSync(join(root, `many/file-${n % 2}`), join(root, `many/file-${n}`));
  const { proxy } = stage.chain;
  const ide = await stage.open(t, root);
  const start = proxy.bytes().down;
  await ide.row("many").click();
  await ide.row("file-0").waitFor();
  await ide.page.keyboard.press("End");
  await ide.row("file-49999").waitFor();
  assert.ok((await ide.rows()).length < 100);

  await ide.page.keyboard.press("Home");
  writeFiles(root, { "many/a": "" });
  await ide.row("a").waitFor();
  const listed = proxy.bytes().down;
  writeFiles(root, { "many/b": "" });
  await ide.row("b").waitFor();
  assert.ok(proxy.bytes().down - listed < (listed - start) / 10);
  await ide.openFile("file-31415");
});

test("files and folders are created, renamed and deleted, and nothing is replaced or deleted unasked", async (t) => {
  const root = stage.folder({ "taken.txt": "precious" });
  const ide = await stage.open(t, root);
  await ide.press("New folder");
  await ide.answerName("docs");
  await ide.rowAction("docs", "New file");
  await ide.answerName("../taken.txt");
  await ide.sees("No part of a name may be");
  await ide.answerName("deep/note.txt");
  await ide.type("unsaved");

  await ide.rowAction("docs", "Rename");
  await ide.answerName("taken.txt");
  await ide.sees("That name is taken.");
  await ide.answerName("manual");
  await ide.dialog.waitFor({ state: "detached" });
  await ide.save();
  assert.equal(read(root, "manual/deep/note.txt"), "unsaved");

  await ide.rowAction("taken.txt", "Delete");
  await ide.press("Cancel", ide.dialog);
  await ide.rowAction("manual", "Delete");
  await ide.press("Delete", ide.dialog);
  await becomes(ide.rows, ["taken.txt"]);
  await ide.editor().waitFor({ state: "detached" });
  assert.deepEqual([readdirSync(root), read(root, "taken.txt")], [["taken.txt"], "precious"]);
});

test("awkward names are shown and handled as names, when opened, searched, diffed and renamed", async (t) => {
  const names = ["<img src=x>", "$(touch x)", "-rf", "two\nlines", "~", ":(glob)*"];
  const contents = (word) => Object.fromEntries(names.map((name, index) => [name, `${word} <b>${index}</b>\n`]));
  const root = commitAll(stage.folder(contents("old")));
  writeFiles(root, contents("$(touch x) -v"));
  const ide = await stage.open(t, root);
  const { page } = ide;
  const shown = (name) => name.replace("\n", "␊");

  await ide.side("Search");
  for (const [index, name] of names.entries()) {
    await page.getByLabel("Search in files").fill(index % 2 ? `-v <b>${index}` : `$(touch x) -v <b>${index}`);
    await page.getByLabel("Search in files").press("Enter");
    await ide.match(shown(name)).first().waitFor();
    await ide.match(`<b>${index}</b>`).click();
    await ide.editor(shown(name)).waitFor();
    assert.equal(await ide.text(), `$(touch x) -v <b>${index}</b>\n`);
  }

  await ide.side("Changes");
  for (const [index, name] of names.entries()) {
    await ide.change(`${shown(name)} modified`).click();
    await becomes(() => page.locator(".patch .removed > :last-child").allTextContents(), [`old <b>${index}</b>`]);
  }

  for (const [index, name] of names.entries()) {
    await ide.change(`${shown(name)} modified`).click();
    await becomes(() => page.locator(".diff-bar > :first-child").textContent(), shown(name));
    await ide.press("Stage");
    await ide.button("Unstage").waitFor();
    assert.deepEqual(
      git(root, "diff", "--cached", "--name-only", "-z").split("\0").slice(0, -1).sort(),
      names.slice(0, index + 1).sort(),
    );
  }

  await ide.side("Files");
  for (const name of names) {
    await ide.rowAction(shown(name), "Rename");
    await ide.answerName(`${await ide.dialog.getByRole("textbox").inputValue()}.2`);
    await ide.row(`${shown(name)}.2`).waitFor();
  }
  assert.deepEqual(readdirSync(root).sort(), [".git", ...names.map((name) => `${name}.2`)].sort());
  assert.equal(await page.locator("img[src=x], main b").count(), 0);
  assert.ok(!existsSync(join(stage.chain.sshd.home, "x")));
});

test("a dropped folder goes up and a file comes down, byte for byte", async (t) => {
  const data = randomBytes(1_300_000);
  const mine = tempDir("drop");
  writeFiles(mine, { "pack/data.bin": data, "pack/inner/note.txt": "note", "old.txt": "new" });
  const root = stage.folder({ "inbox/old.txt": "old" });
  const ide = await stage.open(t, root);

  await drop(ide, ide.row("inbox"), [join(mine, "pack"), join(mine, "old.txt")]);
  await ide.sees("Replace old.txt?");
  assert.equal(read(root, "inbox/old.txt"), "old");
  await ide.press("Replace");
  await ide.sees("Uploaded 2 items");
  assert.deepEqual([read(root, "inbox/old.txt"), read(root, "inbox/pack/inner/note.txt")], ["new", "note"]);

  for (const name of ["inbox", "pack"]) await ide.row(name).click();
  const download = ide.page.waitForEvent("download");
  await ide.rowAction("data.bin", "Download");
  assert.equal((await download).suggestedFilename(), "data.bin");
  assert.ok(readFileSync(await (await download).path()).equals(data));
});

test("transfers show progress, and a cancelled one leaves nothing behind", async (t) => {
  const mine = tempDir("drop");
  writeFiles(mine, { "up.bin": randomBytes(40 << 20) });
  const root = stage.folder({ "down.bin": readFileSync(join(mine, "up.bin")) });
  const ide = await stage.open(t, root);
  const downloads = [];
  ide.page.on("download", (download) => downloads.push(download));
  await ide.prompt();
  stage.chain.proxy.shape({ bytesPerSecond: 600_000 });

  await drop(ide, ide.row("down.bin"), [join(mine, "up.bin")]);
  await ide.rowAction("down.bin", "Download");
  for (const name of ["Upload up.bin", "Download down.bin"]) {
    const bar = ide.page.getByRole("progressbar", { name });
    await becomes(() => bar.evaluate(({ position }) => position > 0 && position < 1), true);
    await ide.press(`Cancel: ${name}`);
    await bar.waitFor({ state: "detached" });
  }
  await becomes(() => readdirSync(root), ["down.bin"]);
  assert.deepEqual([downloads, await ide.page.getByRole("alert").count()], [[], 0]);
});

test("another folder is opened from the picker, and the terminal comes along", async (t) => {
  const root = stage.folder({ "app/main.txt": "", "top.txt": "" });
  const ide = await stage.open(t, root);
  await ide.run("echo before");
  await ide.command("Open folder");
  await ide.dialog.getByRole("option", { name: "app", exact: true }).click();
  const loaded = ide.page.waitForEvent("load");
  await ide.dialog.getByRole("option", { name: "Open app" }).click();
  await loaded;
  await becomes(ide.rows, ["main.txt"]);
  await becomes(ide.screen, /\nbefore\n/);
});
