// Moving files and folders, on the host and between it and the browser.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tempDir } from "../support/index.mjs";
import { becomes, read, useStage, writeFiles } from "./ide.mjs";

const stage = useStage();

const listing = (root) => readdirSync(root, { recursive: true }).sort();

test("a drag moves a file to a sibling folder and up, with its unsaved text, and replaces nothing", async (t) => {
  const root = stage.folder({ "one/a.txt": "a", "two/b.txt": "b", "b.txt": "precious" });
  const ide = await stage.open(t, root);
  await ide.openFile("a.txt");
  await ide.type(" unsaved");
  await ide.row("a.txt").dragTo(ide.row("two"));
  await becomes(ide.rows, ["one", "two", "a.txt", "b.txt", "b.txt"]);
  await ide.row("b.txt").first().dragTo(ide.page.getByRole("tree"));
  await ide.sees("already has that name");
  await ide.row("a.txt").dragTo(ide.page.getByRole("tree"));
  await becomes(ide.rows, ["one", "two", "b.txt", "a.txt", "b.txt"]);
  await ide.save();
  assert.deepEqual(listing(root), ["a.txt", "b.txt", "one", "two", "two/b.txt"]);
  assert.deepEqual([read(root, "a.txt"), read(root, "b.txt")], ["a unsaved", "precious"]);
});

test("on a phone, a menu moves a file, and a folder is not moved into itself", async (t) => {
  const root = stage.folder({ "one/a.txt": "a", "two/b.txt": "b" });
  const ide = await stage.open(t, root, { size: "phone" });
  const pick = async (...names) => {
    for (const name of names) await ide.touch(ide.dialog.getByRole("option", { name, exact: true }));
  };
  await ide.touch(ide.row("one"));
  await ide.rowAction("a.txt", "Move");
  await pick("Parent folder", "two", "Move to two");
  await becomes(ide.rows, ["one", "two", "a.txt", "b.txt"]);
  await ide.rowAction("two", "Move");
  await pick("two", "Move to two");
  await ide.sees("Nothing can be put inside itself");
  assert.deepEqual(listing(root), ["one", "two", "two/a.txt", "two/b.txt"]);
});

test("a rename into new folders that fails leaves none of them", async (t) => {
  const root = stage.folder({ "a.txt": "a" });
  mkdirSync(join(root, "empty"));
  const ide = await stage.open(t, root);
  for (const [row, name, problem] of [
    ["a.txt", `empty/new/deeper/${"x".repeat(300)}`, "too long"],
    ["a.txt", `new/${"x".repeat(300)}/a.txt`, "too long"],
    ["empty", "empty/new/inside", "inside itself"],
  ]) {
    await ide.rowAction(row, "Rename");
    await ide.answerName(name);
    await ide.sees(problem);
    assert.deepEqual(listing(root), ["a.txt", "empty"]);
    await ide.press("Cancel", ide.dialog);
  }
});

test("a name that is not UTF-8 is listed, with what cannot be done to it", async (t) => {
  const root = stage.folder({ "z.txt": "" });
  const paths = ["\xe9", "\xe8"].map((letter) => Buffer.from(`${root}/caf${letter}`, "latin1"));
  for (const path of paths) writeFileSync(path, "");
  const ide = await stage.open(t, root);
  await becomes(ide.rows, ["caf\ufffd Not UTF-8", "caf\ufffd Not UTF-8", "z.txt"]);
  await ide.row("caf\ufffd Not UTF-8").first().click();
  await ide.sees("cannot open, rename, move, download or delete it");
  rmSync(paths[0]);
  await becomes(ide.rows, ["caf\ufffd Not UTF-8", "z.txt"]);
});

test("on a phone, a folder goes up and comes down again as a zip, byte for byte", async (t) => {
  const files = { "é 😀.bin": randomBytes(700_000), ".git/HEAD": "ref", nothing: "" };
  for (let n = 0; n < 300; n++) files[`many/${n % 7}/${n}`] = String(n);
  const mine = tempDir("upload");
  writeFiles(join(mine, "pack"), files);
  const root = stage.folder();
  const ide = await stage.open(t, root, { size: "phone" });
  const chooser = ide.page.waitForEvent("filechooser");
  await ide.press("More actions");
  await ide.touch(ide.page.getByRole("menuitem", { name: "Upload a folder" }));
  await (await chooser).setFiles(join(mine, "pack"));
  await ide.sees("Uploaded pack");
  assert.deepEqual(listing(root), listing(mine));

  mkdirSync(join(root, "pack/empty"));
  symlinkSync("..", join(root, "pack/link"));
  const download = ide.page.waitForEvent("download");
  await ide.rowAction("pack", "Download as zip");
  assert.equal((await download).suggestedFilename(), "pack.zip");
  await ide.sees("It lacks 1 item: pack/link");
  const unpacked = tempDir("unpacked");
  execFileSync("unzip", ["-q", await (await download).path()], {
    cwd: unpacked,
    env: { ...process.env, LC_ALL: "C.UTF-8" },
  });
  assert.deepEqual(listing(unpacked), [...listing(mine), "pack/empty"].sort());
  for (const [path, content] of Object.entries(files))
    assert.ok(readFileSync(join(unpacked, "pack", path)).equals(Buffer.from(content)), path);
});

test("the download of a folder shows progress, and can be cancelled", async (t) => {
  const root = stage.folder({ "big/a.bin": randomBytes(30 << 20) });
  const ide = await stage.open(t, root);
  const downloads = [];
  ide.page.on("download", (download) => downloads.push(download));
  await ide.prompt();
  stage.chain.proxy.shape({ bytesPerSecond: 600_000 });
  await ide.rowAction("big", "Download as zip");
  const bar = ide.page.getByRole("progressbar", { name: "Download big" });
  await becomes(() => bar.evaluate(({ position }) => position > 0 && position < 1), true);
  await ide.press("Cancel: Download big");
  await bar.waitFor({ state: "detached" });
  assert.deepEqual([downloads, await ide.page.getByRole("alert").count()], [[], 0]);
});
