import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isAlive } from "../support/index.mjs";
import { becomes, read, useStage } from "./ide.mjs";

const stage = useStage();

test("several terminals outlive a reload, follow the window's size, and end when closed", async (t) => {
  const ide = await stage.open(t, stage.folder());
  const tabs = () => ide.page.getByRole("list", { name: "Terminals" }).getByRole("listitem").allTextContents();
  const columns = async () => {
    await ide.run("clear; echo size $(stty size) end");
    await becomes(ide.screen, /^size \d+ \d+ end\n\$$/);
    return Number((await ide.screen()).split(" ")[2]);
  };
  const wide = await columns();
  await ide.press("New terminal");
  await becomes(ide.screen, "$");
  await ide.run("sh -c 'echo pid $$; exec sleep 600'");
  await becomes(ide.screen, /pid \d+/);
  const pid = Number((await ide.screen()).match(/pid (\d+)/)[1]);

  await ide.page.setViewportSize({ width: 900, height: 800 });
  await ide.reload();
  await becomes(tabs, ["Terminal 1", "Terminal 2"]);
  await becomes(ide.screen, new RegExp(`pid ${pid}`));
  await ide.press("Close Terminal 2");
  await ide.sees("sleep is still running");
  assert.ok(isAlive(pid));
  await ide.press("Close", ide.dialog);
  await becomes(() => isAlive(pid), false);

  await becomes(async () => (await columns()) < wide, true);
  await ide.run("exit");
  await becomes(tabs, []);
});

test("a cursor position query is answered when it is printed, and not again when it is replayed", async (t) => {
  const root = stage.folder();
  const ide = await stage.open(t, root);
  const input = () => (existsSync(join(root, "input")) ? read(root, "input").replaceAll("\x1b", "ESC") : "");
  await ide.run(String.raw`clear; stty raw -echo; printf '\033[6nasked'; cat > input`);
  await becomes(input, "ESC[1;1R");

  await ide.reload();
  await becomes(ide.screen, "asked");
  await ide.page.locator(".terminal-host").click();
  await ide.page.keyboard.type("!");
  await becomes(input, /!$/);
  assert.equal(input(), "ESC[1;1R!");
});

test("under a flood the page still works, and Ctrl-C has little to wait behind", async (t) => {
  const root = stage.folder({ "a.txt": "" });
  const { proxy } = stage.chain;
  const ide = await stage.open(t, root);
  const start = proxy.bytes().down;
  // Numbered lines show how far the screen is behind the program.
  await ide.run("seq 1000000000 | tee printed");
  await becomes(() => proxy.bytes().down - start > 1 << 20, true);
  await ide.openFile("a.txt");
  await ide.type("typed in the flood");
  await ide.save();
  assert.equal(read(root, "a.txt"), "typed in the flood");

  await ide.page.locator(".terminal-host").click();
  await ide.page.evaluate(() => {
    const note = () => Object.assign(globalThis, { drawn: document.querySelector(".xterm-rows > div").textContent });
    addEventListener("keydown", note, true);
  });
  await ide.page.keyboard.press("Control+c");
  await ide.prompt();
  const drawn = Number(await ide.page.evaluate("drawn"));
  const printed = Number(read(root, "printed").split("\n").at(-2));
  assert.ok(drawn > 0 && printed - drawn < 500_000, `the screen was at ${drawn}, and the program got to ${printed}`);
});

test("on a phone the key row sends Esc, Tab, Ctrl and the arrows, and a swipe scrolls back", async (t) => {
  const root = stage.folder();
  const ide = await stage.open(t, root, { size: "phone" });
  await ide.run("seq 200; stty raw -echo; cat > input");
  await becomes(() => existsSync(join(root, "input")), true);
  for (const key of ["Esc", "Tab", "Up", "Down", "Right", "Left", "Ctrl"]) await ide.press(key);
  // A phone's keyboard inserts text, and presses no keys.
  for (const letter of "aa") await ide.page.keyboard.insertText(letter);
  await becomes(() => read(root, "input"), "\x1b\t\x1b[A\x1b[B\x1b[C\x1b[D\x01a");

  const top = async () => Number.parseInt(await ide.screen(), 10);
  const before = await top();
  const browser = await ide.page.context().newCDPSession(ide.page);
  const finger = (type, ...touchPoints) => browser.send("Input.dispatchTouchEvent", { type, touchPoints });
  await finger("touchStart", { x: 200, y: 150 });
  for (const y of [250, 350, 450, 550]) await finger("touchMove", { x: 200, y });
  await finger("touchEnd");
  await becomes(async () => before - (await top()) > 20, true);
});
