// Browsers that share nothing, on `up` behind a tunnel.
import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { becomes, Ide, read, useStage, writeFiles } from "../ide/ide.mjs";
import { tempDir, waitFor } from "../support/index.mjs";
import { startScriptedModel } from "../support/scripted-model.mjs";
import { fieldsOf, laptop, scan, startTunnel, TUNNEL_ARGS } from "./support.mjs";

const stage = useStage({ browserArgs: TUNNEL_ARGS, relay: { settings: { limits: { device_token_ttl: "3s" } } } });
const SLOW = "echo ran >> runs; echo begun-$((1 + 1)); until [ -e go ]; do sleep 0.05; done; echo result-$((6 * 7))";

async function behindTunnel(t, files = {}) {
  const [computer, root] = [await laptop(t), tempDir("project")];
  writeFiles(root, files);
  const tunnel = await startTunnel(t, computer.port);
  return { computer, root, tunnel, up: () => computer.up(root, "--public-url", tunnel.url) };
}

async function visit(t, link, size) {
  const ide = await stage.visitor(t, { size });
  await ide.page.goto(link);
  return ide;
}

const credentialOf = (ide) =>
  ide.page.evaluate(() => Object.values(JSON.parse(localStorage["pi-env-ide/1/credentials"]))[0]);

test("work that a laptop began goes on from a phone, after the page was closed and the relay killed", async (t) => {
  const { computer, root, tunnel, up } = await behindTunnel(t);
  const bash = { toolCalls: [{ name: "bash", arguments: { command: SLOW } }] };
  const model = await startScriptedModel([bash, { text: "All done." }, { text: "Second answer." }]);
  t.after(() => model.close());

  const first = await visit(t, (await up()).pairingLink);
  await first.setModel(model, { approve: false });
  await first.run("vim -u NONE -n notes.txt");
  await becomes(first.screen, /notes\.txt.*New/);
  await first.page.keyboard.type("ityped on the laptop");
  await becomes(first.screen, /^typed on the laptop\n~/);
  await first.ask("Build it");
  await first.sees("begun-2");
  const screen = await first.screen();
  const browserOfFirst = first.page.context();
  await first.page.close();

  const { pairingLink } = await up();
  const phone = await visit(t, pairingLink, "phone");
  await phone.pane("Terminal");
  await becomes(phone.screen, screen);
  await phone.touch(phone.page.locator(".shell.active .terminal-host"));
  await phone.page.keyboard.type(", and on the phone");
  await phone.page.keyboard.press("Escape");
  await phone.page.keyboard.type(":wq\n");
  await waitFor(() => existsSync(join(root, "notes.txt")));
  await becomes(() => read(root, "notes.txt"), "typed on the laptop, and on the phone\n");

  // Nobody has the conversation any more, so the phone goes on with it as soon as it has a model.
  await phone.pane("Agent");
  await phone.sees("Build it");
  await phone.setModel(model, { approve: false });
  await phone.sees("begun-2");
  await phone.page.getByLabel("Message to the agent").waitFor();

  const returned = new Ide(await browserOfFirst.newPage());
  await returned.page.goto(tunnel.url);
  await returned.sees("Another device or tab is running this conversation");
  writeFileSync(join(root, "go"), "");
  await Promise.all([phone.sees("All done."), returned.sees("All done.")]);
  assert.match(JSON.stringify(model.requests.at(-1)), /result-42/);
  await returned.press("Take over");
  await returned.ask("And now?");
  await phone.sees("Second answer.");
  assert.deepEqual([read(root, "runs"), model.requests.length], ["ran\n", 3]);

  const seen = computer.log() + tunnel.requests.join("\n");
  assert.match(seen, /POST \/pairing\/token/);
  for (const secret of [fieldsOf(pairingLink).pair, await credentialOf(phone), "eyJ"])
    assert.ok(!seen.includes(secret));
});

