// The functions of client.mjs, in a page. Each request of the page brings the last result and waits for the next call.
import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { launchPlainChromium } from "../../support/browsers.mjs";
import { bundle } from "../../support/index.mjs";
import * as inNode from "./client.mjs";

const PAGE = `<!doctype html><title>Benchmark</title><script type="module">
  import * as client from "/client.js";
  for (let outcome = {}; ; ) {
    const [name, args] = await (await fetch("/next", { method: "POST", body: JSON.stringify(outcome) })).json();
    const call = async () => ({ value: await client[name](...args) });
    outcome = await call().catch((error) => ({ error: String(error.stack) }));
  }
</script>`;

export async function inChromium(site) {
  const page = new EventEmitter();
  Object.assign(site.files, {
    "/index.html": PAGE,
    "/client.js": await bundle(join(import.meta.dirname, "client.mjs")),
    "/next": async (request, response) => page.emit("ready", response, await json(request)),
  });
  const browser = launchPlainChromium(site.url);
  let [waiting] = await once(page, "ready");
  async function call(name, args) {
    waiting.end(JSON.stringify([name, args]));
    const [response, { value, error }] = await once(page, "ready");
    waiting = response;
    if (error) throw new Error(error);
    return value;
  }
  const client = Object.fromEntries(Object.keys(inNode).map((name) => [name, (...args) => call(name, args)]));
  return { client, stop: () => browser.close() };
}
