import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isAlive } from "../support/index.mjs";
import { becomes, read, useStage } from "./ide.mjs";

const stage = useStage();

async function swipeDown({ page }) {
  const browser = await page.context().newCDPSession(page);
  const finger = (type, ...touchPoints) => browser.send("Input.dispatchTouchEvent", { type, touchPoints });
  await finger("touchStart", { x: 200, y: 150 });
  for (const y of [250, 350, 450, 550]) await finger("touchMove", { x: 200, y });
  await finger("touchEnd");
}

/** Runs `setup`, and then copies the terminal's input to a file. Gives the function that reads it. */
async function recordInput(ide, root, setup = "true") {
  await ide.run(`clear; stty raw -echo; ${setup}; printf recording; cat > input`);
  await becomes(ide.screen, /^recording/);
  return () => (existsSync(join(root, "input")) ? read(root, "input") : "");
}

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

test("under a flood the page still works, and Ctrl-C leads to the end of the output", async (t) => {
  const root = stage.folder({ "a.txt": "" });
  const { proxy } = stage.chain;
  const ide = await stage.open(t, root);
  const start = proxy.bytes().down;
  await ide.run("seq 1000000000 | tee printed");
  await becomes(() => proxy.bytes().down - start > 1 << 20, true);
  await ide.openFile("a.txt");
  await ide.type("typed in the flood");
  await ide.save();
  assert.equal(read(root, "a.txt"), "typed in the flood");

  await ide.page.locator(".terminal-host").click();
  await ide.page.keyboard.press("Control+c");
  await ide.prompt();
  const printed = Number(read(root, "printed").split("\n").at(-2));
  const shown = Number((await ide.screen()).split("\n")[0]);
  assert.ok(Math.abs(printed - shown) < 100_000, `the screen is at ${shown}, and the program got to ${printed}`);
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
  await swipeDown(ide);
  await becomes(async () => before - (await top()) > 20, true);
});

test("a swipe scrolls back in tmux", async (t) => {
  const ide = await stage.open(t, stage.folder(), { size: "phone" });
  await ide.run(String.raw`tmux -S socket -f /dev/null new 'seq 500; cat' \; set mouse on \; set exit-unattached on`);
  await becomes(ide.screen, /^500$/m);
  const top = async () => Number.parseInt(await ide.screen(), 10);
  const before = await top();
  await swipeDown(ide);
  await becomes(async () => before - (await top()) > 20, true);
});

test("the key row does not overtake text that an input method is composing", async (t) => {
  const root = stage.folder();
  const ide = await stage.open(t, root, { size: "phone" });
  const input = await recordInput(ide, root);
  const browser = await ide.page.context().newCDPSession(ide.page);
  const compose = (text) =>
    browser.send("Input.imeSetComposition", { text, selectionStart: text.length, selectionEnd: text.length });
  await compose("sr");
  await compose("src");
  await ide.press("Tab");
  await compose("日本");
  await ide.press("Ctrl");
  await compose("a");
  await becomes(input, "src\t日本\x01");
  await compose("end");
  await ide.page.keyboard.insertText("end");
  await becomes(input, "src\t日本\x01end");
});

test("an emoji takes two columns, as the shell expects", async (t) => {
  const ide = await stage.open(t, stage.folder());
  await ide.run(String.raw`clear; printf '\U0001F680abc\033[4GX\n'`);
  await becomes(ide.screen, "🚀aXc\n$");
  await ide.reload();
  await becomes(ide.screen, "🚀aXc\n$");
});

test("F1 and F6 go to a full-screen program, and to the page at a prompt", async (t) => {
  const root = stage.folder();
  const ide = await stage.open(t, root);
  await ide.run("true");
  await ide.page.keyboard.press("F1");
  await ide.dialog.waitFor();
  await ide.page.keyboard.press("Escape");
  const input = await recordInput(ide, root, String.raw`printf '\033[?1049h'`);
  for (const key of ["F1", "F6", "Shift+F6"]) await ide.page.keyboard.press(key);
  await becomes(input, "\x1bOP\x1b[17~\x1b[17;2~");
});

test("closing a terminal with a background job asks first, and closing an idle one does not", async (t) => {
  const ide = await stage.open(t, stage.folder());
  await ide.run("sleep 600 & echo pid $!");
  await becomes(ide.screen, /pid \d+\n\$$/);
  const pid = Number((await ide.screen()).match(/pid (\d+)/)[1]);
  await ide.press("Close Terminal 1");
  await ide.sees("sleep is still running");
  await ide.press("Cancel", ide.dialog);
  assert.ok(isAlive(pid));
  await ide.press("Close Terminal 1");
  await ide.press("Close", ide.dialog);
  await becomes(() => isAlive(pid), false);

  await ide.press("Open one");
  await ide.prompt();
  await ide.press("Close Terminal 1");
  await ide.sees("No terminal is open");
});
