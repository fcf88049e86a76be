// The functions of client.mjs, in a page.
import { join } from "node:path";
import { launchPlainChromium } from "../../support/browsers.mjs";
import { bundle } from "../../support/index.mjs";
import { remoteClient, serveCalls } from "./remote.mjs";

const PAGE = `<!doctype html><title>Benchmark</title><script type="module">
  import * as client from "/client.js";
  (${serveCalls})(client, "/next");
</script>`;

export async function inChromium(site) {
  Object.assign(site.files, {
    "/index.html": PAGE,
    "/client.js": await bundle(join(import.meta.dirname, "client.mjs")),
  });
  const client = remoteClient(site);
  const browser = launchPlainChromium(site.url);
  return { client: await client, stop: () => browser.close() };
}
