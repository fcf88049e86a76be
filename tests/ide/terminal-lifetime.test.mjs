// What a terminal outlives, and how several devices share one.
import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { listJobs } from "pi-env-web";
import { holderOf, isAlive } from "../support/index.mjs";
import { RELEASED } from "../support/released.mjs";
import { becomes, read, useStage } from "./ide.mjs";

const stage = useStage();

const tabsOf = (ide) => () => ide.page.getByRole("list", { name: "Terminals" }).getByRole("listitem").allTextContents();

/** Sets a variable, and gives a check that a page is talking to that same shell. */
async function markShell(ide) {
  await ide.run("mark=same; echo pid $$");
  await becomes(ide.screen, /pid \d+/);
  const pid = Number((await ide.screen()).match(/pid (\d+)/)[1]);
  let checks = 0;
  async function check(page = ide) {
    await page.run(`echo "${++checks} [$mark]"`);
    await becomes(page.screen, new RegExp(`^${checks} \\[same\\]$`, "m"));
  }
  return { pid, check };
}

/** Gives a page with a terminal a token that soon expires, and then a new one. */
async function outliveToken(t, stage) {
  const { chain } = stage;
  const root = stage.folder();
  const ide = await stage.open(t, root);
  const shell = await markShell(ide);
  await ide.page.goto(stage.link(root, { token: await chain.relay.token({ ttl: "15s" }) }));
  await ide.sees("This terminal is still running");
  await ide.press("Enter a new token");
  await ide.page.getByLabel("Token").fill(chain.token);
  await ide.press("Connect");
  await shell.check();
}

test("vim has its screen and modes after much output and a reload, so a paste is text", async (t) => {
  const lines = Array.from({ length: 300 }, (_, line) => `line ${line} ${"word ".repeat(15)}\n`).join("");
  const root = stage.folder({ "a.txt": lines });
  const ide = await stage.open(t, root, { permissions: ["clipboard-read", "clipboard-write"] });
  await ide.run("vim --clean -n a.txt");
  await becomes(ide.screen, /^line 0 /);
  await ide.page.keyboard.type(":for n in range(600) | redraw! | endfor | echo 6 * 7007\n");
  await becomes(ide.screen, /42042/);
  assert.ok((await listJobs(stage.chain.connection)).at(-1).outputBytes > 256 << 10);
  const before = await ide.screen();

  await ide.reload();
  await becomes(ide.screen, before);
  await ide.page.locator(".terminal-host").click();
  await ide.page.evaluate(() => navigator.clipboard.writeText("dd:q!"));
  await ide.page.keyboard.press("Control+Shift+V");
  await becomes(ide.screen, /dd:q!/);
  await ide.page.keyboard.type(":wq\n");
  await ide.prompt();
  assert.equal(read(root, "a.txt").replace("dd:q!", ""), lines);
  assert.match(read(root, "a.txt"), /dd:q!/);
});

test("a terminal outlives a restart of the relay under the open page, and then a closed tab", async (t) => {
  const root = stage.folder();
  const ide = await stage.open(t, root);
  const shell = await markShell(ide);
  await ide.run("until [ -e go ]; do sleep 0.1; done; echo went $?");
  await becomes(ide.screen, /until/);
  await stage.chain.relay.restart();
  writeFileSync(join(root, "go"), "");
  await becomes(ide.screen, /went 0/);
  await shell.check();
  await ide.row("go").waitFor();

  await ide.page.close();
  // After this the relay knows nothing of the page, as after a night.
  await stage.chain.relay.restart();
  const later = await stage.open(t, root);
  await becomes(later.screen, /went 0/);
  await shell.check(later);
  assert.deepEqual(await tabsOf(later)(), ["Terminal 1"]);
});

test("two devices show the same terminals, at the size of the one that typed last", async (t) => {
  const root = stage.folder();
  const laptop = await stage.open(t, root);
  await laptop.prompt();
  const phone = await stage.open(t, root, { size: "phone" });
  await phone.pane("Terminal");
  let asked = 0;
  async function columnsAfterTyping(ide) {
    await ide.run(`clear; echo size ${++asked} $(stty size); seq -s ' ' 60`);
    await becomes(ide.screen, new RegExp(`^size ${asked} \\d+ \\d+\\n[^$]*\\$$`));
    for (const other of [laptop, phone]) await becomes(other.screen, await ide.screen());
    return Number((await ide.screen()).split(/\s/)[3]);
  }
  await phone.sees("Sized for another device");
  const wide = await columnsAfterTyping(laptop);
  const narrow = await columnsAfterTyping(phone);
  assert.ok(narrow < 60 && wide > 60, `${narrow} and ${wide} columns`);

  // Neither a new window size nor a reload takes the terminal from the device that typed.
  await laptop.page.setViewportSize({ width: 1400, height: 800 });
  await laptop.reload();
  await laptop.sees("Sized for another device");
  await becomes(laptop.screen, await phone.screen());
  await laptop.press("Fit to this one");
  await phone.sees("Sized for another device");
  assert.ok((await columnsAfterTyping(laptop)) > wide);

  await phone.press("New terminal");
  await becomes(tabsOf(laptop), ["Terminal 1", "Terminal 2"]);
  assert.match(await laptop.screen(), /^size/);
  await laptop.press("Close Terminal 1");
  await becomes(tabsOf(phone), ["Terminal 2"]);
  await phone.run("exit");
  await becomes(tabsOf(laptop), []);
});

