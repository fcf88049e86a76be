// Previews as Chromium and Firefox treat them, through a real sshd.
import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { after, before, describe, test } from "node:test";
import { becomes, writeFiles } from "../ide/ide.mjs";
import { echoSockets, startApp, startPreviews } from "../previews/support.mjs";
import { makeCertificate } from "../relay/support.mjs";
import { startSite, tempDir, waitFor } from "../support/index.mjs";
import { BROWSERS, launch, startVite } from "./browsers.mjs";

// Vite's own event `vite:ws:connect` can fire before the app has loaded, so the page listens to the socket itself.
const WATCH_SOCKET = `WebSocket = class extends WebSocket {
  constructor(...args) {
    super(...args);
    this.addEventListener("message", () => (window.isLive = true));
  }
};`;

const VITE_APP = {
  "index.html": `<!doctype html><title>App</title><h1></h1><script>${WATCH_SOCKET}</script>
    <script type="module" src="/main.js"></script>`,
  "main.js": `import { text } from "./greeting.js";
    const show = (text) => (document.querySelector("h1").textContent = text);
    show(text);
    import.meta.hot.accept("./greeting.js", (module) => show(module.text));`,
  "greeting.js": 'export let text = "first";\n',
};

/** Evaluates in a page or a frame that may be between two documents. */
const peek = (view, code) => view.evaluate(code).catch(() => undefined);
const shows = (view, text) =>
  becomes(() => view.evaluate("document.body.innerText").catch((error) => `${error} at ${view.url()}`), text);
const frameOf = async (page) => (await page.waitForSelector("iframe")).contentFrame();

/** It is below the range that the system hands out, so no test that runs beside this one gets it meanwhile. */
async function unusedPort(t) {
  const app = await waitFor(() => startApp(t, undefined, { port: randomInt(20_000, 30_000) }).catch(() => {}));
  app.stop();
  return app.port;
}

/** An app that shows its path and its cookies, sets a cookie at `/login` and redirects from there. */
async function startCookieApp(t) {
  const app = await startApp(t, ({ url, headers }, response) => {
    if (url === "/login") {
      const location = `http://${headers.host}/home`;
      return response.writeHead(303, { location, "set-cookie": "user=me; Domain=localhost; SameSite=Lax" }).end();
    }
    response.writeHead(200, { "content-type": url.endsWith(".js") ? "text/javascript" : "text/html" });
    response.end(url.endsWith(".js") ? "" : `<!doctype html><p>at ${url} with ${headers.cookie}</p>`);
  });
  echoSockets(app);
  return app;
}

/** Runs in a preview. Says of each way to reach beyond it whether that worked. */
async function reachOut({ relay, token, neighbour }) {
  const attempt = (action) => Promise.try(action).then(String, () => "refused");
  const socket = (url, onOpen) =>
    new Promise((resolve, reject) => {
      const socket = Object.assign(new WebSocket(url), { onerror: reject, onclose: reject });
      socket.onopen = () => socket.send(onOpen);
      socket.onmessage = ({ data }) => resolve(new Response(data).text());
    });
  const loaded = (element) =>
    new Promise((resolve) => document.body.append(Object.assign(element, { onload: resolve, onerror: resolve })));
  const ids = { session: "a".repeat(32), owner: "b".repeat(32), dial: 1, mode: "new", received: 0 };
  const open = JSON.stringify({ open: { version: 1, token, target: "ssh", ...ids } });

  const frame = Object.assign(document.createElement("iframe"), { name: "posted" });
  await loaded(frame);
  const form = Object.assign(document.createElement("form"), { action: neighbour, method: "POST", target: "posted" });
  document.body.append(form);
  await new Promise((resolve) => {
    frame.onload = resolve;
    form.submit();
  });
  await loaded(Object.assign(document.createElement("script"), { src: `${neighbour}/secret.js` }));
  await fetch(neighbour, { method: "POST", mode: "no-cors", credentials: "include" }).catch(() => {});
  return {
    storage: Object.keys(localStorage).concat(Object.keys(sessionStorage)),
    parent: await attempt(() => parent.sessionStorage.length),
    cookie: document.cookie,
    traces: [location.href, document.referrer, ...performance.getEntries().map(({ name }) => name)].join(),
    session: JSON.parse(await socket(`${relay}/link`, open)).closed?.code,
    read: await attempt(async () => (await fetch(neighbour, { credentials: "include" })).text()),
    neighbourSocket: await attempt(() => socket(neighbour, "echo")),
    ownSocket: await attempt(() => socket(location.origin, "echo")),
    worker: await attempt(() => navigator.serviceWorker.register("/worker.js")),
  };
}

