// Runs examples/worker in workerd for the file that imports it, against a real relay and daemon. The model is scripted,
// behind pi-ai's OpenAI client.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { after, before } from "node:test";
import { descendants, ROOT, startProxy, startRelay, startWorker, tempDir, waitFor } from "../support/index.mjs";
import { startScriptedModel } from "../support/scripted-model.mjs";

const EXAMPLE = join(ROOT, "examples/worker");
const CONFIG = JSON.parse(readFileSync(join(EXAMPLE, "wrangler.json"), "utf8"));
export const KEY = randomBytes(16).toString("hex");
export const MODEL_KEY = "the-model-key";

export const cwd = tempDir("project");
export const call = (name, args) => ({ toolCalls: [{ name, arguments: args }] });
/** The turns that follow each prompt. */
export const scripts = new Map();
export let relay, proxy, model, worker;

function turnFor({ messages }) {
  const last = messages.findLastIndex(({ role }) => role === "user");
  const { content } = messages[last];
  const turns = scripts.get(typeof content === "string" ? content : content[0].text);
  return turns[messages.slice(last).filter(({ role }) => role === "assistant").length];
}

export async function startExample(overrides, options) {
  const settings = {
    API_KEY: KEY,
    RELAY_URL: proxy.url,
    RELAY_TOKEN: await relay.token(),
    TARGET: "local",
    CWD: cwd,
    MODEL_URL: model.url,
    MODEL_ID: model.model,
    MODEL_API_KEY: MODEL_KEY,
    ...overrides,
  };
  return startWorker(join(EXAMPLE, CONFIG.main), {
    compatibilityDate: CONFIG.compatibility_date,
    durableObjects: { AGENTS: { className: "Agent", useSQLite: true } },
    bindings: Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined)),
    ...options,
  });
}

export async function ask({ url }, method, path, body, headers = { authorization: `Bearer ${KEY}` }) {
  const response = await fetch(url + path, { method, headers, body: body && JSON.stringify(body) });
  return { status: response.status, ...(await response.json()) };
}

/**
 * Sends a request, and gives the promise of its `response` and `hangUp()`. That resets the connection, because workerd
 * takes a plain close for a caller who has only finished sending.
 */
export function askAndHangUp({ url }, method, path, body) {
  const sent = request(url + path, { method, headers: { authorization: `Bearer ${KEY}` }, agent: false });
  const response = new Promise((resolve) => sent.on("response", resolve));
  sent.on("error", () => {}).end(body && JSON.stringify(body));
  return { response, hangUp: () => sent.socket.resetAndDestroy() };
}

export function untilIdle(server, name, headers) {
  return waitFor(async () => {
    const status = await ask(server, "GET", `/agents/${name}`, undefined, headers);
    return !status.busy && status;
  }, `the agent ${name} to finish`);
}

export const untilLoggedOut = () => waitFor(() => descendants(relay.pid).length === 0, "every session to be closed");

before(async () => {
  relay = await startRelay();
  proxy = await startProxy(relay.port);
  model = await startScriptedModel(turnFor, { apiKey: MODEL_KEY });
  worker = await startExample();
});

after(async () => {
  await worker?.stop();
  await Promise.all([model?.close(), proxy?.stop(), relay?.stop()]);
});
