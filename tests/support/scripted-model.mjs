/**
 * A scripted model behind the OpenAI chat completions API, on loopback, for pi-ai's real provider code to talk to.
 *
 * It is as strict as a real server: about the path, the headers that a page may send, the model's name and the context.
 *
 * A list script is indexed by the number of assistant messages in the request, so a retried request or a reloaded page
 * gets the same turn again. A function script sees the request and may wait before it answers.
 */
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { allowPages, OWN_SERVER, refusalOf } from "./provider-rules.mjs";

/**
 * @typedef {{role: string, content?: unknown}} Message
 * @typedef {{messages: Message[], model: string, tools?: unknown[]}} ChatRequest
 * @typedef {object} Turn
 * @property {string} [text] Streamed word by word.
 * @property {{name: string, arguments: object}[]} [toolCalls]
 * @property {Promise<unknown>} [hold] The stream stays open after the text until this settles.
 * @property {string} [finish] The `finish_reason`, if it is not the usual one.
 * @property {number} [status] Fail with this HTTP status, and `text` as the error's message.
 * @typedef {(request: ChatRequest) => Turn | Promise<Turn>} TurnFunction
 */

const MODEL = "scripted";
const CHARS_PER_TOKEN = 4;

/**
 * @param {(Turn | TurnFunction)[] | TurnFunction} script
 * @param {{apiKey?: string, contextTokens?: number}} [options] With `apiKey`, any other bearer token gets a 401.
 */
export async function startScriptedModel(script, { apiKey, contextTokens = 128_000 } = {}) {
  /** @type {ChatRequest[]} */
  const requests = [];

  /** @param {ChatRequest} request @returns {Promise<Turn>} */
  async function turnFor(request) {
    const index = request.messages.filter((message) => message.role === "assistant").length;
    const turn = typeof script === "function" ? script : script[index];
    if (turn === undefined) return { status: 400, text: `the script has no turn ${index}` };
    return typeof turn === "function" ? turn(request) : turn;
  }

  const server = createServer(async (request, response) => {
    allowPages(response, OWN_SERVER);
    if (request.method === "OPTIONS") return void response.writeHead(204).end();
    const [status, cause] = refusalOf(request, OWN_SERVER, apiKey) ?? [];
    if (request.url === "/v1/models" && status !== 401) {
      return sendJson(response, 200, { object: "list", data: [{ id: MODEL, meta: { n_ctx: contextTokens } }] });
    }
    if (status) return sendError(response, status, cause);
    try {
      const body = /** @type {ChatRequest} */ (await json(request));
      if (body.model !== MODEL) return sendError(response, 404, `model ${body.model} not found`);
      const promptTokens = tokensIn(JSON.stringify([body.messages, body.tools]));
      if (promptTokens > contextTokens)
        return sendError(response, 400, "the request exceeds the available context size");
      const serial = requests.push(body);
      const turn = await turnFor(body);
      if (turn.status === undefined) await stream(response, turn, serial, promptTokens);
      else sendError(response, turn.status, turn.text ?? "scripted failure");
    } catch (error) {
      // 400, because clients retry a 500 and would hide a broken script behind a timeout.
      if (response.headersSent) response.destroy();
      else sendError(response, 400, `the script threw: ${error}`);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());

  return {
    /** The base URL to give a client. */
    url: `http://127.0.0.1:${port}/v1`,
    model: MODEL,
    contextTokens,
    /** The body of every completion request so far. */
    requests,
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}

/** @param {string} text */
const tokensIn = (text) => Math.ceil(text.length / CHARS_PER_TOKEN);

/** @param {import("node:http").ServerResponse} response @param {Turn} turn @param {number} serial @param {number} promptTokens */
async function stream(response, { text = "", toolCalls = [], hold, finish }, serial, promptTokens) {
  /** @param {object} fields */
  const send = (fields) => {
    const chunk = { id: `completion-${serial}`, object: "chat.completion.chunk", model: MODEL, ...fields };
    response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  };
  /** @param {object} delta @param {string | null} [reason] */
  const sendDelta = (delta, reason = null) => send({ choices: [{ index: 0, delta, finish_reason: reason }] });

  response.writeHead(200, { "content-type": "text/event-stream" });
  sendDelta({ role: "assistant" });
  for (const content of text.match(/\s*\S+\s*/g) ?? []) sendDelta({ content });
  await hold;
  for (const [index, call] of toolCalls.entries()) {
    const called = { name: call.name, arguments: JSON.stringify(call.arguments) };
    sendDelta({ tool_calls: [{ index, id: `call_${serial}_${index}`, type: "function", function: called }] });
  }
  sendDelta({}, finish ?? (toolCalls.length > 0 ? "tool_calls" : "stop"));
  send({ choices: [], usage: { prompt_tokens: promptTokens, completion_tokens: tokensIn(text) } });
  response.end("data: [DONE]\n\n");
}

/** @param {import("node:http").ServerResponse} response @param {number} status @param {object} body */
function sendJson(response, status, body) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

/** @param {import("node:http").ServerResponse} response @param {number} status @param {string} message */
function sendError(response, status, message) {
  sendJson(response, status, { error: { message } });
}
