import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { becomes, read, useStage, writeFiles } from "./ide.mjs";
import { commitAll } from "./project.mjs";

const stage = useStage();

const selection = (ide) => () => ide.page.evaluate(() => getSelection().toString());

test("with only the grant `read`, a search finds tracked files that are ignored, filters, and points at a fault", async (t) => {
  const root = commitAll(
    stage.folder({ "kept.log": "needle", "src/a.ts": "needle", "src/a.js": "needle", "src/a.css": "needle" }),
  );
  writeFiles(root, { ".gitignore": "*.log", "other.log": "needle" });
  const ide = await stage.open(t, root, { link: { token: await stage.chain.relay.token({ allow: "read" }) } });
  const { page } = ide;
  await ide.side("Search");
  await page.getByLabel("Search in files").fill("needle");
  await ide.sees("4 lines in 4 files");
  await ide.match("kept.log").waitFor();

  await ide.press("Filter by path");
  await page.getByLabel("Files to include").fill("*.{ts,js}, *.log");
  await ide.sees("3 lines in 3 files");
  await page.getByLabel("Files to exclude").fill("src");
  await ide.sees("1 line in 1 file");

  await ide.press("Regular expression");
  await page.getByLabel("Search in files").fill("ab(cd");
  await becomes(() => page.getByLabel("Sidebar").getByRole("alert").innerText(), /ab\(cd\n {6}\^\n.*unclosed group/);
});

test("opening a hit selects the match: of a pattern, far into a line, and under unsaved text", async (t) => {
  const root = stage.folder({
    "a.txt": "\ufeff😀 id12 here\r\nsame id7\r\nsame id7\r\n",
    "long.txt": `${"é".repeat(9000)} id345`,
  });
  const ide = await stage.open(t, root);
  await ide.side("Search");
  await ide.press("Regular expression");
  await ide.page.getByLabel("Search in files").fill("id\\d+");
  await ide.match("id345").click();
  await becomes(selection(ide), "id345");
  await ide.match("id12").click();
  await becomes(selection(ide), "id12");
  await ide.sees("Ln 1, Col 8");

  await ide.type("one\ntwo\n", "Home");
  await ide.match("id7").last().click();
  await becomes(selection(ide), "id7");
  await ide.sees("Ln 5, Col 9");
});

test("replace changes what its preview shows and no other byte, and names the files that it leaves", async (t) => {
  const latin1 = Buffer.from("caf\xe9 f(1)", "latin1");
  const root = stage.folder({
    "crlf.txt": "\ufeff😀 f(1) f(22)\r\nf(3)\r\n",
    "mixed.txt": "f(4)\r\nkeep f(5)\nend",
    "latin1.txt": latin1,
    "stale.txt": "f(6)",
    "unsaved.txt": "f(7)",
  });
  const ide = await stage.open(t, root, { size: "phone" });
  const { page } = ide;
  await ide.openFile("unsaved.txt");
  await ide.type("!");
  await ide.side("Search");
  await ide.press("Regular expression");
  await ide.press("Replace in files");
  await page.getByLabel("Search in files").fill("f\\((\\d+)\\)");
  await page.getByLabel("Replace with").fill("g[$1]");
  await becomes(() => ide.match("f(22)").locator("ins").allTextContents(), ["g[1]", "g[22]"]);
  await ide.press("Leave this line out", ide.match("keep"));
  writeFiles(root, { "stale.txt": "new f(6)" });

  await ide.press("Replace all");
  await ide.sees("Replace 7 matches in 5 files?");
  await ide.press("Replace", ide.dialog);
  await ide.sees(
    /Replaced 4 matches in 2 files.*latin1\.txt: .*not UTF-8.*stale\.txt: It has changed.*unsaved\.txt: It has unsaved/,
  );
  assert.deepEqual(
    ["crlf.txt", "mixed.txt", "stale.txt", "unsaved.txt"].map((name) => read(root, name)),
    ["\ufeff😀 g[1] g[22]\r\ng[3]\r\n", "g[4]\r\nkeep f(5)\nend", "new f(6)", "f(7)"],
  );
  assert.deepEqual(readFileSync(join(root, "latin1.txt")), latin1);
  await ide.sees("3 lines in 3 files");
});

test("quick open takes Enter before its list is there, and paths in any form", async (t) => {
  const top = commitAll(
    stage.folder({ "app/src/a.ts": "a", "app/src/a.tsx": "ax", "app/b.ts": "1\n2", "outside.txt": "outside" }),
  );
  const root = join(top, "app");
  writeFiles(root, { ".gitignore": "dist", "dist/c.js": "ignored" });
  const ide = await stage.open(t, root);
  const enter = async (query) => {
    await ide.page.keyboard.press("ControlOrMeta+P");
    await ide.dialog.getByRole("combobox").fill(query);
    await ide.page.keyboard.press("Enter");
  };
  await ide.row("src").click();
  stage.chain.proxy.refuse();
  await enter("tsx");
  await ide.sees("Listing files…");
  stage.chain.proxy.restore();
  await becomes(ide.text, "ax");

  for (const [query, text] of [
    ["./src/a.ts", "a"],
    ["./dist/c.js", "ignored"],
    ["../outside.txt", "outside"],
    [`${root}/b.ts:2`, "1\n2"],
  ]) {
    await enter(query);
    await becomes(ide.text, text);
  }
  await ide.sees("Ln 2, Col 1");
});
