// What each provider's API takes from a page. The rules follow the provider's own SDK where pi-ai depends on one, and are
// otherwise the least that an OpenAI-compatible API must allow. A real server may allow more.

const BEARER = { keyOf: ({ authorization }) => authorization?.replace(/^Bearer /, ""), headers: ["authorization"] };
const completionsAt = (prefix) => ({ ...BEARER, api: "completions", path: new RegExp(`^${prefix}/chat/completions$`) });
const RESPONSES = { ...BEARER, api: "responses", path: /^\/v1\/responses$/ };

/** `headers` are those that its preflight allows beside `content-type`, and `required` those that it insists on. */
export const OWN_SERVER = completionsAt("/v1");

/** By the name in the IDE's form. */
export const PROVIDERS = {
  Anthropic: {
    host: "api.anthropic.com",
    api: "messages",
    path: /^\/v1\/messages(\?beta=true)?$/,
    keyOf: (headers) => headers["x-api-key"],
    headers: ["x-api-key", "anthropic-version", "anthropic-beta", "anthropic-dangerous-direct-browser-access"],
    required: ["anthropic-version", "anthropic-dangerous-direct-browser-access"],
  },
  OpenAI: { host: "api.openai.com", ...RESPONSES },
  Google: {
    host: "generativelanguage.googleapis.com",
    api: "generateContent",
    path: /^\/v1beta\/models\/[\w.-]+:streamGenerateContent\?alt=sse$/,
    keyOf: (headers) => headers["x-goog-api-key"],
    headers: ["x-goog-api-key", "x-goog-api-client"],
  },
  OpenRouter: { host: "openrouter.ai", ...completionsAt("/api/v1") },
  DeepSeek: { host: "api.deepseek.com", ...completionsAt("") },
  Groq: { host: "api.groq.com", ...completionsAt("/openai/v1") },
  Mistral: { host: "api.mistral.ai", ...completionsAt("/v1") },
  xAI: { host: "api.x.ai", ...RESPONSES },
};

/** Sets the CORS headers. The browser then refuses a request that has any other header. */
export function allowPages(response, { headers }) {
  response.setHeader("access-control-allow-origin", "*");
  response.setHeader("access-control-allow-headers", ["content-type", ...headers].join(", "));
}

/** The status and the message with which the provider would refuse the request, if it would. */
export function refusalOf({ method, url, headers }, rules, apiKey) {
  if (apiKey !== undefined && rules.keyOf(headers) !== apiKey) return [401, "wrong API key"];
  if (method !== "POST" || !rules.path.test(url)) return [404, `no route ${method} ${url}`];
  if (!headers["content-type"]?.startsWith("application/json")) return [415, "the body must be JSON"];
  const missing = rules.required?.find((name) => !headers[name]);
  return missing && [400, `the header ${missing} is required`];
}
