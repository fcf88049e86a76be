// Tabs of a real Chromium that run page.mjs, each with a faulty path of its own to the relay.
import { join } from "node:path";
import { bundle, launchChromium, startChain, startProxy, startSite, waitFor } from "../support/index.mjs";
import { diskAt } from "./support.mjs";

/** Gives a `chain` whose relay admits the page, `openTab` and `stop`. */
export async function startBrowsing(relay = {}) {
  const files = {
    "/index.html": '<!doctype html><title>Test</title><script type="module" src="/page.js"></script>',
    "/page.js": await bundle(join(import.meta.dirname, "page.mjs")),
  };
  const site = await startSite({ files });
  const settings = { origins: [site.url], ...relay.settings };
  const [chain, browser] = await Promise.all([startChain({ relay: { ...relay, settings } }), launchChromium()]);

  /** `prepare(argument)` runs in the page ahead of its scripts. A `freezable` page has few of Playwright's methods. */
  async function openTab(t, { prepare, argument, freezable } = {}) {
    const [proxy, cwd] = await Promise.all([startProxy(chain.relay.port), chain.folder()]);
    const page = await (freezable ? newFreezablePage(browser) : browser.newPage());
    t.after(async () => {
      await page.close();
      await proxy.stop();
    });
    if (prepare) await page.addInitScript(prepare, argument);
    await page.goto(site.url);
    const call = (method, value) => page.evaluate(([method, value]) => app[method](value), [method, value]);
    const start = () => call("start", { url: proxy.url, token: chain.token, target: chain.target, cwd });
    const seen = () => page.evaluate(() => app.seen);
    const sees = (condition) =>
      waitFor(
        async () => {
          const now = await seen();
          return condition(now) && now;
        },
        String(condition),
        { intervalMs: 100 },
      );
    return { page, proxy, disk: diskAt(cwd), call, start, seen, sees, pid: await start() };
  }

  async function stop() {
    for (const end of [() => browser.close(), chain.stop, site.stop]) await end();
  }
  return { chain, openTab, stop };
}

/** Playwright keeps its pages in focus, where they never freeze. This one is driven by the DevTools protocol alone. */
async function newFreezablePage(browser) {
  const devtools = await browser.newBrowserCDPSession();
  const { targetId } = await devtools.send("Target.createTarget", { url: "about:blank" });
  const { sessionId } = await devtools.send("Target.attachToTarget", { targetId, flatten: false });
  const waiting = [];
  devtools.on("Target.receivedMessageFromTarget", ({ message }) => {
    const reply = JSON.parse(message);
    waiting[reply.id]?.(reply);
  });

  async function send(method, params) {
    const { promise, resolve } = Promise.withResolvers();
    const message = JSON.stringify({ id: waiting.push(resolve) - 1, method, params });
    await devtools.send("Target.sendMessageToTarget", { sessionId, message });
    const { result, error = result.exceptionDetails } = await promise;
    if (error) throw new Error(`${method}: ${JSON.stringify(error)}`);
    return result;
  }

  async function evaluate(code, argument) {
    const expression = `(${code})(${JSON.stringify(argument)})`;
    return (await send("Runtime.evaluate", { expression, awaitPromise: true, returnByValue: true })).result.value;
  }

  return {
    evaluate,
    async goto(url) {
      await send("Page.navigate", { url });
      await waitFor(() => evaluate(() => "app" in globalThis).catch(() => false), "the page to load");
    },
    setLifecycle: (state) => send("Page.setWebLifecycleState", { state }),
    close: () => devtools.send("Target.closeTarget", { targetId }),
  };
}
