import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { chmodSync, lstatSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { storedDrafts } from "./drafts.mjs";
import { becomes, Ide, read, useStage, writeFiles } from "./ide.mjs";

const stage = useStage();

test("changing one word changes only its bytes, whatever the line ends and the BOM", async (t) => {
  const files = {
    "crlf.txt": "\ufeffone\r\nthe word\r\n\r\nthree\r\n",
    "mixed.txt": "one\r\nthe word\nlone\rreturn\r\nno final newline",
    "plain.txt": "é😀\u2028 the word\n\ufeff\n",
  };
  const root = stage.folder(files);
  const ide = await stage.open(t, root);
  for (const [name, content] of Object.entries(files)) {
    await ide.openFile(name);
    await ide.replace("word", "term");
    await ide.save();
    assert.deepEqual(readFileSync(join(root, name)), Buffer.from(content.replace("word", "term")));
  }

  await ide.openFile("crlf.txt");
  await ide.type("four");
  await ide.page.keyboard.press("Enter");
  await ide.reload();
  await ide.save();
  assert.equal(read(root, "crlf.txt"), "\ufeffone\r\nthe term\r\n\r\nthree\r\nfour\r\n");
});

test("a save keeps the mode and the symlink, and the file behind the link is followed", async (t) => {
  const root = stage.folder({ "bin/real.sh": "echo one\n" });
  chmodSync(join(root, "bin/real.sh"), 0o750);
  symlinkSync("bin/real.sh", join(root, "link.sh"));
  const ide = await stage.open(t, root);
  await ide.row("link.sh").click();
  for (const line of ["echo two\n", "echo three\n"]) {
    await ide.type(line);
    await ide.save();
  }
  assert.equal(read(root, "bin/real.sh"), "echo one\necho two\necho three\n");
  assert.equal(statSync(join(root, "bin/real.sh")).mode & 0o777, 0o750);
  assert.ok(lstatSync(join(root, "link.sh")).isSymbolicLink());
  writeFiles(root, { "bin/real.sh": "echo new" });
  await becomes(ide.text, "echo new");
});

test("a file that is binary, huge or not UTF-8 is said to be so, and cannot be saved", async (t) => {
  const late = Buffer.concat([Buffer.alloc(600_000, "a\n"), Buffer.from([0xe2, 0x82])]);
  const files = {
    binary: "a\0b",
    huge: "",
    latin1: Buffer.from("café", "latin1"),
    utf16: Buffer.from("\ufeffhi", "utf16le"),
    late,
  };
  const reasons = {
    binary: "is binary",
    huge: "is too large",
    latin1: "is not UTF-8",
    utf16: "is not UTF-8",
    late: "is not UTF-8",
  };
  const root = stage.folder(files);
  truncateSync(join(root, "huge"), 2 ** 30);
  const times = () => Object.keys(files).map((name) => statSync(join(root, name)).mtimeMs);
  const before = times();
  const ide = await stage.open(t, root);
  for (const [name, reason] of Object.entries(reasons)) {
    await ide.row(name).click();
    await ide.sees(`This file ${reason}`);
    assert.equal(await ide.editor().count(), 0);
    await ide.page.keyboard.press("ControlOrMeta+S");
    await ide.press(`Close ${name}`);
  }
  assert.deepEqual(times(), before);
});

test("a change on disk reloads a clean buffer, and for a dirty one is compared and never lost unasked", async (t) => {
  const middle = "\nsame".repeat(5);
  const root = stage.folder({ "a.txt": "first" });
  const ide = await stage.open(t, root);
  await ide.openFile("a.txt");
  writeFiles(root, { "a.txt": `top${middle}\nend` });
  await becomes(ide.text, `top${middle}\nend`);
  await ide.button("Saved").waitFor();

  await ide.type(" mine");
  writeFiles(root, { "a.txt": `top theirs${middle}\nend` });
  await ide.sees("This file changed on disk");
  await ide.press("Save");
  await ide.press("Cancel", ide.dialog);
  assert.equal(read(root, "a.txt"), `top theirs${middle}\nend`);

  await ide.reload();
  await ide.press("Compare");
  await ide.button("Disk's").first().click();
  await ide.press("Done");
  await ide.save();
  assert.equal(read(root, "a.txt"), `top theirs${middle}\nend mine`);

  rmSync(join(root, "a.txt"));
  await ide.press("Save it again");
  await becomes(() => readdirSync(root), ["a.txt"]);
  assert.equal(read(root, "a.txt"), `top theirs${middle}\nend mine`);
});

test("keeping one's own text keeps its line ends, whatever those on disk have become", async (t) => {
  const files = { "crlf.txt": ["a\r\nb\r\n", "a\r\nb\r\nc\n"], "mixed.txt": ["a\r\nb\n", "a\r\nb\r\nc\r\n"] };
  const root = stage.folder(Object.fromEntries(Object.entries(files).map(([name, [first]]) => [name, first])));
  const ide = await stage.open(t, root);
  for (const [name, [first, theirs]] of Object.entries(files)) {
    await ide.openFile(name);
    await ide.type("mine");
    writeFiles(root, { [name]: theirs });
    await ide.press("Keep mine");
    await ide.save();
    assert.equal(read(root, name), `${first}mine`);
  }
});

test("a save that was on its way when the file changed is refused", async (t) => {
  const root = stage.folder({ "a.txt": "old" });
  const ide = await stage.open(t, root);
  await ide.openFile("a.txt");
  stage.chain.proxy.refuse();
  await ide.type(" mine");
  await ide.press("Save");
  writeFiles(root, { "a.txt": "theirs" });
  stage.chain.proxy.restore();
  await ide.sees("This file changed on disk");
  await ide.press("Use disk's");
  await becomes(ide.text, "theirs");
  await ide.button("Saved").waitFor();
  assert.equal(read(root, "a.txt"), "theirs");
});

test("unsaved text is not written over a file that has become binary", async (t) => {
  const root = stage.folder({ "a.txt": "text" });
  const ide = await stage.open(t, root);
  await ide.openFile("a.txt");
  await ide.type(" mine");
  writeFiles(root, { "a.txt": "\0\0" });
  await ide.sees("no longer text on disk");
  await ide.press("Save");
  await ide.sees("it is left as it is");
  assert.equal(read(root, "a.txt"), "\0\0");
  await ide.press("Use disk's");
  await ide.press("Discard", ide.dialog);
  await ide.sees("This file is binary");
});

test("closing a dirty tab asks, and text that was discarded does not come back", async (t) => {
  const root = stage.folder({ "a.txt": "a", "b.txt": "b" });
  const ide = await stage.open(t, root);
  for (const [name, answer] of [
    ["a.txt", "Discard"],
    ["b.txt", "Save"],
  ]) {
    await ide.openFile(name);
    await ide.type("!");
    await ide.press(`Close ${name}`);
    await ide.press(answer, ide.dialog);
    await ide.editor(name).waitFor({ state: "detached" });
  }
  assert.deepEqual([read(root, "a.txt"), read(root, "b.txt")], ["a", "b!"]);
  await ide.reload();
  await ide.openFile("a.txt");
  assert.equal(await ide.text(), "a");
});

test("opening a file in a second tab leaves the first tab's unsaved text stored", async (t) => {
  const root = stage.folder({ "a.txt": "a" });
  const first = await stage.open(t, root);
  const second = new Ide(await first.page.context().newPage());
  await second.page.goto(stage.link(root));
  await second.connected();
  await first.openFile("a.txt");
  await first.type("!");
  await second.openFile("a.txt");
  await second.press("Close a.txt");
  await first.reload();
  await becomes(first.text, "a!");
});

test("so does discarding that text in a tab that was opened later", async (t) => {
  const root = stage.folder({ "a.txt": "a" });
  const first = await stage.open(t, root);
  await first.openFile("a.txt");
  await first.type("!");
  await first.reload();
  await becomes(first.text, "a!");
  const second = new Ide(await first.page.context().newPage());
  await second.page.goto(stage.link(root));
  await becomes(second.text, "a!");
  await second.command("Forget all");
  await second.sees("other tabs first");

  const before = await storedDrafts(first);
  await second.press("Close a.txt");
  await second.press("Discard", second.dialog);
  await becomes(async () => (await storedDrafts(first)).map(({ key }) => key === before[0].key), [false]);
  await first.reload();
  await becomes(first.text, "a!");
});

test("a token that may only read gets a refusal, and keeps its text", async (t) => {
  const root = stage.folder({ "a.txt": "a" });
  const ide = await stage.open(t, root, { link: { token: await stage.chain.relay.token({ allow: "read" }) } });
  await ide.openFile("a.txt");
  await ide.type("!");
  await ide.press("Save");
  await ide.sees(/Cannot save a\.txt\..*grant/);
  assert.deepEqual([read(root, "a.txt"), await ide.text()], ["a", "a!"]);
});

test("a session that ends in the middle of saving 20 MiB leaves the old file, and the page claims no success", async (t) => {
  const old = randomBytes(15 << 20)
    .toString("base64")
    .replace(/.{100}/g, "$&\n");
  const root = stage.folder({ "big.txt": old });
  const { proxy, relay } = stage.chain;
  const ide = await stage.open(t, root);
  await ide.openFile("big.txt");
  await ide.type("new ", "Home");

  const underWay = proxy.silenceAfter(1 << 20, "up");
  await ide.press("Save");
  await underWay;
  await relay.restart();
  proxy.restore();
  proxy.cut();

  await ide.sees(/Cannot save big\.txt\. The connection was lost/);
  assert.equal(await ide.button("Saved").count(), 0);
  assert.ok(read(root, "big.txt") === old);
  await becomes(() => readdirSync(root), ["big.txt"]);

  await ide.save();
  assert.ok(read(root, "big.txt") === `new ${old}`);
});
