// The functions of client.mjs, in workerd. One long request of the worker fetches the calls, as the page does.
import { join } from "node:path";
import { startWorker } from "../../support/index.mjs";
import { remoteClient, serveCalls } from "./remote.mjs";

/** `place` is "request" or "object". */
export async function inWorkerd(site, place) {
  const source = `import * as client from ${JSON.stringify(join(import.meta.dirname, "client.mjs"))};
    const serve = () => (${serveCalls})(client, "${site.url}/next");
    export class Bench { fetch() { return serve(); } }
    export default {
      fetch: ({ url }, { BENCH }) => (url.endsWith("/object") ? BENCH.get(BENCH.newUniqueId()).fetch(url) : serve()),
    };`;
  const worker = await startWorker({ source }, { durableObjects: { BENCH: "Bench" } });
  const client = remoteClient(site);
  // It ends only with the worker.
  worker.fetch(`/${place}`).catch(() => {});
  return { client: await client, stop: () => worker.stop() };
}
