// The form and each provider in it. The providers' names lead to one strict server on loopback.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { after, test } from "node:test";
import { startTunnel, TUNNEL_NAME } from "../devices/support.mjs";
import { becomes, useStage } from "../ide/ide.mjs";
import { makeCertificate, reload } from "../relay/support.mjs";
import { freePort, tempDir } from "../support/index.mjs";
import { allowPages, PROVIDERS, refusalOf } from "../support/provider-rules.mjs";
import { scripted } from "./support.mjs";

const KEY = "the-right-key";

/** The events of a short answer, in each API's own form. */
const ANSWERS = {
  completions: (text) => [{ id: "1", choices: [{ index: 0, delta: { content: text }, finish_reason: "stop" }] }],
  generateContent: (text) => [
    { candidates: [{ content: { role: "model", parts: [{ text }] }, finishReason: "STOP" }] },
  ],
  messages: (text) => [
    { type: "message_start", message: { id: "1", role: "assistant", content: [], usage: { input_tokens: 1 } } },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    { type: "content_block_delta", index: 0, delta: { type: "text_delta", text } },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 1 } },
    { type: "message_stop" },
  ],
  responses(text) {
    const item = { type: "message", id: "m1", role: "assistant", content: [{ type: "output_text", text }] };
    return [
      { type: "response.output_item.added", output_index: 0, item: { ...item, content: [] } },
      { type: "response.output_item.done", output_index: 0, item },
      { type: "response.completed", response: { id: "1", status: "completed", output: [item] } },
    ];
  },
};

const { files } = await makeCertificate(tempDir("tls"));
const providers = https.createServer({ cert: readFileSync(files.certificate), key: readFileSync(files.key) });
providers.on("request", (request, response) => {
  const [name, rules] = Object.entries(PROVIDERS).find(([, { host }]) => host === request.headers.host);
  allowPages(response, rules);
  if (request.method === "OPTIONS") return void response.writeHead(204).end();
  const [status, message] = refusalOf(request, rules, KEY) ?? [];
  if (status) return void response.writeHead(status).end(JSON.stringify({ error: { message } }));
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of ANSWERS[rules.api](`Hello from ${name}.`)) {
    response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
  }
  response.end();
});
await once(providers.listen(0, "127.0.0.1"), "listening");
after(() => providers.close().closeAllConnections());

const names = [
  ...Object.values(PROVIDERS).map(({ host }) => `MAP ${host} 127.0.0.1:${providers.address().port}`),
  ...[TUNNEL_NAME, "plain.example"].map((name) => `MAP ${name} 127.0.0.1`),
];
const stage = useStage({
  browserArgs: [`--host-resolver-rules=${names}, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`, "--ignore-certificate-errors"],
});

async function openForm(t) {
  const ide = await stage.open(t, stage.folder());
  await ide.pane("Agent");
  await ide.press("Model settings");
  return Object.assign(ide, { field: (label) => ide.page.getByLabel(label, { exact: true }) });
}

test("every provider in the form is sent only what its server allows, and answers", async (t) => {
  const ide = await openForm(t);
  const offered = await ide.field("Provider").getByRole("option").allTextContents();
  assert.deepEqual(offered.slice(0, -1), Object.keys(PROVIDERS));
  for (const name of Object.keys(PROVIDERS)) {
    await ide.field("Provider").selectOption(name);
    const claude = ide.field("Model").locator("option[value^='anthropic/claude']").first();
    await ide.field("Model").selectOption(name === "OpenRouter" ? await claude.getAttribute("value") : { index: 1 });
    await ide.field("API key").fill("wrong");
    await ide.press("Test");
    await becomes(() => ide.page.getByRole("alert").innerText(), /^[^{]*wrong API key\. Check the API key/);
    await ide.field("API key").fill(KEY);
    await ide.press("Save settings");
    await ide.ask(`Hello, ${name}`);
    await ide.sees(`Hello from ${name}.`);
    await ide.press("Model settings");
  }
});

test("the form lists a server's models and reads its context size, and keeps the key while other fields change", async (t) => {
  const model = await scripted(t, () => ({ text: "OK" }), { apiKey: KEY, contextTokens: 8192 });
  const ide = await openForm(t);
  await ide.field("API key").fill(KEY);
  await ide.field("Provider").selectOption("OpenAI-compatible server");
  await ide.field("Base URL").fill(model.url);
  await ide.press("Test");
  await ide.sees("The model answers.");
  const values = (...labels) => Promise.all(labels.map((label) => ide.field(label).inputValue()));
  assert.deepEqual(await values("API key", "Model", "Context window, in tokens"), [KEY, model.model, "8192"]);
  await ide.field("Context window, in tokens").fill("2048");
  await ide.press("Save settings");
  await ide.sees("at least 4000 tokens");
  await ide.field("Context window, in tokens").fill("8192");
  await ide.press("Save settings");

  await ide.press("Model settings");
  await ide.field("Base URL").fill(`${model.url}/`);
  await ide.field("Model").fill("another");
  assert.deepEqual(await values("API key"), [KEY]);
  // A stored key is not for another server.
  await ide.field("Base URL").fill("http://127.0.0.1:1/v1");
  assert.deepEqual(await values("API key"), [""]);
});

test("Test names the model's name, CORS, a server that is not there, and mixed content", async (t) => {
  const model = await scripted(t, () => ({ text: "OK" }));
  const withoutCors = http.createServer((_, response) => response.end("{}"));
  await once(withoutCors.listen(0, "127.0.0.1"), "listening");
  t.after(() => withoutCors.close().closeAllConnections());
  const problem = async (ide, url, expected) => {
    await ide.page.getByLabel("Provider").selectOption("OpenAI-compatible server");
    await ide.page.getByLabel("Model", { exact: true }).fill("misspelt");
    await ide.page.getByLabel("Base URL").fill(url);
    await ide.press("Test");
    await ide.sees(expected);
  };
  const ide = await openForm(t);
  await problem(ide, model.url, "no model named “misspelt”. It has: scripted.");
  await problem(ide, `http://127.0.0.1:${withoutCors.address().port}/v1`, /\(CORS\)\. Have it allow the origin http/);
  await problem(ide, `http://127.0.0.1:${await freePort()}/v1`, "Nothing answers at");

  const { relay } = stage.chain;
  const tunnel = await startTunnel(t, relay.port);
  await reload(relay, (text) => `public_url = "${tunnel.url}"\n${text}`);
  const secure = await stage.visitor(t);
  await secure.page.goto(stage.link(stage.folder()).replace(stage.chain.proxy.httpUrl, tunnel.url));
  await secure.pane("Agent");
  await secure.press("Model settings");
  await problem(secure, model.url.replace("127.0.0.1", "plain.example"), "(mixed content)");
});