test("Open on another device shows a QR code that works once, and a removed device is told so", async (t) => {
  const { computer, up } = await behindTunnel(t, { "a.txt": "a" });
  const first = await visit(t, (await up()).link);
  await first.command("Open on another device");
  const rows = await first.page.getByRole("img", { name: "QR code" }).evaluate((svg) => {
    const [size, path] = [svg.viewBox.baseVal.width, svg.querySelector("path")];
    const each = (make) => Array.from({ length: size }, (_, index) => make(index + 0.5));
    return each((y) => each((x) => path.isPointInFill(new DOMPoint(x, y))));
  });
  const link = scan(rows);
  await first.sees(link);

  const phone = await visit(t, link, "phone");
  await phone.openFile("a.txt");
  assert.ok(!phone.page.url().includes("#"));
  const latecomer = await visit(t, link);
  await latecomer.sees("This pairing link has been used already");

  await phone.type("!");
  await computer.cli("devices", "--remove", "Chrome on Linux");
  await phone.sees(/no longer paired.*Unsaved text is kept/);
  await phone.press("Enter a new link");
  await first.press("Close", first.dialog);
  await first.command("Open on another device");
  await phone.page.getByLabel("Token").fill(await first.dialog.locator("pre").innerText());
  await phone.press("Connect");
  await becomes(phone.text, "a!");
});

test("after a restart of `up` a paired page reconnects, and one with the old link says where the new one is", async (t) => {
  const { up } = await behindTunnel(t);
  const { link, pairingLink } = await up();
  const [byToken, paired] = [await visit(t, link), await visit(t, pairingLink)];
  await byToken.run("mark=same; echo set-$mark");
  await becomes(paired.screen, /set-same/);
  const fresh = await up();
  await byToken.sees("open the new link that it printed");
  await paired.connected();
  await paired.run("echo paired-$mark");
  await becomes(paired.screen, /paired-same/);
  // Only the fragment differs, so it is the page that reloads itself.
  await Promise.all([byToken.page.waitForEvent("load"), byToken.page.goto(fresh.link)]);
  await becomes(byToken.screen, /paired-same/);
});

test("without a public address, Open on another device says what to do", async (t) => {
  const ide = await visit(t, (await (await laptop(t)).up(tempDir("project"))).link);
  await ide.command("Open on another device");
  await ide.sees("--public-url");
});

test("a paired page works past its first tokens' ends with no prompt, and forgetting unpairs it", async (t) => {
  const { relay, proxy, target } = stage.chain;
  const token = await relay.token({ allow: "read,write,exec,pair" });
  const answer = await fetch(`${relay.httpUrl}/pairing/new`, {
    method: "POST",
    body: JSON.stringify({ token, target }),
  });
  const ide = await stage.visitor(t);
  let tokens = 0;
  ide.page.on("response", (response) => response.url().endsWith("/pairing/token") && tokens++);
  await ide.page.goto(`${proxy.httpUrl}/#pair=${(await answer.json()).code}&target=${target}&cwd=${stage.folder()}`);
  await ide.run("sleep 7; echo slept-$?");
  await becomes(ide.screen, /slept-0/);
  assert.ok(tokens > 2);
  assert.deepEqual([await ide.linkState(), await ide.page.getByRole("alert").count()], ["Connected", 0]);

  await ide.command("Forget all");
  await ide.press("Forget", ide.dialog);
  await ide.button("Connect").waitFor();
  assert.match((await relay.cli("devices")).stdout, /no device is paired/);
});

test("Chromium would install the page", async (t) => {
  const { page } = await stage.open(t, stage.folder());
  const devTools = await page.context().newCDPSession(page);
  const { installabilityErrors } = await devTools.send("Page.getInstallabilityErrors");
  // A test's profile counts as a private one.
  assert.deepEqual(
    installabilityErrors.filter(({ errorId }) => errorId !== "in-incognito"),
    [],
  );
  assert.match((await devTools.send("Page.getAppManifest")).data, /standalone/);
});

test("the page opens without a network to show its unsaved text", async (t) => {
  const { tunnel, up } = await behindTunnel(t, { "a.txt": "saved" });
  const phone = await visit(t, (await up()).pairingLink, "phone");
  await phone.openFile("a.txt");
  await phone.type(", and <b>not yet</b>");
  await phone.reload();
  await becomes(phone.text, "saved, and <b>not yet</b>");
  await phone.page.evaluate(() => navigator.serviceWorker.ready.then(() => {}));
  const browser = phone.page.context();
  const devTools = await browser.newCDPSession(phone.page);
  await devTools.send("Network.clearBrowserCache");
  await phone.page.close();

  tunnel.stop();
  const offline = new Ide(await browser.newPage(), true);
  await offline.page.goto(tunnel.url);
  await offline.sees("The relay cannot be reached");
  await offline.touch(offline.page.getByText("a.txt"));
  assert.equal(await offline.page.getByLabel(/^Unsaved text of/).inputValue(), "saved, and <b>not yet</b>");
});