for (const name of Object.keys(BROWSERS)) {
  describe(`in ${name}`, () => {
    let chain;
    let browser;
    before(async () => {
      [chain, browser] = await Promise.all([startPreviews(), launch(name)]);
    });
    after(() => Promise.all([browser.close(), chain.stop()]));

    async function newPage(t, url) {
      const page = await browser.newPage();
      page.setDefaultTimeout(60_000);
      t.after(() => page.close());
      await page.goto(url);
      return page;
    }
    function openIde(t, cwd) {
      const login = new URLSearchParams({ token: chain.token, target: chain.target, cwd });
      return newPage(t, `${chain.relay.httpUrl}/#${login}`);
    }
    async function showInPane(ide, port) {
      await ide.locator('header [aria-label="Ports and preview"]').wait();
      await ide.evaluate(`document.querySelector("#preview").hidden &&
        document.querySelector('header [aria-label="Ports and preview"]').click()`);
      // Not by position, since the list moves when another test starts a server.
      const button = await ide.waitForSelector(`#preview [aria-label="Preview port ${port}"]`);
      await button.evaluate((element) => element.click());
      return frameOf(ide);
    }
    async function withControl(page, key) {
      await page.keyboard.down("Control");
      await page.keyboard.press(key);
      await page.keyboard.up("Control");
    }

    test("Vite shows its app in the IDE's pane and in a tab, and a save updates both with no reload", async (t) => {
      const root = await chain.folder();
      writeFiles(root, VITE_APP);
      const vite = await startVite(root);
      t.after(() => vite.stop());
      const tab = await newPage(t, await chain.linkTo(vite.port));
      const ide = await openIde(t, root);
      const views = [tab, await showInPane(ide, vite.port)];
      for (const view of views) {
        await shows(view, "first");
        await waitFor(() => peek(view, "window.isLive"), "Vite's WebSocket");
        await view.evaluate("window.isSameDocument = true");
      }
      assert.equal(await tab.evaluate("location.pathname + location.hash"), "/");

      await ide.locator('[role="treeitem"][aria-label="greeting.js"]').click();
      await ide.locator(".cm-content").click();
      await withControl(ide, "End");
      await ide.keyboard.type('text = "second";');
      await withControl(ide, "s");
      for (const view of views) {
        await shows(view, "second");
        assert.equal(await view.evaluate("window.isSameDocument"), true);
      }
    });

    test("the app's login works in a tab and in another site's frame, and a link can name a page", async (t) => {
      const [app, site] = [await startCookieApp(t), await startSite()];
      t.after(() => site.stop());
      const link = await chain.linkTo(app.port);
      site.files["/index.html"] = `<!doctype html><iframe src="${link}/start?a=1#b"></iframe>`;
      const views = [await frameOf(await newPage(t, site.url)), await newPage(t, `${link}/start?a=1#b`)];
      for (const view of views) {
        await shows(view, "at /start?a=1 with undefined");
        assert.equal(await view.evaluate("location.hash"), "#b");
        await view.evaluate("void setTimeout(() => location.assign('/login'))");
        await shows(view, "at /home with user=me");
      }
    });

    test("a preview's scripts reach neither the IDE, nor a session, nor another preview, nor the secret", async (t) => {
      const [app, other] = [await startCookieApp(t), await startCookieApp(t)];
      const ide = await openIde(t, await chain.folder());
      // The neighbour is open both under the IDE and in a tab, so that its cookies are there to be sent.
      await shows(await showInPane(ide, other.port), /^at \//);
      const link = await chain.linkTo(other.port);
      await shows(await newPage(t, link), /^at \//);
      const neighbour = new URL(link).origin;
      const tab = await newPage(t, await chain.linkTo(app.port));
      await ide.bringToFront();
      await ide.locator('[aria-label="All ports"]').click();
      const frame = await showInPane(ide, app.port);

      for (const view of [frame, tab]) {
        await shows(view, /^at \//);
        const argument = { relay: chain.relay.url, token: chain.token, neighbour };
        const { traces, ...outcome } = await view.evaluate(reachOut, argument);
        assert.doesNotMatch(traces, /v1\./);
        assert.deepEqual(outcome, {
          storage: [],
          parent: view === tab ? "0" : "refused",
          cookie: "",
          session: "origin_refused",
          read: "refused",
          neighbourSocket: "refused",
          ownSocket: "echo",
          worker: "refused",
        });
      }
      const reached = other.requests.filter(({ url }) => url !== "/favicon.ico");
      assert.deepEqual(
        reached.map(({ method, url }) => `${method} ${url}`),
        ["GET /", "GET /"],
      );
      assert.doesNotMatch(app.requests.flatMap(({ url, rawHeaders }) => [url, ...rawHeaders]).join(), /v1\.|worker/);
    });

    test("a bad link shows why, and a page that waits for its app shows it when it starts", async (t) => {
      const port = await unusedPort(t);
      const link = await chain.linkTo(port);
      const page = await newPage(t, link.slice(0, -5));
      await shows(page, /This link is not valid/);
      await page.evaluate((link) => location.assign(link), link);
      await shows(page, /Nothing listens on port/);
      await startApp(t, (_, response) => response.end("started"), { port });
      await shows(page, "started");
    });

    test("under the relay's own TLS, Vite loads over HTTP/2 and still has its WebSocket", async (t) => {
      const { files } = await makeCertificate(tempDir("tls"));
      const secure = await startPreviews({
        target: "local",
        previewUrl: "https://*.preview.localhost:PORT",
        settings: { tls: files },
        socketOptions: { rejectUnauthorized: false },
      });
      t.after(() => secure.stop());
      const root = await secure.folder();
      writeFiles(root, VITE_APP);
      const vite = await startVite(root);
      t.after(() => vite.stop());
      const page = await newPage(t, await secure.linkTo(vite.port));
      await shows(page, "first");
      assert.equal(await page.evaluate("performance.getEntriesByType('navigation')[0].nextHopProtocol"), "h2");
      await waitFor(() => peek(page, "window.isLive"), "Vite's WebSocket");
      writeFiles(root, { "greeting.js": 'export let text = "second";' });
      await shows(page, "second");
    });
  });
}