for (const code of [0, 3]) {
  test(`a shell that exits with ${code} while the page is away leaves its last screen and the code`, async (t) => {
    const root = stage.folder();
    const ide = await stage.open(t, root);
    const { pid } = await markShell(ide);
    await ide.run(`echo $((6 * 7)); until [ -e go ]; do sleep 0.1; done; echo last $((6 * 7)); exit ${code}`);
    await becomes(ide.screen, /^42$/m);
    await ide.page.close();
    writeFileSync(join(root, "go"), "");
    await becomes(() => isAlive(pid), false);

    const later = await stage.open(t, root);
    await later.sees(`The shell exited with code ${code}.`);
    await becomes(later.screen, /^last 42$/m);
    await later.press("Start again");
    await becomes(later.screen, "$");
    await becomes(async () => (await listJobs(stage.chain.connection)).some((job) => job.pid === pid), false);
  });
}

test("a terminal that the host has lost says so, and shows what it had printed", async (t) => {
  const ide = await stage.open(t, stage.folder());
  const { pid } = await markShell(ide);
  process.kill(holderOf({ pid }), "SIGKILL");
  await ide.sees("This terminal was ended on the host");
  await ide.reload();
  await ide.sees("This terminal was ended on the host");
  await becomes(ide.screen, new RegExp(`pid ${pid}`));
});

test("when the token expires the page asks for another, and the terminal goes on", (t) => outliveToken(t, stage));

test("a terminal that the first release of the IDE left open is still there", async (t) => {
  const root = stage.folder();
  // Chromium takes a page that comes from a route for one from the internet.
  const ide = await stage.visitor(t, { permissions: ["local-network-access"] });
  await ide.page.route(`${stage.chain.proxy.httpUrl}/**`, (route) => {
    const path = join(RELEASED.ide, new URL(route.request().url()).pathname.replace(/\/$/, "/index.html"));
    return existsSync(path) ? route.fulfill({ path }) : route.abort();
  });
  await ide.page.goto(stage.link(root));
  const shell = await markShell(ide);
  const isJob = async () => (await listJobs(stage.chain.connection)).some(({ pid }) => pid === shell.pid);
  assert.equal(await isJob(), false);

  await ide.page.unrouteAll();
  await ide.reload();
  await shell.check();
  await ide.press("New terminal");
  await becomes(ide.screen, "$");
  await ide.reload();
  await becomes(tabsOf(ide), ["Terminal 1", "Terminal 2"]);
  await ide.press("Close Terminal 1");
  await becomes(() => isAlive(shell.pid), false);
});

describe("on a daemon without jobs", () => {
  const stock = useStage({ sshd: { env: { PI_ENV_FEATURES: "" } } });

  test("a terminal outlives a reload, follows the window, and ends with Disconnect", async (t) => {
    const ide = await stock.open(t, stock.folder());
    const shell = await markShell(ide);
    await assert.rejects(listJobs(stock.chain.connection), { code: "not_supported" });
    await ide.page.setViewportSize({ width: 800, height: 800 });
    await ide.reload();
    await shell.check();
    await ide.run("echo narrow $(($(stty size | cut -d ' ' -f 2) < 80))");
    await becomes(ide.screen, /narrow 1/);
    await ide.command("Disconnect");
    await ide.sees("Terminals and the commands in them end");
    await ide.press("Disconnect", ide.dialog);
    await becomes(() => isAlive(shell.pid), false);
  });

  test("Disconnect during an outage does not claim that the terminal ends", async (t) => {
    const ide = await stock.open(t, stock.folder());
    const { pid } = await markShell(ide);
    stock.chain.proxy.refuse();
    await becomes(ide.linkState, /Reconnecting/);
    await ide.command("Disconnect");
    await ide.sees("terminals keep running until");
    await ide.press("Disconnect", ide.dialog);
    await ide.button("Connect").waitFor();
    assert.ok(isAlive(pid));
  });

  test("a terminal outlives its token", (t) => outliveToken(t, stock));
});
