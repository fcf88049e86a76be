/** Models through pi-ai. A provider's catalog and SDK are downloaded only when it is chosen. */
import { openAICompletionsApi } from "@earendil-works/pi-ai/api/openai-completions.lazy";
import { createModels, createProvider, type Models, type Provider } from "@earendil-works/pi-ai/models";
import type { AgentSettings } from "../storage/formats.ts";
import { OWN_SERVER } from "./settings.ts";

/** By pi-ai's ids. */
export const PROVIDERS: Record<string, { name: string; load(): Promise<Provider> }> = {
  anthropic: {
    name: "Anthropic",
    load: async () => (await import("@earendil-works/pi-ai/providers/anthropic")).anthropicProvider(),
  },
  openai: {
    name: "OpenAI",
    load: async () => (await import("@earendil-works/pi-ai/providers/openai")).openaiProvider(),
  },
  google: {
    name: "Google",
    load: async () => (await import("@earendil-works/pi-ai/providers/google")).googleProvider(),
  },
  openrouter: {
    name: "OpenRouter",
    load: async () => (await import("@earendil-works/pi-ai/providers/openrouter")).openrouterProvider(),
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
  models.setProvider((await PROVIDERS[chosen.provider]?.load()) ?? ownServer(chosen, credential.key));
  return models;
}

function ownServer({ baseUrl, model, contextTokens }: AgentSettings, apiKey: string): Provider {
  return createProvider({
    id: OWN_SERVER,
    baseUrl,
    auth: { apiKey: { name: "API key", resolve: async () => ({ auth: { apiKey } }) } },
    api: openAICompletionsApi(),
    models: [
      {
        id: model,
        name: model,
        api: "openai-completions",
        provider: OWN_SERVER,
        baseUrl,
        reasoning: false,
        input: ["text"],
        cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
        contextWindow: contextTokens,
        maxTokens: Math.min(16_384, Math.ceil(contextTokens / 4)),
      },
    ],
  });
}
