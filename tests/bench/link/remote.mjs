// Calls the functions of client.mjs in another runtime. Each request from there brings the last result, and waits for
// the next call.
import { EventEmitter, once } from "node:events";
import { json } from "node:stream/consumers";
import * as inNode from "./client.mjs";

/** Runs in the other runtime, which gets it as text. */
export async function serveCalls(client, url) {
  for (let outcome = {}; ; ) {
    const [name, args] = await (await fetch(url, { method: "POST", body: JSON.stringify(outcome) })).json();
    const call = async () => ({ value: await client[name](...args) });
    outcome = await call().catch((error) => ({ error: String(error.stack) }));
  }
}

/** Resolves once the other runtime has asked `site` for its first call. */
export async function remoteClient(site) {
  const runtime = new EventEmitter();
  site.files["/next"] = async (request, response) => runtime.emit("ready", response, await json(request));
  let [waiting] = await once(runtime, "ready");
  async function call(name, args) {
    waiting.end(JSON.stringify([name, args]));
    const [response, { value, error }] = await once(runtime, "ready");
    waiting = response;
    if (error) throw new Error(error);
    return value;
  }
  return Object.fromEntries(Object.keys(inNode).map((name) => [name, (...args) => call(name, args)]));
}
