// Ports and previews in the IDE, on a desktop and on a phone.
import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { after, before, test } from "node:test";
import { becomes, SIZES, startStage } from "../ide/ide.mjs";
import { freePort } from "../support/index.mjs";
import { startScriptedModel } from "../support/scripted-model.mjs";
import { GRANTS, RESOLVE_PREVIEWS, startApp } from "./support.mjs";

let stage;
let token;
before(async () => {
  const port = await freePort();
  const settings = {
    listen: `127.0.0.1:${port}`,
    preview_url: `http://*.localhost:${port}`,
    public_url: "http://ide.example",
  };
  const browserArgs = [RESOLVE_PREVIEWS.replace("=", `=MAP ide.example 127.0.0.1:${port}, `)];
  stage = await startStage({ relay: { settings }, browserArgs });
  token = await stage.chain.relay.token({ allow: GRANTS });
});
after(() => stage.stop());

const showPath = ({ url }, response) =>
  response.writeHead(200, { "content-type": "text/html" }).end(`<!doctype html><h1>The app at ${url}</h1>`);

/** On a port that somebody chose, as a dev server's is. The IDE puts those ahead of the ports of other tests. */
async function startDevServer(t) {
  for (;;) {
    try {
      return await startApp(t, showPath, { port: randomInt(20_000, 30_000) });
    } catch (error) {
      if (error.code !== "EADDRINUSE") throw error;
    }
  }
}

const open = (t, options) => stage.open(t, stage.folder(), { link: { token }, ...options });
const pane = (ide) => ide.page.getByRole("region", { name: "Preview" });
const paneShows = (ide, text) => pane(ide).frameLocator("iframe").getByText(text, { exact: true }).waitFor();

for (const size of Object.keys(SIZES)) {
  test(`on a ${size}, a port that starts shows up, and one tap opens it in the pane or a tab`, async (t) => {
    const ide = await open(t, { size });
    await ide.page.waitForFunction(() => Object.keys(sessionStorage).some((key) => key.includes("/ports/")));
    const app = await startDevServer(t);
    const banner = ide.page.getByRole("banner");
    await ide.press(`Preview port ${app.port}`, banner);
    await paneShows(ide, "The app at /");
    assert.ok(await ide.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));

    const opened = ide.page.context().waitForEvent("page");
    await ide.press(`Open port ${app.port} in a tab`, banner);
    const tab = await opened;
    await tab.getByText("The app at /").waitFor();
    assert.equal(await tab.evaluate(() => opener), null);
    await tab.close();

    await ide.reload();
    await paneShows(ide, "The app at /");
    await ide.press("All ports");
    await ide.button(`Preview port ${app.port}`, pane(ide)).getByText("node").waitFor();
    app.stop();
    await becomes(() => ide.button(`Preview port ${app.port}`).count(), 0);
  });

  test(`on a ${size}, a localhost link in a terminal opens that page of the preview`, async (t) => {
    const [ide, app] = [await open(t, { size }), await startApp(t, showPath)];
    await ide.run(`clear; echo http://localhost:$((${app.port}))/docs?a=1`);
    await becomes(ide.screen, new RegExp(`^http://localhost:${app.port}/docs`));
    const { x, y, height } = await ide.page.locator(".shell.active .xterm-rows > div").first().boundingBox();
    const point = [x + 40, y + height / 2];
    if (ide.phone) await ide.page.touchscreen.tap(...point);
    else await ide.page.mouse.click(...point);
    await paneShows(ide, "The app at /docs?a=1");
  });
}

test("localhost links in the agent's answer open the preview, and other links do not", async (t) => {
  const [ide, app] = [await open(t), await startApp(t, showPath)];
  const text = `See http://localhost:${app.port}/one, \`http://127.0.0.1:${app.port}/two\` and [more](http://localhost.example/).`;
  const model = await startScriptedModel([{ text }]);
  t.after(() => model.close());
  await ide.setModel(model);
  await ide.ask("Where is it?");
  for (const page of ["one", "two"]) {
    await ide.page.getByRole("link", { name: new RegExp(`/${page}$`) }).click();
    await paneShows(ide, `The app at /${page}`);
  }
  const opened = ide.page.context().waitForEvent("page");
  await ide.page.getByRole("link", { name: "more" }).click();
  await opened;
  await paneShows(ide, "The app at /two");
});

async function askForPreview(ide, port) {
  await ide.command("Ports and preview");
  // Not by position, since the list moves when another test starts a server.
  await ide.button(`Preview port ${port}`, pane(ide)).dispatchEvent("click");
}

test("without the grant, the pane says what is missing", async (t) => {
  const [ide, app] = [await open(t, { link: {} }), await startApp(t)];
  await askForPreview(ide, app.port);
  await ide.sees("This token does not allow previews");
});

test("on another device, the pane says why a preview under localhost cannot work", async (t) => {
  const [ide, app] = [await stage.visitor(t), await startApp(t)];
  await ide.page.goto(`http://ide.example/${new URL(stage.link(stage.folder(), { token })).hash}`);
  await ide.connected();
  await askForPreview(ide, app.port);
  await ide.sees("--preview-url");
  assert.equal(await pane(ide).locator("iframe").count(), 0);
});
