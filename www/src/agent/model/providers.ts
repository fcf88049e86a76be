/** Models through pi-ai. A provider's catalog and SDK are downloaded only when it is chosen. */
import { createModels, type Models, type Provider } from "@earendil-works/pi-ai/models";
import type { AgentSettings } from "../../storage/formats.ts";
import { guarded } from "./guard.ts";
import { ownServer } from "./own-server.ts";

/** What every provider is sent. */
const HEADERS = ["accept", "content-type"];
const BEARER = ["authorization"];

/** By pi-ai's ids. `headers` are those that it needs in place of a bearer token. */
export const PROVIDERS: Record<string, { name: string; headers?: string[]; load(): Promise<Provider> }> = {
  anthropic: {
    name: "Anthropic",
    headers: ["x-api-key", "anthropic-version", "anthropic-beta", "anthropic-dangerous-direct-browser-access"],
    load: async () => (await import("@earendil-works/pi-ai/providers/anthropic")).anthropicProvider(),
  },
  openai: {
    name: "OpenAI",
    load: async () => (await import("@earendil-works/pi-ai/providers/openai")).openaiProvider(),
  },
  google: {
    name: "Google",
    headers: ["x-goog-api-key"],
    load: async () => (await import("@earendil-works/pi-ai/providers/google")).googleProvider(),
  },
  openrouter: {
    name: "OpenRouter",
    load: async () =>
      withChatCompletionsOnly((await import("@earendil-works/pi-ai/providers/openrouter")).openrouterProvider()),
  },
  deepseek: {
    name: "DeepSeek",
    load: async () => (await import("@earendil-works/pi-ai/providers/deepseek")).deepseekProvider(),
  },
  groq: { name: "Groq", load: async () => (await import("@earendil-works/pi-ai/providers/groq")).groqProvider() },
  mistral: {
    name: "Mistral",
    load: async () => (await import("@earendil-works/pi-ai/providers/mistral")).mistralProvider(),
  },
  xai: { name: "xAI", load: async () => (await import("@earendil-works/pi-ai/providers/xai")).xaiProvider() },
};

export async function modelsFor(chosen: AgentSettings, key: string): Promise<Models> {
  // pi-ai insists on a key even for a server that wants none.
  const credential = { type: "api_key", key: key || "none" } as const;
  const models = createModels({
    credentials: {
      read: async (provider) => (provider === chosen.provider ? credential : undefined),
      list: async () => [{ providerId: chosen.provider, type: credential.type }],
      modify: (_, change) => change(credential),
      delete: async () => {},
    },
  });
  const known = PROVIDERS[chosen.provider];
  const fetch = fetchWithOnly([...HEADERS, ...(known?.headers ?? BEARER)]);
  const provider = (await known?.load()) ?? ownServer(chosen, credential.key);
  models.setProvider(guarded(provider, { fetch, silenceSeconds: known ? undefined : chosen.silenceSeconds }));
  return models;
}

/** Pi's clients add headers for their own statistics and routing, and a browser sends none that a server does not list. */
function fetchWithOnly(headers: string[]): typeof fetch {
  return (input, init) => {
    const given = [...new Headers(init?.headers)];
    return fetch(input, { ...init, headers: given.filter(([name]) => headers.includes(name)) });
  };
}

/** OpenRouter's CORS rules do not list the headers of Anthropic's API, so Claude goes through its usual one too. */
function withChatCompletionsOnly(provider: Provider): Provider {
  const common = { api: "openai-completions", baseUrl: "https://openrouter.ai/api/v1" };
  const models = provider
    .getModels()
    .map((model) => (model.api === common.api ? model : { ...model, ...common, compat: undefined }));
  return { ...provider, getModels: () => models, getAllModels: () => models };
}
