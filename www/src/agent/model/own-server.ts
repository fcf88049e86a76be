/** A server that speaks OpenAI's chat completions, such as llama.cpp's, Ollama or vLLM. */
import { openAICompletionsApi } from "@earendil-works/pi-ai/api/openai-completions.lazy";
import { createProvider, type Provider } from "@earendil-works/pi-ai/models";

/** The provider id of a server that the user names by URL. */
export const OWN_SERVER = "openai-compatible";

const LISTING_LIMIT_MS = 10_000;

export interface ServedModel {
  id: string;
  /** If the server tells it. */
  contextTokens?: number;
}

/** The names under which llama.cpp, vLLM, OpenRouter and Groq give a model's context size. */
interface Listed {
  id: string;
  meta?: { n_ctx?: number };
  max_model_len?: number;
  context_length?: number;
  context_window?: number;
}

export async function listServedModels(baseUrl: string, key: string): Promise<ServedModel[]> {
  const headers: Record<string, string> = key ? { authorization: `Bearer ${key}` } : {};
  const signal = AbortSignal.timeout(LISTING_LIMIT_MS);
  const response = await fetch(`${baseUrl.replace(/\/+$/, "")}/models`, { headers, signal });
  if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
  const { data } = (await response.json()) as { data: Listed[] };
  return data.map(({ id, meta, ...sizes }) => {
    const size = meta?.n_ctx ?? sizes.max_model_len ?? sizes.context_length ?? sizes.context_window;
    return { id: String(id), contextTokens: Number.isInteger(size) ? size : undefined };
  });
}

export function ownServer(chosen: { baseUrl: string; model: string; contextTokens: number }, apiKey: string): Provider {
  const { baseUrl, model, contextTokens } = chosen;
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
        // Every such server knows this name for the limit, and not all know OpenAI's newer one.
        compat: { maxTokensField: "max_tokens", supportsStore: false },
      },
    ],
  });
}
